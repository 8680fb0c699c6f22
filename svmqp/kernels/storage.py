"""Kernels as plain values that JSON can hold, for model files."""

import math
from typing import Any

from svmqp.errors import InputError
from svmqp.kernels.base import Kernel
from svmqp.kernels.combinations import OnColumns, Product, Scaled, Sum
from svmqp.kernels.definitions import (
    RBF,
    ChiSquared,
    Laplacian,
    Linear,
    Matern,
    Polynomial,
    Precomputed,
)

_KINDS: dict[str, type[Kernel]] = {
    "linear": Linear,
    "polynomial": Polynomial,
    "rbf": RBF,
    "laplacian": Laplacian,
    "chi_squared": ChiSquared,
    "matern": Matern,
    "precomputed": Precomputed,
    "sum": Sum,
    "product": Product,
    "scaled": Scaled,
    "on_columns": OnColumns,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def kernel_to_json(kernel: Kernel) -> dict[str, Any]:
    """A kernel's ``name`` and parameters. Columns are given by number."""
    if type(kernel) not in _NAMES:
        raise InputError(
            f"the callable kernel {kernel!r} cannot be saved, because a model file holds no code; "
            "use the built-in kernels and their combinations, or pickle the solution"
        )
    parameters = kernel.get_params(deep=False)
    if isinstance(kernel, OnColumns):
        parameters["columns"] = kernel.positions
    return {"name": _NAMES[type(kernel)], **{k: _plain(v) for k, v in parameters.items()}}


def _plain(value: Any) -> Any:
    if isinstance(value, Kernel):
        return kernel_to_json(value)
    if isinstance(value, tuple):
        return list(value)
    return "inf" if value == math.inf else value


def kernel_from_json(saved: Any) -> Kernel:
    """The reverse of ``kernel_to_json``. Raises ``InputError`` for anything that it cannot give."""
    try:
        return _read(saved)
    except (TypeError, RecursionError) as error:
        raise InputError(f"the kernel's parameters are not valid: {error}") from None


def _read(saved: Any) -> Kernel:
    parameters = dict(saved) if isinstance(saved, dict) else {}
    if (name := parameters.pop("name", None)) not in _KINDS:
        raise InputError(f"unknown kernel {name!r}")
    for key, value in parameters.items():
        if isinstance(value, dict):
            parameters[key] = _read(value)
        elif value == "inf":
            parameters[key] = math.inf
    return _KINDS[name](**parameters)
