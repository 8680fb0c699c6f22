"""Refine a backend's point of a scaled QP. The residuals decide whether a refinement is kept."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from svmqp.formulations.program import Iterate
from svmqp.formulations.qp import QP
from svmqp.general.residuals import Judge, Residuals
from svmqp.general.scaling import ScaledQP
from svmqp.numerics.arrays import Floats, Matrix, is_dense
from svmqp.numerics.waiting import wait_for
from svmqp.rows.saddle import SaddleSolver, sparse_saddle_solver
from svmqp.solving.budget import Budget

_SMALL = 100
"""Up to this many variables and rows, dense algebra takes a fraction of a millisecond."""
_TRACES = (1e-14, 1e-11, 1e-9, 1e-7, 1e-5, 1e-3)
"""Sizes in a scaled QP below which an entry may stand for a zero."""
_ROUNDS = 4
"""A guess that is not right by then is better replaced by a tighter solve."""
_REFINEMENTS = 4
_DAMPING = 1e-8
"""Any less, and active rows that depend on one another blow their multipliers up."""


def best_rounding(point: Iterate, scaled: ScaledQP, judge: Judge, tol: float) -> Residuals:
    """The residuals of a point of the scaled QP, with its traces removed if that is needed."""
    found = []
    for variant in _roundings(scaled.qp, point):
        found.append(judge(scaled.undo(variant)))
        if found[-1].error <= tol:
            break
    return min(found, key=lambda each: each.rank)


def polished(
    point: Iterate, best: Residuals, scaled: ScaledQP, judge: Judge, tol: float, budget: Budget
) -> Residuals:
    """The best of a point's residuals and those of the active sets that it leads to."""
    # A large answer that is good enough is left alone: polishing can cost as much as solving.
    if best.error > tol or _is_small(scaled.qp):
        with suppress(ArithmeticError, TimeoutError):
            for candidate in _active_set_steps(scaled.qp, point, budget):
                found = best_rounding(candidate, scaled, judge, tol)
                if (best := min(best, found, key=lambda each: each.rank)).error <= tol:
                    break
    return best


def _is_small(qp: QP) -> bool:
    return len(qp.q) + len(qp.l) <= _SMALL


def _roundings(qp: QP, point: Iterate) -> Iterator[Iterate]:
    """The point, then with ever larger traces removed.

    Where all that could give it a scale is zero, a trace is wrong by its whole size.
    """
    yield point
    for trace in _TRACES:
        x, y, z = (np.where(np.abs(part) > trace, part, 0.0) for part in point)
        x = np.where(x - qp.lb <= trace, qp.lb, np.where(qp.ub - x <= trace, qp.ub, x))
        if not all(map(np.array_equal, point, rounded := Iterate(x, y, z))):
            yield (point := rounded)
    if not qp.q.any():  # Perhaps only a feasible point is sought, and the multipliers have drifted.
        yield Iterate(x, 0 * y, 0 * z)


def _active_set_steps(qp: QP, point: Iterate, budget: Budget) -> Iterator[Iterate]:
    """Guess the active set and solve its KKT system, again while that changes the guess."""
    P, A = (qp.P.toarray(), qp.A.toarray()) if _is_small(qp) else (qp.P, qp.A.tocsr())
    (x, y, z), seen = point, set()
    for _ in range(_ROUNDS):
        at_bound, at_side = _active(x, z, qp.lb, qp.ub), _active(A @ x, y, qp.l, qp.u)
        guess = at_bound.tobytes(), at_side.tobytes()
        if guess in seen or budget.out_of_time():
            return
        seen.add(guess)
        free, held = np.isnan(at_bound), ~np.isnan(at_side)
        x, y = np.where(free, x, at_bound), np.where(held, y, 0.0)
        if free.any():
            solve = _kkt_solver(P[:, free][free], A[held][:, free], budget.time_left)
            for _ in range(_REFINEMENTS):  # Steps from the point stay near it where not unique.
                dx, dy = solve(-(P @ x + qp.q + y @ A)[free], (at_side - A @ x)[held])
                x[free] += dx
                y[held] += dy
        z = np.where(free, 0.0, -(P @ x + qp.q + y @ A))
        if not np.abs(np.concatenate([x, y, z])).max() < 1e60:
            return
        yield Iterate(x, y, z)


def _kkt_solver(P: Matrix, A: Matrix, seconds: float) -> SaddleSolver:
    """Factor ``[[P, Aᵀ], [A, 0]]``, damped so that it may be singular."""
    height, width = A.shape
    if not is_dense(P):
        top, bottom = P + _DAMPING * sp.identity(width), np.full(height, _DAMPING)
        return wait_for(partial(sparse_saddle_solver, top, A.T, bottom), seconds)
    system = np.diag(np.repeat([_DAMPING, -_DAMPING], [width, height]))
    system[:width] += np.hstack([P, A.T])
    system[width:, :width] = A
    factor, pivots, _ = lapack.dgetrf(system)

    def solve(a: Floats, b: Floats) -> tuple[Floats, Floats]:
        step = lapack.dgetrs(factor, pivots, np.append(a, b))[0]
        return step[:width], step[width:]

    return solve


def _active(values: Floats, multipliers: Floats, lower: Floats, upper: Floats) -> Floats:
    """The side that each value is held at, or NaN where its multiplier is less than its slack."""
    pushed = values + multipliers
    return np.where(
        (pushed <= lower) | (lower == upper), lower, np.where(pushed >= upper, upper, np.nan)
    )
