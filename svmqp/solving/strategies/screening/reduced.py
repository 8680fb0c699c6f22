"""The problem that stands for all the blocks: the rows near the margin, and stand-ins."""

import numpy as np

from svmqp.numerics.arrays import Floats, scale_rows, times
from svmqp.rows.design import Design
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.solving.strategies.screening.passes import GROUPS, Means, Model, Screen, Screened
from svmqp.solving.strategies.summary import dual_unknowns, squared_rows, stacked


class Reduced:
    """The ``held`` rows, then one row for each group's weighted mean, then a few squared rows.

    A mean's loss is at most its rows' (Jensen), and equal while they all stay on one side. Its
    multiplier, shared among its rows, gives the whole problem the same bound.
    """

    def __init__(self, held: RowForm, screened: Screened, screen: Screen, units: Units) -> None:
        self._screen, self._held = screen, held.size
        self._groups = np.zeros(0, dtype=np.intp)
        self._means = self._squares = held.take(self._groups)
        if screened.means is not None:
            self._groups = screened.means.groups
            self._means = _mean_rows(screened.means, screen.centre, held)
        if screened.moments is not None:
            self._squares = squared_rows(screened.moments, screen.centre, held, units)
        # A gap counts no row for much more than a typical one, so the offset restores their size.
        form = stacked([held, self._means, self._squares])
        self.form = form.changed(offset=form.offset + screened.size)

    def undo(self, answer: Point, x: Floats) -> tuple[Floats, Model]:
        """The held rows' multipliers, and the model ``x`` with those of all the other rows."""
        ends = [self._held, self._held + self._means.size]
        held, of_means, of_squares = np.split(answer.alpha, ends)
        shares, means = np.zeros(GROUPS), self._means
        shares[self._groups] = ((of_means - means.lower) / (means.upper - means.lower)).clip(0, 1)
        return held, Model(
            x,
            self._screen,
            shares,
            dual_unknowns(self._squares, Point(of_squares, answer.x)),
        )


def _mean_rows(means: Means, centre: Floats, like: RowForm) -> RowForm:
    weights, lower, residuals = means.columns.T
    design = scale_rows(means.design, 1 / weights)
    target = times(design, centre) + residuals / weights
    flat = np.zeros(len(weights))
    return RowForm(target, lower, lower + weights, flat, Design.of(design), like.penalty, like.cost)
