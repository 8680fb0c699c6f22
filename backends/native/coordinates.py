"""Dual coordinate ascent with shrinking, for linear problems with too many features for Newton.

Intercepts are in every row, which stalls coordinate steps, or forbids them if they are free. So
they follow the method of multipliers: a spring ties each to its last value, and the anchor moves
after every pass. A line search along the last two passes adds much of what conjugate gradients
would.
"""

import time
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.backend import Answer, Iterate, Settings, Stop
from svmqp.kernels.compiled.lanes import inlined, summing
from svmqp.numerics.arrays import Floats, dense, dot, scale_columns
from svmqp.proof.multipliers import make_feasible
from svmqp.rows.design import Design, FlatDesign
from svmqp.rows.form import RowForm

_SPRING = 50.0


def ascend_coordinates(form: RowForm, start: Iterate, settings: Settings, passes: float) -> Answer:
    """Solve the dual to a relative gap of ``settings.tol``, in about ``passes`` full passes."""
    deadline = time.perf_counter() + (settings.time_limit or np.inf)
    alpha, x = start.x.copy(), np.concatenate([form.weights_for(start.x), start.y])
    flat, width, give = _with_one_penalty(form, x)
    w, others, beside = x[:width], x[width:], flat.beside
    penalty, cost = form.penalty[width:], form.cost[width:]

    _measure(tuple(flat), give, diagonal := np.empty(form.size))
    sizes = np.square(beside).mean(axis=0)
    springs = _SPRING * np.where(sizes > 0, sizes, 1.0) / (diagonal.mean() or 1.0)
    gives = 1 / (penalty + springs)
    diagonal += np.square(beside) @ gives + form.curvature
    state = (tuple(flat), (form.target, form.lower, form.upper, form.curvature), alpha, w, others)

    random, active = np.random.default_rng(0), np.arange(form.size)
    history, direction = deque[Floats](maxlen=2), np.zeros(width)
    firmness, work, checked_at, iterations = np.inf, 0.0, (0.0, np.inf), 0
    while True:
        imbalance = np.einsum("ij,i->j", beside, alpha) - cost - penalty * others
        others += imbalance * gives
        random.shuffle(active)
        share = len(active) / form.size
        kept, firmness, gap = _sweep(*state, give, gives, diagonal, active, firmness)
        active, work, iterations = active[:kept], work + share, iterations + 1
        gap += dot(np.abs(imbalance), np.abs(others) + 0.1) * 0.1
        if share == 1:
            norm = 0.5 * (dot(w, w) / give + dot(others, penalty * others))
            goal = settings.tol * abs(form.row_value(alpha, form.target) - norm + form.offset)
            checked_at = work, gap
        stop = Stop.SOLVED if share == 1 and gap <= goal else None
        if iterations >= (settings.max_iter or np.inf) or time.perf_counter() > deadline:
            stop = stop or Stop.LIMIT
        if stop or work > passes or iterations > 20 * passes:
            break
        latest = alpha.copy()
        if len(history) == 2 and 4 * share * form.design.stored > width:
            _extrapolate(*state, give, gives, history[0], direction)
        history.append(latest)
        if gap <= max(0.7 * goal, 1e-2 * checked_at[1]) or work > checked_at[0] + 4:
            active = active if share == 1 else np.arange(form.size)
    if width < form.penalised:
        # A penalised intercept is read off the multipliers, so they must add up to it exactly.
        sums = cost + penalty * others
        alpha, _ = make_feasible(
            replace(form, design=Design.of(beside), penalty=0 * sums, cost=sums), alpha, 1.0
        )
    iterate = Iterate(alpha, x[form.penalised :], np.zeros(form.size))
    return Answer(stop or Stop.STALLED, iterate, iterations, on_bounds=True)


def _with_one_penalty(form: RowForm, x: Floats) -> tuple[FlatDesign, int, float]:
    """The design, its wide part's width and one over that part's penalty; may rescale ``x``."""
    flat, count = form.design.flat, form.penalised
    width = len(x) - flat.beside.shape[1]
    if width <= count and form.penalty[:width].min() == form.penalty[:width].max():
        return flat, width, 1 / form.penalty[0]
    stretch = np.sqrt(form.penalty[:count])
    x[:count] *= stretch
    features = Design.of(scale_columns(form.penalised_design.matrix, 1 / stretch))
    return features.flat._replace(beside=np.array(dense(form.free_columns), order="C")), count, 1.0


@summing
def _measure(flat: Any, give: float, lengths: Any) -> None:
    entries, _, starts, sample, scale, _ = flat
    for i in range(len(sample)):
        square = 0.0
        for k in range(np.uintp(starts[sample[i]]), np.uintp(starts[sample[i] + 1])):
            square += entries[k] * entries[k]
        lengths[i] = give * square * scale[i] ** 2


@inlined
def _add_row(flat: Any, i: Any, step: float, w: Any, give: float, others: Any, gives: Any) -> None:
    """Move the unknowns as a step in row i's multiplier does."""
    entries, indices, starts, sample, scale, beside = flat
    first, last = np.uintp(starts[sample[i]]), np.uintp(starts[sample[i] + 1])
    pull = step * scale[i] * give
    if len(indices):
        for k in range(first, last):
            w[np.uint32(indices[k])] += pull * entries[k]
    else:
        for k in range(last - first):
            w[k] += pull * entries[first + k]
    for j in range(len(others)):
        others[j] += step * beside[i, j] * gives[j]


@summing
def _sweep(
    flat: Any,
    losses: Any,
    alpha: Any,
    w: Any,
    others: Any,
    give: float,
    gives: Any,
    diagonal: Any,
    active: Any,
    firmness: float,
) -> tuple[int, float, float]:
    """One pass, dropping from ``active`` the rows held on a bound by more than ``firmness``.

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
        push = target[i] - scale[i] * value - curvature[i] * alpha[i]
        for j in range(len(others)):
            push -= beside[i, j] * others[j]
        end = upper[i] if push > 0 else lower[i]
        room = end - alpha[i]
        if room == 0 and abs(push) > firmness:
            continue
        active[kept] = i
        kept += 1
        if room == 0 or push == 0:
            continue
        worst = max(worst, abs(push))
        if curvature[i] > 0:
            gap += min(push * room, 0.5 * push * push / curvature[i])
        else:
            gap += push * room if abs(room) < np.inf else abs(push) * (abs(alpha[i]) + 1.0)
        step = push / max(diagonal[i], 1e-100)
        step, alpha[i] = (room, end) if abs(step) >= abs(room) else (step, alpha[i] + step)
        _add_row(flat, i, step, w, give, others, gives)
    return kept, worst, gap


@summing
def _extrapolate(
    flat: Any,
    losses: Any,
    alpha: Any,
    w: Any,
    others: Any,
    give: float,
    gives: Any,
    earlier: Any,
    direction: Any,
) -> None:
    """Carry the free multipliers on along their move since ``earlier``, as far as pays."""
    target, lower, upper, curvature = losses
    free = np.flatnonzero((alpha > lower) & (alpha < upper))
    direction[:] = 0.0
    sideways, slope, bend = np.zeros(len(others)), 0.0, 1e-300
    for i in free:
        move = alpha[i] - earlier[i]
        slope += move * (target[i] - curvature[i] * alpha[i])
        bend += curvature[i] * move * move
        _add_row(flat, i, move, direction, give, sideways, gives)
    for k in range(len(w)):
        slope -= direction[k] * w[k] * (1 / give)
        bend += direction[k] * direction[k] * (1 / give)
    for j in range(len(others)):
        slope -= sideways[j] * others[j] / gives[j]
        bend += sideways[j] * sideways[j] / gives[j]
    length = min(max(slope / bend, 0.0), 10.0)
    for k in range(len(w)):
        w[k] += length * direction[k]
    for j in range(len(others)):
        others[j] += length * sideways[j]
    for i in free:
        wanted = alpha[i] + length * (alpha[i] - earlier[i])
        alpha[i] = min(max(wanted, lower[i]), upper[i])
        if alpha[i] != wanted:
            _add_row(flat, i, alpha[i] - wanted, w, give, others, gives)
