"""A problem with many classes, as binary problems of any family."""

from collections.abc import Callable
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from svmqp.errors import InputError, TooLargeError
from svmqp.kernels.definitions import KernelLike, Linear, Precomputed, as_kernel
from svmqp.kernels.matrices import KernelMatrix
from svmqp.modelling.leaves import Points
from svmqp.modelling.problem import Problem
from svmqp.modelling.voting import Strategy
from svmqp.multiclass.kernels import KnownMatrix, SharedBlocks
from svmqp.multiclass.labels import Labels
from svmqp.numerics.arrays import Floats, Indices, take_rows
from svmqp.numerics.validation import as_choice
from svmqp.solving.options import Options
from svmqp.solving.solution import Solution
from svmqp.solving.solve import KernelMemory, run

Family = Callable[..., Problem]

MAX_MODELS = 500_000
"""One-vs-one on 1,000 classes."""


class Task(NamedTuple):
    """One binary problem: its name, its two classes, and its rows with their sides and weights."""

    name: str
    negative: int | None
    positive: int
    rows: Indices
    signs: Floats
    weights: Floats | None


class MulticlassProblem:
    """A binary problem for each pair of classes (``"ovo"``), or for each class (``"ovr"``).

    ``family(X, y, kernel=, sample_weight=)`` builds one from labels −1 and +1. One-vs-rest applies
    a class's weight only where that class stands alone, as LIBLINEAR does.

    >>> from functools import partial
    >>> import svmqp as sq
    >>> from svmqp.multiclass.solve import solve_multiclass
    >>> problem = MulticlassProblem(partial(sq.classification, C=10), [[0], [2], [4]], list("abc"))
    >>> solve_multiclass(problem).predictor.predict([[1.9], [7]]).tolist()
    ['b', 'c']
    """

    def __init__(
        self,
        family: Family,
        X: Any,
        y: Any,
        *,
        kernel: KernelLike = None,
        strategy: Strategy = "ovo",
        sample_weight: Any = None,
        class_weight: Any = None,
    ) -> None:
        as_choice(strategy, "strategy", ("ovo", "ovr"))
        self.family, self.kernel, self.strategy = family, as_kernel(kernel), strategy
        self.points = Points.of(X, copy=False)
        self.labels = Labels.of(y, len(self.points), sample_weight, class_weight)
        if isinstance(self.kernel, Precomputed) and len(set(shape := self.points.matrix.shape)) > 1:
            raise InputError(f"a precomputed kernel must be square, but X has shape {shape}")
        count = len(self.labels.classes)
        self.by_pairs = strategy == "ovo" or count == 2
        if self.by_pairs and count * (count - 1) // 2 > MAX_MODELS:
            raise TooLargeError(
                f"y has {count:,} classes, and one-vs-one takes at most 1,000; "
                "if y is a quantity, use regression"
            )
        self.sides: list[tuple[int | None, int]] = (
            list(combinations(range(count), 2))
            if self.by_pairs
            else [(None, positive) for positive in range(count)]
        )
        """Each model's negative and positive class; None stands for the rest."""
        self._common: KernelMatrix | None = None
        self._blocks: SharedBlocks | None = None
        data = self.kernel, self.points.matrix, self.labels.members
        computed = not isinstance(self.kernel, Linear | Precomputed)
        if computed and self.by_pairs and SharedBlocks.pay_off(*data):
            self._blocks = SharedBlocks(*data)

    def task(self, model: int) -> Task:
        """The rows of one model."""
        labels, (negative, positive) = self.labels, self.sides[model]
        if negative is not None and len(self.sides) > 1:
            rows = np.concatenate([labels.members[negative], labels.members[positive]])
            signs = np.where(np.arange(len(rows)) < len(labels.members[negative]), -1.0, 1.0)
        else:  # All rows take part, and in their own order the data needs no copy.
            side = np.zeros(len(self.points))
            side[np.concatenate(labels.members)] = -1.0
            side[labels.members[positive]] = 1.0
            signs = side[rows := side.nonzero()[0]]
        weights = None if labels.weights is None else labels.weights[rows]
        factors = 1.0 if negative is None else labels.factors[negative], labels.factors[positive]
        if factors != (1, 1):
            weights = np.where(signs < 0, *factors) * (1.0 if weights is None else weights)
        other = "the rest" if negative is None else f"class {labels.classes[negative]}"
        name = f"class {labels.classes[positive]} against {other}"
        return Task(name, negative, positive, rows, signs, weights)

    def run(self, task: Task, options: Options, start: Solution | None) -> Solution:
        """Build and solve one binary problem, with the kernel values that are already known."""
        kernel, points, gram = self.kernel, self.points_of(task), None
        if self._blocks is not None and task.negative is not None:
            gram = self._blocks.gram(task.negative, task.positive)
            if not kernel.trusted:  # As a precomputed matrix, it is checked.
                kernel, points, gram = Precomputed(), Points(gram, None), None
        problem = self.family(points, task.signs, kernel=kernel, sample_weight=task.weights)
        memory: KernelMemory = {}
        for sample in problem.structure.samples.values():
            if gram is not None:
                memory[sample.matrix] = KnownMatrix(sample.matrix, gram, len(self.points))
            elif not self.by_pairs:
                self._common = self._common or sample.matrix.for_solves(len(self.sides))
                memory[sample.matrix] = self._common
        return run_from(problem, options, start, memory)

    def points_of(self, task: Task) -> Points:
        """The data of some rows."""
        matrix = self.points.matrix
        if len(task.rows) < len(self.points):
            matrix = take_rows(matrix, task.rows)
            matrix = matrix[:, task.rows] if isinstance(self.kernel, Precomputed) else matrix
        return Points(matrix, None)


def run_from(
    problem: Problem, options: Options, start: Solution | None, memory: KernelMemory | None = None
) -> Solution:
    """``run``, from an earlier solution only if its rows fit the problem."""
    if start is not None:
        with suppress(InputError):  # Any other cause is raised again below.
            return run(problem, options, start, memory)
    return run(problem, options, None, memory)
