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
    scale_rows,
    take_rows,
    typical,
)
from svmqp.rows.design import NARROW
from svmqp.rows.form import Point, RowForm

_SAMPLED_ROWS = 1000


@dataclass(frozen=True)
class Units:
    """Sizes read off the data, before anything is solved.

    Attributes:
        residual: A typical residual: 1 for classification, the targets' size for regression.
        slope: A typical loss's slope at that residual (about C); infinite if there are no losses.
        stiffness: A typical diagonal entry of the dual's Hessian.
        objective: The least that one row is likely to add to the objective.
        columns: The mean square of each column of the design, never zero.
        kernel_size: The kernels' typical diagonal entry, which their rounding errors follow.
        shift: What was taken out of the targets, and will be added back to the intercept.
        rows: With constraints, the unit in which a backend should see each row.
        allowances: With constraints, what each row's violation is measured against.
    """

    residual: float
    slope: float
    stiffness: float
    objective: float
    columns: Floats
    kernel_size: float
    shift: float
    rows: Floats | None = None
    allowances: Floats | None = None

    @classmethod
    def of(cls, form: RowForm, shift: float = 0.0, *, pulled: bool = False) -> "Units":
        """Measure a problem. If it is ``pulled``, its costs move it however small its targets."""
        span, count = form.upper - form.lower, form.penalised
        losses = sample(_reference_rows(form, span), _SAMPLED_ROWS)
        some = form.design.rows(losses)
        if np.ndim(shrinkage := outlier_shrinkage(some)):
            some = scale_rows(some, np.asarray(shrinkage))
        columns = column_squares(some) / len(losses)
        kernel_size = sum(float(np.square(k.row_lengths()[losses]).mean()) for k in form.kernels)
        shares = columns[:count] / form.penalty[:count]
        stiffness, objective = float(shares.sum()) + kernel_size, np.inf
        slope, residual = typical(span[losses]), typical(np.abs(form.target[losses]))

        if pulled or not residual:  # Then the scale comes from the costs, as in ν models.
            shares = np.append(shares, _varying_part(form, sample(losses, 16), kernel_size))
            stiffness, costs = float(shares.sum()), np.abs(form.cost)
            pull = _least(np.append(costs[count:], slope)) or typical(np.abs(form.upper))
            pull = pull or typical(costs)
            residual = max(residual, pull * stiffness) or typical(np.abs(form.target)) or 1.0
            objective = pull**2 * _least(shares) or np.inf
        if form.curved:
            slope = min(slope or np.inf, residual / typical(form.curvature))
        if not stiffness or form.hard is not None:  # The cheapest row or unknown may set the scale.
            normed, free = _lengths(form, columns, losses)
            lengths = np.sqrt(column_squares(form.free_columns))
            prices = np.abs(form.cost[count:]) / np.where(lengths > 0, lengths, np.inf)
            per_row = np.where(span < np.inf, span, 0.0) * np.maximum(normed, free)
            objective = min(objective, residual * _least(np.append(per_row, prices)) or np.inf)
            slope = slope or typical(prices) * (form.free > NARROW)

        filled = columns if columns.all() else np.where(columns > 0, columns, _least(columns) or 1)
        units = cls(residual, slope or np.inf, stiffness, objective, filled, kernel_size, shift)
        units = replace(units, objective=min(objective, units.multiplier * residual))
        if form.hard is None:
            return units
        return units._with_constraints(form, normed, free)

    def _with_constraints(self, form: RowForm, normed: Floats, free: Floats) -> "Units":
        # Weak losses cannot move a function that has a norm by anything like a whole residual.
        reach = self.slope * self.stiffness / self.residual if self.stiffness else 1.0
        rows, terms = (
            self.residual * np.where(size > 0, size, 1.0)
            for share in (reach**0.5, reach * form.size)
            for size in [np.maximum(min(share, 1.0) * normed, free)]
        )
        sides = np.abs(form.target)
        allowances = np.where(sides > 0, np.maximum(sides, 1e-3 * terms), terms)
        return replace(self, rows=rows, allowances=allowances)

    @property
    def multiplier(self) -> float:
        """The multiplier that one row would need on its own, if its loss allows that much."""
        alone = self.residual / self.stiffness if self.stiffness else self.objective / self.residual
        size = min(self.slope, alone)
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
            terms += (abs(block.term_size(point.alpha)) * self.kernel_size) ** 0.5
        return EPSILON * terms

    def take(self, rows: Indices) -> "Units":
        """The units of a sub-problem."""
        if self.rows is None or self.allowances is None:
            return self
        return replace(self, rows=self.rows[rows], allowances=self.allowances[rows])


def _reference_rows(form: RowForm, span: Floats) -> Indices:
    """The rows that set the scale: the data's. Side constraints come in any units."""
    has_target = form.target != 0
    if form.hard is None and has_target.all() and span.min() > 0:
        return np.arange(form.size)
    is_loss = span > 0 if form.hard is None else (span > 0) & ~form.hard
    for rows in is_loss & has_target, has_target & (span > 0), is_loss:
        if 10 * np.count_nonzero(rows) > np.count_nonzero(is_loss) or (
            rows.any() and not form.cost.any()
        ):
            return np.flatnonzero(rows)
    return np.arange(form.size)


def outlier_shrinkage(matrix: Matrix) -> Floats | float:
    """Factors that cut rows over a thousand times longer than the usual down to ten times."""
    squares = row_squares(matrix)
    if squares.max() <= 1e6 * squares.min() or squares.max() <= 1e6 * (usual := typical(squares)):
        return 1.0
    return np.sqrt(
        np.divide(100 * usual, squares, np.ones(len(squares)), where=squares > 1e6 * usual)
    )


def _least(values: Floats) -> float:
    """The least positive value, or 0."""
    return float(values[values > 0].min()) if (values > 0).any() else 0.0


def _varying_part(form: RowForm, rows: Indices, kernel_size: float) -> float:
    """The kernels' typical diagonal entry, without the constant part that intercepts absorb."""
    if not form.kernels or not 0 < form.free < len(rows):
        return kernel_size
    gram = sum(block.take(rows).gram() for block in form.kernels)
    basis = np.linalg.qr(dense(take_rows(form.free_columns, rows)))[0]
    varying = (np.trace(gram) - np.trace(basis.T @ gram @ basis)) / (len(rows) - form.free)
    return float(varying) if varying > 1e-13 * kernel_size else kernel_size


def _lengths(form: RowForm, columns: Floats, losses: Indices) -> tuple[Floats, Floats]:
    """Each row's length as a multiple of a typical loss's: in what has a norm, and in the rest."""
    count, normed = form.penalised, np.zeros(form.size)
    if count:
        normed = np.sqrt(row_squares(form.penalised_design.matrix) / (columns[:count].sum() or 1.0))
    for block in form.kernels:
        lengths = block.row_lengths()
        normed = np.maximum(normed, lengths / (typical(lengths[losses]) or typical(lengths) or 1.0))
    sizes = np.where(columns[count:] > 0, columns[count:], 1.0)
    return normed, np.sqrt(row_squares(scale_columns(form.free_columns, sizes**-0.5)))
