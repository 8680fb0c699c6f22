"""Farkas's lemma: linear constraints cannot hold if a weighted sum of them reads 0 ≤ −1.

The weights are a ray. A ray of a problem's constraints proves it infeasible. A ray of its dual's
constraints is a direction in which its objective falls for ever.
"""

import math
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import (
    EPSILON,
    Floats,
    Matrix,
    column_squares,
    dot,
    is_dense,
    row_squares,
    scale_columns,
    scale_rows,
    typical,
)
from svmqp.proof.linear_programs import UNDECIDED, linear_program

_BALANCED = 1e-12
"""A sum that is this small beside its terms has cancelled. Rays from a solver are no better."""
_CLEARLY = 1e-9
"""By how much of themselves the sides must contradict one another."""
_ROUNDING = 64 * EPSILON
"""The error in a side that was computed from terms of size 1."""
_TRACES = (0.0, 1e-13, 1e-10)
"""Entries of a ray, beside its largest, that may be the solver's rounding errors."""
_SCALING_PASSES = 3
_RANK_TOLERANCE = 1e-13


@dataclass(frozen=True)
class LinearSystem:
    """The constraints ``low ≤ rows @ x ≤ high`` and ``least ≤ x ≤ most``.

    Attributes:
        terms: How large each row's terms are expected to be. A side such as 0.1 + 0.2 − 0.3 is a
            rounding error beside terms of size 1, and contradicts nothing.
    """

    rows: Matrix
    low: Floats
    high: Floats
    least: Floats
    most: Floats
    terms: Floats | float = 0.0

    def contradicts_itself(self, seconds: float = math.inf) -> bool:
        """Whether a ray is found in time that holds on these data, whatever their units."""
        deadline = perf_counter() + seconds
        at_start = self.rows @ np.clip(0.0, self.least, self.most)
        shortfall = at_start.clip(self.low, self.high) - at_start
        shortfall[np.abs(shortfall) <= _ROUNDING * self.terms] = 0.0
        if seconds <= 0 or not shortfall.any():
            return False
        rows, by_row, by_column = _equilibrated(self.rows)
        distances = np.abs(shortfall) * by_row
        unit = typical(distances[distances > _ROUNDING * distances.max()])
        by_row, by_column = by_row / unit, by_column * unit
        bounds: Any = self.least / by_column, self.most / by_column
        if is_dense(rows) and rows.size and np.isinf(bounds).all():
            rows, bounds = _orthogonal_basis(rows), (-np.inf, np.inf)

        rows, room = sp.csr_array(rows), _ROUNDING * self.terms
        low, high = (self.low - room) * by_row, (self.high + room) * by_row
        cost = np.zeros(rows.shape[1])
        status, x, ray = linear_program(cost, rows, low, high, bounds, deadline - perf_counter())
        if status == UNDECIDED:
            # The least share of the shortfall that must remain has a ray for its multipliers.
            relaxed = sp.hstack([rows, sp.csr_array((shortfall * by_row)[:, None])])
            ends = np.append(bounds[0] + cost, 0.0), np.append(bounds[1] + cost, np.inf)
            left = deadline - perf_counter()
            ray = linear_program(np.append(cost, 1.0), relaxed, low, high, ends, left).y
        terms, traces = abs(rows) @ np.abs(x) / by_row, np.abs(ray).max() * np.array(_TRACES)
        rays = (np.where(np.abs(ray) > trace, ray, 0.0) * by_row for trace in traces)
        return any(self._is_refuted_by(each, terms) for each in rays)

    def _is_refuted_by(self, ray: Floats, terms: Floats) -> bool:
        """Whether the sides hold ``rayᵀ rows @ x`` below all that the bounds allow it to be."""
        sides = np.where(ray > 0, self.high, self.low)
        ray = np.where(np.isinf(sides), 0.0, ray)
        slopes, weights = self.rows.T @ ray, np.abs(ray)
        uncancelled = np.abs(slopes) > _BALANCED * (abs(self.rows).T @ weights)
        ends = np.where(slopes > 0, self.least, self.most)[uncancelled]
        parts = np.append(slopes[uncancelled] * ends, -ray[ray != 0] * sides[ray != 0])
        rounding = _ROUNDING * dot(weights, terms + self.terms)
        return bool(parts.sum() > _CLEARLY * np.abs(parts).sum() + rounding)


def _equilibrated(rows: Matrix) -> tuple[Matrix, Floats, Floats]:
    """The matrix with rows and columns of like lengths, and the factors that did that."""
    by_row, by_column = np.ones(rows.shape[0]), np.ones(rows.shape[1])
    for _ in range(_SCALING_PASSES):
        factors = _reciprocal_roots(column_squares(rows))
        rows, by_column = scale_columns(rows, factors), by_column * factors
        factors = _reciprocal_roots(row_squares(rows))
        rows, by_row = scale_rows(rows, factors), by_row * factors
    return rows, by_row, by_column


def _reciprocal_roots(squares: Floats) -> Floats:
    return np.asarray(np.where(squares > 0, squares, 1.0) ** -0.5)


def _orthogonal_basis(columns: Floats) -> Floats:
    """Columns with the same span. A solver would take nearly parallel ones for one."""
    basis, singular, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(basis[:, singular > _RANK_TOLERANCE * singular[0]] * np.sqrt(len(columns)))
