"""Solve a large problem as a series of small QPs, until the whole problem's certificate holds.

Most multipliers end on a bound, so a backend need only see the rest. Each round holds all other
multipliers where they are, and hands over the free ones and those pushed hardest off a bound.
Everything is kept as a problem in the step from the current point (``RowForm.around``), whose
target is the gradient, and whose sub-problems are simply some of its rows.
"""

import time
from functools import partial

import numpy as np

from svmqp.numerics.arrays import Floats, dot, typical
from svmqp.numerics.limits import COMPILE_FROM
from svmqp.proof.certificate import Proof, certify, is_lost_in_rounding, is_vanishing, weigh
from svmqp.proof.diagnosis import require_solvable
from svmqp.proof.multipliers import make_feasible
from svmqp.proof.polish import polish, snap
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.solving.margin import locate_margin
from svmqp.solving.runner import Runner
from svmqp.solving.schedule import Schedule
from svmqp.solving.selection import Pressures
from svmqp.solving.shortcut import sampled_model
from svmqp.solving.whole import solve_whole


def solve_by_working_sets(
    form: RowForm, units: Units, runner: Runner, start: Point | None
) -> Proof:
    """The best certified point that rounds of small QPs reach."""
    tol, rounds = runner.options.tol, _Rounds(form, units, runner)
    if form.is_tall:
        with np.errstate(all="ignore"):
            start = locate_margin(form, units, start, rounds.schedule.new_rows, runner.out_of_time)
    alpha, x = start or form.origin()
    alpha, feasible = make_feasible(form, alpha, units.multiplier)
    if not feasible:
        require_solvable(form, units)
    solve = partial(solve_by_working_sets, runner=runner, start=None)
    if start is None and (hurried := sampled_model(form, units, runner, alpha, solve)):
        return hurried
    best = proof = certify(form, units, rounds.descend(Point(alpha, x), None))
    while best.error > tol and not rounds.are_over():
        runner.report(best.error, best.point)
        proof = certify(form, units, rounds.descend(proof.point, proof.residual))
        if form.kernels and proof.error > 0.9 * best.error:
            rounds.schedule.grow()  # Rounding can keep the running estimate from coming true.
        best = proof if proof.better_than(best) else best
    # Multipliers are on their bounds already, so polishing only adds digits.
    is_stuck = best.error > tol and not (rounds.hopeless or runner.exhausted())
    wanted = is_stuck or form.size <= COMPILE_FROM
    if runner.options.polish and wanted and not runner.out_of_time():
        best = polish(form, units, best, tol)
    if best.error > tol and not runner.exhausted():
        require_solvable(form, units)
    runner.report(best.error, best.point)
    return best


class _Rounds:
    """The rounds of one solve."""

    def __init__(self, form: RowForm, units: Units, runner: Runner) -> None:
        self._form, self._units, self._runner = form, units, runner
        self.schedule = Schedule(form, runner.backend.capabilities.working_rows)
        self._reserved, self.hopeless, self._was_brief = runner.reserved, False, False

    def are_over(self) -> bool:
        """Whether a limit is reached, with time left for the certificate, or nothing helps."""
        return self.hopeless or self.schedule.given_up or self._runner.exhausted()

    def descend(self, point: Point, residual: Floats | None) -> Point:
        """Rounds from a feasible point, until it is time for a fresh certificate."""
        form, units, schedule = self._form, self._units, self.schedule
        alpha, x = point.alpha.copy(), point.x
        step, active = form.around(point, residual), np.arange(form.size)
        error = _estimated_error(step, units)
        goal, count = 0.7 * self._runner.options.tol, 0
        if form.kernels:
            schedule.restart(error)
            self._look_ahead(Point(alpha, x), _bound_at_origin(step))
        while True:
            pressures, count = Pressures(step, units), count + 1
            keep = None if count % 2 else pressures.in_play(4 * schedule.new_rows)
            if keep is not None:
                step, units, active = step.take(keep), units.take(keep), active[keep]
                pressures = Pressures(step, units)
            is_easy = self._is_easy(alpha[active[pressures.free]], error)
            rows, is_thorough = schedule.choose(pressures, active, is_easy)
            part, at = step.take(rows), active[rows]
            remaining = 0.0 if is_thorough and len(rows) == step.size else error
            move = self._solve(part, units.take(rows), alpha[at], remaining, is_thorough)
            if move is None:
                schedule.grow()
                return Point(alpha, x)
            lower, upper, change = form.lower[at], form.upper[at], np.zeros(step.size)
            moved = np.where(move.alpha >= part.upper, upper, alpha[at] + move.alpha)
            moved = np.where(move.alpha <= part.lower, lower, moved)
            change[rows], alpha[at], x = moved - alpha[at], moved, x + move.x
            if not form.kernels:  # Then a certificate costs no more than an update.
                schedule.note(error, bool(change.any()))
                return Point(alpha, x)
            step = self._updated(step, Point(change, move.x), alpha)
            step.lower[rows], step.upper[rows] = lower - moved, upper - moved
            error = _estimated_error(step, units)
            self._runner.report(error, Point(alpha, x))
            schedule.note(error, bool(change.any()))
            if count % 4 == 0:
                self._look_ahead(Point(alpha, x), _bound_at_origin(step))
            if error <= goal or self.are_over():
                return Point(alpha, x)

    def _is_easy(self, free_multipliers: Floats, error: float) -> bool:
        """Whether a large kernel QP could be solved to the end without a long crawl.

        A long last round or large free multipliers show a nearly singular kernel, and a ν margin
        may yet vanish.
        """
        return (
            bool(self._form.kernels)
            and self._was_brief
            and not self._runner.backend.capabilities.first_order
            and typical(np.abs(free_multipliers)) < 10 * self._units.multiplier
            and (error < 0.2 or bool(self._form.target.any()))
        )

    def _look_ahead(self, point: Point, bound: float) -> None:
        """Note whether float64 could no longer prove whatever further rounds would reach."""
        form, units = self._form, self._units
        lost = self._runner.options.tol <= 1e-6 and is_lost_in_rounding(form, units, point)
        self.hopeless = bool(point.alpha.any()) and (
            lost or is_vanishing(form, units, point.alpha, bound)
        )

    def _updated(self, step: RowForm, move: Point, alpha: Floats) -> RowForm:
        """The step form after a move. Its cost tells how long the certificate will take."""
        began = time.perf_counter()
        step = step.around(move)
        if self._runner.options.time_limit and (changed := np.count_nonzero(move.alpha)) > 50:
            per_value = (time.perf_counter() - began) / (changed * step.size)
            certificate_time = per_value * self._form.size * np.count_nonzero(alpha)
            self._runner.reserved = self._reserved + certificate_time
        return step

    def _solve(
        self, part: RowForm, units: Units, alpha: Floats, error: float, is_thorough: bool
    ) -> Point | None:
        """A step for the working set that does not lower the dual bound, or None.

        It need only be well within the ``error`` that the other rows may leave.
        """
        runner, tol = self._runner, 0.25 * self._runner.options.tol
        if not self._form.is_tall:
            tol = max(tol, 0.01 * min(error, _estimated_error(part, units), 1e-2))
        size = units.multiplier_at(alpha) if alpha.any() else None
        iterations = runner.iterations
        found = solve_whole(part, units, runner, tol, part.origin(), size, partial=not is_thorough)
        self._was_brief = is_thorough or runner.iterations - iterations < 0.7 * part.size
        if not isinstance(found, Proof):
            return found
        before, reached = _bound_at_origin(part), found.certificate.bound
        if found.error > tol and reached < before:
            return None
        step = found.point.alpha
        if runner.options.polish and ((step == part.lower) | (step == part.upper)).any():
            return found.point
        # Without exact bounds every row would stay free, so they are worth part of the gain.
        snapped = certify(part, units, snap(part, units, found))
        keeps_gain = snapped.certificate.bound >= 0.5 * (before + reached) or snapped.error <= tol
        return snapped.point if keeps_gain else found.point


def _bound_at_origin(step: RowForm) -> float:
    tilt = step.cost[: step.penalised]
    return step.offset - 0.5 * dot(tilt, tilt / step.penalty[: step.penalised])


def _estimated_error(step: RowForm, units: Units) -> float:
    """The certificate's error where a step form stands, from its running gradient."""
    objective = step.offset + step.row_value(step.best_multipliers(step.target), step.target)
    unmoved = np.zeros(step.size)
    return weigh(step, units, unmoved, step.target, objective, _bound_at_origin(step)).error
