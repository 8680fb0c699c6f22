"""What one pass does to a block: it judges the last answer, and screens rows for the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, Indices, Mask, Matrix, join
from svmqp.proof.certificate import RowSums
from svmqp.rows.aggregation import group_sums, negated_rows
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.solving import costs
from svmqp.solving.strategies.screening.blocks import Rows
from svmqp.solving.strategies.summary import moments

GROUPS = 2 ** (costs.MOST_CUTS + 1)


@dataclass(frozen=True, eq=False)
class Screen:
    """How a pass divides the rows.

    Those within ``reach`` of a kink at the ``centre`` are copied. Of the others, rows in the
    quadratic part of their loss are summarised. The rest are grouped by their class and by their
    side of the kink at each of the ``cuts``, so that a group whose rows disagree is soon split.

    Attributes:
        cuts: Values of the unknowns, the last of which is the centre.
        may_summarise: If not, rows in the quadratic part are copied too.
        most_crossed: How many rows that changed side are copied from each block.
    """

    cuts: tuple[Floats, ...]
    reach: float
    may_summarise: bool
    most_crossed: int

    @property
    def centre(self) -> Floats:
        """Where the margin is thought to be."""
        return self.cuts[-1]


@dataclass(frozen=True, eq=False)
class Model:
    """Unknowns ``x``, with multipliers for the rows that a screen left in their blocks.

    Attributes:
        screen: None if the multipliers are all zero.
        shares: For each group, how far its multipliers are from their lower bound to their upper.
        dual_x: The unknowns at which a summarised row's slope is its multiplier.
    """

    x: Floats
    screen: Screen | None
    shares: Floats
    dual_x: Floats


class Means(NamedTuple):
    """Weighted sums over groups of rows. A row's weight is the width of its multiplier's range.

    Attributes:
        columns: For each group, its weight, its lower bound and its weighted residual.
    """

    groups: Indices
    columns: Floats
    design: Matrix

    @classmethod
    def added(cls, parts: Sequence["Means"]) -> "Means":
        """The sums over several blocks."""
        groups, labels = np.unique(np.concatenate([p.groups for p in parts]), return_inverse=True)
        adder = sp.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
        columns, design = np.vstack([p.columns for p in parts]), join([p.design for p in parts], 0)
        return cls(groups, adder @ columns, adder @ design)


class Screened(NamedTuple):
    """The rows near the margin, and what stands in for the others.

    Attributes:
        size: The others' losses, none counted for more than a typical row accounts for.
    """

    near: Rows
    means: Means | None
    moments: Floats | None
    size: float


class Findings(NamedTuple):
    """What a pass brings back: its part of a model's certificate, and its screening.

    Attributes:
        rows: If they are wanted, each block's multipliers and residuals.
    """

    sums: RowSums | None
    screened: Screened | None
    rows: list[tuple[Floats, Floats]]

    @classmethod
    def merged(cls, parts: Sequence["Findings"]) -> "Findings":
        """The findings of several blocks together."""
        rows = [block for part in parts for block in part.rows]
        sums = [part.sums for part in parts if part.sums is not None]
        total = RowSums.total(sums) if sums else None
        if not (screened := [part.screened for part in parts if part.screened is not None]):
            return cls(total, None, rows)
        means = [part.means for part in screened if part.means is not None]
        squares = [part.moments for part in screened if part.moments is not None]
        together = Screened(
            Rows.joined([part.near for part in screened]),
            Means.added(means) if means else None,
            sum(squares[1:], squares[0]) if squares else None,
            sum(part.size for part in screened),
        )
        return cls(total, together, rows)


class Copied(NamedTuple):
    """The places of a block's rows that the driver has: for the model, and for the next screen."""

    held: Indices
    kept: Indices


@dataclass(frozen=True, eq=False)
class Pass:
    """The task that visits each block."""

    units: Units
    model: Model | None
    screen: Screen | None
    wants_rows: bool

    def __call__(self, form: RowForm, number: int, copied: Copied) -> Findings:
        block, sums, screened, crossed, rows = Block(form), None, None, copied.held[:0], []
        with np.errstate(all="ignore"):  # A backend's answer may be wild; it then proves nothing.
            if self.model is not None:
                alpha = block.multipliers(self.model)
                sums, crossed = self._judge(block, Point(alpha, self.model.x), copied.held)
                rows = [(alpha, block.residual(self.model.x))] if self.wants_rows else []
            if self.screen is not None:
                screened = self._screen(block, number, self.screen, copied.kept, crossed)
        return Findings(sums, screened, rows)

    def _judge(self, block: "Block", point: Point, held: Indices) -> tuple[RowSums, Indices]:
        """The certificate's terms, and the rows that are furthest on the wrong side."""
        alpha, residual = point.alpha, block.residual(point.x).copy()
        form = block.form.changed(lower=block.form.lower.copy(), upper=block.form.upper.copy())
        for values in (alpha, residual, form.lower, form.upper):
            values[held] = 0.0  # The driver adds these rows' terms.
        sums = RowSums.of(form, self.units, point, residual)
        if self.screen is None or not (sums.complementarity or sums.violation):
            return sums, held[:0]
        errors = form.complementarity(alpha, residual)
        if form.hard is not None:
            errors[form.hard] = form.violations(residual)
        crossed = errors.nonzero()[0]
        return sums, crossed[errors[crossed].argsort()[::-1][: self.screen.most_crossed]]

    def _screen(
        self, block: "Block", number: int, screen: Screen, kept: Indices, crossed: Indices
    ) -> Screened:
        form, residual = block.form, block.residual(screen.centre)
        is_near = distances(form, residual) < screen.reach
        is_inside = is_quadratic(form, residual)
        if not screen.may_summarise:
            is_near |= is_inside
        is_near[crossed] = True
        is_near[kept] = False
        near, is_left = is_near.nonzero()[0], ~is_near
        is_left[kept] = False
        inside = (is_inside & is_left).nonzero()[0]
        losses = np.abs(form.losses(form.best_multipliers(residual), residual))
        return Screened(
            Rows(form.take(near), np.full(len(near), number), near),
            self._means(block, screen, is_left & ~is_inside),
            moments(form, residual, inside) if len(inside) else None,
            float((np.minimum(losses, self.units.row_share) * is_left).sum()),
        )

    def _means(self, block: "Block", screen: Screen, is_grouped: Mask) -> Means | None:
        form, span = block.form, block.form.upper - block.form.lower
        is_grouped = is_grouped & (span < np.inf)
        if not is_grouped.any():
            return None
        labels, weights = block.groups(screen), np.where(is_grouped, span, 0.0)
        # One sentinel target must not carry its whole group out of sight of the kink.
        far = costs.FAR_TARGET * self.units.residual
        residuals = weights * block.residual(screen.centre).clip(-far, far)
        summed = weights, np.where(is_grouped, form.lower, 0.0), residuals
        columns = np.array([np.bincount(labels, each) for each in summed], dtype=np.float64).T
        groups = columns[:, 0].nonzero()[0]
        position = np.zeros(len(columns), dtype=np.intp)
        position[groups] = np.arange(len(groups))
        design = group_sums(form, position[labels], weights, len(groups))
        return Means(groups, columns[groups], design)


class Block:
    """A block's rows, with their residuals at each point that a pass asks about."""

    def __init__(self, form: RowForm) -> None:
        self.form = form
        self._residuals: dict[bytes, Floats] = {}

    def residual(self, x: Floats) -> Floats:
        """Each row's, which the caller must not change."""
        if (key := x.tobytes()) not in self._residuals:
            self._residuals[key] = self.form.target - self.form.design.times(x)
        return self._residuals[key]

    def groups(self, screen: Screen) -> Indices:
        """Each row's group: a bit for its class, and one for its side at each cut."""
        labels = negated_rows(self.form).astype(np.intp)
        for cut in screen.cuts:
            labels *= 2
            labels += self.residual(cut) > 0
        return labels

    def multipliers(self, model: Model) -> Floats:
        """Those of a model, for the rows that the driver does not hold."""
        form = self.form
        if model.screen is None:
            return np.zeros(form.size)
        span = form.upper - form.lower
        alpha = form.least_slopes()
        alpha += model.shares[self.groups(model.screen)] * np.where(span < np.inf, span, 0.0)
        if form.curved:
            is_inside = is_quadratic(form, self.residual(model.screen.centre))
            alpha = np.where(is_inside, form.best_multipliers(self.residual(model.dual_x)), alpha)
        return np.minimum(alpha, form.upper, out=alpha)


def distances(form: RowForm, residual: Floats) -> Floats:
    """How far each residual is from where its loss changes form; from zero if it never does."""
    if not form.curved:
        return np.abs(residual)
    with np.errstate(invalid="ignore"):
        below, above = (np.abs(residual - form.curvature * end) for end in (form.lower, form.upper))
    nearest = np.fmin(below, above)
    return np.where(nearest < np.inf, nearest, np.abs(residual))


def is_quadratic(form: RowForm, residual: Floats) -> Mask:
    """Which residuals are in the quadratic part of their loss."""
    if not form.curved:
        return np.zeros(form.size, dtype=bool)
    slopes = form.best_multipliers(residual)
    return (form.lower < slopes) & (slopes < form.upper) & (form.curvature > 0)
