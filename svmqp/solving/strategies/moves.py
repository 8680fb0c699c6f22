"""A decomposition's last moves, and the best step in their span.

Working sets that cannot hold all the free rows converge only linearly, which such steps speed up.
``compliance`` says how far each unknown follows what the multipliers pull on it.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import Floats
from svmqp.rows.form import RowForm
from svmqp.rows.subspace import MEMORY, best_weights


class Move(NamedTuple):
    """A change in the multipliers, the one that it makes in the kernels' values, and its error."""

    alpha: Floats
    values: Floats
    noise: float = 0.0

    def plus(self, other: "Move") -> "Move":
        """This move and another."""
        return Move(self.alpha + other.alpha, self.values + other.values, self.noise + other.noise)


class Moves:
    """The last few moves. Each is an extrapolation, and the working set's step after it."""

    def __init__(self, size: int) -> None:
        self._moves, self._nothing = (
            deque[Move](maxlen=MEMORY),
            Move(np.zeros(size), np.zeros(size)),
        )
        self.extrapolated = self._nothing

    def add(self, move: Move) -> None:
        """Note a working set's step."""
        self._moves.append(move.plus(self.extrapolated))
        self.extrapolated = self._nothing

    def best_step(self, step: RowForm, compliance: Floats) -> Move:
        """The best in their span, whatever the bounds."""
        alphas, values, noises = map(np.array, zip(*self._moves, strict=True))
        weights = best_weights(*_model(step, compliance, alphas, values))
        noise = float(np.abs(weights) @ noises)  # Each move holds earlier ones, so errors add up.
        return Move(np.einsum("i,ik", weights, alphas), np.einsum("i,ik", weights, values), noise)


def gain(step: RowForm, compliance: Floats, move: Move) -> float:
    """What a move adds to the dual."""
    curvature, slope = _model(step, compliance, move.alpha[None], move.values[None])
    return float(slope[0] - 0.5 * curvature[0, 0])


def _model(
    step: RowForm, compliance: Floats, alphas: Floats, values: Floats
) -> tuple[Floats, Floats]:
    """The dual's curvatures and slopes along some moves."""
    pulls = np.array([step.design.transposed_times(alpha) for alpha in alphas])
    both = np.hstack([alphas, pulls])
    products = np.hstack([values + step.curvature * alphas, compliance * pulls])
    gradient = np.append(step.target, compliance * step.cost)
    return np.einsum("ik,jk", both, products), np.einsum("ik,k", both, gradient)
