"""Exact preparations of a set of points: centring, and dropping repeats and empty columns."""

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import (
    Floats,
    Indices,
    Matrix,
    column_squares,
    is_dense,
    sample,
    take_rows,
)

_FAR_FROM_ORIGIN = 0.9
_HASHED_ENTRIES = 1 << 15  # At a time, so that they stay in cache.


def find_centre(points: Matrix) -> Floats | None:
    """The mean of each feature that lies far from zero for its spread, or None if none does.

    Such a feature is almost never zero, so subtracting the centre keeps sparse data sparse.
    """
    some = sample(points)
    count = some.shape[0]
    if not is_dense(some):  # Spares wide data any work for each column.
        repeats = np.unique(some.indices, return_counts=True)[1]
        if repeats.max(initial=0) < _FAR_FROM_ORIGIN * count:
            return None
    mean = some.sum(axis=0) / count
    far = mean * mean * count > _FAR_FROM_ORIGIN * column_squares(some)
    return np.where(far, mean, 0.0) if far.any() else None


def centred(points: Matrix, centre: Floats | None) -> Matrix:
    """The points as seen from ``centre``."""
    if centre is None:
        return points
    if is_dense(points):
        return points - centre
    return points - sp.csr_array(np.ones((points.shape[0], 1))) @ sp.csr_array(centre[None, :])


def used_features(*matrices: Matrix) -> Indices | None:
    """The columns that hold entries, for sparse matrices far wider than that; otherwise None."""
    if any(map(is_dense, matrices)) or matrices[0].shape[1] < 10_000 + sum(m.nnz for m in matrices):
        return None
    return np.unique(np.concatenate([[0], *(matrix.indices for matrix in matrices)]))


def only_features(matrix: Matrix, used: Indices) -> Matrix:
    """A sparse matrix without its empty columns, in time that does not depend on their number."""
    columns = used.searchsorted(matrix.indices).astype(matrix.indices.dtype)
    return sp.csr_array((matrix.data, columns, matrix.indptr), shape=(matrix.shape[0], len(used)))


def distinct_rows(matrix: Matrix) -> tuple[Indices, Indices]:
    """The first copy of each distinct row, in order, and each row's position among those."""
    rows = np.arange(matrix.shape[0])
    keys = _row_hashes(matrix)
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    if len(starts) == len(rows):
        return rows, rows
    original = np.empty_like(rows)
    original[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=len(rows)))
    copies = np.flatnonzero(original != rows)
    differences = take_rows(matrix, copies) != take_rows(matrix, original[copies])
    collisions = copies[differences.sum(axis=1) > 0]
    original[collisions] = collisions
    is_first = original == rows
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[original]


def same_entries(first: Matrix, second: Matrix) -> bool:
    """Whether two matrices are stored alike and equal."""
    if first is second:
        return True
    if first.shape != second.shape or is_dense(first) != is_dense(second):
        return False
    return bool(np.array_equal(first, second) if is_dense(first) else not (first != second).nnz)


def _row_hashes(matrix: Matrix) -> Indices:
    # Wrapping integer sums are exact, so equal rows hash alike wherever they stand.
    if (used := used_features(matrix)) is not None:
        matrix = only_features(matrix, used)
    multipliers = np.random.default_rng(0).integers(2**62, size=matrix.shape[1]) | 1
    if not is_dense(matrix):
        bits = sp.csr_array((_mixed(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
        return np.asarray(bits @ multipliers)
    step = 1 + _HASHED_ENTRIES // matrix.shape[1]
    starts = range(0, len(matrix), step)
    return np.concatenate([_mixed(matrix[at : at + step]) @ multipliers for at in starts])


def _mixed(entries: Floats) -> Indices:
    bits = (entries + 0.0).view(np.int64)
    bits ^= bits >> 29
    return bits
