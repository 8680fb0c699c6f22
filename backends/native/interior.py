"""Mehrotra's interior point method, on the factorisations that a program offers."""

import time

import numpy as np

from svmqp.backend import Answer, OneSided, Program, Settings, Stop
from svmqp.numerics.arrays import Floats, dot


def interior_point(program: Program, settings: Settings) -> Answer:
    """Solve any convex QP, and return the most accurate iterate that was seen."""
    deadline = time.perf_counter() + (settings.time_limit or np.inf)
    sides, q = OneSided(program), program.q
    h, b, count = sides.h, sides.b, max(len(sides.h), 1)
    try:
        x, y, z = sides.factor(np.ones(len(h)))(-q, b, h)
    except ArithmeticError:
        return Answer(Stop.STALLED)
    s, z = _inside(-z), _inside(z)
    best, least, stop, idle, iterations = (x, z, y), np.inf, Stop.LIMIT, 0, 0
    while True:
        Px, (Gx, Ex), pull = program.hessian_times(x), sides.times(x), sides.transposed_times(z, y)
        dual, equal, slack = Px + q + pull, Ex - b, Gx + s - h
        gap = dot(s, z)
        # Each residual counts by what it could add to the gap, and by its own size.
        objective = abs(dot(x, 0.5 * Px + q) + program.offset)
        doubt = gap + abs(dot(x, dual)) + abs(dot(y, equal)) + abs(dot(z, slack))
        error = max(
            doubt / max(objective, 1e-4),
            _length(dual) / max(_length(q), _length(pull), 1.0),
            max(
                _length(slack) / max(_length(h), 1.0),
                _length(equal) / max(_length(b), _length(x), 1.0),
            ),
        )
        idle = 0 if error < 0.9 * least else idle + 1
        if error < least:
            best, least = (x, z, y), error
        if error <= settings.tol:
            stop = Stop.SOLVED
            break
        if iterations >= (settings.max_iter or 200) or (
            iterations and time.perf_counter() > deadline
        ):
            break
        if not error < np.inf or idle > (3 if least < 1e-7 else 25):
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
        length = min(1.0, 0.995 * min(_longest(s, ds, 2.0), _longest(z, dz, 2.0)))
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
