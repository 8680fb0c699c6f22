"""How far a point is from optimal for any convex QP.

Each error is divided by terms of its own row or column, so that changing the units of a variable,
a row or the objective changes no measure.
"""

from dataclasses import dataclass

import numpy as np

from svmqp.formulations.program import Iterate
from svmqp.formulations.qp import QP
from svmqp.numerics.arrays import EPSILON, Floats, dot
from svmqp.proof.certificate import ZERO_OBJECTIVE

_NOISE = 8 * EPSILON
_CANCELLED = 1e-6
"""What terms that cancel count for beside a constant, so that a huge point excuses little."""


@dataclass(frozen=True)
class Residuals:
    """A point that is within its bounds, with multipliers of the right signs, and its errors.

    Attributes:
        primal: The worst violation of a row, relative to that row.
        dual: The worst entry of ``Px + q + Aᵀy + z``, relative to its terms.
        gap: The duality gap plus what the residuals could add to it, relative to the objective.
    """

    point: Iterate
    objective: float
    primal: float
    dual: float
    gap: float

    @property
    def error(self) -> float:
        """The largest of the three, which ``tol`` is compared with."""
        return max(self.primal, self.dual, self.gap)

    @property
    def rank(self) -> tuple[float, float, float]:
        """Least for the best point; when none is close, for the most usable one."""
        return min(self.error, 0.5), self.primal, self.objective


class Judge:
    """Measures points against one QP.

    ``units`` are those of the variables in which the QP is well scaled. They serve only to tell a
    constant that is a rounding error, such as a side of 2e-16, from one that is meant.
    """

    def __init__(self, qp: QP, units: Floats) -> None:
        self._qp, self._P_sizes, self._A_sizes = qp, abs(qp.P), abs(qp.A)
        self._curvature = np.abs(qp.P.diagonal())
        self._units, self._row_units = units, self._A_sizes @ units

    def __call__(self, point: Iterate) -> Residuals:
        """The residuals of any finite point."""
        qp = self._qp
        x = point.x.clip(qp.lb, qp.ub)
        y, z = _signed(point.y, qp.l, qp.u), _signed(point.z, qp.lb, qp.ub)
        Px, Ax, pull, length = qp.P @ x, qp.A @ x, qp.A.T @ y, np.abs(x)
        objective = dot(x, 0.5 * Px + qp.q) + qp.offset
        stationarity, bent = np.abs(Px + qp.q + pull + z), self._P_sizes @ length

        doubt = _slackness(y, Ax, qp.l, qp.u) + _slackness(z, x, qp.lb, qp.ub)
        doubt += dot(stationarity, length)
        size = max(abs(objective), doubt)
        # An optimum of zero has no size but that of the terms that cancel in it.
        terms = dot(np.abs(qp.q), length) + abs(qp.offset)
        terms = terms or 64 * EPSILON / ZERO_OBJECTIVE * dot(bent, length)
        if size <= ZERO_OBJECTIVE * terms:
            size = terms

        nearest = Ax.clip(qp.l, qp.u)
        noise = _NOISE * (length / self._units).max() * self._row_units
        gross = self._A_sizes @ length
        primal = _worst(np.abs(Ax - nearest), np.abs(nearest), gross, nearest, noise)
        gross = bent + self._A_sizes.T @ np.abs(y) + np.sqrt(self._curvature * abs(objective))
        noise = _NOISE * (np.abs(Px + pull) * self._units).max() / self._units
        dual = _worst(stationarity, np.abs([Px, qp.q, pull, z]).max(axis=0), gross, qp.q, noise)
        return Residuals(Iterate(x, y, z), objective, primal, dual, doubt / size if doubt else 0.0)


def _signed(multipliers: Floats, lower: Floats, upper: Floats) -> Floats:
    """Without any push against a side that is not there."""
    return np.where(np.isinf(np.where(multipliers > 0, upper, lower)), 0.0, multipliers)


def _slackness(multipliers: Floats, values: Floats, lower: Floats, upper: Floats) -> float:
    side = np.where(multipliers > 0, upper, np.where(multipliers < 0, lower, values))
    return dot(np.abs(multipliers), np.abs(values - side))


def _worst(errors: Floats, net: Floats, gross: Floats, constants: Floats, noise: Floats) -> float:
    sizes = net + np.where(np.abs(constants) > noise, _CANCELLED, 1.0) * gross
    return float((errors[errors > noise] / sizes[errors > noise]).max(initial=0.0))
