"""Dual coordinate descent with shrinking, for linear problems with too many features for Newton.

Intercepts are in every row, which stalls coordinate steps, or forbids them if they have no penalty.
So they follow the method of multipliers: a proximal term ties each to its last value, which moves
after every pass. A line search along the last two passes adds much of what conjugate gradients
would.
"""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.backend import (
    Answer,
    Design,
    Dual,
    FlatDesign,
    Floats,
    Iterate,
    Limits,
    RowForm,
    Settings,
    Stop,
    dense,
    dot,
    make_feasible,
)
from svmqp.backend.compiled import inlined, summing

from . import costs


def coordinate_descent(dual: Dual, start: Iterate, settings: Settings, passes: float) -> Answer:
    """Solve the dual from a feasible start, in about ``passes`` full passes or not at all."""
    form, limits = dual.form, Limits(settings)
    alpha, x = start.x.copy(), np.concatenate([form.weights_for(start.x), start.y])
    flat, width, inverse = _with_one_penalty(form, x)
    w, others, beside = x[:width], x[width:], flat.beside
    penalty, cost = form.penalty[width:], form.cost[width:]

    measure_rows(tuple(flat), inverse, diagonal := np.empty(form.size))
    sizes = np.square(beside).mean(axis=0)
    proximal = costs.INTERCEPT_PENALTY * np.where(sizes > 0, sizes, 1.0) / (diagonal.mean() or 1.0)
    inverses = 1 / (penalty + proximal)
    diagonal += np.square(beside) @ inverses + form.curvature
    state = (tuple(flat), (form.target, form.lower, form.upper, form.curvature), alpha, w, others)

    def iterate() -> Iterate:
        feasible = alpha
        if width < form.penalised:
            # A penalised intercept is read off the multipliers, so they must add up to it exactly.
            sums = cost + penalty * others
            balance = replace(form, design=Design.of(beside), penalty=0 * sums, cost=sums)
            feasible, _ = make_feasible(balance, alpha, 1.0)
        return Iterate(feasible.copy(), x[form.penalised :].copy(), np.zeros(form.size))

    random, active = np.random.default_rng(0), np.arange(form.size)
    history, direction = deque[Floats](maxlen=2), np.zeros(width)
    violation, work, checked_work, checked_gap, iterations = np.inf, 0.0, 0.0, np.inf, 0
    while True:
        imbalance = np.einsum("ij,i->j", beside, alpha) - cost - penalty * others
        others += imbalance * inverses
        random.shuffle(active)
        share = len(active) / form.size
        kept, violation, gap = sweep(*state, inverse, inverses, diagonal, active, violation)
        # Even a sweep of no rows counts, or rows that all rest would never be woken.
        work += max(share, costs.LEAST_SWEEP)
        active, iterations = active[:kept], iterations + 1
        gap += costs.IMBALANCE_PRICE * dot(
            np.abs(imbalance), np.abs(others) + costs.IMBALANCE_PRICE
        )
        if share == 1:
            norm = 0.5 * (dot(w, w) / inverse + dot(others, penalty * others))
            goal = settings.tol * abs(form.row_value(alpha, form.target) - norm + form.offset)
            checked_work, checked_gap = work, gap
        if share == 1 and gap <= goal:
            return Answer(Stop.SOLVED, iterate(), iterations, on_bounds=True)
        if limits.reached(iterations, iterate):
            return Answer(Stop.LIMIT, iterate(), iterations, on_bounds=True)
        if work > passes:
            return Answer(Stop.STALLED, iterate(), iterations, on_bounds=True)
        latest = alpha.copy()
        if len(history) == 2 and share * form.design.stored > costs.EXTRAPOLATE_FROM * width:
            _extrapolate(*state, inverse, inverses, history[0], direction)
        history.append(latest)
        is_due = gap <= max(costs.UNSHRINK_GOAL * goal, costs.UNSHRINK_GAIN * checked_gap)
        if share < 1 and (is_due or work > checked_work + costs.UNSHRINK_PASSES):
            active = np.arange(form.size)


def _with_one_penalty(form: RowForm, x: Floats) -> tuple[FlatDesign, int, float]:
    """The design, its wide part's width and one over that part's penalty; may rescale ``x``."""
    flat, count = form.design.flat, form.penalised
    width = len(x) - flat.beside.shape[1]
    if width <= count and form.penalty[:width].min() == form.penalty[:width].max():
        return flat, width, 1 / form.penalty[0]
    stretch = np.sqrt(form.penalty[:count])
    x[:count] *= stretch
    features = form.penalised_design.with_columns_scaled(1 / stretch)
    return (
        features.flat._replace(beside=np.array(dense(form.equality_columns), order="C")),
        count,
        1.0,
    )


@summing
def measure_rows(flat: Any, inverse: float, lengths: Any) -> None:
    """Write what the wide part of each row adds to the Hessian's diagonal."""
    entries, _, starts, sample, scale, _ = flat
    for i in range(len(sample)):
        square = 0.0
        for k in range(np.uintp(starts[sample[i]]), np.uintp(starts[sample[i] + 1])):
            square += entries[k] * entries[k]
        lengths[i] = inverse * square * scale[i] ** 2


@inlined
def add_row(
    flat: Any, i: Any, step: float, w: Any, inverse: float, others: Any, inverses: Any
) -> None:
    """Move the unknowns as a step in row i's multiplier does."""
    entries, indices, starts, sample, scale, beside = flat
    first, last = np.uintp(starts[sample[i]]), np.uintp(starts[sample[i] + 1])
    factor = step * scale[i] * inverse
    if len(indices):
        for k in range(first, last):
            w[np.uint32(indices[k])] += factor * entries[k]
    else:
        for k in range(last - first):
            w[k] += factor * entries[first + k]
    for j in range(len(others)):
        others[j] += step * beside[i, j] * inverses[j]


@summing
def sweep(
    flat: Any,
    losses: Any,
    alpha: Any,
    w: Any,
    others: Any,
    inverse: float,
    inverses: Any,
    diagonal: Any,
    active: Any,
    threshold: float,
) -> tuple[int, float, float]:
    """One pass, dropping from ``active`` the rows held on a bound by more than ``threshold``.

    Returns how many rows remain, the worst violation, and the sum of the rows' duality gaps.
    """
    entries, indices, starts, sample, scale, beside = flat
    target, lower, upper, curvature = losses
    kept, worst, gap = 0, 0.0, 0.0
    for i in active:
        first, last = np.uintp(starts[sample[i]]), np.uintp(starts[sample[i] + 1])
        value = 0.0
        if len(indices):
            for k in range(first, last):
                value += entries[k] * w[np.uint32(indices[k])]
        else:
            for k in range(last - first):
                value += entries[first + k] * w[k]
        gradient = target[i] - scale[i] * value - curvature[i] * alpha[i]
        for j in range(len(others)):
            gradient -= beside[i, j] * others[j]
        end = upper[i] if gradient > 0 else lower[i]
        room = end - alpha[i]
        if room == 0 and abs(gradient) > threshold:
            continue
        active[kept] = i
        kept += 1
        if room == 0 or gradient == 0:
            continue
        worst = max(worst, abs(gradient))
        if curvature[i] > 0:
            gap += min(gradient * room, 0.5 * gradient * gradient / curvature[i])
        else:
            gap += gradient * room if abs(room) < np.inf else abs(gradient) * (abs(alpha[i]) + 1.0)
        step = gradient / max(diagonal[i], 1e-100)
        step, alpha[i] = (room, end) if abs(step) >= abs(room) else (step, alpha[i] + step)
        add_row(flat, i, step, w, inverse, others, inverses)
    return kept, worst, gap


@summing
def _extrapolate(
    flat: Any,
    losses: Any,
    alpha: Any,
    w: Any,
    others: Any,
    inverse: float,
    inverses: Any,
    earlier: Any,
    direction: Any,
) -> None:
    """Carry the free multipliers on along their move since ``earlier``, as far as pays."""
    target, lower, upper, curvature = losses
    free = np.flatnonzero((alpha > lower) & (alpha < upper))
    direction[:] = 0.0
    direction_beside, slope, second = np.zeros(len(others)), 0.0, 1e-300
    for i in free:
        move = alpha[i] - earlier[i]
        slope += move * (target[i] - curvature[i] * alpha[i])
        second += curvature[i] * move * move
        add_row(flat, i, move, direction, inverse, direction_beside, inverses)
    for k in range(len(w)):
        slope -= direction[k] * w[k] * (1 / inverse)
        second += direction[k] * direction[k] * (1 / inverse)
    for j in range(len(others)):
        slope -= direction_beside[j] * others[j] / inverses[j]
        second += direction_beside[j] * direction_beside[j] / inverses[j]
    length = min(max(slope / second, 0.0), 10.0)
    for k in range(len(w)):
        w[k] += length * direction[k]
    for j in range(len(others)):
        others[j] += length * direction_beside[j]
    for i in free:
        wanted = alpha[i] + length * (alpha[i] - earlier[i])
        alpha[i] = min(max(wanted, lower[i]), upper[i])
        if alpha[i] != wanted:
            add_row(flat, i, alpha[i] - wanted, w, inverse, others, inverses)
