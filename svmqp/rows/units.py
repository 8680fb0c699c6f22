"""The natural sizes of a problem's quantities, which make tolerances free of the data's units."""

from dataclasses import dataclass, replace

import numpy as np

from svmqp.numerics.arrays import (
    EPSILON,
    Floats,
    Indices,
    Matrix,
    column_squares,
    dense,
    dot,
    row_squares,
    sample,
    scale_columns,
    take_rows,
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
        rows: With constraints, the size of each row's terms.
        allowances: With constraints, what each row's violation is measured against.
        shift: What was taken out of the targets, and will be added back to the intercept.
        kernel_size: The kernels' typical diagonal entry, which their rounding errors follow.
    """

    residual: float
    slope: float
    stiffness: float
    columns: Floats
    rows: Floats | None
    allowances: Floats | None
    shift: float
    kernel_size: float

    @classmethod
    def of(cls, form: RowForm, shift: float = 0.0) -> "Units":
        """Measure a problem, by its losses if it has any: constraints come in any units."""
        span, losses = form.upper - form.lower, np.arange(form.size)
        is_loss = span > 0 if form.hard is None else (span > 0) & ~form.hard
        if is_loss.any() and not is_loss.all():
            losses = is_loss.nonzero()[0]
        losses = sample(losses, _SAMPLED_ROWS)
        columns = column_squares(form.design.rows(losses)) / len(losses)
        count, lengths = form.penalised, [block.row_lengths() for block in form.kernels]
        linear_size = float((columns[:count] / form.penalty[:count]).sum())
        kernel_size = sum(dot(each[losses], each[losses]) / len(losses) for each in lengths)

        targets, stiffness = np.abs(form.target), linear_size + kernel_size
        slope, residual = typical(span[losses]), typical(targets[losses])
        if not residual:  # Then the scale comes from what pulls on the model, as in ν models.
            stiffness = linear_size + _varying_part(form, sample(losses, 16), kernel_size)
            pull = slope or typical(np.abs(form.upper)) or typical(np.abs(form.cost))
            residual = pull * stiffness or typical(targets) or 1.0
        if form.curved:
            slope = min(slope or np.inf, residual / typical(form.curvature))

        rows = allowances = None
        if form.hard is not None:
            rows = _relative_lengths(form.design.matrix, columns, count)
            for each in lengths:
                rows = np.maximum(rows, each / (typical(each[losses]) or typical(each) or 1.0))
            rows = residual * np.where(rows > 0, rows, 1.0)
            allowances = np.where(targets > 0, np.maximum(targets, 1e-3 * rows), rows)
        if not columns.all():
            columns[columns == 0] = columns[columns > 0].min(initial=1.0)
        return cls(
            residual, slope or np.inf, stiffness, columns, rows, allowances, shift, kernel_size
        )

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
            terms += (block.term_size(point.alpha) * self.kernel_size) ** 0.5
        return EPSILON * terms

    @property
    def objective(self) -> float:
        """What one typical row adds to the objective."""
        return self.multiplier * self.residual

    def take(self, rows: Indices) -> "Units":
        """The units of a sub-problem."""
        if self.rows is None or self.allowances is None:
            return self
        return replace(self, rows=self.rows[rows], allowances=self.allowances[rows])


def _varying_part(form: RowForm, rows: Indices, kernel_size: float) -> float:
    """The kernels' typical diagonal entry, without the constant part that intercepts absorb."""
    if not form.kernels or not 0 < form.free < len(rows):
        return kernel_size
    gram = sum(block.take(rows).gram() for block in form.kernels)
    basis = np.linalg.qr(dense(take_rows(form.free_columns, rows)))[0]
    varying = (np.trace(gram) - np.trace(basis.T @ gram @ basis)) / (len(rows) - form.free)
    return max(float(varying), 1e-13 * kernel_size)


def _relative_lengths(design: Matrix, column_sizes: Floats, penalised: int) -> Floats:
    """Each row's length, as a multiple of a typical row's."""
    sizes = np.where(column_sizes > 0, column_sizes, 1.0)
    if shared := column_sizes[:penalised].sum():
        sizes[:penalised] = shared
    return np.sqrt(row_squares(scale_columns(design, sizes**-0.5)))
