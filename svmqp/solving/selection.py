"""Which rows go into the next working set, and which can rest for a while."""

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, Mask
from svmqp.rows.design import NARROW
from svmqp.rows.form import RowForm
from svmqp.rows.units import Units

_VARIETY = 6


class Pressures:
    """How hard each row's multiplier is pushed up and down, for a problem in the step from a point.

    A push against a bound counts as minus infinity. Rows are turned so that "up" raises their
    equality constraint, since a step needs rows that can move in both directions.
    """

    def __init__(self, step: RowForm, units: Units) -> None:
        push = step.target if units.rows is None else step.target * (units.residual / units.rows)
        can_rise, can_fall = step.upper > 0, step.lower < 0
        self.free: Mask = can_rise & can_fall
        rise, fall = np.where(can_rise, push, -np.inf), np.where(can_fall, -push, -np.inf)
        self._members: list[Indices | None] = [None]
        if step.groups is None or step.free > NARROW:
            turned = step.free_columns @ np.ones(step.free) < 0
        else:
            turned = step.groups.coefficient < 0
            if step.free > 1:
                self._members = [(step.groups.label == g).nonzero()[0] for g in range(step.free)]
        self._sides = np.where(turned, fall, rise), np.where(turned, rise, fall)

    def in_play(self, least: int) -> Indices | None:
        """The rows that are free or might soon be, if that leaves enough out to be worth a copy."""
        push = np.maximum(*self._sides)
        near = self.free | (push > -max(push.max(), 0.0))
        if np.count_nonzero(near) > 0.8 * len(near):
            return None
        rows = (near | self.strongest(least, ~self.free)).nonzero()[0]
        return rows if len(rows) < 0.8 * len(near) else None

    def strongest(self, count: int, among: Mask, *, varied: bool = False) -> Mask:
        """About ``count`` rows from ``among``, pushed hardest, shared evenly between directions.

        The very hardest pushed tend to be alike, so that moving one relieves the others. With
        ``varied`` they are drawn from a longer list of violators.
        """
        chosen = np.zeros(len(among), dtype=bool)
        quota = -(-count // (2 * len(self._members)))
        for side in self._sides:
            usable = among & (side > -np.inf)
            for members in self._members:
                rows = usable.nonzero()[0] if members is None else members[usable[members]]
                if len(rows) > quota:
                    scores = side[rows]
                    pool = min(_VARIETY * quota, int(np.count_nonzero(scores > 0))) if varied else 0
                    chosen[rows[scores.argmax()]] = True
                    rows = _spread(_largest(rows, scores, max(pool, quota)), quota)
                chosen[rows] = True
        return chosen


def _largest(rows: Indices, scores: Floats, count: int) -> Indices:
    cut = np.partition(scores, -count)[-count]
    above = rows[scores > cut]
    return np.concatenate([above, _spread(rows[scores == cut], count - len(above))])


def _spread(rows: Indices, count: int) -> Indices:
    """Evenly spaced rows, since data often comes sorted."""
    return rows[np.arange(count) * len(rows) // count]
