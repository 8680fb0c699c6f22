"""The blocks of a problem that is all in memory: ranges of rows that stay in cache."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from svmqp.errors import UnboundedError
from svmqp.numerics.arrays import Floats, Indices, times
from svmqp.numerics.sampling import draw
from svmqp.proof.certificate import Proof, Values
from svmqp.rows.aggregation import negated_rows, row_range, unlike_rows
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.solving import costs
from svmqp.solving.budget import Stage
from svmqp.solving.judge import Judged
from svmqp.solving.strategies.job import Job, Outcome
from svmqp.solving.strategies.screening.blocks import Blocks, Result, Rows, Sample
from svmqp.solving.strategies.screening.rounds import Certified, PartSolver, Screening


@dataclass(eq=False)
class RowRanges(Blocks):
    """The rows of ``form`` between each two of ``ends``."""

    are_in_memory = True
    form: RowForm
    ends: Indices

    @classmethod
    def of(cls, form: RowForm, units: Units, rows: int) -> "RowRanges":
        """Divide a problem, and draw a sample of about ``rows`` rows."""
        count = math.ceil(form.size / costs.BLOCK_ROWS)
        ends, unlike = np.arange(count + 1) * form.size // count, unlike_rows(form)
        block = ends.searchsorted(unlike, side="right") - 1
        pinned = form.take(unlike).changed(constant=form.constant)
        classes, drawn, counts = negated_rows(form), [], []
        for number, (start, stop) in enumerate(pairwise(ends)):
            weights = _weights(form, slice(start, stop))
            weights[unlike[block == number] - start] = 0.0
            strata = classes[start:stop].astype(np.intp)
            places, stand_for = draw(weights, strata, rows / count, number)
            drawn.append(start + places)
            counts.append(stand_for)
        sample = Sample(form.take(np.concatenate(drawn)), np.concatenate(counts))
        held = Rows(pinned, block, unlike - ends[block])
        return cls(count, held, sample, units.take(unlike), rows, form, ends)

    def visit(
        self,
        task: Callable[[RowForm, int, Any], Result],
        arguments: Sequence[Any],
        merge: Callable[[Sequence[Result]], Result],
    ) -> Result:
        forms = (row_range(self.form, start, stop) for start, stop in pairwise(self.ends))
        return merge([task(form, at, arguments[at]) for at, form in enumerate(forms)])

    def whole_proof(self, found: Certified) -> Proof:
        """The proof with every row's multiplier and residual."""
        proof, held, model, rows = found
        alpha, residual = map(np.concatenate, zip(*rows, strict=True))
        alpha[self.ends[held.block] + held.place] = proof.point.alpha
        linear = self.form.target - residual
        linear -= times(self.form.equality_columns, model.x[self.form.penalised :])
        values = Values(np.zeros(len(alpha)), linear)
        return replace(proof, point=Point(alpha, model.x), values=values, residual=residual)


def screen_in_memory(job: Job, solve_part: PartSolver) -> Outcome:
    """Screen the rows of the problem as it was written, so that the passes certify just that."""
    presolved, runner = job.judge.presolved, job.runner
    with runner.budget.stage(Stage.SELECT):
        blocks = RowRanges.of(presolved.original, presolved.original_units, job.plan.screened)
        screening = Screening(blocks, runner, solve_part, job.plan.screened)
        found, start = None, job.start and presolved.undo(job.start).x
        with suppress(UnboundedError):  # A sample can be so where the whole problem is not.
            found = screening.solve(start, costs.ROUNDS_IN_MEMORY)
        if found is not None:
            proof = blocks.whole_proof(found)
            point = presolved.apply(proof.point)
            return Outcome(Judged(point, presolved.kept(proof.residual), proof), point)
    if screening.centre is None:
        return Outcome(None, job.start)
    return Outcome(None, presolved.apply(Point(np.zeros(blocks.form.size), screening.centre)))


def _weights(form: RowForm, rows: slice) -> Floats:
    """How much each loss weighs: the range of its slopes, or the curvature if that is endless."""
    span, curvature = form.upper[rows] - form.lower[rows], form.curvature[rows]
    return np.divide(1.0, curvature, out=span, where=(span == np.inf) & (curvature > 0))
