"""Solve the members of a batch one by one, as ordinary problems."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from svmqp.batch.members import Batch, Fits, Member, Subset
from svmqp.errors import InfeasibleError, InputError
from svmqp.kernels.checks import CHECKED_WHOLE
from svmqp.kernels.definitions import Precomputed
from svmqp.kernels.matrices import GramCache
from svmqp.modelling.leaves import Points
from svmqp.modelling.problem import Problem
from svmqp.numerics.arrays import take_rows
from svmqp.solving.options import Options
from svmqp.solving.solution import Solution
from svmqp.solving.solve import run


class SeparateSolver:
    """Solves members of one subset, which share its data, kernel values and solutions."""

    def __init__(self, batch: Batch, subset: Subset, options: Options, deadline: float) -> None:
        self._batch, self._subset, self._options, self._deadline = batch, subset, options, deadline
        self._points = points_of(batch, subset)
        self._kernel, self._cache = batch.kernel, GramCache(batch.variants * len(batch.families))
        if len(batch.sizes) > 1 and not (
            batch.kernel.is_linear or isinstance(batch.kernel, Precomputed)
        ):
            gram = batch.shared_matrix.subset(subset.rows)
            if batch.kernel.trusted or gram.size > CHECKED_WHOLE:
                self._cache.matrix(gram)
            else:  # Checking each problem would compute all the values again.
                self._kernel = Precomputed()
                self._points = Points(gram.block(np.arange(gram.size)), None)

    def solve(self, member: Member, fits: Fits) -> None:
        """Solve one member, and enter its model or its error in ``fits``."""
        try:
            solution = self._run(*member, self._start(*member, fits))
        except (InputError, InfeasibleError) as error:
            fits.separate[member] = error
            fits.coefficients[member] = fits.values[member] = fits.intercepts[member] = 0.0
        else:
            self._record(*member, solution, fits)

    def _start(self, variant: int, family: int, fits: Fits) -> Solution | None:
        subset = self._subset
        parent = (0, family) if variant and self._batch.from_first else (variant, family - 1)
        earlier = fits.separate.get(parent)
        if isinstance(earlier, Solution):
            return earlier
        return subset.starts[variant] if variant < len(subset.starts) else None

    def _run(self, variant: int, family: int, start: Solution | None) -> Solution:
        subset, options = self._subset, self._options
        targets = () if subset.y is None else (subset.y[variant],)
        weights = None if (subset.weights[variant] == 1).all() else subset.weights[variant]
        build = self._batch.families[family]
        problem = build(self._points, *targets, kernel=self._kernel, sample_weight=weights)
        if options.time_limit is not None:
            options = replace(options, time_limit=max(self._deadline - time.perf_counter(), 1e-6))
        return run_from(problem, options, start, self._cache)

    def _record(self, variant: int, family: int, solution: Solution, fits: Fits) -> None:
        assert solution.predictor is not None
        subset, at = self._subset, (variant, family)
        signed = solution.predictor.output != "values" and subset.y is not None
        fits.separate[at], fits.intercepts[at] = solution, solution.b
        fits.coefficients[at] = subset.y[variant] * solution.alpha if signed else solution.alpha
        if self._batch.with_values:
            fits.values[at] = solution.predictor.function.values(self._points.matrix)


def points_of(batch: Batch, subset: Subset) -> Points:
    """The data of a subset, which is not copied if it is all the rows in their order."""
    matrix, rows = batch.points.matrix, subset.rows
    if len(rows) < len(batch.points) or (np.diff(rows) < 0).any():
        matrix = take_rows(matrix, rows)
        matrix = matrix[:, rows] if isinstance(batch.kernel, Precomputed) else matrix
    return Points(matrix, None)


def run_from(
    problem: Problem, options: Options, start: Solution | None, cache: GramCache | None = None
) -> Solution:
    """``run``, from an earlier solution only if its rows fit the problem."""
    if start is not None:
        with suppress(InputError):  # Any other cause is raised again below.
            return run(problem, options, start, cache)
    return run(problem, options, None, cache)
