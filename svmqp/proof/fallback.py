"""A sensible model from a solve that was not finished: the best multiple of its functions.

Scaling changes every residual along a line, so the search needs no product with the data.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmqp.numerics.arrays import Floats, dense, dot, times
from svmqp.numerics.points import distinct_rows
from svmqp.proof.certificate import NOTHING_PROVED, Proof, Values, certify
from svmqp.proof.intercepts import best_unpenalised
from svmqp.proof.linear_programs import SOLVED, linear_program
from svmqp.rows.design import NARROW
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units

_NEARLY_SOLVED = 1e-2  # A model this near is kept, even if only a worse one is feasible.
_SHARE_OF_TOL = 0.1  # By how much a feasible model may break a constraint.
_LP_SECONDS = 0.5  # The time limit may be over already.
_WIDTH, _MOST_HALVINGS = 1e-4, 60  # Where a bisection stops: a relative width, or a count.


def zero_model(form: RowForm) -> Point:
    """The point with no functions, and the best intercepts and slack variables for that."""
    best = best_unpenalised(form, form.target, np.zeros(form.equalities))
    if form.equalities <= NARROW and not (form.curved or form.groups.are_disjoint):
        best = _best_shared(form, best)
    if form.curved and form.equalities <= NARROW and form.hard is None:
        for at, direction in enumerate(np.eye(form.equalities)):
            best[at] += _best_shift(form, best, direction)
    return Point(np.zeros(form.size), np.concatenate([np.zeros(form.penalised), best]))


def _best_shared(form: RowForm, otherwise: Floats) -> Floats:
    """The multipliers of the dual's equalities, in its linear program over the distinct rows."""
    rows = np.column_stack([dense(form.equality_columns), form.target])
    first, label = distinct_rows(rows)
    bounds = np.bincount(label, form.lower), np.bincount(label, form.upper)
    sides = form.cost[form.penalised :]
    found = linear_program(-rows[first, -1], rows[first, :-1].T, sides, sides, bounds, _LP_SECONDS)
    return found.y if found.status == SOLVED else otherwise


def _best_shift(form: RowForm, current: Floats, direction: Floats) -> float:
    residual = form.target - times(form.equality_columns, current)
    moved, cost = (
        times(form.equality_columns, direction),
        dot(form.cost[form.penalised :], direction),
    )
    reach = float(np.abs(residual[moved != 0] / moved[moved != 0]).max(initial=0.0))
    return _root(
        lambda step: cost - dot(form.best_multipliers(residual - step * moved), moved),
        -reach,
        reach,
    )


def best_multiple(form: RowForm, units: Units, proof: Proof, start: Proof, tol: float) -> Proof:
    """The best feasible model on the line from the zero model ``start`` through a proof's.

    It keeps the bound. It is the proof itself if there is none, or if the proof's model is as good.
    """
    if proof.certificate is NOTHING_PROVED:
        return start
    zero = start.point
    (alpha, x), change = proof.point, proof.residual - start.residual
    low, high = _feasible_scales(form, units, start.residual, change, tol)
    high = min(high, max(low, 1.0), _largest_scale(form, alpha))
    if not low <= high:
        is_worse = proof.certificate.violation >= start.certificate.violation
        if not (is_worse and proof.certificate.objective > start.certificate.objective):
            return proof
        low = high = 0.0
    curvature = dot(alpha, proof.values.kernel) + dot(x, form.penalty * x)

    def slope(scale: float) -> float:
        slopes = form.best_multipliers(start.residual + scale * change)
        return scale * curvature + dot(form.cost, x - zero.x) + dot(slopes, change)

    scale = _root(slope, low, high)
    point, linear = Point(alpha, zero.x + scale * (x - zero.x)), scale * proof.values.linear
    found = certify(form, units, point, Values(proof.values.kernel, linear), scale)
    if found.error <= tol and scale > 0:  # Scaled multipliers round anew, and may cancel otherwise.
        kernel = form.kernel_values(scale * alpha) / scale
        found = certify(form, units, point, Values(kernel, linear), scale)
    is_usable = proof.certificate.violation <= tol or proof.error <= _NEARLY_SOLVED
    is_better = found.error <= tol or found.certificate.objective < proof.certificate.objective
    if is_usable and not is_better:
        return proof
    return replace(found, point=Point(scale * alpha if form.kernels else alpha, found.point.x))


def _feasible_scales(
    form: RowForm, units: Units, start: Floats, change: Floats, tol: float
) -> tuple[float, float]:
    """The range of t ≥ 0 in which the residuals ``start + t·change`` break no constraint."""
    if form.hard is None or units.allowances is None:
        return 0.0, np.inf
    both_ways, room = form.hard & (form.lower == -np.inf), _SHARE_OF_TOL * tol * units.allowances
    spare = np.append((room - start)[form.hard], (room + start)[both_ways])
    rise = np.append(change[form.hard], -change[both_ways])
    if (spare[rise == 0] < 0).any():
        return np.inf, 0.0
    low = (spare[rise < 0] / rise[rise < 0]).max(initial=0.0)
    return float(low), float((spare[rise > 0] / rise[rise > 0]).min(initial=np.inf))


def _largest_scale(form: RowForm, alpha: Floats) -> float:
    """How far kernel functions can be scaled up before a multiplier leaves its bounds."""
    if not form.kernels:
        return np.inf
    rows = (alpha != 0) & (form.lower < form.upper)
    ends = np.where(alpha > 0, form.upper, form.lower)
    return float((ends[rows] / alpha[rows]).min(initial=np.inf))


def _root(slope: Callable[[float], float], low: float, high: float) -> float:
    """Where a rising slope passes zero, from below; or the end that is nearest to that."""
    if slope(low) >= 0:
        return low
    if slope(high) <= 0:
        return high
    for _ in range(_MOST_HALVINGS):
        middle = 0.5 * (low + high)
        low, high = (middle, high) if slope(middle) < 0 else (low, middle)
        if high - low <= _WIDTH * abs(middle):
            break
    return low
