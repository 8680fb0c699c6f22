"""Crammer and Singer's joint model: ``½ Σₘ‖wₘ‖² + C Σᵢ maxₘ([m ≠ yᵢ] − (w_yᵢ − wₘ)·xᵢ)``."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize

from svmqp.modelling.leaves import Points
from svmqp.modelling.problem import Problem
from svmqp.modelling.terms import hinge, squared_norm
from svmqp.modelling.unknowns import Function, Variable
from svmqp.multiclass.labels import Labels
from svmqp.numerics.arrays import Floats, Indices, Mask, Matrix, compacted, dot, take_rows
from svmqp.numerics.limits import require_memory
from svmqp.solving.options import Options
from svmqp.solving.solution import Solution
from svmqp.solving.solve import run

_NEAR = 0.1
_TEMPERATURES = (0.3, 0.05, 0.01)


class CrammerSinger:
    """Each sample meets only the rival classes that come near to setting its loss.

    Most have one at most, and so need no slack variable. Rivals join until no other changes a loss,
    and the last certificate then covers the whole problem.
    """

    def __init__(self, matrix: Matrix, labels: Labels, C: float) -> None:
        rows, count = np.concatenate(labels.members), len(labels.classes)
        require_memory(300.0 * count * matrix.shape[1], "the joint model", 'use multi_class="ovr"')
        self._matrix, self._shape = take_rows(matrix, rows), (count, matrix.shape[1])
        self._codes = np.arange(count).repeat([len(members) for members in labels.members])
        self._own: Mask = self._codes[:, None] == np.arange(count)
        weights = 1.0 if labels.weights is None else labels.weights[rows]
        self._prices = C * labels.factors[self._codes] * weights

    def solve(self, options: Options) -> tuple[Floats, Solution]:
        """A row of weights for each class, and the solution that proves them."""
        losses, met, iterations = self._losses(self._estimate()), self._own.copy(), 0
        met[0, -1] = True  # The problem needs at least one row.
        while True:
            met |= losses >= losses.max(axis=1, keepdims=True) - _NEAR
            solution = run(self._problem(met & ~self._own), replace(options, working_set=False))
            losses, iterations = self._losses(solution.w), iterations + solution.iterations
            if met[np.arange(len(met)), losses.argmax(axis=1)].all():
                return solution.w.reshape(self._shape), replace(solution, iterations=iterations)

    def _losses(self, weights: Floats) -> Floats:
        """What each sample (down) would lose if a class (across) were its only rival."""
        scores: Floats = self._matrix @ weights.reshape(self._shape).T
        losses: Floats = scores - scores[self._own][:, None] + ~self._own
        return losses

    def _estimate(self) -> Floats:
        """Rough weights, from the loss with its maximum smoothed less and less."""

        def smoothed(weights: Floats, temperature: float) -> tuple[float, Floats]:
            losses = self._losses(weights)
            most = losses.max(axis=1)
            shares = np.exp(((losses - most[:, None]) / temperature).clip(-50.0))
            totals = shares.sum(axis=1)
            loss = dot(self._prices, most + temperature * np.log(totals))
            slopes = (shares / totals[:, None] - self._own) * self._prices[:, None]
            return dot(weights, weights) / 2 + loss, weights + (self._matrix.T @ slopes).T.ravel()

        weights = np.zeros(self._shape[0] * self._shape[1])
        for temperature in _TEMPERATURES:
            settings = {"method": "L-BFGS-B", "jac": True, "options": {"maxiter": 200}}
            weights = minimize(smoothed, weights, (temperature,), **settings).x
        return weights

    def _problem(self, rivals: Mask) -> Problem:
        samples, classes = rivals.nonzero()
        differences = self._placed(samples, self._codes[samples]) - self._placed(samples, classes)
        f = Function(intercept="none")
        lead = f(Points(compacted(differences), None))
        alone = rivals.sum(axis=1)[samples] == 1
        objective = 0.5 * squared_norm(f) + hinge(lead, weights=self._prices[samples] * alone)
        if alone.all():
            return Problem(objective)
        contested, position = np.unique(samples[~alone], return_inverse=True)
        slack = Variable(len(contested), name="ξ")
        limits = [lead[~alone] + slack[position] >= 1, slack >= 0]
        return Problem(objective + self._prices[contested] @ slack, limits)

    def _placed(self, samples: Indices, classes: Indices) -> Matrix:
        """Each sample's features in the columns of a class's weights."""
        count, width = self._shape
        rows = sp.csr_array(take_rows(self._matrix, samples))
        columns = rows.indices + width * classes.repeat(np.diff(rows.indptr))
        return sp.csr_array((rows.data, columns, rows.indptr), (len(samples), count * width))
