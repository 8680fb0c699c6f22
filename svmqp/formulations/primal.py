"""The primal QP, with the slack variables that its losses need."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.formulations.program import Blocks, Formulation, Iterate
from svmqp.numerics.arrays import Floats, compressed_columns
from svmqp.numerics.limits import require_memory
from svmqp.rows.form import WHOLE_QP_ADVICE, Point, RowForm
from svmqp.rows.saddle import SaddleSolver, SaddleSystem


def primal_name(form: RowForm) -> str:
    """``"primal"`` if every row is a constraint, and ``"slack"`` if some loss needs a variable."""
    needs_slack = (form.upper < np.inf) & (form.lower < form.upper)
    return "slack" if form.curved or needs_slack.any() else "primal"


class Primal(Formulation):
    """The unknowns and their slacks, with a constraint ``Mx + ξ + s ≥ t`` for each row.

    A loss's least slope is linear, and goes into the objective. What remains of it is a slack
    ξ ≥ 0 priced at its range of slopes, if that is finite, and a slack s at s²/(2d), if it is
    curved. A row with no least slope is an equality. Kernels enter through a Cholesky factor.
    """

    def __init__(self, form: RowForm) -> None:
        self.form, self.name = form, primal_name(form)
        self._explicit = explicit = form.with_explicit_features()
        self._width = width = len(explicit.penalty)
        self._base = base = form.least_slopes()
        self.l = form.target - form.curvature * base
        self.u = np.where(form.lower > -np.inf, np.inf, self.l)
        self.l[form.lower == form.upper] = -np.inf

        priced = ((form.upper < np.inf) & (form.lower < form.upper)).nonzero()[0]
        curved = form.curvature.nonzero()[0]
        self._slack_rows = np.concatenate([priced, curved])
        self._priced = slice(width, width + len(priced))
        self._diagonal = np.concatenate(
            [explicit.penalty, np.zeros(len(priced)), 1 / form.curvature[curved]]
        )
        self.q = np.concatenate([explicit.cost, (form.upper - base)[priced], np.zeros(len(curved))])
        self.offset = form.offset
        if base.any():
            self.q[:width] -= explicit.design.transposed_times(base)
            self.offset += form.row_value(base, form.target)
        self.lb, self.ub = np.full(len(self.q), -np.inf), np.full(len(self.q), np.inf)
        self.lb[self._priced] = 0.0
        self._system = SaddleSystem(explicit)

    def recover(self, iterate: Iterate) -> Point:
        first = self._width - len(self.form.penalty)
        return Point(self._base - iterate.y, iterate.x[first : self._width])

    def embed(self, point: Point) -> Iterate:
        explicit, first = self._explicit, self._width - len(self.form.penalty)
        x = np.concatenate([explicit.weights_for(point.alpha)[:first], point.x])
        y = self._base - point.alpha
        quadratic = -self.form.curvature * y
        shortfall = np.maximum(self.l - explicit.design.times(x) - quadratic, 0.0)
        priced, curved = np.split(self._slack_rows, [self._priced.stop - self._width])
        z = np.zeros(len(self.q))
        z[self._priced] = -self.q[self._priced] - y[priced]
        return Iterate(np.concatenate([x, shortfall[priced], quadratic[curved]]), y, z)

    def hessian_times(self, x: Floats) -> Floats:
        return self._diagonal * x

    def rows_times(self, x: Floats) -> Floats:
        return self._explicit.design.times(x[: self._width]) + self._by_row(x[self._width :])

    def rows_transposed_times(self, y: Floats) -> Floats:
        return np.concatenate([self._explicit.design.transposed_times(y), y[self._slack_rows]])

    def _by_row(self, slacks: Floats) -> Floats:
        return np.bincount(self._slack_rows, slacks, self.form.size)  # type: ignore[return-value]

    def factor(self, diagonal: Floats, theta: Floats) -> SaddleSolver:
        width = self._width
        give = 1 / (self._diagonal[width:] + diagonal[width:])
        solve_saddle = self._system.factor_scaled(theta + self._by_row(give))

        def solve(a: Floats, b: Floats) -> tuple[Floats, Floats]:
            step, dx = solve_saddle(b - self._by_row(give * a[width:]), -a[:width])
            return np.concatenate([dx, give * (a[width:] + step[self._slack_rows])]), -step

        return solve

    def _matrices(self) -> tuple[Any, Any]:
        design, size, slacks = self._explicit.design, len(self.q), len(self._slack_rows)
        require_memory(40 * design.stored, f"the {self.name} QP", WHOLE_QP_ADVICE)
        filled = design.height * design.width
        if design.is_dense and filled + slacks < 2**31:  # Written once, straight into its place.
            entries, indices = np.ones(filled + slacks), np.empty(filled + slacks, dtype=np.int32)
            design.write_transposed(entries[:filled].reshape(design.width, design.height))
            indices[:filled].reshape(design.width, design.height)[:] = np.arange(
                design.height, dtype=np.int32
            )
            indices[filled:] = self._slack_rows
            starts = np.arange(size + 1, dtype=np.int32)
            starts += np.minimum(starts, design.width) * (design.height - 1)
            rows = sp.csc_matrix((entries, indices, starts), shape=(design.height, size))
            if not entries.all():
                rows.eliminate_zeros()
        else:
            rows = sp.hstack(
                [
                    compressed_columns(design.matrix),
                    sp.csc_matrix(
                        (np.ones(slacks), self._slack_rows, np.arange(slacks + 1)),
                        shape=(design.height, slacks),
                    ),
                ],
                format="csc",
            )
        nonzero = self._diagonal.nonzero()[0].astype(np.int32)
        starts = np.searchsorted(nonzero, np.arange(size + 1)).astype(np.int32)
        return sp.csc_matrix((self._diagonal[nonzero], nonzero, starts), shape=(size, size)), rows

    def _blocks(self, unknowns: Blocks, rows: Blocks) -> tuple[Blocks, Blocks]:
        first = self._width - len(self.form.penalty)
        variables = {
            "kernel features": slice(0, first),
            **{name: slice(at.start + first, at.stop + first) for name, at in unknowns.items()},
            "slack": self._priced,
            "squared slack": slice(self._priced.stop, len(self.q)),
        }
        return variables, rows
