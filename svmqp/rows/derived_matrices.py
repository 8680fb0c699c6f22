"""Gram operators over more than points: over weighted sums of them, and over several outputs."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.kernels.gram_rows import GramRows
from svmqp.kernels.matrices import KernelMatrix
from svmqp.kernels.products import scaled_both_sides
from svmqp.numerics.arrays import Floats, Indices, Matrix, dense, join


class _Derived(KernelMatrix):
    """A matrix whose values all come from those of ``base``."""

    def __init__(self, base: KernelMatrix, diagonal: Floats) -> None:
        self.base, self.kernel, self.is_large = base, base.kernel, base.is_large
        self.size, self.diagonal = len(diagonal), diagonal

    @property
    def cost(self) -> float:
        return self.base.cost

    @property
    def holds_values(self) -> bool:
        return self.base.holds_values

    @property
    def single_error(self) -> float:
        return self.base.single_error

    def originals(self) -> Indices:
        return np.arange(self.size)

    def row_source(self, points: Indices, scale: Floats) -> Any:
        return None


class WithSums(_Derived):
    """The points of ``base``, then one more for each row of ``sums``, such as a group's mean.

    The kernel between a point and the sums is computed when it is first needed, and kept. Their
    diagonal entries are upper bounds, since the true ones take a product of all points with all.
    """

    def __init__(self, base: KernelMatrix, sums: Matrix) -> None:
        bounds = np.square(abs(sums) @ np.sqrt(np.abs(base.diagonal)))
        super().__init__(base, np.append(base.diagonal, bounds))
        self._summed = np.unique(sums.indices).astype(np.intp)
        self._weights = np.ascontiguousarray(dense(sums[:, self._summed]).T)
        self._border, self._is_known = np.empty((base.size, len(bounds))), np.zeros(base.size, bool)
        self._corner: Floats | None = None

    def _with_sums(self, points: Indices) -> Floats:
        """The kernel between some points or sums (down) and all sums (across)."""
        is_sum, count = points >= self.base.size, self.base.size
        is_wanted = np.zeros(count, dtype=bool)
        is_wanted[points[~is_sum]] = True
        if needs_corner := self._corner is None and is_sum.any():
            is_wanted[self._summed] = True
        if len(new := (is_wanted & ~self._is_known).nonzero()[0]):
            self._border[new] = self.base.times(new, self._summed, self._weights)
            self._is_known[new] = True
        if needs_corner:
            corner = self._weights.T @ self._border[self._summed]
            self._corner = 0.5 * (corner + corner.T)
        values = self._border.take(np.where(is_sum, 0, points), axis=0)
        if self._corner is not None:
            values[is_sum] = self._corner[points[is_sum] - count]
        return values

    def _plain(self, points: Indices) -> tuple[Indices, Indices]:
        """The points with any one point in place of each sum, and where the sums are."""
        is_sum = points >= self.base.size
        return np.where(is_sum, 0, points), is_sum.nonzero()[0]

    def block(
        self, points: Indices, scale: Floats | None = None, out: Floats | None = None
    ) -> Floats:
        plain, at = self._plain(points)
        values = self.base.block(plain, scale, out)
        if len(at):
            border = self._with_sums(points)[:, points[at] - self.base.size]
            border = border if scale is None else border * scale[:, None] * scale[at]
            values[:, at], values[at] = border, border.T
        return values

    def between(self, rows: Indices, columns: Indices, out: Floats | None = None) -> Floats:
        (plain_rows, down), (plain_columns, across) = self._plain(rows), self._plain(columns)
        values = self.base.between(plain_rows, plain_columns, out)
        if len(down):
            values[down] = self._with_sums(columns)[:, rows[down] - self.base.size].T
        if len(across):
            values[:, across] = self._with_sums(rows)[:, columns[across] - self.base.size]
        return values

    def times(
        self, rows: Indices, columns: Indices, coefficients: Floats, *, single: bool = False
    ) -> Floats:
        (plain, down), is_sum, count = self._plain(rows), columns >= self.base.size, self.base.size
        product = np.zeros((len(rows), *coefficients.shape[1:]))
        if not is_sum.all():
            product += self.base.times(
                plain, columns[~is_sum], coefficients[~is_sum], single=single
            )
        if is_sum.any():
            weights = np.zeros((self.size - count, *coefficients.shape[1:]))
            np.add.at(weights, columns[is_sum] - count, coefficients[is_sum])
            product += np.einsum("ij,j...->i...", self._with_sums(rows), weights)
        if len(down):
            border = self._with_sums(columns)[:, rows[down] - count]
            product[down] = np.einsum("ji,j...->i...", border, coefficients)
        return product

    def span(self, points: Indices) -> Matrix:
        plain, at = self._plain(points)
        span = sp.csr_array(self.base.span(np.append(plain, self._summed)))
        sums = sp.csr_array(self._weights.T[points[at] - self.base.size]) @ span[len(points) :]
        rows = np.arange(len(points))
        rows[at] = len(points) + np.arange(len(at))
        return sp.vstack([span[: len(points)], sums], format="csr")[rows]

    def row_source(self, points: Indices, scale: Floats) -> Any:
        return self.base.row_source(points, scale) if points.max() < self.base.size else None

    def gram_rows(self, points: Indices) -> GramRows:
        count, order = np.count_nonzero(points < self.base.size), points.argsort()
        plain, sums = np.split(points[order], [count])
        if not count or (source := self.base.row_source(plain, np.ones(count))) is None:
            return GramRows.of(self.block(points))
        stored = np.zeros((0, count))
        if len(sums):
            stored = self._with_sums(points[order])[:, sums - self.base.size].T
        return GramRows.of(stored, source)._replace(places=order.argsort())


class ForOutputs(_Derived):
    """``K ⊗ I`` for several functions with one kernel. Index ``p * outputs + j`` is fⱼ at point p.

    One pass over the kernel's values serves all the functions.
    """

    def __init__(self, base: KernelMatrix, outputs: int) -> None:
        super().__init__(base, base.diagonal.repeat(outputs))
        self.outputs = outputs

    def _split(self, indices: Indices) -> tuple[Indices, Indices, Indices]:
        """The distinct points, and each index's place among those and its output."""
        point = indices // self.outputs
        is_used = np.zeros(self.base.size, dtype=bool)
        is_used[point] = True
        return is_used.nonzero()[0], (is_used.cumsum() - 1)[point], indices - point * self.outputs

    def block(
        self, points: Indices, scale: Floats | None = None, out: Floats | None = None
    ) -> Floats:
        point, output = np.divmod(points, self.outputs)
        values = self.base.block(point, None, out)
        values *= output[:, None] == output
        return scaled_both_sides(values, scale)

    def between(self, rows: Indices, columns: Indices, out: Floats | None = None) -> Floats:
        values = self.base.between(rows // self.outputs, columns // self.outputs, out)
        values *= (rows % self.outputs)[:, None] == columns % self.outputs
        return values

    def distinct(self, points: Indices) -> int:
        return len(self._split(points)[0])

    def gram_rows(self, points: Indices) -> GramRows:
        distinct, place, output = self._split(points)
        rows = self.base.gram_rows(distinct)
        return rows._replace(places=rows.places[place], outputs=output)

    def times(
        self, rows: Indices, columns: Indices, coefficients: Floats, *, single: bool = False
    ) -> Floats:
        if coefficients.ndim > 1:
            return np.column_stack([self.times(rows, columns, each) for each in coefficients.T])
        points, place, output = self._split(columns)
        by_output = np.zeros((len(points), self.outputs))
        by_output[place, output] = coefficients
        wanted, place, output = self._split(rows)
        return self.base.times(wanted, points, by_output, single=single)[place, output]

    def span(self, points: Indices) -> Matrix:
        distinct, place, output = self._split(points)
        span = sp.csr_array(self.base.span(distinct))[place]
        return join([sp.diags_array(1.0 * (output == j)) @ span for j in range(self.outputs)], 1)
