"""Row and column generation: the backend sees the unknowns and rows that can matter.

Unknowns with a kink at zero, as under an L1 norm, are held there until the multipliers pull them
out. Of the rows that share a slack variable, as in ``row_max``, only those near the largest are
kept, and a group with one such row is a linear term. Each answer prices what was left out.
"""

from dataclasses import replace

import numpy as np

from svmqp.errors import InfeasibleError
from svmqp.presolve.restriction import Restriction
from svmqp.proof.multipliers import make_feasible
from svmqp.proof.polish import snapped_point
from svmqp.proof.zeros import with_exact_zeros
from svmqp.rows.form import Point
from svmqp.solving import costs
from svmqp.solving.attempts import Reply, Request, Role, ask_backend
from svmqp.solving.judge import Judge, Judged
from svmqp.solving.strategies.job import Job
from svmqp.solving.strategies.pricing import ColumnPricing, RowPricing, WorkingSet
from svmqp.solving.strategies.rounds import Growth, Rounds


class Generation(Rounds):
    """Each round solves one restricted problem: roughly while much is missing, then to the end."""

    holds_bounds = False

    def __init__(self, job: Job) -> None:
        form, units = job.judge.form, job.judge.units
        most = max(form.size, form.design.width)
        super().__init__(job, Growth(min(job.plan.rows, most), most, costs.GENERATION_IDLE_ROUNDS))
        self._rows = RowPricing(form)
        self._columns = ColumnPricing(form, units, ~self._rows.slacks)
        self._start, self._error = job.start, 1.0
        self._latest, self._residual = job.start or form.origin(), form.target

    def first_point(self) -> Point:
        """The warm start, or the zero model with the slopes of its losses."""
        form, units = self.form, self.units
        if self._start is not None:
            self._residual = form.target - form.design.times(self._start.x)
            self._rows.note(snapped_point(form, units, self._start, self._residual).alpha)
            return self._start
        if self.job.plan.is_guided and (guide := self._guide()) is not None:
            self._latest = guide
            return guide
        slopes = form.best_multipliers(form.target)
        if form.hard is not None:
            slopes[form.hard] = units.multiplier * np.sign(form.target[form.hard])
        alpha = self._rows.at_rest(slopes.clip(form.lower, form.upper))
        if self._columns.optional.any():  # Or the intercept's share would hide the features'.
            rest = Restriction(form, np.ones(form.size, bool), ~self._columns.optional, 0 * alpha)
            some = make_feasible(
                rest.form, alpha[rest.rows], units.multiplier, self.budget.time_left
            )
            alpha[rest.rows] = some[0]
        self._latest = Point(alpha, self._latest.x)
        return self._latest

    def _guide(self) -> Point | None:
        """A rough answer to the whole problem, with a quadratic zone at the kink of each loss."""
        form, units = self.form, self.units
        spans = form.upper - form.lower
        spans[(spans == 0) | (form.curvature > 0)] = np.inf
        if form.separable is not None:
            spans[form.separable.rows] = np.inf
        point = None
        for width in costs.GUIDE_WIDTHS:
            if self.budget.exhausted():
                break
            smooth = replace(form, curvature=form.curvature + width * units.residual / spans)
            request = Request("slack", costs.GUIDE_TOL, Role.STEP, point, polish=False)
            if reply := ask_backend(Judge.of(smooth, units, self.budget), self.job.runner, request):
                point = reply.point
        return point

    def advance(self, point: Point, judged: Judged | None) -> Judged | None:
        # The judge scales multipliers down until they are feasible, so prices come from the answer.
        chosen, tight = self._choose(), costs.PART_TOL * self.tol
        part = Restriction(self.form, chosen.rows, chosen.columns, chosen.held)
        rough = costs.GENERATION_STEP * min(self._error, chosen.missing)
        tol = tight if chosen.missing < costs.NEARLY_COMPLETE else max(rough, tight)
        judge = Judge.of(part.form, part.units(self.units), self.budget)
        reply = self._ask(part, judge, tol, is_last=tol == tight)
        if reply is None or reply.judged is None:
            return None
        found = self.job.judge(self._completed(part.undo(reply.point)))
        if reply.error > costs.INFORMATIVE_ERROR:  # It says nothing of what is missing.
            self.growth.grow()
            return found
        alpha, x = reply.point
        if tol > tight:  # The judge leaves a rough answer its small weights, where they still help.
            x = with_exact_zeros(part.form, judge.units, reply.point)
        self._latest, self._residual = part.undo(Point(alpha, x)), found.residual
        self._rows.note(part.undo(judge.snapped(reply.judged)).alpha)
        self._start = self._latest
        self.is_near, self._error = reply.is_near, min(found.error, 1.0)
        self.growth.note(found.error, reply.error <= tol)
        if tol == tight and reply.error > self.tol and not self._choose().missing:
            self.is_hopeless = True  # Nothing that was left out is to blame.
        return found

    def _choose(self) -> WorkingSet:
        count = self.growth.new_rows
        is_linear = bool(self._columns.optional[self.form.penalised :].any())
        rows = self._rows.choose(self._residual, count, may_be_unbounded=is_linear)
        columns = self._columns.choose(self._latest, count)
        missing = max(rows.missing, columns.missing)
        return WorkingSet(rows.rows, rows.columns & columns.columns, rows.held, missing)

    def _ask(self, part: Restriction, judge: Judge, tol: float, *, is_last: bool) -> Reply | None:
        start = None if self._start is None else part.apply(self._start)
        request = Request(self.job.plan.formulation, tol, Role.PART, start, polish=is_last)
        try:
            return ask_backend(judge, self.job.runner, request)
        except InfeasibleError:
            if part.form.design.width == self.form.design.width:
                raise
            return None  # The unknowns that were held may yet satisfy the constraints.

    def _completed(self, point: Point) -> Point:
        """The point with multipliers for the rows of the unknowns that were held."""
        if (separable := self.form.separable) is None or not self._columns.optional.any():
            return point
        gradient = separable.gradient(self.form, point.alpha)
        return Point(separable.completed(self.form, point.alpha, gradient), point.x)
