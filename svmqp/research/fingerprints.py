"""Hashes that change whenever a run's result could, and stay the same between processes."""

import inspect
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np
import scipy.sparse as sp

from svmqp.formulations.qp import QP
from svmqp.kernels.definitions import RBF, Polynomial, Precomputed
from svmqp.modelling.problem import Problem
from svmqp.solving.backend import Backend

_PLAIN = (bool, int, float, str, bytes, type(None), np.ndarray, np.generic, frozenset, set)


def digest(value: Any) -> str:
    """A hash of data."""
    return str(joblib.hash(value, hash_name="sha1"))


def problem_fingerprint(problem: Problem | QP) -> str:
    """A hash of all the numbers that a solver is given."""
    if isinstance(problem, QP):
        vectors = problem.q, problem.l, problem.u, problem.lb, problem.ub, problem.offset
        return digest([_arrays(problem.P), _arrays(problem.A), vectors, problem.formulation])
    form = problem.lower().form
    parts: list[Any] = [form.target, form.lower, form.upper, form.curvature, form.penalty]
    parts += [form.cost, form.offset, _arrays(form.design.matrix)]
    parts.append(problem.task is not None and problem.task.margin is not None)
    outputs = [
        each for each in problem.structure.samples.items() for _ in range(each[0].output_count)
    ]
    for (f, sample), block in zip(outputs, form.kernels, strict=True):
        parts += [block.weight, _arrays(block.rows.sparse()), _arrays(sample.points)]
        if type(f.kernel) in (RBF, Polynomial):
            parts.append(repr(f.kernel))
        elif isinstance(f.kernel, Precomputed):
            parts.append(_arrays(problem.structure.functions[f][0].points.matrix))
        else:  # A user's kernel may depend on anything, so it is known by its values.
            probe = np.random.default_rng(0).normal(size=len(block.points))
            parts.append(block.matrix.times(block.points, block.points, probe))
    return digest(parts)


def backend_fingerprint(backend: Backend, options: Mapping[str, Any]) -> str:
    """A hash of the solver's version and options, and of the code and state of a user's backend."""
    home = type(backend).__module__
    own = None if home.startswith("svmqp_backends.") else _described(backend, home, set())
    versions = backend.version(), _versions_around(backend.package)
    return digest([backend.name, versions, own, _described(dict(options), home, set())])


def _versions_around(package: str | None) -> dict[str, str]:
    """The versions of a distribution and of those that it names, as a wrapper does its solvers."""
    names = [] if package is None else [package, *(metadata.requires(package) or ())]
    versions = {}
    for name in sorted({re.split(r"[^\w.-]", each)[0] for each in names}):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _arrays(matrix: Any) -> Any:
    if not sp.issparse(matrix):
        return None if matrix is None else np.ascontiguousarray(matrix)
    return matrix.format, matrix.shape, matrix.data, matrix.indices, matrix.indptr


def _described(value: Any, home: str, seen: set[int]) -> Any:
    """Plain data for a value. Classes and functions of the module ``home`` count by their code."""
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, list | tuple):
        return [_described(each, home, seen) for each in value]
    if isinstance(value, Mapping):
        return {repr(key): _described(each, home, seen) for key, each in value.items()}
    if isinstance(value, ModuleType):
        return value.__name__
    if id(value) in seen:
        return "seen"
    seen.add(id(value))
    return _described(_contents(value, home), home, seen)


def _contents(value: Any, home: str) -> Any:
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, type | FunctionType) and value.__module__ != home:
        return value.__module__, value.__qualname__
    if isinstance(value, FunctionType):
        outer = inspect.getclosurevars(value)
        defaults = value.__defaults__, value.__kwdefaults__
        return value.__code__, defaults, outer.nonlocals, dict(sorted(outer.globals.items()))
    if isinstance(value, type):
        # Python and cloudpickle keep notes of their own in a class.
        own = {
            name: each
            for name, each in sorted(vars(value).items())
            if isinstance(each, FunctionType) or not name.startswith(("__", "_abc"))
        }
        return value.__bases__, own
    if isinstance(value, staticmethod | classmethod | property):
        return value.fget if isinstance(value, property) else value.__func__
    if isinstance(value, Backend) or (
        type(value).__module__ == home and hasattr(value, "__dict__")
    ):
        return type(value), vars(value)
    try:
        return digest(value)
    except Exception:  # Locks and open files have no state to speak of.
        return type(value)
