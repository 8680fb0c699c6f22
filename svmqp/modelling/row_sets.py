"""The rows that each loss and constraint contributes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from svmqp.modelling.expressions import Constraint, Expression
from svmqp.modelling.objective import Loss, Objective
from svmqp.numerics.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class RowSet:
    """Rows whose residual is minus ``excess``.

    Attributes:
        source: The loss or constraint, or None for a linear term.
        entries: Which of the source's entries the rows are; None for all of them.
        sign: How the rows' multipliers count in the source's.
    """

    source: Loss | Constraint | None
    excess: Expression
    lower: Floats
    upper: Floats
    curvature: Floats
    entries: Indices | None = None
    sign: float = 1.0

    @classmethod
    def between(
        cls, source: Constraint | None, excess: Expression, low: float, high: float
    ) -> "RowSet":
        """Rows with the same range of multipliers and no curvature."""
        size = excess.size
        return cls(source, excess, np.full(size, low), np.full(size, high), np.zeros(size))


def row_sets(objective: Objective, constraints: Sequence[Constraint]) -> list[RowSet]:
    """The losses' rows and then the constraints', without any of weight zero."""
    sets = [rows for factor, loss in objective.losses if factor for rows in _of_loss(factor, loss)]
    for constraint in constraints:
        lowest = -math.inf if constraint.relation == "==" else 0.0
        sets.append(RowSet.between(constraint, constraint.excess, lowest, math.inf))
    return [rows for rows in sets if rows.excess.size]


def _of_loss(factor: float, loss: Loss) -> Iterator[RowSet]:
    weights, entries = loss.entry_weights(), None
    if not weights.all():
        weights = weights[entries := weights.nonzero()[0]]
    weights = factor * weights
    lower, upper = (slope * weights if slope else np.zeros(len(weights)) for slope in loss.slopes)
    for excess, sign in zip(loss.excesses, (1.0, -1.0), strict=False):
        excess = excess if entries is None else excess.take(entries)
        yield RowSet(loss, excess, lower, upper, loss.curvature / weights, entries, sign)
