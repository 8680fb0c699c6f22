"""Kernels that are made from others."""

import operator
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels.base import FormulaKernel, Kernel, Names
from svmqp.kernels.definitions import Precomputed
from svmqp.kernels.formulas import Formula, select_columns
from svmqp.numerics.arrays import Matrix, dense, inner_products, join
from svmqp.numerics.factors import low_rank_factor
from svmqp.numerics.validation import as_number


@dataclass(frozen=True, eq=False, repr=False)
class _Pair(FormulaKernel):
    k1: Kernel
    k2: Kernel

    def __post_init__(self) -> None:
        _require_values(self.k1, self.k2)

    @property
    def trusted(self) -> bool:
        return self.k1.trusted and self.k2.trusted

    def for_data(self, points: Matrix, names: Names = None) -> Kernel:
        return replace(self, k1=self.k1.for_data(points, names), k2=self.k2.for_data(points, names))


class Sum(_Pair):
    """``k1 + k2``."""

    def _formula(self) -> Formula:
        return self.k1.formula().combined(self.k2.formula(), operator.add)

    def span(self, points: Matrix) -> Matrix:
        return join([self.k1.span(points), self.k2.span(points)], axis=1)

    def __repr__(self) -> str:
        return f"{self.k1!r} + {self.k2!r}"


class Product(_Pair):
    """``k1 * k2``."""

    def _formula(self) -> Formula:
        return self.k1.formula().combined(self.k2.formula(), operator.mul)

    def span(self, points: Matrix) -> Matrix:
        first, second = dense(self.k1.span(points)), dense(self.k2.span(points))
        return low_rank_factor(inner_products(first, first) * inner_products(second, second))

    def __repr__(self) -> str:
        return f"{_bracketed(self.k1, Sum)} * {_bracketed(self.k2, Sum)}"


@dataclass(frozen=True, eq=False, repr=False)
class Scaled(FormulaKernel):
    """``factor * kernel``."""

    factor: float
    kernel: Kernel

    def __post_init__(self) -> None:
        _require_values(self.kernel)
        object.__setattr__(self, "factor", as_number(self.factor, "a kernel's factor", "(0, inf)"))

    @property
    def trusted(self) -> bool:
        return self.kernel.trusted

    def for_data(self, points: Matrix, names: Names = None) -> Kernel:
        return replace(self, kernel=self.kernel.for_data(points, names))

    def _formula(self) -> Formula:
        arguments, function = self.kernel.formula()
        return Formula(arguments, lambda *values: self.factor * function(*values))

    def span(self, points: Matrix) -> Matrix:
        return self.kernel.span(points)

    def __repr__(self) -> str:
        return f"{self.factor!r} * {_bracketed(self.kernel, Sum)}"


@dataclass(frozen=True, eq=False, repr=False)
class OnColumns(FormulaKernel):
    """``kernel.on(columns)``. ``found`` is where names and slices point in the data that it met."""

    kernel: Kernel
    columns: Any
    found: tuple[int, ...] | None = field(default=None, repr=False, init=False)

    def __post_init__(self) -> None:
        _require_values(self.kernel)
        if not isinstance(self.columns, slice):
            object.__setattr__(self, "columns", _as_columns(self.columns))

    @property
    def trusted(self) -> bool:
        return self.kernel.trusted

    @property
    def positions(self) -> tuple[int, ...]:
        """The columns' numbers, counted from 0."""
        return self.found or self._find(None, None)

    def for_data(self, points: Matrix, names: Names = None) -> Kernel:
        is_known = self.found and names is None and not isinstance(self.columns, slice)
        found = self.positions if is_known else self._find(points.shape[1], names)
        own_names = None if names is None else [names[at] for at in found]
        kernel = replace(
            self, kernel=self.kernel.for_data(select_columns(points, found), own_names)
        )
        object.__setattr__(kernel, "found", None if found == self.columns else found)
        return kernel

    def _find(self, width: int | None, names: Names) -> tuple[int, ...]:
        if isinstance(self.columns, slice) and width is not None:
            if not (found := tuple(range(width)[self.columns])):
                raise InputError(f"{self} uses none of the {width} columns of X")
            return found
        if isinstance(self.columns, slice):
            raise InputError(f"{self} has not met any data, so its columns are not known")
        return tuple(_position(column, width, names) for column in self.columns)

    def _formula(self) -> Formula:
        return self.kernel.formula().on(self.positions)

    def span(self, points: Matrix) -> Matrix:
        return self.kernel.span(select_columns(points, self.positions))

    def __repr__(self) -> str:
        columns = self.columns if isinstance(self.columns, slice) else list(self.columns)
        return f"{_bracketed(self.kernel, _Pair, Scaled)}.on({columns!r})"


def _as_columns(columns: Any) -> tuple[int | str, ...]:
    given = list(columns) if np.iterable(columns) and not isinstance(columns, str) else [columns]
    if all(isinstance(column, bool | np.bool_) for column in given):
        given = np.flatnonzero(given).tolist()
    if not given or not all(isinstance(column, Integral | str) for column in given):
        raise InputError(f"on takes at least one column, by number or by name, not {columns!r}")
    return tuple(str(column) if isinstance(column, str) else int(column) for column in given)


def _position(column: int | str, width: int | None, names: Names) -> int:
    if isinstance(column, str):
        if names is None or column not in names:
            has = "no names for its columns" if names is None else f"only {list(names)}"
            raise InputError(f"the kernel uses the column {column!r}, but X has {has}")
        return list(names).index(column)
    if width is None and column >= 0:
        return column
    if width is None or not -width <= column < width:
        raise InputError(f"the kernel uses column {column}, but X has {width} columns")
    return column % width


def _require_values(*parts: Kernel) -> None:
    for part in parts:
        if not isinstance(part, Kernel):
            raise InputError(f"a kernel is made of kernels, not of {part!r}")
        if isinstance(part, Precomputed):
            raise InputError(
                "a precomputed kernel cannot be combined; combine its matrices instead"
            )


def _bracketed(kernel: Kernel, *looser: type) -> str:
    return f"({kernel!r})" if isinstance(kernel, looser) else repr(kernel)
