"""Proximal point steps on a small dense dual, each found by semismooth Newton steps.

A spring θ ties the multipliers to a centre, which gives each loss a quadratic zone at its kink.
A Newton step factors only the rows inside their zone, where an interior point method factors all.
The centre follows the multipliers and the spring weakens, until it pulls on nothing.
"""

import time

import numpy as np

from svmqp.backend import Answer, Iterate, Settings, Stop
from svmqp.formulations.dual import Dual
from svmqp.numerics.arrays import dense, dot, times
from svmqp.rows.saddle import dense_saddle_solver
from svmqp.rows.zones import Line, advance, clipped

_MOST_STEPS = 100
_EXACT = 1e-13


def follow_springs(dual: Dual, settings: Settings) -> Answer | None:
    """Solve the dual to rounding; None if that is better left to an interior point method."""
    deadline = time.perf_counter() + (settings.time_limit or np.inf)
    springs, weakening, before = _Springs(dual, settings.start), 0.5, np.inf
    for steps in range(1, _MOST_STEPS):
        try:
            is_whole, crossed = springs.newton_step()
        except ArithmeticError:
            return None
        if is_whole and not crossed:
            tension = springs.settle()
            stalled = springs.are_weakest and tension > 0.5 * before
            if tension <= _EXACT or (stalled and tension <= 1e-4 * settings.tol):
                return Answer(Stop.SOLVED, springs.iterate(), steps, on_bounds=True)
            before = tension
        if steps == settings.max_iter or time.perf_counter() > deadline:
            return Answer(Stop.LIMIT, springs.iterate(), steps)
        if is_whole:
            weakening = 0.5 if crossed else 0.5 * weakening
            springs.retie(weakening)
    return None


class _Springs:
    """The smoothed problem, in the free unknowns and in one coefficient for each row.

    The coefficients give the functions, and meet the multipliers at a minimum.
    """

    def __init__(self, dual: Dual, start: Iterate | None) -> None:
        self._dual, self._hessian = dual, dual.system.hessian
        self._columns = dense(dual.form.free_columns)
        self._alpha = self._coefficients = np.zeros(len(dual.q)) if start is None else start.x
        self._free = np.zeros(len(dual.l)) if start is None else start.y
        self._values = times(self._hessian, self._alpha)
        stiffness = float(self._hessian.diagonal().mean())
        self._theta, self._weakest = max(1.0, stiffness) ** 0.5, 1e-9 * max(stiffness, 1e-3)
        self.retie(0.025 if self._alpha.any() else 0.25)

    @property
    def are_weakest(self) -> bool:
        """Whether weaker springs would be lost in rounding."""
        return bool(self._theta == self._weakest)

    def retie(self, weakening: float) -> None:
        """Move the centre to the multipliers, and weaken the springs."""
        dual, self._centre = self._dual, self._alpha
        self._theta = max(weakening * self._theta, self._weakest)
        residual = -dual.q - self._values - self._columns @ self._free
        self._give = 1 / (self._theta + dual.form.curvature)
        self._wanted = (self._theta * self._centre + residual) * self._give
        self._alpha = clipped(self._wanted, dual.lb, dual.ub)

    def newton_step(self) -> tuple[bool, bool]:
        """Whether the whole step was taken, and whether any row crossed the edge of its zone."""
        dual, alpha, columns, give = self._dual, self._alpha, self._columns, self._give
        inside = alpha == self._wanted
        rows, step = inside.nonzero()[0], alpha - self._coefficients
        lines, change = self._hessian.take(rows, axis=0), times(self._hessian, step)
        solve = dense_saddle_solver(lines.take(rows, axis=1), 1 / give[rows], columns[rows])
        correction, shift = solve(-change[rows], dual.l - alpha @ columns)
        step[rows] += correction
        change += times(lines.T, correction)

        moved, pull = change + columns @ shift, dot(self._values, step) + dot(dual.l, shift)
        line = Line(moved, pull, dot(step, change), pull - dot(alpha, moved))
        if line.slope < -_EXACT * abs(pull):
            length, wanted, alpha = advance(line, self._wanted, give, dual.lb, dual.ub, 1.0)
        else:  # Rounding hides the slope, so this is next to a minimum.
            length, wanted = 1.0, self._wanted - moved * give
            alpha = clipped(wanted, dual.lb, dual.ub)
        self._wanted, self._alpha = wanted, alpha
        self._coefficients = self._coefficients + length * step
        self._values += length * change
        self._free = self._free + length * shift
        return length == 1, bool(((alpha == wanted) != inside).any())

    def settle(self) -> float:
        """At a minimum, how far the point is from the optimum of the problem without springs."""
        dual, inside = self._dual, self._alpha == self._wanted
        # A weak spring magnifies rounding in the multipliers, but not in the coefficients.
        alpha = np.where(inside, clipped(self._coefficients, dual.lb, dual.ub), self._alpha)
        self._alpha, pull = alpha, self._theta * (alpha - self._centre)
        errors = pull, alpha - self._coefficients, dual.l - alpha @ self._columns
        return float(np.abs(np.concatenate(errors)).max())

    def iterate(self) -> Iterate:
        """The multipliers and the free unknowns, as a point of the dual."""
        dual, alpha, free = self._dual, self._alpha, self._free
        return Iterate(alpha, free, -dual.q - dual.hessian_times(alpha) - self._columns @ free)
