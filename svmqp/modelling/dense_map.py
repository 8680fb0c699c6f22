"""The linear map of a dense ``M @ expression`` or of a sum, which is cheapest left as an array."""

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, Indices, Matrix, times
from svmqp.numerics.maps import Combinations, LinearMap


class DenseMap(LinearMap):
    """A matrix with few zeros."""

    def __init__(self, array: Floats) -> None:
        self._array = array
        self.height, self.width = array.shape

    def sparse(self) -> Matrix:
        return sp.csr_array(self._array)

    def matrix(self) -> Matrix:
        return self._array

    def times(self, vector: Floats) -> Floats:
        return times(self._array, vector)

    def transposed_times(self, vector: Floats) -> Floats:
        return times(self._array.T, vector)

    def compose(self, matrix: Matrix) -> Matrix:
        return self._array @ matrix

    def scaled(self, factors: Floats | float) -> "DenseMap":
        return DenseMap(self._array * np.asarray(factors).reshape(-1, 1))

    def take(self, rows: Indices) -> LinearMap:
        if len(rows) > self.height:  # Repeated rows can outgrow memory, which is checked there.
            return Combinations(self.sparse()).take(rows)
        return DenseMap(self._array[rows])

    def relabelled(self, columns: Indices, width: int) -> LinearMap:
        return Combinations(self.sparse()).relabelled(columns, width)

    def used_columns(self) -> Indices:
        return np.arange(self.width)

    def magnitudes(self) -> "DenseMap":
        return DenseMap(np.abs(self._array))

    def plus(self, other: LinearMap) -> "DenseMap":
        return DenseMap(self._array + other.matrix())
