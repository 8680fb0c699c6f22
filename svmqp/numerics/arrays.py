"""Array types, and operations that read the same for dense and sparse matrices.

Large dense products go through SciPy's BLAS. NumPy and SciPy each bring a thread pool, and
alternating between the two leaves one spinning on the cores that the other needs.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.linalg import blas

from svmqp.numerics.limits import require_memory

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any
"""A two-dimensional float64 array, or a ``scipy.sparse.csr_array``."""

EPSILON = float(np.finfo(np.float64).eps)
_UNTHREADED_ENTRIES = 9000
_ALWAYS_DENSE_ENTRIES = 1 << 16
_BLAS_SPEED_UP = 30  # Of a matrix product, for each entry, over SciPy's sparse one.


def is_dense(matrix: Matrix) -> bool:
    """Whether every entry is stored."""
    return isinstance(matrix, np.ndarray)


def dense(matrix: Matrix) -> Floats:
    """The matrix as an array, without a copy if it is one."""
    array: Floats = matrix if is_dense(matrix) else matrix.toarray()
    return array


def better_dense(shape: tuple[int, int], stored: int) -> bool:
    """Whether a matrix with this many stored entries is cheaper as an array."""
    return shape[0] * shape[1] <= max(_ALWAYS_DENSE_ENTRIES, 3 * stored)


def compacted(matrix: Matrix) -> Matrix:
    """A sparse matrix as an array if that is cheaper; anything else unchanged."""
    return dense(matrix) if better_dense(matrix.shape, matrix.size) else matrix


def dot(left: Floats, right: Floats) -> float:
    """An inner product that wakes no threads, so its rounding does not depend on their number."""
    if len(left) < _UNTHREADED_ENTRIES:
        return float(left.dot(right))
    return float(np.einsum("i,i", left, right))


def times(matrix: Matrix, vector: Floats) -> Floats:
    """``matrix @ vector``."""
    product: Floats
    if not is_dense(matrix) or matrix.size < _UNTHREADED_ENTRIES:
        product = matrix @ vector
    elif matrix.shape[1] == 1:
        product = matrix[:, 0] * vector[0]
    elif matrix.shape[0] == 1:
        product = np.array([dot(matrix[0], vector)])
    elif matrix.flags.f_contiguous:
        product = blas.dgemv(1.0, matrix, vector)
    else:
        product = blas.dgemv(1.0, matrix.T, vector, trans=1)
    return product


def inner_products(left: Matrix, right: Matrix) -> Floats:
    """``left @ right.T`` as a new row-major array."""
    if is_dense(left) and is_dense(right) and min(left.size, right.size) > 1000:
        product: Floats = blas.dgemm(1.0, right.T, left.T, trans_a=1).T
        return product
    return np.ascontiguousarray(dense(left @ right.T))


def multiplies_faster_dense(matrix: Matrix) -> bool:
    """Whether a sparse matrix has so many entries that BLAS beats visiting only those."""
    return bool(matrix.shape[0] * matrix.shape[1] < _BLAS_SPEED_UP * matrix.size)


def weighted_gram(matrix: Matrix, weights: Floats) -> Floats:
    """``matrix.T @ diag(weights) @ matrix``, of which only the lower triangle may be filled."""
    if not is_dense(matrix) and multiplies_faster_dense(matrix):
        matrix = dense(matrix)
    if is_dense(matrix) and matrix.size > 1000 and weights.min() >= 0:
        gram: Floats = blas.dsyrk(1.0, scale_rows(matrix, np.sqrt(weights)).T).T
        return gram
    weighted = scale_rows(matrix, weights)
    if is_dense(matrix) and matrix.size > 1000:
        gram = blas.dgemm(1.0, weighted.T, matrix.T, trans_b=1).T
        return gram
    return np.ascontiguousarray(dense(matrix.T @ weighted))


def take_rows(matrix: Matrix, rows: Indices) -> Matrix:
    """A copy of some rows."""
    return matrix.take(rows, axis=0) if is_dense(matrix) else matrix[rows]


def scale_rows(matrix: Matrix, factors: Floats) -> Matrix:
    """``diag(factors) @ matrix``."""
    if is_dense(matrix):
        return matrix * factors[:, None]
    return _with_entries(matrix, matrix.data * factors.repeat(np.diff(matrix.indptr)))


def scale_columns(matrix: Matrix, factors: Floats) -> Matrix:
    """``matrix @ diag(factors)``."""
    if is_dense(matrix):
        return matrix * factors
    return _with_entries(matrix, matrix.data * factors.take(matrix.indices))


def _with_entries(matrix: Matrix, entries: Floats) -> Matrix:
    return sp.csr_array((entries, matrix.indices, matrix.indptr), shape=matrix.shape)


def row_squares(matrix: Matrix) -> Floats:
    """The squared length of each row."""
    if is_dense(matrix):
        squares: Floats = np.einsum("ij,ij->i", matrix, matrix)
        return squares
    return times(_with_entries(matrix, np.square(matrix.data)), np.ones(matrix.shape[1]))


def row_counts(matrix: Matrix) -> Indices:
    """How many entries each row has: the nonzero ones if it is dense, else the stored ones."""
    counts = np.count_nonzero(matrix, axis=1) if is_dense(matrix) else np.diff(matrix.indptr)
    return np.asarray(counts, np.intp)


def column_squares(matrix: Matrix) -> Floats:
    """The squared length of each column."""
    if is_dense(matrix):
        return row_squares(matrix.T)
    return times(_with_entries(matrix, np.square(matrix.data)).T, np.ones(matrix.shape[0]))


def join(matrices: Sequence[Matrix], axis: int) -> Matrix:
    """Stack matrices downwards (axis 0) or sideways (axis 1), in the cheaper storage."""
    if len(matrices) == 1:
        return matrices[0]
    length = sum(matrix.shape[axis] for matrix in matrices)
    stored = sum(matrix.size for matrix in matrices)
    require_memory(16 * stored, "the matrix of the model's rows")
    if better_dense((length, matrices[0].shape[1 - axis]), stored):
        return np.concatenate([dense(matrix) for matrix in matrices], axis=axis)
    stack = sp.hstack if axis else sp.vstack
    return stack([compressed_rows(matrix) for matrix in matrices], format="csr")


def compressed_rows(matrix: Matrix) -> Matrix:
    """The matrix as CSR, without a copy if it is that."""
    if not is_dense(matrix):
        return sp.csr_array(matrix)
    # SciPy's own conversion goes through coordinates, and is several times slower.
    rows, columns = matrix.shape
    index_type = np.int32 if matrix.size < 2**31 else np.int64
    entries, indices = matrix.flatten(), np.tile(np.arange(columns, dtype=index_type), rows)
    starts = np.arange(rows + 1, dtype=index_type) * columns
    compressed = sp.csr_array((entries, indices, starts), shape=matrix.shape)
    if not entries.all():
        compressed.eliminate_zeros()
    return compressed


def compressed_columns(matrix: Matrix) -> Any:
    """The matrix as a new canonical ``csc_matrix``, which every solver accepts."""
    if is_dense(matrix):
        return sp.csc_matrix(compressed_rows(matrix.T).T)
    compressed = sp.csc_matrix(matrix, dtype=np.float64, copy=True)
    compressed.sum_duplicates()
    compressed.eliminate_zeros()
    return compressed


def plain_array(array: Any, kind: Any) -> Any:
    """The array as contiguous and writable, so that compiled code sees one type of it."""
    array = np.ascontiguousarray(array, kind)
    return array if array.flags.writeable else array.copy()


def flat_rows(matrix: Matrix) -> tuple[Any, Any, Any]:
    """For compiled loops: the entries, their columns (none if dense) and where each row starts."""
    if is_dense(matrix):
        starts = np.arange(matrix.shape[0] + 1) * matrix.shape[1]
        return plain_array(matrix, np.float64).ravel(), np.empty(0, np.int32), starts
    entries = plain_array(matrix.data, np.float64)
    return entries, plain_array(matrix.indices, np.int32), plain_array(matrix.indptr, np.intp)


def flat_columns(matrix: Matrix) -> tuple[Any, Any, Any]:
    """``flat_rows`` of the transpose."""
    return flat_rows(matrix.T if is_dense(matrix) else matrix.tocsc())


def sample(matrix: Matrix, count: int = 256) -> Matrix:
    """About ``count`` evenly spaced rows."""
    step = matrix.shape[0] // count
    return matrix[:: step | 1] if step > 1 else matrix


def typical(values: Floats) -> float:
    """The median of the positive finite values, or 0 if there are none."""
    usable = sample(values[(values > 0) & (values < np.inf)])
    return float(np.sort(usable)[(len(usable) - 1) // 2]) if len(usable) else 0.0
