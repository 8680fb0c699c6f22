"""Checks on the constants that stand beside an expression. Each is copied as it is checked."""

from functools import lru_cache
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp
from numpy.lib.array_utils import normalize_axis_tuple

from svmqp.errors import InputError
from svmqp.numerics.arrays import Indices
from svmqp.numerics.lazy import refuse_lazy
from svmqp.numerics.validation import LARGEST_VALUE, as_finite, as_floats, as_matrix


class Symbolic:
    """Makes NumPy and pandas hand an operation over, in place of applying it to each entry."""

    __array_ufunc__ = None
    __array_priority__ = 100.0
    __pandas_priority__ = 5000


class _BadIndex(InputError, IndexError):
    pass


def as_constant(value: Any, name: str = "a constant in an expression") -> Any:
    """A finite NumPy scalar or array."""
    if isinstance(value, float | int) and abs(value) <= LARGEST_VALUE:
        return np.float64(value)
    if isinstance(value, Symbolic):
        raise InputError("a product of unknowns is not convex; use squared(...) or squared_norm(f)")
    if callable(value):
        raise InputError("an expression takes a function's values, such as f(X), not the function")
    if sp.issparse(value):
        if value.ndim > 1:
            raise InputError("a sparse matrix combines with an expression through @ only")
        value = value.toarray()
    return as_finite(value, name)


def as_factor(value: Any) -> Any:
    """A finite vector or matrix for ``@``."""
    if isinstance(value, list | tuple):
        value = as_floats(value, "the matrix in @")
    if isinstance(value, Symbolic) or np.ndim(value) == 1:
        return as_constant(value)
    if np.ndim(value) != 2:
        raise InputError(
            f"@ takes a vector or a matrix, not shape {np.shape(value)}; for a number use *"
        )
    return as_matrix(value, "the matrix in @")


def as_index(key: Any) -> Any:
    """A slice or an array of positions or booleans; or a tuple of those, ``None`` and ``...``."""
    parts = tuple(map(_as_index_part, key if isinstance(key, tuple) else (key,)))
    return parts[0] if len(parts) == 1 and isinstance(parts[0], slice | np.ndarray) else parts


def _as_index_part(key: Any) -> Any:
    if key is None or key is Ellipsis or isinstance(key, slice):
        return key
    refuse_lazy(key, "an index")
    try:
        array = np.array(key)
    except ValueError as error:
        raise _BadIndex(f"an index must be a regular array: {error}") from None
    if not array.size and array.dtype != bool:
        array = array.astype(np.intp)
    if array.dtype.kind not in ("iub" if array.ndim else "iu"):
        raise _BadIndex(f"an index is a slice, whole numbers or a mask, not {array.dtype} values")
    return array


def positions(index: Any, shape: tuple[int, ...]) -> Indices:
    """The flat positions that an index picks, in the shape of the result.

    No array of all positions is made, so that a loop over the entries takes linear time.
    """
    if isinstance(index, np.ndarray) and index.dtype == bool and len(index) != shape[0]:
        raise _BadIndex(f"mismatched shapes: a mask of {len(index)} for {shape[0]} entries")
    if len(shape) == 1 and isinstance(index, np.ndarray) and index.dtype != bool:
        if (outside := (index < -shape[0]) | (index >= shape[0])).any():
            raise _BadIndex(
                f"index {index[outside][0]} is outside an expression of {shape[0]} entries"
            )
        return np.asarray(index.astype(np.intp) % max(shape[0], 1))
    try:
        if len(shape) == 1 and isinstance(index, slice):
            return np.arange(*index.indices(shape[0]))
        coordinates = [np.broadcast_to(axis, shape)[index] for axis in _coordinates(shape)]
    except (IndexError, TypeError, ValueError) as error:
        raise _BadIndex(f"cannot index an expression of shape {shape}: {error}") from None
    flat = np.zeros((), dtype=np.intp)
    for length, coordinate in zip(shape, coordinates, strict=True):
        flat = flat * length + coordinate
    return np.asarray(flat)


@lru_cache(maxsize=1)
def _coordinates(shape: tuple[int, ...]) -> tuple[Indices, ...]:
    return np.indices(shape, dtype=np.intp, sparse=True)


def as_axes(axis: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axes that NumPy's ``axis=`` names, counted from the front."""
    try:
        axes: tuple[int, ...] = normalize_axis_tuple(
            range(len(shape)) if axis is None else axis, len(shape)
        )
    except (TypeError, ValueError):
        raise InputError(f"an expression of shape {shape} has no axis {axis!r}") from None
    return axes


def refuse_loss_in_constraint(*_: Any) -> NoReturn:
    """Say why a comparison with an objective term is not a constraint."""
    raise InputError("a loss or norm cannot stand inside a constraint; put it in the objective")
