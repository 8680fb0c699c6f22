"""The Gram matrix of a problem's points: given by the user, or computed as it is needed."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels.definitions import RBF, Kernel, Polynomial
from svmqp.kernels.products import KernelProducts, scaled_both_sides
from svmqp.numerics.arrays import Floats, Indices, Matrix, dense, sample, take_rows, times
from svmqp.numerics.factors import low_rank_factor, negative_eigenvalue
from svmqp.numerics.limits import COMPILE_FROM
from svmqp.numerics.maps import Picks
from svmqp.numerics.points import centred, distinct_rows

CACHE_BYTES = 400_000_000
"""The most memory that one solve spends on remembering kernel values."""
CHECKED_WHOLE = 3000
"""A user's kernel on more points than this is checked on a sample and on each block formed."""

_STORING, _READING = 60, 40  # What each costs for one kernel value, in multiplications.


class KernelMatrix(ABC):
    """A symmetric positive semidefinite matrix over numbered points."""

    size: int
    diagonal: Floats
    holds_values = False

    @property
    def is_large(self) -> bool:
        """Whether its data has enough samples to be worth a wait for the compiler."""
        return self.size > COMPILE_FROM

    @abstractmethod
    def block(self, points: Indices, scale: Floats | None = None) -> Floats:
        """A new array of the principal block, multiplied by ``scale`` on both sides."""

    @abstractmethod
    def times(self, rows: Indices, columns: Indices, coefficients: Floats) -> Floats:
        """``K[rows][:, columns] @ coefficients``, for distinct columns."""

    def span(self, points: Indices) -> Matrix:
        """Columns that span the values which functions of this kernel can take at the points."""
        return low_rank_factor(self.block(points))

    def originals(self) -> Indices:
        """A label for each point, the same for points that are known to be equal."""
        return np.arange(self.size)

    def row_source(self, points: Indices, scale: Floats) -> Any:
        """A way for compiled code to compute single rows of ``block``, if that is cheap."""
        return None

    def for_solves(self, count: int) -> "KernelMatrix":
        """The same matrix, free to remember values for as long as ``count`` solves keep it."""
        return self


class StoredMatrix(KernelMatrix):
    """A matrix that is held whole."""

    holds_values = True

    def __init__(self, values: Floats, *, checked: bool = True) -> None:
        self._values, self._checked = values, checked
        self.size, self.diagonal = len(values), values.diagonal()

    @classmethod
    def from_user(cls, matrix: Matrix) -> "StoredMatrix":
        """A precomputed Gram matrix, checked to be one."""
        if matrix.shape[0] != matrix.shape[1]:
            raise InputError(
                f"with a precomputed kernel X is the square Gram matrix, but it has shape "
                f"{matrix.shape}; to use some of its rows, write f(K)[rows]"
            )
        values = _symmetric(dense(matrix))
        _require_semidefinite(values[np.ix_(*[_checked_points(len(values))] * 2)])
        _require_diagonal(values.diagonal())
        return cls(values, checked=len(values) <= CHECKED_WHOLE)

    def block(self, points: Indices, scale: Floats | None = None) -> Floats:
        values = _entries(self._values, points, points, scale)
        if not self._checked:
            _require_semidefinite(values)
        return values

    def times(self, rows: Indices, columns: Indices, coefficients: Floats) -> Floats:
        return _combine_rows(self._values, columns, coefficients)[rows]


class ComputedMatrix(KernelMatrix):
    """A matrix whose values are computed from points."""

    def __init__(self, kernel: Kernel, points: Matrix) -> None:
        self._kernel, self._points, self.size = kernel, points, points.shape[0]
        moved = centred(points, kernel.centre(points))
        self.products = KernelProducts(kernel, moved, moved)
        self.diagonal = kernel.diagonal(moved)
        if not kernel.trusted:
            some = _checked_points(self.size)
            _require_semidefinite(_symmetric(self.products.block(some, some)))
            _require_diagonal(self.diagonal)

    def block(self, points: Indices, scale: Floats | None = None) -> Floats:
        if self._kernel.trusted:
            return self._values(points, scale)
        values = _symmetric(self._values(points, None))
        if self.size > CHECKED_WHOLE:
            _require_semidefinite(values)
        return scaled_both_sides(values, scale)

    def _values(self, points: Indices, scale: Floats | None) -> Floats:
        return self.products.block(points, points, scale)

    def times(self, rows: Indices, columns: Indices, coefficients: Floats) -> Floats:
        return self.products.times(rows, columns, coefficients)

    def span(self, points: Indices) -> Matrix:
        # The numerical rank of a Gram matrix can fall far short of what its kernel can express.
        if isinstance(self._kernel, RBF):
            labels, position = np.unique(self.originals()[points], return_inverse=True)
            return Picks(np.ones(len(points)), position, len(labels)).sparse()
        if isinstance(self._kernel, Polynomial):
            some, has_constant = dense(take_rows(self._points, points)), self._kernel.coef0 > 0
            some = some - has_constant * some.mean(axis=0)
            reach = np.abs(some).max(axis=0)
            some /= np.where(reach > 0, reach, 1.0)
            same_span = Polynomial(self._kernel.degree, 1.0, float(has_constant))
            return low_rank_factor(same_span.values(some, some))
        return super().span(points)

    def originals(self) -> Indices:
        return self._originals

    @cached_property
    def _originals(self) -> Indices:
        first, position = distinct_rows(self._points)
        return first[position]

    def row_source(self, points: Indices, scale: Floats) -> Any:
        return self.products.row_source(points, scale)

    def for_solves(self, count: int) -> KernelMatrix:
        if self.size <= COMPILE_FROM or self.products.cost > _READING + _STORING / count:
            return _CachedMatrix(self)
        return self


class _CachedMatrix(ComputedMatrix):
    """Keeps the rows that products use until ``CACHE_BYTES`` is full, or all of a small matrix."""

    holds_values = True

    def __init__(self, source: ComputedMatrix) -> None:
        vars(self).update(vars(source))
        if self.size <= COMPILE_FROM:
            self._slot, self._filled = np.arange(self.size), self.size
            self._rows = source.block(self._slot)
        else:
            self._slot, self._filled = np.full(self.size, -1), 0
            self._rows = np.empty((min(self.size, CACHE_BYTES // (8 * self.size)), self.size))

    def _values(self, points: Indices, scale: Floats | None) -> Floats:
        slots = self._slot[points]
        if not len(missing := (slots < 0).nonzero()[0]):
            return _entries(self._rows, slots, points, scale)
        if 2 * len(missing) > len(points):
            return super()._values(points, scale)
        values = _entries(self._rows, np.maximum(slots, 0), points, scale)
        lines = np.ascontiguousarray(values.take(missing, axis=1).T)
        lines[:, missing] = super()._values(
            points[missing], None if scale is None else scale[missing]
        )
        values[missing] = lines
        return values

    def times(self, rows: Indices, columns: Indices, coefficients: Floats) -> Floats:
        if self._filled < len(self._rows) and 4 * len(rows) > self.size:
            self._remember(columns[self._slot[columns] < 0][: len(self._rows) - self._filled])
        slots = self._slot[columns]
        if (known := slots >= 0).all():
            return _combine_rows(self._rows[: self._filled], slots, coefficients)[rows]
        product = _combine_rows(self._rows[: self._filled], slots[known], coefficients[known])
        return product[rows] + self.products.times(rows, columns[~known], coefficients[~known])

    def _remember(self, points: Indices) -> None:
        for start in range(0, len(points), 512):
            some = points[start : start + 512]
            slots = slice(self._filled, self._filled + len(some))
            self.products.block(some, np.arange(self.size), out=self._rows[slots])
            self._slot[some], self._filled = np.arange(slots.start, slots.stop), slots.stop


def _entries(
    values: Floats, rows: Indices, columns: Indices, scale: Floats | None = None
) -> Floats:
    """``values[rows][:, columns]``, optionally scaled on both sides, with no copy of long rows."""
    if values.shape[1] <= COMPILE_FROM:
        return scaled_both_sides(values.take(rows, axis=0).take(columns, axis=1), scale)
    from svmqp.kernels.compiled.stored_loops import gather

    return gather(values, rows, columns, scale)


def _combine_rows(values: Floats, rows: Indices, coefficients: Floats) -> Floats:
    """``coefficients @ values[rows]``, without copying the rows."""
    if values.shape[1] <= COMPILE_FROM:
        return times(values.T, np.bincount(rows, coefficients, len(values)).astype(np.float64))
    from svmqp.kernels.compiled.stored_loops import combine_rows

    return combine_rows(values, rows, coefficients)


def _checked_points(size: int) -> Indices:
    return np.asarray(np.arange(size) if size <= CHECKED_WHOLE else sample(np.arange(size), 1000))


def _symmetric(values: Floats) -> Floats:
    difference = values - values.T
    worst = float(difference.max())
    if worst > 1e-6 * max(values.max(), -values.min()):
        raise InputError(f"the kernel matrix is not symmetric: K[i, j] − K[j, i] reaches {worst:g}")
    return values if worst == 0 else values - 0.5 * difference


def _require_semidefinite(values: Floats) -> None:
    # Values that were computed in single precision carry its rounding.
    single = np.array_equal(some := sample(values, 16), some.astype(np.float32))
    eigenvalue = negative_eigenvalue(values, 2e-7 if single else 1e-11)
    if eigenvalue is not None:
        raise InputError(
            f"the kernel is indefinite: its matrix has the eigenvalue {eigenvalue:.6g}, "
            "and an SVM needs a positive semidefinite kernel"
        )


def _require_diagonal(diagonal: Floats) -> None:
    if diagonal.min() < -1e-11 * diagonal.max():
        raise InputError(f"the kernel is indefinite: k(x, x) is {diagonal.min():.6g} for some x")
