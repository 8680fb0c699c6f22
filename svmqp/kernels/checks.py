"""Whether values that a user supplied can be those of a kernel."""

import numpy as np

from svmqp.errors import InputError
from svmqp.numerics.arrays import Floats, Matrix, dense, typical
from svmqp.numerics.factors import SIX_DIGITS, rounding_ridge

CHECKED_WHOLE = 3000
"""A user's kernel on more points than this is checked on a sample and on each block formed."""


def square_gram(matrix: Matrix) -> Floats:
    """A precomputed kernel's matrix as a symmetric array."""
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"with a precomputed kernel X is the square Gram matrix, but it has shape "
            f"{matrix.shape}; to use some of its rows, write f(K)[rows]"
        )
    return symmetric(dense(matrix))


def symmetric(values: Floats) -> Floats:
    """The mean of a matrix and its transpose, which may differ by rounding only."""
    difference = values - values.T
    if np.isnan(worst := float(difference.max())):
        raise InputError("the kernel's values contain NaN or infinity")
    if worst > 2 * SIX_DIGITS * max(values.max(), -values.min()):
        raise InputError(f"the kernel matrix is not symmetric: K[i, j] − K[j, i] reaches {worst:g}")
    return values if worst == 0 else values - 0.5 * difference


def checked_ridge(block: Floats, diagonal: Floats) -> Floats:
    """The ridge that a matrix with this ``diagonal`` needs, judged by a principal block of it."""
    ridge = rounding_ridge(block)
    if ridge is None:
        raise InputError(
            f"the kernel is indefinite: its matrix has the eigenvalue "
            f"{np.linalg.eigvalsh(block)[0]:.6g}, and an SVM needs a positive semidefinite kernel"
        )
    if diagonal.min() < -1e-11 * diagonal.max():
        raise InputError(f"the kernel is indefinite: k(x, x) is {diagonal.min():.6g} for some x")
    if len(block) == len(diagonal):
        return ridge
    # The eigenvalues of independent errors grow with the square root of the size.
    share = typical(ridge) / (typical(block.diagonal()) or 1.0)
    return np.asarray(share * np.sqrt(len(diagonal) / len(block)) * diagonal)
