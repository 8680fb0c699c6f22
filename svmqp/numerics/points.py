"""Exact preparations of a set of points: centring, and dropping repeats and empty columns."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import (
    Floats,
    Indices,
    Matrix,
    column_squares,
    is_dense,
    join,
    sample,
    take_rows,
)

_FAR_FROM_ORIGIN = 0.9
_CACHED_ENTRIES = 1 << 15
_SCRAMBLE = 0x2545F4914F6CDD1D  # The multiplier of the generator xorshift64*.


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


def distinct_rows(*matrices: Matrix) -> tuple[Indices, Indices]:
    """The first copy of each distinct row, in order, and each row's position among those.

    The rows of several matrices are numbered on from one to the next.
    """
    keys = np.concatenate([_row_hashes(matrix) for matrix in matrices])
    rows, order = np.arange(len(keys)), np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    if len(starts) == len(rows):
        return rows, rows
    original = np.empty_like(rows)
    original[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=len(rows)))
    is_copied = np.bincount(original, minlength=len(rows)) > 1
    copied, place, start = rows_among(matrices, is_copied.nonzero()[0]), is_copied.cumsum() - 1, 0
    for matrix in matrices:
        own = slice(start, start + matrix.shape[0])
        copies = start + np.flatnonzero(original[own] != rows[own])
        for some in _in_cache(copies, matrix):
            originals = take_rows(copied, place[original[some]])
            differences = take_rows(matrix, some - start) != originals
            if differences.sum():  # Their hashes collide.
                some = some[np.asarray(differences.sum(axis=1)).ravel() > 0]
                original[some] = some
        start = own.stop
    is_first = original == rows
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[original]


def rows_among(matrices: Sequence[Matrix], rows: Indices) -> Matrix:
    """Some rows, in ascending order, of several matrices one above another."""
    starts = np.cumsum([0, *(matrix.shape[0] for matrix in matrices[:-1])])
    parts = zip(matrices, starts, np.split(rows, rows.searchsorted(starts[1:])), strict=True)
    return join([take_rows(matrix, own - start) for matrix, start, own in parts], axis=0)


def _in_cache(rows: Matrix, matrix: Matrix) -> Iterator[Matrix]:
    """Pieces of ``rows`` that each stand for a few of the matrix's entries."""
    step = 1 + _CACHED_ENTRIES * matrix.shape[0] // max(matrix.size, 1)
    return (rows[at : at + step] for at in range(0, rows.shape[0], step))


def same_entries(first: Matrix, second: Matrix) -> bool:
    """Whether two matrices are stored alike and equal."""
    if first is second:
        return True
    if first.shape != second.shape or is_dense(first) != is_dense(second):
        return False
    return bool(np.array_equal(first, second) if is_dense(first) else not (first != second).nnz)


def _row_hashes(matrix: Matrix) -> Indices:
    # Wrapping integer sums are exact, so equal rows hash alike wherever they stand.
    parts = [np.zeros(0, np.int64)]
    if is_dense(matrix):
        multipliers = _multipliers(np.arange(matrix.shape[1]))
        parts += [_mixed(some) @ multipliers for some in _in_cache(matrix, matrix)]
    else:
        for some in _in_cache(matrix, matrix):
            totals = np.append(0, _mixed(some.data) * _multipliers(some.indices)).cumsum()
            parts.append(np.diff(totals[some.indptr]))
    return np.concatenate(parts)


def _multipliers(columns: Indices) -> Indices:
    """An odd number that looks random for each column."""
    bits = (columns.astype(np.int64) + 1) * _SCRAMBLE
    return np.asarray((bits ^ (bits >> 29)) * _SCRAMBLE | 1)


def _mixed(entries: Floats) -> Indices:
    bits = (entries + 0.0).view(np.int64)
    bits ^= bits >> 29
    return bits
