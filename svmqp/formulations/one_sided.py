"""A program's rows and bounds as ``Gx ≤ h`` and ``Ex = b``, the form that most solvers take."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.formulations.program import Iterate, Program
from svmqp.numerics.arrays import Floats

KktSolver = Callable[[Floats, Floats, Floats], tuple[Floats, Floats, Floats]]

_PINNED = 1e10  # The weight that holds a fixed variable in a Newton step.


class OneSided:
    """Drops infinite sides and splits off equalities, with Px + q + Gᵀz + Eᵀy = 0 and z ≥ 0."""

    def __init__(self, program: Program) -> None:
        self._program, self._variables = program, len(program.q)
        lower = np.concatenate([program.lb, program.l])
        upper = np.concatenate([program.ub, program.u])
        self._length, equal = len(lower), lower == upper
        below = ((lower > -np.inf) & ~equal).nonzero()[0]
        above = ((upper < np.inf) & ~equal).nonzero()[0]
        self._at, self._equal = np.concatenate([below, above]), equal.nonzero()[0]
        self._sign = np.repeat([-1.0, 1.0], [len(below), len(above)])
        self.h: Floats = np.concatenate([-lower[below], upper[above]])
        self.b: Floats = upper[self._equal]

    def matrices(self) -> tuple[Any, Any]:
        """``G`` and ``E`` as canonical CSC matrices."""
        identity = sp.identity(self._variables, format="csr")
        everything = sp.vstack([identity, self._program.qp.A.tocsr()], format="csr")
        G = everything[self._at]
        G.data *= self._sign.repeat(np.diff(G.indptr))
        return sp.csc_matrix(G), sp.csc_matrix(everything[self._equal])

    def iterate(self, x: Floats, z: Floats, y: Floats) -> Iterate:
        """The program's point for multipliers ``z`` of ``G`` and ``y`` of ``E``."""
        multipliers = self._gathered(self._sign * z)
        multipliers[self._equal] = y
        return Iterate(x, multipliers[self._variables :], multipliers[: self._variables])

    def times(self, x: Floats) -> tuple[Floats, Floats]:
        """``Gx`` and ``Ex``."""
        values = np.concatenate([x, self._program.rows_times(x)])
        return self._sign * values.take(self._at), values.take(self._equal)

    def transposed_times(self, z: Floats, y: Floats) -> Floats:
        """``Gᵀz + Eᵀy``."""
        _, of_rows, of_bounds = self.iterate(z, z, y)
        return of_bounds + self._program.rows_transposed_times(of_rows)

    def _gathered(self, values: Floats) -> Floats:
        return np.bincount(self._at, values, self._length).astype(np.float64, copy=False)

    def factor(self, weights: Floats) -> KktSolver:
        """A solver of ``P dx + Eᵀdy + Gᵀdz = bx``, ``E dx = by``, ``G dx − dz / weights = bz``."""
        count, equal = self._variables, self._equal
        pinned = equal[: np.searchsorted(equal, count)]
        gathered = self._gathered(weights)
        gathered[pinned] = _PINNED
        theta = 1 / np.maximum(gathered[count:], 1e-30)
        equal_rows = equal[len(pinned) :] - count
        theta[equal_rows] = 0.0
        solve_reduced, signed = self._program.factor(gathered[:count], theta), self._sign * weights

        def solve(bx: Floats, by: Floats, bz: Floats) -> tuple[Floats, Floats, Floats]:
            pulled = self._gathered(signed * bz)
            pulled[pinned] = _PINNED * by[: len(pinned)]
            wanted = theta * pulled[count:]
            wanted[equal_rows] = by[len(pinned) :]
            dx, of_rows = solve_reduced(bx + pulled[:count], wanted)
            values = np.concatenate([dx, wanted + theta * of_rows])
            dy = of_rows[equal_rows]
            if len(pinned):
                dy = np.concatenate([_PINNED * (dx[pinned] - by[: len(pinned)]), dy])
            return dx, dy, signed * values.take(self._at) - weights * bz

        return solve
