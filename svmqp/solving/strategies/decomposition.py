"""Decomposition: a series of small QPs, each over the free rows and the worst KKT violators.

Most multipliers end on a bound, so a backend need only see the rest. Everything is kept as a
problem in the step from the current point (``RowForm.around``). Its target is the gradient, and
its sub-problems are simply some of its rows.
"""

import math
import time
from itertools import count

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, Mask, dot, typical
from svmqp.proof.certificate import Certificate, relative_size, worst_violation
from svmqp.proof.resolution import is_lost_in_rounding, margin_vanishes
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.solving import costs
from svmqp.solving.attempts import Request, Role, ask_backend
from svmqp.solving.judge import Judge, Judged
from svmqp.solving.strategies.job import Job
from svmqp.solving.strategies.rounds import Growth, Rounds
from svmqp.solving.strategies.selection import Violations


class Decomposition(Rounds):
    """Each descent runs on updated gradients, until they say that it is time for a certificate.

    ``reserved`` seconds are left for the caller.
    """

    def __init__(self, job: Job, *, reserved: float = 0.0, is_whole: bool = True) -> None:
        size, largest = job.judge.form.size, costs.LARGEST_WORKING_SET
        # Every support vector must have had its turn before the gap can be expected to fall.
        patience = costs.IDLE_ROUNDS, costs.IDLE_PASSES * size
        new_rows = costs.decomposition_rows(size, job.plan.rows)  # Presolve may have merged rows.
        growth = Growth(new_rows, size if size <= largest else largest // 2, *patience)
        super().__init__(job, growth, is_whole=is_whole)
        self._largest, self._reserved = min(size, largest), reserved
        self._previous, self._was_brief = np.zeros(size, dtype=bool), False
        self.budget.reserve(reserved)

    def first_point(self) -> Point:
        return self.job.start or self.form.origin()

    def advance(self, point: Point, judged: Judged | None) -> Judged | None:
        descent = _Descent(self.form, self.units, point, judged)
        self.growth.restart(descent.error)
        self._look_ahead(descent)
        for rounds in count(1):
            violations = Violations(descent.step, descent.units)
            if rounds % costs.SHRINK_EVERY == 0:
                active = violations.active(costs.SHRINK_FLOOR * self.growth.new_rows)
                if active is not None:
                    descent.shrink(active)
                    violations = Violations(descent.step, descent.units)
            if not self._take_step(descent, *self._choose(descent, violations)):
                if rounds == 1:
                    return None
                self.growth.grow()
                break
            if rounds % costs.LOOK_AHEAD_EVERY == 0:
                self._look_ahead(descent)
            if descent.error <= costs.ESTIMATE_TOL * self.tol or self.is_over():
                break
        found = self.job.judge(descent.point)
        if judged is not None and found.error > costs.STALLED * judged.error:
            self.growth.grow()  # Rounding can keep the running estimate from coming true.
        return found

    def _choose(self, descent: "_Descent", violations: Violations) -> tuple[Indices, bool]:
        """The next working set among the active rows, and whether it is to be solved to the end."""
        new_rows, size = self.growth.new_rows, descent.step.size
        most_kept = min(costs.KEPT_ROWS * new_rows, self._largest - new_rows)
        is_easy = self._is_easy(descent, violations.free)
        chosen = self._with_every_free_row(violations, most_kept) if is_easy else None
        is_thorough = chosen is not None
        if chosen is None:
            kept = violations.free
            if self.growth.is_slow:  # Keeping old rows rules out cycles.
                kept = kept | self._previous[descent.active]
            chosen = violations.working_set(kept, most_kept, new_rows, varied=True)
        if new_rows >= size or not chosen.any():
            chosen, is_thorough = np.ones(size, dtype=bool), is_easy
        self._previous[:] = False
        self._previous[descent.active[chosen]] = True
        return chosen.nonzero()[0], is_thorough

    def _is_easy(self, descent: "_Descent", free: Mask) -> bool:
        """Whether a large kernel QP could be solved to the end without a long crawl.

        A long last step or large free multipliers show a nearly singular kernel, and a ν margin
        may yet vanish.
        """
        if not self.form.kernels or self.job.runner.backend.capabilities.first_order:
            return False
        multiplier = typical(np.abs(descent.alpha[descent.active[free]]))
        return (
            self._was_brief
            and multiplier < costs.SMALL_MULTIPLIER * self.units.multiplier
            and (descent.error < costs.SURE_MARGIN or bool(self.form.target.any()))
        )

    def _with_every_free_row(self, violations: Violations, most_kept: int) -> Mask | None:
        """One large set, if small ones would go over the same free rows again and again."""
        free, new_rows = violations.free, self.growth.new_rows
        most, number = (
            min(self._largest, costs.THOROUGH_ROWS * new_rows),
            int(np.count_nonzero(free)),
        )
        least = max(costs.THOROUGH_FREE_SHARE * len(free), costs.THOROUGH_FREE_ROWS * new_rows)
        if len(free) <= most and number > least:
            return np.ones(len(free), dtype=bool)
        # With stored values a round costs its whole block, however few of the rows it moves.
        copies_blocks = any(block.matrix.holds_values for block in self.form.kernels)
        if not (copies_blocks and most_kept < number <= most - new_rows):
            return None
        more = min(int(costs.THOROUGH_MARGIN * number) + new_rows, most - number)
        return free | violations.worst(more, ~free)

    def _take_step(self, descent: "_Descent", rows: Indices, is_thorough: bool) -> bool:
        """Solve a working set and move by its answer; False if the backend had none of any use."""
        before = self.budget.iterations
        move = self._solve_part(descent, rows, is_thorough)
        steps = self.budget.iterations - before
        self._was_brief = is_thorough or steps < costs.BRIEF_STEP * len(rows)
        if move is None:
            return False
        began = time.perf_counter()
        change = descent.move(rows, move)
        if self.budget.is_timed and (work := descent.step.kernel_work(change)) > costs.TIMED_WORK:
            rate = (time.perf_counter() - began) / work
            self.budget.reserve(self._reserved + rate * self.form.kernel_work(descent.alpha))
        self.growth.note(descent.error, bool(change.any()))
        if self.is_whole:
            self.job.runner.history.add(descent.estimate, descent.alpha, certified=False)
        return True

    def _solve_part(self, descent: "_Descent", rows: Indices, is_thorough: bool) -> Point | None:
        """A step for the working set that does not lower the dual bound, or None.

        It need only be well within the error that the other rows may leave.
        """
        part, units = descent.part(rows), descent.units.take(rows)
        alpha, baseline = (
            descent.alpha[descent.active[rows]],
            _running_certificate(part, units).error,
        )
        left = 0.0 if is_thorough and len(rows) == descent.step.size else descent.error
        request = Request(
            self.job.plan.formulation,
            max(costs.PART_TOL * self.tol, costs.STEP_SHARE * min(left, baseline, costs.NEAR)),
            Role.PART if is_thorough else Role.STEP,
            part.origin(),
            units.multiplier_at(alpha) if alpha.any() else None,
            baseline,
        )
        judge = Judge.of(part, units, self.budget)
        if (reply := ask_backend(judge, self.job.runner, request)) is None:
            return None
        self.is_near, step = reply.is_near and bool(reply.point.alpha.any()), reply.point.alpha
        if reply.judged is None:
            return reply.point
        before, reached = _bound_at_origin(part), reply.judged.proof.certificate.bound
        if reply.error > request.tol and not reached > before:
            return None
        is_polished = self.job.runner.options.polish and reply.is_near
        if is_polished and ((step == part.lower) | (step == part.upper)).any():
            return reply.point
        # Without exact bounds every row would stay free, so they are worth part of the gain.
        snapped = judge(judge.snapped(reply.judged))
        keeps_gain = snapped.proof.certificate.bound >= 0.5 * (before + reached)
        return snapped.point if keeps_gain or snapped.error <= request.tol else reply.point

    def _look_ahead(self, descent: "_Descent") -> None:
        """Note whether float64 could no longer prove whatever further rounds would reach."""
        form, units, point = self.form, self.units, descent.point
        self.is_hopeless = bool(form.kernels and point.alpha.any()) and (
            is_lost_in_rounding(form, units, point, max(self.tol, costs.HOPELESS_GAP))
            or margin_vanishes(form, units, point.alpha, _bound_at_origin(descent.step))
        )


class _Descent:
    """A point, and the problem in the step from it over the rows that are still active.

    Attributes:
        estimate: The certificate that the active rows alone would give.
    """

    def __init__(self, form: RowForm, units: Units, point: Point, judged: Judged | None) -> None:
        self._form, self.units, self.alpha, self._x = form, units, point.alpha.copy(), point.x
        self.step = form.around(point, None if judged is None else judged.residual)
        self.active, self._noise = np.arange(form.size), 0.0
        is_dominated = judged is not None and judged.proof.dominance > 1
        self._size = judged.proof.size if judged is not None and is_dominated else np.inf
        self.estimate = _running_certificate(self.step, units, self._size)

    @property
    def error(self) -> float:
        return self.estimate.error

    @property
    def point(self) -> Point:
        return Point(self.alpha, self._x)

    def shrink(self, rows: Indices) -> None:
        """Let all other rows rest."""
        self.step = self.step.take(rows).changed(constant=self._form.constant)
        self.units, self.active = self.units.take(rows), self.active[rows]

    def part(self, rows: Indices) -> RowForm:
        """The sub-problem, whose gap is relative to what the whole problem's is."""
        part = self.step.take(rows)
        return part.changed(offset=self._size) if self._size < abs(part.offset) else part

    def move(self, rows: Indices, move: Point) -> Floats:
        """Take a step in some rows, exactly onto the bounds that it reaches; return the change."""
        at, change = self.active[rows], np.zeros(self.step.size)
        lower, upper = self._form.lower[at], self._form.upper[at]
        moved = np.where(move.alpha >= self.step.upper[rows], upper, self.alpha[at] + move.alpha)
        moved = np.where(move.alpha <= self.step.lower[rows], lower, moved)
        change[rows], self.alpha[at], self._x = moved - self.alpha[at], moved, self._x + move.x
        self._update(Point(change, move.x))
        self.step.lower[rows], self.step.upper[rows] = lower - moved, upper - moved
        if self._noise > costs.REFRESH_NOISE * _gradient_level(self.step):
            self._refresh()
        self.estimate = _running_certificate(self.step, self.units, self._size)
        return change

    def _update(self, move: Point) -> None:
        """Move the gradient, in float32 if its error is lost in what the step leaves to do."""
        step = self.step
        noise = math.hypot(*(block.single_error(move.alpha) for block in step.kernels))
        single = noise < costs.SINGLE_NOISE * _gradient_level(step)
        residual = step.target - step.design.times(move.x)
        for block in step.kernels:
            residual -= block.times(move.alpha, single=single)
        self.step = step.around(move, residual)
        self._noise = math.hypot(self._noise, noise) if single else self._noise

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


def _bound_at_origin(step: RowForm) -> float:
    return step.offset - _distance_at_origin(step)


def _distance_at_origin(step: RowForm) -> float:
    """The gap's term for weights that are not those of the multipliers."""
    gradient = step.cost[: step.penalised]
    return 0.5 * dot(gradient, gradient / step.penalty[: step.penalised])


def _running_certificate(step: RowForm, units: Units, most: float = np.inf) -> Certificate:
    """The certificate where a step form stands, with its gap relative to at ``most``."""
    shares = float(step.complementarity(np.zeros(step.size), step.target).sum())
    objective, bound = step.offset + shares, _bound_at_origin(step)
    gap = (shares + _distance_at_origin(step)) / min(relative_size(units, objective, bound), most)
    violation = worst_violation(step, units, step.target)
    return Certificate(objective + step.constant, bound + step.constant, gap, violation)
