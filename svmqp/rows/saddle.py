"""The linear system behind every Newton step on the row form.

    (Q + diag θ) Δα + M Δx = a
    Mᵀ Δα − diag(penalty) Δx = b

Here Q is the kernel blocks' Hessian and M the design. Interior point methods, polishing and the
search for the margin differ only in θ.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, Mask, Matrix, compacted, dense
from svmqp.numerics.factors import cholesky_solver
from svmqp.numerics.limits import require_memory
from svmqp.rows.design import Design
from svmqp.rows.form import RowForm

SaddleSolver = Callable[[Floats, Floats], tuple[Floats, Floats]]

_LARGEST_DENSE = 1000


def dense_saddle_solver(hessian: Floats, theta: Floats, side: Floats) -> SaddleSolver:
    """Factor ``[[hessian + diag(theta), side], [sideᵀ, 0]]`` through its Schur complement."""
    solve_rows, width = cholesky_solver(hessian, theta), side.shape[1]
    spread = solve_rows(side[:, 0])[:, None] if width == 1 else solve_rows(side)
    solve_side = cholesky_solver(side.T @ spread, np.zeros(width))

    def solve(a: Floats, b: Floats) -> tuple[Floats, Floats]:
        step = solve_rows(a)
        dx = solve_side(step @ side - b)
        return step - spread @ dx, dx

    return solve


def sparse_saddle_solver(top: Matrix, side: Matrix, bottom: Floats) -> SaddleSolver:
    """Factor ``[[top, side], [sideᵀ, −diag(bottom)]]`` as a sparse matrix."""
    from scipy.sparse.linalg import splu

    count = top.shape[0]
    damping = np.concatenate([np.full(count, 1e-11), -1e-11 - bottom])
    system = sp.block_array([[top, side], [side.T, None]]) + sp.diags_array(damping)
    try:
        factor = splu(sp.csc_array(system), "COLAMD", diag_pivot_thresh=1e-4)
    except RuntimeError as error:
        raise ArithmeticError(str(error)) from None

    def solve(a: Floats, b: Floats) -> tuple[Floats, Floats]:
        solution = factor.solve(np.concatenate([a, b]))
        return solution[:count], solution[count:]

    return solve


class SaddleSystem:
    """Factors the system for one problem in the cheaper of its two dimensions."""

    def __init__(self, form: RowForm) -> None:
        self._form = form
        self.by_columns = not form.kernels and form.penalised < form.size
        """Whether Δα is eliminated (Woodbury), so that nothing of size rows × rows is formed."""

    @cached_property
    def hessian(self) -> Floats:
        """The dual's Hessian without the losses' curvature."""
        return self._form.dual_hessian()

    def factor(self, theta: Floats) -> SaddleSolver:
        """A solver ``(a, b) -> (Δα, Δx)`` for θ > 0, or an ``ArithmeticError``."""
        form = self._form
        if self._singletons is not None:
            return self._singletons.factor(theta)
        if self._stays_sparse:
            return sparse_saddle_solver(sp.diags_array(theta), form.design.matrix, form.penalty)
        return self._by_columns(theta) if self.by_columns else self._by_rows(theta)

    @cached_property
    def _stays_sparse(self) -> bool:
        """Whether most unknowns are each in a few rows, as hand-written slack variables are."""
        form, design = self._form, self._form.design
        smaller = design.width if self.by_columns else form.size
        if form.kernels or design.is_dense or smaller < _LARGEST_DENSE:
            return False
        few_rows_each = (
            form.equalities > form.penalised and form.equality_columns.size < 20 * form.equalities
        )
        return bool(few_rows_each or design.stored < 4 * max(smaller, form.size))

    @cached_property
    def _singletons(self) -> "_Singletons | None":
        form = self._form
        if form.kernels or min(form.size, form.design.width) < 200:
            return None
        if form.size > 2 * form.design.width + _LARGEST_DENSE:
            return None
        matrix = sp.csr_array(form.design.matrix)
        alone = np.diff(matrix.indptr) == 1
        others = form.size - np.count_nonzero(alone)
        worthwhile = 0 < 2 * others < min(form.size, form.design.width, 2 * _LARGEST_DENSE)
        return _Singletons(form, matrix, alone) if worthwhile else None

    def factor_scaled(self, theta: Floats) -> SaddleSolver:
        """``factor`` for θ ≥ 0, on a problem whose numbers are near 1."""
        return self.factor(np.maximum(theta, 1e-11 if self.by_columns else 1e-14))

    def _by_columns(self, theta: Floats) -> SaddleSolver:
        design, penalty = self._form.design, self._form.penalty
        require_memory(16 * len(penalty) ** 2, f"a Newton step in {len(penalty):,} unknowns")
        weights = 1 / theta
        solve_normal = cholesky_solver(design.gram(weights), penalty)

        def solve(a: Floats, b: Floats) -> tuple[Floats, Floats]:
            dx = solve_normal(design.transposed_times(weights * a) - b)
            return weights * (a - design.times(dx)), dx

        return solve

    def _by_rows(self, theta: Floats) -> SaddleSolver:
        form, count = self._form, self._form.penalised
        solve_free = dense_saddle_solver(self.hessian, theta, dense(form.equality_columns))
        if not count:
            return solve_free
        design, penalty = form.penalised_design, form.penalty[:count]

        def solve(a: Floats, b: Floats) -> tuple[Floats, Floats]:
            step, dx = solve_free(a + design.times(b[:count] / penalty), b[count:])
            weights = (design.transposed_times(step) - b[:count]) / penalty
            return step, np.concatenate([weights, dx])

        return solve


class _Singletons:
    """Rows on one unknown each, as an L1 norm or a sign constraint gives, act as penalties.

    What is left of a wide problem then has few rows.
    """

    def __init__(self, form: RowForm, matrix: Matrix, alone: Mask) -> None:
        self._form, self._alone, self._single = form, alone, matrix[alone]
        held = (form.penalty > 0) | (
            np.bincount(self._single.indices, minlength=len(form.cost)) > 0
        )
        self._order = np.argsort(~held, kind="stable")
        self._rest = Design.of(compacted(matrix[~alone][:, self._order]))

    def factor(self, theta: Floats) -> SaddleSolver:
        alone, single, order = self._alone, self._single, self._order
        give = 1 / theta[alone]
        penalty = self._form.penalty + np.bincount(
            single.indices, give * single.data**2, len(order)
        )
        zeros = np.zeros(self._rest.height)
        rest = RowForm(zeros, zeros, zeros, zeros, self._rest, penalty[order], 0 * penalty)
        solve_rest = SaddleSystem(rest).factor(theta[~alone])

        def solve(a: Floats, b: Floats) -> tuple[Floats, Floats]:
            step, dx = np.empty(len(a)), np.empty(len(b))
            step[~alone], dx[order] = solve_rest(a[~alone], (b - (give * a[alone]) @ single)[order])
            step[alone] = give * (a[alone] - single @ dx)
            return step, dx

        return solve
