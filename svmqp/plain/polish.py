"""Candidates for a better point of a scaled QP. The residuals decide whether one is kept."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from svmqp.formulations.program import Iterate
from svmqp.formulations.qp import QP
from svmqp.numerics.arrays import Floats
from svmqp.rows.saddle import sparse_saddle_solver

_ROUNDS = 8
_REFINEMENTS = 4
_DAMPING = 1e-10


def rounded(qp: QP, point: Iterate) -> Iterator[Iterate]:
    """The point, then with ever larger traces removed.

    A row whose terms should all be zero is otherwise wrong by its whole size, however small.
    """
    yield point
    for trace in (1e-14, 1e-11, 1e-9, 1e-7, 1e-5):
        x, y, z = (np.where(np.abs(part) > trace, part, 0.0) for part in point)
        x = np.where(x - qp.lb <= trace, qp.lb, np.where(qp.ub - x <= trace, qp.ub, x))
        yield Iterate(x, y, z)
    if not qp.q.any():  # Perhaps only a feasible point is sought, and the multipliers have drifted.
        yield Iterate(x, 0 * y, 0 * z)


def polished(qp: QP, point: Iterate) -> Iterator[Iterate]:
    """Guess the active set and solve its KKT system, again while that changes the guess."""
    (x, y, z), rows, seen = point, qp.A.tocsr(), set()
    for _ in range(_ROUNDS):
        at_bound, at_side = _active(x, z, qp.lb, qp.ub), _active(rows @ x, y, qp.l, qp.u)
        if (guess := (at_bound.tobytes(), at_side.tobytes())) in seen:
            return
        seen.add(guess)
        free, held = np.isnan(at_bound), ~np.isnan(at_side)
        x, y = np.where(free, x, at_bound), np.where(held, y, 0.0)
        if free.any():
            top = qp.P[:, free][free] + _DAMPING * sp.identity(free.sum())
            try:
                solve = sparse_saddle_solver(
                    top, rows[held][:, free].T, np.full(held.sum(), _DAMPING)
                )
            except ArithmeticError:
                return
            for _ in range(_REFINEMENTS):  # Steps from the point stay near it where not unique.
                dx, dy = solve(-_gradient(qp, x, y)[free], (at_side - rows @ x)[held])
                x[free] += dx
                y[held] += dy
        z = np.where(free, 0.0, -_gradient(qp, x, y))
        if not np.abs(np.concatenate([x, y, z])).max() < 1e60:
            return
        yield Iterate(x, y, z)


def _gradient(qp: QP, x: Floats, y: Floats) -> Floats:
    return np.asarray(qp.P @ x + qp.q + qp.A.T @ y)


def _active(values: Floats, multipliers: Floats, lower: Floats, upper: Floats) -> Floats:
    """The side that each value is held at, or NaN where its multiplier is less than its slack."""
    pushed = values + multipliers
    return np.where(
        (pushed <= lower) | (lower == upper), lower, np.where(pushed >= upper, upper, np.nan)
    )
