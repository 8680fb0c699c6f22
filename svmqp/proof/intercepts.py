"""The best intercepts and slack variables for given functions."""

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, Mask, dot, sample, times
from svmqp.rows.design import NARROW
from svmqp.rows.form import RowForm

_FLAT = 1e-12  # A slope below this share of the steepest is zero.
_SORTED_WHOLE, _NEAR_SAMPLES = 4000, 8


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
                    residual[rows], groups.coefficient[rows], *ends, cost, current[group]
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


def slack_rows(form: RowForm, slacks: Mask) -> Indices:
    """The rows that these slack variables loosen."""
    if not slacks.any():
        return np.zeros(0, dtype=np.intp)
    return np.flatnonzero(slacks[form.groups.label] & (form.groups.coefficient != 0))


def slack_corrections(form: RowForm, residual: Floats, slacks: Mask | None = None) -> Floats:
    """The change in each slack variable that makes it the cheapest to satisfy its rows."""
    groups, slacks = form.groups, slack_variables(form) if slacks is None else slacks
    rows = slack_rows(form, slacks)
    needed = np.full(form.equalities, -np.inf)
    np.maximum.at(needed, groups.label[rows], residual[rows] / np.abs(groups.coefficient[rows]))
    return np.sign(form.cost[form.penalised :]) * np.where(needed > -np.inf, needed, 0.0)


def _weighted_median(
    residual: Floats, coefficient: Floats, low: Floats, high: Floats, cost: float, guess: float
) -> float:
    """The middle minimiser of ``cost·v + Σ ℓ(residual − coefficient·v)``."""
    if high.max() == np.inf:  # A constraint acts as a loss that outweighs all the others.
        leverage = np.abs(coefficient)
        finite = np.abs(np.nan_to_num([low, high], posinf=0.0, neginf=0.0)).sum(axis=0)
        price = (2 * (dot(finite, leverage) + abs(cost)) or 1.0) / leverage
        low, high = np.maximum(low, -price), np.minimum(high, price)
    kinks, low, high = residual / coefficient, coefficient * low, coefficient * high
    # What each row takes off the slope, below its kink and above it.
    below, above = np.maximum(low, high), np.minimum(low, high)
    if len(kinks) > _SORTED_WHOLE:  # The guess is nearly always good, which saves the sorting.
        apart = kinks - guess
        radius = np.sort(np.abs(sample(apart)))[_NEAR_SAMPLES]
        is_passed, is_ahead = apart < -radius, apart > radius
        near = (~(is_passed | is_ahead)).nonzero()[0]
        outside = float((above * is_passed).sum()), float((below * is_ahead).sum())
        ends = _flat_stretch(kinks[near], below[near], above[near], cost, *outside)
        if kinks[near].min() < ends[0] and ends[1] < kinks[near].max():
            return 0.5 * sum(ends)
    return 0.5 * sum(_flat_stretch(kinks, below, above, cost, 0.0, 0.0))


def _flat_stretch(
    kinks: Floats, below: Floats, above: Floats, cost: float, passed: float, ahead: float
) -> tuple[float, float]:
    """The kinks between which the slope is zero, with what other rows take off it on each side."""
    order = kinks.argsort()
    # Adding up from both ends keeps a heavy row far away from swamping the light ones nearby.
    left, right = passed + above[order].cumsum(), ahead + below[order[::-1]].cumsum()[::-1]
    left, right = left[:-1], right[1:]
    slope, flat = cost - left - right, _FLAT * (np.abs(left) + np.abs(right) + abs(cost))
    first, last = order[np.count_nonzero(slope < -flat)], order[np.count_nonzero(slope <= flat)]
    return float(kinks[first]), float(kinks[last])
