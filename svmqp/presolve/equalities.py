"""Steps that free a working set, in step form, of equalities that would hold it still."""

from dataclasses import replace

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, compacted
from svmqp.numerics.maps import LinearMap, Picks
from svmqp.presolve.chain import Step
from svmqp.presolve.columns import KeepUnknowns
from svmqp.rows.design import Columns, Design
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units


class PenaliseEqualities(KeepUnknowns):
    """The unknowns of some equalities get a proximal term, and the others are dropped.

    That turns those equalities into penalties, so solving and moving on is a step of the method
    of multipliers. The dropped ones must have no rows.
    """

    name = "penalise the equalities"

    def __init__(self, form: RowForm, relaxed: Indices, weights: Floats) -> None:
        super().__init__(form)
        self._kept = np.concatenate([np.arange(form.penalised), form.penalised + relaxed])
        groups = [Columns(compacted(form.equality_columns[:, relaxed]))] if len(relaxed) else []
        self.form = replace(
            form,
            design=Design([*form.penalised_design.groups, *groups], form.size),
            penalty=np.concatenate([form.penalty[: form.penalised], weights]),
            cost=form.cost[self._kept],
        )

    def units(self, units: Units) -> Units:
        return replace(units, columns=units.columns[self._kept])


class EliminatePivots(Step):
    """Each row of a slack variable moves against that variable's pivot row, which is dropped.

    ``pivots`` has each row's pivot, or −1; ``ratios`` how far that falls when it rises, or 0.
    The rows that share a pivot share its room evenly. That leaves out some feasible steps, which a
    later working set can still take.
    """

    name = "eliminate a row of each slack variable"

    def __init__(self, form: RowForm, pivots: Indices, ratios: Floats) -> None:
        super().__init__(form)
        self.rows = self._kept = rows = (pivots != np.arange(form.size)).nonzero()[0]
        is_tied, upper = pivots[rows] >= 0, form.upper[rows]
        self._pivots, self._ratios = np.where(is_tied, pivots[rows], rows), ratios[rows]
        tied = self._pivots[is_tied]
        upper[is_tied] = -form.lower[tied] / self._ratios[is_tied] / np.bincount(tied)[tied]
        moves = self._against_pivots(Picks.identity(form.size)) if form.design.width else None
        self.form = replace(
            form,
            target=form.target[rows] - self._ratios * form.target[self._pivots],
            lower=form.lower[rows],
            upper=upper,
            curvature=form.curvature[rows],
            design=Design(
                [] if moves is None else [Columns(moves.compose(form.design.matrix))], len(rows)
            ),
            kernels=tuple(replace(b, rows=self._against_pivots(b.rows)) for b in form.kernels),
        )

    def _against_pivots(self, rows: LinearMap) -> LinearMap:
        return rows.take(self._kept).plus(rows.take(self._pivots).scaled(-self._ratios))

    def apply(self, point: Point) -> Point:
        return Point(point.alpha[self._kept], point.x)

    def undo(self, point: Point) -> Point:
        alpha = -np.bincount(self._pivots, self._ratios * point.alpha, self.source.size)
        alpha[self._kept] += point.alpha
        return Point(np.asarray(alpha, np.float64), point.x)
