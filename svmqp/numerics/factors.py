"""Cholesky factorisations of semidefinite matrices, and the test for being one."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas, lapack

from svmqp.numerics.arrays import (
    EPSILON,
    Floats,
    Matrix,
    better_dense,
    dense,
    is_dense,
    row_squares,
    sample,
    scale_columns,
    scale_rows,
    typical,
)

Solver = Callable[[Floats], Floats]

SIX_DIGITS = 5e-6
"""The largest relative error in a number printed to six digits. That of float32 is smaller."""
_FLOAT64_ROUNDING = 1e-11  # What float64 arithmetic may leave in an entry that was computed.
_SHORTEST_ROW = 1e-3  # Of a typical diagonal entry. Shorter rows carry the others' rounding.
_UNTHREADED_ROWS = 256
"""Up to here a packed factorisation takes a millisecond, and waking busy threads far longer."""


def damped_cholesky(matrix: Floats, diagonal: Floats) -> Floats:
    """The upper Cholesky factor of ``matrix + diag(diagonal)``, from its lower triangle.

    A matrix that is singular to working precision is damped until it factors. That shortens
    a Newton step in its null space, and does not move the point that the steps converge to.
    """
    size = len(diagonal)
    total = matrix.diagonal() + diagonal
    total[total <= 0] = 1.0
    for damping in (1e-15, 1e-13, 1e-11, 1e-8, 1e-4):
        work = matrix.copy()
        work.ravel()[:: size + 1] = total * (1 + damping)
        factor, failure = lapack.dpotrf(work.T, lower=0, overwrite_a=1, clean=0)
        if not failure:
            return np.asarray(factor)
    raise ArithmeticError("the Newton system is not positive semidefinite")


def cholesky_solver(matrix: Floats, diagonal: Floats) -> Solver:
    """A solver for Newton directions, by ``damped_cholesky``."""
    if len(diagonal) == 0:
        return lambda rhs: rhs
    if len(diagonal) == 1:  # As for one intercept, where LAPACK would be all overhead.
        pivot = float(matrix[0, 0] + diagonal[0])
        return lambda rhs: rhs / (pivot if pivot > 0 else 1.0)
    factor = damped_cholesky(matrix, diagonal)

    def solve(rhs: Floats) -> Floats:
        solution: Floats
        if rhs.ndim == 1:
            solution = blas.dtrsv(factor, blas.dtrsv(factor, rhs, trans=1), overwrite_x=1)
        else:
            solution = lapack.dpotrs(factor, rhs)[0]
        return solution

    return solve


def low_rank_factor(matrix: Floats) -> Floats:
    """``L`` with ``L @ L.T == matrix`` to rounding and as few columns as that allows."""
    lengths = np.sqrt(np.maximum(matrix.diagonal(), 0.0))
    lengths[lengths == 0] = 1.0
    # With a unit diagonal, a short row is resolved as finely as a long one.
    unit = matrix / lengths / lengths[:, None]
    tolerance = 8 * EPSILON * np.sqrt(len(unit))
    packed, pivots, rank, _ = lapack.dpstrf(unit.T, tol=tolerance, lower=1, overwrite_a=1)
    factor = np.empty((len(unit), rank))
    factor[pivots - 1] = np.tril(packed[:, :rank])
    factor *= lengths[:, None]
    return factor


def rounding_ridge(matrix: Matrix) -> Floats | None:
    """What to add to the diagonal of a symmetric matrix to undo the rounding of its entries.

    Zeros if it is positive semidefinite already, and None if its negative eigenvalues are more
    than float32 or six printed digits can explain. Otherwise the ridge is a share of each diagonal
    entry, at most three times the least share that makes the matrix semidefinite.
    """
    diagonal = matrix.diagonal()
    diagonal = np.maximum(diagonal, _SHORTEST_ROW * typical(diagonal) or 1.0)
    unit = scale_columns(scale_rows(matrix, diagonal**-0.5), diagonal**-0.5)
    if better_dense(unit.shape, 4 * unit.size):
        unit = dense(unit)
    with np.errstate(over="ignore"):
        squares = row_squares(unit)
    norm = float(np.sqrt(squares.sum()))
    if not norm < np.inf:
        return None
    failing = _FLOAT64_ROUNDING * norm
    if norm == 0 or _is_definite(unit, failing):
        return np.zeros(len(diagonal))
    if matrix.diagonal().max() <= 0:
        return None
    # Errors that line up, as on repeated rows, can reach the norm. Independent ones stay within
    # twice the longest row, and only those are granted unless the entries are visibly rounded.
    reach = norm if _has_six_digits(matrix) else min(norm, 2 * float(np.sqrt(squares.max())))
    if not _is_definite(unit, passing := SIX_DIGITS * reach):
        return None
    while passing > 2 * failing:
        middle = float(np.sqrt(passing * failing))
        passing, failing = (middle, failing) if _is_definite(unit, middle) else (passing, middle)
    return np.asarray(1.5 * passing * diagonal)


def _has_six_digits(matrix: Matrix) -> bool:
    entries = sample(matrix.reshape(-1) if is_dense(matrix) else matrix.data).tolist()
    return any(
        all(float(format(entry, style)) == entry for entry in entries) for style in (".6g", ".6f")
    )


def _is_definite(matrix: Matrix, shift: float) -> bool:
    """Whether ``matrix + shift * I`` has a Cholesky factor."""
    if is_dense(matrix):
        shifted = matrix.copy()
        shifted.ravel()[:: len(matrix) + 1] += shift
        if len(matrix) <= _UNTHREADED_ROWS:
            return not lapack.dpptrf(len(matrix), lapack.dtrttp(shifted.T)[0], overwrite_ap=1)[1]
        return not lapack.dpotrf(shifted.T, overwrite_a=1, clean=0)[1]
    from scipy.sparse.linalg import splu

    shifted = (matrix + shift * sp.identity(matrix.shape[0])).tocsc()
    try:  # With pivots on the diagonal, their signs are those of the eigenvalues.
        factor = splu(shifted, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError:
        return False
    return bool((factor.U.diagonal() > 0).all() and (factor.perm_r == factor.perm_c).all())
