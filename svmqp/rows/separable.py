"""Rows that act on one unknown each, at zero: L1 norms, sign constraints and squared weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, Indices, Mask

if TYPE_CHECKING:
    from svmqp.rows.form import RowForm


@dataclass(frozen=True, eq=False)
class Separable:
    """Such rows add up to a separable penalty, ``½ ridge x² + max(−low x, −high x)``.

    The other rows' multipliers leave each unknown a ``gradient``. An unknown is zero at the
    optimum if its gradient lies between ``low`` and ``high``.

    Attributes:
        rows, columns, entries: The rows, and where and what each one's entry is.
        least, most: The range of a row's entry times its multiplier; zeros for a squared row.
        stiffness: The second derivative that a squared row adds.
        width: The number of unknowns.
    """

    rows: Indices
    columns: Indices
    entries: Floats
    least: Floats
    most: Floats
    stiffness: Floats
    width: int

    @classmethod
    def of(cls, form: "RowForm") -> "Separable | None":
        """Find them; None if no row puts a kink at zero."""
        if form.target.all():
            return None
        is_alone = (form.target == 0) & (form.design.row_counts == 1)
        for block in form.kernels if is_alone.any() else ():
            is_alone &= block.row_lengths() == 0
        rows = is_alone.nonzero()[0]
        lower, upper, curvature = form.lower[rows], form.upper[rows], form.curvature[rows]
        is_kink = (curvature == 0) & (lower <= 0) & (upper >= 0) & (lower < upper)
        if not is_kink.any():
            return None
        rows = rows[is_kink | (curvature > 0) & (lower == -np.inf) & (upper == np.inf)]
        matrix = sp.coo_array(form.design.rows(rows))
        matrix.eliminate_zeros()
        rows, entries = rows[matrix.row], matrix.data
        curvature = form.curvature[rows]
        ends = np.where(curvature > 0, 0.0, entries * [form.lower[rows], form.upper[rows]])
        stiffness = entries**2 / np.where(curvature > 0, curvature, np.inf)
        columns, width = matrix.col.astype(np.intp), form.design.width
        return cls(rows, columns, entries, ends.min(axis=0), ends.max(axis=0), stiffness, width)

    def sums(self, values: Floats) -> Floats:
        """One value for each of ``rows``, added up for each unknown."""
        return np.asarray(np.bincount(self.columns, values, self.width), np.float64)

    @cached_property
    def low(self) -> Floats:
        """The least gradient that holds each unknown at zero."""
        return self.sums(self.least)

    @cached_property
    def high(self) -> Floats:
        """The greatest."""
        return self.sums(self.most)

    @cached_property
    def ridge(self) -> Floats:
        """What the squared rows add to each unknown's penalty."""
        return self.sums(self.stiffness)

    @cached_property
    def kinked(self) -> Mask:
        """Which unknowns have a kink at zero."""
        return self.low < self.high

    @cached_property
    def prices(self) -> Floats:
        """The steepest finite slope beside each unknown's kink; 0 for a constraint alone."""
        below, above = (np.where(np.isinf(end), 0.0, np.abs(end)) for end in (self.low, self.high))
        return np.asarray(np.maximum(below, above))

    def gradient(self, form: "RowForm", alpha: Floats) -> Floats:
        """The derivative in each unknown of the cost and the other rows, at these multipliers."""
        others = alpha.copy()
        others[self.rows] = 0.0
        return form.cost - form.design.transposed_times(others)

    def excess(self, gradient: Floats) -> Floats:
        """The part of each gradient that the kink cannot hold."""
        return np.asarray(gradient - gradient.clip(self.low, self.high))

    def completed(self, form: "RowForm", alpha: Floats, gradient: Floats) -> Floats:
        """The multipliers, with those of ``rows`` replaced by the best ones for the others."""
        held = gradient.clip(self.low, self.high)
        reach = np.where(held[self.columns] > 0, self.most, -self.least)
        # Losses take their share first, and constraints the rest.
        is_constraint = reach == np.inf
        reach[is_constraint] = 0.0
        by_losses = np.minimum(np.abs(held), total := self.sums(reach))
        constraints = np.maximum(self.sums(is_constraint.astype(np.float64)), 1.0)
        shares = reach * (by_losses / np.where(total > 0, total, 1.0))[self.columns]
        shares += is_constraint * ((np.abs(held) - by_losses) / constraints)[self.columns]
        shares *= np.sign(held)[self.columns]
        if self.stiffness.any():
            penalty = np.where(self.ridge > 0, self.ridge + form.penalty, 1.0)
            shares += self.stiffness * ((gradient - held) / penalty)[self.columns]
        alpha = alpha.copy()
        alpha[self.rows] = (shares / self.entries).clip(
            form.lower[self.rows], form.upper[self.rows]
        )
        return alpha
