"""A ready-made linear problem whose data is a Dask array or frame."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from svmqp.errors import InputError
from svmqp.modelling.expressions import Constraint
from svmqp.modelling.leaves import Points
from svmqp.modelling.objective import Objective
from svmqp.modelling.problem import Problem, Task
from svmqp.modelling.stream import Coding, Stream, Survey
from svmqp.modelling.terms import squared_norm
from svmqp.modelling.unknowns import Function
from svmqp.numerics.arrays import Floats
from svmqp.numerics.lazy import WHAT_STREAMS

LossOfRows = Callable[[Function, Points, Floats, Floats | None], Objective]
"""A family's loss of a function on some points, with their targets or signs and their weights."""


class StreamedProblem(Problem):
    """Minimise ``norm + C · loss`` over rows that only ``solve`` reads, a block at a time.

    Attributes:
        coding: Gives the signs and weights of the labels once they are known; None for regression.
    """

    stream: Stream
    loss: LossOfRows
    C: float
    norm: Objective
    coding: Callable[[Survey], Coding] | None
    task: Task

    @classmethod
    def of(
        cls,
        data: tuple[Any, Any, Any],
        loss: LossOfRows,
        C: float,
        task: Task,
        coding: Callable[[Survey], Coding] | None = None,
    ) -> "StreamedProblem":
        """The problem on ``X``, ``y`` and ``sample_weight``, after the checks that read no rows."""
        f = task.function
        if not f.space.is_linear:
            raise InputError(
                f"a model with the kernel {f.kernel} cannot stream: {WHAT_STREAMS}. Load the data "
                "with .compute(); solve(problem, client=client) then spreads the kernel's products"
            )
        stream, norm = Stream(*data, has_labels=coding is not None), 0.5 * squared_norm(f)
        state = {"stream": stream, "loss": loss, "C": C, "norm": norm, "coding": coding}
        return object.__new__(cls).changed(**state, task=task, constraints=())

    def changed(self, **changes: Any) -> "StreamedProblem":
        """A problem with other attributes, which shares this one's survey of the data."""
        problem = object.__new__(StreamedProblem)
        problem.__setstate__(vars(self) | changes)
        problem._on_header()  # Checks the arguments.
        return problem

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __getattr__(self, name: str) -> NoReturn:
        if name not in ("objective", "structure"):
            raise AttributeError(name)
        raise InputError(
            "a problem on Dask data can be solved, but this needs all its rows at once and cannot "
            "stream. If the data fits in memory, load it yourself with .compute()"
        )

    def __repr__(self) -> str:
        loss = self._on_header().objective.losses[0][1].name
        return (
            f"Problem: linear, {loss} loss, C = {self.C:g}, {len(self.constraints)} constraints, "
            f"on {self.stream.blocks.count:,} Dask blocks of {self.f.space.features:,} features"
        )

    def _repr_latex_(self) -> Any:
        return None

    @property
    def functions(self) -> tuple[Function, ...]:
        return self._on_header().functions

    def subject_to(self, *constraints: Constraint | Iterable[Constraint]) -> "StreamedProblem":
        return self.changed(constraints=self._on_header().subject_to(*constraints).constraints)

    def with_C(self, C: float) -> "StreamedProblem":
        return self.changed(C=C)

    def on_rows(
        self, points: Points, targets: Floats, weights: Floats | None, classes: Any = None
    ) -> Problem:
        """The same problem on some rows that are in memory."""
        per_C = self.loss(self.f, points, targets, weights)
        task = replace(self.task, classes=classes, fixed=self.norm, per_C=per_C)
        return Problem(task.objective(self.C), self.constraints, task=task)

    def _on_header(self) -> Problem:
        return self.on_rows(self.stream.header, np.ones(1), None)
