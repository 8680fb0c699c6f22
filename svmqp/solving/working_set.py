"""Solve a large problem as a series of small QPs, until the whole problem's certificate holds.

Most multipliers end on a bound, so a backend need only see the rest. Each round holds all other
multipliers where they are, and hands over the free ones and those pushed hardest off a bound.
Everything is kept as a problem in the step from the current point (``RowForm.around``), whose
target is the gradient, and whose sub-problems are simply some of its rows.
"""

import time

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, Mask, dot
from svmqp.numerics.limits import COMPILE_FROM
from svmqp.proof.certificate import Proof, certify, weigh
from svmqp.proof.diagnosis import require_solvable
from svmqp.proof.multipliers import make_feasible
from svmqp.proof.polish import polish, snap
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.solving.margin import locate_margin
from svmqp.solving.runner import Runner
from svmqp.solving.selection import Pressures
from svmqp.solving.whole import solve_whole

LARGEST_WORKING_SET = 4096
"""The most rows in a kernel sub-problem, whose dense matrix then takes 134 MB."""


def solve_by_working_sets(
    form: RowForm, units: Units, runner: Runner, start: Point | None
) -> Proof:
    """The best certified point that rounds of small QPs reach."""
    tol, search = runner.options.tol, _Search(form, units, runner)
    if form.is_tall:
        with np.errstate(all="ignore"):
            start = locate_margin(form, units, start, search.new_rows, runner.out_of_time)
    best = proof = certify(form, units, start or form.origin())
    if proof.certificate.bound == -np.inf:
        require_solvable(form, units)
    while not runner.calls or (best.error > tol and not search.is_over()):
        proof = certify(form, units, search.descend(proof))
        search.judge(proof)
        if proof.better_than(best):
            best = proof
        runner.report(best.error, best.point)
    # Multipliers are on their bounds already, so polishing only adds digits.
    wanted = best.error > tol or form.size <= COMPILE_FROM
    if runner.options.polish and wanted and not runner.out_of_time():
        best = polish(form, units, best, tol)
    if best.error > tol and not runner.exhausted():
        require_solvable(form, units)
    return best


class _Search:
    """The rounds of one solve, and the size of their working sets, which grows when they stall."""

    def __init__(self, form: RowForm, units: Units, runner: Runner) -> None:
        self._form, self._units, self._runner = form, units, runner
        rows = runner.backend.capabilities.working_rows
        if form.is_tall:
            rows = max(rows, 3 * len(form.penalty))
        self.new_rows = min(rows, max(form.size // 3, 2))
        self._largest = min(form.size, LARGEST_WORKING_SET * (16 if form.is_tall else 1))
        self._chosen = np.zeros(form.size, dtype=bool)
        self._milestone, self._idle_rounds, self._failures = np.inf, 0, 0
        self._certified = np.inf
        self._seconds_per_row = 0.0
        self._support = 0

    def is_over(self) -> bool:
        """Whether a limit is reached, or larger working sets have stopped helping."""
        return self._failures > 2 or self._runner.exhausted(self._seconds_per_row * self._support)

    def judge(self, proof: Proof) -> None:
        """Note a fresh certificate. Rounding can keep it from ever matching the running estimate."""
        if proof.error > 0.9 * self._certified:
            self._grow()
        self._certified = min(self._certified, proof.error)
        self._milestone, self._idle_rounds = proof.error, 0

    def descend(self, proof: Proof) -> Point:
        """Rounds from a certified point, until the rows still in play seem to be within ``tol``."""
        form, units, runner = self._form, self._units, self._runner
        alpha, x = proof.point.alpha.copy(), proof.point.x
        step, active = form.around(proof.point, proof.residual), np.arange(form.size)
        lower, upper, error, rounds = form.lower, form.upper, proof.error, 0
        goal = runner.options.tol * 0.7
        while True:
            pressures = Pressures(step, units)
            rounds += 1
            if (
                form.kernels
                and rounds % 4 == 0
                and len(keep := self._in_play(pressures)) < 0.8 * len(active)
            ):
                step, units, active = step.take(keep), units.take(keep), active[keep]
                lower, upper, pressures = lower[keep], upper[keep], Pressures(step, units)
            rows = self._choose(pressures, active)
            part = step.take(rows)
            move = self._solve(part, units.take(rows), alpha[active[rows]], error)
            if move is None:
                self._grow()
                break
            moved = _landed(alpha[active[rows]], move.alpha, part, lower[rows], upper[rows])
            change = np.zeros(step.size)
            change[rows] = moved - alpha[active[rows]]
            alpha[active[rows]], x = moved, x + move.x
            began = time.perf_counter()
            step = step.around(Point(change, move.x))
            if form.kernels and runner.options.time_limit:
                share = np.count_nonzero(change) * len(active) / form.size
                self._seconds_per_row = (time.perf_counter() - began) / max(share, 50)
                self._support = int(np.count_nonzero(alpha))
            step.lower[rows], step.upper[rows] = lower[rows] - moved, upper[rows] - moved
            error = _estimated_error(step, units)
            runner.report(error, Point(alpha, x))
            self._pace(error, moved_at_all=bool(change.any()))
            if error <= goal or self.is_over():
                break
            if len(active) < form.size and error < 1e-2 * proof.error and error > 100 * goal:
                break  # Resting rows are checked once on the way, before digits are spent.
        return Point(alpha, x)

    def _in_play(self, pressures: Pressures) -> Indices:
        """The rows that are free, or not held on their bound much more firmly than any is pushed."""
        firmness = (
            max(float(np.partition(pressures.worst, -2)[-2]), 0.0)
            if len(pressures.worst) > 1
            else 0.0
        )
        near = pressures.strongest(4 * self.new_rows, ~pressures.free)
        return (near | pressures.free | (pressures.worst > -firmness)).nonzero()[0]

    def _choose(self, pressures: Pressures, active: Indices) -> Indices:
        kept: Mask = pressures.free
        if self._form.is_tall or self._idle_rounds > self._patience() // 2:
            kept = kept | self._chosen[active]  # Keeping old rows rules out cycles.
        room = min(3 * self.new_rows, self._largest - self.new_rows)
        if np.count_nonzero(kept) > room:
            kept = pressures.strongest(room, kept)
        rows = (kept | pressures.strongest(self.new_rows, ~kept)).nonzero()[0]
        if self.new_rows >= len(active) or not len(rows):
            rows = np.arange(len(active))
        self._chosen[:] = False
        self._chosen[active[rows]] = True
        return rows

    def _solve(self, part: RowForm, units: Units, alpha: Floats, error: float) -> Point | None:
        """A step for the working set that does not lower the dual bound, or None."""
        runner, origin = self._runner, part.origin()
        tol = 0.25 * runner.options.tol
        if not self._form.is_tall:
            tol = max(tol, 0.01 * min(error, _estimated_error(part, units), 1e-2))
        size = units.multiplier_at(alpha) if alpha.any() else None
        found = solve_whole(part, units, runner, tol, origin, size, partial=True)
        if not isinstance(found, Proof):
            return found
        if found.error > tol and found.certificate.bound < _bound_at_origin(part):
            return None
        if (
            runner.options.polish
            and not ((found.point.alpha > part.lower) & (found.point.alpha < part.upper)).all()
        ):
            return found.point
        snapped = snap(part, units, found)
        return Point(make_feasible(part, snapped.alpha, size or units.multiplier)[0], snapped.x)

    def _patience(self) -> int:
        return 4 if self._form.is_tall else 6 + 4 * self._form.size // self.new_rows

    def _pace(self, error: float, moved_at_all: bool) -> None:
        self._idle_rounds += 1 if moved_at_all else self._patience() // 2 + 1
        if error < 0.5 * self._milestone:
            self._milestone, self._idle_rounds = error, 0
        elif self._idle_rounds > self._patience():
            self._grow()

    def _grow(self) -> None:
        most = self._largest if self._largest == self._form.size else self._largest // 2
        self._failures += self.new_rows >= most
        self.new_rows, self._idle_rounds = min(2 * self.new_rows, most), 0


def _landed(alpha: Floats, move: Floats, part: RowForm, lower: Floats, upper: Floats) -> Floats:
    """``alpha + move``, exactly on a bound where the move went all the way."""
    return np.where(move <= part.lower, lower, np.where(move >= part.upper, upper, alpha + move))


def _bound_at_origin(step: RowForm) -> float:
    tilt = step.cost[: step.penalised]
    return step.offset - 0.5 * dot(tilt, tilt / step.penalty[: step.penalised])


def _estimated_error(step: RowForm, units: Units) -> float:
    """The certificate's error where a step form stands, from its running gradient."""
    objective = step.offset + step.row_value(step.best_multipliers(step.target), step.target)
    unmoved = np.zeros(step.size)
    return weigh(step, units, unmoved, step.target, objective, _bound_at_origin(step)).error
