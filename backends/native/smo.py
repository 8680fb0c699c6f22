"""Sequential minimal optimisation on a dense dual, two multipliers at a time.

Pairs are chosen by second-order gain (Fan, Chen and Lin, 2005), with whole vectors of candidates
compared at once. Each multiplier may be in at most one equality constraint.
"""

from typing import Any

import numpy as np

from svmqp.backend import (
    Answer,
    Dual,
    Floats,
    Iterate,
    Limits,
    Point,
    RowForm,
    Settings,
    Stop,
)
from svmqp.backend.compiled import (
    WIDTH,
    compiled,
    hessian_row,
    hessian_rows,
    inlined,
    largest,
    load,
    splat,
    store,
    where_greater,
)

from . import costs
from .costs import SMO_BURST, SMO_OVERRELAXATION
from .extrapolation import Extrapolation

_BLOCKED = -1e300
_ROUNDING = 1e-15
_UNMOVED = 1e-12  # A start that moves the gradient less only balances an equality's rounding.
_FLAT, _TINY = 1e-14, 1e-100  # The least curvature: a share of the diagonal, and in any case.
_LANE_NUMBERS = np.arange(WIDTH, dtype=np.float64)


def smo(dual: Dual, start: Floats, settings: Settings) -> Answer:
    """Solve the dual from a feasible start, or stall where a Newton method would be faster."""
    form, limits = dual.form, Limits(settings)
    padded = _PaddedDual(form, start)
    _, violation = padded.step(np.inf, 0)
    goal = costs.SMO_FIRST_GOAL * settings.tol
    if settings.partial:
        goal = max(_enough_progress(form, start) * violation, costs.SMO_LEAST_GOAL * settings.tol)
    elif settings.start is not None:  # Near the optimum the gap can close long before that.
        goal = max(goal, costs.SMO_WARM_GOAL * violation)
    affordable, steps = costs.affordable_smo_steps(form.size), 0
    # Nothing takes over from a method that was asked for by name, so it goes on to the end.
    forecast = _Forecast(np.inf if settings.options.get("method") else affordable)
    run, extrapolation = max(costs.SMO_RUN * form.size, costs.SMO_LEAST_RUN), None
    while True:
        if settings.partial and violation <= goal and steps < costs.SMO_LEAST_STEPS * form.size:
            goal = max(costs.SMO_CROWDED_PROGRESS * violation, costs.SMO_LEAST_GOAL * settings.tol)
        if violation <= goal:
            error = 0.0 if settings.partial else dual.error(padded.iterate())
            if error <= settings.tol or violation < _ROUNDING:
                return Answer(Stop.SOLVED, padded.iterate(), steps, on_bounds=True)
            goal = violation * max(0.5 * settings.tol / error, costs.SMO_BOLDEST_GOAL)
        if limits.reached(steps, padded.iterate):
            return Answer(Stop.LIMIT, padded.iterate(), steps, on_bounds=True)
        if steps >= affordable or forecast.is_hopeless(steps, violation, goal):
            return Answer(Stop.STALLED, padded.iterate(), steps, on_bounds=True)
        if extrapolation is not None:
            extrapolation.step()
        elif steps >= costs.SMO_PLAIN_STEPS * form.size:
            extrapolation = padded.extrapolation()
        taken, violation = padded.step(goal, int(min(limits.max_iter - steps, run)))
        steps += max(taken, 1)


def _enough_progress(form: RowForm, start: Floats) -> float:
    """The share of its worst violation at which a working set is left.

    One that is full of free rows leaves others out, whose moves would undo any finer work.
    """
    is_crowded = ((start > form.lower) & (start < form.upper)).mean() > costs.SMO_CROWDED
    return costs.SMO_CROWDED_PROGRESS if is_crowded else costs.SMO_PROGRESS


class _Forecast:
    """Whether the violation falls too slowly to reach its goal within some number of steps."""

    def __init__(self, most: float) -> None:
        self._most, self._due = most, costs.SMO_FIRST_FORECAST * most
        self._least = self._before = np.inf

    def is_hopeless(self, steps: int, violation: float, goal: float) -> bool:
        """Each time that the steps have doubled, go by the rate since the last time."""
        self._least = min(self._least, violation)
        if steps < self._due:
            return False
        rate, self._before, self._due = self._least / self._before, self._least, 2 * steps
        return bool(self._least * rate ** (2 * (self._most / steps - 1)) > goal)


class _PaddedDual:
    """The dual on whole vectors of lanes, each multiplier measured by its share of its equality."""

    def __init__(self, form: RowForm, start: Floats) -> None:
        self._form, size, count, groups = form, form.size, form.penalised, form.groups
        rows = np.arange(-(-size // WIDTH) * WIDTH) % size
        tied = groups.coefficient[rows] != 0
        leverage = np.where(tied, groups.coefficient[rows], 1.0)
        self._unit = np.abs(leverage).max()
        self._leverage = leverage = leverage / self._unit
        self._padded = padded = form.take(rows).with_rows_scaled(1 / leverage)
        label, self._alpha = (
            np.where(tied, groups.label[rows], form.equalities),
            start[rows] * leverage,
        )
        label[size:], self._alpha[size:] = -1, 0.0

        hessian, diagonal = hessian_rows(padded)
        self._gradient = padded.target
        if np.abs(self._alpha).sum() * diagonal.max() > _UNMOVED or form.cost[:count].any():
            x = np.concatenate([padded.weights_for(self._alpha), np.zeros(form.equalities)])
            self._gradient = padded.around(Point(self._alpha, x)).target
        self._levels = np.zeros(form.equalities + 1)
        ends = np.minimum(padded.lower, padded.upper), np.maximum(padded.lower, padded.upper)
        self._fixed = (hessian, diagonal, *ends, label)

    def step(self, goal: float, most: int) -> tuple[int, float]:
        """Step until no violation exceeds ``goal``; the steps taken, and the worst violation."""
        return take_steps(*self._fixed, self._gradient, self._alpha, self._levels, goal, most)

    def extrapolation(self) -> Extrapolation:
        """Subspace steps from here on."""
        hessian, _, lower, upper, label = self._fixed
        state = self._gradient, self._alpha, self._levels
        return Extrapolation(hessian, (lower, upper), label, *state)

    def iterate(self) -> Iterate:
        """The point in the problem's own units, exactly on the bounds that it has reached."""
        form, real = self._form, slice(self._form.size)
        alpha, leverage, y = self._alpha[real], self._leverage[real], self._levels[:-1] / self._unit
        x = np.where(alpha == self._padded.lower[real], form.lower, alpha / leverage)
        x = np.where(alpha == self._padded.upper[real], form.upper, x)
        return Iterate(x, y, self._gradient[real] * leverage - form.equality_columns @ y)


@inlined
def _best(scores: Any, positions: Any) -> tuple[float, int]:
    top = largest(scores)
    return top, int(largest(where_greater(top, scores, -1.0, positions)))


@inlined
def _update(
    gradient: Any, hessian: Any, i: int, j: int, up: float, down: float, rise: Any, fall: Any
) -> Any:
    """Apply a step to the gradient; find the steepest row that can rise, and that can fall."""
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
def _partner(gradient: Any, hessian: Any, diagonal: Any, i: int, start: int, fall: Any) -> int:
    """The row whose move against row ``i`` gains most. With ``i = -1``, the best to fall alone."""
    size, numbers = len(gradient), load(_LANE_NUMBERS, 0)
    best, at = splat(-1.0), splat(0.0)
    level, own, coupling = (gradient[i], diagonal[i], 2.0) if i >= 0 else (0.0, 0.0, 0.0)
    for k in range(0, size, WIDTH):
        slope = max(level - load(gradient, k) + load(fall, k), 0.0)
        curvature = load(diagonal, k) + own - load(hessian, start + k) * coupling
        gain = slope * slope / max(curvature, _FLAT * own + _TINY)
        at, best = where_greater(gain, best, numbers + k, at), max(gain, best)
    return _best(best, at)[1]


@inlined
def _conjugate_partner(
    gradient: Any, hessian: Any, diagonal: Any, start: int, step: float, tie: float, masks: Any
) -> int:
    """The row that gains most after a ``step`` in the row at ``start``, which then follows it.

    ``tie`` is one over that row's diagonal entry, or 0 if it stays where it is.
    """
    numbers, best, at = load(_LANE_NUMBERS, 0), splat(-1.0), splat(0.0)
    for k in range(0, len(gradient), WIDTH):
        entries, own = load(hessian, start + k), load(diagonal, k)
        reduced = load(gradient, k) - entries * step
        slope = max(max(reduced + load(masks[0], k), load(masks[1], k) - reduced), 0.0)
        gain = slope * slope / max(own - entries * entries * tie, own * _FLAT + _TINY)
        at, best = where_greater(gain, best, numbers + k, at), max(gain, best)
    return _best(best, at)[1]


@inlined
def _loose_step(
    hessian: Any, diagonal: Any, bounds: Any, gradient: Any, alpha: Any, i: int, masks: Any
) -> Any:
    """An exact step in row i, then one in a second row along the conjugate direction.

    Returns that row, where i's Hessian row starts, and the two new multipliers.
    """
    (lower, upper), values, row_i = bounds, hessian[0], hessian_row(hessian, diagonal, i)
    wanted = alpha[i] + gradient[i] / max(diagonal[i], _TINY)
    new_i = min(max(wanted, lower[i]), upper[i])
    step, tie = new_i - alpha[i], 1 / max(diagonal[i], _TINY) if new_i == wanted else 0.0
    masks[0][i] = masks[1][i] = _BLOCKED
    j = _conjugate_partner(gradient, values, diagonal, row_i, step, tie, masks)
    entry = values[row_i + j]
    reduced = gradient[j] - entry * step
    if max(reduced + masks[0][j], masks[1][j] - reduced) <= 0:
        return i, row_i, new_i, new_i
    hessian_row(hessian, diagonal, j)  # Until then its diagonal entry may be an estimate.
    curvature = max(diagonal[j] - entry * entry * tie, diagonal[j] * _FLAT + _TINY)
    new_j = min(max(alpha[j] + SMO_OVERRELAXATION * reduced / curvature, lower[j]), upper[j])
    follows = new_i - entry * tie * (new_j - alpha[j])
    reached = min(max(follows, lower[i]), upper[i])
    if reached != follows:
        new_j = alpha[j] + (new_j - alpha[j]) * (reached - new_i) / (follows - new_i)
    return j, row_i, reached, new_j


@compiled
def take_steps(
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

    The last group holds the rows that are in no equality, which need not move in step. ``levels``
    receives each equality's multiplier.
    """
    size, loose, values = len(gradient), len(levels) - 1, hessian[0]
    anywhere = hessian_row(hessian, diagonal, 0)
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
            for _ in range(SMO_BURST):
                violation = max(highest, -lowest) if group == loose else highest - lowest
                if violation <= goal or steps >= most:
                    break
                if group == loose:
                    if highest < -lowest:
                        i = _partner(gradient, values, diagonal, -1, anywhere, may_fall)
                    j, row_i, new_i, new_j = _loose_step(
                        hessian, diagonal, (lower, upper), gradient, alpha, i, (may_rise, may_fall)
                    )
                    up, down = new_i - alpha[i], (alpha[j] - new_j) * (i != j)
                else:
                    row_i = hessian_row(hessian, diagonal, i)
                    j = _partner(gradient, values, diagonal, i, row_i, may_fall)
                    hessian_row(hessian, diagonal, j)
                    curvature = diagonal[i] + diagonal[j] - 2 * values[row_i + j]
                    room_i, room_j = upper[i] - alpha[i], alpha[j] - lower[j]
                    exact = (highest - gradient[j]) / max(curvature, _FLAT * diagonal[i] + _TINY)
                    up = down = min(SMO_OVERRELAXATION * exact, room_i, room_j)
                    new_i = upper[i] if room_i <= up * (1 + _FLAT) else alpha[i] + up
                    new_j = lower[j] if room_j <= up * (1 + _FLAT) else alpha[j] - up
                alpha[i], alpha[j] = new_i, new_j
                for k in (i, j):
                    may_rise[k] = 0.0 if alpha[k] < upper[k] else _BLOCKED
                    may_fall[k] = 0.0 if alpha[k] > lower[k] else _BLOCKED
                highest, i, lowest = _update(
                    gradient,
                    values,
                    row_i,
                    hessian_row(hessian, diagonal, j),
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
