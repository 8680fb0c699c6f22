"""Rows of a kernel matrix that are kept in memory."""

import threading

import numpy as np

from svmqp.kernels.products import KernelProducts, room_for, scaled_both_sides
from svmqp.numerics.arrays import Floats, Indices, inner_products, times
from svmqp.numerics.limits import COMPILE_FROM


class StoredRows:
    """``KernelProducts`` among some ``points``, keeping the first ``most`` rows that are used.

    A small matrix is computed whole at once.
    """

    cost = 40.0
    """What it costs to read one value, in multiplications."""

    def __init__(self, products: KernelProducts, points: Indices, most: int) -> None:
        self._products, self._points, size = products, points, len(points)
        self._column = np.zeros(products.left.size, np.intp)
        self._column[points] = np.arange(size)
        self._slot, self._filled = np.full(len(self._column), -1), 0
        self._rows, self._lock = np.empty((min(size, most), size)), threading.Lock()
        if size <= COMPILE_FROM:
            self.whole()

    @classmethod
    def of(cls, matrix: Floats) -> "StoredRows":
        """A matrix that is given whole."""
        stored = cls.__new__(cls)
        stored._points = stored._column = stored._slot = np.arange(len(matrix))
        stored._rows, stored._filled = matrix, len(matrix)
        return stored

    def whole(self) -> "StoredRows | KernelProducts":
        """This store with every row in it, or else, if those do not fit, the products."""
        if len(self._rows) < len(self._points):
            return self._products
        self._remember(self._points)
        return self

    def block(
        self,
        rows: Indices,
        columns: Indices,
        scale: Floats | None = None,
        out: Floats | None = None,
    ) -> Floats:
        """A dense block; with ``scale``, a square one multiplied by it on both sides."""
        if self._filled == 0 and 4 * len(rows) > 3 * len(self._points) and rows is columns:
            self.whole()  # The certificate will need these values again.
        slots = self._slot[rows]
        missing = (slots < 0).nonzero()[0]
        if len(missing) and (rows is not columns or 2 * len(missing) > len(rows)):
            return self._products.block(rows, columns, scale, out)
        values = _entries(self._rows, np.maximum(slots, 0), self._column[columns], scale, out)
        if len(missing):  # By symmetry the stored rows hold the others' values against them.
            from svmqp.kernels.compiled.stored_loops import mirror

            mirror(values, missing)
            new, new_scale = rows[missing], None if scale is None else scale[missing]
            values[np.ix_(missing, missing)] = self._products.block(new, new, new_scale)
        return values

    @property
    def single_error(self) -> float:
        """That of the values for which there is no room. Stored ones are always float64."""
        return np.inf if len(self._rows) == len(self._points) else self._products.single_error

    def times(
        self, rows: Indices, columns: Indices, coefficients: Floats, *, single: bool = False
    ) -> Floats:
        """A block times a vector, or times each column of a matrix."""
        if 4 * len(rows) > len(self._points):  # Then whole rows cost little more than this block.
            self._remember(columns)
        slots = self._slot[columns]
        known, filled = slots >= 0, self._rows[: self._filled]
        product = _combine_rows(filled, slots[known], coefficients[known])[self._column[rows]]
        if not known.all():
            product += self._products.times(
                rows, columns[~known], coefficients[~known], single=single
            )
        return product

    def row_source(self, points: Indices, scale: Floats) -> None:
        """None: reading a whole block is as quick as computing a few of its rows."""

    def _remember(self, points: Indices) -> None:
        if self._filled == len(self._rows):
            return
        with self._lock:
            new = points[self._slot[points] < 0]
            new = np.unique(new)[: len(self._rows) - self._filled]
            if np.array_equal(new, self._points):  # One array for both sides shows the symmetry.
                new = self._points
            slots = slice(self._filled, self._filled + len(new))
            if len(new):
                self._products.block(new, self._points, out=self._rows[slots])
            self._filled = slots.stop
            self._slot[new] = np.arange(slots.start, slots.stop)


def _entries(
    values: Floats, rows: Indices, columns: Indices, scale: Floats | None, out: Floats | None
) -> Floats:
    """``values[rows][:, columns]``, optionally scaled on both sides, with no copy of long rows."""
    out = room_for((len(rows), len(columns)), out)
    if values.shape[1] <= COMPILE_FROM:
        values.take(rows, axis=0).take(columns, axis=1, out=out, mode="clip")
        return scaled_both_sides(out, scale)
    from svmqp.kernels.compiled.stored_loops import gather

    gather(values, rows, columns, scale, out)
    return out


def _combine_rows(values: Floats, rows: Indices, coefficients: Floats) -> Floats:
    """``values[rows].T @ coefficients``, without copying the rows."""
    if values.shape[1] > COMPILE_FROM:
        from svmqp.kernels.compiled.stored_loops import combine_rows

        return combine_rows(values, rows, coefficients)
    if coefficients.ndim == 1:
        return times(values.T, np.bincount(rows, coefficients, len(values)).astype(np.float64))
    return inner_products(values[rows].T, coefficients.T)
