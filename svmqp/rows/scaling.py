"""Rescale a problem so that a backend sees numbers near 1, and scale its answer back."""

from dataclasses import replace

import numpy as np

from svmqp.numerics.arrays import Floats, column_squares, scale_columns, scale_rows
from svmqp.rows.design import Design
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units


def _power_of_two(value: Floats | float) -> Floats:
    # Multiplying by a power of two rounds nothing, so bounds and zeros survive both ways.
    return np.asarray(np.exp2(np.rint(np.log2(value))))


class Scaled:
    """``form`` with residuals, multipliers and unknowns each in their own unit."""

    def __init__(self, form: RowForm, units: Units, multiplier: float) -> None:
        row_units = np.full(form.size, _power_of_two(units.residual))
        if form.hard is not None and units.rows is not None:
            row_units[form.hard] = _power_of_two(units.rows[form.hard])
        objective = float(_power_of_two(multiplier * units.residual))
        shrink = 1 / row_units
        design = scale_rows(form.design.matrix, shrink)
        sizes = column_squares(design) / form.size + form.penalty / objective
        self._x_units = _power_of_two(np.where(sizes > 0, sizes, 1.0) ** -0.5)
        self._alpha_units = objective * shrink
        self.form = RowForm(
            form.target * shrink,
            form.lower / self._alpha_units,
            form.upper / self._alpha_units,
            form.curvature * self._alpha_units * shrink,
            Design.of(scale_columns(design, self._x_units)),
            form.penalty * self._x_units**2 / objective,
            form.cost * self._x_units / objective,
            tuple(
                replace(block, rows=block.rows.scaled(shrink), weight=block.weight / objective)
                for block in form.kernels
            ),
            form.offset / objective,
        )

    def apply(self, point: Point) -> Point:
        """A point of the original problem in the new units."""
        return Point(point.alpha / self._alpha_units, point.x / self._x_units)

    def undo(self, point: Point) -> Point:
        """A point of the scaled problem in the original units."""
        return Point(point.alpha * self._alpha_units, point.x * self._x_units)
