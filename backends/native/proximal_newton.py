"""Proximal point steps on a small dense dual, each found by semismooth Newton steps.

A proximal term ½θ‖α − centre‖² gives each loss a quadratic zone at its kink. A Newton step factors
only the rows inside their zone, where an interior point method factors all. The centre follows the
multipliers and θ falls, until the term no longer acts.
"""

import numpy as np

from svmqp.backend import (
    Answer,
    Dual,
    Iterate,
    Limits,
    Line,
    Settings,
    Stop,
    clipped,
    dense,
    dense_saddle_solver,
    dot,
    line_search,
    times,
)

from . import costs

_EXACT = 1e-13


def proximal_newton(dual: Dual, settings: Settings) -> Answer:
    """Solve the dual to rounding, or stall where that is better left to interior points."""
    limits, problem = Limits(settings), _ProximalProblem(dual, settings.start)
    decay, before = 0.5, np.inf
    for steps in range(1, costs.PROXIMAL_STEPS):
        try:
            is_full_step, has_crossed = problem.newton_step()
        except ArithmeticError:
            break
        if is_full_step and not has_crossed:
            error = problem.settle()
            is_stalled = problem.has_least_theta and error > 0.5 * before
            if error <= _EXACT or (is_stalled and error <= costs.STALLED_TOL * settings.tol):
                return Answer(Stop.SOLVED, problem.iterate(), steps, on_bounds=True)
            before = error
        if limits.reached(steps, problem.iterate):
            return Answer(Stop.LIMIT, problem.iterate(), steps)
        if is_full_step:
            decay = 0.5 if has_crossed else 0.5 * decay
            problem.recentre(decay)
    return Answer(Stop.STALLED, problem.iterate(), steps)


class _ProximalProblem:
    """The smoothed problem, in the unpenalised unknowns and in one coefficient for each row.

    The coefficients give the functions, and meet the multipliers at a minimum.
    """

    def __init__(self, dual: Dual, start: Iterate | None) -> None:
        self._dual, self._hessian = dual, dual.system.hessian
        self._columns = dense(dual.form.equality_columns)
        self._alpha = self._coefficients = np.zeros(len(dual.q)) if start is None else start.x
        self._y = np.zeros(len(dual.l)) if start is None else start.y
        self._values = times(self._hessian, self._alpha)
        diagonal = float(self._hessian.diagonal().mean())
        self._theta = max(1.0, diagonal) ** 0.5
        self._least_theta = costs.LEAST_PROXIMAL * max(diagonal, costs.LEAST_DIAGONAL)
        self.recentre(costs.WARM_PROXIMAL if self._alpha.any() else costs.COLD_PROXIMAL)

    @property
    def has_least_theta(self) -> bool:
        """Whether a smaller θ would be lost in rounding."""
        return bool(self._theta == self._least_theta)

    def recentre(self, decay: float) -> None:
        """Move the centre to the multipliers, and multiply θ by ``decay``."""
        dual, self._centre = self._dual, self._alpha
        self._theta = max(decay * self._theta, self._least_theta)
        residual = -dual.q - self._values - self._columns @ self._y
        self._gain = 1 / (self._theta + dual.form.curvature)
        self._unclipped = (self._theta * self._centre + residual) * self._gain
        self._alpha = clipped(self._unclipped, dual.lb, dual.ub)

    def newton_step(self) -> tuple[bool, bool]:
        """Whether the full step was taken, and whether any row crossed the edge of its zone."""
        dual, alpha, columns, gain = self._dual, self._alpha, self._columns, self._gain
        inside = alpha == self._unclipped
        rows, step = inside.nonzero()[0], alpha - self._coefficients
        lines, change = self._hessian.take(rows, axis=0), times(self._hessian, step)
        solve = dense_saddle_solver(lines.take(rows, axis=1), 1 / gain[rows], columns[rows])
        correction, dy = solve(-change[rows], dual.l - alpha @ columns)
        step[rows] += correction
        change += times(lines.T, correction)

        moved, smooth_slope = change + columns @ dy, dot(self._values, step) + dot(dual.l, dy)
        line = Line(moved, smooth_slope, dot(step, change), smooth_slope - dot(alpha, moved))
        if line.slope < -_EXACT * abs(smooth_slope):
            length, unclipped, alpha = line_search(line, self._unclipped, gain, dual.lb, dual.ub, 1)
        else:  # Rounding hides the slope, so this is next to a minimum.
            length, unclipped = 1.0, self._unclipped - moved * gain
            alpha = clipped(unclipped, dual.lb, dual.ub)
        self._unclipped, self._alpha = unclipped, alpha
        self._coefficients = self._coefficients + length * step
        self._values += length * change
        self._y = self._y + length * dy
        return length == 1, bool(((alpha == unclipped) != inside).any())

    def settle(self) -> float:
        """At a minimum, how far the point is from the optimum without the proximal term."""
        dual, inside = self._dual, self._alpha == self._unclipped
        # A small θ magnifies rounding in the multipliers, but not in the coefficients.
        alpha = np.where(inside, clipped(self._coefficients, dual.lb, dual.ub), self._alpha)
        self._alpha, proximal_gradient = alpha, self._theta * (alpha - self._centre)
        errors = proximal_gradient, alpha - self._coefficients, dual.l - alpha @ self._columns
        return float(np.abs(np.concatenate(errors)).max())

    def iterate(self) -> Iterate:
        """The multipliers and the unpenalised unknowns, as a point of the dual."""
        dual, alpha, y = self._dual, self._alpha, self._y
        return Iterate(alpha, y, -dual.q - dual.hessian_times(alpha) - self._columns @ y)
