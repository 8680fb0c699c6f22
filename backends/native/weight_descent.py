"""Proximal Newton steps in the weights, for smooth losses under an L1 norm or sign constraints.

Each step minimises a quadratic model of the losses plus the separable penalty, by coordinate
descent over the weights that are nonzero or about to be. Anderson acceleration extrapolates the
sweeps. This is the method of glmnet and of LIBLINEAR's newGLMNET, for a piecewise quadratic loss.
"""

from typing import Any

import numpy as np

from svmqp.backend import (
    Answer,
    Floats,
    Formulation,
    Indices,
    Iterate,
    Limits,
    Point,
    RowForm,
    Settings,
    Stop,
    clipped,
    dot,
    flat_columns,
)
from svmqp.backend.compiled import summing

from . import costs


def weight_descent(program: Formulation, settings: Settings, passes: float) -> Answer:
    """Solve the primal in about ``passes`` passes over the data, or not at all."""
    form, limits = program.form, Limits(settings)
    start = form.origin() if settings.start is None else program.recover(settings.start)
    problem, steps, stop = _Problem(form, start.x), 0, Stop.SOLVED

    sweeps = costs.PARTIAL_MODEL_SWEEPS if settings.partial else costs.MOST_MODEL_SWEEPS

    def iterate() -> Iterate:
        return program.embed(problem.point())

    while (violations := problem.violations()).max() > settings.tol:
        if limits.reached(steps, iterate):
            stop = Stop.LIMIT
            break
        if settings.partial and steps >= costs.PARTIAL_NEWTON_STEPS:
            break
        if problem.passes > passes or not problem.step(violations, settings.tol, sweeps):
            stop = Stop.STALLED
            break
        steps += 1
    return Answer(stop, iterate(), steps, on_bounds=stop == Stop.SOLVED)


class _Problem:
    """The losses and the separable penalty at ``x``.

    Attributes:
        passes: The work so far, in passes over the data.
    """

    def __init__(self, form: RowForm, x: Floats) -> None:
        separable = form.separable
        assert separable is not None
        self._source, self._separable, self.passes = form, separable, 0.0
        self._low, self._high = low, high = separable.low, separable.high
        self._penalty = form.penalty + separable.ridge
        self._rows = np.delete(np.arange(form.size), separable.rows)
        self._form = form = form.take(self._rows)
        self._gain = 1 / form.curvature
        self._columns, self._stored = flat_columns(form.design.matrix), max(form.design.stored, 1)
        self._x = np.where(np.isinf(np.where(x > 0, low, high)), 0.0, x)
        self._residual = form.target - form.design.times(self._x)
        self._damping = costs.FIRST_DAMPING
        everything, self._squares = np.arange(len(x)), np.empty(len(x))
        _weighted_squares(self._columns, everything, self._gain, self._squares)
        self._squares[self._squares == 0] = 1.0
        self._scale = np.where(
            separable.prices > 0, separable.prices, costs.BARE_GRADIENT * np.sqrt(self._squares)
        )

    def _slopes(self, residual: Floats) -> Floats:
        return clipped(residual * self._gain, self._form.lower, self._form.upper)

    def violations(self) -> Floats:
        """How far each weight's gradient is from its penalty's; negative where it is inside."""
        form, x = self._form, self._x
        self._alpha = self._slopes(self._residual)
        self._gradient = form.cost - form.design.transposed_times(self._alpha)
        self._smooth_gradient = gradient = self._gradient + self._penalty * x
        below = np.where(x < 0, self._high, self._low) - gradient
        above = gradient - np.where(x > 0, self._low, self._high)
        self.passes += 1
        return np.asarray(np.maximum(below, above) / self._scale)

    def point(self) -> Point:
        """The weights, and their multipliers."""
        alpha = np.zeros(self._source.size)
        alpha[self._rows] = self._alpha
        return Point(self._separable.completed(self._source, alpha, self._gradient), self._x)

    def step(self, violations: Floats, tol: float, sweeps: int) -> bool:
        """One Newton step; False if the objective cannot be lowered."""
        chosen, worst = self._working_set(violations), violations.max()
        inside = np.where(self._alpha == self._residual * self._gain, self._gain, 0.0)
        squares = np.empty(len(chosen))
        _weighted_squares(self._columns, chosen, inside, squares)
        ridge = self._penalty[chosen] + self._damping * self._squares[chosen]
        model = _Model(
            self._columns,
            chosen,
            inside,
            (
                self._x[chosen],
                self._smooth_gradient[chosen],
                ridge,
                ridge + squares,
                self._low[chosen],
                self._high[chosen],
                self._scale[chosen],
            ),
        )
        x, moved = model.minimise(
            max(costs.NEWTON_FORCING * min(worst, worst**1.25), 0.5 * tol), sweeps
        )
        self.passes += model.entries / self._stored
        return self._search(chosen, x - self._x[chosen], moved)

    def _working_set(self, violations: Floats) -> Indices:
        """The nonzero weights, and at most as many again of the worst violators."""
        is_held = self._x == 0
        violators = (is_held & (violations > 0)).nonzero()[0]
        room = max(costs.LEAST_NEW_WEIGHTS, len(is_held) - int(is_held.sum()))
        if len(violators) > room:
            gains = (violations * self._scale)[violators] / np.sqrt(self._squares[violators])
            violators = violators[np.argpartition(-gains, room)[:room]]
        is_held[violators] = False
        return np.flatnonzero(~is_held)

    def _search(self, chosen: Indices, step: Floats, moved: Floats) -> bool:
        """Halve the step until the objective's slope at its end is below that at its start."""
        x, low, high = self._x[chosen], self._low[chosen], self._high[chosen]
        cost, penalty = self._form.cost[chosen], self._penalty[chosen]

        def slope(length: float) -> float:
            """Of the smooth terms; the convex kinks lie below their chord."""
            losses = dot(self._slopes(self._residual - length * moved), moved)
            return dot(cost + penalty * (x + length * step), step) - losses + chord

        chord = _kink_change(x, x + step, low, high)
        first, length = slope(0.0), 1.0
        if not first < 0:
            return False
        # Simpson's rule gives the change in the objective without cancellation.
        while first + 4 * slope(length / 2) + slope(length) > costs.SUFFICIENT_FALL * first:
            length /= 2
        factor = costs.DAMPING_FACTOR if length < 1 else 1 / costs.DAMPING_FACTOR
        self._damping = min(max(factor * self._damping, costs.LEAST_DAMPING), costs.MOST_DAMPING)
        self._x[chosen] += length * step
        self._residual = self._residual - length * moved
        return True


def _kink_change(before: Floats, after: Floats, low: Floats, high: Floats) -> float:
    """The change in ``Σ max(−low x, −high x)``, added up weight by weight."""
    rise = np.maximum(after, 0.0) - np.maximum(before, 0.0)
    fall = np.minimum(after, 0.0) - np.minimum(before, 0.0)
    return -dot(low[rise != 0], rise[rise != 0]) - dot(high[fall != 0], fall[fall != 0])


class _Model:
    """The losses' second-order expansion in some weights, with their penalty.

    Attributes:
        entries: How many entries of the data its sweeps have gone through.
    """

    def __init__(self, columns: Any, chosen: Indices, inside: Floats, terms: Any) -> None:
        self._columns, self._chosen, self._inside, self._terms = columns, chosen, inside, terms
        self.entries = 0

    def minimise(self, tol: float, sweeps: int) -> tuple[Floats, Floats]:
        """The weights, and how far they lower each residual."""
        count, starts = len(self._chosen), self._columns[2]
        sweep = int((starts[self._chosen + 1] - starts[self._chosen]).sum())
        # A line for each sweep: the weights, then the movement of the rows.
        trail = np.zeros((costs.ANDERSON_SWEEPS + 1, count + len(self._inside)))
        trail[0, :count] = self._terms[0]
        while True:
            done, worst = _sweeps(
                self._columns, self._chosen, self._inside, self._terms, trail, tol
            )
            self.entries += done * sweep
            if worst <= tol or self.entries >= sweeps * sweep:
                return trail[done, :count], trail[done, count:]
            trail[0] = self._extrapolated(trail, count)

    def _extrapolated(self, trail: Floats, count: int) -> Floats:
        """The combination of the sweeps whose steps cancel best, if it is better than the last."""
        start, gradient, ridge, diagonal, low, high, _ = self._terms
        steps, last = np.diff(trail[:, :count], axis=0), trail[-1]
        gram = (steps * diagonal) @ steps.T
        gram.ravel()[:: len(gram) + 1] += costs.ANDERSON_RIDGE * gram.trace() or 1.0
        shares = np.linalg.solve(gram, np.ones(len(gram)))
        change = (shares / shares.sum()) @ (trail[1:] - last)
        step, moved = change[:count], change[count:]
        rise = dot(step, gradient + ridge * (last[:count] - start + 0.5 * step))
        rise += dot(self._inside * moved, last[count:] + 0.5 * moved)
        rise += _kink_change(last[:count], last[:count] + step, low, high)
        return np.asarray(last + change if rise < 0 else last)


@summing
def _weighted_squares(columns: Any, chosen: Any, weights: Any, squares: Any) -> None:
    entries, indices, starts = columns
    for at, j in enumerate(chosen):
        first, last, total = np.uintp(starts[j]), np.uintp(starts[j + 1]), 0.0
        for k in range(first, last):
            row = np.uintp(np.uint32(indices[k])) if len(indices) else k - first
            total += weights[row] * entries[k] * entries[k]
        squares[at] = total


@summing
def _sweeps(
    columns: Any, chosen: Any, inside: Any, terms: Any, trail: Any, tol: float
) -> tuple[int, float]:
    """Fill each line of ``trail`` from the one before, until no violation is above ``tol``.

    Returns the last line that was filled, and the worst violation that its sweep met.
    """
    entries, indices, starts = columns
    start, gradient, ridge, diagonal, low, high, scale = terms
    line, worst = 0, np.inf
    while line + 1 < len(trail) and worst > tol:
        line, worst = line + 1, 0.0
        for k in range(trail.shape[1]):
            trail[line, k] = trail[line - 1, k]
        x, moved = trail[line, : len(chosen)], trail[line, len(chosen) :]
        for at, j in enumerate(chosen):
            first, last = np.uintp(starts[j]), np.uintp(starts[j + 1])
            slope = gradient[at] + ridge[at] * (x[at] - start[at])
            if len(indices):
                for k in range(first, last):
                    row = np.uint32(indices[k])
                    slope += entries[k] * inside[row] * moved[row]
            else:
                for k in range(last - first):
                    slope += entries[first + k] * inside[k] * moved[k]
            at_zero = slope - diagonal[at] * x[at]
            new = (min(max(at_zero, low[at]), high[at]) - at_zero) / diagonal[at]
            step, x[at] = new - x[at], new
            if step == 0:
                continue
            worst = max(worst, abs(step) * diagonal[at] / scale[at])
            if len(indices):
                for k in range(first, last):
                    moved[np.uint32(indices[k])] += step * entries[k]
            else:
                for k in range(last - first):
                    moved[k] += step * entries[first + k]
    return line, worst
