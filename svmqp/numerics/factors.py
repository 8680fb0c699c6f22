"""Cholesky factorisations of semidefinite matrices."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from svmqp.numerics.arrays import EPSILON, Floats

Solver = Callable[[Floats], Floats]


def cholesky_solver(matrix: Floats, diagonal: Floats) -> Solver:
    """Factor ``matrix + diag(diagonal)`` from its lower triangle, for Newton directions.

    A matrix that is singular to working precision is damped until it factors. That shortens
    the step in its null space, and does not move the point that the steps converge to.
    """
    size = len(diagonal)
    if size == 0:
        return lambda rhs: rhs
    total = matrix.diagonal() + diagonal
    total[total <= 0] = 1.0
    for damping in (1e-15, 1e-13, 1e-11, 1e-8, 1e-4):
        work = matrix.copy()
        work.ravel()[:: size + 1] = total * (1 + damping)
        factor, failure = lapack.dpotrf(work.T, lower=0, overwrite_a=1, clean=0)
        if not failure:
            break
    else:
        raise ArithmeticError("the Newton system is not positive semidefinite")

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


def negative_eigenvalue(matrix: Floats, tolerance: float) -> float | None:
    """A symmetric matrix's least eigenvalue, if below ``-tolerance`` times the matrix's norm."""
    shifted = matrix.copy()
    slack = tolerance * float(np.sqrt(np.einsum("ij,ij", matrix, matrix)))
    shifted.ravel()[:: len(matrix) + 1] += slack
    if slack == 0 or not lapack.dpotrf(shifted.T, overwrite_a=1, clean=0)[1]:
        return None
    return float(np.linalg.eigvalsh(matrix)[0])
