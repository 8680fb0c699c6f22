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

from svmqp.numerics.arrays import Floats, Matrix, compacted, compressed_rows, dense
from svmqp.numerics.factors import cholesky_solver
from svmqp.numerics.limits import require_memory
from svmqp.numerics.maps import Picks
from svmqp.rows.design import Design
from svmqp.rows.form import RowForm
from svmqp.rows.group_elimination import GroupElimination

SaddleSolver = Callable[[Floats, Floats], tuple[Floats, Floats]]

# Seconds, of which only the ratios matter: python -m benchmarks generation
_DENSE_OPERATION = 2e-11
_SPARSE_OPERATION = 1e-9  # In a product of sparse matrices, or in a sparse factorisation.
_SPARSE_ENTRY = 5e-7  # Ordering and factoring, for each entry of a matrix that does not fill in.
_SINGLETON_CALLS, _ELIMINATION_CALLS, _ELIMINATION_ENTRY = 5e-5, 5e-4, 2e-8
_LONG_COLUMN = 20  # An unknown in more rows than this ends in the dense part of a sparse factor.
_EDGES_WITHOUT_FILL = 3  # For each node, as in a planar graph: a chain or grid of differences.
_REGULARISATION = 1e-11  # Makes a saddle point matrix quasi-definite.
_WEAKEST_PENALTY = 1e-5  # A weaker one would soften equalities so much that steps crawl.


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
        if not self.by_columns:
            return self.factor(np.maximum(theta, 1e-14))
        # An equality weighs 1/θ from the first step on, and must leave the penalties some digits.
        weakest = self._form.penalty[: self._form.penalised].min(initial=1.0)
        of_equalities = _REGULARISATION / max(weakest, _WEAKEST_PENALTY)
        return self.factor(np.maximum(theta, np.where(theta > 0, _REGULARISATION, of_equalities)))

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
        form = self._form
        side, penalty = dense(form.equality_columns), form.penalty[: form.penalised]
        return _without_weights(self.hessian, theta, side, form.penalised_design, penalty)


def _without_weights(
    hessian: Floats, theta: Floats, side: Floats, design: Design, penalty: Floats
) -> SaddleSolver:
    """Factor by rows. ``hessian`` holds the penalised ``design``, and ``side`` is the rest."""
    solve_free, count = dense_saddle_solver(hessian, theta, side), len(penalty)
    if not count:
        return solve_free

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
    if form.kernels or seconds < _SINGLETON_CALLS:
        return
    counts = form.design.row_counts
    others = rows - int(np.count_nonzero(counts == 1))
    if others < min(rows, width):
        gram = _gram_seconds(others, width, int(counts[counts != 1].sum()))
        bare = max(form.equalities - (rows - others), 0)
        yield Route.SINGLETONS, _SINGLETON_CALLS + gram + _by_rows_seconds(others, bare)
    if seconds < overhead:
        return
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
        is_alone = form.design.row_counts == 1
        self._alone, self._others = is_alone.nonzero()[0], (~is_alone).nonzero()[0]
        single = sp.coo_array(form.design.rows(self._alone))
        columns, entries = np.zeros(len(self._alone), np.intp), np.zeros(len(self._alone))
        columns[single.row], entries[single.row] = single.col, single.data
        self._single, self._penalty = Picks(entries, columns, form.design.width), form.penalty
        is_held = (form.penalty > 0) | (self._single.transposed_times(entries) > 0)
        self._held, self._order = is_held.nonzero()[0], np.argsort(~is_held, kind="stable")
        rest = form.design.rows(self._others)
        self._rest, self._side = Design.of(compacted(rest[:, is_held])), dense(rest[:, ~is_held])
        self._transposed = Design.of(compacted(compressed_rows(self._rest.matrix.T)))

    def factor(self, theta: Floats) -> SaddleSolver:
        alone, others, single, order = self._alone, self._others, self._single, self._order
        give = 1 / theta[alone]
        penalty = (self._penalty + single.transposed_times(give * single.scale))[self._held]
        hessian = self._transposed.gram(1 / penalty)
        solve_rest = _without_weights(hessian, theta[others], self._side, self._rest, penalty)

        def solve(a: Floats, b: Floats) -> tuple[Floats, Floats]:
            step, dx = np.empty(len(a)), np.empty(len(b))
            b = b - single.transposed_times(give * a[alone])
            step[others], dx[order] = solve_rest(a[others], b[order])
            step[alone] = give * (a[alone] - single.times(dx))
            return step, dx

        return solve
