"""More than two classes: one-vs-one or one-vs-rest over any binary family."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.batch.members import Batch, Fits, Subset, without_data
from svmqp.batch.solve import Progress, solve_batch
from svmqp.errors import InputError, SvmqpError
from svmqp.kernels.definitions import Precomputed
from svmqp.modelling.coupling import Sigmoids
from svmqp.modelling.families import regression
from svmqp.modelling.voting import MulticlassPredictor, models_of_classes
from svmqp.multiclass.calibration import FOLDS, fit_sigmoids, held_out_rows
from svmqp.multiclass.problem import MulticlassProblem
from svmqp.numerics.arrays import Floats, Indices, Matrix, dense, take_rows
from svmqp.numerics.limits import require_memory
from svmqp.numerics.threads import one_blas_thread
from svmqp.proof.certificate import Certificate
from svmqp.solving.backend import Backend
from svmqp.solving.options import Options
from svmqp.solving.registry import get_backend
from svmqp.solving.solution import Solution, Status
from svmqp.solving.solve import run, warn_unless_optimal

__all__ = [
    "MulticlassProblem",
    "MulticlassSolution",
    "joint_certificate",
    "linear_weights",
    "run_multiclass",
    "solve_multiclass",
]

_ALWAYS_WEIGHTS = 1 << 24


@dataclass(frozen=True, eq=False)
class MulticlassSolution:
    """Every binary model of a multiclass problem.

    Attributes:
        predictor: All that prediction needs.
        solutions: Each model's status, certificate and timings, without its data or function.
        support: The rows that are a support vector of any model, class by class.
        counts: How many of them each class has.
        dual: Their multipliers times their signs, laid out as the predictor's ``coefficients``.
        sigmoids: What turns the models' values into probabilities, if those were asked for.
    """

    predictor: MulticlassPredictor
    solutions: tuple[Solution, ...]
    support: Indices
    counts: Indices
    dual: Floats
    sigmoids: Sigmoids | None = None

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
    probabilities: bool = False,
    **settings: Any,
) -> MulticlassSolution:
    """Solve every binary problem, calling ``progress(done, total)`` after each.

    With ``probabilities``, each pair of classes is also cross-validated, to fit its sigmoid. The
    other arguments are those of ``solve``. ``time_limit`` counts for the whole call, and
    ``max_iter`` for each model.
    """
    checked = Options(get_backend(backend), formulation, backend_options=options or {}, **settings)
    solution = run_multiclass(problem, checked, progress=progress, probabilities=probabilities)
    worst = solution.worst
    warn_unless_optimal(worst.status, worst.backend, worst.certificate.error, checked.tol)
    return solution


def run_multiclass(
    problem: MulticlassProblem,
    options: Options,
    starts: Sequence[Solution] | None = None,
    progress: Progress | None = None,
    *,
    probabilities: bool = False,
) -> MulticlassSolution:
    """``solve_multiclass`` on checked options, without warnings.

    Given ``starts``, even none, the ``solutions`` keep enough to be the ``starts`` of a later run.
    """
    usable = starts if starts and len(starts) == len(problem.sides) else ()
    batch = _with_folds(problem, usable) if probabilities else problem.batch(usable)
    collector = _Collector(problem, keep_starts=starts is not None, probabilities=probabilities)
    solve_batch(batch, options, collector.add, progress)
    if collector.errors:
        for model, value in problem.constants_for(collector.errors).items():
            collector.add_constant(model, value, options)
    return collector.solution()


def _with_folds(problem: MulticlassProblem, starts: Sequence[Solution]) -> Batch:
    """Each pair on all of its rows, and then without each fold."""
    if not problem.by_pairs:
        raise InputError('probabilities need the strategy "ovo"')
    labels = problem.labels
    weights = labels.row_weights() * (held_out_rows(labels) != np.arange(-1, FOLDS)[:, None])
    batch = problem.variants([problem.family], weights, labels.factors[None], starts)
    return replace(batch, from_first=True, with_values=True)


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

    def __init__(
        self, problem: MulticlassProblem, *, keep_starts: bool, probabilities: bool
    ) -> None:
        self.errors: dict[int, SvmqpError] = {}
        self._solutions: dict[int, Solution] = {}
        self._keep_starts = keep_starts
        self._problem, matrix = problem, problem.points.matrix
        models, classes = len(problem.sides), len(problem.labels.classes)
        self._intercepts = np.empty(models)
        shape = (classes - problem.by_pairs, len(problem.points))
        require_memory(8.0 * shape[0] * shape[1], f"a model of {classes:,} classes")
        self._dual = np.zeros(shape)
        self._held_out = np.zeros(shape) if probabilities else None
        self._weights: dict[int, Floats] = {}  # Of the models that had an ordinary solve.
        # Many pairs on wide sparse data are smaller as support vectors than as weights.
        is_small = models * matrix.shape[1] <= max(_ALWAYS_WEIGHTS, matrix.size)
        self._as_weights = problem.kernel.is_linear and (is_small or models <= classes)
        if self._as_weights:
            require_memory(16.0 * models * matrix.shape[1], f"the weights of {models:,} models")

    def add(self, number: int, subset: Subset, fits: Fits) -> None:
        """Take one pair of classes, or all the models of one-vs-rest."""
        if not self._problem.by_pairs:
            for model in range(len(self._problem.sides)):
                self._add_model(model, model, subset.rows, fits, model)
            return
        negative, positive = self._problem.sides[number]
        assert negative is not None
        slots = np.where(subset.y[0] > 0, negative, positive - 1)
        self._add_model(number, slots, subset.rows, fits, 0)
        if self._held_out is not None:
            values = fits.values[:, 0].copy()
            # A fold has no model if it lacks a class, or puts ν out of reach. The whole one serves.
            values[[fold for fold, _ in fits.errors()]] = values[0]
            self._held_out[slots, subset.rows] = (values * (subset.weights == 0)).sum(axis=0)

    def _add_model(self, model: int, slots: Any, rows: Indices, fits: Fits, variant: int) -> None:
        outcome = fits.outcome(variant)
        if isinstance(outcome, SvmqpError):
            self.errors[model] = outcome
            return
        self._dual[slots, rows] = fits.coefficients[variant, 0]
        self._intercepts[model] = fits.intercepts[variant, 0]
        self._solutions[model] = without_data(outcome, as_start=self._keep_starts)
        if self._as_weights and outcome.predictor is not None:
            self._weights[model] = outcome.w

    def add_constant(self, model: int, value: float, options: Options) -> None:
        """Let a constant stand in for a model, with the report of a problem that it solves."""
        solution = run(regression([[0.0]], [value]), options)
        self._intercepts[model] = value
        self._solutions[model] = without_data(solution, as_start=self._keep_starts)

    def solution(self) -> MulticlassSolution:
        """The whole model."""
        problem, used = self._problem, np.count_nonzero(self._dual, axis=0) > 0
        groups = [members[used[members]] for members in problem.labels.members]
        support, counts = np.concatenate(groups), np.array([len(group) for group in groups])
        dual, matrix = self._dual.take(support, axis=1), problem.points.matrix
        expansion: dict[str, Any] = {
            "coefficients": dual,
            "counts": counts if problem.by_pairs else None,
        }
        if self._as_weights:
            expansion = {"coefficients": self._all_weights(support, **expansion)}
        elif isinstance(problem.kernel, Precomputed):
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
        solutions = tuple(self._solutions[model] for model in range(len(problem.sides)))
        sigmoids = None if self._held_out is None else fit_sigmoids(problem.labels, self._held_out)
        return MulticlassSolution(predictor, solutions, support, counts, dual, sigmoids)

    def _all_weights(
        self, support: Indices, coefficients: Floats, counts: Indices | None
    ) -> Floats:
        matrix, models = self._problem.points.matrix, len(self._problem.sides)
        if len(self._weights) == models:
            return np.array([self._weights[model] for model in range(models)])
        if len(self._dual) == models:  # A line of multipliers is a whole model.
            with one_blas_thread:  # So thin a product is all barriers.
                weights = (matrix.T @ self._dual.T).T
        else:
            weights = dense(linear_weights(coefficients, counts, take_rows(matrix, support)))
        for model, own in self._weights.items():
            weights[model] = own
        return np.ascontiguousarray(weights)


def linear_weights(coefficients: Floats, counts: Indices | None, points: Matrix) -> Matrix:
    """Each model's weights, from the fields of a predictor that keeps support vectors."""
    if counts is None:
        return coefficients @ points
    models = models_of_classes(len(counts)).repeat(counts, axis=0).T
    slots, vectors = coefficients.nonzero()
    entries = coefficients[slots, vectors], (models[slots, vectors], vectors)
    return sp.csr_array(entries, (math.comb(len(counts), 2), points.shape[0])) @ points
