"""Losses smoothed by a quadratic zone at each kink, as the method of multipliers sees them.

Each row wants a multiplier that is affine in its residual, and gets it clipped to its bounds.
"""

from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import Floats, dot


class Line(NamedTuple):
    """A direction in which a smoothed objective falls.

    Attributes:
        moved: How far each residual falls in a step of length 1.
        pull, stiffness: The slope and the curvature of the objective without its losses.
        slope: The slope of the whole objective at the start.
    """

    moved: Floats
    pull: float
    stiffness: float
    slope: float


def clipped(wanted: Floats, lower: Floats, upper: Floats) -> Floats:
    """``np.clip``, without its overhead."""
    alpha = np.maximum(wanted, lower)
    return np.minimum(alpha, upper, out=alpha)


def advance(
    line: Line, wanted: Floats, give: Floats, lower: Floats, upper: Floats, longest: float
) -> tuple[float, Floats, Floats]:
    """Move until the slope has lost most of its size: the length, and the new multipliers.

    Those come as wanted and as clipped. ``give`` is how fast they follow the residuals.
    """
    moved, pull, stiffness, initial = line
    shift = moved * give
    low, low_slope, high, high_slope, length = 0.0, initial, np.inf, np.inf, min(longest, 1.0)
    for trial in range(30):
        reached = wanted - length * shift
        alpha = clipped(reached, lower, upper)
        slope = pull + length * stiffness - dot(alpha, moved)
        if abs(slope) <= -0.2 * initial or (slope < 0 and length == longest) or trial == 29:
            break
        if slope < 0:
            low, low_slope = length, slope
        else:
            high, high_slope = length, slope
        if high == np.inf:
            length = min(length / max(1 - slope / initial, 0.1), longest)
        else:
            share = low_slope / (low_slope - high_slope)
            length = low + (high - low) * min(max(share, 0.1), 0.9 if trial < 2 else 0.5)
    return length, reached, alpha
