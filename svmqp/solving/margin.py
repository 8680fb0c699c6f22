"""Locate the margin of a tall linear problem by Newton steps on smoothed losses.

This is the method of multipliers. Each loss gets a quadratic zone of some width about its kink,
which makes the objective smooth in the few unknowns. The width then narrows until few rows are
left inside, and only those need a QP.
"""

from collections.abc import Callable

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, dot
from svmqp.numerics.factors import cholesky_solver
from svmqp.rows.form import Point, RowForm
from svmqp.rows.saddle import weighted_gram
from svmqp.rows.units import Units

_NARROWING = 0.25
_CHUNK_ENTRIES = 1 << 20


def locate_margin(
    form: RowForm, units: Units, start: Point | None, band: int, give_up: Callable[[], bool]
) -> Point:
    """A nearly optimal point, with about ``band`` or fewer multipliers off their bounds."""
    span = form.upper - form.lower
    reach = np.where((span > 0) & (span < np.inf), span, min(units.slope, 100 * units.multiplier))
    point, width = (form.origin(), 2.0) if start is None else (start, 0.125)
    for _ in range(14):
        theta = width * units.residual / reach
        if form.curved:
            theta[form.curvature > 0] = 0.0
        point, inside = _minimise(form, theta, point, give_up)
        kinks = len(inside) - np.count_nonzero(form.curvature[inside])
        if kinks <= band or give_up():
            break
        width *= _NARROWING
    return point


def _minimise(
    form: RowForm, theta: Floats, start: Point, give_up: Callable[[], bool]
) -> tuple[Point, Indices]:
    """Minimise the objective with multipliers tied to ``start`` by springs of stiffness θ."""
    design, x = form.design, start.x
    give = 1 / (theta + form.curvature)
    wanted = (form.target - design.times(x) + theta * start.alpha) * give
    alpha = _clipped(form, wanted)
    first_decrease = None
    for _ in range(30):
        inside = (alpha == wanted).nonzero()[0]
        smooth_part = form.cost + form.penalty * x
        gradient = smooth_part - design.transposed_times(alpha)
        step = _newton_step(form, inside, give, gradient)
        decrease = -dot(gradient, step)
        first_decrease = first_decrease or decrease
        if not decrease > 0 or give_up():
            break
        moved = design.times(step)
        shift = moved * give
        pull, stiffness = dot(smooth_part, step), dot(step, form.penalty * step)

        def slope(length: float) -> float:
            nonlocal alpha
            alpha = _clipped(form, wanted - length * shift)  # noqa: B023
            return pull + length * stiffness - dot(alpha, moved)  # noqa: B023

        length = _line_search(slope, -decrease)
        x = x + length * step
        wanted -= length * shift
        # Converged when the step moves the multipliers inside by a small part of their range.
        if (
            abs(length - 1) < 0.3
            and decrease < 1e-2 * dot(alpha[inside], alpha[inside] / give[inside]) * 1e-1
        ):
            break
    return Point(alpha, x), (alpha == wanted).nonzero()[0]


def _clipped(form: RowForm, values: Floats) -> Floats:
    clipped = np.maximum(values, form.lower)
    return np.minimum(clipped, form.upper, out=clipped)


def _newton_step(form: RowForm, inside: Indices, give: Floats, gradient: Floats) -> Floats:
    size = len(gradient)
    hessian, chunk = (
        np.zeros((size, size)),
        max(_CHUNK_ENTRIES * form.size // form.design.stored, size),
    )
    few = len(inside) < 2 * size
    for start in range(0, len(inside), chunk):
        rows = inside[start : start + chunk]
        hessian += weighted_gram(form.design.take(rows), give[rows])
    if few:  # Too few rows hold the unknowns, so let the others lend a little curvature.
        rows = np.arange(0, form.size, max(1, form.size // (4 * size)))
        hessian += weighted_gram(form.design.take(rows), give[rows] * (1e-4 * size / len(rows)))
    return cholesky_solver(hessian, form.penalty)(-gradient)


def _line_search(slope: Callable[[float], float], initial: float) -> float:
    """A length at which an increasing slope has lost most of its size. It is tried last."""
    low, low_slope, high, high_slope, length = 0.0, initial, np.inf, np.inf, 1.0
    for trial in range(40):
        value = slope(length)
        if abs(value) <= -0.2 * initial or trial == 39:
            break
        if value < 0:
            low, low_slope = length, value
        else:
            high, high_slope = length, value
        if high == np.inf:
            length *= min(initial / (initial - value), 10.0) if value > initial else 10.0
        else:
            share = low_slope / (low_slope - high_slope)
            length = low + (high - low) * min(max(share, 0.1), 0.9 if trial < 2 else 0.5)
    return length
