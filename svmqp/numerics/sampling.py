"""Random samples of weighted rows."""

import numpy as np

from svmqp.numerics.arrays import Floats, Indices

_SURE_OF_ONE = 30  # A stratum that expects this many rows is never missed.
_STREAM = 0x5F3759DF


def draw(weights: Floats, strata: Indices, count: float, seed: int) -> tuple[Indices, Floats]:
    """About ``count`` rows of positive weight, and how many rows each one stands for.

    Half are drawn evenly. The rest are drawn by weight and equally from each stratum, so that
    neither heavy rows nor a rare class is missed.
    """
    totals, is_usable = np.bincount(strata, weights), weights > 0
    if count >= (usable := np.count_nonzero(is_usable)):
        return is_usable.nonzero()[0], np.ones(usable)
    per_weight = 0.5 * count / np.count_nonzero(totals) / np.where(totals > 0, totals, 1.0)
    chances = np.minimum(weights * per_weight[strata] + (0.5 * count / usable) * is_usable, 1.0)
    is_at_risk = (totals > 0) & (np.bincount(strata, chances) < _SURE_OF_ONE)
    for stratum in is_at_risk.nonzero()[0]:
        chances[np.where(strata == stratum, weights, 0.0).argmax()] = 1.0
    # Data is often made from default_rng(block number), which the draw must not follow.
    rows = (np.random.default_rng([seed, _STREAM]).random(len(chances)) < chances).nonzero()[0]
    return rows, 1 / chances[rows]
