"""The arithmetic behind expressions: a linear map for each leaf, and a constant."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError
from svmqp.modelling.dense_map import DenseMap
from svmqp.modelling.leaves import Leaf, Values
from svmqp.modelling.operands import positions
from svmqp.numerics.arrays import Floats, Indices, Matrix, dense, is_dense, sample, times
from svmqp.numerics.maps import Combinations, LinearMap, Picks


class Affine(NamedTuple):
    """``Σ parts[leaf] @ leaf + constant``. A scalar has one entry. Nothing here is ever changed."""

    parts: Mapping[Leaf, LinearMap]
    constant: Floats
    is_scalar: bool

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.constant)

    @property
    def shape(self) -> tuple[int, ...]:
        """``()`` for a scalar, and ``(size,)`` for a vector."""
        return () if self.is_scalar else self.constant.shape

    def take(self, rows: Indices, scalar: bool = False) -> "Affine":
        """The entries at some checked positions."""
        parts = {leaf: part.take(rows) for leaf, part in self.parts.items()}
        return Affine(parts, self.constant[rows], scalar)


def add_part(parts: dict[Leaf, LinearMap], leaf: Leaf, part: LinearMap) -> None:
    """Add to the map that ``parts`` holds for a leaf."""
    parts[leaf] = parts[leaf].plus(part) if leaf in parts else part


def _of_leaf(leaf: Leaf) -> Affine:
    if leaf.size is None:
        raise InputError("the length of f.w is unknown, because f(X) is never applied to data")
    return Affine({leaf: Picks.identity(leaf.size)}, np.zeros(leaf.size), leaf.is_scalar)


def _lifted(value: Any) -> Affine:
    return value if isinstance(value, Affine) else Affine({}, value.reshape(-1), not value.ndim)


def _broadcast(affine: Affine, other: Affine) -> Mapping[Leaf, LinearMap]:
    """The parts of ``affine``, with a single entry repeated to the size of ``other``."""
    size = len(other.constant)
    if size == len(affine.constant) or size == 1:
        return affine.parts
    if affine.size != 1:
        raise InputError(f"mismatched shapes: {affine.shape} and {other.shape}")
    parts: dict[Leaf, LinearMap] = {}
    for leaf, part in affine.parts.items():
        for unknown, row in _shortened(leaf, part).items():
            add_part(parts, unknown, row.take(np.zeros(size, dtype=np.intp)))
    return parts


def _shortened(leaf: Leaf, row: LinearMap) -> dict[Leaf, LinearMap]:
    """A long sum of a linear function's values in terms of w and b, so that repeats stay small."""
    if not isinstance(leaf, Values) or not leaf.function.is_linear or isinstance(row, Picks):
        return {leaf: row}
    function = leaf.function
    parts: dict[Leaf, LinearMap] = {
        function.weights: DenseMap(dense(row.compose(leaf.points.matrix)))
    }
    if function.intercept != "none":
        parts[function.bias] = Picks(row.times(np.ones(row.width)), None, 1)
    return parts


def _sum(left: Any, right: Any, subtract: bool = False) -> Affine:
    left, right = _lifted(left), _lifted(right)
    parts = dict(_broadcast(left, right))
    for leaf, part in _broadcast(right, left).items():
        add_part(parts, leaf, part.scaled(-1.0) if subtract else part)
    constant = left.constant - right.constant if subtract else left.constant + right.constant
    return Affine(parts, constant, left.is_scalar and right.is_scalar)


def _product(factor: Any, affine: Affine) -> Affine:
    wide = _broadcast(affine, _lifted(factor)) if factor.ndim else affine.parts
    parts = {leaf: part.scaled(factor) for leaf, part in wide.items()}
    return Affine(parts, affine.constant * factor, affine.is_scalar and not factor.ndim)


def _combination(matrix: Matrix, affine: Affine) -> Affine:
    if matrix.shape[-1] != affine.size:
        raise InputError(
            f"mismatched shapes in @: the constant takes {matrix.shape[-1]} entries, "
            f"but the expression has shape {affine.shape}"
        )
    if scalar := matrix.ndim == 1:
        matrix = matrix[None, :]
    parts = {leaf: _composed(matrix, part) for leaf, part in affine.parts.items()}
    return Affine(parts, times(matrix, affine.constant), scalar)


def _composed(matrix: Matrix, part: LinearMap) -> LinearMap:
    if is_dense(matrix):
        is_diagonal = isinstance(part, Picks) and part.index is None and part.width > 1
        if is_diagonal and 2 * np.count_nonzero(some := sample(matrix)) > some.size:
            diagonal = part.times(np.ones(part.width))
            return DenseMap(matrix if (diagonal == 1).all() else matrix * diagonal)
        if len(matrix) == 1:
            return part.row_combination(matrix[0])
    return Combinations(sp.csr_array(matrix) @ part.sparse())


def _mean(affine: Affine) -> Affine:
    if not affine.size:
        raise InputError("the mean of no entries is undefined; is a group empty?")
    return _combination(np.full(affine.size, 1 / affine.size), affine)


def _indexed(affine: Affine, index: Any) -> Affine:
    scalar = not isinstance(index, slice) and not index.ndim
    return affine.take(positions(index, affine.size), scalar)


OPERATIONS: Mapping[str, Callable[..., Affine]] = {
    "leaf": _of_leaf,
    "constant": _lifted,
    "+": _sum,
    "-": lambda left, right: _sum(left, right, subtract=True),
    "negative": lambda affine: _product(np.float64(-1), affine),
    "*": _product,
    "/": lambda affine, divisor: _product(1 / divisor, affine),
    "@": _combination,
    "transposed @": lambda matrix, affine: _combination(matrix.T, affine),
    "index": _indexed,
    "sum": lambda affine: _combination(np.ones(affine.size), affine),
    "mean": _mean,
}
"""Each operator of the language, on ``Affine`` values and checked constants."""
