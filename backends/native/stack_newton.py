"""Newton's method in the weights, for a stack of linear models with squared losses.

The primal is piecewise quadratic, so steps with an exact line search end at the optimum (Keerthi
and DeCoste, 2005). Few rows enter or leave the Hessian in a step, and only those are added to it.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from svmqp.backend import Design, DualStack, Floats, StackLimits, flat_rows
from svmqp.backend.compiled import inlined, summing

from .costs import STACK_LEAST_STEP, STACK_LINE_STEPS, STACK_LINE_TOL, STACK_NEWTON_STEPS


def solve_by_newton(stack: DualStack, members: range, limits: StackLimits) -> None:
    """Solve some members in order. Their parents are among them, or already solved."""
    each = len(stack.target) // stack.matrix_count
    hessian = None
    for at in members:
        if hessian is None or at % each == 0:
            hessian = _Hessian(stack.matrices[at // each])
        if stack.tol[at] < np.inf:
            stack.steps[at] += _solve(stack, at, hessian, min(limits.max_iter, STACK_NEWTON_STEPS))


def _solve(stack: DualStack, at: int, hessian: "_Hessian", most: int) -> int:
    design, alpha, values = hessian.design, stack.alpha[at], stack.values[at]
    dual = stack.target[at], stack.lower[at], stack.upper[at], stack.curvature[at]
    start = stack.alpha[at if stack.parent[at] < 0 else stack.parent[at]]
    step = design.transposed_times(start.reshape(-1, design.height).sum(axis=0))
    weights, gradient, bends = np.zeros(design.width), np.zeros(design.width), np.zeros(len(values))
    values[:] = 0.0
    for steps in range(most):
        is_exact = _advance(hessian.rows, dual, step, weights, values, alpha, gradient, bends)
        if is_exact and steps:
            return steps
        step = hessian.solve(bends, -gradient)
        # Rows that lie exactly on a kink may change sides for ever, by rounding alone.
        if step is None or step @ step <= STACK_LEAST_STEP**2 * (weights @ weights):
            return steps
    return most


class _Hessian:
    """``I + Σ bendᵢ xᵢxᵢᵀ``. Members that start at zero share the first one."""

    def __init__(self, features: Any) -> None:
        self.design, self.rows = Design.of(features), flat_rows(features)
        self._latest = self._identity = np.eye(self.design.width), np.zeros(self.design.height)
        self._first: tuple[Floats, Floats] | None = None

    def solve(self, bends: Floats, right: Floats) -> Any:
        """The solution of a system with these bends; None if rounding has made it indefinite."""
        known = self._identity, self._first or self._identity, self._latest
        matrix, old = min(known, key=lambda each: np.count_nonzero(each[1] != bends))
        for sign, rows in (1, (bends > old).nonzero()[0]), (-1, (bends < old).nonzero()[0]):
            if len(rows):
                matrix = matrix + sign * self.design.gram(sign * (bends[rows] - old[rows]), rows)
        self._latest = matrix, bends.copy()
        self._first = self._first or self._latest
        _, solution, failure = lapack.dposv(matrix.T, right)  # Only the lower triangle is filled.
        return None if failure else solution


@summing
def _advance(
    features: Any,
    dual: Any,
    step: Any,
    weights: Any,
    values: Any,
    alpha: Any,
    gradient: Any,
    bends: Any,
) -> bool:
    """Move along ``step``, and bring the arrays after it up to date.

    Returns whether it was a full step that left the Hessian as it was, and so ends at the optimum.
    """
    target, lower, upper, curvature = dual
    entries, columns, starts = features
    side, changes = len(values), np.empty(len(values))
    for i in range(side):
        row, at, change = entries[starts[i] : starts[i + 1]], columns[starts[i] :], 0.0
        for j in range(len(row)):
            change += row[j] * step[np.uint32(at[j]) if len(columns) else j]
        changes[i] = change
    length = _line_search(dual, step, weights, values, changes)
    for j in range(len(step)):
        weights[j] += length * step[j]
        gradient[j] = weights[j]
    is_exact = abs(length - 1) < STACK_LINE_TOL
    for i in range(side):
        values[i] += length * changes[i]
        coefficient = bend = 0.0
        for k in range(i, len(alpha), side):
            alpha[k] = 0.0
            if lower[k] < target[k] - values[i] < upper[k]:
                alpha[k] = (target[k] - values[i]) / curvature[k]
                coefficient, bend = coefficient + alpha[k], bend + 1 / curvature[k]
        is_exact, bends[i] = is_exact and bends[i] == bend, bend
        if coefficient:
            row, at = entries[starts[i] : starts[i + 1]], columns[starts[i] :]
            for j in range(len(row)):
                gradient[np.uint32(at[j]) if len(columns) else j] -= coefficient * row[j]
    return is_exact


@inlined
def _line_search(dual: Any, step: Any, weights: Any, values: Any, changes: Any) -> float:
    """The best multiple of a step, by Newton's method within a bracket."""
    along = square = 0.0
    for j in range(len(step)):
        along, square = along + weights[j] * step[j], square + step[j] * step[j]
    length, low, high = 1.0, 0.0, np.inf
    for _ in range(STACK_LINE_STEPS if square else 0):
        slope, bend = _loss_derivatives(dual, values, changes, length)
        slope, bend = slope + along + length * square, bend + square
        if abs(slope) <= STACK_LINE_TOL * bend * length:
            break
        low, high = (low, length) if slope > 0 else (length, high)
        length -= slope / bend
        if not low < length < high:
            length = 0.5 * (low + high)
    return length


@summing
def _loss_derivatives(dual: Any, values: Any, changes: Any, length: float) -> tuple[float, float]:
    """The first two derivatives of the total loss along a line."""
    slope = bend = 0.0
    for start in range(0, len(dual[0]), len(values)):
        target, lower, upper = dual[0][start:], dual[1][start:], dual[2][start:]
        curvature = dual[3][start:]
        for i in range(len(values)):
            residual = target[i] - values[i] - length * changes[i]
            has_loss = (lower[i] < residual) & (residual < upper[i])
            weight = changes[i] / curvature[i] if has_loss else 0.0
            slope, bend = slope - weight * residual, bend + weight * changes[i]
    return slope, bend
