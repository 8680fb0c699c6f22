"""Bring a QP's numbers near 1, by powers of two so that nothing is rounded."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from svmqp.formulations.program import Iterate
from svmqp.formulations.qp import QP
from svmqp.general.residuals import Residuals
from svmqp.numerics.arrays import Floats, typical

_PASSES = 12
_BALANCED = 1.5
"""Rounding the factors to powers of two undoes any closer balance than this."""
_NOISE = 1e-14
_MEANT_AS_INFINITY = 1e14
_BOLDEST_RESCALING = 1e8
_FAR = 1e5


class ScaledQP:
    """The QP in ``x / variables``, with its rows times ``rows`` and its objective over ``cost``."""

    def __init__(self, original: QP, variables: Floats, rows: Floats, cost: float) -> None:
        self._original, self._cost = original, float(_power_of_two(cost))
        self.variables, self._rows = d, e = _power_of_two(variables), _power_of_two(rows)
        self.qp = QP._trusted(
            **vars(original)
            | {
                "P": _scaled_matrix(original.P, d / self._cost, d),
                "A": _scaled_matrix(original.A, e, d),
                "q": original.q * d / self._cost,
                "l": original.l * e,
                "u": original.u * e,
                "lb": original.lb / d,
                "ub": original.ub / d,
                "offset": original.offset / self._cost,
            }
        )

    @classmethod
    def of(cls, qp: QP) -> Self:
        """Equilibrate the matrices, then guess the sizes of ``x`` and of the objective."""
        d, e = _equilibrated(qp)
        slope, curvature = np.abs(qp.q) * d, qp.P.diagonal() * d * d
        sides = np.concatenate([qp.l * e, qp.lb / d]), np.concatenate([qp.u * e, qp.ub / d])
        # The constraints that exclude the origin say how far x must go; the rest, how far it may.
        needed, distances = np.abs(np.clip(0.0, *sides)), np.abs(sides).ravel()
        allowed = _usual(distances[distances < _MEANT_AS_INFINITY])
        if not (length := _usual(needed[needed > _NOISE * allowed])):
            curved = curvature > 0
            limits = allowed, _usual(slope[curved] / curvature[curved])
            length = min((limit for limit in limits if limit), default=1.0)
        cost = max(_usual(slope) * length, _usual(curvature) * length**2) or 1.0
        return cls(qp, d * length, e / length, cost)

    def around(self, known: Residuals) -> "ScaledQP":
        """The scaling in which a point that was found, and its objective, are near 1."""
        x = np.abs(known.point.x / self.variables)
        length = _tempered(typical(x[x >= 1e-3 * x.max()]))
        cost = _tempered(abs(known.objective) / self._cost / np.sqrt(len(x)))
        return ScaledQP(
            self._original, self.variables * length, self._rows / length, self._cost * cost
        )

    def is_far_out(self, point: Iterate) -> bool:
        """Whether a point of the original is far beyond the scale and every side that it reaches.

        Out there, a contradiction or a slope is lost in rounding and passes for solved.
        """
        qp, length = self.qp, np.abs(point.x / self.variables).max()
        sides = np.abs(np.concatenate([qp.l, qp.u, qp.lb, qp.ub]))
        return bool(length > _FAR * sides[sides <= 2 * length].max(initial=1.0))

    def apply(self, point: Iterate) -> Iterate:
        """A point of the original as one of the scaled QP."""
        d, e, cost = self.variables, self._rows, self._cost
        return Iterate(point.x / d, point.y / e / cost, point.z * d / cost)

    def undo(self, point: Iterate) -> Iterate:
        """A point of the scaled QP as one of the original."""
        d, e, cost = self.variables, self._rows, self._cost
        return Iterate(point.x * d, point.y * e * cost, point.z / d * cost)


def _scaled_matrix(matrix: Any, rows: Floats, columns: Floats) -> Any:
    """``diag(rows) @ matrix @ diag(columns)`` for a CSC matrix."""
    entries = matrix.data * rows.take(matrix.indices) * columns.repeat(np.diff(matrix.indptr))
    return sp.csc_matrix((entries, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def _equilibrated(qp: QP) -> tuple[Floats, Floats]:
    """Ruiz's scaling of the KKT matrix. A semidefinite P is bounded by its diagonal."""
    by_columns, root = abs(qp.A), np.sqrt(np.abs(qp.P.diagonal()))
    by_rows = by_columns.tocsr()
    d, e = np.ones(len(qp.q)), np.ones(len(qp.l))
    alone = np.diff(by_rows.indptr) == 1  # A bound written as a row says nothing about scale.
    for _ in range(_PASSES):
        in_rows = _largest(by_columns, np.where(alone, 0.0, e)) * d
        columns, rows = np.maximum(in_rows, (root * d) ** 2), _largest(by_rows, d) * e
        largest = np.append(columns, rows)
        largest[largest == 0] = 1.0
        if largest.max() < _BALANCED and largest.min() > 1 / _BALANCED:
            break
        d, e = d / np.sqrt(largest[: len(d)]), e / np.sqrt(largest[len(d) :])
    rows = _largest(by_rows, d)
    return d, 1 / np.where(rows > 0, rows, 1.0)


def _largest(compressed: Any, weights: Floats) -> Floats:
    """The largest weighted entry in each column of a CSC matrix, or each row of a CSR one."""
    largest, filled = np.zeros(len(compressed.indptr) - 1), np.diff(compressed.indptr) > 0
    entries = compressed.data * weights.take(compressed.indices)
    largest[filled] = np.maximum.reduceat(entries, compressed.indptr[:-1][filled])
    return largest


def _usual(sizes: Floats) -> float:
    """The median size, leaving out zeros, infinities and what looks like rounding error."""
    finite = sizes[sizes < np.inf]
    return typical(finite[finite > _NOISE * finite.max(initial=0.0)])


def _tempered(factor: float) -> float:
    """A size of nearly zero may be that of a true zero, which is no guide."""
    return max(factor, 1 / _BOLDEST_RESCALING) if factor else 1.0


def _power_of_two(values: Any) -> Any:
    return np.exp2(np.round(np.log2(values)))
