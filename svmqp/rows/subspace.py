"""Steps in the span of a few earlier moves, after Narkiss and Zibulevsky's SESOP (2005).

On an ill-conditioned dual, steps in a few multipliers at a time creep along a few directions. The
last moves span those, and their products with the Hessian are known, so the best step is cheap.
"""

import numpy as np
from scipy.linalg import lapack

from svmqp.numerics.arrays import Floats, Indices
from svmqp.rows.groups import greatest_in_groups
from svmqp.rows.smoothing import clipped

MEMORY = 4
"""How many moves a step spans. More gain nothing."""
_RIDGE = 1e-8  # Of each move's curvature, since the moves are nearly parallel.
_LONGEST = 100.0  # Along a flat move the products are rounding error, which a step magnifies.


def best_weights(hessian: Floats, slopes: Floats) -> Floats:
    """How much of each move gains most, from their curvatures and slopes; zeros if none does."""
    diagonal = hessian.diagonal()
    ridge = np.where(diagonal > 0, _RIDGE * diagonal, 1.0)
    *_, weights, failure = lapack.dposv(hessian + np.diag(ridge), slopes)
    if failure:
        return np.zeros(len(slopes))
    return np.asarray(weights / max(np.abs(weights).max() / _LONGEST, 1.0))


def cut_back(
    alpha: Floats, wanted: Floats, bounds: tuple[Floats, Floats], label: Indices, entries: Floats
) -> Floats:
    """The wanted multipliers within their bounds, and still in balance.

    A row has one of the ``entries`` of the equality ``label``, or else 0. The row that has moved
    and has most room makes up for what its equality lost. If it cannot, that equality's rows stay.
    """
    (lower, upper), reached = bounds, clipped(wanted, *bounds)
    if not (cuts := (reached - wanted) * entries).any():
        return reached
    excess = np.bincount(label, cuts)
    rows = ((excess[label] * entries != 0) & (wanted != alpha)).nonzero()[0]
    room = np.minimum(reached - lower, upper - reached)[rows] * np.abs(entries[rows])
    best = greatest_in_groups(room, label[rows], len(excess))
    best = best[best >= 0]
    rows, has_room = rows[best], room[best] > np.abs(excess[label[rows[best]]])
    reached[rows] -= excess[label[rows]] / entries[rows]
    excess[label[rows[has_room]]] = 0.0
    return np.where(excess[label] * entries != 0, alpha, reached)
