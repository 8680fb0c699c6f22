"""Many duals on a few stored matrices, as plain arrays that compiled code can take."""

from typing import Any, NamedTuple

import numpy as np

from svmqp.numerics.arrays import Floats, Indices

STACK_ALIGNMENT = 32
"""The side of every Gram matrix in a stack is a multiple of this."""


class Grams(NamedTuple):
    """Gram matrices, a line each, whose rows ``hessian_row`` computes when they are first used.

    A line of the first three arrays is its ``hessian``, and one of the last its ``diagonal``.
    """

    values: Floats
    slots: Indices
    sources: Indices
    diagonals: Floats

    @classmethod
    def stored(cls, matrices: Floats) -> "Grams":
        """Matrices that are known whole, which several threads may therefore share."""
        count, side, _ = matrices.shape
        slots, sources = np.tile(np.arange(side + 1), (count, 1)), np.zeros((count, 0), np.int64)
        return cls(matrices.reshape(count, -1), slots, sources, matrices.diagonal(0, 1, 2).copy())


class DualStack(NamedTuple):
    """Each member maximises ``targetᵀα − ½ αᵀ(K + diag(curvature))α`` for ``lower ≤ α ≤ upper``.

    Row i of a member belongs to point ``i % side`` of its Gram matrix. Where there are equalities,
    the multipliers of each ``group`` of rows add up to its entry of ``totals``. Every array but
    the first has a line for each member, and the last four are for the backend to fill.

    Attributes:
        matrices: ``Grams``, or a list of dense or sparse features Z, with K = ZZᵀ. With features
            there are no equalities. Unless they are sparse and each point has one row, every row
            that can move has curvature, and bounds of 0 and ±∞.
            Members come in equal runs, one for each matrix.
        parent: An earlier member whose answer is a good start, or −1 to start from ``alpha``.
        tol: The relative duality gap to reach. A member with an infinite one is left alone.
        alpha: The multipliers. As a start they need not be feasible.
        values: ``Kα`` at each point.
        levels: The multiplier of each equality.
        steps: The iterations so far.
    """

    matrices: Any
    target: Floats
    lower: Floats
    upper: Floats
    curvature: Floats
    group: Indices
    totals: Floats
    parent: Indices
    tol: Floats
    alpha: Floats
    values: Floats
    levels: Floats
    steps: Indices

    @property
    def are_features(self) -> bool:
        """Whether ``matrices`` is a list of features."""
        return not isinstance(self.matrices, Grams)

    @property
    def matrix_count(self) -> int:
        """The number of matrices."""
        return len(self.matrices if self.are_features else self.matrices.values)


class StackLimits(NamedTuple):
    """How much work each member of a stack may take.

    Attributes:
        max_iter: Iterations.
        seconds: What another route would take, in the cost model's terms, and so never measured.
        spare_seconds: What may be spent beyond ``tol``, on full precision, in the same terms.
    """

    max_iter: int
    seconds: float
    spare_seconds: float
