"""The blocks of a problem on Dask data. Each task lowers its own block to rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.modelling.leaves import Points
from svmqp.modelling.lowering import Lowered
from svmqp.modelling.problem import Problem
from svmqp.modelling.stream import Batch, Coding, Reader, Survey
from svmqp.modelling.streamed import LossOfRows, StreamedProblem
from svmqp.modelling.terms import squared_norm
from svmqp.modelling.unknowns import Function
from svmqp.numerics.arrays import Floats, Indices, compacted
from svmqp.presolve.standard import presolve
from svmqp.rows.design import Columns, Design
from svmqp.rows.form import RowForm
from svmqp.solving import costs
from svmqp.solving.strategies.screening.blocks import NO_BLOCK, Blocks, Result, Rows, Sample
from svmqp.solving.strategies.screening.passes import Block, Model
from svmqp.solving.strategies.screening.rounds import Certified


@dataclass(frozen=True, eq=False)
class _Lowering:
    """Turns a block of data into rows in the whole problem's unknowns.

    The weights, measured from ``centre``, and the intercept come first among those.
    """

    read: Reader
    coding: Coding | None
    loss: LossOfRows
    C: float
    intercept: str
    centre: Floats | None
    penalty: Floats

    def batch(self, *data: Any) -> Batch | None:
        batch = self.read(*data)
        return batch if batch is None or self.coding is None else self.coding.encode(batch)

    def lowered(self, batch: Batch) -> tuple[Lowered, RowForm]:
        f, points = Function(intercept=self.intercept), batch.points.seen_from(self.centre)
        loss = self.loss(f, Points(points.matrix, None), batch.y, batch.weights)
        lowered = Problem(0.5 * squared_norm(f) + self.C * loss).lower(simplify=False)
        form, groups = lowered.form, list(lowered.form.design.groups)
        if others := len(self.penalty) - len(form.penalty):  # Only constraints use those.
            groups.append(Columns(compacted(sp.csr_array((form.size, others)))))
        design, cost = Design(groups, form.size), np.zeros(len(self.penalty))
        return lowered, replace(form, design=design, penalty=self.penalty, cost=cost)


@dataclass(eq=False)
class StreamedBlocks(Blocks):
    """A streamed problem, after the pass that checks and samples it.

    Attributes:
        small, lowered: The problem on a few rows, which has the unknowns and the constraints.
        rows: How many rows a pass copies at first.
    """

    problem: StreamedProblem
    small: Problem
    lowered: Lowered
    rows: int
    _lowering: _Lowering
    _sizes: list[int]
    _client: Any

    @classmethod
    def of(cls, problem: StreamedProblem, survey: Survey, client: Any) -> "StreamedBlocks":
        """Measure the problem on the sample of its survey."""
        stream, space = problem.stream, problem.f.space
        coding = None if problem.coding is None else problem.coding(survey)
        drawn = survey.sample if coding is None else coding.encode(survey.sample)
        few = drawn.take(_typical_rows(survey.counts, drawn.weights))
        small = problem.on_rows(*few, classes=coding and coding.classes)
        form = (lowered := small.lower()).form
        centre = lowered.functions(form.origin())[space].centre
        lowering = _Lowering(
            stream.read, coding, problem.loss, problem.C, space.intercept, centre, form.penalty
        )

        sampled = lowering.lowered(drawn)[1]
        counts = np.resize(survey.counts[drawn.weights > 0], sampled.size)  # Once for each wall.
        walls = sampled.size // int(np.count_nonzero(drawn.weights))
        constraints = np.arange(walls * len(few.y), form.size)
        pinned = Rows(form.take(constraints), np.full(len(constraints), NO_BLOCK), constraints)
        units = presolve(form).original_units.take(constraints)
        rows = costs.screened_rows(walls * sum(survey.sizes), space.features, drawn.row_bytes)
        return cls(
            stream.blocks.count,
            pinned,
            Sample(sampled, counts),
            units,
            costs.most_screened_rows(drawn.row_bytes),
            problem,
            small,
            lowered,
            rows,
            lowering,
            survey.sizes,
            client,
        )

    def visit(
        self,
        task: Callable[[RowForm, int, Any], Result],
        arguments: Sequence[Any],
        merge: Callable[[Sequence[Result]], Result],
    ) -> Result:
        on_data = partial(_on_rows, self._lowering, task)
        found = self.problem.stream.blocks.reduce(on_data, arguments, merge, self._client)
        assert found is not None  # The survey found rows.
        return found

    def multipliers(self, found: Certified) -> Any:
        """One multiplier a sample, as a lazy array."""
        proof, held, model, _ = found
        own = (held.by_block(values, self.count) for values in (held.place, proof.point.alpha))
        task, arguments = partial(_multipliers, self._lowering, model), zip(*own, strict=True)
        return self.problem.stream.blocks.lazy_vector(task, list(arguments), self._sizes)


def _typical_rows(counts: Floats, weights: Floats) -> Indices:
    """Rows of the sample that are spread evenly over the data, however they were drawn."""
    ends = np.where(weights > 0, counts, 0.0).cumsum()
    middles = (np.arange(costs.TYPICAL_ROWS) + 0.5) / costs.TYPICAL_ROWS
    return np.asarray(ends.searchsorted(middles * ends[-1]))


def _on_rows(
    lowering: _Lowering,
    task: Callable[[RowForm, int, Any], Result],
    number: int,
    argument: Any,
    *data: Any,
) -> Result | None:
    if (batch := lowering.batch(*data)) is None or not batch.weights.any():
        return None
    return task(lowering.lowered(batch)[1], number, argument)


def _multipliers(
    lowering: _Lowering, model: Model, number: int, held: tuple[Indices, Floats], *data: Any
) -> Floats:
    if (batch := lowering.batch(*data)) is None or not batch.weights.any():
        return np.zeros(data[0].shape[0])
    lowered, form = lowering.lowered(batch)
    alpha = Block(form).multipliers(model)
    alpha[held[0]] = held[1]
    return next(iter(lowered.multipliers(alpha).values()))
