"""A batch of one member, which spares a small ready-made problem its lowering and planning."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from svmqp.batch.members import Batch, Family, Fits, Subset
from svmqp.batch.solve import solve_batch
from svmqp.errors import SvmqpError
from svmqp.kernels.definitions import Kernel, Precomputed
from svmqp.modelling.fitted import FittedFunction, Predictor
from svmqp.modelling.leaves import Points
from svmqp.numerics.arrays import Floats, take_rows, times
from svmqp.solving.options import Options
from svmqp.solving.solution import Solution


def solve_single(
    family: Family,
    points: Points,
    y: Floats | None,
    kernel: Kernel,
    weights: Floats | None,
    options: Options,
    starts: Sequence[Solution] = (),
) -> Solution:
    """Solve a regression or, without ``y``, a one-class problem."""
    weights = np.ones(len(points)) if weights is None else weights
    subset = Subset(np.arange(len(points)), None if y is None else y[None], weights[None], starts)
    found: list[Fits] = []
    batch = Batch.of(points, kernel, [family], subset)
    solve_batch(batch, options, lambda _, __, fits: found.append(fits))
    if isinstance(solution := found[0].outcome(0), SvmqpError):
        raise solution
    if solution.predictor is not None:
        return solution
    function = _function(points, kernel, solution.alpha, float(found[0].intercepts[0, 0]))
    return replace(solution, predictor=Predictor(function, "inliers" if y is None else "values"))


def _function(points: Points, kernel: Kernel, alpha: Floats, intercept: float) -> FittedFunction:
    if isinstance(kernel, Precomputed):
        return FittedFunction(kernel, alpha, intercept)
    if kernel.is_linear:
        return FittedFunction(kernel, times(points.matrix.T, alpha), intercept)
    support = alpha.nonzero()[0]
    vectors = take_rows(points.matrix, support)
    centre = kernel.centre(vectors) if len(support) else None
    return FittedFunction(kernel, alpha[support], intercept, vectors, centre)
