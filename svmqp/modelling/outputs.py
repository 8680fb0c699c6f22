"""Rows over a function with several outputs, split into rows over each output."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, Indices, Matrix
from svmqp.numerics.maps import Combinations, LinearMap, Picks


class SparsePicks(Picks):
    """``Picks`` that stores only its nonzero rows: ``stored`` holds those at the sorted ``rows``.

    Most rows of a model with k outputs use one or two of them, so k full maps would take k times
    the room of the model.
    """

    def __init__(self, stored: Picks, rows: Indices, height: int) -> None:
        self.stored, self.rows, self.height, self.width = stored, rows, height, stored.width

    @property
    def scale(self) -> Floats:  # type: ignore[override]
        return self._padded(self.stored.scale)

    @property
    def index(self) -> Indices:  # type: ignore[override]
        index = np.zeros(self.height, dtype=np.intp)
        index[self.rows] = self.stored.used_columns()
        return index

    def _padded(self, values: Floats) -> Floats:
        padded = np.zeros(self.height)
        padded[self.rows] = values
        return padded

    def sparse(self) -> Matrix:
        entries = self.stored.scale, (self.rows, self.stored.used_columns())
        return sp.csr_array(entries, shape=(self.height, self.width))

    def times(self, vector: Floats) -> Floats:
        return self._padded(self.stored.times(vector))

    def transposed_times(self, vector: Floats) -> Floats:
        return self.stored.transposed_times(vector[self.rows])

    def scaled(self, factors: Floats | float) -> "SparsePicks":
        factors = np.broadcast_to(factors, self.height)[self.rows]
        return SparsePicks(self.stored.scaled(factors), self.rows, self.height)

    def take(self, rows: Indices) -> Picks:
        at = self.rows.searchsorted(rows).clip(max=len(self.rows) - 1)
        return self.stored.take(at).scaled(self.rows[at] == rows)

    def relabelled(self, columns: Indices, width: int) -> "SparsePicks":
        return SparsePicks(self.stored.relabelled(columns, width), self.rows, self.height)

    def magnitudes(self) -> "SparsePicks":
        return SparsePicks(self.stored.magnitudes(), self.rows, self.height)


def by_output(rows: LinearMap, outputs: int) -> list[LinearMap]:
    """A map over the entries of a matrix with ``outputs`` columns, as one map for each column."""
    if outputs == 1:
        return [rows]
    entries = rows.sparse().tocoo()
    point, output = np.divmod(entries.col.astype(np.intp), outputs)
    order = output.argsort(kind="stable")
    ends = output[order].searchsorted(np.arange(outputs + 1))
    height, width = rows.height, rows.width // outputs
    maps: list[LinearMap] = []
    for start, stop in pairwise(ends):
        own = order[start:stop]
        values, row = entries.data[own], entries.row[own].astype(np.intp)
        if not len(own):
            maps.append(Picks.zeros(height, width))
        elif np.diff(row).all():
            maps.append(SparsePicks(Picks(values, point[own], width), row, height))
        else:
            maps.append(Combinations(sp.csr_array((values, (row, point[own])), (height, width))))
    return maps
