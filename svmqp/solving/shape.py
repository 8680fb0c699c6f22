"""The few numbers about a problem from which the cost of solving it can be estimated."""

import math
from dataclasses import dataclass, replace

import numpy as np

from svmqp.numerics.arrays import row_squares, sample, typical
from svmqp.proof.intercepts import slack_rows, slack_variables
from svmqp.rows.design import NARROW
from svmqp.rows.form import RowForm

_SAMPLED_ROWS = 16


@dataclass(frozen=True)
class Shape:
    """The size and structure of a row form.

    Attributes:
        rows: Its multipliers.
        weights: Its penalised unknowns.
        equalities: Its unpenalised unknowns, each an equality of the dual.
        shared: How many of those have rows in common with another.
        row_entries: The entries that a row of the design stores, on average.
        kernel_cost: The multiplications for one entry of the kernels' Hessian; 0 without any.
        is_dense: Whether the design is.
        condition: For linear rows, C times a row's squared length: how many times its own margin
            a multiplier on its bound moves a row. First-order methods slow down as it grows.
        may_compile: Whether the data is large enough to be worth loading compiled code.
        kinked: The unknowns that an L1 norm or a sign constraint can hold at zero.
        penalty_rows: The rows that do so, or that add a weight's square.
        is_smooth: Whether there are such unknowns, and every other row is a linear, smooth loss.
        can_be_smoothed: Whether that would hold if the losses were smoothed.
        points: How many values of nonlinear functions the rows combine.
        groups, grouped_rows: The slack variables of a linear problem, and the rows that they relax.
    """

    rows: int
    weights: int
    equalities: int
    shared: int
    row_entries: float
    kernel_cost: float
    is_dense: bool
    condition: float
    may_compile: bool
    kinked: int = 0
    penalty_rows: int = 0
    is_smooth: bool = False
    can_be_smoothed: bool = False
    points: int = 0
    groups: int = 0
    grouped_rows: int = 0

    @classmethod
    def of(cls, form: RowForm) -> "Shape":
        """Read it off a problem."""
        matrices = [block.matrix for block in form.kernels]
        shape = cls(
            form.size,
            form.penalised,
            form.equalities,
            len(form.groups.shared),
            form.design.stored / max(form.size, 1),
            sum(matrix.cost for matrix in matrices),
            form.design.is_dense,
            _condition(form) if form.penalised > NARROW and not matrices else math.inf,
            any(matrix.is_large for matrix in matrices) if matrices else form.design.is_large,
            points=sum(len(block.points) for block in form.kernels),
        )
        return shape if matrices else shape._with_structure(form)

    def _with_structure(self, form: RowForm) -> "Shape":
        shape, slacks = self, slack_variables(form)
        if slacks.any() and not form.lower[rows := slack_rows(form, slacks)].any():
            shape = replace(shape, groups=int(slacks.sum()), grouped_rows=len(rows))
        if (separable := form.separable) is None:
            return shape
        is_flat = form.curvature == 0
        is_flat[separable.rows] = False
        is_optional = separable.kinked & ~np.pad(slacks, (form.penalised, 0))
        return replace(
            shape,
            kinked=int(is_optional.sum()),
            penalty_rows=len(separable.rows),
            is_smooth=not is_flat.any() and len(separable.rows) < form.size,
            can_be_smoothed=bool((form.upper - form.lower)[is_flat].max(initial=0.0) < np.inf),
        )

    @property
    def is_grouped(self) -> bool:
        """Whether every row has a slack variable."""
        return self.grouped_rows == self.rows

    @property
    def unknowns(self) -> int:
        """The columns of the design."""
        return self.weights + self.equalities

    @property
    def entries(self) -> float:
        """The entries that the design stores."""
        return self.rows * self.row_entries

    def with_rows(self, rows: int) -> "Shape":
        """The shape of a sub-problem."""
        rows = min(rows, self.rows)
        return replace(self, rows=rows, grouped_rows=self.grouped_rows * rows // self.rows)


def _condition(form: RowForm) -> float:
    if form.cost.any():  # As in ν models, whose residuals are as small as the solution makes them.
        return math.inf
    rows = np.arange(form.size)
    if form.separable is not None and len(form.separable.rows) < form.size:
        rows = np.delete(rows, form.separable.rows)
    rows = sample(rows, _SAMPLED_ROWS)
    diagonal = row_squares(form.penalised_design.rows(rows)) / typical(sample(form.penalty))
    residual = typical(np.abs(form.target[rows])) or 1.0
    with np.errstate(divide="ignore"):
        # A squared loss is as easy as a hinge loss of half its C, whose slope it has at 1/4.
        slopes = np.minimum((form.upper - form.lower)[rows] / residual, 0.25 / form.curvature[rows])
    return typical(np.where(diagonal > 0, slopes, 0.0) * diagonal) or math.inf
