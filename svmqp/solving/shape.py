"""The few numbers about a problem from which the cost of solving it can be estimated."""

import math
from dataclasses import dataclass, replace

import numpy as np

from svmqp.numerics.arrays import row_squares, sample, typical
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

    @classmethod
    def of(cls, form: RowForm) -> "Shape":
        """Read it off a problem."""
        matrices = [block.matrix for block in form.kernels]
        return cls(
            form.size,
            form.penalised,
            form.equalities,
            len(form.groups.shared),
            form.design.stored / max(form.size, 1),
            sum(matrix.cost for matrix in matrices),
            form.design.is_dense,
            _condition(form) if form.penalised > NARROW and not matrices else math.inf,
            any(matrix.is_large for matrix in matrices) if matrices else form.design.is_large,
        )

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
        return replace(self, rows=min(rows, self.rows))


def _condition(form: RowForm) -> float:
    if form.cost.any():  # As in ν models, whose residuals are as small as the solution makes them.
        return math.inf
    rows = sample(np.arange(form.size), _SAMPLED_ROWS)
    diagonal = row_squares(form.penalised_design.rows(rows)) / typical(sample(form.penalty))
    residual = typical(np.abs(form.target[rows])) or 1.0
    with np.errstate(divide="ignore"):
        # A squared loss is as easy as a hinge loss of half its C, whose slope it has at 1/4.
        slopes = np.minimum((form.upper - form.lower)[rows] / residual, 0.25 / form.curvature[rows])
    return typical(np.where(diagonal > 0, slopes, 0.0) * diagonal) or math.inf
