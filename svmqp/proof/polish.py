"""Polishing: guess which multipliers sit on a bound, and solve exactly for the others.

This is the primal-dual active set method, started from a point that is already near the optimum.
"""

from collections.abc import Callable

import numpy as np

from svmqp.numerics.arrays import Floats, Mask
from svmqp.rows.form import Point, RowForm
from svmqp.rows.saddle import SaddleSystem
from svmqp.rows.units import Units

EXACT = 1e-12
"""An error, or a relative distance, that is at the level of rounding."""

_LARGEST_SYSTEM = 5000  # The most unknowns that polishing solves for.
_MOST_ROUNDS, _MOST_SETBACKS = 12, 2
_DAMPING, _REFINEMENTS = 1e-10, 2  # Iterative refinement takes the damping out again.
_LEAST_GRADIENT = 1e-3  # In residual units.
_CLEARANCE = 8  # In rounding errors of a residual.
_STEEP = 1e4  # The ratio of slopes from which a kink is missed on its gentle side.


def polished_point(
    form: RowForm, units: Units, point: Point, residual: Floats, out_of_time: Callable[[], bool]
) -> Point | None:
    """The optimum for the best guess of the active set that a few rounds find, or None."""
    try:
        with np.errstate(all="ignore"):
            return _active_set_rounds(form, units, point, residual, out_of_time)
    except ArithmeticError:
        return None


def snapped_point(form: RowForm, units: Units, point: Point, residual: Floats) -> Point:
    """The point with the multipliers that seem to belong on a bound moved there."""
    return Point(_guess(form, units, point.alpha, residual)[0], point.x)


def _guess(form: RowForm, units: Units, alpha: Floats, residual: Floats) -> tuple[Floats, Mask]:
    """The multipliers that a gradient step takes to a bound, moved there; and which are not."""
    size, gradient = units.multiplier_at(alpha), residual - form.curvature * alpha
    relative = 1.0 if units.rows is None else units.residual / units.rows
    # In a band about the margin, all residuals are far smaller than the problem's unit.
    usual = float(np.abs(gradient * relative).mean())
    usual = min(max(usual, _LEAST_GRADIENT * units.residual), units.residual)
    trial = alpha + gradient * (relative**2 * size / usual)
    # A multiplier goes only to its nearer bound; one that is drawn further is left free.
    low_is_nearer = alpha - form.lower <= form.upper - alpha
    at_lower = (trial <= form.lower) & low_is_nearer
    at_upper = (trial >= form.upper) & ~low_is_nearer | (form.lower == form.upper)
    snapped = np.where(at_lower, form.lower, np.where(at_upper, form.upper, alpha))
    return snapped, ~(at_lower | at_upper)


def _active_set_rounds(
    form: RowForm,
    units: Units,
    start: Point,
    residual: Floats,
    out_of_time: Callable[[], bool],
) -> Point | None:
    """Solve for the free rows and correct the guess, while the number of wrong guesses falls."""
    (previous, x), size = start, units.multiplier_at(start.alpha)
    alpha, free = _guess(form, units, start.alpha, residual)
    step_form = form.around(start, residual)
    damping = _DAMPING * min(units.residual / size, units.diagonal or np.inf)
    clearance = _CLEARANCE * units.rounding(form, start)
    fewest, setbacks, point = form.size + 1, 0, None
    for _ in range(_MOST_ROUNDS):
        rows = free.nonzero()[0]
        if min(len(rows), np.inf if form.kernels else len(x)) > _LARGEST_SYSTEM or out_of_time():
            break
        if (alpha != previous).any():
            step_form = step_form.around(Point(alpha - previous, np.zeros(len(x))))
        step = np.zeros(form.size)
        step[rows], dx = _solve_free_rows(step_form.take(rows), clearance, damping)
        step_form = step_form.around(Point(step, dx))
        previous, x = alpha + step, x + dx

        below, above = previous - form.lower, form.upper - previous
        inwards = step_form.target * np.where(below < above, 1.0, -1.0)
        leaving = free & (np.minimum(below, above) < EXACT * size)
        entering = ~free & (inwards > EXACT * units.residual) & (form.lower < form.upper)
        alpha = np.where(leaving, np.where(below < above, form.lower, form.upper), previous)
        wrong = int((entering | (np.abs(alpha - previous) > EXACT * size)).sum())
        if wrong < fewest:
            fewest, point = wrong, Point(alpha, x)
        else:
            setbacks += 1
        if not wrong or setbacks > _MOST_SETBACKS:
            break
        free = free & ~leaving | entering
    return point


def _solve_free_rows(part: RowForm, clearance: float, damping: float) -> tuple[Floats, Floats]:
    """The step to the optimum of the free rows."""
    if not part.size:
        weights = part.weights_for(np.zeros(0))
        return np.zeros(0), np.concatenate([weights, np.zeros(part.equalities)])
    target = part.target + clearance * _safe_side(part)
    solve = SaddleSystem(part).factor(part.curvature + damping)
    step, dx = solve(target, part.cost)
    for _ in range(_REFINEMENTS):
        reached = part.kernel_values(step) + part.design.times(dx) + part.curvature * step
        balanced = part.design.transposed_times(step) - part.penalty * dx
        more, more_x = solve(target - reached, part.cost - balanced)
        step, dx = step + more, dx + more_x
    return step, dx


def _safe_side(part: RowForm) -> Floats:
    """Which way to miss the kink of a loss whose other side is far steeper.

    With a huge C on separable data, a margin of 1 − 1e-16 would cost more than the whole optimum.
    """
    below, above = -part.lower, part.upper
    side = (above > _STEEP * below).astype(np.float64) - (below > _STEEP * above)
    side[(part.curvature > 0) | (above == np.inf)] = 0.0
    return side
