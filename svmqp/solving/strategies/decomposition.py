"""Decomposition: a series of small QPs, each over the free rows and the worst KKT violators.

Most multipliers end on a bound, so a backend need only see the rest.
"""

import time
from dataclasses import replace
from itertools import count

import numpy as np

from svmqp.errors import InfeasibleError
from svmqp.numerics.arrays import Indices, Mask, typical
from svmqp.presolve.chain import Presolved
from svmqp.proof.diagnosis import require_feasible
from svmqp.proof.resolution import is_lost_in_rounding, margin_vanishes
from svmqp.rows.form import Point
from svmqp.solving import costs
from svmqp.solving.attempts import Request, Role, ask_backend
from svmqp.solving.judge import Judge, Judged
from svmqp.solving.shape import Shape
from svmqp.solving.strategies.descent import Descent, bound_at_origin, running_certificate
from svmqp.solving.strategies.equalities import Equalities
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
        self._is_stuck = self._is_crowded = self._creeps = False
        self._shape = Shape.of(self.form)
        self._random = np.random.default_rng(0)
        self._equalities = Equalities(self.form, self.units)
        self.budget.reserve(reserved)

    def first_point(self) -> Point:
        return self.job.start or self._equalities.cold_start()

    def advance(self, point: Point, judged: Judged | None) -> Judged | None:
        descent = Descent(self.form, self.units, self._equalities, point, judged)
        self.growth.restart(descent.error)
        self._look_ahead(descent)
        for rounds in count(1):
            violations = descent.violations()
            if rounds % costs.SHRINK_EVERY == 0:
                reach = min(descent.estimate.violation, 1.0) * self.units.residual
                active = violations.active(costs.SHRINK_FLOOR * self.growth.new_rows, reach)
                if active is not None:
                    descent.shrink(active)
                    violations = descent.violations()
            if not self._take_step(descent, *self._choose(descent, violations)):
                if rounds == 1:
                    return None
                self.growth.grow()
                break
            if rounds % costs.LOOK_AHEAD_EVERY == 0:
                self._look_ahead(descent)
            if (
                descent.error <= costs.ESTIMATE_TOL * self.tol
                or descent.is_blurred
                or self.is_over()
            ):
                break
        found = self.job.judge(descent.point)
        if judged is not None and found.error > costs.STALLED * judged.error:
            self.growth.grow()  # Rounding can keep the running estimate from coming true.
        return found

    def _choose(self, descent: Descent, violations: Violations) -> tuple[Indices, bool]:
        """The next working set among the active rows, and whether it is to be solved to the end."""
        new_rows, size = self.growth.new_rows, descent.step.size
        most_kept = min(costs.KEPT_ROWS * new_rows, self._largest - new_rows)
        # A multiplier that is still at zero is a candidate like any other, even if it is free.
        kept = violations.free & (descent.alpha[descent.active] != 0)
        is_smooth, is_easy = descent.step.curvature > 0, self._is_easy(descent, violations.free)
        free = kept | (violations.free & is_smooth)
        chosen = self._thorough_set(violations, free, most_kept) if is_easy else None
        is_thorough = chosen is not None
        self._is_crowded = not is_thorough and bool(np.count_nonzero(kept) > most_kept)
        if self._is_crowded and self.growth.idle * most_kept > np.count_nonzero(free):
            self._creeps = bool(
                self.form.kernels
            )  # A pass over the free rows did not halve the gap.
        if chosen is None:
            if self.growth.is_slow:  # Keeping old rows rules out cycles.
                kept |= self._previous[descent.active]
            # Rows on a kink have no curvature of their own to settle them, so they come first.
            on_kinks = violations.mixed(most_kept, kept & ~is_smooth, self._random)
            room = max(most_kept - np.count_nonzero(on_kinks), new_rows)
            kept = on_kinks | violations.mixed(room, kept & is_smooth, self._random)
            entering = self._entering(descent, violations.count(~kept))
            chosen = kept | violations.worst(entering, ~kept, varied=True)
            if (hard := descent.step.hard) is not None:  # A mean's violation understates its pull.
                chosen |= violations.violated(int(costs.CONSTRAINT_SHARE * new_rows), hard & ~kept)
        if new_rows >= size or not chosen.any():
            chosen, is_thorough = np.ones(size, dtype=bool), is_easy
        self._previous[:] = False
        self._previous[descent.active[chosen]] = True
        # Only a thorough step is judged, and tried again in better units if it falls short.
        return descent.with_pivots(chosen), is_thorough or self._is_stuck

    def _entering(self, descent: Descent, waiting: int) -> int:
        """How many rows to bring. While many wait, more at a time spare rounds their fixed cost.

        Not where kernel values are stored: there each row that enters in vain takes up room.
        """
        rows, backend = self.growth.new_rows, self.job.runner.backend
        stores = any(block.matrix.holds_values for block in self.form.kernels)
        if descent.estimate.gap < costs.FAR_FROM_DONE or stores or not self.form.kernels:
            return rows
        shape = replace(self._shape, rows=descent.step.size)
        wanted = min(
            int(costs.ENTERING_SHARE * waiting), costs.MOST_ENTERING * rows, self._largest // 2
        )
        part = backend.seconds(costs.part_shape(shape, wanted), self.job.plan.formulation)
        return max(rows, wanted) if part < costs.round_seconds(shape, wanted) else rows

    def _is_easy(self, descent: Descent, free: Mask) -> bool:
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

    def _thorough_set(self, violations: Violations, free: Mask, most_kept: int) -> Mask | None:
        """One large set, if small ones would go over the same free rows again and again."""
        new_rows, waiting = self.growth.new_rows, violations.count(~free)
        most = min(self._largest, costs.THOROUGH_ROWS * new_rows)
        number = int(np.count_nonzero(free))
        if number <= most_kept:
            return None
        more = min(int(costs.THOROUGH_MARGIN * number), waiting) + new_rows
        if len(free) <= min(number + more, most):
            return np.ones(len(free), dtype=bool)
        if number + costs.FREED_SHARE * waiting > most - new_rows:
            return None  # The free rows left out would undo any finer work.
        return free | violations.worst(min(more, most - number), ~free)

    def _take_step(self, descent: Descent, rows: Indices, is_thorough: bool) -> bool:
        """Solve a working set and move by its answer; False if the backend had none of any use."""
        before = self.budget.iterations
        goal = self._goal(descent, rows, is_thorough)
        descent.expect(goal / max(descent.error, goal) if is_thorough else costs.STEP_LEAVES)
        part = descent.part(rows)
        try:
            move = self._solve_part(part, self._request(descent, rows, part, is_thorough))
        except InfeasibleError:  # A step's targets carry rounding, so the rows' own must agree.
            require_feasible(self.form.take(descent.active[rows]), self.budget.time_left)
            return False
        steps = self.budget.iterations - before
        self._was_brief = is_thorough or steps < costs.BRIEF_STEP * part.form.size
        if move is None:
            return False
        began, extrapolate = time.perf_counter(), self._is_crowded and self._creeps
        change = descent.move(rows, part.undo(move), extrapolate=extrapolate)
        if self.budget.is_timed and (work := descent.step.kernel_work(change)) > costs.TIMED_WORK:
            rate = (time.perf_counter() - began) / work
            self.budget.reserve(self._reserved + rate * self.form.kernel_work(descent.alpha))
        self._is_stuck = not steps
        self.growth.note(descent.error, bool(change.any()))
        if self.is_whole:
            self.job.runner.history.add(descent.estimate, descent.alpha, certified=False)
        return True

    def _goal(
        self, descent: Descent, rows: Indices, is_thorough: bool, most: float = np.inf
    ) -> float:
        """A step need only be well within the error that the other rows may leave.

        With every free row in the set, that shrinks with the square of the gap.
        """
        left = 0.0 if is_thorough and len(rows) == descent.step.size else descent.error
        left = min(left, most, 1.0) ** 2 if is_thorough else min(left, most, costs.NEAR)
        return max(costs.PART_TOL * self.tol, costs.STEP_SHARE * left)

    def _request(
        self, descent: Descent, rows: Indices, part: Presolved, is_thorough: bool
    ) -> Request:
        alpha = descent.alpha[descent.active[rows]]
        baseline = running_certificate(part.form, part.units).error
        return Request(
            self.job.plan.formulation,
            self._goal(descent, rows, is_thorough, baseline),
            Role.PART if is_thorough else Role.STEP,
            part.form.origin(),
            part.units.multiplier_at(alpha) if alpha.any() else None,
            baseline,
        )

    def _solve_part(self, chain: Presolved, request: Request) -> Point | None:
        """A step for the working set that does not lower its dual bound, or None."""
        part, units = chain.form, chain.units
        if not part.size:  # Only pivots were left, and they cannot move.
            return part.origin()
        judge = Judge.of(part, units, self.budget)
        if (reply := ask_backend(judge, self.job.runner, request)) is None:
            return None
        if (step := reply.point.alpha).any():
            self.is_near = reply.is_near
        if reply.judged is None:
            return reply.point
        before, reached = bound_at_origin(part), reply.judged.proof.certificate.bound
        if reply.error > request.tol and not reached > before:
            return None
        is_polished = self.job.runner.options.polish and reply.is_near
        if is_polished and ((step == part.lower) | (step == part.upper)).any():
            return reply.point
        # Without exact bounds every row would stay free, so they are worth part of the gain.
        snapped = judge(judge.snapped(reply.judged))
        keeps_gain = snapped.proof.certificate.bound >= 0.5 * (before + reached)
        return snapped.point if keeps_gain or snapped.error <= request.tol else reply.point

    def _look_ahead(self, descent: Descent) -> None:
        """Note whether float64 could no longer prove whatever further rounds would reach."""
        form, units, point = self.form, self.units, descent.point
        self.is_hopeless = bool(form.kernels and point.alpha.any()) and (
            is_lost_in_rounding(form, units, point, max(self.tol, costs.HOPELESS_GAP))
            or margin_vanishes(form, units, point.alpha, bound_at_origin(descent.step))
        )
