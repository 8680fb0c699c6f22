"""Each operator of the language, on ``Affine`` values and checked constants."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError
from svmqp.modelling.affine import Affine, add_part
from svmqp.modelling.dense_map import DenseMap
from svmqp.modelling.leaves import Leaf, Values
from svmqp.modelling.operands import as_axes, positions
from svmqp.numerics.arrays import Matrix, dense, is_dense, sample, times
from svmqp.numerics.limits import require_memory
from svmqp.numerics.maps import Combinations, LinearMap, Picks

_BYTES_PER_ENTRY = 40
"""A coefficient, its column and a constant, with the copies made on the way."""


def _of_leaf(leaf: Leaf) -> Affine:
    if leaf.size is None:
        raise InputError(
            "the length of f.w is unknown, because f(X) is never applied to data before this"
        )
    return Affine.of({leaf: Picks.identity(leaf.size)}, np.zeros(leaf.size), leaf.shape)


def _as_affine(value: Any) -> Affine:
    return value if isinstance(value, Affine) else Affine.of({}, value.reshape(-1), value.shape)


def _common_shape(left: Affine, right: Affine) -> tuple[int, ...]:
    """The shape that NumPy broadcasts the two to."""
    if left.shape == right.shape or right.is_scalar:
        return left.shape
    if left.is_scalar:
        return right.shape
    mismatch = f"mismatched shapes: {left.shape} and {right.shape}"
    for column, vector in ((left, right), (right, left)):
        # Labels stored as a column would silently pair every label with every sample.
        if not column.parts and column.shape == (*vector.shape, 1) and vector.size > 1:
            raise InputError(
                f"{mismatch}; flatten the column with .ravel(), or write e[None, :] for all pairs"
            )
    try:
        return np.broadcast_shapes(left.shape, right.shape)
    except ValueError:
        by_row = len(left.shape) != len(right.shape) and left.shape[0] == right.shape[0]
        advice = "; for one number a row, write v[:, None]" if by_row else ""
        raise InputError(mismatch + advice) from None


def _broadcast(affine: Affine, shape: tuple[int, ...]) -> Affine:
    if (size := math.prod(shape)) == affine.size:
        return affine
    require_memory(_BYTES_PER_ENTRY * size, f"an expression of shape {shape}")
    parts: dict[Leaf, LinearMap] = {}
    for leaf, part in affine.parts.items():
        for unknown, rows in _over_weights(leaf, part).items():
            add_part(parts, unknown, rows)
    source = np.arange(affine.size).reshape(affine.shape)
    return affine._replace(parts=parts).take(np.broadcast_to(source, shape))


def _over_weights(leaf: Leaf, part: LinearMap) -> dict[Leaf, LinearMap]:
    """Sums over a linear function's points in terms of w and b, so that repeats stay small."""
    if not isinstance(leaf, Values) or not leaf.function.is_linear or isinstance(part, Picks):
        return {leaf: part}
    function, entries = leaf.function, part.sparse().tocoo()
    height, outputs, points = part.height, function.output_count, leaf.points.matrix
    if entries.nnz <= height * outputs:
        return {leaf: part}
    point, output = np.divmod(entries.col, outputs)
    place = entries.row.astype(np.intp) * outputs + output, point
    sums = sp.csr_array((entries.data, place), shape=(height * outputs, len(leaf.points)))
    weights = dense(sums @ points).reshape(height, outputs, -1).transpose(0, 2, 1)
    parts: dict[Leaf, LinearMap] = {function.weights: DenseMap(weights.reshape(height, -1))}
    if function.intercept != "none":
        parts[function.bias] = DenseMap(sums.sum(axis=1).reshape(height, outputs))
    return parts


def _add(left: Any, right: Any, subtract: bool = False) -> Affine:
    left, right = _as_affine(left), _as_affine(right)
    shape = _common_shape(left, right)
    # A lone number needs no copies, since NumPy repeats it.
    left, right = (_broadcast(x, shape) if x.parts or x.size != 1 else x for x in (left, right))
    parts = dict(left.parts)
    for leaf, part in right.parts.items():
        add_part(parts, leaf, part.scaled(-1.0) if subtract else part)
    constant = left.constant - right.constant if subtract else left.constant + right.constant
    return Affine.of(parts, constant, shape)


def _multiply(factor: Any, affine: Affine) -> Affine:
    shape = affine.shape
    if factor.ndim:
        shape = _common_shape(_as_affine(factor), affine)
        affine, factor = _broadcast(affine, shape), np.broadcast_to(factor, shape).reshape(-1)
    parts = {leaf: part.scaled(factor) for leaf, part in affine.parts.items()}
    return Affine.of(parts, affine.constant * factor, shape)


def _matmul(matrix: Matrix, affine: Affine, from_right: bool = False) -> Affine:
    """``matrix @ affine``; or with ``from_right``, ``affine @ matrix.T``."""
    shape = affine.shape or (1,)
    if len(shape) > 2:
        raise InputError(f"@ takes a vector or a matrix, but the expression has shape {shape}")
    inner, *others = shape[::-1] if from_right else shape
    if matrix.shape[-1] != inner:
        raise InputError(
            f"mismatched shapes in @: the constant takes {matrix.shape[-1]} entries, "
            f"but the expression has shape {affine.shape}"
        )
    result = (*others, *matrix.shape[:-1]) if from_right else (*matrix.shape[:-1], *others)
    if matrix.ndim == 1:
        matrix = matrix[None, :]
    if others:
        matrix, identity = sp.csr_array(matrix), sp.eye_array(others[0])
        require_memory(_BYTES_PER_ENTRY * matrix.nnz * others[0], f"a product of shape {result}")
        factors = (identity, matrix) if from_right else (matrix, identity)
        matrix = sp.kron(*factors, format="csr")
    return _mapped(matrix, affine, result)


def _mapped(matrix: Matrix, affine: Affine, shape: tuple[int, ...]) -> Affine:
    parts = {leaf: _composed(matrix, part) for leaf, part in affine.parts.items()}
    return Affine.of(parts, times(matrix, affine.constant), shape)


def _composed(matrix: Matrix, part: LinearMap) -> LinearMap:
    if is_dense(matrix):
        is_diagonal = isinstance(part, Picks) and part.index is None and part.width > 1
        if is_diagonal and 2 * np.count_nonzero(some := sample(matrix)) > some.size:
            diagonal = part.times(np.ones(part.width))
            return DenseMap(matrix if (diagonal == 1).all() else matrix * diagonal)
        if len(matrix) == 1:
            return part.row_combination(matrix[0])
    return Combinations(sp.csr_array(matrix) @ part.sparse())


def _sum(affine: Affine, axis: Any = None, keepdims: bool = False, mean: bool = False) -> Affine:
    axes = as_axes(axis, affine.shape)
    if not (count := math.prod(affine.shape[at] for at in axes)) and mean:
        raise InputError("the mean of no entries is undefined; is a group empty?")
    kept = tuple(1 if at in axes else length for at, length in enumerate(affine.shape))
    shape = kept if keepdims else tuple(n for at, n in enumerate(kept) if at not in axes)
    shares, size = np.full(affine.size, 1 / count if mean else 1.0), math.prod(kept)
    if size == 1:
        return _mapped(shares[None, :], affine, shape)
    totals = np.broadcast_to(np.arange(size).reshape(kept), affine.shape).reshape(-1)
    matrix = sp.csr_array((shares, (totals, np.arange(affine.size))), shape=(size, affine.size))
    return _mapped(matrix, affine, shape)


def _reshape(affine: Affine, shape: Any) -> Affine:
    try:
        return affine.reshaped(affine.constant.reshape(shape).shape)
    except (TypeError, ValueError):
        raise InputError(f"cannot reshape an expression from {affine.shape} to {shape}") from None


OPERATIONS: Mapping[str, Callable[..., Affine]] = {
    "leaf": _of_leaf,
    "constant": _as_affine,
    "+": _add,
    "-": lambda left, right: _add(left, right, subtract=True),
    "negative": lambda affine: _multiply(np.float64(-1), affine),
    "*": _multiply,
    "/": lambda affine, divisor: _multiply(1 / divisor, affine),
    "@": _matmul,
    "right @": lambda affine, matrix: _matmul(matrix.T, affine, from_right=True),
    "index": lambda affine, index: affine.take(positions(index, affine.shape or (1,))),
    "sum": _sum,
    "mean": lambda affine, *axes: _sum(affine, *axes, mean=True),  # type: ignore[misc]
    "transpose": lambda affine: affine.take(np.arange(affine.size).reshape(affine.shape).T),
    "reshape": _reshape,
}
