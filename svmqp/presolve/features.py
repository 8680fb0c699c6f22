"""Take the constant part out of a kernel that is nearly constant."""

from dataclasses import replace

import numpy as np

from svmqp.numerics.arrays import dense
from svmqp.presolve.chain import Step
from svmqp.rows.design import Columns, Design
from svmqp.rows.form import Point, RowForm


class CentreFeatures(Step):
    """Each kernel as its factor, less the part of that which the intercepts can stand in for.

    A solver then sees the kernel's variation, where it would otherwise see a matrix of ones.
    """

    name = "centre the kernel's features"

    def __init__(self, form: RowForm) -> None:
        super().__init__(form)
        self._explicit = explicit = form.with_explicit_features()
        self._count = count = len(explicit.cost) - len(form.cost)
        features, columns = explicit.design.split(count)[0].matrix, dense(form.equality_columns)
        self._means = np.linalg.lstsq(columns, features)[0]
        centred, cost = features - columns @ self._means, explicit.cost.copy()
        cost[:count] -= form.cost[form.penalised :] @ self._means
        design = Design([Columns(centred), *form.design.groups], form.size)
        self.form = replace(explicit, design=design, cost=cost)

    def apply(self, point: Point) -> Point:
        weights, x = self._explicit.weights_for(point.alpha)[: self._count], point.x.copy()
        x[self.source.penalised :] += self._means @ weights
        return Point(point.alpha, np.concatenate([weights, x]))

    def undo(self, point: Point) -> Point:
        weights, x = point.x[: self._count], point.x[self._count :].copy()
        x[self.source.penalised :] -= self._means @ weights
        return Point(point.alpha, x)
