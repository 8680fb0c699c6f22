"""The best intercepts and slack variables for given functions."""

import numpy as np

from svmqp.numerics.arrays import Floats, Mask, dot, times
from svmqp.rows.design import NARROW
from svmqp.rows.form import RowForm

_FLAT = 1e-12  # A slope below this share of the steepest is zero.


def best_unpenalised(form: RowForm, residual: Floats, current: Floats) -> Floats:
    """Minimise exactly over the unpenalised unknowns that allow it, and keep the others.

    ``residual`` leaves them all out. Where the best value is not unique, it is the middle one.
    """
    groups, best = form.groups, current.copy()
    if form.equalities <= NARROW and groups.are_disjoint:
        for group in range(form.equalities):
            member = (groups.coefficient != 0) & (groups.label == group)
            rows = slice(None) if member.all() else member.nonzero()[0]
            if member.any() and not (form.curved and form.curvature[rows].any()):
                ends, cost = (form.lower[rows], form.upper[rows]), form.cost[form.penalised + group]
                best[group] = _weighted_median(
                    residual[rows], groups.coefficient[rows], *ends, cost
                )
    elif form.hard is not None:
        best += slack_corrections(form, residual - times(form.equality_columns, current))
    return best


def slack_variables(form: RowForm) -> Mask:
    """Which unpenalised unknowns have a price, and only loosen inequalities of their own."""
    groups, count = form.groups, form.equalities
    if form.hard is None or not count:
        return np.zeros(count, dtype=bool)
    is_member = groups.coefficient != 0
    loosens = groups.coefficient * form.cost[form.penalised :][groups.label] > 0
    loosens &= form.hard & (form.lower > -np.inf)
    members = groups.sums(is_member.astype(np.float64), count)
    return np.asarray((members > 0) & (groups.sums(loosens.astype(np.float64), count) == members))


def slack_corrections(form: RowForm, residual: Floats, slacks: Mask | None = None) -> Floats:
    """The change in each slack variable that makes it the cheapest to satisfy its rows."""
    groups, slacks = form.groups, slack_variables(form) if slacks is None else slacks
    rows = (slacks[groups.label] & (groups.coefficient != 0)).nonzero()[0] if slacks.any() else []
    needed = np.full(form.equalities, -np.inf)
    np.maximum.at(needed, groups.label[rows], residual[rows] / np.abs(groups.coefficient[rows]))
    return np.sign(form.cost[form.penalised :]) * np.where(needed > -np.inf, needed, 0.0)


def _weighted_median(
    residual: Floats, coefficient: Floats, low: Floats, high: Floats, cost: float
) -> float:
    """The middle minimiser of ``cost·v + Σ ℓ(residual − coefficient·v)``."""
    leverage = np.abs(coefficient)
    if high.max() == np.inf:  # A constraint acts as a loss that outweighs all the others.
        finite = np.abs(np.nan_to_num([low, high], posinf=0.0, neginf=0.0)).sum(axis=0)
        price = (2 * (dot(finite, leverage) + abs(cost)) or 1.0) / leverage
        low, high = np.maximum(low, -price), np.minimum(high, price)
    kinks = residual / coefficient
    order = kinks.argsort()
    # The slope between kinks, from each row's slope on either side of its own. Adding up from
    # both ends keeps a heavy row far away from swamping the light ones nearby.
    before = (coefficient * np.where(coefficient > 0, high, low))[order]
    after = (coefficient * np.where(coefficient > 0, low, high))[order]
    passed, ahead = after.cumsum(), np.append(before[:0:-1].cumsum()[::-1], 0.0)
    slope, flat = cost - passed - ahead, _FLAT * (np.abs(passed) + np.abs(ahead) + abs(cost))
    ends = np.minimum(
        [np.count_nonzero(slope < -flat), np.count_nonzero(slope <= flat)], len(flat) - 1
    )
    return float(0.5 * kinks[order[ends]].sum())
