"""Turn users' arguments into checked float64 values, or say what is wrong with them."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError
from svmqp.numerics.arrays import Floats, Matrix, compacted
from svmqp.numerics.lazy import refuse_lazy
from svmqp.numerics.limits import require_width

LARGEST_VALUE = 1e100
"""Squares and products of larger values overflow."""


def as_floats(value: Any, name: str, *, copy: bool = True) -> Floats:
    """A row-major float64 array of any shape, not yet checked for NaN."""
    refuse_lazy(value, name)
    if np.ma.is_masked(value):
        raise InputError(f"{name} has masked (missing) values")
    try:
        array = np.asarray(value)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        return np.array(array, dtype=np.float64, order="C", copy=copy or None).view(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers only: {error}") from None


def as_finite(value: Any, name: str) -> Floats:
    """A copy as a float64 array of any shape, free of NaN and infinity."""
    array = as_floats(value, name)
    _require_finite(array, name)
    return array


def as_matrix(value: Any, name: str, *, copy: bool = True) -> Matrix:
    """A finite matrix with at least one row and column: an array, or canonical CSR."""
    if hasattr(value, "columns") and hasattr(value, "sparse"):
        value = value.sparse.to_coo()
    matrix: Matrix = value if sp.issparse(value) else as_floats(value, name, copy=copy)
    if matrix.shape[:1] == (0,):
        raise InputError(f"{name} has no rows")
    if matrix.ndim != 2:
        raise InputError(
            f"{name} must be two-dimensional, one row a sample, but has shape {matrix.shape}; "
            "for a single feature use reshape(-1, 1), for a single sample reshape(1, -1)"
        )
    if matrix.shape[1] == 0:
        raise InputError(f"{name} has no features")
    require_width(matrix.shape[1], name)
    if sp.issparse(matrix):
        if matrix.dtype.kind == "c":
            raise InputError(f"{name} must hold real numbers only: its type is {matrix.dtype}")
        matrix = compacted(_canonical(matrix.tocsr(), copy))
    _require_finite(matrix, name)
    return matrix


def _canonical(matrix: Matrix, copy: bool) -> Matrix:
    """Float64 entries with sorted narrow indices, leaving the caller's CSR matrix as it is."""
    narrow = np.int32 if matrix.nnz < 2**31 else np.int64
    parts = (matrix.data, np.float64), (matrix.indices, narrow), (matrix.indptr, narrow)
    own = sp.csr_array(tuple(part.astype(kind, copy=copy) for part, kind in parts), matrix.shape)
    if not (copy or own.has_canonical_format):
        own = own.copy()
    own.sum_duplicates()
    return own


def as_vector(value: Any, name: str, length: int) -> Floats:
    """A finite vector with one entry for each of ``length`` rows."""
    vector: Floats = one_per_row(as_finite(value, name), name, length)
    return vector


def one_per_row(array: Any, name: str, length: int) -> Any:
    """A vector or a single column as a vector, checked to have ``length`` entries."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be one-dimensional, but has shape {array.shape}")
    if len(array) != length:
        raise InputError(f"{name} has length {len(array)}, but there are {length} rows")
    return array


def as_weights(value: Any, name: str) -> Floats:
    """Finite weights, none of them negative."""
    weights = as_finite(value, name)
    if (weights < 0).any():
        raise InputError(
            f"{name} has a negative weight ({weights.min():g}), which makes the problem non-convex"
        )
    return weights


def as_number(value: Any, name: str, interval: str = "(-inf, inf)") -> float:
    """A real number in an interval, written as in ``"(0, 1]"``."""
    low, high = (float(end) for end in interval[1:-1].split(","))
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    number = float(value) if isinstance(value, numbers.Real) else math.nan
    above = number >= low if interval[0] == "[" else number > low
    below = number <= high if interval[-1] == "]" else number < high
    if not (above and below):
        kind = "positive number" if interval.startswith("(0, inf") else "number"
        raise InputError(f"{name} must be a {kind} in {interval}, not {value!r}")
    return number


def as_count(value: Any, name: str) -> int:
    """A whole number of at least 1."""
    if not isinstance(value, numbers.Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
    return int(value)


def as_choice(value: Any, name: str, choices: Collection[str]) -> str:
    """One of a set of names."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"unknown {name} {value!r}; choose from {', '.join(map(repr, choices))}")
    return value


def _require_finite(array: Any, name: str) -> None:
    values = array.data if sp.issparse(array) else array
    if not values.size or (values.min() >= -LARGEST_VALUE and values.max() <= LARGEST_VALUE):
        return
    first = int(np.argmin(np.abs(values) <= LARGEST_VALUE))
    value = values.flat[first]
    if sp.issparse(array):
        place = [axis[first] for axis in array.tocoo().coords]
    else:
        place = list(np.unravel_index(first, array.shape))
    where = ", ".join(f"{axis} {at}" for axis, at in zip(("row", "column"), place, strict=False))
    what = f"{value:g} (the limit is {LARGEST_VALUE:g})"
    if not np.isfinite(value):
        what = "NaN" if np.isnan(value) else "infinity"
    raise InputError(f"{name} contains {what}" + (f" at {where}" if where else ""))
