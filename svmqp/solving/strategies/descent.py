"""The running state of a decomposition: a point, and the problem in the step from it.

``RowForm.around`` gives that problem. Its target is the gradient, and its sub-problems are simply
some of its rows.
"""

import math
from dataclasses import replace

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, Mask, dot
from svmqp.presolve.chain import Presolved
from svmqp.proof.certificate import Certificate, relative_size, worst_violation
from svmqp.proof.intercepts import best_unpenalised
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.solving import costs
from svmqp.solving.judge import Judged
from svmqp.solving.strategies.equalities import Equalities
from svmqp.solving.strategies.selection import Violations

_SURELY = 8.0  # Standard deviations.
_SINGLE_BIAS = 2e-7  # The error of float32 that all kernel values have in common.


class Descent:
    """A point, and the problem in the step from it over the rows that are still active.

    Attributes:
        active: The rows that have not been put to rest, which ``step`` and ``units`` are over.
        estimate: The certificate that those alone would give.
    """

    def __init__(
        self,
        form: RowForm,
        units: Units,
        equalities: Equalities,
        point: Point,
        judged: Judged | None,
    ) -> None:
        self._form, self.units, self.alpha, self._x = form, units, point.alpha.copy(), point.x
        self.step = form.around(point, None if judged is None else judged.residual)
        if judged is None and equalities.are_kept and form.cost[form.penalised :].any():
            self._find_intercepts()
        # The errors that float32 has left in the gradient and in the bound, and the most in a step.
        self._noise = self._bound_noise = self._allowed_noise = 0.0
        self.active, self._level = np.arange(form.size), _gradient_level(self.step)
        is_dominated = judged is not None and judged.proof.dominance > 1
        self._size = judged.proof.size if judged is not None and is_dominated else np.inf
        self._equalities, self._pivots = equalities, equalities.pivots(self.step, self.active)
        self._settle()

    def _find_intercepts(self) -> None:
        """Set the unpenalised unknowns for the multipliers that a ν model must start from."""
        form, step, move = self._form, self.step, np.zeros(len(self._x))
        residual = step.target + form.curvature * self.alpha
        move[form.penalised :] = best_unpenalised(form, residual, move[form.penalised :])
        self._x, self.step = (
            self._x + move,
            step.changed(target=step.target - step.design.times(move)),
        )

    @property
    def error(self) -> float:
        """The estimate's error."""
        return self.estimate.error

    @property
    def is_blurred(self) -> bool:
        """Whether the objective has shrunk to the error that float32 left in it on the way."""
        return _SURELY * self._bound_noise > abs(self.step.offset)

    @property
    def point(self) -> Point:
        """The multipliers of all rows, and the unknowns."""
        return Point(self.alpha, self._x)

    def violations(self) -> Violations:
        """Those of the active rows. A pivot has none of its own."""
        if self._pivots is None:
            return Violations(self.step, self.units)
        is_pivot = self._pivots.of_rows == np.arange(self.step.size)
        return Violations(self.step, self.units, held=is_pivot)

    def with_pivots(self, chosen: Mask) -> Indices:
        """Some of the active rows, and the pivots that they move against."""
        if self._pivots is not None:
            pivots = self._pivots.of_rows[chosen]
            chosen[pivots[pivots >= 0]] = True
        return chosen.nonzero()[0]

    def shrink(self, kept: Mask) -> None:
        """Let all other rows rest."""
        rows = self.with_pivots(kept)
        self.step = self.step.take(rows).changed(constant=self._form.constant)
        self.units, self.active = self.units.take(rows), self.active[rows]
        self._pivots = self._equalities.pivots(self.step, self.active)
        self._level_pivots()

    def _pivots_among(self, rows: Indices) -> Indices | None:
        if self._pivots is None:
            return None
        return np.where((pivots := self._pivots.of_rows[rows]) >= 0, rows.searchsorted(pivots), -1)

    def part(self, rows: Indices) -> Presolved:
        """A working set's problem, whose gap is relative to what the whole problem's is."""
        part, units = self.step.take(rows), self.units.take(rows)
        part = part.changed(offset=self._size) if self._size < abs(part.offset) else part
        return self._equalities.part(part, units, self.active[rows], self._pivots_among(rows))

    def expect(self, share: float) -> None:
        """Make the gradient accurate enough for a step that leaves this share of it."""
        self._allowed_noise = share * self._level
        if self._noise > self._allowed_noise:
            self._refresh()
            self._settle()

    def move(self, rows: Indices, move: Point) -> Floats:
        """Take a step in some rows, exactly onto the bounds that it reaches; return the change."""
        at, change = self.active[rows], np.zeros(self.step.size)
        lower, upper = self._form.lower[at], self._form.upper[at]
        moved = np.where(move.alpha >= self.step.upper[rows], upper, self.alpha[at] + move.alpha)
        moved = np.where(move.alpha <= self.step.lower[rows], lower, moved)
        change[rows], self.alpha[at], self._x = moved - self.alpha[at], moved, self._x + move.x
        self._update(Point(change, move.x))
        self.step.lower[rows], self.step.upper[rows] = lower - moved, upper - moved
        self._level = _gradient_level(self.step)
        if self._noise:
            # The errors are independent of a step, until it is they that the step follows.
            followed = np.abs(change).sum() * self._noise / max(self._level, self._noise)
            exposure = math.sqrt(dot(change, change)) + float(followed)
            self._bound_noise = math.hypot(self._bound_noise, exposure * self._noise)
        if self._noise > self._level:
            self._refresh()
        self._settle()
        self._equalities.note(self.step, self._own_gap)
        return change

    def _settle(self) -> None:
        """Choose the pivots, and estimate the gap."""
        self._level_pivots()
        step = self.step if self._pivots is None else self._pivots.with_least_slacks(self.step)
        estimate = running_certificate(step, self.units, self._size)
        self._own_gap = estimate.gap
        if shift := self._equalities.shift(step):  # A certificate will first balance them.
            shifted = step.changed(target=step.target + shift * np.sign(step.target))
            broken = self._equalities.can_be_broken * shift / self.units.residual
            gap = running_certificate(shifted, self.units, self._size).gap
            estimate = replace(estimate, gap=gap, violation=max(estimate.violation, broken))
        self.estimate = replace(estimate, bound=estimate.bound - _SURELY * self._bound_noise)

    def _level_pivots(self) -> None:
        if self._pivots is not None:
            self.step, move = self._pivots.level(self.step)
            self._x = self._x + move

    def _update(self, move: Point) -> None:
        """Move the gradient, in float32 if its error is lost in what the step leaves to do."""
        step = self.step
        noise = math.hypot(*(block.single_error(move.alpha) for block in step.kernels))
        single = noise < costs.SINGLE_NOISE * self._allowed_noise
        residual = step.target - step.design.times(move.x)
        for block in step.kernels:
            residual -= block.times(move.alpha, single=single)
        self.step = step.around(move, residual)
        if single and noise:
            self._noise = math.hypot(self._noise, noise)
            self._bound_noise += _SINGLE_BIAS * abs(self.step.offset - step.offset)

    def _refresh(self) -> None:
        """Compute the active rows' gradient again in float64, from the whole point."""
        form, step = self._form, self.step
        gradient = (form.target - form.curvature * self.alpha)[self.active]
        gradient -= step.design.times(self._x)
        for whole, active in zip(form.kernels, step.kernels, strict=True):
            gradient -= whole.times(self.alpha, active)
        self.step, self._noise = step.changed(target=gradient), 0.0


def _gradient_level(step: RowForm) -> float:
    """The mean size of the gradient on the rows that it could move."""
    gradient = step.target
    can_move = ((gradient > 0) & (step.upper > 0)) | ((gradient < 0) & (step.lower < 0))
    return dot(np.abs(gradient), can_move.astype(float)) / max(int(np.count_nonzero(can_move)), 1)


def bound_at_origin(step: RowForm) -> float:
    """The dual bound where a step form stands."""
    return step.offset - _distance_at_origin(step)


def _distance_at_origin(step: RowForm) -> float:
    """The gap's term for weights that are not those of the multipliers."""
    gradient = step.cost[: step.penalised]
    return 0.5 * dot(gradient, gradient / step.penalty[: step.penalised])


def running_certificate(step: RowForm, units: Units, most: float = np.inf) -> Certificate:
    """The certificate where a step form stands, with its gap relative to at ``most``."""
    shares = float(step.complementarity(np.zeros(step.size), step.target).sum())
    objective, bound = step.offset + shares, bound_at_origin(step)
    gap = (shares + _distance_at_origin(step)) / min(relative_size(units, objective, bound), most)
    violation = worst_violation(step, units, step.target)
    return Certificate(objective + step.constant, bound + step.constant, gap, violation)
