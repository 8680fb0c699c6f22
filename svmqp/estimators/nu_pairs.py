"""One-vs-one ν-classification, where a pair's answer can be a constant."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from svmqp.errors import NoMarginError
from svmqp.modelling.families import nu_classification, regression
from svmqp.modelling.targets import class_totals
from svmqp.multiclass.problem import MulticlassProblem, Task
from svmqp.numerics.arrays import Floats
from svmqp.solving.options import Options
from svmqp.solving.solution import Solution
from svmqp.solving.solve import run


class NuPairs(MulticlassProblem):
    """ν is never changed. Two kinds of pair have no boundary, and get a constant with a warning.

    Where class weights leave one class under ν/2 of the weight, the objective falls without end as
    f/ρ tends to the other's sign. Where two classes overlap too much for ν, f = 0. It stays an
    error if ν is infeasible without class weights, or if no pair has a margin.
    """

    def __init__(self, nu: float, X: Any, y: Any, **arguments: Any) -> None:
        super().__init__(partial(nu_classification, nu=nu), X, y, **arguments)
        self._nu = nu
        self._without_margin: set[str] = set()

    def run(self, task: Task, options: Options, start: Solution | None) -> Solution:
        totals = class_totals(task.signs, task.weights)
        own = None if self.labels.weights is None else self.labels.weights[task.rows]
        most = _largest_nu(totals)
        if most * (1 + 1e-14) < self._nu <= _largest_nu(class_totals(task.signs, own)):
            reason = (
                f"class_weight leaves one class too little weight for nu={self._nu:g}, so the "
                f"other always wins; a boundary needs nu of at most {most:.3g}"
            )
            return self._constant(task, np.sign(totals[1] - totals[0]), options, reason)
        try:
            return super().run(task, options, start)
        except NoMarginError as error:
            self._without_margin.add(task.name)
            if len(self._without_margin) == len(self.sides):
                raise
            return self._constant(task, 0.0, options, str(error))

    def _constant(self, task: Task, value: float, options: Options, reason: str) -> Solution:
        warnings.warn(f"{task.name}: {reason}", stacklevel=7)
        targets = np.full(len(task.rows), value)
        return run(regression(self.points_of(task), targets, kernel=self.kernel), options)


def _largest_nu(totals: Floats) -> float:
    return float(2 * totals.min() / totals.sum())
