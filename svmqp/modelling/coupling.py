"""Class probabilities from the decision values of one-vs-one classifiers."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from svmqp.numerics.arrays import Floats

_LEAST_PROBABILITY = 1e-7  # As in LIBSVM: no single pair can rule a class out.
_CHUNK_ENTRIES = 1 << 20  # Of the rows' linear systems, which exist for a few rows at a time.


@dataclass(frozen=True, eq=False)
class Sigmoids:
    """Platt's sigmoid for each pair of classes, in the order (0, 1), (0, 2), …, (1, 2), ….

    Within a pair, the second class has the probability ``expit(slope * value + offset)``. LIBSVM's
    ``probA`` is ``-slopes``, and its ``probB`` is ``offsets``.
    """

    slopes: Floats
    offsets: Floats

    def probabilities(self, values: Floats) -> Floats:
        """Each class's probability (across) for each row (down), from each pair's value."""
        second = expit(values * self.slopes + self.offsets)
        second = second.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        if len(self.slopes) == 1:
            return np.hstack([1 - second, second])
        classes = (1 + math.isqrt(1 + 8 * len(self.slopes))) // 2
        step = max(1, _CHUNK_ENTRIES // classes**2)
        chunks = (second[start : start + step] for start in range(0, len(second), step))
        return np.concatenate([_coupled(chunk, classes) for chunk in chunks])


def _coupled(second: Floats, classes: int) -> Floats:
    """Pairwise coupling, by the second method of Wu, Lin and Weng (2004).

    With rᵢⱼ the probability of i within the pair (i, j), it minimises Σ (rⱼᵢ pᵢ − rᵢⱼ pⱼ)² = pᵀQp
    over Σ p = 1. The minimiser is proportional to the solution of (Q + 11ᵀ) p = 1.
    """
    i, j = np.triu_indices(classes, 1)
    r = np.zeros((len(second), classes, classes))
    r[:, i, j], r[:, j, i] = 1 - second, second
    system = 1 - r * r.transpose(0, 2, 1)
    diagonal = np.arange(classes)
    system[:, diagonal, diagonal] += np.square(r).sum(axis=1)
    p = np.linalg.solve(system, np.ones(classes))
    p = np.maximum(p, np.finfo(np.float64).eps)  # Only rounding can make one negative.
    shares: Floats = p / p.sum(axis=1, keepdims=True)
    return shares
