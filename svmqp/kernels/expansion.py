"""Fitted functions as sums over support vectors. All prediction goes through here."""

from collections.abc import Callable
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from svmqp.kernels.base import Kernel
from svmqp.kernels.formulas import Prepared
from svmqp.kernels.products import TILE_ENTRIES, KernelProducts
from svmqp.numerics.arrays import EPSILON, Floats, Indices, Matrix, inner_products, take_rows, times
from svmqp.numerics.points import centred

_CHUNK_ROWS, _CHUNK_VALUES = 1 << 16, 1 << 20
_ROUNDING = 64 * EPSILON  # Of the sum of the terms' sizes.
_NEAR_ZERO = 1e-10  # Of a typical such sum. Only values below it are worth a closer look.


class Expansion:
    """Several functions ``Σⱼ coefficientsⱼ k(x − centre, pointsⱼ − centre) + intercept``.

    What does not depend on x is worked out once, so that a single row is quick.

    Args:
        coefficients: A row for each function. Without ``points`` they multiply the columns of the
            data, which are features or precomputed kernel values: all, or those in ``support``.
        counts: For one-vs-one, the number of points of each class. Then the coefficients have a
            row for each opponent, and there is a function for each pair of classes.
    """

    def __init__(
        self,
        kernel: Kernel,
        coefficients: Floats,
        intercepts: Floats,
        points: Matrix | None = None,
        *,
        centre: Floats | None = None,
        support: Indices | None = None,
        counts: Indices | None = None,
    ) -> None:
        self._kernel, self._coefficients, self._intercepts = (
            kernel,
            coefficients,
            intercepts[:, None],
        )
        self._centre, self._support, self._points = centre, support, None
        if points is not None and points.shape[0]:
            self._points = Prepared(kernel.formula(), centred(points, centre))
        elif points is not None:
            self._support = np.zeros(0, np.intp)
        ends = [coefficients.shape[1]]
        if counts is not None and len(counts) > 2:
            ends = np.cumsum(counts).tolist()
        self._groups = [slice(start, stop) for start, stop in pairwise([0, *ends])]

    def read(self, matrix: Matrix, reading: Callable[[Matrix], Any]) -> Any:
        """Join what ``reading`` gives for a few rows at a time, so that memory stays bounded."""
        step = min(max(128, _CHUNK_VALUES // len(self._intercepts)), _CHUNK_ROWS)
        if matrix.shape[0] <= step:
            return reading(matrix)
        starts = range(0, matrix.shape[0], step)
        return np.concatenate([reading(matrix[start : start + step]) for start in starts])

    def values(self, matrix: Matrix) -> Floats:
        """Each function (down) at each row (across)."""
        return self._sums(matrix, magnitudes=False) + self._intercepts

    def decisions(self, matrix: Matrix, levels: Floats | None = None) -> Floats:
        """``values`` less ``levels``, and exactly zero where rounding alone would pick the sign."""
        values = self.values(matrix)
        if levels is not None:
            values -= levels
        if len(near := np.flatnonzero((np.abs(values) <= self._near_zero).any(axis=0))):
            sizes = self._sums(take_rows(matrix, near), magnitudes=True) + np.abs(self._intercepts)
            values[:, near] *= np.abs(values[:, near]) > _ROUNDING * sizes
        return values + 0.0 if len(near) else values

    @cached_property
    def _near_zero(self) -> Floats:
        largest = 1.0 if self._points is None else self._points.diagonal().max()
        terms = float(largest * np.abs(self._coefficients).sum(axis=1).max())
        return _NEAR_ZERO * (np.abs(self._intercepts) + terms)

    def _sums(self, matrix: Matrix, *, magnitudes: bool) -> Floats:
        """The sums of the terms, or of their absolute values."""
        matrix = centred(matrix, self._centre)
        coefficients = np.abs(self._coefficients) if magnitudes else self._coefficients

        def by_group(values: Matrix) -> Floats:
            values = abs(values) if magnitudes else values
            if len(self._groups) == 1:
                return _product(coefficients, values)
            return np.concatenate(
                [_product(coefficients[:, g], values[:, g]) for g in self._groups]
            )

        if self._points is None:
            sums = by_group(matrix if self._support is None else matrix[:, self._support])
        else:
            products = KernelProducts(self._kernel, matrix, self._points)
            rows, columns = np.arange(matrix.shape[0]), np.arange(self._points.size)
            if products.is_compiled and not magnitudes:
                parts = (
                    products.times(rows, columns[g], coefficients[:, g].T) for g in self._groups
                )
                sums = np.concatenate([part.T for part in parts])
            else:
                step = max(TILE_ENTRIES // len(columns), 16)
                tiles = (products.rows(rows[top : top + step]) for top in range(0, len(rows), step))
                sums = np.concatenate([by_group(tile) for tile in tiles], axis=1)
        if len(self._groups) == 1:
            return sums
        first, second = _lines_of_models(len(self._groups))
        return sums[first] + sums[second]


def _product(coefficients: Floats, values: Matrix) -> Floats:
    if len(coefficients) == 1 and coefficients.size:
        return times(values, coefficients[0])[None]
    return inner_products(coefficients, values)


@cache
def _lines_of_models(classes: int) -> tuple[Indices, Indices]:
    """For each pair of classes, where its two halves are among all classes' opponents."""
    first, second = np.triu_indices(classes, 1)
    return first * (classes - 1) + second - 1, second * (classes - 1) + first


class HasExpansion:
    """A dataclass that keeps an ``Expansion`` of its fields, which pickles leave out."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "expansion"}
