"""The best intercepts for given functions, in the middle of their interval where not unique."""

import numpy as np

from svmqp.numerics.arrays import Floats, dot
from svmqp.rows.design import NARROW
from svmqp.rows.form import RowForm


def best_free_unknowns(form: RowForm, residual: Floats, current: Floats) -> Floats:
    """Minimise over each free unknown that has piecewise linear rows of its own.

    ``residual`` leaves the free unknowns out. All others keep their ``current`` value.
    """
    if form.groups is None or form.free > NARROW:
        return current
    label, coefficient = form.groups
    best = current.copy()
    for group in range(form.free):
        member = (coefficient != 0) & (label == group)
        rows = slice(None) if member.all() else member.nonzero()[0]
        if member.any() and not (form.curved and form.curvature[rows].any()):
            slope = form.cost[form.penalised + group]
            ends = form.lower[rows], form.upper[rows]
            best[group] = _middle(residual[rows], coefficient[rows], *ends, slope)
    return best


def _middle(residual: Floats, coefficient: Floats, low: Floats, high: Floats, cost: float) -> float:
    """The middle minimiser of ``cost·v + Σ ℓ(residual − coefficient·v)``: a weighted median."""
    leverage = np.abs(coefficient)
    if high.max() == np.inf:  # A constraint acts as a loss that outweighs all the others.
        finite = np.abs(np.nan_to_num([low, high], posinf=0.0, neginf=0.0)).sum(axis=0)
        price = (2 * (dot(finite, leverage) + abs(cost)) or 1.0) / leverage
        low, high = np.maximum(low, -price), np.minimum(high, price)
    kinks = residual / coefficient
    order = kinks.argsort()
    rise = ((high - low) * leverage)[order].cumsum()
    descent = dot(coefficient, np.where(coefficient > 0, high, low)) - cost
    level = 1e-12 * rise[-1]
    first, last = np.minimum(rise.searchsorted([descent - level, descent + level]), len(rise) - 1)
    return float(0.5 * (kinks[order[first]] + kinks[order[last]]))
