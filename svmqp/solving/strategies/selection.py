"""KKT violations: which rows go into the next working set, and which can rest for a while."""

from functools import reduce

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, Mask, times
from svmqp.rows.design import NARROW
from svmqp.rows.form import RowForm
from svmqp.rows.units import Units
from svmqp.solving import costs


class Violations:
    """Each row's gradient in the two directions of its multiplier, for a problem in step form.

    A direction that a bound blocks counts as minus infinity. Rows are turned so that the first
    direction raises their equality, since a step needs rows that can move each way. Rows that
    are ``held`` cannot move by themselves.

    Attributes:
        free: Which rows are strictly inside their bounds.
    """

    def __init__(self, step: RowForm, units: Units, held: Mask | None = None) -> None:
        gradient = (
            step.target if units.rows is None else step.target * (units.residual / units.rows)
        )
        can_rise, can_fall = step.upper > 0, step.lower < 0
        if held is not None:
            can_rise, can_fall = can_rise & ~held, can_fall & ~held
        self.free: Mask = can_rise & can_fall
        rise, fall = np.where(can_rise, gradient, -np.inf), np.where(can_fall, -gradient, -np.inf)
        self._members: list[Indices | None] = [None]
        if step.equalities > NARROW:
            turned = np.zeros(step.size, dtype=bool) if step.kernels else _sums(step) < 0
        else:
            groups = step.groups
            turned = (groups.coefficient if groups.are_disjoint else _sums(step)) < 0
            if step.equalities > 1 and (groups.are_disjoint or step.kernels):
                self._members = [(groups.label == at).nonzero()[0] for at in range(step.equalities)]
        self._directions = [np.where(turned, fall, rise), np.where(turned, rise, fall)]
        if held is not None:  # Against a pivot, nearly every row on a bound can only rise.
            self._directions = [np.maximum(rise, fall)]

    def count(self, among: Mask) -> int:
        """How many of some rows would move."""
        return int(np.count_nonzero((reduce(np.maximum, self._directions) > 0) & among))

    def active(self, least: int, reach: float) -> Mask | None:
        """The rows that are free or might soon be, if that leaves enough out to be worth a copy.

        Residuals may yet move by the worst violation, or by ``reach``.
        """
        violation = reduce(np.maximum, self._directions)
        is_near = self.free | (violation > -max(violation.max(), reach))
        if np.count_nonzero(is_near) > costs.SHRINK_BELOW * len(is_near):
            return None
        is_near |= self.worst(least, ~self.free)
        return is_near if np.count_nonzero(is_near) < costs.SHRINK_BELOW * len(is_near) else None

    def worst(self, count: int, among: Mask, *, varied: bool = False) -> Mask:
        """About ``count`` of the worst violators in ``among``, shared evenly between directions.

        The very worst tend to be alike, so that moving one relieves the others. With ``varied``
        they are drawn from a longer list.
        """
        chosen = np.zeros(len(among), dtype=bool)
        quota = -(-count // (len(self._directions) * len(self._members)))
        for violation in self._directions:
            usable = among & (violation > -np.inf)
            for members in self._members:
                rows = usable.nonzero()[0] if members is None else members[usable[members]]
                if len(rows) > quota:
                    scores, pool = violation[rows], quota
                    if varied:
                        pool = max(
                            min(costs.CANDIDATES * quota, int(np.count_nonzero(scores > 0))), quota
                        )
                    chosen[rows[scores.argmax()]] = True
                    rows = _spread(_largest(rows, scores, pool), quota)
                chosen[rows] = True
        if varied:  # Some directions have no rows, as where all are constraints.
            chosen |= self.violated(count - int(np.count_nonzero(chosen)), among & ~chosen)
        return chosen

    def violated(self, most: int, among: Mask) -> Mask:
        """The worst of some rows that would move, in whichever direction."""
        chosen = np.zeros(len(among), dtype=bool)
        if most > 0:
            violation = reduce(np.maximum, self._directions)
            rows = (among & (violation > 0)).nonzero()[0]
            chosen[_largest(rows, violation[rows], most) if len(rows) > most else rows] = True
        return chosen

    def mixed(self, count: int, among: Mask, random: np.random.Generator) -> Mask:
        """At most about ``count`` of some rows: half the worst, and half at random.

        The worst of many free rows share one cause, and would hide all the others.
        """
        if np.count_nonzero(among) <= count:
            return among
        chosen = self.worst(-(-count // 2), among)
        chosen[random.permutation((among & ~chosen).nonzero()[0])[: count // 2]] = True
        return chosen


def _sums(step: RowForm) -> Floats:
    return times(step.equality_columns, np.ones(step.equalities))


def _largest(rows: Indices, scores: Floats, count: int) -> Indices:
    cut = np.partition(scores, -count)[-count]
    above = rows[scores > cut]
    return np.concatenate([above, _spread(rows[scores == cut], count - len(above))])


def _spread(rows: Indices, count: int) -> Indices:
    """Evenly spaced rows, since data often comes sorted."""
    return rows[np.arange(count) * len(rows) // count]
