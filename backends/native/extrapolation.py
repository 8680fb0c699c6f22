"""Subspace steps between runs of SMO, which cut its steps on an ill-conditioned dual fivefold."""

from typing import Any

import numpy as np

from svmqp.backend import MEMORY, Floats, Indices, best_weights, cut_back, dot


class Extrapolation:
    """Moves ``alpha`` and ``gradient`` in place. The other arguments are those of SMO's steps."""

    def __init__(
        self,
        hessian: Any,
        bounds: tuple[Floats, Floats],
        label: Indices,
        equalities: int,
        gradient: Floats,
        alpha: Floats,
    ) -> None:
        self._rows, self._slots = hessian[0].reshape(-1, len(alpha)), hessian[1]
        self._limits = bounds, label.clip(0), (label < equalities).astype(np.float64)
        self._alpha, self._gradient = alpha, gradient
        self._before, self._count, self._gain = (alpha.copy(), gradient.copy()), 0, 0.0
        self._moves, self._products = np.zeros((2, MEMORY, len(alpha)))

    def step(self) -> None:
        """Note the move since the last call, and go to the best point in the span of the last few.

        A step that is cut back to the bounds can lose at first. The next waits until SMO has made
        up for that.
        """
        (alpha, gradient), moves, products = self._before, self._moves, self._products
        move = np.subtract(self._alpha, alpha, out=moves[self._count % MEMORY])
        np.subtract(gradient, self._gradient, out=products[self._count % MEMORY])
        self._gain = min(self._gain, 0.0) + 0.5 * dot(move, gradient + self._gradient)
        alpha[:], gradient[:], self._count = self._alpha, self._gradient, self._count + 1
        if self._gain <= 0:
            return
        weights = best_weights(
            np.einsum("ik,jk", moves, products), np.einsum("ik,k", moves, gradient)
        )
        wanted = alpha + np.einsum("i,ij", weights, moves)
        self._alpha[:] = cut_back(alpha, wanted, *self._limits)
        cut = (self._alpha != wanted).nonzero()[0]  # SMO has moved these, so it has their rows.
        self._gradient -= np.einsum("i,ij", weights, products)
        self._gradient -= np.einsum(
            "i,ij", (self._alpha - wanted)[cut], self._rows[self._slots[cut]]
        )
