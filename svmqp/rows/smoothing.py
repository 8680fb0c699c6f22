"""Losses smoothed by a quadratic zone at each kink, as the method of multipliers sees them.

A row's multiplier is then an affine function of its residual, clipped to its bounds.
"""

from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import Floats, dot

_CURVATURE_CONDITION = 0.2  # The share of its first slope that a line may have left.
_MOST_TRIALS = 30


class Line(NamedTuple):
    """A direction in which a smoothed objective falls.

    Attributes:
        moved: How far each residual falls in a step of length 1.
        smooth_slope, smooth_curvature: Those of the objective without its losses.
        slope: The slope of the whole objective at the start.
    """

    moved: Floats
    smooth_slope: float
    smooth_curvature: float
    slope: float


def clipped(values: Floats, lower: Floats, upper: Floats) -> Floats:
    """``np.clip``, without its overhead."""
    alpha = np.maximum(values, lower)
    return np.minimum(alpha, upper, out=alpha)


def line_search(
    line: Line, unclipped: Floats, gain: Floats, lower: Floats, upper: Floats, longest: float
) -> tuple[float, Floats, Floats]:
    """A step that meets the curvature condition, with its multipliers unclipped and clipped.

    ``gain`` is the derivative of each unclipped multiplier by its residual.
    """
    shift, enough = line.moved * gain, -_CURVATURE_CONDITION * line.slope
    low, low_slope, high, high_slope = 0.0, line.slope, np.inf, np.inf
    length = min(longest, 1.0)
    for trial in range(1, _MOST_TRIALS + 1):
        reached = unclipped - length * shift
        alpha = clipped(reached, lower, upper)
        slope = line.smooth_slope + length * line.smooth_curvature - dot(alpha, line.moved)
        if abs(slope) <= enough or (slope < 0 and length == longest) or trial == _MOST_TRIALS:
            break
        if slope < 0:
            low, low_slope = length, slope
        else:
            high, high_slope = length, slope
        # Secant steps, kept away from the ends of the bracket so that it keeps shrinking.
        if high == np.inf:
            length = min(length / max(1 - slope / line.slope, 0.1), longest)
        else:
            share = low_slope / (low_slope - high_slope)
            length = low + (high - low) * min(max(share, 0.1), 0.9 if trial <= 2 else 0.5)
    return length, reached, alpha
