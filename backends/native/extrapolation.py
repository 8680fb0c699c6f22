"""Subspace steps between runs of SMO, after Narkiss and Zibulevsky's SESOP (2005).

On an ill-conditioned dual, SMO creeps along a few directions. Its last moves span those, and the
gradient's changes are their products with the Hessian, so the best step in their span is cheap.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from svmqp.backend import Floats, Indices, clipped, dot

from . import costs


class Extrapolation:
    """Moves ``alpha`` and ``gradient`` in place. The arguments are those of SMO's steps."""

    def __init__(
        self,
        hessian: Any,
        bounds: tuple[Floats, Floats],
        label: Indices,
        gradient: Floats,
        alpha: Floats,
        levels: Floats,
    ) -> None:
        self._rows, self._slots = hessian[0].reshape(-1, len(alpha)), hessian[1]
        self._bounds, self._alpha, self._gradient, self._levels = bounds, alpha, gradient, levels
        self._members = [(label == group).nonzero()[0] for group in range(len(levels) - 1)]
        self._before, self._count, self._gain = (alpha.copy(), gradient.copy()), 0, 0.0
        self._moves, self._products = np.zeros((2, costs.SMO_MEMORY, len(alpha)))
        # Each move holds a step made of earlier ones, so their rounding errors grow with it.
        self._errors, self._error = np.zeros(costs.SMO_MEMORY), 0.0

    def step(self) -> None:
        """Note the move since the last call, and go to the best point in the span of the last few.

        A step that is cut back to the bounds can lose at first. The next waits until SMO has made
        up for that.
        """
        move, product = self._note_move()
        slopes = self._gradient.copy()
        for members, level in zip(self._members, self._levels, strict=False):
            slopes[members] -= level  # Or the rounding of an equality would look like a gain.
        self._gain = min(self._gain, 0.0) + dot(move, slopes + 0.5 * product)
        if self._gain <= 0:
            return
        weights = _best_weights(self._moves, self._products, slopes)
        if (error := float(np.abs(weights) @ self._errors)) > costs.SMO_MAGNIFICATION:
            self._moves[:] = self._products[:] = self._errors[:] = 0.0
            return
        wanted = self._alpha + np.einsum("i,ij", weights, self._moves)
        if (reached := self._cut_back(wanted)) is not None:
            cut = (reached != wanted).nonzero()[0]  # SMO has moved these, so it has their rows.
            rows = self._rows[self._slots[cut]]
            self._gradient -= np.einsum("i,ij", weights, self._products)
            self._gradient -= np.einsum("i,ij", (reached - wanted)[cut], rows)
            self._alpha[:], self._error = reached, error

    def _note_move(self) -> tuple[Floats, Floats]:
        (alpha, gradient), slot = self._before, self._count % costs.SMO_MEMORY
        move = np.subtract(self._alpha, alpha, out=self._moves[slot])
        product = np.subtract(gradient, self._gradient, out=self._products[slot])
        alpha[:], gradient[:], self._count = self._alpha, self._gradient, self._count + 1
        self._errors[slot], self._error = 1 + self._error, 0.0
        return move, product

    def _cut_back(self, wanted: Floats) -> Floats | None:
        """Within the bounds, with the roomiest row to balance each equality; None if it cannot."""
        (lower, upper), reached = self._bounds, clipped(wanted, *self._bounds)
        for members in self._members:
            if len(rows := members[wanted[members] != self._alpha[members]]):
                own = reached[rows]
                room = np.minimum(own - lower[rows], upper[rows] - own)
                if room.max() <= abs(excess := (own - self._alpha[rows]).sum()):
                    return None
                reached[rows[room.argmax()]] -= excess
        return reached


def _best_weights(moves: Floats, products: Floats, slopes: Floats) -> Floats:
    """How much of each move gains most; zeros if rounding hides that."""
    hessian = np.einsum("ik,jk", moves, products)
    diagonal = hessian.diagonal()
    hessian += np.diag(np.where(diagonal > 0, costs.SMO_RIDGE * diagonal, 1.0))
    *_, weights, failure = lapack.dposv(hessian, np.einsum("ik,k", moves, slopes))
    if failure:
        return np.zeros(len(moves))
    return np.asarray(weights / max(np.abs(weights).max() / costs.SMO_LONGEST_STEP, 1.0))
