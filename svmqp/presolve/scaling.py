"""Rescale a problem so that a backend sees numbers near 1, and scale its answer back."""

from dataclasses import replace

import numpy as np

from svmqp.numerics.arrays import (
    Floats,
    Matrix,
    column_squares,
    row_squares,
    scale_columns,
    scale_rows,
)
from svmqp.presolve.chain import Step
from svmqp.rows.design import Columns, Design
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units, outlier_shrinkage


def _power_of_two(value: Floats | float) -> Floats:
    # Multiplying by a power of two rounds nothing, so bounds and zeros survive both ways.
    return np.asarray(np.exp2(np.rint(np.log2(value))))


def _column_units(form: RowForm, matrix: Matrix, floor: Floats) -> Floats:
    """One over each column's size in the losses, or in the constraints if only they have it."""
    sizes = column_squares(matrix)
    if form.hard is not None:
        is_data = np.where(form.hard, 0.0, 1.0)
        if form.separable is not None:  # An L1 norm says nothing of a feature's size.
            is_data[form.separable.rows] = 0.0
        in_losses = column_squares(scale_rows(matrix, is_data))
        sizes = np.where(in_losses > 0, in_losses, sizes)
    sizes = sizes / form.size + floor
    return _power_of_two(np.where(sizes > 0, sizes, 1.0) ** -0.5)


class Scaling(Step):
    """``form`` with residuals, multipliers and unknowns each in their own unit.

    A dual never sees the penalised unknowns, so ``for_dual`` spares wide data the work on them.
    """

    name = "scale by powers of two"

    def __init__(self, form: RowForm, units: Units, multiplier: float, *, for_dual: bool) -> None:
        super().__init__(form)
        objective = float(_power_of_two(multiplier * units.residual))
        first = form.penalised if for_dual else 0
        shrink = np.full(form.size, 1 / units.residual)
        if form.hard is not None and units.rows is not None:
            shrink[form.hard] = 1 / units.rows[form.hard]
        matrix = form.design.split(first)[1].matrix
        if not for_dual:
            shrink *= outlier_shrinkage(matrix)
        floor = form.penalty[first:] / objective
        column_units = _column_units(form, scale_rows(matrix, shrink), floor)
        if form.hard is not None and not for_dual and not form.kernels:
            lengths = np.sqrt(row_squares(scale_columns(matrix, column_units)))
            np.divide(1.0, lengths, out=shrink, where=form.hard & (lengths > 0))
        form = form.with_rows_scaled(shrink := _power_of_two(shrink))
        untouched, rest = form.design.split(first)
        self._x_units = np.concatenate([np.ones(first), column_units])
        self._alpha_units = objective * shrink
        self.form = RowForm(
            form.target,
            form.lower / objective,
            form.upper / objective,
            form.curvature * objective,
            Design(
                [*untouched.groups, Columns(scale_columns(rest.matrix, column_units))], form.size
            ),
            form.penalty * self._x_units**2 / objective,
            form.cost * self._x_units / objective,
            tuple(replace(block, weight=block.weight / objective) for block in form.kernels),
            form.offset / objective,
        )

    def apply(self, point: Point) -> Point:
        return Point(point.alpha / self._alpha_units, point.x / self._x_units)

    def undo(self, point: Point) -> Point:
        return Point(point.alpha * self._alpha_units, point.x * self._x_units)
