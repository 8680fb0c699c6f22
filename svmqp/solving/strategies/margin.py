"""Locate the margin of a tall linear problem by Newton steps on smoothed losses.

This is the method of multipliers. Each loss gets a quadratic zone at its kink, which makes the
objective smooth in the few unknowns. The zone narrows until few rows are left inside, and only
those need a QP. Wide zones are solved on a sample, and narrow ones on the rows nearby.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, Mask, dot, row_squares, sample, scale_columns
from svmqp.numerics.factors import cholesky_solver
from svmqp.rows.design import Design
from svmqp.rows.features import FeatureDesign
from svmqp.rows.form import Point, RowForm
from svmqp.rows.smoothing import Line, clipped, line_search
from svmqp.rows.units import Units
from svmqp.solving import costs


def locate_margin(
    form: RowForm, units: Units, start: Point | None, band: int, give_up: Callable[[], bool]
) -> Point:
    """A nearly optimal point, with about ``band`` or fewer multipliers off their bounds."""
    unknowns, strides = len(form.penalty), [1]
    x, width = (form.origin().x, costs.COLD_WIDTH) if start is None else (start.x, costs.WARM_WIDTH)
    least = max(costs.LEAST_SAMPLE, costs.SAMPLE_ROWS_PER_UNKNOWN * unknowns)
    while start is None and form.size > costs.THINNING * strides[-1] * least:
        strides.append(costs.THINNING * strides[-1])
    for stride in reversed(strides[1:]):
        part, part_units = thinned(form, units, stride + 1)
        search = _Smoothed(part, part_units, x, width, give_up)
        search.narrow(
            max(costs.SAMPLE_BAND_PER_UNKNOWN * unknowns, costs.SAMPLE_BAND_SHARE * part.size)
        )
        x, width = search.x, search.width
    search = _Smoothed(form, units, x, width, give_up)
    search.narrow(max(band, costs.KINKS_PER_UNKNOWN * unknowns))
    return search.finish()


def thinned(form: RowForm, units: Units, stride: int) -> tuple[RowForm, Units]:
    """Every so-manyth row; and the constraints and very heavy rows, if those are few."""
    rows = np.arange(0, form.size, stride)
    share = len(rows) / form.size
    terms = {"penalty": share * form.penalty, "cost": share * form.cost}
    heavy = (form.upper - form.lower > stride * units.slope).nonzero()[0]
    heavy = heavy[form.curvature[heavy] == 0]
    if not 0 < len(heavy) < len(rows):
        return form.take(rows).changed(**terms), units.take(rows)
    part = form.take(rows := np.union1d(rows, heavy))
    weights = np.where(np.isin(rows, heavy), share, 1.0)
    bounds = {"lower": weights * part.lower, "upper": weights * part.upper}
    return part.changed(**terms, **bounds), units.take(rows)


class _Active(NamedTuple):
    """The rows that may still move, and the linear cost with all the others' slopes in it."""

    rows: slice | Indices
    design: Design
    lower: Floats
    upper: Floats
    cost: Floats


class _Smoothed:
    """The smoothed problem at ``x``, with the rows far from their zone at rest on their bound.

    A row's multiplier is ``(θ centre + r) / (θ + d)``, clipped to its bounds. The proximal weight
    θ is such that the zone is ``width`` typical residuals wide.
    """

    def __init__(
        self, form: RowForm, units: Units, x: Floats, width: float, give_up: Callable[[], bool]
    ) -> None:
        self._form, self._units, self._give_up, self.x, self.width = form, units, give_up, x, width
        span = form.upper - form.lower
        if 0 < span.min() <= span.max() < np.inf:
            self._centre = form.lower + 0.5 * span
        else:
            is_boxed = (span > 0) & (span < np.inf)
            self._centre = form.least_slopes() + np.where(is_boxed, 0.5 * span, 0.0)
            span[~is_boxed] = min(units.slope, costs.UNBOUNDED_SPAN * units.multiplier)
            if form.hard is not None:
                span[form.hard] = np.maximum(span[form.hard], _constraint_spans(form, units, span))
        self._theta_per_width = units.residual / span
        if form.curved:
            self._theta_per_width[form.curvature > 0] = 0.0
        self._damping, self._alpha = 0.0, self._centre.copy()
        self._wake()

    def narrow(self, band: float) -> None:
        """Solve with ever narrower zones, until about ``band`` kinks are inside theirs."""
        before = np.inf
        most = costs.STUCK_BAND * max(band, costs.BAND_ROWS_PER_UNKNOWN * len(self.x))
        while True:
            inside = self._minimise()
            if self._form.curved:
                inside = inside & (self._form.curvature[self._active.rows] == 0)
            kinks = int(np.count_nonzero(inside))
            if kinks <= (most if kinks > costs.STUCK_KINKS * before else band):
                return
            if self.width < costs.NARROWEST or self._give_up():
                return
            self._centre[self._active.rows] = self._alpha[self._active.rows]
            self.width, before = costs.NARROWING * self.width, kinks
            self._smooth()

    def finish(self) -> Point:
        """The point, once hardly any resting row would leave its bound."""
        for _ in range(costs.WAKINGS):
            if isinstance(active := self._active.rows, slice) or self._give_up():
                break
            self._wake()
            has_moved = self._multipliers() != self._alpha
            has_moved[active] = False
            if np.count_nonzero(has_moved) <= costs.FEW_WOKEN:
                break
            self._minimise()
        return Point(self._alpha, self.x)

    def _wake(self) -> None:
        """Make every row active."""
        form = self._form
        self._active = _Active(slice(None), form.design, form.lower, form.upper, form.cost)
        self._residual = form.target - form.design.times(self.x)
        self._residual_at_rest, self._trust_radius = self._residual, np.inf
        self._smooth()

    def _smooth(self) -> None:
        """Work out the active rows' multipliers, after their centres or the width changed."""
        rows = self._active.rows
        theta = self.width * self._theta_per_width[rows]
        if self._form.curved:
            self._gain = 1 / (theta + self._form.curvature[rows])
            self._unclipped = (theta * self._centre[rows] + self._residual) * self._gain
        else:
            self._gain = np.reciprocal(theta, out=theta)
            self._unclipped = self._centre[rows] + self._residual * self._gain
        self._hessian: tuple[Floats, Mask] | None = None

    def _multipliers(self) -> Floats:
        return clipped(self._unclipped, self._active.lower, self._active.upper)

    def _minimise(self) -> Mask:
        """Newton steps at one width. Returns which of the active rows are inside their zone."""
        zone, alpha = self.width * self._units.residual, self._multipliers()
        settled = costs.SETTLED_ZONE * zone
        if self._form.curved:
            settled = costs.SETTLED_RESIDUAL * self._units.residual
        for _ in range(costs.NEWTON_STEPS):
            if self._give_up() or (taken := self._newton_step(alpha)) is None:
                break
            alpha, length, distance = taken
            if self._has_left_trust_region():
                self._wake()
                alpha = self._multipliers()
                continue
            if length > costs.SHORT_STEP:
                alpha = self._rest(alpha, costs.REST_DISTANCE * distance + 0.5 * zone)
            if distance < settled:
                break
        self._alpha[self._active.rows] = alpha
        return np.asarray(alpha == self._unclipped)

    def _newton_step(self, alpha: Floats) -> tuple[Floats, float, float] | None:
        """The new multipliers, the step's length and how far a whole one moves the residuals."""
        active, penalty = self._active, self._form.penalty
        smooth_gradient = active.cost + penalty * self.x
        gradient = smooth_gradient - active.design.transposed_times(alpha)
        step = self._direction(alpha == self._unclipped, gradient)
        if not (slope := dot(gradient, step)) < 0:
            return None
        moved = active.design.times(step)
        spread = _root_mean_square(moved)
        longest = min(self._trust_radius / spread, costs.LONGEST_STEP) if spread else 1.0
        line = Line(moved, dot(smooth_gradient, step), dot(step, penalty * step), slope)
        length, self._unclipped, alpha = line_search(
            line, self._unclipped, self._gain, active.lower, active.upper, longest
        )
        self.x, self._residual = self.x + length * step, self._residual - length * moved
        if length < costs.SHORT_STEP:  # Some direction has too few rows inside to hold it.
            damping = max(costs.DAMPING_FACTOR * self._damping, costs.LEAST_DAMPING)
            self._damping = min(damping, costs.MOST_DAMPING)
        elif length > costs.FULL_STEP:
            self._damping /= costs.DAMPING_FACTOR
        return alpha, length, spread * max(length, 1.0)

    def _direction(self, inside: Mask, gradient: Floats) -> Floats:
        design, count, known = self._active.design, np.count_nonzero(inside), self._hessian
        diagonal = self._form.penalty
        if damping := max(self._damping, costs.LEAST_DAMPING * (count < len(gradient))):
            # A norm holds its own unknowns, and more would stall a kernel's weak directions.
            damping *= self._gain.sum()
            diagonal = np.where(diagonal > 0, diagonal, damping * self._units.columns)
        if isinstance(
            design, FeatureDesign
        ):  # Its Hessian costs the same for few rows as for many.
            rows = inside.nonzero()[0]
            return design.take(rows).newton_step(self._gain[rows], diagonal, gradient)
        if known and 2 * len(changed := (inside != known[1]).nonzero()[0]) < count:
            signed = np.where(inside[changed], 1.0, -1.0) * self._gain[changed]
            hessian = known[0] + design.gram(signed, changed)
        else:
            rows = inside.nonzero()[0]
            hessian = design.gram(self._gain[rows], rows)
        self._hessian = hessian, inside
        return cholesky_solver(hessian, diagonal)(-gradient)

    def _has_left_trust_region(self) -> bool:
        """Whether the residuals have moved so far that resting rows may have reached their zone."""
        if self._trust_radius == np.inf:
            return False
        return _root_mean_square(self._residual - self._residual_at_rest) > 0.5 * self._trust_radius

    def _rest(self, alpha: Floats, reach: float) -> Floats:
        """Hold the rows further than ``reach`` from their zone, if that is worth a copy."""
        active = self._active
        if len(alpha) < costs.REST_FROM:
            return alpha
        is_near = np.abs(self._unclipped - alpha) <= reach * self._gain
        is_large = active.design.stored >= costs.LARGE_DESIGN
        most = (costs.REST_SHARE_LARGE if is_large else costs.REST_SHARE) * len(is_near)
        if not 0 < np.count_nonzero(is_near) < most:
            return alpha
        keep, resting = is_near.nonzero()[0], np.where(is_near, 0.0, alpha)
        self._alpha[active.rows] = alpha
        self._centre[active.rows] = np.where(is_near, self._centre[active.rows], alpha)
        self._active = _Active(
            keep if isinstance(active.rows, slice) else active.rows[keep],
            active.design.take(keep),
            active.lower[keep],
            active.upper[keep],
            active.cost - active.design.transposed_times(resting),
        )
        self._unclipped, self._gain = self._unclipped[keep], self._gain[keep]
        self._residual_at_rest = self._residual = self._residual[keep]
        self._trust_radius, self._hessian = min(self._trust_radius, reach), None
        return alpha[keep]


def _constraint_spans(form: RowForm, units: Units, span: Floats) -> Floats:
    """Slopes with which the constraints can hold out against all the losses that they move."""
    assert form.hard is not None
    hard = form.hard.nonzero()[0]
    rows = form.design.rows(some := sample(hard))  # Neighbouring constraints are alike.
    lengths, moved = row_squares(rows), row_squares(scale_columns(rows, np.sqrt(units.columns)))
    share = costs.CONSTRAINT_SPAN * span[~form.hard].sum() / len(hard)
    spans = share * moved / np.where(lengths > 0, lengths, 1.0) ** 2
    return np.asarray(np.interp(hard, some, spans))


def _root_mean_square(values: Floats) -> float:
    return float((dot(values, values) / len(values)) ** 0.5)
