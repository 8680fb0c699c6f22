"""What a kernel is."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from numbers import Number, Real
from types import MethodType
from typing import Any, Self

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels.formulas import Argument, Formula, Prepared
from svmqp.kernels.measures import Measure, Rows
from svmqp.numerics.arrays import Floats, Matrix
from svmqp.numerics.factors import low_rank_factor
from svmqp.numerics.points import centred
from svmqp.numerics.validation import LARGEST_VALUE, as_choice, as_matrix

Names = Sequence[Any] | None


class Kernel(ABC):
    """A positive semidefinite function of two points.

    Kernels can be added, multiplied, and multiplied by a positive number. To write one, subclass
    ``DistanceKernel`` or ``InnerProductKernel``, or else this class with ``values``.
    """

    is_linear = False
    """Whether it is ``x·z``, so that its functions have weights."""
    __array_ufunc__ = None  # Makes a NumPy number leave ``number * kernel`` to the kernel.

    @abstractmethod
    def values(self, left: Matrix, right: Matrix) -> Floats:
        """A new array of the kernel between checked rows of ``left`` and of ``right``."""

    def __call__(self, left: Any, right: Any) -> Floats:
        """The kernel between every row of ``left`` and every row of ``right``."""
        names = tuple(left.columns) if hasattr(left, "columns") else None
        left, right = as_matrix(left, "left", copy=False), as_matrix(right, "right", copy=False)
        if left.shape[1] != right.shape[1]:
            raise InputError(f"left has {left.shape[1]} features, but right has {right.shape[1]}")
        kernel = self.for_data(left, names)
        centre = kernel.centre(right)
        return kernel.values(centred(left, centre), centred(right, centre))

    def on(self, columns: Any) -> "Kernel":
        """This kernel over some columns: positions, a mask, a slice or a DataFrame's names."""
        from svmqp.kernels.combinations import OnColumns

        return OnColumns(self, columns)

    def __add__(self, other: "Kernel") -> "Kernel":
        from svmqp.kernels.combinations import Sum

        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: int) -> "Kernel":
        if other != 0:  # ``sum`` starts from 0.
            return NotImplemented
        return self

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        from svmqp.kernels.combinations import Product, Scaled

        if isinstance(other, Kernel):
            return Product(self, other)
        if not isinstance(other, Real):
            return NotImplemented
        return Scaled(float(other), self)

    __rmul__ = __mul__

    def __neg__(self) -> "Kernel":
        return -1 * self

    def __sub__(self, other: "Kernel") -> "Kernel":
        return self + -other if isinstance(other, Kernel) else NotImplemented

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, with those of its parts named as in ``k1__gamma``."""
        own = [name for name in inspect.signature(type(self)).parameters if hasattr(self, name)]
        parameters = {name: getattr(self, name) for name in own}
        for name, part in list(parameters.items()) if deep else ():
            if isinstance(part, Kernel):
                parameters |= {f"{name}__{key}": v for key, v in part.get_params().items()}
        return parameters

    def with_params(self, **parameters: Any) -> Self:
        """A kernel like this one, with some of the parameters of ``get_params`` changed."""
        changes: dict[str, Any] = {}
        own = self.get_params(deep=False)
        for name in sorted(parameters, key=len):  # A part is replaced before it is changed.
            first, _, rest = name.partition("__")
            as_choice(first, f"parameter of {self}", own)
            part, value = changes.get(first, own[first]), parameters[name]
            if rest and not isinstance(part, Kernel):
                raise InputError(f"{first} has no parameter {rest!r}")
            changes[first] = part.with_params(**{rest: value}) if rest else value
        return type(self)(**(own | changes))

    def __sklearn_clone__(self) -> Self:
        return self

    @property
    def trusted(self) -> bool:
        """Whether it is semidefinite by construction, so that its values need no check."""
        return False

    def for_data(self, points: Matrix, names: Names = None) -> "Kernel":
        """The kernel with its columns found in this data. Raises ``InputError`` if it cannot be."""
        return self

    def formula(self) -> Formula:
        """The kernel as a function of inner products and distances, as far as it is one."""
        return Formula((Argument(_Opaque(self)),), lambda values: values)

    def diagonal(self, points: Matrix) -> Floats:
        """``k(x, x)`` for each row."""
        tiles = (points[start : start + 128] for start in range(0, points.shape[0], 128))
        return np.concatenate([self.values(tile, tile).diagonal() for tile in tiles])

    def centre(self, points: Matrix) -> Floats | None:
        """A better origin for these points, if moving them leaves the kernel unchanged."""
        return None

    def span(self, points: Matrix) -> Matrix:
        """Columns that span the values which functions of this kernel can take at the points."""
        return low_rank_factor(self.values(points, points))

    def __init_subclass__(cls) -> None:
        facts = "is_linear", "trusted", "formula", "diagonal", "centre", "span"
        forget_inherited(cls, facts, changed="values", general=Kernel)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and _same(self.__getstate__(), other.__getstate__())

    def __hash__(self) -> int:
        return hash(type(self))


def forget_inherited(cls: type, facts: Iterable[str], changed: str, general: type) -> None:
    """Give a subclass the general form of each fact that was stated before a method changed."""

    def defining(name: str) -> type:
        return next(parent for parent in cls.__mro__ if name in vars(parent))

    for name in facts:
        if not issubclass(defining(name), defining(changed)):
            setattr(cls, name, getattr(general, name))


def _same(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    if isinstance(first, tuple | list):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, np.ndarray):
        return np.array_equal(first, second)
    return isinstance(first, Kernel | Number | str | MethodType) and bool(first == second)


class _Opaque(Measure):
    """A kernel that is known only by its values."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def centre(self, points: Matrix) -> Floats | None:
        return self._kernel.centre(points)

    def between(self, left: Rows, right: Rows, *, exact: bool) -> Floats:
        return self._kernel.values(left.points, right.points)

    def diagonal(self, rows: Rows) -> Floats:
        return self._kernel.diagonal(rows.points)


class FormulaKernel(Kernel):
    """A kernel whose values follow from its formula."""

    @abstractmethod
    def _formula(self) -> Formula: ...

    def formula(self) -> Formula:
        return self._formula()

    def values(self, left: Matrix, right: Matrix) -> Floats:
        columns = Prepared(self._formula(), right)
        rows = columns if left is right else columns.alike(left)
        return columns.values(rows.sides, columns.sides)

    def diagonal(self, points: Matrix) -> Floats:
        return checked_diagonal(self, Prepared(self._formula(), points))


def checked_diagonal(kernel: Kernel, points: Prepared) -> Floats:
    """``k(x, x)`` for each point, which bounds all the kernel's values."""
    diagonal = points.diagonal()
    if np.isnan(diagonal).any():
        raise InputError(f"{kernel} gives NaN for k(x, x)")
    if diagonal.max() > LARGEST_VALUE:
        raise InputError(f"{kernel} overflows on X; scale the features, or lower gamma or degree")
    return diagonal
