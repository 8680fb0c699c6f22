"""The one way that proofs call a linear programming solver."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, Matrix
from svmqp.numerics.waiting import wait_for

SOLVED, UNDECIDED, INFEASIBLE = 0, 1, 2

_LONGEST = 60.0
"""Seconds for one program when no limit is set. A proof can always do without its answer."""
_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "solver": "simplex",
    "presolve": "off",  # It cannot be interrupted, and leaves no ray.
    "primal_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
}


class LinearSolution(NamedTuple):
    """HiGHS's word and last point, with the rows' multipliers: a Farkas ray if infeasible."""

    status: int
    x: Floats
    y: Floats


def linear_program(
    cost: Floats, rows: Matrix, low: Floats, high: Floats, bounds: Any, seconds: float = math.inf
) -> LinearSolution:
    """Minimise ``costᵀx`` with ``low ≤ rows @ x ≤ high`` and x within the pair ``bounds``.

    It returns within ``seconds``, and Ctrl-C ends it at once.
    """
    undecided = LinearSolution(UNDECIDED, np.zeros(len(cost)), np.zeros(len(low)))
    if (seconds := min(seconds, _LONGEST)) <= 0:
        return undecided
    import highspy

    highs = highspy.Highs()
    for name, value in {**_OPTIONS, "time_limit": float(seconds)}.items():
        highs.setOptionValue(name, value)
    highs.HandleUserInterrupt = True

    def solve() -> LinearSolution:
        _load(highs, cost, sp.csr_array(rows), low, high, bounds)
        highs.run()
        status, found = highs.getModelStatus(), highs.getSolution()
        if status == highspy.HighsModelStatus.kOptimal:
            return LinearSolution(SOLVED, np.array(found.col_value), -np.array(found.row_dual))
        if status == highspy.HighsModelStatus.kInfeasible and highs.getDualRayExist()[1]:
            return LinearSolution(INFEASIBLE, np.array(found.col_value), -highs.getDualRay()[2])
        return undecided

    try:
        return wait_for(solve, seconds)
    except TimeoutError:
        return undecided
    finally:
        highs.cancelSolve()


def _load(highs: Any, cost: Floats, rows: Any, low: Floats, high: Floats, bounds: Any) -> None:
    count = len(cost)
    highs.addVars(count, *(np.broadcast_to(end, count).astype(float) for end in bounds))
    highs.changeColsCost(count, np.arange(count, dtype=np.int32), cost)
    highs.addRows(len(low), low, high, rows.nnz, rows.indptr[:-1], rows.indices, rows.data)
