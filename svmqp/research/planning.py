"""From users' lists of problems, backends and formulations to a checked list of runs."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from svmqp.errors import BackendError, InputError
from svmqp.formulations import FORMULATIONS
from svmqp.formulations.primal import primal_name
from svmqp.formulations.program import Program
from svmqp.formulations.qp import NO_FORMULATION, QP
from svmqp.modelling.problem import Problem
from svmqp.numerics.validation import as_choice
from svmqp.research.rows import Row
from svmqp.solving.backend import Answer, Backend, Settings
from svmqp.solving.options import Options
from svmqp.solving.registry import get_backend

DEFAULT_BACKENDS = ("cvxopt", "cvxpy", "osqp", "clarabel", "native")
"""Those of a plain install, so that results do not depend on which extras are present."""

BackendLike: TypeAlias = str | Backend | tuple[str | Backend, Mapping[str, Any]]
Backends: TypeAlias = (
    BackendLike | Iterable[BackendLike] | Mapping[str, BackendLike | Mapping[str, Any]] | None
)
Formulations: TypeAlias = str | Iterable[str] | None


@dataclass(frozen=True)
class Run:
    """One solve to make, and its row before anything is known."""

    options: Options
    blank: Row
    is_traced: bool = False


class _Entrant(NamedTuple):
    backend: Backend
    options: Mapping[str, Any]


class _Missing(Backend):
    """Stands in for a backend that cannot be loaded, so that it fails in its own rows."""

    def __init__(self, name: str, reason: str) -> None:
        self.name, self._reason = name, reason

    def option_names(self) -> None:
        return None

    def solve(self, program: Program, settings: Settings) -> Answer:
        raise BackendError(self._reason)


def plan(
    problems: Mapping[str, Problem | QP],
    backends: Backends,
    formulations: Formulations,
    tolerances: Sequence[float],
    repeats: int = 1,
    **settings: Any,
) -> list[Run]:
    """Every combination, problem by problem. ``settings`` are further fields of ``Options``."""
    for name, problem in problems.items():
        if not isinstance(problem, Problem | QP):
            raise InputError(f"{name} must be a Problem or a QP, not {type(problem).__name__}")
    asked = listed(FORMULATIONS if formulations is None else formulations, "formulations")
    for each in asked:
        as_choice(each, "formulation", ("auto", *FORMULATIONS))
    kinds = list(dict.fromkeys("primal" if each == "slack" else each for each in asked))
    entrants = _entrants(DEFAULT_BACKENDS if backends is None else backends)
    primal_names = {
        name: primal_name(problem.lower().form)
        for name, problem in problems.items()
        if isinstance(problem, Problem)
    }
    kind_names = {"primal": "/".join(sorted(set(primal_names.values())))}

    runs = []
    for name, problem in problems.items():
        is_model = isinstance(problem, Problem)
        own_kinds = kinds if is_model else [NO_FORMULATION]
        grid = itertools.product(range(repeats), tolerances, entrants.items(), own_kinds)
        for repeat, tol, (label, (backend, own)), kind in grid:
            formulation = kind if is_model else "auto"
            options = Options(backend, formulation, tol, backend_options=own, **settings)
            what = primal_names[name] if kind == "primal" else kind
            solver = f"{label} {kind_names.get(kind, kind)}" if is_model else label
            runs.append(Run(options, Row(name, label, what, float(tol), repeat, solver=solver)))
    return runs


def listed(given: Any, name: str) -> list[Any]:
    """One value or several as a list of at least one."""
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not values:
        raise InputError(f"{name} is empty; give at least one")
    return values


def _entrants(backends: Backends) -> dict[str, _Entrant]:
    """Each backend with its options, under a label of its own."""
    labelled: list[tuple[str | None, Any]]
    if isinstance(backends, Mapping):
        labelled = [
            (None, (key, value)) if isinstance(value, Mapping) else (str(key), value)
            for key, value in listed(backends.items(), "backends")
        ]
    else:
        several = [backends] if _has_options(backends) else listed(backends, "backends")
        labelled = [(None, each) for each in several]
    entrants: dict[str, _Entrant] = {}
    for label, each in labelled:
        given, options = each if _has_options(each) else (each, {})
        try:
            backend = get_backend(given)
        except BackendError as error:
            backend = _Missing(given, str(error))
        if label is None:
            written = ", ".join(f"{key}={value}" for key, value in options.items())
            label = f"{backend.name}({written})" if options else backend.name
        numbered = (label if n == 1 else f"{label} ({n})" for n in itertools.count(1))
        entrants[next(x for x in numbered if x not in entrants)] = _Entrant(backend, dict(options))
    return entrants


def _has_options(given: Any) -> bool:
    return isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[1], Mapping)
