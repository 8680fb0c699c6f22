"""Sequential minimal optimisation on a dense dual, two multipliers at a time.

Pairs are chosen by second-order gain (Fan, Chen and Lin, 2005), with whole vectors of candidates
compared at once. Each multiplier may be in at most one equality constraint.
"""

import time
from typing import Any

import numpy as np

from svmqp.backend import Answer, Iterate, Settings, Stop
from svmqp.numerics.lanes import (
    WIDTH,
    compiled,
    inlined,
    largest,
    load,
    splat,
    store,
    where_greater,
)
from svmqp.rows.form import Groups, RowForm

_BLOCKED = -1e300
_PROGRESS = 0.1  # A working set is left once its worst violation has fallen to this share.
_BURST = 32  # Steps within one equality constraint before the next has its turn.
_LANE_NUMBERS = np.arange(WIDTH, dtype=np.float64)


def optimise_pairs(
    form: RowForm, groups: Groups, start: Iterate, settings: Settings
) -> Answer | None:
    """Solve the dual from a feasible start; None if an interior point method would be faster."""
    deadline = time.perf_counter() + (settings.time_limit or np.inf)
    size = form.size
    # Each multiplier is measured by what it adds to its equality. Padding rows cannot move.
    rows = np.arange(-(-size // WIDTH) * WIDTH) % size
    tied = groups.coefficient[rows] != 0
    leverage = np.where(tied, groups.coefficient[rows], 1.0)
    unit = np.abs(leverage).max()
    leverage /= unit
    padded = form.take(rows).with_rows_scaled(1 / leverage)
    label = np.where(tied, groups.label[rows], form.free)
    label[size:] = -1
    hessian = padded.dual_hessian()
    hessian.ravel()[:: len(rows) + 1] += padded.curvature
    lower, upper = (end(padded.lower, padded.upper) for end in (np.minimum, np.maximum))
    alpha = start.x[rows] * leverage
    alpha[size:] = 0.0
    gradient = padded.target + padded.design.times(
        np.concatenate(
            [form.cost[: form.penalised] / form.penalty[: form.penalised], np.zeros(form.free)]
        )
    )
    if alpha.any():
        gradient -= np.einsum("ij,j->i", hessian, alpha)

    levels = np.zeros(form.free + 1)
    state = (
        hessian.ravel(),
        hessian.diagonal().copy(),
        gradient,
        alpha,
        lower,
        upper,
        label,
        levels,
    )
    _, violation = _steps(*state, np.inf, 0)
    goal = max(1e-2 * settings.tol, _PROGRESS * violation) if settings.partial else settings.tol
    affordable, steps = size * max(100, size // 4), 0
    allowed = min(settings.max_iter or affordable, affordable)
    while violation > goal and steps < allowed and not (steps and time.perf_counter() > deadline):
        taken, violation = _steps(*state, goal, min(allowed - steps, 20_000))
        steps += taken
        if not taken:
            break
    if violation > goal and steps >= affordable:
        return None
    x = np.where(alpha == padded.lower, form.lower[rows], alpha / leverage)
    x = np.where(alpha == padded.upper, form.upper[rows], x)[:size]
    y = levels[:-1] / unit
    z = (gradient * leverage)[:size] - form.free_columns @ y
    stop = Stop.SOLVED if violation <= goal else Stop.LIMIT
    return Answer(stop, Iterate(x, y, z), steps, on_bounds=True)


@inlined
def _best(scores: Any, positions: Any) -> tuple[float, int]:
    top = largest(scores)
    return top, int(largest(where_greater(top, scores, -1.0, positions)))


@inlined
def _update(
    gradient: Any, hessian: Any, i: int, j: int, up: float, down: float, rise: Any, fall: Any
) -> Any:
    """Apply a step to the gradient; find the row most eager to rise, and the most eager to fall."""
    size, numbers = len(gradient), load(_LANE_NUMBERS, 0)
    best, at, lowest = splat(_BLOCKED), splat(0.0), splat(_BLOCKED)
    for k in range(0, size, WIDTH):
        g = (
            load(gradient, k)
            - load(hessian, i * size + k) * up
            + load(hessian, j * size + k) * down
        )
        store(gradient, k, g)
        score = g + load(rise, k)
        at, best = where_greater(score, best, numbers + k, at), max(score, best)
        lowest = max(load(fall, k) - g, lowest)
    highest, row = _best(best, at)
    return highest, row, -largest(lowest)


@inlined
def _partner(gradient: Any, hessian: Any, diagonal: Any, i: int, fall: Any, sign: float) -> int:
    """The row whose move against row ``i`` gains most. With ``i = -1``, the best row on its own."""
    size, numbers = len(gradient), load(_LANE_NUMBERS, 0)
    best, at = splat(-1.0), splat(0.0)
    level, own, coupling = (gradient[i], diagonal[i], 2.0) if i >= 0 else (0.0, 0.0, 0.0)
    for k in range(0, size, WIDTH):
        slope = max((level - load(gradient, k)) * sign + load(fall, k), 0.0)
        bend = load(diagonal, k) + own - load(hessian, max(i, 0) * size + k) * coupling
        gain = slope * slope / max(bend, 1e-14 * own + 1e-100)
        at, best = where_greater(gain, best, numbers + k, at), max(gain, best)
    return _best(best, at)[1]


@compiled
def _steps(
    hessian: Any,
    diagonal: Any,
    gradient: Any,
    alpha: Any,
    lower: Any,
    upper: Any,
    label: Any,
    levels: Any,
    goal: float,
    most: int,
) -> tuple[int, float]:
    """Step until no violation exceeds ``goal``; return the steps taken and the worst violation.

    The last group holds the rows that are in no equality, which move one at a time. ``levels``
    receives each equality's multiplier.
    """
    size, loose = len(gradient), len(levels) - 1
    rise, fall = np.full((len(levels), size), _BLOCKED), np.full((len(levels), size), _BLOCKED)
    members = np.zeros(len(levels), dtype=np.intp)
    for k in range(size):
        if label[k] >= 0:
            members[label[k]] += 1
            rise[label[k], k] = 0.0 if alpha[k] < upper[k] else _BLOCKED
            fall[label[k], k] = 0.0 if alpha[k] > lower[k] else _BLOCKED
    steps = 0
    while True:
        worst, before = 0.0, steps
        for group in np.flatnonzero(members):
            may_rise, may_fall = rise[group], fall[group]
            highest, i, lowest = _update(gradient, hessian, 0, 0, 0.0, 0.0, may_rise, may_fall)
            for _ in range(_BURST):
                violation = max(highest, -lowest) if group == loose else highest - lowest
                if violation <= goal or steps >= most:
                    break
                if group == loose:
                    rising = highest > -lowest
                    i = j = _partner(
                        gradient,
                        hessian,
                        diagonal,
                        -1,
                        may_rise if rising else may_fall,
                        -1.0 if rising else 1.0,
                    )
                    new_i = new_j = min(
                        max(alpha[i] + gradient[i] / max(diagonal[i], 1e-100), lower[i]), upper[i]
                    )
                    up, down = new_i - alpha[i], 0.0
                else:
                    j = _partner(gradient, hessian, diagonal, i, may_fall, 1.0)
                    bend = diagonal[i] + diagonal[j] - 2 * hessian[i * size + j]
                    room_i, room_j = upper[i] - alpha[i], alpha[j] - lower[j]
                    wanted = (highest - gradient[j]) / max(bend, 1e-14 * diagonal[i] + 1e-100)
                    up = down = min(wanted, room_i, room_j)
                    new_i = upper[i] if room_i <= up * (1 + 1e-14) else alpha[i] + up
                    new_j = lower[j] if room_j <= up * (1 + 1e-14) else alpha[j] - up
                alpha[i], alpha[j] = new_i, new_j
                for k in (i, j):
                    may_rise[k] = 0.0 if alpha[k] < upper[k] else _BLOCKED
                    may_fall[k] = 0.0 if alpha[k] > lower[k] else _BLOCKED
                highest, i, lowest = _update(gradient, hessian, i, j, up, down, may_rise, may_fall)
                steps += 1
            worst = max(worst, violation)
            if highest < 0.5 * _BLOCKED:
                highest = lowest if lowest < -0.5 * _BLOCKED else 0.0
            levels[group] = 0.5 * (highest + lowest) if lowest < -0.5 * _BLOCKED else highest
        if steps == before:
            return steps, worst
