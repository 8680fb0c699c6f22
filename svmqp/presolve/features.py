"""Kernels as explicit features: centred if nearly constant, or factored under many rows."""

from dataclasses import replace

import numpy as np

from svmqp.numerics.arrays import dense
from svmqp.presolve.chain import Step
from svmqp.presolve.kernels import with_separate_outputs
from svmqp.rows.design import Columns, Design
from svmqp.rows.features import FeatureDesign, features_of
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units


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


class FactorKernels(Step):
    """Each kernel as a product of its rows and its factor, which makes the problem linear."""

    name, keeps_values = "factor the kernels", False

    def __init__(self, form: RowForm) -> None:
        super().__init__(form)
        form = with_separate_outputs(form)
        features = features_of(form.kernels, [np.zeros(len(b.points)) for b in form.kernels])
        ranks = [each.factor.rank for each in features]
        weights, self._count = np.repeat([b.weight for b in form.kernels], ranks), sum(ranks)
        self.form = replace(
            form,
            design=FeatureDesign(features, form.design),
            penalty=np.append(weights, form.penalty),
            cost=np.append(np.zeros(self._count), form.cost),
            kernels=(),
        )

    def apply(self, point: Point) -> Point:
        weights = self.form.weights_for(point.alpha)[: self._count]
        return Point(point.alpha, np.append(weights, point.x))

    def undo(self, point: Point) -> Point:
        return Point(point.alpha, point.x[self._count :])

    def units(self, units: Units) -> Units:
        return Units.of(self.form, units.shift)
