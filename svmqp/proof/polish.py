"""Polishing: guess which multipliers sit on a bound, and solve exactly for the others."""

import numpy as np

from svmqp.numerics.arrays import Floats, Mask
from svmqp.proof.certificate import Proof, certify
from svmqp.rows.form import Point, RowForm
from svmqp.rows.saddle import SaddleSystem
from svmqp.rows.units import Units

LARGEST_SYSTEM = 5000
"""The most unknowns that polishing solves for."""

_ROUNDS = 12
_EXACT = 1e-12


def polish(form: RowForm, units: Units, proof: Proof, tol: float) -> Proof:
    """A point whose multipliers lie exactly on their bounds, unless its certificate is worse."""
    if proof.error == np.inf:
        return proof
    size = units.multiplier_at(proof.point.alpha)
    snapped, free = _guess(form, units, proof, size)
    if proof.error <= min(_EXACT, tol) and (snapped == proof.point.alpha).all():
        return proof
    try:
        with np.errstate(all="ignore"):
            point = _settle(form, units, proof, snapped, free, size)
    except ArithmeticError:
        point = None
    if point is not None and (polished := certify(form, units, point)).error <= max(
        proof.error, _EXACT
    ):
        return polished
    # On degenerate problems the exact solve can fail although the guess is as good as the point.
    guessed = certify(form, units, Point(snapped, proof.point.x))
    return guessed if guessed.error <= max(proof.error, 0.1 * tol) else proof


def snap(form: RowForm, units: Units, proof: Proof) -> Point:
    """The point with the multipliers that seem to belong on a bound moved there."""
    alpha, _ = _guess(form, units, proof, units.multiplier_at(proof.point.alpha))
    return Point(alpha, proof.point.x)


def _guess(form: RowForm, units: Units, proof: Proof, size: float) -> tuple[Floats, Mask]:
    alpha = proof.point.alpha
    push = proof.residual - form.curvature * alpha
    relative = 1.0 if units.rows is None else units.residual / units.rows
    # In a band about the margin, all residuals are far smaller than the problem's unit.
    usual = min(max(float(np.abs(push * relative).mean()), 1e-3 * units.residual), units.residual)
    trial = alpha + push * (relative**2 * size / usual)
    # A multiplier goes only to its nearer bound; one that is pulled further is left free.
    low_is_nearer = alpha - form.lower <= form.upper - alpha
    at_lower = (trial <= form.lower) & low_is_nearer
    at_upper = (trial >= form.upper) & ~low_is_nearer | (form.lower == form.upper)
    snapped = np.where(at_lower, form.lower, np.where(at_upper, form.upper, alpha))
    return snapped, ~(at_lower | at_upper)


def _settle(
    form: RowForm, units: Units, proof: Proof, alpha: Floats, free: Mask, size: float
) -> Point | None:
    """Primal-dual active set rounds, for as long as the number of wrong guesses falls."""
    previous, x = proof.point
    step_form = form.around(proof.point, proof.residual)
    damping = 1e-10 * min(units.residual / size, units.stiffness or np.inf)
    clearance = 8 * units.rounding(form, proof.point)
    fewest, setbacks, point = form.size + 1, 0, None
    for _ in range(_ROUNDS):
        rows = free.nonzero()[0]
        if min(len(rows), np.inf if form.kernels else len(x)) > LARGEST_SYSTEM:
            break
        if (alpha != previous).any():
            step_form = step_form.around(Point(alpha - previous, np.zeros(len(x))))
        step = np.zeros(form.size)
        step[rows], dx = _solve_free_rows(step_form.take(rows), clearance, damping)
        step_form = step_form.around(Point(step, dx))
        previous, x = alpha + step, x + dx

        below, above = previous - form.lower, form.upper - previous
        pull = step_form.target * np.where(below < above, 1.0, -1.0)
        leaving = free & (np.minimum(below, above) < _EXACT * size)
        entering = ~free & (pull > _EXACT * units.residual) & (form.lower < form.upper)
        alpha = np.where(leaving, np.where(below < above, form.lower, form.upper), previous)
        wrong = int((entering | (np.abs(alpha - previous) > _EXACT * size)).sum())
        if wrong < fewest:
            fewest, point = wrong, Point(alpha, x)
        else:
            setbacks += 1
        if not wrong or setbacks > 2:
            break
        free = free & ~leaving | entering
    return point


def _solve_free_rows(part: RowForm, clearance: float, damping: float) -> tuple[Floats, Floats]:
    """The step to the optimum of the free rows. Refinement takes the damping out again."""
    if not part.size:
        return np.zeros(0), np.concatenate([part.weights_for(np.zeros(0)), np.zeros(part.free)])
    target = part.target + clearance * _safe_side(part)
    solve = SaddleSystem(part).factor(part.curvature + damping)
    step, dx = solve(target, part.cost)
    for _ in range(2):
        reached = part.kernel_values(step) + part.design.times(dx) + part.curvature * step
        pulled = part.design.transposed_times(step) - part.penalty * dx
        more, more_x = solve(target - reached, part.cost - pulled)
        step, dx = step + more, dx + more_x
    return step, dx


def _safe_side(part: RowForm) -> Floats:
    """Which way to miss the kink of a loss whose other side is far steeper.

    With a huge C on separable data, a margin of 1 − 1e-16 would cost more than the whole optimum.
    """
    below, above = -part.lower, part.upper
    side = (above > 1e4 * below).astype(np.float64) - (below > 1e4 * above)
    side[(part.curvature > 0) | (above == np.inf)] = 0.0
    return side
