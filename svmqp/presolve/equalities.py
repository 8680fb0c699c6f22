"""Steps that free a working set, in step form, of equalities that would hold it still."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, Indices, compacted
from svmqp.numerics.maps import Combinations
from svmqp.presolve.chain import Step
from svmqp.rows.design import Columns, Design
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units


class PenaliseEqualities(Step):
    """The unknowns of some equalities get a proximal term, and the others are dropped.

    That turns those equalities into penalties, so solving and moving on is a step of the method
    of multipliers. The dropped ones must have no rows.
    """

    name = "penalise the equalities"

    def __init__(self, form: RowForm, relaxed: Indices, weights: Floats) -> None:
        super().__init__(form)
        self._kept = np.concatenate([np.arange(form.penalised), form.penalised + relaxed])
        columns = Columns(compacted(form.equality_columns[:, relaxed]))
        self.form = replace(
            form,
            design=Design([*form.penalised_design.groups, columns], form.size),
            penalty=np.concatenate([form.penalty[: form.penalised], weights]),
            cost=form.cost[self._kept],
        )

    def apply(self, point: Point) -> Point:
        return Point(point.alpha, point.x[self._kept])

    def undo(self, point: Point) -> Point:
        x = np.zeros(len(self.source.cost))
        x[self._kept] = point.x
        return Point(point.alpha, x)

    def units(self, units: Units) -> Units:
        return replace(units, columns=units.columns[self._kept])


class EliminatePivots(Step):
    """Each row of a slack variable moves against that variable's pivot row, which is dropped.

    ``pivots`` has each row's pivot, or −1, and ``ratios`` how far that falls when the row rises.
    The rows that share a pivot share its room evenly. That leaves out some feasible steps, which a
    later working set can still take.
    """

    name = "eliminate a row of each slack variable"

    def __init__(self, form: RowForm, pivots: Indices, ratios: Floats) -> None:
        super().__init__(form)
        self.rows = rows = (pivots != np.arange(form.size)).nonzero()[0]
        pivots, ratios = pivots[rows], ratios[rows]
        tied, upper = (pivots >= 0).nonzero()[0], form.upper[rows]
        pivots, ratios = pivots[tied], ratios[tied]
        upper[tied] = -form.lower[pivots] / ratios / np.bincount(pivots)[pivots]
        places = np.append(np.arange(len(rows)), tied), np.append(rows, pivots)
        entries = np.append(np.ones(len(rows)), -ratios)
        self._moves = moves = sp.csr_array((entries, places), shape=(len(rows), form.size))
        self.form = replace(
            form,
            target=moves @ form.target,
            lower=form.lower[rows],
            upper=upper,
            curvature=form.curvature[rows],
            design=Design.of(moves @ form.design.matrix),
            kernels=tuple(
                replace(block, rows=Combinations(moves @ block.rows.sparse()))
                for block in form.kernels
            ),
        )

    def apply(self, point: Point) -> Point:
        return Point(point.alpha[self.rows], point.x)

    def undo(self, point: Point) -> Point:
        return Point(self._moves.T @ point.alpha, point.x)
