"""The linear band: the backend sees the rows near the margin, and a summary of the others.

Newton steps on smoothed losses say which rows those are. Rows far from their kink are held at
their bound, and act as a linear term. Rows in the quadratic part of their loss add up to a few
squared rows. The backend solves that QP from nothing, so the model is its own.
"""

import math

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, Mask
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.solving import costs
from svmqp.solving.attempts import Request, Role, ask_backend
from svmqp.solving.budget import Stage
from svmqp.solving.judge import Judge, Judged
from svmqp.solving.strategies.job import Job
from svmqp.solving.strategies.margin import locate_margin
from svmqp.solving.strategies.rounds import Growth, Rounds
from svmqp.solving.strategies.selection import Violations
from svmqp.solving.strategies.summary import dual_unknowns, moments, squared_rows, stacked


class Band(Rounds):
    """Each round solves one band, and adds the rows that turned out to belong in it."""

    def __init__(self, job: Job) -> None:
        size = job.judge.form.size
        most = size if size <= costs.LARGEST_BAND else costs.LARGEST_BAND // 2
        super().__init__(job, Growth(job.plan.rows, most, costs.BAND_IDLE_ROUNDS))
        self._chosen = np.zeros(size, dtype=bool)

    def first_point(self) -> Point:
        with self.budget.stage(Stage.MARGIN), np.errstate(all="ignore"):
            rows, out_of_time = self.growth.new_rows, self.budget.out_of_time
            return locate_margin(self.form, self.units, self.job.start, rows, out_of_time)

    def advance(self, point: Point, judged: Judged | None) -> Judged | None:
        if judged is None:
            self._around = point, self.form.target - self.form.design.times(point.x)
        elif self.is_near:  # A poor answer says nothing of the margin.
            self._around = point, judged.residual
        point, residual = self._around
        step = self.form.around(point, residual)
        chosen, summarised = self._choose(step)
        band = _BandProblem(self.form, self.units, point, residual, chosen.nonzero()[0], summarised)
        judge, alpha = Judge.of(band.form, band.units, self.budget), point.alpha[chosen]
        # Zeros are judged against multipliers that are known, since a repair of none can be long.
        zeros = Point(np.pad(alpha, (0, band.form.size - len(alpha))), np.zeros(len(point.x)))
        request = Request(
            self.job.plan.formulation,
            costs.PART_TOL * self.tol,
            Role.PART,
            multiplier=self.units.multiplier_at(alpha) if alpha.any() else None,
            baseline=min(judge(zeros).error, 1.0),
        )
        if (reply := ask_backend(judge, self.job.runner, request)) is None or reply.judged is None:
            return None
        answer, self.is_near = reply.point, reply.is_near
        if reply.is_near and not self.job.runner.options.polish:
            snapped = judge(judge.snapped(reply.judged))  # Or every row would stay free.
            answer = snapped.point if snapped.error <= max(reply.error, request.tol) else answer
        found = self.job.judge(band.undo(answer), keep_bounds=True)
        self.growth.note(found.error, reply.is_near)
        return found

    def _choose(self, step: RowForm) -> tuple[Mask, Indices]:
        """The rows that the backend sees, and those that it sees a summary of."""
        violations, new_rows = Violations(step, self.units), self.growth.new_rows
        is_summarised = violations.free & (step.curvature > 0) & ~self._chosen
        if np.count_nonzero(is_summarised) <= costs.SUMMARISED_ROWS_PER_UNKNOWN * len(step.cost):
            is_summarised[:] = False
        if new_rows >= step.size:
            return np.ones(step.size, dtype=bool), np.zeros(0, dtype=np.intp)
        # Keeping old rows rules out cycles.
        kept = (violations.free | self._chosen) & ~is_summarised
        usual = max(new_rows, costs.BAND_ROWS_PER_UNKNOWN * len(step.cost))
        most_kept = costs.LARGEST_BAND - new_rows
        if not self._chosen.any():  # Many tied rows can usually stay where the search left them.
            most_kept = min(costs.BAND_KEPT_ROWS * usual, most_kept)
        if is_summarised.any():  # A few rows that are near their bound complete the summary.
            new_rows = math.ceil(new_rows * max(np.mean(step.curvature == 0), costs.CURVED_BAND))
        if self.is_near:  # The last answer shows which rows were missing.
            wanted = costs.NEAR_PER_VIOLATOR * violations.count(~kept & ~is_summarised)
            most = min(costs.BAND_GROWTH * self._chosen.sum(), most_kept - np.count_nonzero(kept))
            new_rows = max(new_rows, min(wanted, int(most)))
        if np.count_nonzero(kept) > most_kept:
            kept = violations.worst(most_kept, kept)
        self._chosen = kept | violations.worst(new_rows, ~kept)
        return self._chosen, (is_summarised & ~self._chosen).nonzero()[0]


class _BandProblem:
    """Some ``rows``, a summary of some others, and the rest held at the multipliers of a point."""

    def __init__(
        self,
        form: RowForm,
        units: Units,
        point: Point,
        residual: Floats,
        rows: Indices,
        summarised: Indices,
    ) -> None:
        self._source, self._point, self._rows, self._summarised = form, point, rows, summarised
        held = point.alpha.copy()
        held[rows] = held[summarised] = 0.0
        # The offset only sets what a gap is relative to, so no one row may inflate it.
        constants = form.losses(held, form.target).clip(-units.row_share, units.row_share)
        self.form = form.take(rows).changed(
            cost=form.cost - form.design.transposed_times(held),
            offset=form.offset + float(constants.sum()),
        )
        self.units = units.take(rows)
        if len(summarised):
            self._squares = squared_rows(moments(form, residual, summarised), point.x, form, units)
            self.form = stacked([self.form, self._squares])
            self.units = self.units.with_more_losses(self._squares.size)

    def undo(self, answer: Point) -> Point:
        """The whole problem's point. A summarised row's multiplier follows from its residual."""
        form, alpha = self._source, self._point.alpha.copy()
        if len(self._summarised):
            of_squares = Point(answer.alpha[len(self._rows) :], answer.x)
            x = dual_unknowns(self._squares, of_squares)
            slopes = form.best_multipliers(form.target - form.design.times(x))
            alpha[self._summarised] = slopes[self._summarised]
        alpha[self._rows] = answer.alpha[: len(self._rows)]
        return Point(alpha, answer.x)
