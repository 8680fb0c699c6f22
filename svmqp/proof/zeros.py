"""Put the unknowns that an L1 norm or a sign constraint holds at zero exactly there."""

import numpy as np

from svmqp.numerics.arrays import Floats
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units

# Each is an unknown's effect on a residual, as a share of a typical residual.
_ROUNDING = 1e-13
_LARGEST_REMOVED = 1e-3


def with_exact_zeros(form: RowForm, units: Units, point: Point) -> Floats:
    """The unknowns of a point, without those that complementarity says should be zero.

    At an optimum, either an unknown is zero or its multiplier is on a bound. Solvers leave both
    slightly off, and the one that is nearer, for its size, is taken to be exact.
    """
    if (separable := form.separable) is None:
        return point.x
    low, high, sizes = separable.low, separable.high, np.sqrt(units.columns)
    held = separable.sums(
        separable.entries * point.alpha[separable.rows] * (separable.stiffness == 0)
    )
    prices = separable.prices
    scale = np.where(prices > 0, prices, np.maximum(units.multiplier * sizes, np.abs(form.cost)))
    depth = np.minimum(held - low, high - held) / scale
    effect = np.abs(point.x) * sizes / units.residual
    is_zero = separable.kinked & (effect <= depth.clip(_ROUNDING, _LARGEST_REMOVED))
    return np.where(is_zero, 0.0, point.x)
