"""Drop the weights of features that no row has, as most hashed features are."""

from dataclasses import replace

import numpy as np

from svmqp.numerics.arrays import Indices
from svmqp.numerics.points import only_features, used_features
from svmqp.presolve.chain import Step
from svmqp.rows.design import Design
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units


class KeepUnknowns(Step):
    """A step that keeps the unknowns ``_kept``, and holds the others at zero."""

    _kept: Indices

    def apply(self, point: Point) -> Point:
        return Point(point.alpha, point.x[self._kept])

    def undo(self, point: Point) -> Point:
        x = np.zeros(len(self.source.cost))
        x[self._kept] = point.x
        return Point(point.alpha, x)


class DropEmptyColumns(KeepUnknowns):
    """Such a weight is zero, since only its penalty sees it."""

    name = "drop empty columns"

    def __init__(self, form: RowForm) -> None:
        super().__init__(form)
        if form.design.is_dense:
            return
        first, *others = form.design.groups
        width, used = first.width, used_features(first.values)
        if used is not None and width <= form.penalised and not form.cost[:width].any():
            outputs = np.arange(0, width, first.values.shape[1])
            kept = np.append(outputs[:, None] + used, np.arange(width, len(form.cost)))
            self._kept, narrow = kept, replace(first, values=only_features(first.values, used))
            design = Design([narrow, *others], form.size)
            penalty, cost = form.penalty[kept], form.cost[kept]
            self.form = replace(form, design=design, penalty=penalty, cost=cost)

    def source_units(self, units: Units) -> Units:
        """The units of ``form`` as those of ``source``."""
        if self.form is self.source:
            return units
        columns = np.ones(len(self.source.cost))
        columns[self._kept] = units.columns
        return replace(units, columns=columns)
