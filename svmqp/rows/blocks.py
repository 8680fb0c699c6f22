"""One nonlinear function's share of the rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.kernels.matrices import KernelMatrix
from svmqp.numerics.arrays import Floats, Indices, Matrix, dot, sample, typical
from svmqp.numerics.factors import low_rank_factor
from svmqp.numerics.maps import LinearMap, Picks

_SHORT_ROW = 12


def has_short_rows(matrix: Matrix) -> bool:
    """Whether ``A K Aᵀ`` is quicker a row at a time than by products of whole matrices."""
    return bool(matrix.size <= _SHORT_ROW * matrix.shape[0])


@dataclass(frozen=True, eq=False)
class KernelBlock:
    """Rows ``A`` over a function's values at ``points``, with ½ ``weight`` ‖f‖² in the objective.

    Multipliers α stand for the function with coefficients ``Aᵀα / weight``, and so the block
    adds ``Q = A K Aᵀ / weight`` to the dual's Hessian.
    """

    matrix: KernelMatrix
    points: Indices
    rows: LinearMap
    weight: float

    def coefficients(self, alpha: Floats) -> Floats:
        """The function's coefficient on each of ``points``."""
        return self.rows.transposed_times(alpha) / self.weight

    def times(
        self, alpha: Floats, onto: "KernelBlock | None" = None, *, single: bool = False
    ) -> Floats:
        """``Q @ alpha``, or its entries for the rows that ``onto`` was taken for."""
        coefficients, onto = self.coefficients(alpha), onto or self
        used = coefficients.nonzero()[0]
        if not len(used):
            return onto.rows.times(np.zeros(len(onto.points)))
        return onto.rows.times(
            self.matrix.times(onto.points, self.points[used], coefficients[used], single=single)
        )

    def work(self, alpha: Floats) -> int:
        """How many kernel values ``times(alpha)`` goes through. Outputs share theirs."""
        support = self.points[self.coefficients(alpha).nonzero()[0]]
        return self.matrix.distinct(self.points) * self.matrix.distinct(support)

    def gram(self) -> Floats:
        """``Q``, formed."""
        if isinstance(self.rows, Picks):
            scale = self.rows.scale / np.sqrt(self.weight)
            return self.matrix.block(self.points[self.rows.used_columns()], scale)
        rows = self.rows.scaled(self.weight**-0.5)
        if self.matrix.is_large and has_short_rows(entries := rows.sparse()):
            from svmqp.kernels.compiled.congruence import congruence

            return congruence(entries, self.matrix.gram_rows(self.points))
        half = rows.compose(self.matrix.block(self.points))
        return np.asarray(rows.compose(np.ascontiguousarray(half.T)))

    def row_source(self) -> Any:
        """A way for compiled code to compute single rows of ``Q``, or None."""
        if not isinstance(self.rows, Picks):
            return None
        scale = self.rows.scale / np.sqrt(self.weight)
        return self.matrix.row_source(self.points[self.rows.used_columns()], scale)

    def factor(self) -> Floats:
        """Features ``Z`` with ``Z Zᵀ / weight = Q``."""
        return np.asarray(self.rows.compose(low_rank_factor(self.matrix.block(self.points))))

    def row_lengths(self) -> Floats:
        """``sqrt(diag Q)``, or an upper bound on it where rows combine points."""
        lengths = np.sqrt(np.abs(self.matrix.diagonal[self.points]) / self.weight)
        return self.rows.magnitudes().times(lengths)

    def term_size(self, alpha: Floats) -> float:
        """How large the terms are that cancel in ``αᵀQα``, which sets its rounding error."""
        coefficients = self.coefficients(alpha)
        return self.weight * dot(coefficients * self.matrix.diagonal[self.points], coefficients)

    def single_error(self, alpha: Floats) -> float:
        """The typical error of an entry of ``times(alpha, single=True)``."""
        if (error := self.matrix.single_error) == np.inf:
            return error
        return error * float(
            np.sqrt(self.term_size(alpha) * typical(sample(self.matrix.diagonal)) / self.weight)
        )

    def take(self, rows: Indices) -> "KernelBlock":
        """The block for some of the rows, over only the points that they use."""
        part = KernelBlock(self.matrix, self.points, self.rows.take(rows), self.weight)
        return part.over_used_points()

    @property
    def has_repeats(self) -> bool:
        """Whether some of its points are equal to earlier ones."""
        return bool((self.matrix.originals()[self.points] != self.points).any())

    def without_repeats(self) -> "KernelBlock":
        """The same block, with equal points counted once."""
        if not self.has_repeats:
            return self
        everywhere = np.arange(self.matrix.size)
        rows = self.rows.relabelled(self.matrix.originals()[self.points], self.matrix.size)
        return replace(self, points=everywhere, rows=rows).over_used_points()

    def over_used_points(self) -> "KernelBlock":
        """The same block, without the points that no row has."""
        rows = self.rows
        is_used = np.zeros(rows.width, dtype=bool)
        is_used[rows.used_columns()] = True
        is_used[0] |= not is_used.any()
        used = is_used.nonzero()[0]
        position = np.empty(rows.width, dtype=np.intp)
        position[used] = np.arange(len(used))
        rows = rows.relabelled(position, len(used))
        return KernelBlock(self.matrix, self.points[used], rows, self.weight)
