"""A pivoted Cholesky factor of a kernel matrix, from only the columns that it needs."""

import copy
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from svmqp.kernels.matrices import KernelMatrix
from svmqp.numerics.arrays import (
    EPSILON,
    Floats,
    Indices,
    Matrix,
    column_squares,
    dense,
    is_dense,
    multiplies_faster_dense,
    row_squares,
    times,
)
from svmqp.numerics.limits import require_memory

_CANDIDATES = 256
"""The pivots that are tried at a time: enough for matrix products to run at full speed."""
_THRESHOLD = 1e-2
"""A pivot may be this share of the best one. Smaller ones wait, which keeps the rank low."""
_RIDGE, _RESOLVED = 8 * EPSILON, 10.0
"""Times √n, the ridge that outweighs rounding in any pivot order; and what counts as no more."""


class _Panel(NamedTuple):
    """Neighbouring columns from ``start`` on, without the zeros above that row."""

    start: int
    values: Floats

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.values.shape[1])

    def from_row(self, row: int) -> Floats:
        return self.values[row - self.start :]


class PartialCholesky:
    """``Z``, lower trapezoidal, with ``Z Zᵀ`` close to the kernel matrix of ``points[order]``.

    The error E is semidefinite, and zero to rounding at each point whose ``tolerance`` is 0. At the
    others its diagonal is at most ``tolerance * rank / n``. E has about ``rank`` eigenvalues of
    any size, so its norm is then about the tolerance.

    Attributes:
        lengths: Those of the rows of ``Z``, but for that error.
    """

    def __init__(self, matrix: KernelMatrix, points: Indices, tolerance: Floats) -> None:
        size = len(points)
        # In scattered order, since the first candidates are tied and data often comes sorted.
        self.order: Indices = np.random.default_rng(0).permutation(size)
        self.rank, self._panels, self._longest = 0, list[_Panel](), list[float]()
        diagonal = np.maximum(matrix.diagonal[points], 0.0)
        ridge = _RIDGE * np.sqrt(size) * diagonal
        remainder = diagonal + ridge
        rounding = np.maximum(_RESOLVED * ridge, np.finfo(np.float64).tiny)
        while self.rank < size:
            left = self.order[self.rank :]
            allowed = np.maximum(rounding[left], tolerance[left] * (max(self.rank, 1) / size))
            excess = remainder[left] / allowed
            best = np.argsort(-excess, kind="stable")[:_CANDIDATES]
            if not len(best := best[excess[best] > 1]):
                break
            schur = matrix.block(points[left[best]]) + np.diag(ridge[left[best]])
            pivots, triangle = self._pivots(schur, self.rank + best, np.sqrt(allowed[best]))
            if not len(pivots):  # Rounding had made their remainders look larger.
                remainder[left[best]] = 0.0
                continue
            self._move_up(pivots)
            panel = self._add_panel(matrix, points[self.order[self.rank :]], triangle)
            remainder[self.order[panel.start :]] -= row_squares(panel.values)
        self.lengths: Floats = np.sqrt(diagonal[self.order])

    def _pivots(self, block: Floats, rows: Indices, scale: Floats) -> tuple[Indices, Floats]:
        """Those of some rows that make good pivots, and the factor of their Schur complement."""
        for start, values in self._panels:
            _subtract_product(block, some := values[rows - start], some)
        block /= scale * scale[:, None]
        least = max(_THRESHOLD * block.diagonal().max(), 1.0)
        packed, order, count, _ = lapack.dpstrf(block.T, tol=least, lower=1, overwrite_a=1)
        chosen = order[:count] - 1
        return rows[chosen], np.tril(packed[:count, :count]) * scale[chosen, None]

    def _move_up(self, pivots: Indices) -> None:
        """Swap some rows into the places of the next pivots."""
        places = np.arange(self.rank, self.rank + len(pivots))
        source = np.concatenate([pivots, np.setdiff1d(places, pivots)])
        target = np.concatenate([places, np.setdiff1d(pivots, places)])
        self.order[target] = self.order[source]
        for start, values in self._panels:
            values[target - start] = values[source - start]

    def _add_panel(self, matrix: KernelMatrix, left: Indices, triangle: Floats) -> _Panel:
        count = len(triangle)
        require_memory(16 * len(left) * count, "factoring the kernel matrix")
        values = np.empty((len(left), count))
        values[:count], below = triangle, values[count:]
        if len(below):
            matrix.between(left[count:], left[:count], below)
            for panel in self._panels:
                known = panel.from_row(self.rank)
                _subtract_product(below, known[count:], known[:count])
            blas.dtrsm(1.0, triangle.T, below.T, trans_a=1, overwrite_b=1)
        self._panels.append(_Panel(self.rank, values))
        self._longest.append(float(column_squares(values).max()))
        self.rank += count
        return self._panels[-1]

    def leading(self, least: float) -> "PartialCholesky":
        """The factor without the last panels whose columns' squares all sum to under ``least``."""
        kept = np.flatnonzero(np.array(self._longest) >= least)
        part = copy.copy(self)
        part._panels = self._panels[: kept.max(initial=0) + 1]
        part.rank = sum(panel.values.shape[1] for panel in part._panels)
        return part

    def times(self, weights: Floats) -> Floats:
        """``Z @ weights``."""
        product = np.zeros(len(self.order))
        for panel in self._panels:
            product[panel.start :] += times(panel.values, weights[panel.columns])
        return product

    def transposed_times(self, vector: Floats) -> Floats:
        """``Z.T @ vector``."""
        parts = (times(values.T, vector[start:]) for start, values in self._panels)
        return np.concatenate([np.zeros(0), *parts])

    def combined(self, rows: Matrix) -> Floats:
        """``rows @ Z``."""
        product, rows = np.empty((rows.shape[0], self.rank)), _cheaper(rows)
        for panel in self._panels:
            product[:, panel.columns] = _product(rows[:, panel.start :], panel.values)
        return product

    def congruence(self, middle: Matrix, right: "PartialCholesky", out: Floats) -> None:
        """``out = Zᵀ middle Z'``."""
        self._congruence(middle, right, out, is_symmetric=False)

    def symmetric_congruence(self, middle: Matrix, out: Floats) -> None:
        """The lower triangle of ``Zᵀ middle Z`` for a symmetric matrix, in a third of the work."""
        self._congruence(middle, self, out, is_symmetric=True)

    def _congruence(
        self, middle: Matrix, right: "PartialCholesky", out: Floats, is_symmetric: bool
    ) -> None:
        middle = _cheaper(middle)
        for at, across in enumerate(right._panels):
            top, panels = (across.start, self._panels[at:]) if is_symmetric else (0, self._panels)
            half = _product(middle[top:, across.start :], across.values)
            for down in panels:
                block = blas.dgemm(1.0, half[down.start - top :].T, down.values.T, trans_b=1)
                out[down.columns, across.columns] = block.T


def _subtract_product(total: Floats, left: Floats, right: Floats) -> None:
    """``total -= left @ right.T`` in place, for row-major arrays."""
    blas.dgemm(-1.0, right.T, left.T, 1.0, total.T, trans_a=1, overwrite_c=1)


def _cheaper(matrix: Matrix) -> Matrix:
    return dense(matrix) if multiplies_faster_dense(matrix) else matrix


def _product(left: Matrix, right: Floats) -> Floats:
    product: Floats = blas.dgemm(1.0, right.T, left.T).T if is_dense(left) else left @ right
    return product
