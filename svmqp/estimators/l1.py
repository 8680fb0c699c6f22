"""L1-penalised classification, solved on the few features that can matter."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svmqp.batch.separate import points_of
from svmqp.modelling.families import classification
from svmqp.modelling.leaves import Points
from svmqp.modelling.problem import Problem
from svmqp.modelling.terms import absolute
from svmqp.multiclass.problem import MulticlassProblem
from svmqp.numerics.arrays import Floats, Indices, Matrix, column_squares, compacted, times
from svmqp.solving.options import Options
from svmqp.solving.solution import Solution
from svmqp.solving.solve import run

_BATCH = 200
_ROUNDS_THAT_DROP = 20  # After these the set only grows, so the search ends.
_ROUNDING = 1e-11


class L1Problems(MulticlassProblem):
    """Minimise ``‖w‖₁ + C Σ loss(yᵢ w·xᵢ)`` for each class against the rest.

    A feature's weight is zero while the multipliers pull on it with a force of at most 1. Features
    join until that holds for all the others, so the last certificate covers the whole problem.
    """

    def __init__(self, C: float, loss: str, X: Any, y: Any, **arguments: Any) -> None:
        super().__init__(partial(_l1_classification, C=C, loss=loss), X, y, **arguments)

    def solve(self, options: Options) -> list[Solution]:
        """A solution for each model."""
        batch = self.batch()
        subset = batch.subset(0)
        matrix, options = points_of(batch, subset).matrix, replace(options, working_set=False)
        variants = zip(subset.y, subset.weights, strict=True)
        return [self._run(matrix, signs, weights, options) for signs, weights in variants]

    def _run(self, matrix: Matrix, signs: Floats, shares: Floats, options: Options) -> Solution:
        pull = np.abs(times(matrix.T, signs * shares))
        features, iterations, rounds = np.sort(_strongest(pull, _BATCH)), 0, 0
        while True:
            some = Points(compacted(matrix[:, features]), None)
            solution = run(self.family(some, signs, sample_weight=shares), options)
            iterations, rounds = iterations + solution.iterations, rounds + 1
            pull = np.abs(times(matrix.T, signs * solution.alpha))
            kept = features[(pull[features] > 0.9) | (rounds > _ROUNDS_THAT_DROP)]
            pull[features] = 0.0
            if not (wanted := int((pull > 1 + _ROUNDING).sum())):
                break
            features = np.union1d(kept, _strongest(pull, min(wanted, max(_BATCH, len(kept) // 2))))
        effects = np.abs(solution.w) * np.sqrt(column_squares(some.matrix) / len(some))
        weights = np.zeros(matrix.shape[1])
        weights[features] = np.where(effects > _ROUNDING, solution.w, 0.0)
        assert solution.predictor is not None
        function = replace(solution.predictor.function, coefficients=weights)
        predictor = replace(solution.predictor, function=function)
        return replace(solution, predictor=predictor, iterations=iterations, unknowns=None)


def _l1_classification(X: Any, y: Any, C: float, **arguments: Any) -> Problem:
    task = classification(X, y, intercept="none", **arguments).task
    assert task is not None and task.per_C is not None
    return Problem(C * task.per_C + absolute(task.function.w))


def _strongest(pull: Floats, count: int) -> Indices:
    return np.argsort(-pull, kind="stable")[:count]
