"""Mehrotra's interior point method, on the factorisations that a program offers."""

from functools import partial

import numpy as np

from svmqp.backend import (
    LEAST_OBJECTIVE,
    Answer,
    Floats,
    Limits,
    OneSided,
    Program,
    Settings,
    Stop,
    dot,
)

from . import costs

_TO_BOUNDARY = 0.995  # The share of the way to the boundary that a step may go.


def interior_point(program: Program, settings: Settings) -> Answer:
    """Solve any convex QP, and return the most accurate iterate that was seen."""
    limits = Limits(settings, costs.INTERIOR_STEPS)
    tol = settings.tol * (costs.INTERIOR_STEP_TOL if settings.partial else costs.INTERIOR_TOL)
    sides, q = OneSided(program), program.q
    h, b, count = sides.h, sides.b, max(len(sides.h), 1)
    try:
        x, y, z = sides.factor(np.ones(len(h)))(-q, b, h)
    except ArithmeticError:
        return Answer(Stop.STALLED)
    s, z = _inside(-z), _inside(z)
    best, least, stop, idle, iterations = (x, z, y), np.inf, Stop.LIMIT, 0, 0
    while True:
        Px, (Gx, Ex), Gz = program.hessian_times(x), sides.times(x), sides.transposed_times(z, y)
        dual, equal, slack = Px + q + Gz, Ex - b, Gx + s - h
        gap = dot(s, z)
        # Each residual counts by what it could add to the gap, and by its own size.
        objective = abs(dot(x, 0.5 * Px + q) + program.offset)
        widest_gap = gap + abs(dot(x, dual)) + abs(dot(y, equal)) + abs(dot(z, slack))
        error = max(
            widest_gap / max(objective, LEAST_OBJECTIVE),
            _length(dual) / max(_length(q), _length(Gz), 1.0),
            max(
                _length(slack) / max(_length(h), 1.0),
                _length(equal) / max(_length(b), _length(x), 1.0),
            ),
        )
        idle = 0 if error < costs.INTERIOR_PROGRESS * least else idle + 1
        if error < least:
            best, least = (x, z, y), error
        if error <= tol:
            stop = Stop.SOLVED
            break
        if limits.reached(iterations, partial(sides.iterate, x, z, y)):
            break
        patience = costs.IDLE_STEPS_NEAR if least < costs.INTERIOR_NEAR else costs.IDLE_STEPS
        if not error < np.inf or idle > patience:
            stop = Stop.STALLED
            break
        try:
            solve = sides.factor(z / s)
        except ArithmeticError:
            stop = Stop.STALLED
            break
        dual, equal = -dual, -equal
        _, _, dz = solve(dual, equal, s - slack)
        ds = -s - s * dz / z
        length = min(_longest(s, ds), _longest(z, dz))
        shrink = dot(s + length * ds, z + length * dz) / gap if gap else 0.0
        aim = (shrink**3 * gap / count - ds * dz) / z - s
        dx, dy, dz = solve(dual, equal, -slack - aim)
        ds = aim - s * dz / z
        length = min(1.0, _TO_BOUNDARY * min(_longest(s, ds, 2.0), _longest(z, dz, 2.0)))
        x, y, s, z = x + length * dx, y + length * dy, s + length * ds, z + length * dz
        iterations += 1
    return Answer(stop, sides.iterate(*best), iterations)


def _inside(values: Floats) -> Floats:
    return values + max(1.0 - values.min(initial=1.0), 0.0)


def _length(values: Floats) -> float:
    return float(dot(values, values) ** 0.5)


def _longest(values: Floats, step: Floats, cap: float = 1.0) -> float:
    """How much of the step keeps the values positive."""
    return -1 / min(float((step / values).min(initial=0.0)), -1 / cap)
