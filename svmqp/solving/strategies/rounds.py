"""The outer loop of the strategies that hand the backend a few rows at a time."""

from abc import ABC, abstractmethod

import numpy as np

from svmqp.proof.diagnosis import require_solvable
from svmqp.proof.multipliers import make_feasible
from svmqp.rows.form import Point, RowForm
from svmqp.solving import costs
from svmqp.solving.budget import Stage
from svmqp.solving.judge import Judged
from svmqp.solving.strategies.job import Job, Outcome


class Growth:
    """The size of the working sets, which doubles whenever the gap stops halving.

    ``patience`` is how many rounds that may take, for working sets of a given size.
    """

    def __init__(self, new_rows: int, most: int, idle_rounds: int, idle_rows: int = 0) -> None:
        self.new_rows, self._most = new_rows, most
        self._idle_rounds, self._idle_rows = idle_rounds, idle_rows
        self._milestone, self._idle, self._failures = np.inf, 0, 0

    @property
    def has_given_up(self) -> bool:
        """Whether the largest working sets have stopped helping too."""
        return self._failures > costs.MOST_FAILURES

    @property
    def is_slow(self) -> bool:
        """Whether half of the patience is used up."""
        return self._idle > self._patience // 2

    @property
    def _patience(self) -> int:
        return self._idle_rounds + self._idle_rows // self.new_rows

    def note(self, error: float, has_moved: bool) -> None:
        """Take account of a round."""
        self._idle += 1 if has_moved else self._patience // 2 + 1
        if error < 0.5 * self._milestone:
            self.restart(error)
        elif self._idle > self._patience:
            self.grow()

    def restart(self, error: float) -> None:
        """Measure progress from here."""
        self._milestone, self._idle = error, 0

    def grow(self) -> None:
        """Double the working sets, or count a failure if they cannot grow."""
        self._failures += self.new_rows >= self._most
        self.new_rows, self._idle = min(2 * self.new_rows, self._most), 0


class Rounds(ABC):
    """Advance and certify in turn, until the certificate holds or nothing helps.

    Attributes:
        is_near: Whether the backend solved its last sub-problem nearly, by itself.
        is_hopeless: Whether float64 could not prove what more rounds would reach.
        is_trivial: Whether the last bound proves a small multiple of the last model optimal.
        holds_bounds: Whether rows are left out for being on a bound, so that they must stay there.
    """

    holds_bounds = True

    def __init__(self, job: Job, growth: Growth, *, is_whole: bool = True) -> None:
        self.job, self.growth, self.is_whole = job, growth, is_whole
        self.form, self.units = job.judge.form, job.judge.units
        self.budget, self.tol = job.runner.budget, job.runner.options.tol
        self.is_near = self.is_hopeless = self.is_trivial = False

    @abstractmethod
    def first_point(self) -> Point:
        """Where to start. Its multipliers need not be feasible."""

    @abstractmethod
    def advance(self, point: Point, judged: Judged | None) -> Judged | None:
        """Go on from a point, with its judgement if it has one; None if the backend was no help."""

    def balanced_form(self) -> RowForm:
        """The problem whose equalities the first point is made to satisfy."""
        return self.form

    def is_over(self) -> bool:
        """Whether a limit is reached, or nothing helps."""
        return self.is_hopeless or self.growth.has_given_up or self.budget.exhausted()

    def solve(self) -> Outcome:
        """The best certified point that the rounds reach."""
        with self.budget.stage(Stage.SELECT):
            start = self._feasible(self.first_point())
            best = latest = None
            while not self.budget.out_of_time():
                found = self.advance(start if latest is None else latest.point, latest)
                if found is None:
                    self.growth.grow()
                else:
                    best = found if best is None or found.rank < best.rank else best
                    latest = found
                    self._record(found)
                if self.is_trivial:
                    return Outcome(latest, start)
                if (best is not None and best.error <= self.tol) or self.is_over():
                    break
            return Outcome(self._finished(best), start)

    def _feasible(self, point: Point) -> Point:
        form, size = self.balanced_form(), self.units.multiplier
        alpha, is_feasible = make_feasible(
            form, point.alpha, size, self.budget.time_left, keep_bounds=self.holds_bounds
        )
        if not is_feasible:
            self._diagnose()
        return Point(alpha, point.x)

    def _finished(self, best: Judged | None) -> Judged | None:
        """Multipliers are on their bounds already, so polishing only adds digits."""
        if best is not None and self.is_near and best.error <= costs.NEAR:
            is_stuck = best.error > self.tol and not (self.is_hopeless or self.budget.exhausted())
            is_wanted = is_stuck or self.job.judge.polishes_cheaply
            if is_wanted and self.job.runner.options.polish and not self.budget.out_of_time():
                self._record(best := self.job.judge.polish(best, self.tol))
        if (best is None or best.error > self.tol) and not self.budget.exhausted():
            self._diagnose()
        return best

    def _record(self, judged: Judged) -> None:
        if self.is_whole:
            self.job.runner.history.add(judged.proof.certificate, judged.point.alpha)

    def _diagnose(self) -> None:
        if self.is_whole:
            with self.budget.stage(Stage.DIAGNOSE):
                require_solvable(*self.job.judge.diagnosed(), self.budget.time_left)
