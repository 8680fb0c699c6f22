"""The natural sizes of a problem's quantities, which make tolerances free of the data's units.

Each is a median or a mean over a sample of rows, so that a few wild rows do not set it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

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
_GRAM_ROWS = 16  # Enough to tell a kernel's constant part from the rest.
_RESOLVED_VARIATION = 1e-13  # A kernel that varies by less than this share is constant in float64.
_LEAST_SHARE_OF_ROWS = 0.1  # Fewer rows than this share of the losses do not set the scale.
_WILD_LENGTH, _TAMED_LENGTH = 1e3, 10.0  # In multiples of the usual row.
_TINY_SIDE = 1e-3  # Of a constraint's terms.
_TRACE = 1e-6  # Multipliers this far below their unit are a solver's noise.
LARGEST_ROW_SHARE = 10.0  # In typical losses.


@dataclass(frozen=True)
class Units:
    """Sizes read off the data, before anything is solved.

    Attributes:
        residual: A typical residual: 1 for classification, the targets' size for regression.
        slope: A typical loss's slope at that residual (about C); infinite if there are no losses.
        diagonal: A typical diagonal entry of the dual's Hessian.
        objective: The least that one row is likely to add to the objective.
        columns: The mean square of each column of the design, never zero.
        kernel_size: The kernels' typical diagonal entry, which their rounding errors follow.
        shift: What was taken out of the targets, and will be added back to the intercept.
        rows: With constraints, the unit in which a backend should see each row.
        allowances: With constraints, what each row's violation is measured against.
    """

    residual: float
    slope: float
    diagonal: float
    objective: float
    columns: Floats
    kernel_size: float
    shift: float
    rows: Floats | None = None
    allowances: Floats | None = None

    @classmethod
    def of(cls, form: RowForm, shift: float = 0.0, *, by_costs: bool = False) -> "Units":
        """Measure a problem. ``by_costs`` says that costs move it, however small its targets."""
        data = _sample_of(form)
        scale = _scale_of_targets(form, data)
        if by_costs or not scale.residual:
            scale = _scale_of_costs(form, data, scale)
        if form.curved:
            slope = scale.residual / typical(form.curvature)
            scale = scale._replace(slope=min(scale.slope or np.inf, slope))
        lengths = None
        if form.hard is not None or not scale.diagonal:
            lengths = _row_lengths(form, data)
            scale = _with_cheapest_row(form, scale, lengths)

        residual, slope, diagonal, objective = scale
        columns = np.where(data.columns > 0, data.columns, _least(data.columns) or 1.0)
        units = cls(residual, slope or np.inf, diagonal, objective, columns, data.kernel, shift)
        units = replace(units, objective=min(objective, units.multiplier * residual))
        return units if form.hard is None or lengths is None else units._with_rows(form, lengths)

    def _with_rows(self, form: RowForm, lengths: "_Lengths") -> "Units":
        def sizes(reach: float) -> Floats:
            size = np.maximum(min(reach, 1.0) * lengths.normed, lengths.unpenalised)
            return self.residual * np.where(size > 0, size, 1.0)

        # One weak loss moves a function that has a norm by only this share of a residual.
        reach = self.slope * self.diagonal / self.residual if self.diagonal else 1.0
        sides, terms = np.abs(form.target), sizes(reach * form.size)
        # The terms are only estimated, so they excuse no side that is as large as a residual.
        least = np.minimum(_TINY_SIDE * terms, self.residual)
        allowances = np.where(sides > 0, np.maximum(sides, least), terms)
        return replace(self, rows=sizes(reach**0.5), allowances=allowances)

    @property
    def multiplier(self) -> float:
        """The multiplier that one row would need on its own, if its loss allows that much."""
        alone = self.residual / self.diagonal if self.diagonal else self.objective / self.residual
        size = min(self.slope, alone)
        return size if size < np.inf else 1.0

    @property
    def row_share(self) -> float:
        """The most that one row counts for in the size that a gap is relative to."""
        return LARGEST_ROW_SHARE * self.slope * self.residual

    def multiplier_at(self, alpha: Floats) -> float:
        """The size of the multipliers that matter in ``alpha``."""
        mass = float(np.abs(alpha).sum())
        size = dot(alpha, alpha) / mass if mass > 0 else 0.0
        return size if size > _TRACE * self.multiplier else self.multiplier

    def rounding(self, form: RowForm, point: Point, kernel_terms: float | None = None) -> float:
        """The rounding error in a residual at this point, however it is evaluated."""
        kernel_terms = form.kernel_terms(point.alpha) if kernel_terms is None else kernel_terms
        targets = self.residual if form.target.any() else 0.0
        terms = targets + self.shift + dot(np.abs(point.x), np.sqrt(self.columns))
        return float(EPSILON * (terms + (kernel_terms * self.kernel_size) ** 0.5))

    def take(self, rows: Indices) -> "Units":
        """The units of a sub-problem."""
        if self.rows is None or self.allowances is None:
            return self
        return replace(self, rows=self.rows[rows], allowances=self.allowances[rows])

    def with_more_losses(self, count: int) -> "Units":
        """The units after some typical rows are appended."""
        if self.rows is None or self.allowances is None:
            return self
        more = np.full(count, self.residual)
        return replace(
            self, rows=np.append(self.rows, more), allowances=np.append(self.allowances, more)
        )


class _Sample(NamedTuple):
    """Some rows of data, with the mean square of each column and of their kernel features."""

    rows: Indices
    columns: Floats
    kernel: float


class _Scale(NamedTuple):
    """The first four fields of ``Units``. A zero is not known yet."""

    residual: float
    slope: float
    diagonal: float
    objective: float


class _Lengths(NamedTuple):
    """Each row's length as a multiple of a typical loss's: in what has a norm, and in the rest."""

    normed: Floats
    unpenalised: Floats


def _sample_of(form: RowForm) -> _Sample:
    rows = sample(_data_rows(form), _SAMPLED_ROWS)
    some = form.design.rows(rows)
    if np.ndim(shrinkage := outlier_shrinkage(some)):
        some = scale_rows(some, np.asarray(shrinkage))
    kernel = sum(float(np.square(block.row_lengths()[rows]).mean()) for block in form.kernels)
    return _Sample(rows, column_squares(some) / len(rows), kernel)


def _data_rows(form: RowForm) -> Indices:
    """The rows that set the scale. Side constraints come in any units, so they come last."""
    has_target, can_move = form.target != 0, form.upper > form.lower
    if form.hard is None and has_target.all() and can_move.all():
        return np.arange(form.size)
    is_loss = can_move if form.hard is None else can_move & ~form.hard
    for rows in is_loss & has_target, has_target & can_move, is_loss:
        are_enough = np.count_nonzero(rows) > _LEAST_SHARE_OF_ROWS * np.count_nonzero(is_loss)
        if are_enough or (rows.any() and not form.cost.any()):
            return np.flatnonzero(rows)
    return np.arange(form.size)


def _weight_shares(form: RowForm, data: _Sample) -> Floats:
    """What each penalised unknown adds to a typical diagonal entry of the dual's Hessian."""
    return data.columns[: form.penalised] / form.penalty[: form.penalised]


def _scale_of_targets(form: RowForm, data: _Sample) -> _Scale:
    slope = typical(form.upper[data.rows] - form.lower[data.rows])
    diagonal = float(_weight_shares(form, data).sum()) + data.kernel
    return _Scale(typical(np.abs(form.target[data.rows])), slope, diagonal, np.inf)


def _scale_of_costs(form: RowForm, data: _Sample, scale: _Scale) -> _Scale:
    """The scale of a ν model, where the costs force multipliers that then set the residuals."""
    shares = np.append(_weight_shares(form, data), _varying_part(form, data))
    diagonal, costs = float(shares.sum()), np.abs(form.cost)
    forced = _least(np.append(costs[form.penalised :], scale.slope))
    forced = forced or typical(np.abs(form.upper)) or typical(costs)
    residual = max(scale.residual, forced * diagonal) or typical(np.abs(form.target)) or 1.0
    return _Scale(residual, scale.slope, diagonal, forced**2 * _least(shares) or np.inf)


def _varying_part(form: RowForm, data: _Sample) -> float:
    """The kernels' typical diagonal entry, without the constant part that intercepts absorb."""
    rows = sample(data.rows, _GRAM_ROWS)
    if not form.kernels or not 0 < form.equalities < len(rows):
        return data.kernel
    gram = sum(block.take(rows).gram() for block in form.kernels)
    basis = np.linalg.qr(dense(take_rows(form.equality_columns, rows)))[0]
    varying = (np.trace(gram) - np.trace(basis.T @ gram @ basis)) / (len(rows) - form.equalities)
    return float(varying) if varying > _RESOLVED_VARIATION * data.kernel else data.kernel


def _row_lengths(form: RowForm, data: _Sample) -> _Lengths:
    count, normed = form.penalised, np.zeros(form.size)
    if count:
        usual = data.columns[:count].sum() + data.kernel or 1.0
        normed = np.sqrt(form.penalised_design.row_squares() / usual)
    for block in form.kernels:
        lengths = block.row_lengths()
        usual = typical(lengths[data.rows]) or typical(lengths) or 1.0
        normed = np.maximum(normed, lengths / usual)
    sizes = np.where(data.columns[count:] > 0, data.columns[count:], 1.0)
    return _Lengths(normed, np.sqrt(row_squares(scale_columns(form.equality_columns, sizes**-0.5))))


def _with_cheapest_row(form: RowForm, scale: _Scale, lengths: _Lengths) -> _Scale:
    """With constraints or without a norm, the optimum may cost as little as one row or unknown."""
    column_lengths = np.sqrt(column_squares(form.equality_columns))
    prices = np.abs(form.cost[form.penalised :]) / np.where(column_lengths, column_lengths, np.inf)
    span = form.upper - form.lower
    per_row = np.where(span < np.inf, span, 0.0) * np.maximum(*lengths)
    cheapest = scale.residual * _least(np.append(per_row, prices)) or np.inf
    # Many priced unknowns are slack variables, whose price is the slope of a loss.
    slope = scale.slope or typical(prices) * (form.equalities > NARROW)
    return scale._replace(slope=slope, objective=min(scale.objective, cheapest))


def outlier_shrinkage(matrix: Matrix) -> Floats | float:
    """Factors that cut wild rows down to about the length of the others; 1.0 if there are none."""
    squares, wild = row_squares(matrix), _WILD_LENGTH**2
    if squares.max() <= wild * squares.min() or squares.max() <= wild * (usual := typical(squares)):
        return 1.0
    tamed = _TAMED_LENGTH**2 * usual
    return np.sqrt(np.divide(tamed, squares, np.ones(len(squares)), where=squares > wild * usual))


def _least(values: Floats) -> float:
    """The least positive value, or 0."""
    positive = values[values > 0]
    return float(positive.min()) if len(positive) else 0.0
