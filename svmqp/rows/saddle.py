"""The linear system behind every Newton step on the row form.

    (Q + diag θ) Δα + M Δx = a
    Mᵀ Δα − diag(penalty) Δx = b

Here Q is the kernel blocks' Hessian and M the design. Interior point methods, polishing and the
search for the margin differ only in θ.
"""

from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, Matrix, compacted, dense
from svmqp.numerics.factors import cholesky_solver
from svmqp.numerics.limits import require_memory
from svmqp.rows.design import Design
from svmqp.rows.form import RowForm
from svmqp.rows.group_elimination import GroupElimination

SaddleSolver = Callable[[Floats, Floats], tuple[Floats, Floats]]

# Seconds, of which only the ratios matter: python -m benchmarks generation
_DENSE_OPERATION = 2e-11
_SPARSE_OPERATION = 1e-9  # In a product of sparse matrices, or in a sparse factorisation.
_SPARSE_ENTRY = 5e-7  # Ordering and factoring, for each entry of a matrix that does not fill in.
_ELIMINATION_CALLS, _ELIMINATION_ENTRY = 5e-4, 2e-8
_LONG_COLUMN = 20  # An unknown in more rows than this ends in the dense part of a sparse factor.
_EDGES_WITHOUT_FILL = 3  # For each node, as in a planar graph: a chain or grid of differences.
_REGULARISATION = 1e-11  # Makes a saddle point matrix quasi-definite.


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
    damping = np.concatenate([np.full(count, _REGULARISATION), -_REGULARISATION - bottom])
    system = sp.block_array([[top, side], [side.T, None]]) + sp.diags_array(damping)
    try:
        factor = splu(sp.csc_array(system), "COLAMD", diag_pivot_thresh=1e-4)
    except RuntimeError as error:
        raise ArithmeticError(str(error)) from None

    def solve(a: Floats, b: Floats) -> tuple[Floats, Floats]:
        solution = factor.solve(np.concatenate([a, b]))
        return solution[:count], solution[count:]

    return solve


class Route(StrEnum):
    """What is eliminated before the rest is factored."""

    BY_ROWS = "the weights"
    BY_COLUMNS = "the multipliers"
    SINGLETONS = "the rows on one unknown each, then the weights"
    GROUPS = "the multipliers, then the unknowns that share no row"
    SPARSE = "nothing"


class SaddleSystem:
    """Factors the system for one problem by the route that should cost least."""

    def __init__(self, form: RowForm, route: Route | None = None) -> None:
        self._form, self._route = form, route
        self.by_columns = not form.kernels and form.penalised < form.size
        """Whether the dual's Hessian has low rank, so that it is better never formed."""

    @cached_property
    def hessian(self) -> Floats:
        """The dual's Hessian without the losses' curvature."""
        return self._form.dual_hessian()

    @cached_property
    def route(self) -> Route:
        """How it is factored."""
        if self._route is not None:
            return self._route
        seconds = dict(_estimates(self._form))
        return min(seconds, key=seconds.__getitem__)

    def factor(self, theta: Floats) -> SaddleSolver:
        """A solver ``(a, b) -> (Δα, Δx)`` for θ > 0, or an ``ArithmeticError``."""
        form = self._form
        match self.route:
            case Route.BY_ROWS:
                return self._by_rows(theta)
            case Route.BY_COLUMNS:
                return self._by_columns(theta)
            case Route.SPARSE:
                matrix = sp.csr_array(form.design.matrix)
                return sparse_saddle_solver(sp.diags_array(theta), matrix, form.penalty)
        return self._elimination.factor(theta)

    @cached_property
    def _elimination(self) -> "_Singletons | GroupElimination":
        return (_Singletons if self.route == Route.SINGLETONS else GroupElimination)(self._form)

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


def _estimates(form: RowForm) -> Iterator[tuple[Route, float]]:
    """The seconds of one factorisation on each route that applies."""
    rows, width, entries = form.size, form.design.width, form.design.stored
    if form.kernels or form.penalised >= rows:
        yield Route.BY_ROWS, (seconds := _by_rows_seconds(rows, form.equalities))
    else:
        yield Route.BY_COLUMNS, (seconds := _normal_seconds(width, rows, entries))
    overhead = _ELIMINATION_CALLS + _ELIMINATION_ENTRY * entries
    if form.kernels or seconds < overhead:
        return
    counts = form.design.row_counts
    others = rows - int(np.count_nonzero(counts == 1))
    if others < min(rows, width):
        gram = _gram_seconds(others, width, int(counts[counts != 1].sum()))
        bare = max(form.equalities - (rows - others), 0)
        yield Route.SINGLETONS, overhead + gram + _by_rows_seconds(others, bare)
    if groups := form.equalities - len(form.groups.shared):
        yield Route.GROUPS, 2 * (overhead + _normal_seconds(width - groups, rows, entries))
    if not form.design.is_dense and _SPARSE_ENTRY * entries < seconds:
        yield Route.SPARSE, _sparse_seconds(sp.csr_array(form.design.matrix))


def _gram_seconds(side: int, length: int, entries: int) -> float:
    """The inner products of ``side`` vectors of some length, with so many entries in all."""
    return min(_DENSE_OPERATION * side**2 * length, _SPARSE_OPERATION * entries**2 / length)


def _normal_seconds(width: int, rows: int, entries: int) -> float:
    return _gram_seconds(width, rows, entries) + _DENSE_OPERATION * width**3 / 3


def _by_rows_seconds(rows: int, equalities: int) -> float:
    schur = 2 * rows * equalities * (rows + equalities) + equalities**3 / 3
    return _DENSE_OPERATION * (rows**3 / 3 + schur)


def _sparse_seconds(matrix: Matrix) -> float:
    """The factor ends in a dense block: the long columns, and one more for each spare edge."""
    lengths = np.bincount(matrix.indices, minlength=matrix.shape[1])
    short = matrix[:, (lengths > 0) & (lengths <= _LONG_COLUMN)]
    # Eliminating the more numerous of rows and columns leaves a graph on the others.
    nodes, eliminated = sorted([short.shape[1], np.count_nonzero(np.diff(short.indptr))])
    spare = max(short.nnz - eliminated - _EDGES_WITHOUT_FILL * nodes, 0)
    block = min(np.count_nonzero(lengths > _LONG_COLUMN) + spare, max(matrix.shape))
    operations = float(block) ** 3 / 3 + block * matrix.nnz
    return float(_SPARSE_ENTRY * matrix.nnz + _SPARSE_OPERATION * operations)


class _Singletons:
    """Rows on one unknown each, as an L1 norm or a sign constraint gives, act as penalties.

    What is left of a wide problem then has few rows.
    """

    def __init__(self, form: RowForm) -> None:
        matrix, alone = sp.csr_array(form.design.matrix), form.design.row_counts == 1
        self._form, self._alone, self._single = form, alone, matrix[alone]
        self._single.eliminate_zeros()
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
        solve_rest = SaddleSystem(rest, Route.BY_ROWS).factor(theta[~alone])

        def solve(a: Floats, b: Floats) -> tuple[Floats, Floats]:
            step, dx = np.empty(len(a)), np.empty(len(b))
            step[~alone], dx[order] = solve_rest(a[~alone], (b - (give * a[alone]) @ single)[order])
            step[alone] = give * (a[alone] - single @ dx)
            return step, dx

        return solve
