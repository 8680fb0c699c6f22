"""SMO for many small equalities, as in Crammer and Singer's model: one sweep visits each in turn.

A pair is chosen among a few rows, so only the update of the gradient goes over all of them.
"""

from typing import Any

import numpy as np

from svmqp.backend.compiled import WIDTH, compiled, hessian_row, inlined, load, store

from .costs import SMO_OVERRELAXATION, SWEEP_SHARE


@inlined
def _extremes(rows: Any, lower: Any, upper: Any, gradient: Any, alpha: Any) -> Any:
    """The row of greatest gradient that can rise, and of least that can fall; -1 for none."""
    i = j = -1
    for k in rows:
        if alpha[k] < upper[k] and (i < 0 or gradient[k] > gradient[i]):
            i = k
        if alpha[k] > lower[k] and (j < 0 or gradient[k] < gradient[j]):
            j = k
    return i, j


@compiled
def sweep_groups(
    hessian: Any,
    diagonal: Any,
    lower: Any,
    upper: Any,
    members: Any,
    starts: Any,
    gradient: Any,
    alpha: Any,
    levels: Any,
    goal: float,
    most: int,
) -> tuple[int, float]:
    """Step until no violation exceeds ``goal``; return the steps taken and the worst violation.

    Group g is ``members[starts[g] : starts[g + 1]]``, and ``levels[g]`` receives its equality's
    multiplier. The groups after those have one row each, which is in no equality.
    """
    values, steps, threshold = hessian[0], 0, np.inf
    while True:
        worst, before = 0.0, steps
        for group in range(len(starts) - 1):
            rows, is_tied = members[starts[group] : starts[group + 1]], group < len(levels)
            for _ in range(len(rows)):
                i, j = _extremes(rows, lower, upper, gradient, alpha)
                if is_tied:
                    levels[group] = 0.5 * (
                        gradient[i if i >= 0 else j] + gradient[j if j >= 0 else i]
                    )
                    violation = gradient[i] - gradient[j] if min(i, j) >= 0 else 0.0
                else:
                    violation = max(gradient[i] * (i >= 0), -gradient[j] * (j >= 0))
                    i = j = rows[0]
                worst = max(worst, violation)
                if violation <= threshold or steps >= most:
                    break
                row_i, row_j = hessian_row(hessian, diagonal, i), hessian_row(hessian, diagonal, j)
                if is_tied:
                    curvature = diagonal[i] + diagonal[j] - 2 * values[row_i + j]
                    room_i, room_j = upper[i] - alpha[i], alpha[j] - lower[j]
                    up = down = min(
                        SMO_OVERRELAXATION * violation / max(curvature, 1e-100), room_i, room_j
                    )
                    alpha[i] = upper[i] if up == room_i else alpha[i] + up
                    alpha[j] = lower[j] if up == room_j else alpha[j] - up
                else:
                    wanted = alpha[i] + gradient[i] / max(diagonal[i], 1e-100)
                    moved = min(max(wanted, lower[i]), upper[i])
                    up, down, alpha[i] = moved - alpha[i], 0.0, moved
                for k in range(0, len(gradient), WIDTH):
                    change = load(values, row_j + k) * down - load(values, row_i + k) * up
                    store(gradient, k, load(gradient, k) + change)
                steps += 1
        if steps == before and (worst <= goal or steps >= most):
            return steps, worst
        threshold = max(goal, SWEEP_SHARE * worst)
