"""A semidefinite matrix as ``RᵀR``, with R as sparse as the matrix allows."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg, splu

from svmqp.errors import InputError
from svmqp.numerics.arrays import Floats, Matrix, dense, scale_columns, scale_rows
from svmqp.numerics.factors import low_rank_factor, rounding_ridge
from svmqp.numerics.limits import require_memory

_DOUBLE_ROUNDING, _SINGLE_ROUNDING = 1e-11, 1e-6
"""The relative errors that computing M in each precision can explain."""
_SPARSE_SHARE = 1 / 8
"""With more of M filled, its n dense rows are cheaper to solve with than a row for each entry."""
_CG_ITERATIONS = 2000
"""Enough for the Laplacians of neighbour graphs; a long chain factors cheaply instead."""
_SHIFTS = (1e-14, 1e-12, 1e-10, 1e-8, 1e-6)
"""Shares of its diagonal to add to a singular M, the least first, until every pivot is positive."""

_INDEFINITE = (
    "the matrix of quad_form is not positive semidefinite: it has a negative eigenvalue, "
    "so the term is not convex"
)


def square_root(matrix: Matrix) -> Matrix:
    """``R`` with ``RᵀR = matrix`` to rounding.

    Raises:
        InputError: The matrix is not square, symmetric and positive semidefinite.
    """
    size = matrix.shape[0]
    if matrix.shape[1] != size:
        raise InputError(f"the matrix of quad_form must be square, but has shape {matrix.shape}")
    entries = matrix.data if sp.issparse(matrix) else matrix
    rounding = _rounding(entries)
    if (worst := (matrix - matrix.T).max()) > rounding * np.abs(entries).max(initial=0):
        raise InputError(
            f"the matrix of quad_form is not symmetric: M[i, j] − M[j, i] reaches {worst:g}; "
            "for a neighbour graph, make its weights symmetric before taking the Laplacian"
        )
    matrix = 0.5 * (matrix + matrix.T)
    if np.count_nonzero(entries) > max(size, _SPARSE_SHARE * size**2):
        require_memory(32 * size**2, "factoring the matrix of quad_form")
        rows = np.ascontiguousarray(low_rank_factor(dense(_semidefinite(matrix))).T)
        return _ignoring_constants(rows, matrix, rounding)
    matrix = sp.csr_array(matrix).sorted_indices()
    factor = _edge_factor(matrix, np.ones(size), rounding)
    if factor is None and (scale := _dominant_scaling(matrix)) is not None:
        factor = _edge_factor(matrix, scale, rounding)
    if factor is None:
        factor = _ignoring_constants(_sparse_cholesky(_semidefinite(matrix)), matrix, rounding)
    return factor


def _ignoring_constants(factor: Matrix, matrix: Matrix, rounding: float) -> Matrix:
    """The factor with rows that sum to zero, if M's do. Or an intercept would get a tiny norm."""
    if (np.abs(matrix.sum(axis=1)) > rounding * matrix.diagonal()).any():
        return factor
    column = sp.csr_array(([1.0], ([0], [matrix.diagonal().argmax()])), shape=(1, matrix.shape[0]))
    return factor - sp.csr_array(factor.sum(axis=1)[:, None]) @ column


def _semidefinite(matrix: Matrix) -> Matrix:
    if (ridge := rounding_ridge(matrix)) is None:
        raise InputError(_INDEFINITE)
    return matrix + sp.diags_array(ridge)


def _rounding(entries: Floats) -> float:
    """The relative error of the precision that the entries were computed in."""
    with np.errstate(over="ignore"):
        is_single = np.array_equal(entries, entries.astype(np.float32))
    is_exact = not (entries * 256 % 1).any()  # Counts and halves carry no rounding at all.
    return _SINGLE_ROUNDING if is_single and not is_exact else _DOUBLE_ROUNDING


def _edge_factor(matrix: Matrix, scale: Floats, rounding: float) -> Matrix | None:
    """A row for each edge of M's graph, if M scaled on both sides is diagonally dominant.

    Then ``xᵀMx = Σ |mᵢⱼ| (xᵢ ± xⱼ)² + Σ surplusᵢ xᵢ²``, over the pairs i < j.
    """
    scaled = scale_columns(scale_rows(matrix, scale), scale)
    diagonal = scaled.diagonal()
    surplus = 2 * diagonal - abs(scaled).sum(axis=1)
    if (surplus < -rounding * diagonal).any():
        return None
    edges = sp.triu(scaled, k=1, format="coo")
    edges.eliminate_zeros()
    nodes = np.flatnonzero(surplus > rounding * diagonal)
    roots, numbers = np.sqrt(np.abs(edges.data)), np.arange(edges.nnz + len(nodes))
    values = np.concatenate([np.sign(edges.data) * roots, roots, np.sqrt(surplus[nodes])])
    rows = np.concatenate([numbers[: edges.nnz], numbers])
    columns = np.concatenate([edges.col, edges.row, nodes])
    shape = len(numbers), len(scale)
    return sp.csr_array((values / scale[columns], (rows, columns)), shape=shape)


def _dominant_scaling(matrix: Matrix) -> Floats | None:
    """A positive scale that may make M diagonally dominant, as √degree does a normalised Laplacian.

    It is a vector that M's comparison matrix takes to zero, or to ones where that is nonsingular.
    """
    diagonal = matrix.diagonal()
    lengths = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    unit = scale_columns(scale_rows(matrix, 1 / lengths), 1 / lengths)
    comparison = 2 * sp.diags_array(unit.diagonal()) - abs(unit)
    ones = np.ones(len(lengths))
    with np.errstate(all="ignore"):  # The iteration may diverge where no such scale exists.
        scale = cg(comparison, comparison @ ones, rtol=0, atol=1e-13, maxiter=_CG_ITERATIONS)[0]
        scale = ones - scale
        if len(rest := np.flatnonzero(np.abs(scale) < 1e-6)):
            scale[rest] = cg(comparison[rest][:, rest], ones[rest], maxiter=_CG_ITERATIONS)[0]
    return np.abs(scale) / lengths if scale.all() and np.isfinite(scale).all() else None


def _sparse_cholesky(matrix: Matrix) -> Matrix:
    diagonal = matrix.diagonal()
    used = np.flatnonzero(diagonal > 0)
    for shift in _SHIFTS:
        shifted = (matrix[used][:, used] + sp.diags_array(shift * diagonal[used])).tocsc()
        lu = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        pivots = lu.U.diagonal()
        if pivots.min() > 0 and np.array_equal(lu.perm_r, lu.perm_c):
            factor = scale_rows(sp.csr_array(lu.U), pivots**-0.5)
            entries = factor.data, used[lu.perm_c.argsort()][factor.indices], factor.indptr
            return sp.csr_array(entries, shape=(len(used), len(diagonal))).sorted_indices()
    raise InputError(_INDEFINITE)
