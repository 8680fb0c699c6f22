"""A linear problem over some of its rows and unknowns."""

from dataclasses import replace

import numpy as np

from svmqp.numerics.arrays import Floats, Mask, better_dense, dense
from svmqp.presolve.chain import Step
from svmqp.rows.design import Design
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units


class Restriction(Step):
    """The other unknowns are held at zero, and the other rows at the multipliers ``held``.

    Unlike other steps, it is equivalent to its source only if those values are optimal.
    """

    name = "restrict to a working set"

    def __init__(self, form: RowForm, rows: Mask, columns: Mask, held: Floats) -> None:
        super().__init__(form)
        design = form.design.take_columns(columns)
        if not columns.all():  # A row whose unknowns are all held has its target as its residual.
            is_settled = rows & (design.row_counts == 0)
            if form.hard is not None:
                is_settled[form.hard] &= form.violations(form.target) == 0
            is_settled[rows.argmax()] &= (rows & ~is_settled).any()
            slopes = np.where(form.target == 0, 0.0, form.best_multipliers(form.target))
            held = np.where(is_settled, slopes.clip(form.lower, form.upper), held)
            rows = rows & ~is_settled
        self._held, self._columns = np.where(rows, 0.0, held), columns
        self.rows = kept = rows.nonzero()[0]
        part = design.take(kept)
        if better_dense((part.height, part.width), part.stored):
            part = Design.of(dense(part.matrix))  # The rows of an L1 norm made dense data sparse.
        self.form = RowForm(
            form.target[kept],
            form.lower[kept],
            form.upper[kept],
            form.curvature[kept],
            part,
            form.penalty[columns],
            form.cost[columns] - design.transposed_times(self._held),
            offset=form.offset + form.row_value(self._held, form.target),
        )

    def units(self, units: Units) -> Units:
        return replace(super().units(units), columns=units.columns[self._columns])

    def apply(self, point: Point) -> Point:
        return Point(point.alpha[self.rows], point.x[self._columns])

    def undo(self, point: Point) -> Point:
        alpha, x = self._held.copy(), np.zeros(len(self._columns))
        alpha[self.rows], x[self._columns] = point
        return Point(alpha, x)
