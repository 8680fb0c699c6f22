"""Which rows each round of a decomposition puts to the backend."""

from dataclasses import replace

import numpy as np

from svmqp.numerics.arrays import Indices, Mask, typical
from svmqp.solving import costs
from svmqp.solving.shape import Shape
from svmqp.solving.strategies.descent import Descent
from svmqp.solving.strategies.job import Job
from svmqp.solving.strategies.rounds import Growth
from svmqp.solving.strategies.selection import Violations


class WorkingSets:
    """The free rows, as far as there is room, and the worst KKT violators.

    Attributes:
        is_flat: Whether some set took so many iterations that the dual must be nearly singular.
    """

    def __init__(self, job: Job, growth: Growth) -> None:
        self._job, self._growth, self._form = job, growth, job.judge.form
        self._shape, size = Shape.of(self._form), self._form.size
        self._largest, self._previous = min(size, costs.LARGEST_WORKING_SET), np.zeros(size, bool)
        self._random = np.random.default_rng(0)
        self._was_brief = self.is_flat = False

    def note(self, iterations_per_row: float, *, was_thorough: bool) -> None:
        """Take account of the backend's effort on the last set."""
        self._was_brief = was_thorough or iterations_per_row < costs.BRIEF_STEP
        if not (was_thorough or self._job.runner.backend.capabilities.first_order):
            self.is_flat |= iterations_per_row > costs.LONG_STEP

    def choose(self, descent: Descent, violations: Violations) -> tuple[Indices, bool]:
        """The next set among the active rows, and whether it is to be solved to the end."""
        new_rows, size = self._growth.new_rows, descent.step.size
        most_kept = min(costs.KEPT_ROWS * new_rows, self._largest - new_rows)
        # A multiplier that is still at zero is a candidate like any other, even if it is free.
        kept = violations.free & (descent.alpha[descent.active] != 0)
        free = kept | (violations.free & (descent.step.curvature > 0))
        is_easy = self._is_easy(descent, violations.free)
        chosen = self._thorough_set(violations, free, most_kept) if is_easy else None
        is_thorough = chosen is not None
        if chosen is None:
            chosen = self._usual_set(descent, violations, kept, most_kept)
        if new_rows >= size or not chosen.any():
            chosen, is_thorough = np.ones(size, dtype=bool), is_easy
        self._previous[:] = False
        self._previous[descent.active[chosen]] = True
        return descent.with_pivots(chosen), is_thorough

    def _usual_set(
        self, descent: Descent, violations: Violations, kept: Mask, most_kept: int
    ) -> Mask:
        new_rows, is_smooth = self._growth.new_rows, descent.step.curvature > 0
        if self._growth.is_slow:  # Keeping old rows rules out cycles.
            kept = kept | self._previous[descent.active]
        # Rows on a kink have no curvature of their own to settle them, so they come first.
        most_on_kinks = min(most_kept * (1 + self.is_flat), self._largest - new_rows)
        on_kinks = violations.mixed(most_on_kinks, kept & ~is_smooth, self._random)
        room = max(most_kept - int(np.count_nonzero(on_kinks)), new_rows)
        kept = on_kinks | violations.mixed(room, kept & is_smooth, self._random)
        entering = self._entering(descent, violations.count(~kept))
        chosen = kept | violations.worst(entering, ~kept, varied=True)
        if (hard := descent.step.hard) is not None:  # A mean's violation understates its pull.
            chosen |= violations.violated(int(costs.CONSTRAINT_SHARE * new_rows), hard & ~kept)
        return chosen

    def _entering(self, descent: Descent, waiting: int) -> int:
        """How many rows to bring. While many wait, more at a time spare rounds their fixed cost.

        Not where kernel values are stored: there each row that enters in vain takes up room.
        """
        rows, kernels, job = self._growth.new_rows, self._form.kernels, self._job
        stores = any(block.matrix.holds_values for block in kernels)
        if descent.estimate.gap < costs.FAR_FROM_DONE or stores or not kernels:
            return rows
        most = min(costs.MOST_ENTERING * rows, self._largest // 2)
        wanted = min(int(costs.ENTERING_SHARE * waiting), most)
        shape = replace(self._shape, rows=descent.step.size)
        part = job.runner.backend.seconds(costs.part_shape(shape, wanted), job.plan.formulation)
        return max(rows, wanted) if part < costs.round_seconds(shape, wanted) else rows

    def _is_easy(self, descent: Descent, free: Mask) -> bool:
        """Whether a large kernel QP could be solved to the end without a long crawl.

        A long last step or large free multipliers show a nearly singular kernel, and a ν margin
        may yet vanish.
        """
        if not self._form.kernels or self._job.runner.backend.capabilities.first_order:
            return False
        multiplier = typical(np.abs(descent.alpha[descent.active[free]]))
        return (
            self._was_brief
            and multiplier < costs.SMALL_MULTIPLIER * self._job.judge.units.multiplier
            and (descent.error < costs.SURE_MARGIN or bool(self._form.target.any()))
        )

    def _thorough_set(self, violations: Violations, free: Mask, most_kept: int) -> Mask | None:
        """One large set, if small ones would go over the same free rows again and again."""
        new_rows, number = self._growth.new_rows, int(np.count_nonzero(free))
        if number <= most_kept:
            return None
        most, waiting = min(self._largest, costs.THOROUGH_ROWS * new_rows), violations.count(~free)
        more = min(int(costs.THOROUGH_MARGIN * number), waiting) + new_rows
        if len(free) <= min(number + more, most):
            return np.ones(len(free), dtype=bool)
        if number + costs.FREED_SHARE * waiting > most - new_rows:
            return None  # The free rows left out would undo any finer work.
        return free | violations.worst(min(more, most - number), ~free)
