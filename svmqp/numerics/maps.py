"""Sparse linear maps, with a fast case for one entry a row."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import (
    Floats,
    Indices,
    Matrix,
    better_dense,
    compacted,
    dense,
    inner_products,
    is_dense,
    multiplies_faster_dense,
    scale_rows,
    take_rows,
)
from svmqp.numerics.limits import require_memory

CANCELLED = 1e-10
"""Coefficients that add up to this share of their sizes have cancelled, as two means' do."""


class LinearMap(ABC):
    """An immutable sparse matrix of shape ``(height, width)``."""

    height: int
    width: int

    @abstractmethod
    def sparse(self) -> Matrix:
        """The map as CSR."""

    @abstractmethod
    def times(self, vector: Floats) -> Floats:
        """``A @ vector``."""

    @abstractmethod
    def transposed_times(self, vector: Floats) -> Floats:
        """``A.T @ vector``."""

    @abstractmethod
    def compose(self, matrix: Matrix) -> Matrix:
        """``A @ matrix``."""

    @abstractmethod
    def scaled(self, factors: Floats | float) -> "LinearMap":
        """The map with its rows multiplied by ``factors``."""

    @abstractmethod
    def take(self, rows: Indices) -> "LinearMap":
        """Some of the rows."""

    @abstractmethod
    def relabelled(self, columns: Indices, width: int) -> "LinearMap":
        """The map with column ``j`` moved to ``columns[j]``."""

    @abstractmethod
    def used_columns(self) -> Indices:
        """The columns that hold an entry, with repeats."""

    @abstractmethod
    def magnitudes(self) -> "LinearMap":
        """The absolute value of every entry."""

    def matrix(self) -> Matrix:
        """The map as an array or CSR, whichever is cheaper."""
        return compacted(self.sparse())

    def row_combination(self, weights: Floats) -> "LinearMap":
        """The single row ``weights @ A``."""
        row = self.transposed_times(weights)
        used = row.nonzero()[0]
        if len(used) == 1:
            return Picks(row[used], used, self.width)
        return Combinations(sp.csr_array((row[used], used, [0, len(used)]), shape=(1, self.width)))

    def plus(self, other: "LinearMap") -> "LinearMap":
        """The sum of two maps of one shape."""
        mine, theirs = self.sparse(), other.sparse()
        if (total := mine + theirs).nnz < mine.nnz + theirs.nnz:
            total = without_cancelled(total, abs(mine) + abs(theirs))
        return Combinations(total)


class Picks(LinearMap):
    """Row ``i`` is ``scale[i]`` times entry ``index[i]``; with no index, times entry ``i``."""

    def __init__(self, scale: Floats, index: Indices | None, width: int) -> None:
        self.scale, self.index, self.height, self.width = scale, index, len(scale), width

    @classmethod
    def identity(cls, size: int) -> "Picks":
        """The map that changes nothing."""
        return cls(np.ones(size), None, size)

    @classmethod
    def zeros(cls, height: int, width: int) -> "Picks":
        """The map that gives zeros."""
        return cls(np.zeros(height), np.zeros(height, dtype=np.intp), width)

    def sparse(self) -> Matrix:
        starts = np.zeros(self.height + 1, dtype=np.intp)
        used = self.scale != 0
        np.cumsum(used, out=starts[1:])
        entries = (self.scale[used], self.used_columns()[used], starts)
        return sp.csr_array(entries, shape=(self.height, self.width))

    def matrix(self) -> Matrix:
        if not better_dense((self.height, self.width), self.height):
            return self.sparse()
        array = np.zeros((self.height, self.width))
        array[np.arange(self.height), self.used_columns()] = self.scale
        return array

    def times(self, vector: Floats) -> Floats:
        return self.scale * (vector if self.index is None else vector.take(self.index))

    def transposed_times(self, vector: Floats) -> Floats:
        if self.index is None:
            return self.scale * vector
        return np.asarray(np.bincount(self.index, self.scale * vector, self.width), np.float64)

    def compose(self, matrix: Matrix) -> Matrix:
        picked = matrix if self.index is None else take_rows(matrix, self.index)
        return scale_rows(picked, self.scale)

    def scaled(self, factors: Floats | float) -> "Picks":
        return Picks(self.scale * factors, self.index, self.width)

    def take(self, rows: Indices) -> "Picks":
        return Picks(self.scale[rows], rows if self.index is None else self.index[rows], self.width)

    def relabelled(self, columns: Indices, width: int) -> "Picks":
        return Picks(self.scale, columns if self.index is None else columns[self.index], width)

    def used_columns(self) -> Indices:
        return np.arange(self.height) if self.index is None else self.index

    def magnitudes(self) -> "Picks":
        return Picks(np.abs(self.scale), self.index, self.width)

    def plus(self, other: LinearMap) -> LinearMap:
        if isinstance(other, Picks):
            mine, theirs = self.used_columns(), other.used_columns()
            index = np.where(self.scale != 0, mine, theirs)
            if ((index == theirs) | (other.scale == 0)).all():
                return Picks(self.scale + other.scale, index, self.width)
        return super().plus(other)


class Combinations(LinearMap):
    """Any sparse matrix."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self.height, self.width = matrix.shape

    def sparse(self) -> Matrix:
        return self._matrix

    def times(self, vector: Floats) -> Floats:
        return np.asarray(self._matrix @ vector)

    def transposed_times(self, vector: Floats) -> Floats:
        return np.asarray(self._matrix.T @ vector)

    def compose(self, matrix: Matrix) -> Matrix:
        # The map as an array is then no larger than the product.
        if (
            is_dense(matrix)
            and matrix.shape[1] >= self.width
            and multiplies_faster_dense(self._matrix)
        ):
            return inner_products(dense(self._matrix), matrix.T)
        return self._matrix @ matrix

    def scaled(self, factors: Floats | float) -> "Combinations":
        return Combinations(scale_rows(self._matrix, np.broadcast_to(factors, self.height)))

    def take(self, rows: Indices) -> "Combinations":
        require_memory(
            24 * int(np.diff(self._matrix.indptr)[rows].sum()),
            "repeating a sum over many entries in every row",
            "give the sum a name with a Variable and an equality constraint",
        )
        return Combinations(self._matrix[rows])

    def relabelled(self, columns: Indices, width: int) -> "Combinations":
        def moved(data: Floats) -> Matrix:
            entries = (data, columns[self._matrix.indices], self._matrix.indptr)
            matrix = sp.csr_array(entries, shape=(self.height, width), copy=True)
            matrix.sum_duplicates()
            return matrix

        if (total := moved(self._matrix.data)).nnz < self._matrix.nnz:
            total = without_cancelled(total, moved(np.abs(self._matrix.data)))
        return Combinations(total)

    def used_columns(self) -> Indices:
        return np.asarray(self._matrix.indices)

    def magnitudes(self) -> "Combinations":
        return Combinations(abs(self._matrix))


def without_cancelled(total: Matrix, sizes: Matrix) -> Matrix:
    """Sparse sums without those that are only rounding, which scaling would make a constraint."""
    return sp.csr_array(total.multiply(abs(total) > CANCELLED * sizes))


def stacked(maps: Sequence[LinearMap]) -> LinearMap:
    """Maps of one width, one above another."""
    if len(maps) == 1:
        return maps[0]
    picks = [each for each in maps if isinstance(each, Picks)]
    if len(picks) < len(maps):
        return Combinations(sp.vstack([each.sparse() for each in maps], format="csr"))
    scale = np.concatenate([each.scale for each in picks])
    return Picks(scale, np.concatenate([each.used_columns() for each in picks]), maps[0].width)
