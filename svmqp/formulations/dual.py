"""The dual QP: one multiplier a row, and one equality for each free unknown."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.formulations.program import LEAST_OBJECTIVE, Blocks, Formulation, Iterate
from svmqp.numerics.arrays import Floats, compressed_columns, dot, times
from svmqp.numerics.limits import require_memory
from svmqp.rows.form import WHOLE_QP_ADVICE, Point, RowForm
from svmqp.rows.saddle import SaddleSolver, SaddleSystem


class Dual(Formulation):
    """Minimise ``½ αᵀ(Q + D)α − tᵀα`` with ``Bᵀα = g`` and ``lower ≤ α ≤ upper``.

    Its optimum is minus the primal's, and its equalities' multipliers are the unpenalised unknowns.

    Attributes:
        form: The scaled rows behind it.
        system: Their Newton system, whose ``hessian`` is the dense ``Q``.
    """

    name = "dual"

    def __init__(self, form: RowForm) -> None:
        self.form, self.system = form, SaddleSystem(form)
        count = form.penalised
        self.q, self.offset = -form.target, -form.offset
        if (tilt := form.cost[:count]).any():
            self.q -= form.penalised_design.times(tilt / form.penalty[:count])
            self.offset += 0.5 * dot(tilt, tilt / form.penalty[:count])
        self.l, self.u = form.cost[count:].copy(), form.cost[count:].copy()
        self.lb, self.ub = form.lower, form.upper

    def recover(self, iterate: Iterate) -> Point:
        return Point(iterate.x, np.concatenate([self.form.weights_for(iterate.x), iterate.y]))

    def embed(self, point: Point) -> Iterate:
        y = point.x[self.form.penalised :]
        z = -self.q - self.rows_transposed_times(y)
        if point.alpha.any():  # Not hessian_times, which may form a matrix that is never needed.
            form, alpha = self.form, point.alpha
            x = np.concatenate([form.weights_for(alpha), y])
            z = form.around(Point(alpha, x)).target
        return Iterate(point.alpha, y, z)

    def hessian_times(self, x: Floats) -> Floats:
        form = self.form
        if self.system.by_columns:
            design = form.penalised_design
            product = design.times(design.transposed_times(x) / form.penalty[: form.penalised])
        else:
            product = times(self.system.hessian, x)
        return product + form.curvature * x if form.curved else product

    def error(self, iterate: Iterate) -> float:
        """The relative duality gap, or the worst violation, of a feasible iterate.

        Its ``z`` must be the gradient that it stands for. That makes this need no product.
        """
        form, (alpha, y, z) = self.form, iterate
        residual = z + form.curvature * alpha
        value = 0.5 * (dot(alpha, z - self.q) + dot(y, self.l)) - self.offset
        gap = float(form.complementarity(alpha, residual).sum()) / max(abs(value), LEAST_OBJECTIVE)
        return gap if form.hard is None else max(gap, float(form.violations(residual).max()))

    def rows_times(self, x: Floats) -> Floats:
        return times(self.form.equality_columns.T, x)

    def rows_transposed_times(self, y: Floats) -> Floats:
        return times(self.form.equality_columns, y)

    def factor(self, diagonal: Floats, theta: Floats) -> SaddleSolver:
        count = self.form.penalised
        solve_saddle = self.system.factor_scaled(diagonal + self.form.curvature)

        def solve(a: Floats, b: Floats) -> tuple[Floats, Floats]:
            step, dx = solve_saddle(a, np.concatenate([np.zeros(count), b]))
            return step, dx[count:]

        return solve

    def _matrices(self) -> tuple[Any, Any]:
        form, size = self.form, self.form.size
        sums = compressed_columns(form.equality_columns.T)
        if not (form.kernels or form.penalised):  # As under an L1 norm alone.
            return compressed_columns(sp.diags_array(form.curvature)), sums
        require_memory(24 * size**2, f"the dual QP of {size:,} rows", WHOLE_QP_ADVICE)
        hessian = self.form.dual_hessian()
        _mirror_lower_triangle(hessian)
        hessian.ravel()[:: size + 1] += self.form.curvature
        return compressed_columns(hessian.T), sums

    def _blocks(self, unknowns: Blocks, rows: Blocks) -> tuple[Blocks, Blocks]:
        count = self.form.penalised
        shifted = {
            name: slice(max(at.start - count, 0), at.stop - count) for name, at in unknowns.items()
        }
        return rows, shifted


_TILE = 128
_ABOVE_DIAGONAL = np.triu(np.ones((_TILE, _TILE), dtype=bool), 1)


def _mirror_lower_triangle(matrix: Floats) -> None:
    """Make a matrix that is symmetric up to rounding exactly so."""
    for start in range(0, len(matrix), _TILE):
        band, below = slice(start, start + _TILE), slice(start + _TILE, None)
        corner = matrix[band, band]
        np.copyto(corner, corner.T, where=_ABOVE_DIAGONAL[: len(corner), : len(corner)])
        matrix[band, below] = matrix[below, band].T
