"""The columns of several linear functions of the same data, which are never formed whole."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import (
    Floats,
    Indices,
    Matrix,
    compacted,
    inner_products,
    is_dense,
    row_counts,
    row_squares,
    scale_rows,
)
from svmqp.numerics.limits import require_memory


@dataclass(frozen=True, eq=False)
class OutputColumns:
    """Rows that combine the scores ``values @ W``. The weights come one output after another.

    Attributes:
        terms: A CSR matrix, with the factor of sample i's score for output m in column
            ``i * outputs + m``.
    """

    values: Matrix
    terms: Matrix

    @property
    def outputs(self) -> int:
        """The number of functions."""
        return int(self.terms.shape[1] // self.values.shape[0])

    @property
    def width(self) -> int:
        """The number of weights."""
        return int(self.outputs * self.values.shape[1])

    @property
    def stored(self) -> int:
        """Roughly the number of entries that forming the rows would store."""
        return int(self.terms.size * self.values.size // self.values.shape[0])

    def matrix(self, rows: Indices | None = None) -> Matrix:
        """All or some of the rows, formed."""
        some = self if rows is None else self.take(rows)
        require_memory(24 * some.stored, "the matrix of the model's rows")
        terms, features = some.terms, self.values.shape[1]
        samples, outputs = np.divmod(terms.indices, self.outputs)
        pieces = scale_rows(sp.csr_array(self.values[samples]), terms.data)
        columns = pieces.indices + (features * outputs.astype(np.intp)).repeat(
            np.diff(pieces.indptr)
        )
        entries = pieces.data, columns, pieces.indptr[terms.indptr]
        formed = sp.csr_array(entries, shape=(terms.shape[0], self.width))
        formed.sum_duplicates()
        return compacted(formed)

    def take(self, rows: Indices) -> "OutputColumns":
        """Some of the rows, over the same data."""
        return replace(self, terms=self.terms[rows])

    def scaled(self, factors: Floats) -> "OutputColumns":
        """The rows, each multiplied by a factor."""
        return replace(self, terms=scale_rows(self.terms, factors))

    def times(self, x: Floats) -> Floats:
        """``M @ x``."""
        scores = inner_products(self.values, x.reshape(self.outputs, -1))
        return np.asarray(self.terms @ scores.ravel())

    def transposed_times(self, alpha: Floats) -> Floats:
        """``M.T @ alpha``."""
        coefficients = (self.terms.T @ alpha).reshape(-1, self.outputs)
        if is_dense(self.values):
            return inner_products(coefficients.T, self.values.T).ravel()
        return np.asarray((self.values.T @ coefficients).T.ravel())

    def row_squares(self) -> Floats:
        """The squared length of each row, taking the samples of one output as orthogonal."""
        return np.asarray(self.terms.power(2) @ row_squares(self.values).repeat(self.outputs))

    def row_counts(self) -> Indices:
        """The most entries that each row can have."""
        return np.asarray((self.terms != 0) @ row_counts(self.values).repeat(self.outputs))
