"""Checks on the constants that stand beside an expression. Each is copied as it is checked."""

from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError
from svmqp.numerics.arrays import Indices
from svmqp.numerics.validation import LARGEST_VALUE, as_finite, as_floats, as_matrix


class Symbolic:
    """Makes NumPy and pandas hand an operation over, in place of applying it to each entry."""

    __array_ufunc__ = None
    __array_priority__ = 100.0
    __pandas_priority__ = 5000


class _BadIndex(InputError, IndexError):
    pass


def as_constant(value: Any, name: str = "a constant in an expression") -> Any:
    """A finite NumPy scalar or vector."""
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
    array = as_finite(value, name)
    if array.ndim > 1:
        raise InputError(f"mismatched shapes: expressions are vectors, but this is {array.shape}")
    return array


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
    """A slice, or an array of positions or booleans."""
    if isinstance(key, tuple):
        if len(key) != 1:
            raise _BadIndex(f"expressions are vectors, but this index has {len(key)} axes")
        key = key[0]
    if isinstance(key, slice):
        return key
    array = np.array(key)
    if not array.size:
        array = array.astype(np.intp)
    if array.ndim > 1:
        raise _BadIndex(f"expressions are vectors, but this index has shape {array.shape}")
    if array.dtype.kind not in ("iub" if array.ndim else "iu"):
        raise _BadIndex(f"an index is a slice, whole numbers or a mask, not {array.dtype} values")
    return array


def positions(index: Any, size: int) -> Indices:
    """The entries that an index picks from ``size``, in time that grows with the index alone."""
    if isinstance(index, slice):
        try:
            return np.arange(*index.indices(size))
        except (TypeError, ValueError) as error:
            raise _BadIndex(f"cannot index an expression by {index}: {error}") from None
    if index.dtype == bool:
        if len(index) != size:
            raise _BadIndex(f"mismatched shapes: a mask of {len(index)} for {size} entries")
        return np.flatnonzero(index)
    rows: Indices = index.astype(np.intp).reshape(-1)
    if (outside := (rows < -size) | (rows >= size)).any():
        raise _BadIndex(f"index {rows[outside][0]} is outside an expression of {size} entries")
    rows[rows < 0] += size
    return rows


def refuse_loss_in_constraint(*_: Any) -> NoReturn:
    """Say why a comparison with an objective term is not a constraint."""
    raise InputError("a loss or norm cannot stand inside a constraint; put it in the objective")
