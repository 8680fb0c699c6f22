"""SMO on a stack of duals, with no return to Python between working sets or between members.

The steps are those of ``smo``. They run on the free rows and on those near to moving, whose block
of the Gram matrix is gathered so that it stays in the processor's cache.
"""

from typing import Any

import numpy as np

from svmqp.backend import DualStack, StackLimits
from svmqp.backend.compiled import WIDTH, add_products, compiled, hessian_row, inlined

from .costs import (
    STACK_CROWDED,
    STACK_FREE_ROWS,
    STACK_NEAR,
    STACK_PROGRESS,
    STACK_RESOLUTION,
    STACK_ROWS,
    STACK_SETTLED,
    STACK_TINY,
    STEP_CALL,
    STEP_ROW,
)
from .smo import take_steps
from .stack_starts import follow, meet_constraints

_ROUNDING = 1e-15
_BISECTIONS = 16


def solve_by_smo(stack: DualStack, members: range, limits: StackLimits) -> None:
    """Solve some members in order. Their parents are among them, or already solved."""
    _solve_members(tuple(stack.matrices), stack[1:], members.start, members.stop, tuple(limits))


@compiled
def _solve_members(grams: Any, stack: Any, first: int, stop: int, limits: Any) -> None:
    target, lower, upper, curvature, group, totals, parent, tol = stack[:8]
    alpha, values, levels, steps = stack[8:]
    for at in range(first, stop):
        if tol[at] == np.inf:
            continue
        line = at // (len(target) // len(grams[0]))
        gram = (grams[0][line], grams[1][line], grams[2][line]), grams[3][line]
        dual = target[at], lower[at], upper[at], curvature[at], group[at]
        known, own, earlier = np.zeros(target.shape[1]), alpha[at], parent[at]
        values[at] = 0.0
        if earlier >= 0:
            scale = follow(dual, lower[earlier], upper[earlier], alpha[earlier], own)
            for k in range(len(own)):
                known[k] = scale * alpha[earlier, k]
            for k in range(values.shape[1]):
                values[at, k] = scale * values[earlier, k]
        meet_constraints(dual, totals[at], own)
        _update_values(gram, known, own, values[at])
        steps[at] += _solve(gram, dual, own, values[at], levels[at], tol[at], limits)


@compiled
def _update_values(gram: Any, known: Any, alpha: Any, values: Any) -> None:
    """Bring the ``values`` of the ``known`` multipliers up to ``alpha``."""
    side = len(values)
    changes = np.zeros((1, side))
    for start in range(0, len(alpha), side):
        for k in range(start, start + side):
            if abs(alpha[k] - known[k]) > _ROUNDING * abs(alpha[k]):
                changes[0, k - start] += alpha[k] - known[k]
                known[k] = alpha[k]
    add_products(gram[0], gram[1], changes, values[None, :])


@compiled
def _solve(
    gram: Any, dual: Any, alpha: Any, values: Any, levels: Any, tol: float, limits: Any
) -> int:
    """Step on one working set after another until the gap is within ``tol``; count the steps."""
    max_iter, seconds, spare = limits
    gradient, scores, known = np.empty(len(alpha)), np.empty(len(alpha)), alpha.copy()
    rows, room, steps = np.empty(len(alpha), np.intp), np.empty(0), 0
    is_plain = len(alpha) == len(values)  # Then the Hessian is the Gram matrix as it stands.
    for curvature in dual[3]:
        is_plain &= curvature == 0
    while True:
        violation, noise = _measure(dual, alpha, values, gradient, levels)
        gap, free, entering = _score(dual, alpha, gradient, levels, scores)
        allowed_violation = _resolution(dual[0], values, tol)
        is_done = gap <= tol and violation <= allowed_violation
        if violation <= noise or steps >= max_iter or seconds <= 0 or (is_done and spare <= 0):
            return steps
        is_settled = entering <= STACK_SETTLED * free or len(alpha) <= STACK_TINY
        progress = STACK_PROGRESS**2 if is_settled else STACK_PROGRESS
        enough = min(violation * tol / max(gap, tol), allowed_violation)
        goal = max(violation * progress, 0.0 if is_done else 0.5 * enough, 0.5 * noise)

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
            part = gram
        else:
            room = room if len(room) >= size * size else np.empty(size * size)
            part = (room, np.arange(size + 1), gram[0][2]), _gather(gram, dual, rows[:count], room)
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
def _resolution(target: Any, values: Any, tol: float) -> float:
    """The KKT violation that leaves the predictions settled.

    A gap alone does not: where C is small, all decision values can lie within what it allows.
    """
    total = squares = size = 0.0
    for k in range(len(values)):
        total, squares = total + (values[k] - values[0]), squares + (values[k] - values[0]) ** 2
        size += abs(target[k])
    spread = max(squares / len(values) - (total / len(values)) ** 2, 0.0) ** 0.5
    return float(STACK_RESOLUTION * max(spread, tol * size / len(values)))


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
def _gather(gram: Any, dual: Any, rows: Any, hessian: Any) -> Any:
    """Write the Hessian of some rows, padded with zeros to whole lanes; return its diagonal."""
    size, curvature = -(-len(rows) // WIDTH) * WIDTH, dual[3]
    diagonal = np.zeros(size)
    points = np.empty(len(rows), np.uint32)  # Unsigned, so that indexing needs no sign check.
    for i in range(len(rows)):
        points[i] = rows[i] % len(gram[1])
    for i in range(len(rows)):
        line = gram[0][0][hessian_row(gram[0], gram[1], rows[i] % len(gram[1])) :]
        out = hessian[i * size : (i + 1) * size]
        for j in range(len(rows)):
            out[j] = line[points[j]]
        for j in range(len(rows), size):
            out[j] = 0.0
        diagonal[i] = out[i] = out[i] + curvature[rows[i]]
    return diagonal


@inlined
def _step(
    part: Any,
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
    (hessian, diagonal), size = part, len(part[1])
    lines, label = np.zeros((4, size)), np.full(size, -1, np.intp)
    low, high, slopes, own = lines[0], lines[1], lines[2], lines[3]
    for i, k in enumerate(rows):
        low[i], high[i], label[i] = lower[k], upper[k], group[k]
        slopes[i], own[i] = gradient[k], alpha[k]
    levels = np.zeros(equalities + 1)
    taken, _ = take_steps(hessian, diagonal, low, high, label, slopes, own, levels, goal, most)
    for i, k in enumerate(rows):
        gradient[k], alpha[k] = slopes[i], own[i]
    return taken
