"""Which rows go into the next working set, and which can rest for a while."""

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, Mask
from svmqp.rows.form import RowForm
from svmqp.rows.units import Units

_MOST_GROUPS = 8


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
        if step.groups is None or step.free > _MOST_GROUPS:
            turned = step.free_columns @ np.ones(step.free) < 0
        else:
            turned = step.groups.coefficient < 0
            if step.free > 1:
                self._members = [(step.groups.label == g).nonzero()[0] for g in range(step.free)]
        self._sides = np.where(turned, fall, rise), np.where(turned, rise, fall)
        self.worst: Floats = np.maximum(rise, fall)

    def strongest(self, count: int, among: Mask) -> Mask:
        """About ``count`` rows from ``among``, pushed hardest, shared evenly between directions."""
        chosen = np.zeros(len(among), dtype=bool)
        quota = -(-count // (2 * len(self._members)))
        for side in self._sides:
            usable = among & (side > -np.inf)
            for members in self._members:
                rows = usable.nonzero()[0] if members is None else members[usable[members]]
                if len(rows) > quota:
                    rows = _largest(rows, side[rows], quota)
                chosen[rows] = True
        return chosen


def _largest(rows: Indices, scores: Floats, count: int) -> Indices:
    cut = np.partition(scores, -count)[-count]
    above, tied = rows[scores > cut], rows[scores == cut]
    # Ties are spread over the data, which often comes sorted.
    spread = np.arange(count - len(above)) * len(tied) // (count - len(above))
    return np.concatenate([above, tied[spread]])
