"""Dual coordinate ascent with shrinking, for linear problems with too many features for Newton.

Free unknowns follow the method of multipliers: each is tied to its last value by a spring, which
lets one multiplier move at a time, and the anchor is moved after every pass.
"""

import time
from typing import Any

import numpy as np

from svmqp.backend import Answer, Iterate, Settings, Stop
from svmqp.numerics.arrays import dense, dot, flat_rows, scale_columns
from svmqp.numerics.lanes import summing
from svmqp.numerics.maps import Picks
from svmqp.rows.form import RowForm

NARROW = 16
"""The most columns that may stand beside the features."""


def ascend_coordinates(form: RowForm, start: Iterate, settings: Settings, passes: float) -> Answer:
    """Solve the dual to a relative gap of ``settings.tol``, in about ``passes`` full passes."""
    deadline = time.perf_counter() + (settings.time_limit or np.inf)
    count, alpha = form.penalised, start.x.copy()
    (values, picks), *_ = form.design.groups
    width, penalty = values.shape[1], form.penalty.copy()
    x = np.concatenate([form.weights_for(alpha), start.y])
    stretch = np.ones(1)
    if not count - NARROW <= width <= count or np.ptp(penalty[:width]):
        width, stretch = count, np.sqrt(penalty[:count])
        values, picks = scale_columns(form.penalised_design.matrix, 1 / stretch), None
        x[:count] *= stretch
        penalty[:count] = 1.0
    picks = picks or Picks.identity(form.size)
    rows = (*flat_rows(values), picks.used_columns(), picks.scale, 1 / penalty[0])
    beside = np.ascontiguousarray(dense(form.design.split(width)[1].matrix))

    diagonal = _lengths(*rows)
    free_sizes = np.square(beside[:, count - width :]).mean(axis=0)
    penalty[count:] = 10 * np.where(free_sizes > 0, free_sizes, 1.0) / (diagonal.mean() or 1.0)
    give = 1 / penalty[width:]
    diagonal += np.einsum("ij,ij,j->i", beside, beside, give) + form.curvature
    box = (form.target, form.lower, form.upper, form.curvature, diagonal)

    random, active = np.random.default_rng(0), np.arange(form.size)
    firmness, work, iterations, stop, checked_at = np.inf, 0.0, 0, Stop.LIMIT, np.inf
    while True:
        excess = np.einsum("ij,i->j", beside[:, count - width :], alpha) - form.cost[count:]
        x[count:] += excess * give[count - width :]
        random.shuffle(active)
        everyone = len(active) == form.size
        work += len(active) / form.size
        kept, firmness, gap = _sweep(
            rows, beside, give, box, active, firmness, alpha, x[:width], x[width:]
        )
        active, iterations = active[:kept], iterations + 1
        gap += dot(np.abs(excess), np.ones(form.free))
        if iterations % 4 == 1:
            norm = 0.5 * dot(x[:count], penalty[:count] * x[:count])
            objective = abs(form.row_value(alpha, form.target) - norm + form.offset)
        if everyone and gap <= settings.tol * objective:
            stop = Stop.SOLVED
            break
        if iterations >= (settings.max_iter or np.inf) or time.perf_counter() > deadline:
            break
        if work > passes or iterations > 20 * passes:
            stop = Stop.STALLED
            break
        if everyone:
            checked_at = gap
        elif gap <= max(0.5 * settings.tol * objective, 1e-3 * checked_at):
            active = np.arange(form.size)
    return Answer(stop, Iterate(alpha, x[count:], np.zeros(form.size)), iterations, on_bounds=True)


@summing
def _lengths(entries: Any, indices: Any, starts: Any, sample: Any, scale: Any, give: float) -> Any:
    lengths = np.empty(len(sample))
    for i in range(len(sample)):
        square = 0.0
        for k in range(np.uintp(starts[sample[i]]), np.uintp(starts[sample[i] + 1])):
            square += entries[k] * entries[k]
        lengths[i] = give * square * scale[i] ** 2
    return lengths


@summing
def _sweep(
    rows: Any,
    beside: Any,
    gives: Any,
    box: Any,
    active: Any,
    firmness: float,
    alpha: Any,
    w: Any,
    others: Any,
) -> tuple[int, float, float]:
    """One pass, dropping from ``active`` the rows held on a bound by more than ``firmness``.

    Returns how many rows remain, the worst violation, and the sum of the rows' duality gaps.
    """
    entries, indices, starts, sample, scale, give = rows
    target, lower, upper, curvature, diagonal = box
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
        room = (upper[i] if push > 0 else lower[i]) - alpha[i]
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
        if abs(step) >= abs(room):
            step, alpha[i] = room, upper[i] if push > 0 else lower[i]
        else:
            alpha[i] += step
        pull = step * scale[i] * give
        if len(indices):
            for k in range(first, last):
                w[np.uint32(indices[k])] += pull * entries[k]
        else:
            for k in range(last - first):
                w[k] += pull * entries[first + k]
        for j in range(len(others)):
            others[j] += step * beside[i, j] * gives[j]
    return kept, worst, gap
