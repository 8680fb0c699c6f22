"""Subspace steps between runs of SMO, after Narkiss and Zibulevsky's SESOP (2005).

On an ill-conditioned dual, SMO creeps along a few directions. Its last moves span those, and the
gradient's changes are their products with the Hessian, so the best step in their span is free.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from svmqp.backend import Floats, Indices, clipped, dot

from . import costs

_RIDGE = 1e-8  # Of each move's curvature, since the moves are nearly parallel.


class Extrapolation:
    """Moves ``alpha`` and ``gradient`` in place.

    ``members`` are the rows of each equality, and ``rows`` gives Hessian rows that SMO has used.
    """

    def __init__(
        self,
        alpha: Floats,
        gradient: Floats,
        bounds: tuple[Floats, Floats],
        members: list[Indices],
        rows: Callable[[Indices], Floats],
    ) -> None:
        self._alpha, self._gradient, self._bounds = alpha, gradient, bounds
        self._members, self._rows = members, rows
        self._before, self._count, self._gain = (alpha.copy(), gradient.copy()), 0, 0.0
        self._moves, self._products = np.zeros((2, costs.SMO_MEMORY, len(alpha)))

    def step(self) -> None:
        """Note the move since the last call, and go to the best point in the span of the last few.

        A step that is cut back to the bounds can lose at first. The next waits until SMO has made
        up for that.
        """
        (alpha, gradient), slot = self._before, self._count % costs.SMO_MEMORY
        move = np.subtract(self._alpha, alpha, out=self._moves[slot])
        np.subtract(gradient, self._gradient, out=self._products[slot])
        self._gain = min(self._gain, 0.0) + 0.5 * dot(move, gradient + self._gradient)
        alpha[:], gradient[:], self._count = self._alpha, self._gradient, self._count + 1
        if self._gain > 0:
            moves, products = self._moves[: self._count], self._products[: self._count]
            weights = _best_weights(moves, products, self._gradient)
            self._move(np.einsum("i,ij", weights, moves), np.einsum("i,ij", weights, products))

    def _move(self, move: Floats, product: Floats) -> None:
        """Take a step as far as the bounds allow, with one row to balance each equality."""
        (lower, upper), wanted = self._bounds, self._alpha + move
        reached = clipped(wanted, lower, upper)
        for members in self._members:
            if len(rows := members[move[members] != 0]):
                own = reached[rows]
                room = np.minimum(own - lower[rows], upper[rows] - own)
                if room.max() <= abs(excess := (own - self._alpha[rows]).sum()):
                    return
                reached[rows[room.argmax()]] -= excess
        cut = (reached != wanted).nonzero()[0]
        self._gradient -= product + np.einsum("i,ij", (reached - wanted)[cut], self._rows(cut))
        self._alpha[:] = reached


def _best_weights(moves: Floats, products: Floats, gradient: Floats) -> Floats:
    hessian = np.einsum("ik,jk->ij", moves, products)
    hessian.ravel()[:: len(hessian) + 1] *= 1 + _RIDGE
    slopes = np.einsum("ik,k", moves, gradient)
    *_, weights, failure = lapack.dposv(hessian, slopes)
    if failure:
        return np.zeros(len(slopes))
    # Along a flat direction the products are rounding error, which a long step would magnify.
    return np.asarray(weights / max(np.abs(weights).max() / costs.SMO_LONGEST_STEP, 1.0))
