"""Decomposition: a series of small QPs, each over the free rows and the worst KKT violators.

Most multipliers end on a bound, so a backend need only see the rest.
"""

import time
from itertools import count

import numpy as np

from svmqp.errors import InfeasibleError
from svmqp.numerics.arrays import Indices
from svmqp.presolve.chain import Presolved
from svmqp.proof.diagnosis import require_feasible
from svmqp.proof.resolution import is_lost_in_rounding, margin_vanishes
from svmqp.rows.form import Point, RowForm
from svmqp.solving import costs
from svmqp.solving.attempts import Request, Role, ask_backend
from svmqp.solving.judge import Judge, Judged
from svmqp.solving.strategies.descent import Descent, bound_at_origin, running_certificate
from svmqp.solving.strategies.equalities import Equalities
from svmqp.solving.strategies.job import Job
from svmqp.solving.strategies.rounds import Growth, Rounds
from svmqp.solving.strategies.working_sets import WorkingSets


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
        self._sets, self._is_stuck = WorkingSets(job, growth), False
        self._reserved, self._timed_work, self._pace = reserved, costs.TIMED_WORK, 0.0
        self._equalities = Equalities(self.form, self.units)
        self.budget.reserve(reserved)

    def first_point(self) -> Point:
        return self.job.start or self._equalities.cold_start()

    def balanced_form(self) -> RowForm:
        return self._equalities.at_start()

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
            if not self._take_step(descent, *self._sets.choose(descent, violations)):
                if rounds == 1:
                    return None
                self.growth.grow()
                break
            if rounds % costs.LOOK_AHEAD_EVERY == 0:
                self._look_ahead(descent)
            is_done = descent.error <= costs.ESTIMATE_TOL * self.tol or descent.is_blurred
            bound = bound_at_origin(descent.step) + self.form.constant
            if is_done or self.is_over() or self._may_be_trivial(bound):
                break
        found = self.job.judge(descent.point)
        if found.error > self.tol and self._may_be_trivial(found.proof.certificate.bound):
            self.is_trivial = self.job.judge.best_multiple(found.proof, self.tol).error <= self.tol
        if judged is not None and found.error > costs.STALLED * judged.error:
            self.growth.grow()  # Rounding can keep the running estimate from coming true.
        return found

    def _may_be_trivial(self, bound: float) -> bool:
        """Whether a slow descent's bound shows that the functions are worth nothing.

        All constraints are then nearly active, and steps would take very long to satisfy them.
        """
        is_slow = self.is_near and (self._sets.is_flat or self.growth.is_slow)
        is_constrained = self.is_whole and self._equalities.can_be_broken
        return is_slow and is_constrained and self.job.judge.is_near_zero(bound, self.tol)

    def _take_step(self, descent: Descent, rows: Indices, is_thorough: bool) -> bool:
        """Solve a working set and move by its answer; False if the backend had none of any use."""
        # Only a thorough step is judged, and tried again in better units if it falls short.
        is_thorough |= self._is_stuck
        before, goal = self.budget.iterations, self._goal(descent, rows, is_thorough)
        left = goal / max(descent.error, goal) if is_thorough else costs.STEP_LEAVES
        descent.expect(0.0 if self._sets.is_flat else left)  # Flat steps would follow any error.
        part = descent.part(rows)
        try:
            move = self._solve_part(part, self._request(descent, rows, part, is_thorough))
        except InfeasibleError:  # A step's targets carry rounding, so the rows' own must agree.
            require_feasible(self.form.take(descent.active[rows]), self.budget.time_left)
            return False
        steps = self.budget.iterations - before
        self._sets.note(steps / max(part.form.size, 1), was_thorough=is_thorough)
        if move is None:
            return False
        began = time.perf_counter()
        change = descent.move(rows, part.undo(move))
        if self.budget.is_timed:
            self._reserve(descent, descent.step.kernel_work(change), time.perf_counter() - began)
        self._is_stuck = not steps
        self.growth.note(descent.error, bool(change.any()))
        if self.is_whole:
            self.job.runner.history.add(descent.estimate, descent.alpha, certified=False)
        return True

    def _reserve(self, descent: Descent, work: int, seconds: float) -> None:
        """Set aside time for a certificate, at the pace of the largest product so far."""
        if work > self._timed_work:
            self._timed_work, self._pace = work, seconds / work
        self.budget.reserve(self._reserved + self._pace * self.form.kernel_work(descent.alpha))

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
