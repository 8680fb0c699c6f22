"""The Matérn function ``2^(1−ν) / Γ(ν) r^ν K_ν(r)`` of a scaled radius r."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from svmqp.numerics.arrays import Floats

LARGEST_NU = 50.0
"""Beyond it the Bessel function overflows, and the kernel is all but RBF."""

_NEAREST, _FARTHEST = 1e-12, 300.0  # Further out it is negligible.
_KNOT_SPACING = 1e-3  # In log r. A cubic spline is then right to about 1e-13.


def matern(nu: float, radius: Any) -> Any:
    """Its values. They can be compiled where ν is half an odd number."""
    radius = np.minimum(radius, _FARTHEST)
    if not (nu - 0.5).is_integer():
        return _interpolated(nu, radius)
    order, series = int(nu), 1.0  # Rasmussen and Williams (2006), equation 4.16.
    for k in reversed(range(order)):
        series = 1.0 + series * (2 * (order - k) / ((2 * order - k) * (k + 1))) * radius
    return np.exp(-radius) * series if order else np.exp(-radius)


def _interpolated(nu: float, radius: Floats) -> Floats:
    """A spline is many times faster than the Bessel function."""
    offset = np.log(np.maximum(radius / _NEAREST, 1.0))
    piece = (offset * (1 / _KNOT_SPACING)).astype(np.intp)
    offset -= piece * _KNOT_SPACING
    highest, *others = _spline(nu)
    values: Floats = highest.take(piece)
    for coefficients in others:
        values *= offset
        values += coefficients.take(piece)
    is_near = radius < _NEAREST
    values[is_near] = _by_bessel(nu, radius[is_near])
    return values


@lru_cache(maxsize=8)
def _spline(nu: float) -> Any:
    from scipy.interpolate import CubicSpline

    knots = _KNOT_SPACING * np.arange(math.log(_FARTHEST / _NEAREST) / _KNOT_SPACING + 2)
    return CubicSpline(knots, _by_bessel(nu, _NEAREST * np.exp(knots))).c


def _by_bessel(nu: float, radius: Floats) -> Floats:
    from scipy.special import kv

    with np.errstate(all="ignore"):  # Next to zero, one factor overflows as the other vanishes.
        values = radius**nu * kv(nu, radius) * (2 ** (1 - nu) / math.gamma(nu))
    return np.where(np.isfinite(values), values, 1.0)
