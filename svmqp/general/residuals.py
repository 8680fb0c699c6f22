"""How far a point is from optimal for any convex QP.

Each error is divided by terms of its own row or column, so that no measure depends on the units of
a variable, a row or the objective, and no huge term excuses an error elsewhere.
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
_DRIFTING = 1e-3
"""What terms that cancel within ``qᵀx`` count for, since x can drift far along a flat optimum."""
_SLIGHT = 1e-2
"""A cost below this share of the usual slope is resolved no more finely than one of that size."""
_TRACE = 1e-5
"""Below this share of the large entries is what an interior point method leaves of a zero."""
_OUTLYING = 0.01
"""The share of the entries, and one more, that may be of any size without counting as large."""


@dataclass(frozen=True)
class Residuals:
    """A point that is within its bounds, with multipliers of the right signs, and its errors.

    Attributes:
        primal: The worst violation of a row, relative to that row.
        dual: The worst entry of ``Px + q + Aᵀy + z``, relative to its terms.
        overall_gap: The duality gap plus what the residuals could add, relative to the objective.
        gap: That, or if more the sum of its terms, each relative to its own size or a usual one.
    """

    point: Iterate
    objective: float
    primal: float
    dual: float
    gap: float
    overall_gap: float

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

    ``units`` are those of the variables in which the QP is well scaled. They give a size to a row
    or column whose terms are all zero at the optimum: that which it has at a typical entry.
    """

    def __init__(self, qp: QP, units: Floats) -> None:
        self._qp, self._P_sizes, self._A_sizes = qp, abs(qp.P), abs(qp.A)
        self._At, self._At_sizes = qp.A.T, self._A_sizes.T
        self._units, self._row_units = units, self._A_sizes @ units

    def __call__(self, point: Iterate) -> Residuals:
        """The residuals of any finite point."""
        qp = self._qp
        x = point.x.clip(qp.lb, qp.ub)
        y, z = _signed(point.y, qp.l, qp.u), _signed(point.z, qp.lb, qp.ub)
        Px, Ax, pull, length = qp.P @ x, qp.A @ x, self._At @ y, np.abs(x)
        objective = dot(x, 0.5 * Px + qp.q) + qp.offset

        nearest, row_terms = Ax.clip(qp.l, qp.u), self._A_sizes @ length
        usual_length, count = _usual(length / self._units)
        floor = usual_length * self._row_units
        primal = _worst(np.abs(Ax - nearest), np.abs(nearest), row_terms, floor, nearest)

        stationarity, bent = np.abs(Px + qp.q + pull + z), self._P_sizes @ length
        net, terms = np.abs([Px, qp.q, pull, z]).max(axis=0), bent + self._At_sizes @ np.abs(y)
        usual_slope, _ = _usual((net + _CANCELLED * terms) * self._units)
        floor = usual_slope / self._units
        dual = _worst(stationarity, np.maximum(net, _SLIGHT * floor), terms, floor, qp.q)

        # What each variable and each row adds to the gap. No term is negative, so none cancels.
        of_variables = _slackness(z, x, qp.lb, qp.ub) + stationarity * length
        gaps = np.append(of_variables, _slackness(y, Ax, qp.l, qp.u))
        own_sizes = np.append((net + terms) * length, np.abs(y) * row_terms)
        own_sizes += count * usual_length * usual_slope
        by_terms = float((gaps[gaps > 0] / np.maximum(own_sizes, gaps)[gaps > 0]).sum())
        total = float(gaps.sum())
        size = objective_size(qp, x, bent, max(abs(objective), total))
        overall = total / size if total else 0.0
        gap = max(overall, min(by_terms, 1.0))
        return Residuals(Iterate(x, y, z), objective, primal, dual, gap, overall)


def objective_size(qp: QP, x: Floats, bent: Floats, known: float) -> float:
    """``known``, or for an optimum of zero the terms that cancel in it. ``bent`` is ``|P| |x|``."""
    length = np.abs(x)
    terms = abs(dot(qp.q, x)) + abs(qp.offset) + _DRIFTING * dot(np.abs(qp.q), length)
    terms = terms or 64 * EPSILON / ZERO_OBJECTIVE * dot(bent, length)
    return terms if known <= ZERO_OBJECTIVE * terms else known


def _usual(sizes: Floats) -> tuple[float, int]:
    """The median and the count of the sizes that are not traces. A huge few do not sway it."""
    if not len(ordered := np.sort(sizes[sizes > 0])):
        return 0.0, 0
    large = ordered[max(len(ordered) - 2 - int(_OUTLYING * len(ordered)), 0)]
    kept = ordered[ordered.searchsorted(_TRACE * large) :]
    return float(kept[(len(kept) - 1) // 2]), len(kept)


def _signed(multipliers: Floats, lower: Floats, upper: Floats) -> Floats:
    """Without any push against a side that is not there."""
    return np.where(np.isinf(np.where(multipliers > 0, upper, lower)), 0.0, multipliers)


def _slackness(multipliers: Floats, values: Floats, lower: Floats, upper: Floats) -> Floats:
    side = np.where(multipliers > 0, upper, np.where(multipliers < 0, lower, values))
    return np.asarray(np.abs(multipliers * (values - side)))


def _worst(errors: Floats, net: Floats, terms: Floats, floor: Floats, constants: Floats) -> float:
    """The largest relative error. A constant that is more than rounding sets its own scale."""
    noise = _NOISE * (terms + floor)
    sizes = net + np.where(np.abs(constants) > noise, _CANCELLED * terms, terms + floor)
    return float((errors[errors > noise] / sizes[errors > noise]).max(initial=0.0))
