"""Sequential minimal optimisation on a dense dual, two multipliers at a time.

Pairs are chosen by second-order gain (Fan, Chen and Lin, 2005), with whole vectors of candidates
compared at once. Each multiplier may be in at most one equality constraint.
"""

import time
from typing import Any

import numpy as np

from svmqp.backend import Answer, Iterate, Settings, Stop
from svmqp.kernels.compiled.lanes import (
    WIDTH,
    compiled,
    inlined,
    largest,
    load,
    splat,
    store,
    where_greater,
)
from svmqp.kernels.compiled.row_source import NO_ROW_SOURCE, compute_row
from svmqp.numerics.arrays import Floats, dot
from svmqp.numerics.limits import require_memory
from svmqp.rows.form import WHOLE_QP_ADVICE, Groups, Point, RowForm

_BLOCKED = -1e300
_BURST = 32  # Steps within one equality constraint before the next has its turn.
_OVERSHOOT = 1.4  # Over-relaxation, which saves about a quarter of the steps.
_LANE_NUMBERS = np.arange(WIDTH, dtype=np.float64)


def optimise_pairs(
    form: RowForm, groups: Groups, start: Floats, settings: Settings
) -> Answer | None:
    """Solve the dual from a feasible start; None if an interior point method would be faster."""
    deadline = time.perf_counter() + (settings.time_limit or np.inf)
    dual = _PaddedDual(form, groups, start)
    _, violation = dual.step(np.inf, 0)
    goal = 3 * settings.tol
    if settings.partial:
        goal = max(_enough_progress(form, start) * violation, 1e-2 * settings.tol)
    elif settings.start is not None:  # Near the optimum the gap can close long before that.
        goal = max(goal, 1e-2 * violation)
    affordable, steps = form.size * max(100, form.size // 10), 0
    allowed = min(settings.max_iter or affordable, affordable)
    between_looks = 200 if settings.time_limit else 20_000  # At the clock, or for Ctrl-C.
    while True:
        if violation <= goal:
            error = 0.0 if settings.partial else dual.error()
            if error <= settings.tol or violation < 1e-15:
                return Answer(Stop.SOLVED, dual.iterate(), steps, on_bounds=True)
            goal = violation * max(0.5 * settings.tol / error, 1e-3)
        if steps >= affordable:
            return None
        if steps >= allowed or (steps and time.perf_counter() > deadline):
            return Answer(Stop.LIMIT, dual.iterate(), steps, on_bounds=True)
        taken, violation = dual.step(goal, min(allowed - steps, between_looks))
        steps += max(taken, 1)


def _enough_progress(form: RowForm, start: Floats) -> float:
    """The share of its worst violation at which a working set is left.

    One that is full of free rows leaves others out, whose moves would undo any finer work.
    """
    return 0.3 if ((start > form.lower) & (start < form.upper)).mean() > 0.7 else 0.1


class _PaddedDual:
    """The dual on whole vectors of lanes, each multiplier measured by its share of its equality."""

    def __init__(self, form: RowForm, groups: Groups, start: Floats) -> None:
        self._form, size, count = form, form.size, form.penalised
        rows = np.arange(-(-size // WIDTH) * WIDTH) % size
        tied = groups.coefficient[rows] != 0
        leverage = np.where(tied, groups.coefficient[rows], 1.0)
        self._unit = np.abs(leverage).max()
        self._leverage = leverage = leverage / self._unit
        self._padded = padded = form.take(rows).with_rows_scaled(1 / leverage)
        label, self._alpha = np.where(tied, groups.label[rows], form.free), start[rows] * leverage
        label[size:], self._alpha[size:] = -1, 0.0

        hessian, diagonal = _hessian(padded)
        self._gradient = padded.target
        if self._alpha.any() or form.cost[:count].any():
            x = np.concatenate([padded.weights_for(self._alpha), np.zeros(form.free)])
            self._gradient = padded.around(Point(self._alpha, x)).target
        self._levels = np.zeros(form.free + 1)
        ends = np.minimum(padded.lower, padded.upper), np.maximum(padded.lower, padded.upper)
        self._fixed = (hessian, diagonal, *ends, label)

    def step(self, goal: float, most: int) -> tuple[int, float]:
        """Step until no violation exceeds ``goal``; the steps taken, and the worst violation."""
        return _steps(*self._fixed, self._gradient, self._alpha, self._levels, goal, most)

    def iterate(self) -> Iterate:
        """The point in the problem's own units, exactly on the bounds that it has reached."""
        form, real = self._form, slice(self._form.size)
        alpha, leverage, y = self._alpha[real], self._leverage[real], self._levels[:-1] / self._unit
        x = np.where(alpha == self._padded.lower[real], form.lower, alpha / leverage)
        x = np.where(alpha == self._padded.upper[real], form.upper, x)
        return Iterate(x, y, self._gradient[real] * leverage - form.free_columns @ y)

    def error(self) -> float:
        """The relative duality gap, or the worst violation of a constraint."""
        form, (alpha, y, z) = self._form, self.iterate()
        residual = z + form.curvature * alpha
        loss = form.row_value(form.best_multipliers(residual), residual)
        twice_dual = dot(alpha, form.target + z) + dot(y, form.cost[form.penalised :])
        objective = max(abs(0.5 * twice_dual + form.offset), 1e-4)
        gap = abs(loss - form.row_value(alpha, residual)) / objective
        return gap if form.hard is None else max(gap, float(form.violations(residual).max()))


def _hessian(form: RowForm) -> tuple[Any, Floats]:
    """The Hessian for ``_row``, and its diagonal. Most rows are never used, so few are computed."""
    size, source = form.size, None
    if len(form.kernels) == 1 and not form.penalised:
        source = form.kernels[0].row_source()
    if source is None:
        values, source = form.dual_hessian(), NO_ROW_SOURCE
        diagonal, slots = values.diagonal() + form.curvature, np.arange(size + 1)
        values.ravel()[:: size + 1] = diagonal
    else:
        require_memory(8 * size**2, f"the kernel matrix of {size:,} rows", WHOLE_QP_ADVICE)
        values, slots = np.empty((size, size)), np.append(np.full(size, -1), 0)
        diagonal = np.square(form.kernels[0].row_lengths()) + form.curvature
    return (values.ravel(), slots, source), diagonal


@inlined
def _row(hessian: Any, diagonal: Any, i: int) -> Any:
    """Where row i starts, computing it first if it is new. The last slot counts the stored rows."""
    values, slots, source = hessian
    size = len(diagonal)
    if slots[i] < 0:
        slots[i], slots[size] = slots[size], slots[size] + 1
        compute_row(source, i, values, slots[i] * size)
        values[slots[i] * size + i] = diagonal[i]
    return slots[i] * size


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
        g = load(gradient, k) - load(hessian, i + k) * up + load(hessian, j + k) * down
        store(gradient, k, g)
        score = g + load(rise, k)
        at, best = where_greater(score, best, numbers + k, at), max(score, best)
        lowest = max(load(fall, k) - g, lowest)
    highest, row = _best(best, at)
    return highest, row, -largest(lowest)


@inlined
def _partner(
    gradient: Any, hessian: Any, diagonal: Any, i: int, start: int, fall: Any, sign: float
) -> int:
    """The row whose move against row ``i`` gains most. With ``i = -1``, the best row on its own."""
    size, numbers = len(gradient), load(_LANE_NUMBERS, 0)
    best, at = splat(-1.0), splat(0.0)
    level, own, coupling = (gradient[i], diagonal[i], 2.0) if i >= 0 else (0.0, 0.0, 0.0)
    for k in range(0, size, WIDTH):
        slope = max((level - load(gradient, k)) * sign + load(fall, k), 0.0)
        bend = load(diagonal, k) + own - load(hessian, start + k) * coupling
        gain = slope * slope / max(bend, 1e-14 * own + 1e-100)
        at, best = where_greater(gain, best, numbers + k, at), max(gain, best)
    return _best(best, at)[1]


@compiled
def _steps(
    hessian: Any,
    diagonal: Any,
    lower: Any,
    upper: Any,
    label: Any,
    gradient: Any,
    alpha: Any,
    levels: Any,
    goal: float,
    most: int,
) -> tuple[int, float]:
    """Step until no violation exceeds ``goal``; return the steps taken and the worst violation.

    The last group holds the rows that are in no equality, which move one at a time. ``levels``
    receives each equality's multiplier.
    """
    size, loose, values = len(gradient), len(levels) - 1, hessian[0]
    anywhere = _row(hessian, diagonal, 0)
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
            highest, i, lowest = _update(
                gradient, values, anywhere, anywhere, 0.0, 0.0, may_rise, may_fall
            )
            for _ in range(_BURST):
                violation = max(highest, -lowest) if group == loose else highest - lowest
                if violation <= goal or steps >= most:
                    break
                if group == loose:
                    rising = highest > -lowest
                    i = j = _partner(
                        gradient,
                        values,
                        diagonal,
                        -1,
                        anywhere,
                        may_rise if rising else may_fall,
                        -1.0 if rising else 1.0,
                    )
                    new_i = new_j = min(
                        max(alpha[i] + gradient[i] / max(diagonal[i], 1e-100), lower[i]), upper[i]
                    )
                    up, down, row_i = new_i - alpha[i], 0.0, _row(hessian, diagonal, i)
                else:
                    row_i = _row(hessian, diagonal, i)
                    j = _partner(gradient, values, diagonal, i, row_i, may_fall, 1.0)
                    bend = diagonal[i] + diagonal[j] - 2 * values[row_i + j]
                    room_i, room_j = upper[i] - alpha[i], alpha[j] - lower[j]
                    exact = (highest - gradient[j]) / max(bend, 1e-14 * diagonal[i] + 1e-100)
                    up = down = min(_OVERSHOOT * exact, room_i, room_j)
                    new_i = upper[i] if room_i <= up * (1 + 1e-14) else alpha[i] + up
                    new_j = lower[j] if room_j <= up * (1 + 1e-14) else alpha[j] - up
                alpha[i], alpha[j] = new_i, new_j
                for k in (i, j):
                    may_rise[k] = 0.0 if alpha[k] < upper[k] else _BLOCKED
                    may_fall[k] = 0.0 if alpha[k] > lower[k] else _BLOCKED
                highest, i, lowest = _update(
                    gradient,
                    values,
                    row_i,
                    _row(hessian, diagonal, j),
                    up,
                    down,
                    may_rise,
                    may_fall,
                )
                steps += 1
            worst = max(worst, violation)
            if highest < 0.5 * _BLOCKED:
                highest = lowest if lowest < -0.5 * _BLOCKED else 0.0
            levels[group] = 0.5 * (highest + lowest) if lowest < -0.5 * _BLOCKED else highest
        if steps == before:
            return steps, worst
