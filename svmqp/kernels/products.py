"""Kernel values between two sets of points, in tiles of bounded size.

Training and prediction share this. Large jobs run in compiled loops if the kernel's formula can be
traced; the choice depends on the data alone, so that results repeat.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from svmqp.kernels.base import Kernel
from svmqp.kernels.formulas import Prepared
from svmqp.kernels.measures import FeatureSum, Rows
from svmqp.kernels.tracing import trace
from svmqp.numerics.arrays import (
    Floats,
    Indices,
    Matrix,
    dense,
    inner_products,
    is_dense,
    sample,
    times,
)
from svmqp.numerics.limits import COMPILE_FROM

if TYPE_CHECKING:
    from svmqp.kernels.compiled.tiles import Tiles

TILE_ENTRIES = 1 << 19
"""The most values that NumPy computes at a time."""
_TILE_ROWS = 512
_WIDEST_PANEL = 1 << 17
_SPARSE_BELOW = 0.2  # The density at which compiled rows are quicker without their zeros.
_MOST_FILL = 20  # Sparse rows may grow this much to have exact distances.
_LEAST_SYMMETRIC = 4096  # The side from which a symmetric product repays its own compiled loop.
_PROBED_POINTS = 128
_LEAST_SINGLE_ERROR, _MOST_SINGLE_ERROR = 1e-8, 1e-4  # Of a lucky sample, and of any use.
_STEP_COST, _NUMPY_COST = 5, 200  # A step of a formula, and a value in NumPy, in multiplications.


class KernelProducts:
    """The matrix ``k(left[i], right[j])``, computed a part at a time.

    ``right`` may be ``Prepared`` already, for use with many left-hand sides.
    """

    def __init__(self, kernel: Kernel, left: Matrix, right: Matrix) -> None:
        self.kernel = kernel
        self.right = right if isinstance(right, Prepared) else Prepared(kernel.formula(), right)
        self.left = self.right if left is right else self.right.alike(left)

    def block(
        self,
        rows: Indices,
        columns: Indices,
        scale: Floats | None = None,
        out: Floats | None = None,
    ) -> Floats:
        """A dense block; with ``scale``, a square one multiplied by it on both sides."""
        shape = len(rows), len(columns)
        if self._tiles is None and out is None and shape[0] * shape[1] <= TILE_ENTRIES:
            return scaled_both_sides(self._values(rows, self._columns(columns)), scale)
        out = room_for(shape, out)
        if self._tiles is not None:
            self._tiles.block(rows, columns, scale, out)
            return out
        right, step = self._columns(columns), max(TILE_ENTRIES // max(shape[1], 1), _TILE_ROWS)
        for top in range(0, len(rows), step):
            out[top : top + step] = self._values(rows[top : top + step], right)
        return scaled_both_sides(out, scale)

    def rows(self, rows: Indices) -> Floats:
        """A few whole rows, without a copy of the right-hand points."""
        return self._values(rows, self.right.sides)

    def times(
        self, rows: Indices, columns: Indices, coefficients: Floats, *, single: bool = False
    ) -> Floats:
        """A block times a vector or a matrix. With ``single`` it may be computed in float32."""
        if (tiles := self._single_tiles if single else self._tiles) is not None:
            if self.left is self.right and min(len(rows), len(columns)) >= _LEAST_SYMMETRIC:
                return _times_by_symmetry(tiles, self.left.size, rows, columns, coefficients)
            return tiles.times(rows, columns, coefficients)
        product = np.zeros((len(rows), *coefficients.shape[1:]))
        step = TILE_ENTRIES // max(min(len(rows), _TILE_ROWS), 1)
        for start in range(0, len(columns), step):
            across = slice(start, start + step)
            right, part = self._columns(columns[across]), coefficients[across]
            for top in range(0, len(rows), _TILE_ROWS):
                tile = self._values(rows[top : top + _TILE_ROWS], right)
                product[top : top + _TILE_ROWS] += (
                    times(tile, part) if part.ndim == 1 else inner_products(tile, part.T)
                )
        return product

    def row_source(self, points: Indices, scale: Floats) -> Any:
        """A way for compiled code to compute single rows of a scaled square block, or None."""
        return None if self._tiles is None else self._tiles.row_source(points, scale)

    @property
    def is_compiled(self) -> bool:
        """Whether its values come from compiled loops."""
        return self._tiles is not None

    @cached_property
    def cost(self) -> float:
        """Roughly the multiplications that one kernel value takes."""
        if self._tiles is None:
            entries = sum(side.points.size for side in self.left.sides)
            return float(_NUMPY_COST + entries / self.left.size)
        return self._tiles.cost

    @cached_property
    def single_error(self) -> float:
        """The error of a value in float32, relative to ``√(k(x, x) k(z, z))``; inf without float32.

        It depends on formula and data, so it is measured: on a sample with the largest points.
        """
        if self._single_tiles is None or self.left is not self.right:
            return np.inf
        largest = [side.sizes.argmax() for side in self.left.sides]
        probe = np.append(sample(np.arange(self.left.size), _PROBED_POINTS), largest)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(probe))
        lengths = np.sqrt(np.maximum(self.left.diagonal()[probe], np.finfo(float).tiny))
        with np.errstate(all="ignore"):
            errors = self.times(probe, probe, signs, single=True) - self.times(probe, probe, signs)
            error = float(np.sqrt(np.mean(np.square(errors / lengths)) / np.square(lengths).sum()))
        return max(error, _LEAST_SINGLE_ERROR) if error < _MOST_SINGLE_ERROR else np.inf

    def _columns(self, columns: Indices) -> list[Rows]:
        return [side.take(columns) for side in self.right.sides]

    def _values(self, rows: Indices, right: Sequence[Rows]) -> Floats:
        return self.right.values([side.take(rows) for side in self.left.sides], right)

    @cached_property
    def _tiles(self) -> "Tiles | None":
        is_small = self.left.size * self.right.size <= COMPILE_FROM**2
        return None if is_small else self._compile(np.float64)

    @cached_property
    def _single_tiles(self) -> "Tiles | None":
        with np.errstate(over="ignore"):
            return None if self._tiles is None else self._compile(np.float32)

    def _compile(self, dtype: Any) -> "Tiles | None":
        """Compiled loops, unless the formula cannot be traced or sparse data is too wide."""
        formula, exact = self.right.formula, self.right.exact
        measures = [a.measure for a in formula.arguments if isinstance(a.measure, FeatureSum)]
        traced = len(measures) == len(formula.arguments) and trace(formula.function, len(measures))
        stored = [
            _stored_for_loops(side.points, e)
            for side, e in zip(self.left.sides, exact, strict=True)
        ]
        if not traced or any(points is None for points in stored):
            return None
        from svmqp.kernels.compiled.sweep import Recipe
        from svmqp.kernels.compiled.tiles import Side, Tiles

        recipes, left, cost = [], [], float(_STEP_COST * len(traced.steps))
        for measure, side, points, is_exact in zip(
            measures, self.left.sides, stored, exact, strict=True
        ):
            is_sparse = not is_dense(points)
            term, term_cost, is_expanded = measure.summand(sparse=is_sparse, exact=is_exact)
            cost += (term_cost + 3 * is_sparse) * points.size / self.left.size
            recipes.append(Recipe(term, is_sparse, is_expanded))
            left.append(Side.of(points, side.sizes, dtype))
        right = left if self.left is self.right else [Side.of(*s, dtype) for s in self.right.sides]
        return Tiles(traced, recipes, left, right, cost)


def _times_by_symmetry(
    tiles: "Tiles", size: int, rows: Indices, columns: Indices, coefficients: Floats
) -> Floats:
    """A product in which the value between two points that are on both sides is computed once."""
    weights, product = np.zeros((2, size, *coefficients.shape[1:]))
    np.add.at(weights, columns, coefficients)
    is_row, is_column = (np.bincount(side, minlength=size) > 0 for side in (rows, columns))
    both, down, across = map(
        np.flatnonzero, (is_row & is_column, is_row > is_column, is_row < is_column)
    )
    product[down] = tiles.times(down, columns, coefficients)
    if len(both):
        product[both] = tiles.square_times(both, weights[both])
        product[both] += tiles.times(both, across, weights[across])
    return np.asarray(product[rows])


def _stored_for_loops(points: Matrix, exact: bool) -> Matrix:
    """Left-hand points in the storage that suits compiled loops, or None if none does."""
    if is_dense(points):
        is_sparse = (
            not exact and np.count_nonzero(some := sample(points)) < _SPARSE_BELOW * some.size
        )
        return sp.csr_array(points) if is_sparse else points
    if exact:
        is_affordable = points.shape[0] * points.shape[1] <= _MOST_FILL * points.size
        return dense(points) if is_affordable else None
    return points if points.shape[1] <= _WIDEST_PANEL else None


def room_for(shape: tuple[int, int], out: Floats | None) -> Floats:
    """A new array, or ``out`` if compiled code may write a block of this shape to it."""
    if out is None:
        return np.empty(shape)
    if out.shape != shape or out.dtype != np.float64 or (shape[1] > 1 and out.strides[1] != 8):
        raise ValueError(f"out must be a float64 array of shape {shape} with contiguous rows")
    return out


def scaled_both_sides(values: Floats, scale: Floats | None) -> Floats:
    """``diag(scale) @ values @ diag(scale)``, in place."""
    if scale is not None:
        values *= scale
        values *= scale[:, None]
    return values
