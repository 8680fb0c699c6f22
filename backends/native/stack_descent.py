"""Coordinate descent for a stack of linear models on wide sparse features.

The passes are those of ``coordinate_descent``, with no return to Python between them.
"""

from typing import Any

import numpy as np

from svmqp.backend import Design, DualStack, StackLimits
from svmqp.backend.compiled import inlined, summing

from .coordinate_descent import add_row, measure_rows, sweep
from .costs import STACK_PASS_TOL, STACK_PASSES, UNSHRINK_GAIN, UNSHRINK_GOAL


def solve_by_descent(stack: DualStack, members: range, limits: StackLimits) -> None:
    """Solve some members in order. Their parents are among them, or already solved."""
    each, most = len(stack.target) // stack.matrix_count, min(limits.max_iter, STACK_PASSES)
    squares = np.empty(stack.target.shape[1])
    for at in members:
        if at == members.start or at % each == 0:
            design = Design.of(stack.matrices[at // each])
            measure_rows(flat := tuple(design.flat), 1.0, squares)
        if stack.tol[at] == np.inf:
            continue
        losses = stack.target[at], stack.lower[at], stack.upper[at], stack.curvature[at]
        start = stack.alpha[at if stack.parent[at] < 0 else stack.parent[at]]
        alpha = np.clip(start, stack.lower[at], stack.upper[at], out=stack.alpha[at])
        state = alpha, np.zeros(design.width), squares + stack.curvature[at]
        stack.steps[at] += _descend(flat, losses, *state, STACK_PASS_TOL * stack.tol[at], most)


@summing
def _descend(
    flat: Any, losses: Any, alpha: Any, w: Any, diagonal: Any, tol: float, most: int
) -> int:
    """Pass over the rows, shrinking, until a pass over all finds a gap within ``tol``."""
    none, active = np.empty(0), np.empty(len(alpha), np.intp)
    for i in range(len(alpha)):
        if alpha[i]:
            add_row(flat, i, alpha[i], w, 1.0, none, none)
    count, violation, goal, checked_gap, seed = 0, np.inf, 0.0, 0.0, 1
    for passes in range(1, most + 1):
        is_whole = count == 0 or count == len(alpha)
        if is_whole:
            count = len(alpha)
            for i in range(count):
                active[i] = i
        rows = active[:count]
        seed = _shuffle(rows, seed)
        count, violation, gap = sweep(
            flat, losses, alpha, w, none, 1.0, none, diagonal, rows, violation
        )
        if is_whole:
            goal, checked_gap = tol * _objective(losses, alpha, w), gap
            if gap <= goal:
                return passes
        elif gap <= max(UNSHRINK_GOAL * goal, UNSHRINK_GAIN * checked_gap):
            count = 0
    return most


@inlined
def _shuffle(rows: Any, seed: int) -> int:
    """Fisher–Yates, on Knuth's linear congruential generator, so that results repeat."""
    for i in range(len(rows) - 1, 0, -1):
        seed = seed * 6364136223846793005 + 1442695040888963407
        j = ((seed >> 33) & 0x7FFFFFFF) * (i + 1) >> 31
        rows[i], rows[j] = rows[j], rows[i]
    return seed


@summing
def _objective(losses: Any, alpha: Any, w: Any) -> float:
    target, _, _, curvature = losses
    total = 0.0
    for i in range(len(alpha)):
        total += alpha[i] * (target[i] - 0.5 * curvature[i] * alpha[i])
    for j in range(len(w)):
        total -= 0.5 * w[j] * w[j]
    return total
