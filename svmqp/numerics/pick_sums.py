"""Sparse maps with a few entries a row, as differences of two values are.

Working sets take, scale and apply such maps in every round, where SciPy's checks of a new matrix
would take longer than the arithmetic.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, Indices, Matrix
from svmqp.numerics.maps import Combinations, LinearMap, Picks

_MOST_TERMS = 4


class PickSums(LinearMap):
    """Row ``i`` is the sum over k of ``scale[k, i]`` times entry ``index[k, i]``."""

    def __init__(self, scale: Floats, index: Indices, width: int) -> None:
        self.scale, self.index, self.height, self.width = scale, index, scale.shape[1], width

    def sparse(self) -> Matrix:
        return self._matrix

    @cached_property
    def _matrix(self) -> Matrix:
        term, row = self.scale.nonzero()
        entries = self.scale[term, row], (row, self.index[term, row])
        matrix = sp.csr_array(entries, shape=(self.height, self.width))
        matrix.eliminate_zeros()
        return matrix

    def times(self, vector: Floats) -> Floats:
        return np.asarray((self.scale * vector.take(self.index)).sum(axis=0))

    def transposed_times(self, vector: Floats) -> Floats:
        sums = np.bincount(self.index.ravel(), (self.scale * vector).ravel(), self.width)
        return np.asarray(sums, np.float64)

    def compose(self, matrix: Matrix) -> Matrix:
        return self._matrix @ matrix

    def scaled(self, factors: Floats | float) -> "PickSums":
        return PickSums(self.scale * factors, self.index, self.width)

    def take(self, rows: Indices) -> "PickSums":
        return PickSums(self.scale.take(rows, axis=1), self.index.take(rows, axis=1), self.width)

    def relabelled(self, columns: Indices, width: int) -> "PickSums":
        return PickSums(self.scale, columns[self.index], width)

    def used_columns(self) -> Indices:
        return self.index.ravel()

    def magnitudes(self) -> "PickSums":
        return PickSums(np.abs(self.scale), self.index, self.width)

    def plus(self, other: LinearMap) -> LinearMap:
        if not isinstance(other, PickSums):
            return super().plus(other)
        scale, index = np.vstack([self.scale, other.scale]), np.vstack([self.index, other.index])
        return PickSums(scale, index, self.width)


def cheapest_map(matrix: Matrix) -> LinearMap:
    """A CSR matrix without stored zeros, as the kind of map that suits its longest row."""
    lengths, (height, width) = np.diff(matrix.indptr), matrix.shape
    terms = max(int(lengths.max()), 1)
    if terms > _MOST_TERMS:
        return Combinations(matrix)
    row = np.arange(height).repeat(lengths)
    term = np.arange(len(row)) - matrix.indptr[row]
    scale, index = np.zeros((terms, height)), np.zeros((terms, height), dtype=np.intp)
    index[:, row] = matrix.indices  # An empty place names a column that its row uses anyway.
    scale[term, row], index[term, row] = matrix.data, matrix.indices
    return Picks(scale[0], index[0], width) if terms == 1 else PickSums(scale, index, width)
