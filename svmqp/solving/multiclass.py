"""More than two classes: one-vs-one or one-vs-rest over any binary family."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from svmqp.errors import InfeasibleError, InputError, TooLargeError
from svmqp.kernels.definitions import KernelLike, Linear, Precomputed, as_kernel
from svmqp.modelling.leaves import Points
from svmqp.modelling.problem import Problem
from svmqp.numerics.arrays import Floats, Indices, take_rows
from svmqp.numerics.limits import require_memory
from svmqp.numerics.validation import as_choice
from svmqp.proof.certificate import Certificate
from svmqp.solving.backend import Backend
from svmqp.solving.multiclass_labels import Labels
from svmqp.solving.multiclass_predictor import MulticlassPredictor, Strategy
from svmqp.solving.options import Options
from svmqp.solving.registry import get_backend
from svmqp.solving.solution import Solution, Status
from svmqp.solving.solve import run, warn_unless_optimal

Family = Callable[..., Problem]
Progress = Callable[[int, int], None]

MAX_MODELS = 500_000
"""One-vs-one on 1,000 classes."""
_ALWAYS_WEIGHTS = 1 << 24


class Task(NamedTuple):
    """One binary problem: its name in messages, its rows in the data, their sides and weights."""

    name: str
    rows: Indices
    signs: Floats
    weights: Floats | None


class MulticlassProblem:
    """A binary problem for each pair of classes (``"ovo"``), or for each class (``"ovr"``).

    ``family(X, y, kernel=, sample_weight=)`` builds one from labels −1 and +1. One-vs-rest applies
    a class's weight only where that class stands alone, as LIBLINEAR does.

    >>> from functools import partial
    >>> import svmqp as sq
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

    def task(self, model: int) -> Task:
        """The rows of one model."""
        labels, (negative, positive) = self.labels, self.sides[model]
        side = np.zeros(len(self.points), dtype=np.int8)
        for members in labels.members if negative is None else [labels.members[negative]]:
            side[members] = -1
        side[labels.members[positive]] = 1
        rows = side.nonzero()[0]
        signs = side[rows].astype(np.float64)
        weights = None if labels.weights is None else labels.weights[rows]
        factors = 1.0 if negative is None else labels.factors[negative], labels.factors[positive]
        if factors != (1, 1):
            weights = np.where(signs < 0, *factors) * (1.0 if weights is None else weights)
        other = "the rest" if negative is None else f"class {labels.classes[negative]}"
        return Task(f"class {labels.classes[positive]} against {other}", rows, signs, weights)

    def run(self, task: Task, options: Options, start: Solution | None) -> Solution:
        """Build and solve the binary problem on some rows."""
        points = self.points_of(task)
        problem = self.family(points, task.signs, kernel=self.kernel, sample_weight=task.weights)
        return run_from(problem, options, start)

    def points_of(self, task: Task) -> Points:
        """The data of some rows."""
        matrix = self.points.matrix
        if len(task.rows) < len(self.points):
            matrix = take_rows(matrix, task.rows)
            matrix = matrix[:, task.rows] if isinstance(self.kernel, Precomputed) else matrix
        return Points(matrix, None)


@dataclass(frozen=True, eq=False)
class MulticlassSolution:
    """Every binary model of a multiclass problem.

    Attributes:
        predictor: All that prediction needs.
        solutions: Each model's status, certificate and timings, without its data or function.
        support: The rows that are a support vector of any model, class by class.
        counts: How many of them each class has.
        dual: Their multipliers times their signs, laid out as the predictor's ``coefficients``.
    """

    predictor: MulticlassPredictor
    solutions: tuple[Solution, ...]
    support: Indices
    counts: Indices
    dual: Floats

    @property
    def worst(self) -> Solution:
        """The model that is furthest from proved."""
        return max(self.solutions, key=lambda solution: solution.certificate.error)

    @property
    def status(self) -> Status:
        """``"optimal"`` only if every model is."""
        return self.worst.status

    @property
    def certificate(self) -> Certificate:
        """The sum of the models' objectives and bounds, with their worst gap and violation."""
        return joint_certificate(self.solutions)


def solve_multiclass(
    problem: MulticlassProblem,
    backend: str | Backend = "auto",
    formulation: str = "auto",
    *,
    options: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> MulticlassSolution:
    """Solve every binary problem, calling ``progress(done, total)`` after each.

    The other arguments are those of ``solve``. ``time_limit`` counts for the whole call, and
    ``max_iter`` for each model.
    """
    checked = Options(get_backend(backend), formulation, backend_options=options or {}, **settings)
    solution = run_multiclass(problem, checked, progress=progress)
    worst = solution.worst
    warn_unless_optimal(worst.status, worst.backend, worst.certificate.error, checked.tol)
    return solution


def run_multiclass(
    problem: MulticlassProblem,
    options: Options,
    starts: Sequence[Solution] | None = None,
    progress: Progress | None = None,
) -> MulticlassSolution:
    """``solve_multiclass`` on checked options, without warnings.

    Given ``starts``, even none, the ``solutions`` keep enough to be the ``starts`` of a later run.
    """
    began, total = time.perf_counter(), len(problem.sides)
    collected = _Collector(problem)
    solutions = []
    for model in range(total):
        task, own = problem.task(model), options
        if options.time_limit is not None:
            left = options.time_limit - (time.perf_counter() - began)
            own = replace(options, time_limit=max(left, 1e-6))
        start = starts[model] if starts and len(starts) == total else None
        try:
            solution = problem.run(task, own, start)
        except (InputError, InfeasibleError) as error:
            if total == 1:
                raise
            raise type(error)(f"{task.name}: {error}") from None
        collected.add(model, task, solution)
        solutions.append(without_data(solution, as_start=starts is not None))
        if progress is not None:
            progress(model + 1, total)
    return collected.solution(tuple(solutions))


def run_from(problem: Problem, options: Options, start: Solution | None) -> Solution:
    """``run``, from an earlier solution only if its rows fit the problem."""
    if start is not None:
        with suppress(InputError):  # Any other cause is raised again below.
            return run(problem, options, start)
    return run(problem, options)


def without_data(solution: Solution, *, as_start: bool) -> Solution:
    """A solution's report and, if it is to be a warm start, its point; but none of its problem."""
    unknowns = None
    if as_start and solution.unknowns is not None:
        unknowns = replace(solution.unknowns, functions={}, variables={}, multipliers={})
    return replace(solution, predictor=None, unknowns=unknowns)


def joint_certificate(solutions: Sequence[Solution]) -> Certificate:
    """The sum of the objectives and of the bounds, with the worst gap and violation."""
    each = [solution.certificate for solution in solutions]
    return Certificate(
        sum(one.objective for one in each),
        sum(one.bound for one in each),
        max(one.gap for one in each),
        max(one.violation for one in each),
    )


class _Collector:
    """Gathers the models' coefficients as they are solved."""

    def __init__(self, problem: MulticlassProblem) -> None:
        self._problem, matrix = problem, problem.points.matrix
        models, classes = len(problem.sides), len(problem.labels.classes)
        self._intercepts = np.empty(models)
        shape = (classes - problem.by_pairs, len(problem.points))
        require_memory(8.0 * shape[0] * shape[1], f"a model of {classes:,} classes")
        self._dual = np.zeros(shape)
        self._weights = None
        # Many pairs on wide sparse data are smaller as support vectors than as weights.
        as_weights = models * matrix.shape[1] <= max(_ALWAYS_WEIGHTS, matrix.size)
        if isinstance(problem.kernel, Linear) and (as_weights or models <= classes):
            require_memory(8.0 * models * matrix.shape[1], f"the weights of {models:,} models")
            self._weights = np.empty((models, matrix.shape[1]))

    def add(self, model: int, task: Task, solution: Solution) -> None:
        negative, positive = self._problem.sides[model]
        slots = positive if negative is None else np.where(task.signs > 0, negative, positive - 1)
        self._dual[slots, task.rows] = task.signs * solution.alpha
        self._intercepts[model] = solution.b
        if self._weights is not None:
            self._weights[model] = solution.w

    def solution(self, solutions: tuple[Solution, ...]) -> MulticlassSolution:
        problem, used = self._problem, self._dual.any(axis=0)
        groups = [members[used[members]] for members in problem.labels.members]
        support, counts = np.concatenate(groups), np.array([len(group) for group in groups])
        dual, matrix = self._dual.take(support, axis=1), problem.points.matrix
        expansion: dict[str, Any] = {"coefficients": self._weights}
        if self._weights is None:
            expansion = {"coefficients": dual, "counts": counts if problem.by_pairs else None}
            if isinstance(problem.kernel, Precomputed):
                expansion["support"] = support
            else:
                expansion["points"] = take_rows(matrix, support)
        predictor = MulticlassPredictor(
            problem.kernel,
            problem.labels.classes,
            problem.strategy,
            matrix.shape[1],
            self._intercepts,
            columns=problem.points.columns,
            **expansion,
        )
        return MulticlassSolution(predictor, solutions, support, counts, dual)
