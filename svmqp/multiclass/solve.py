"""More than two classes: one-vs-one or one-vs-rest over any binary family."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.errors import InfeasibleError, InputError, SvmqpError
from svmqp.kernels.definitions import RBF, Linear, Polynomial, Precomputed
from svmqp.modelling.voting import MulticlassPredictor
from svmqp.multiclass.problem import MulticlassProblem, Task
from svmqp.numerics.arrays import Floats, Indices, take_rows
from svmqp.numerics.limits import COMPILE_FROM, require_memory
from svmqp.numerics.threads import run_in_slices
from svmqp.proof.certificate import Certificate
from svmqp.solving.backend import Backend
from svmqp.solving.options import Options
from svmqp.solving.registry import DEFAULT_BACKEND, get_backend
from svmqp.solving.solution import Solution, Status
from svmqp.solving.solve import warn_unless_optimal

__all__ = [
    "MulticlassProblem",
    "MulticlassSolution",
    "joint_certificate",
    "run_multiclass",
    "solve_multiclass",
    "without_data",
]

Progress = Callable[[int, int], None]

_ALWAYS_WEIGHTS = 1 << 24
_LARGEST_THREADED_PAIR = 4000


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
    collected, lock = _Collector(problem), threading.Lock()
    solutions: dict[int, Solution] = {}
    errors: dict[int, SvmqpError] = {}

    def run_model(model: int, _: int) -> None:
        with lock:
            if any(failed < model for failed in errors):
                return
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
            with lock:  # The first model's error is the one raised, however threads are timed.
                errors[model] = type(error)(f"{task.name}: {error}")
            return
        with lock:
            collected.add(model, task, solution)
            solutions[model] = without_data(solution, as_start=starts is not None)
            if progress is not None:
                progress(len(solutions), total)

    if _suits_threads(problem, options):
        run_in_slices(run_model, total, 1)
    else:
        for model in range(total):
            run_model(model, model + 1)
    if errors:
        raise errors[min(errors)]
    return collected.solution(tuple(solutions[model] for model in range(total)))


def _suits_threads(problem: MulticlassProblem, options: Options) -> bool:
    """Whether most pairs run in compiled code, yet all are too small to fill the cores alone."""
    sizes = sorted(map(len, problem.labels.members))
    return (
        isinstance(problem.kernel, RBF | Polynomial)
        and problem.by_pairs
        and options.backend.name == DEFAULT_BACKEND
        and not options.verbose
        and 2 * sizes[len(sizes) // 2] > COMPILE_FROM
        and sizes[-1] + sizes[-2] <= _LARGEST_THREADED_PAIR
    )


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
        negative, positive = task.negative, task.positive
        slots = positive if negative is None else np.where(task.signs > 0, negative, positive - 1)
        self._dual[slots, task.rows] = task.signs * solution.alpha
        self._intercepts[model] = solution.b
        if self._weights is not None:
            self._weights[model] = solution.w

    def solution(self, solutions: tuple[Solution, ...]) -> MulticlassSolution:
        problem, used = self._problem, np.count_nonzero(self._dual, axis=0) > 0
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
