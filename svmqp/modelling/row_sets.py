"""The rows that each loss and constraint contributes."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from svmqp.modelling.affine import Affine
from svmqp.modelling.expressions import Constraint
from svmqp.modelling.leaves import Values
from svmqp.modelling.objective import Loss, Objective
from svmqp.numerics.arrays import Floats, Indices


class RowSet(NamedTuple):
    """Rows whose residual is minus ``excess``.

    Attributes:
        source: The loss or constraint, or None for a linear term.
        entries: Which of the source's entries the rows are; None for all of them.
        sign: How the rows' multipliers count in the source's.
    """

    source: Loss | Constraint | None
    excess: Affine
    lower: Floats
    upper: Floats
    curvature: Floats
    entries: Indices | None = None
    sign: float = 1.0


def row_sets(
    objective: Objective, constraints: Sequence[Constraint]
) -> tuple[list[RowSet], Affine | None, float]:
    """The losses' rows and then the constraints'; the linear term; the constant that is left.

    Rows of weight zero are left out. The linear term's part in nonlinear functions can only be a
    last row, whose multiplier is fixed at 1. So is all of it in a problem with no other row.
    """
    sets = [rows for factor, loss in objective.losses if factor for rows in _of_loss(factor, loss)]
    for constraint in constraints:
        lowest = -math.inf if constraint.relation == "==" else 0.0
        sets.append(_between(constraint, constraint.excess.affine, lowest, math.inf))
    sets = [rows for rows in sets if rows.excess.size]
    if (linear := objective.linear_term()) is None:
        empty = _between(None, Affine({}, np.zeros(1), True), 1.0, 1.0)
        return sets or [empty], None, objective.constant
    functions = {at.function for at in linear.parts if isinstance(at, Values)}
    nonlinear = {function for function in functions if not function.is_linear}
    parts = (-linear).parts.items()
    in_row = {at: part for at, part in parts if at.function in nonlinear or not sets}
    if in_row or not sets:
        sets.append(_between(None, Affine(in_row, np.zeros(1), True), 1.0, 1.0))
    costs = {at: part for at, part in linear.parts.items() if at not in in_row}
    if not costs:
        return sets, None, objective.constant + float(linear.constant[0])
    return sets, linear.affine._replace(parts=costs), objective.constant


def _between(source: Constraint | None, excess: Affine, low: float, high: float) -> RowSet:
    size = excess.size
    return RowSet(source, excess, np.full(size, low), np.full(size, high), np.zeros(size))


def _of_loss(factor: float, loss: Loss) -> Iterator[RowSet]:
    weights, entries = loss.entry_weights(), None
    if loss.weights is not None and not weights.all():
        weights = weights[entries := weights.nonzero()[0]]
    weights, shape = factor * weights, loss.shape
    # A zero stays zero under the infinite weight of a hard margin.
    lower, upper = (s * weights if s else np.zeros(len(weights)) for s in (shape.least, shape.most))
    curvature = shape.curvature / weights if shape.curvature else np.zeros(len(weights))
    for excess, sign in zip(loss.excesses, (1.0, -1.0), strict=False):
        kept = excess.affine if entries is None else excess.affine.take(entries)
        yield RowSet(loss, kept, lower, upper, curvature, entries, sign)
