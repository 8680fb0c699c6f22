"""SMO on a stack of duals, with no return to Python between working sets or between members.

The steps are those of ``smo``. They run on the free rows and on those near to moving, whose block
of the Gram matrix is gathered so that it stays in the processor's cache.
"""

from typing import Any

import numpy as np

from svmqp.backend import DualStack, StackLimits
from svmqp.backend.compiled import NO_ROW_SOURCE, WIDTH, add_products, compiled, inlined

from .costs import (
    STACK_CROWDED,
    STACK_FREE_ROWS,
    STACK_NEAR,
    STACK_PROGRESS,
    STACK_ROWS,
    STACK_SCALED_SHARE,
    STACK_SETTLED,
    STEP_CALL,
    STEP_ROW,
)
from .smo import take_steps

_ROUNDING = 1e-15
_BISECTIONS = 16


def solve_by_smo(stack: DualStack, members: range, limits: StackLimits) -> None:
    """Solve some members in order. Their parents are among them, or already solved."""
    _solve_members(stack[:-1], members.start, members.stop, tuple(limits), NO_ROW_SOURCE)


@compiled
def _solve_members(stack: Any, first: int, stop: int, limits: Any, no_source: Any) -> None:
    grams, target, lower, upper, curvature, group, totals, parent, tol = stack[:9]
    alpha, values, levels, steps = stack[9:]
    for at in range(first, stop):
        if tol[at] == np.inf:
            continue
        gram = grams[at // (len(target) // len(grams))]
        dual = target[at], lower[at], upper[at], curvature[at], group[at]
        known, own, earlier = np.zeros(target.shape[1]), alpha[at], parent[at]
        values[at] = 0.0
        if earlier >= 0:
            scale = _follow(dual, lower[earlier], upper[earlier], alpha[earlier], own)
            for k in range(len(own)):
                known[k] = scale * alpha[earlier, k]
            for k in range(len(gram)):
                values[at, k] = scale * values[earlier, k]
        _make_feasible(dual, totals[at], own)
        _update_values(gram, known, own, values[at])
        steps[at] += _solve(gram, dual, own, values[at], levels[at], tol[at], limits, no_source)


@inlined
def _follow(dual: Any, old_lower: Any, old_upper: Any, old: Any, alpha: Any) -> float:
    """Start from another member's multipliers, and return the factor that they were scaled by.

    If many are on a bound, those follow the bound, and the others keep their proportion.
    """
    _, lower, upper, _, _ = dual
    support, bounded, before, after = 0, 0, 0.0, 0.0
    for k in range(len(old)):
        if old[k] != 0 and lower[k] < upper[k]:
            support += 1
            if old[k] == old_upper[k] or old[k] == old_lower[k]:
                bounded += 1
                before, after = before + abs(old[k]), after + upper[k] - lower[k]
    follows = bounded > STACK_SCALED_SHARE * support
    scale = after / before if follows else 1.0
    for k in range(len(old)):
        alpha[k] = scale * old[k]
        if follows and old[k] > 0 and old[k] == old_upper[k]:
            alpha[k] = upper[k]
        elif follows and old[k] < 0 and old[k] == old_lower[k]:
            alpha[k] = lower[k]
    return scale


@inlined
def _make_feasible(dual: Any, totals: Any, alpha: Any) -> None:
    """Clip to the bounds, and then meet each equality, with free rows before any others."""
    _, lower, upper, _, group = dual
    missing, mass = totals.copy(), 0.0
    for k in range(len(alpha)):
        alpha[k] = min(max(alpha[k], lower[k]), upper[k])
        mass += abs(alpha[k])
        if len(totals):
            missing[group[k]] -= alpha[k]
    for free_only in (True, False):
        for k in range(len(alpha) if len(totals) else 0):
            is_free = lower[k] < alpha[k] < upper[k]
            if abs(missing[group[k]]) > _ROUNDING * mass and (is_free or not free_only):
                moved = min(max(alpha[k] + missing[group[k]], lower[k]), upper[k])
                missing[group[k]] -= moved - alpha[k]
                mass += abs(moved) - abs(alpha[k])
                alpha[k] = moved


@compiled
def _update_values(gram: Any, known: Any, alpha: Any, values: Any) -> None:
    """Bring the ``values`` of the ``known`` multipliers up to ``alpha``."""
    side = len(values)
    changes = np.zeros((1, 1, side))
    for start in range(0, len(alpha), side):
        for k in range(start, start + side):
            if abs(alpha[k] - known[k]) > _ROUNDING * abs(alpha[k]):
                changes[0, 0, k - start] += alpha[k] - known[k]
                known[k] = alpha[k]
    add_products(gram.reshape(1, side, side), changes, values.reshape(1, 1, side))


@compiled
def _solve(
    gram: Any, dual: Any, alpha: Any, values: Any, levels: Any, tol: float, limits: Any, source: Any
) -> int:
    """Step on one working set after another until the gap is within ``tol``; count the steps."""
    max_iter, seconds, spare = limits
    gradient, scores, known = np.empty(len(alpha)), np.empty(len(alpha)), alpha.copy()
    rows, room, steps = np.empty(len(alpha), np.intp), np.empty(0), 0
    is_plain = len(alpha) == len(gram)  # Then the Hessian is the Gram matrix as it stands.
    for curvature in dual[3]:
        is_plain &= curvature == 0
    while True:
        violation, noise = _measure(dual, alpha, values, gradient, levels)
        gap, free, entering = _score(dual, alpha, gradient, levels, scores)
        is_done = gap <= tol
        if violation <= noise or steps >= max_iter or seconds <= 0 or (is_done and spare <= 0):
            return steps
        progress = STACK_PROGRESS if entering > STACK_SETTLED * free else STACK_PROGRESS**2
        goal = max(violation * max(progress, 0.0 if is_done else 0.5 * tol / gap), 0.5 * noise)

        most = max(STACK_ROWS, int(STACK_FREE_ROWS * free))
        count = _working_set(scores, violation, most, dual, alpha, rows)
        on_all = is_plain and count > STACK_CROWDED * len(alpha)
        count = len(alpha) if on_all else count
        size = -(-count // WIDTH) * WIDTH
        step_seconds = STEP_CALL + STEP_ROW * size
        allowed = int(min((spare if is_done else seconds) / step_seconds + 1, max_iter - steps))
        if on_all:
            for k in range(size):
                rows[k] = k
            hessian = gram.ravel()
        else:
            hessian = room = room if len(room) >= size * size else np.empty(size * size)
            _gather(gram, dual[3], rows[:count], size, hessian)
        part = hessian, np.arange(size + 1), source
        taken = _step(part, dual, rows[:count], alpha, gradient, len(levels), goal, allowed)
        if not taken:
            return steps
        if on_all:
            for k in range(size):
                known[k], values[k] = alpha[k], dual[0][k] - gradient[k]
        _update_values(gram, known, alpha, values)
        steps, seconds = steps + taken, seconds - taken * step_seconds
        if is_done:
            spare -= taken * step_seconds


@inlined
def _measure(dual: Any, alpha: Any, values: Any, gradient: Any, levels: Any) -> tuple[float, float]:
    """Fill the gradient and the levels; return the worst KKT violation, and its rounding error."""
    target, lower, upper, curvature, group = dual
    side, violation, size = len(values), 0.0, 0.0
    for start in range(0, len(alpha), side):
        for k in range(start, start + side):
            gradient[k] = target[k] - values[k - start] - curvature[k] * alpha[k]
    for own in range(max(len(levels), 1)):
        highest, lowest, total, free = -np.inf, np.inf, 0.0, 0
        for k in range(len(alpha)):
            rises = group[k] == own and alpha[k] < upper[k]
            falls = group[k] == own and alpha[k] > lower[k]
            highest = max(highest, gradient[k] if rises else -np.inf)
            lowest = min(lowest, gradient[k] if falls else np.inf)
            if rises and falls:
                total, free = total + gradient[k], free + 1
                size = max(size, abs(target[k]), abs(gradient[k]))
        if not len(levels):
            return max(highest, -lowest), _ROUNDING * size
        violation = max(violation, highest - lowest)
        if free:
            levels[own] = total / free
        elif highest > -np.inf and lowest < np.inf:
            levels[own] = 0.5 * (highest + lowest)
        else:
            levels[own] = highest if highest > -np.inf else lowest if lowest < np.inf else 0.0
    return violation, _ROUNDING * size


@inlined
def _score(
    dual: Any, alpha: Any, gradient: Any, levels: Any, scores: Any
) -> tuple[float, int, int]:
    """Fill each row's KKT violation, infinite if it is free. Return an estimate of the relative
    gap, the number of free rows, and the number of others that should move."""
    target, lower, upper, curvature, group = dual
    gap, objective, free, entering = 0.0, 0.0, 0, 0
    for k in range(len(alpha)):
        slope = gradient[k] - (levels[group[k]] if len(levels) else 0.0)
        move = (upper[k] if slope > 0 else lower[k]) - alpha[k]
        if curvature[k] > 0 and abs(slope) < curvature[k] * abs(move):
            move = slope / curvature[k]
        gap += move * (slope - 0.5 * curvature[k] * move)
        objective += 0.5 * alpha[k] * (target[k] + gradient[k])
        rises, falls = alpha[k] < upper[k], alpha[k] > lower[k]
        scores[k] = max(slope if rises else -np.inf, -slope if falls else -np.inf)
        if rises and falls:
            scores[k], free = np.inf, free + 1
        elif scores[k] > 0:
            entering += 1
    return gap / abs(objective) if objective else np.inf, free, entering


@inlined
def _working_set(scores: Any, violation: float, most: int, dual: Any, alpha: Any, rows: Any) -> int:
    """List the rows that are free or near to moving, or about the ``most`` of highest score."""
    low, high = -STACK_NEAR * violation, 2 * violation
    at_low, at_high = _count_from(scores, low), _count_from(scores, high)
    for _ in range(_BISECTIONS if at_low > most else 0):
        middle = 0.5 * (low + high)
        count = _count_from(scores, middle)
        if count >= most:
            low, at_low = middle, count
        else:
            high, at_high = middle, count
    # Many rows tie after a cold start. Those of each group and direction are thinned alike.
    stride = max(1, (at_low - at_high) // max(most - at_high, STACK_ROWS // 4))
    _, _, upper, _, group = dual
    ties, count = np.zeros(4, np.intp), 0
    for k in range(len(scores)):
        if scores[k] >= low:
            kind = 2 * group[k] + (alpha[k] < upper[k])
            if scores[k] >= high or ties[kind] % stride == 0:
                rows[count], count = k, count + 1
            ties[kind] += scores[k] < high
    return count


@inlined
def _count_from(scores: Any, least: float) -> int:
    count = 0
    for k in range(len(scores)):
        count += scores[k] >= least
    return count


@inlined
def _gather(gram: Any, curvature: Any, rows: Any, size: int, hessian: Any) -> None:
    """The Hessian of some rows, padded with zeros to ``size`` columns."""
    points = np.empty(len(rows), np.uint32)  # Unsigned, so that indexing needs no sign check.
    for i in range(len(rows)):
        points[i] = rows[i] % len(gram)
    for i in range(len(rows)):
        line, out = gram[points[i]], hessian[i * size : (i + 1) * size]
        for j in range(len(rows)):
            out[j] = line[points[j]]
        out[len(rows) :] = 0.0
        out[i] += curvature[rows[i]]


@inlined
def _step(
    hessian: Any,
    dual: Any,
    rows: Any,
    alpha: Any,
    gradient: Any,
    equalities: int,
    goal: float,
    most: int,
) -> int:
    """Take SMO steps on some rows, and update their multipliers and gradient."""
    _, lower, upper, _, group = dual
    size = len(hessian[1]) - 1
    part, label = np.zeros((5, size)), np.full(size, -1, np.intp)
    diagonal, low, high, slopes, own = part[0], part[1], part[2], part[3], part[4]
    for i, k in enumerate(rows):
        diagonal[i], low[i], high[i] = hessian[0][i * size + i], lower[k], upper[k]
        slopes[i], own[i], label[i] = gradient[k], alpha[k], group[k]
    levels = np.zeros(equalities + 1)
    taken, _ = take_steps(hessian, diagonal, low, high, label, slopes, own, levels, goal, most)
    for i, k in enumerate(rows):
        gradient[k], alpha[k] = slopes[i], own[i]
    return taken
