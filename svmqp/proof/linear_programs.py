"""The one way that proofs call a linear programming solver."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, Matrix


def linear_program(cost: Floats, rows: Matrix, low: Floats, high: Floats, bounds: Any) -> Any:
    """Minimise ``costᵀx`` with ``low ≤ rows @ x ≤ high`` and x within the pair ``bounds``.

    Returns SciPy's result, whose ``status`` is 0 if solved and 2 if infeasible.
    """
    from scipy.optimize import milp

    constraints = (sp.csc_array(rows), low, high) if rows.shape[0] else None
    limits = tuple(np.broadcast_to(end, len(cost)) for end in bounds)
    return milp(cost, constraints=constraints, bounds=limits, options={"time_limit": 60.0})
