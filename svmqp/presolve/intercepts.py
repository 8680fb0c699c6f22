"""Changes of the unpenalised unknowns: one a row, and none that stands for a large shift."""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from svmqp.numerics.arrays import EPSILON, Floats, dense, dot, sample, typical
from svmqp.presolve.chain import Step
from svmqp.rows.design import NARROW, Columns, Design
from svmqp.rows.form import Point, RowForm

_LEFT_AFTER_SHIFT = 0.1  # A shift is worth making if it leaves at most this share of the targets.
_WILD_DEVIATION = 1e3  # In multiples of the usual one.


class SeparateIntercepts(Step):
    """A basis in which each row has one unpenalised unknown, where there is one.

    A ν model's (b, ρ) become b + ρ and b − ρ. Each can then be found on its own, and the dual's
    equalities share no multiplier. The two intercepts of ``f + g`` become their sum, and a
    difference that no row has.
    """

    name = "separate the intercepts"

    def __init__(self, form: RowForm) -> None:
        super().__init__(form)
        count, first = form.equalities, form.penalised
        if count > NARROW or form.groups.are_disjoint:
            return
        columns = dense(form.equality_columns)
        separated, directions = np.zeros_like(columns), list[Floats]()
        left = columns.any(axis=1)
        while left.any() and (group := len(directions)) < count:
            directions.append(direction := columns[left.argmax()])
            pivot = np.abs(direction).argmax()
            multiple = columns[:, pivot] / direction[pivot]
            for column, entry in zip(columns.T, direction, strict=True):
                multiple[column != multiple * entry] = 0.0
            separated[:, group] = multiple
            left &= multiple == 0
        used = np.array(directions)
        if not left.any() and np.linalg.matrix_rank(used) == len(used):
            self._basis = np.vstack([used, null_space(used).T])
            cost = np.linalg.solve(self._basis.T, form.cost[first:]).astype(np.float64)
            # Rounding must not put a price on an unknown that no row holds.
            is_noise = np.abs(cost) <= 8 * EPSILON * np.abs(form.cost[first:]).max()
            cost[is_noise & (np.arange(count) >= len(used))] = 0.0
            cost = np.append(form.cost[:first], cost)
            design = Design([*form.penalised_design.groups, Columns(separated)], form.size)
            self.form = replace(form, design=design, cost=cost)

    def apply(self, point: Point) -> Point:
        weights, rest = np.split(point.x, [self.form.penalised])
        return Point(point.alpha, np.concatenate([weights, self._basis @ rest]))

    def undo(self, point: Point) -> Point:
        weights, rest = point.x[: self.form.penalised], point.x[self.form.penalised :]
        return Point(point.alpha, np.concatenate([weights, np.linalg.solve(self._basis, rest)]))


class CentreTargets(Step):
    """A large common shift in the targets moves into the unpenalised unknowns.

    Attributes:
        shift: The most that was taken out of any target.
        is_priced: Whether the shift has a cost, as in SVDD. What is left of the targets may then
            be rounding error, and says nothing of the problem's scale.
    """

    name = "centre the targets"

    def __init__(self, form: RowForm) -> None:
        super().__init__(form)
        self.shift, self.is_priced = 0.0, False
        if not 0 < form.equalities <= NARROW or (moved := _common_shift(form)) is None:
            return
        self._moved = np.concatenate([np.zeros(form.penalised), moved])
        taken, prices = form.equality_columns @ moved, form.cost * self._moved
        self.shift = float(np.abs(taken).max())
        self.is_priced = bool(abs(prices.sum()) > 0.5 * np.abs(prices).sum())
        target = form.target - taken
        # Equal targets should leave zeros, not rounding errors that would pass for a scale.
        if np.abs(target).max() <= 4 * EPSILON * self.shift:
            target = np.zeros(form.size)
        self.form = form.changed(target=target, offset=form.offset + float(prices.sum()))

    def apply(self, point: Point) -> Point:
        return Point(point.alpha, point.x - self._moved)

    def undo(self, point: Point) -> Point:
        return Point(point.alpha, point.x + self._moved)


def _common_shift(form: RowForm) -> Floats | None:
    """The least-squares fit to the targets that are not wild, if it explains nearly all of them."""
    columns, target = dense(sample(form.equality_columns)), sample(form.target)
    if form.separable is not None:  # An unknown with a kink at zero must be able to stay there.
        columns = columns * ~form.separable.kinked[form.penalised :]
    sizes = np.abs(target)
    if sizes.max() > sizes.min():
        deviations = np.abs(sizes - typical(sizes))
        usual = deviations <= _WILD_DEVIATION * typical(deviations)
        columns, target = columns[usual], target[usual]
    if form.equalities == 1:
        shift = np.array([dot(target, columns[:, 0]) / (dot(columns[:, 0], columns[:, 0]) or 1.0)])
    else:
        shift = np.linalg.lstsq(columns, target)[0].astype(np.float64)
    shift[~columns.any(axis=0)] = 0.0
    rest = target - columns @ shift
    return shift if dot(rest, rest) < _LEFT_AFTER_SHIFT**2 * dot(target, target) else None
