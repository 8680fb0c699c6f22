"""The natural sizes of a problem's quantities, which make tolerances free of the data's units."""

from dataclasses import dataclass, replace

import numpy as np

from svmqp.numerics.arrays import (
    EPSILON,
    Floats,
    Indices,
    Matrix,
    column_squares,
    dot,
    row_squares,
    sample,
    scale_columns,
    typical,
)
from svmqp.rows.form import Point, RowForm

_SAMPLED_ROWS = 1000


@dataclass(frozen=True)
class Units:
    """Sizes read off the data, before anything is solved.

    Attributes:
        residual: A typical residual: 1 for classification, the targets' size for regression.
        slope: A typical loss's slope at that residual (about C); infinite if there are no losses.
        stiffness: A typical diagonal entry of the dual's Hessian.
        columns: The mean square of each column of the design, never zero.
        rows: With constraints, the size of each row's terms, against which violations count.
        shift: What was taken out of the targets, and will be added back to the intercept.
    """

    residual: float
    slope: float
    stiffness: float
    columns: Floats
    rows: Floats | None
    shift: float = 0.0

    @classmethod
    def of(cls, form: RowForm, shift: float = 0.0) -> "Units":
        """Measure a problem."""
        losses: Indices | slice = slice(None)
        if form.hard is not None and not form.hard.all():
            losses = np.flatnonzero(~form.hard)
        some = form.design.rows(sample(np.arange(form.size)[losses], _SAMPLED_ROWS))
        column_sizes = column_squares(some) / some.shape[0]
        count = form.penalised
        stiffness = float((column_sizes[:count] / form.penalty[:count]).sum())
        lengths = [block.row_lengths() for block in form.kernels]
        stiffness += sum(float(np.square(each[losses]).mean()) for each in lengths)

        targets = np.abs(form.target)
        slope = typical((form.upper - form.lower)[losses])
        residual = typical(targets[losses])
        if not residual:  # Then the scale comes from what pulls on the model, as in ν models.
            pull = slope or typical(np.abs(form.upper)) or typical(np.abs(form.cost))
            residual = pull * stiffness or typical(targets) or 1.0
        if form.curved:
            slope = min(slope or np.inf, residual / typical(form.curvature))

        rows = None
        if form.hard is not None:
            rows = _relative_lengths(form.design.matrix, column_sizes, count)
            for each in lengths:
                rows = np.maximum(rows, each / (typical(each[losses]) or typical(each) or 1.0))
            rows = residual * np.where(rows > 0, rows, 1.0)
        if not column_sizes.all():
            column_sizes[column_sizes == 0] = column_sizes[column_sizes > 0].min(initial=1.0)
        return cls(residual, slope or np.inf, stiffness, column_sizes, rows, shift)

    @property
    def multiplier(self) -> float:
        """The multiplier that one row would need on its own, if its loss allows that much."""
        size = min(self.slope, self.residual / self.stiffness if self.stiffness else np.inf)
        return size if size < np.inf else 1.0

    def multiplier_at(self, alpha: Floats) -> float:
        """The size of the multipliers that matter in ``alpha``."""
        mass = float(np.abs(alpha).sum())
        size = dot(alpha, alpha) / mass if mass > 0 else 0.0
        return size if size > 1e-6 * self.multiplier else self.multiplier

    def rounding(self, form: RowForm, point: Point) -> float:
        """The rounding error in a residual at this point, however it is evaluated."""
        terms = self.residual + self.shift + dot(np.abs(point.x), np.sqrt(self.columns))
        for block in form.kernels:
            terms += (block.term_size(point.alpha) * self.stiffness) ** 0.5
        return EPSILON * terms

    @property
    def objective(self) -> float:
        """What one typical row adds to the objective."""
        return self.multiplier * self.residual

    def take(self, rows: Indices) -> "Units":
        """The units of a sub-problem."""
        return self if self.rows is None else replace(self, rows=self.rows[rows])


def _relative_lengths(design: Matrix, column_sizes: Floats, penalised: int) -> Floats:
    """Each row's length, as a multiple of a typical row's."""
    sizes = np.where(column_sizes > 0, column_sizes, 1.0)
    if shared := column_sizes[:penalised].sum():
        sizes[:penalised] = shared
    return np.sqrt(row_squares(scale_columns(design, sizes**-0.5)))
