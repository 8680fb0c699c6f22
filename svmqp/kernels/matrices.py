"""The Gram operator of a problem's points, and the cache that lets solves share it."""

import copy
import threading
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.kernels.base import checked_diagonal
from svmqp.kernels.checks import CHECKED_WHOLE, checked_ridge, square_gram, symmetric
from svmqp.kernels.definitions import Kernel, Precomputed
from svmqp.kernels.gram_rows import GramRows
from svmqp.kernels.products import KernelProducts, scaled_both_sides
from svmqp.kernels.stored import StoredRows
from svmqp.numerics.arrays import Floats, Indices, Matrix, sample, take_rows
from svmqp.numerics.factors import low_rank_factor
from svmqp.numerics.limits import COMPILE_FROM
from svmqp.numerics.points import distinct_rows, same_entries

CACHE_BYTES = 400_000_000
"""The most memory that is spent on remembering the values of one kernel matrix."""

Spread = Callable[[KernelProducts, Matrix], KernelProducts]
"""Gives the same products among some points, computed elsewhere."""

_STORING = 120  # What it costs to store one value, in multiplications.


class KernelMatrix:
    """The positive semidefinite matrix of a kernel on numbered points, formed only in parts.

    For ``Precomputed``, ``points`` is the matrix itself. Values that are not semidefinite by
    construction are checked, and get a small ridge if rounding has made them indefinite.

    Attributes:
        size: The number of points.
        diagonal: Its diagonal.
        is_large: Whether its data has enough samples to be worth a wait for the compiler.
    """

    def __init__(self, kernel: Kernel, points: Matrix) -> None:
        self.kernel, self._data, self.size = kernel, points, int(points.shape[0])
        self.is_large = self.size > COMPILE_FROM
        self._index: Indices | None = None  # Where a subset's points are in ``_data``.
        self._ridge: Floats | None = None
        self._is_trusted = kernel.trusted
        self._checks_blocks = not self._is_trusted and self.size > CHECKED_WHOLE
        self._values: KernelProducts | StoredRows
        self.diagonal: Floats
        everything = np.arange(self.size)
        if isinstance(kernel, Precomputed):
            self._hold(square_gram(points))
        else:
            self._values = KernelProducts(kernel, points, points)
            if self._is_trusted or self._checks_blocks:
                self.diagonal = checked_diagonal(kernel, self._values.left)
            else:  # The check needs every value, so they are kept.
                self._hold(symmetric(self._values.block(everything, everything)))
        if not self._is_trusted:
            some = sample(everything, 1000) if self._checks_blocks else everything
            ridge = checked_ridge(symmetric(self._values.block(some, some)), self.diagonal)
            if ridge.any():
                self._ridge, self.diagonal = ridge, self.diagonal + ridge

    def _hold(self, gram: Floats) -> None:
        self._values, self.diagonal = StoredRows.of(gram), gram.diagonal()

    @property
    def points(self) -> Matrix:
        """The points, or for a precomputed kernel the matrix as it was given."""
        if self._index is None:
            return self._data
        rows = take_rows(self._data, self._index)
        return rows[:, self._index] if isinstance(self.kernel, Precomputed) else rows

    @property
    def cost(self) -> float:
        """Roughly the multiplications that one value takes."""
        return self._values.cost

    @property
    def holds_values(self) -> bool:
        """Whether values are remembered, so that using one again costs only a read."""
        return isinstance(self._values, StoredRows)

    @property
    def single_error(self) -> float:
        """The typical relative error of a value in float32; inf if that would be no quicker."""
        return self._values.single_error

    def block(
        self, points: Indices, scale: Floats | None = None, out: Floats | None = None
    ) -> Floats:
        """The principal block times ``scale`` on both sides, as a new array or in ``out``."""
        at = self._at(points)
        if self._is_trusted:
            return self._values.block(at, at, scale, out)
        values = self.between(points, points, out)
        if self._checks_blocks:
            values[:] = symmetric(values)
            values[np.diag_indices(len(at))] += checked_ridge(values, values.diagonal())
        return scaled_both_sides(values, scale)

    def between(self, rows: Indices, columns: Indices, out: Floats | None = None) -> Floats:
        """``K[rows][:, columns]``, as a new array or in ``out``."""
        rows, columns = self._at(rows), self._at(columns)
        values = self._values.block(rows, columns, None, out)
        if self._ridge is not None:
            down, across = np.nonzero(rows[:, None] == columns)
            values[down, across] += self._ridge[rows[down]]
        return values

    def times(
        self, rows: Indices, columns: Indices, coefficients: Floats, *, single: bool = False
    ) -> Floats:
        """``K[rows][:, columns] @ coefficients``, for a vector or for one column a function.

        With ``single`` it is about twice as quick, and only as good as ``single_error`` says.
        """
        rows, columns = self._at(rows), self._at(columns)
        product = self._values.times(rows, columns, coefficients, single=single)
        if self._ridge is not None:
            own = np.zeros((len(self._ridge), *coefficients.shape[1:]))
            np.add.at(own, columns, coefficients)
            product += (own[rows].T * self._ridge[rows]).T
        return product

    def distinct(self, points: Indices) -> int:
        """How many rows of kernel values some different points take."""
        return len(points)

    def span(self, points: Indices) -> Matrix:
        """Columns that span the values which functions of this kernel can take at the points."""
        if not self._is_trusted:
            return low_rank_factor(self.block(points))
        return self.kernel.span(take_rows(self._data, self._at(points)))

    def originals(self) -> Indices:
        """A label for each point, the same for points that are known to be equal."""
        return self._originals

    @cached_property
    def _originals(self) -> Indices:
        if isinstance(self.kernel, Precomputed) or self._ridge is not None:
            return np.arange(self.size)
        first, position = distinct_rows(self.points)
        return first[position]

    def row_source(self, points: Indices, scale: Floats) -> Any:
        """A way for compiled code to compute single rows of ``block``, if that is cheap."""
        return self._values.row_source(self._at(points), scale) if self._is_trusted else None

    def gram_rows(self, points: Indices) -> GramRows:
        """The rows of ``block`` for compiled code: to be computed if that is cheap, else formed."""
        if (source := self.row_source(points, np.ones(len(points)))) is None:
            return GramRows.of(self.block(points))
        return GramRows.of(np.zeros((0, len(points))), source)

    def subset(self, points: Indices) -> "KernelMatrix":
        """The matrix of some of the points, such as a fold or a pair of classes.

        It shares this one's values if those can all be remembered, and otherwise its preparation.
        """
        view = copy.copy(self)
        vars(view).pop("_originals", None)
        view._index, view.size, view.diagonal = self._at(points), len(points), self.diagonal[points]
        if isinstance(self._values, StoredRows):
            view._values = self._values.whole()
        return view

    def _at(self, points: Indices) -> Indices:
        return points if self._index is None else self._index[points]

    def _spread(self, spread: Spread | None) -> "KernelMatrix | None":
        """The same matrix with its products computed elsewhere, if they are large."""
        if spread is None or not self.is_large or isinstance(self._values, StoredRows):
            return None
        moved = copy.copy(self)
        moved._values = spread(self._values, self._data)
        return moved

    def _remembering(self, solves: int) -> "KernelMatrix":
        """The same matrix, with a store for its values if reading beats computing them again."""
        is_dear = self.size <= COMPILE_FROM or self.cost > StoredRows.cost + _STORING / solves
        if isinstance(self._values, StoredRows) or not is_dear:
            return self
        stored, points = copy.copy(self), self._at(np.arange(self.size))
        stored._values = StoredRows(self._values, points, CACHE_BYTES // (8 * self.size))
        return stored


class GramCache:
    """One ``KernelMatrix`` for each kernel and sample, with the values that are worth keeping.

    ``solves`` is how often each is expected to be used. Threads may share a cache. With
    ``spread``, large matrices compute their products that way, and remember no values.
    """

    def __init__(self, solves: int = 1, spread: Spread | None = None) -> None:
        self._solves, self._spread, self._lock = solves, spread, threading.Lock()
        self._in_use: weakref.WeakSet[KernelMatrix] = weakref.WeakSet()
        self._kept: list[KernelMatrix] = []

    def matrix(self, matrix: KernelMatrix) -> KernelMatrix:
        """The one that stands for all with this kernel and these points: the first one given."""
        with self._lock:
            for known in self._in_use:
                is_alike = known.size == matrix.size and known.kernel == matrix.kernel
                if is_alike and same_entries(known.points, matrix.points):
                    return known
            matrix = matrix._spread(self._spread) or matrix._remembering(self._solves)
            self._in_use.add(matrix)
            self._kept.append(matrix)
            # Past the budget, an older matrix lasts only as long as some solve holds it.
            while len(self._kept) > 1 and sum(8 * m.size**2 for m in self._kept) > CACHE_BYTES:
                del self._kept[0]
            return matrix
