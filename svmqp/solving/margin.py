"""Locate the margin of a tall linear problem by Newton steps on smoothed losses.

This is the method of multipliers. Each loss gets a quadratic zone at its kink, which makes the
objective smooth in the few unknowns. The zone narrows until few rows are left inside, and only
those need a QP. Wide zones are solved on a sample, and narrow ones on the rows nearby.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, Mask, dot
from svmqp.numerics.factors import cholesky_solver
from svmqp.rows.design import Design
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.rows.zones import Line, advance, clipped

_NARROWING = 0.25
_THINNING = 8
_NARROWEST = 1e-6


def locate_margin(
    form: RowForm, units: Units, start: Point | None, band: int, give_up: Callable[[], bool]
) -> Point:
    """A nearly optimal point, with about ``band`` or fewer multipliers off their bounds."""
    x, width = (np.zeros(len(form.penalty)), 3.0) if start is None else (start.x, 0.1)
    strides = [1]
    while start is None and form.size > _THINNING * strides[-1] * max(500, 25 * len(x)):
        strides.append(_THINNING * strides[-1])
    for stride in reversed(strides[1:]):
        rows = np.arange(0, form.size, stride + 1)
        share = len(rows) / form.size
        sample = form.take(rows).changed(penalty=share * form.penalty, cost=share * form.cost)
        search = _Smoothed(sample, units, x, width, give_up)
        search.narrow(max(15 * len(x), len(rows) * 0.1))
        x, width = search.x, search.width
    search = _Smoothed(form, units, x, width, give_up)
    search.narrow(band)
    return search.finish()


class _InPlay(NamedTuple):
    """The rows that may still move, and the linear cost with all the others' pull in it."""

    rows: slice | Indices
    design: Design
    lower: Floats
    upper: Floats
    cost: Floats


class _Smoothed:
    """The smoothed problem at ``x``, with the rows far from their zone at rest on their bound.

    A row's multiplier is ``(θ centre + r) / (θ + d)``, clipped to its bounds. The spring θ is as
    stiff as makes the zone ``width`` residual units wide.
    """

    def __init__(
        self, form: RowForm, units: Units, x: Floats, width: float, give_up: Callable[[], bool]
    ) -> None:
        self._form, self._units, self._give_up, self.x, self.width = form, units, give_up, x, width
        span = form.upper - form.lower
        if 0 < span.min() <= span.max() < np.inf:
            self._centre = form.lower + 0.5 * span
        else:
            boxed = (span > 0) & (span < np.inf)
            self._centre = form.least_slopes() + np.where(boxed, 0.5 * span, 0.0)
            span[~boxed] = min(units.slope, 100 * units.multiplier)
        self._stiffness = units.residual / span
        if form.curved:
            self._stiffness[form.curvature > 0] = 0.0
        self._damping, self._alpha = 0.0, self._centre.copy()
        self._wake()

    def narrow(self, band: float) -> None:
        """Solve with ever narrower zones, until about ``band`` kinks are inside theirs."""
        before = np.inf
        while True:
            inside = self._minimise()
            if self._form.curved:
                inside = inside & (self._form.curvature[self._play.rows] == 0)
            kinks = int(np.count_nonzero(inside))
            # Repeated rows can keep the count up for ever.
            if kinks <= band * (3 if kinks > 0.8 * before else 1):
                return
            if self.width < _NARROWEST or self._give_up():
                return
            self._centre[self._play.rows] = self._alpha[self._play.rows]
            self.width, before = _NARROWING * self.width, kinks
            self._attach()

    def finish(self) -> Point:
        """The point, once hardly any resting row would leave its bound."""
        for _ in range(3):
            if isinstance(self._play.rows, slice) or self._give_up():
                break
            in_play = self._play.rows
            self._wake()
            moved = self._clipped(self._wanted) != self._alpha
            moved[in_play] = False
            if np.count_nonzero(moved) <= 5:
                break
            self._minimise()
        return Point(self._alpha, self.x)

    def _wake(self) -> None:
        """Put every row back in play."""
        form = self._form
        self._play = _InPlay(slice(None), form.design, form.lower, form.upper, form.cost)
        self._residual = form.target - form.design.times(self.x)
        self._anchor, self._reach = self._residual, np.inf
        self._attach()

    def _attach(self) -> None:
        """Work out the springs of the rows in play, after their centres or the width changed."""
        rows = self._play.rows
        theta = self.width * self._stiffness[rows]
        if self._form.curved:
            self._give = 1 / (theta + self._form.curvature[rows])
            self._wanted = (theta * self._centre[rows] + self._residual) * self._give
        else:
            self._give = np.reciprocal(theta, out=theta)
            self._wanted = self._centre[rows] + self._residual * self._give
        self._hessian: tuple[Floats, Mask] | None = None

    def _minimise(self) -> Mask:
        """Newton steps at one width. Returns which of the rows in play are inside their zone."""
        penalty, zone = self._form.penalty, self.width * self._units.residual
        alpha = self._clipped(self._wanted)
        for _ in range(40):
            smooth_part = self._play.cost + penalty * self.x
            gradient = smooth_part - self._play.design.transposed_times(alpha)
            step = self._newton_step(alpha == self._wanted, gradient)
            slope = dot(gradient, step)
            if not slope < 0 or self._give_up():
                break
            moved = self._play.design.times(step)
            spread = _root_mean_square(moved)
            longest = min(self._reach / spread, 1e3) if spread else 1.0
            line = Line(moved, dot(smooth_part, step), dot(step, penalty * step), slope)
            bounds = self._play.lower, self._play.upper
            length, self._wanted, alpha = advance(line, self._wanted, self._give, *bounds, longest)
            self.x, self._residual = self.x + length * step, self._residual - length * moved
            if length < 0.3:  # Some direction has too few rows inside to hold it.
                self._damping = min(max(10 * self._damping, 1e-5), 0.1)
            elif length > 0.8:
                self._damping *= 0.1
            if (
                self._reach < np.inf
                and _root_mean_square(self._residual - self._anchor) > 0.5 * self._reach
            ):
                self._wake()
                alpha = self._clipped(self._wanted)
                continue
            if length > 0.3:
                alpha = self._rest(alpha, 4 * spread * max(length, 1.0) + 0.5 * zone)
            settled = 1e-7 * self._units.residual if self._form.curved else 0.1 * zone
            if spread * max(length, 1.0) < settled:
                break
        self._alpha[self._play.rows] = alpha
        return np.asarray(alpha == self._wanted)

    def _rest(self, alpha: Floats, reach: float) -> Floats:
        """Hold the rows further than ``reach`` from their zone, if that is worth a copy."""
        play = self._play
        if len(alpha) < 2000:
            return alpha
        near = np.abs(self._wanted - alpha) <= reach * self._give
        if not 0 < np.count_nonzero(near) < (0.4 if play.design.stored < 1e7 else 0.15) * len(near):
            return alpha
        keep, resting = near.nonzero()[0], np.where(near, 0.0, alpha)
        self._alpha[play.rows] = alpha
        self._centre[play.rows] = np.where(near, self._centre[play.rows], alpha)
        self._play = _InPlay(
            keep if isinstance(play.rows, slice) else play.rows[keep],
            play.design.take(keep),
            play.lower[keep],
            play.upper[keep],
            play.cost - play.design.transposed_times(resting),
        )
        self._wanted, self._give = self._wanted[keep], self._give[keep]
        self._anchor = self._residual = self._residual[keep]
        self._reach, self._hessian = min(self._reach, reach), None
        return alpha[keep]

    def _clipped(self, values: Floats) -> Floats:
        return clipped(values, self._play.lower, self._play.upper)

    def _newton_step(self, inside: Mask, gradient: Floats) -> Floats:
        design, count, known = self._play.design, np.count_nonzero(inside), self._hessian
        if known and 2 * len(changed := (inside != known[1]).nonzero()[0]) < count:
            signed = np.where(inside[changed], 1.0, -1.0) * self._give[changed]
            hessian = known[0] + design.gram(signed, changed)
        else:
            rows = inside.nonzero()[0]
            hessian = design.gram(self._give[rows], rows)
        self._hessian, diagonal = (hessian, inside), self._form.penalty
        if damping := max(self._damping, 1e-5 * (count < len(gradient))):
            diagonal = diagonal + damping * self._give.sum() * self._units.columns
        return cholesky_solver(hessian, diagonal)(-gradient)


def _root_mean_square(values: Floats) -> float:
    return float((dot(values, values) / len(values)) ** 0.5)
