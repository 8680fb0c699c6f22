"""The kernels. A new one subclasses ``Kernel``."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Number
from types import MethodType
from typing import Any, ClassVar, TypeAlias

import numpy as np

from svmqp.errors import InputError
from svmqp.numerics.arrays import Floats, Matrix, dense, inner_products, row_squares, take_rows
from svmqp.numerics.factors import low_rank_factor
from svmqp.numerics.maps import Picks
from svmqp.numerics.points import centred, distinct_rows, find_centre
from svmqp.numerics.validation import LARGEST_VALUE, as_count, as_finite, as_matrix, as_number

SAFE_EXPONENT = 1e4
"""While γ‖x‖² is below this, expanding ‖x − z‖² leaves RBF values right to about 1e-12."""


class Kernel(ABC):
    """A positive semidefinite function of two points."""

    trusted: ClassVar[bool] = False
    """Whether it is semidefinite by construction, so that its values need no check."""

    @abstractmethod
    def values(self, left: Matrix, right: Matrix) -> Floats:
        """A new array of the kernel between checked rows of ``left`` and of ``right``."""

    def __call__(self, left: Any, right: Any) -> Floats:
        """The kernel between every row of ``left`` and every row of ``right``."""
        left, right = as_matrix(left, "left", copy=False), as_matrix(right, "right", copy=False)
        if left.shape[1] != right.shape[1]:
            raise InputError(f"left has {left.shape[1]} features, but right has {right.shape[1]}")
        centre = self.centre(right)
        return self.values(centred(left, centre), centred(right, centre))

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
        # What a parent knows about its own values need not hold for a subclass's.
        source = _defining(cls, "values")
        for name in ("trusted", "diagonal", "centre", "span"):
            if not issubclass(_defining(cls, name), source):
                setattr(cls, name, getattr(Kernel, name))

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and _same(self.__getstate__(), other.__getstate__())

    def __hash__(self) -> int:
        return hash(type(self))


def _defining(cls: type, name: str) -> type:
    return next(parent for parent in cls.__mro__ if name in vars(parent))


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


@dataclass(frozen=True, eq=False)
class Linear(Kernel):
    """``k(x, z) = x·z``."""

    trusted = True

    def values(self, left: Matrix, right: Matrix) -> Floats:
        return inner_products(left, right)

    def diagonal(self, points: Matrix) -> Floats:
        return row_squares(points)


@dataclass(frozen=True, eq=False)
class Polynomial(Kernel):
    """``k(x, z) = (gamma x·z + coef0) ** degree``."""

    degree: int = 3
    gamma: float = 1.0
    coef0: float = 1.0
    trusted = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", as_count(self.degree, "degree"))
        object.__setattr__(self, "gamma", as_number(self.gamma, "gamma", "(0, inf)"))
        object.__setattr__(self, "coef0", as_number(self.coef0, "coef0"))
        if self.coef0 < 0:
            raise InputError(
                f"coef0 is {self.coef0:g}, but a negative coef0 makes the polynomial kernel "
                "indefinite, so no answer could be proved; use coef0 >= 0"
            )

    def values(self, left: Matrix, right: Matrix) -> Floats:
        return self._of_products(inner_products(left, right))

    def diagonal(self, points: Matrix) -> Floats:
        with np.errstate(over="ignore"):
            diagonal = self._of_products(row_squares(points))
        if diagonal.max() > LARGEST_VALUE:
            raise InputError(f"{self} overflows on X; scale the features, or lower gamma or degree")
        return diagonal

    def span(self, points: Matrix) -> Matrix:
        # The numerical rank of the Gram matrix can fall far short of what the kernel can express.
        some, has_constant = dense(points), self.coef0 > 0
        some = some - has_constant * some.mean(axis=0)
        reach = np.abs(some).max(axis=0)
        some /= np.where(reach > 0, reach, 1.0)
        return low_rank_factor(Polynomial(self.degree, 1.0, float(has_constant)).values(some, some))

    def _of_products(self, products: Floats) -> Floats:
        products *= self.gamma
        products += self.coef0
        power = products.copy()
        for bit in f"{self.degree:b}"[1:]:  # Squaring is many times faster than ``**``.
            power *= power
            if bit == "1":
                power *= products
        return power


@dataclass(frozen=True, eq=False, init=False)
class RBF(Kernel):
    """``k(x, z) = exp(-gamma ‖x − z‖²)``. Give ``gamma``, or ``sigma`` for γ = 1/(2σ²)."""

    gamma: float
    trusted = True

    def __init__(self, gamma: float | None = None, *, sigma: float | None = None) -> None:
        if (gamma is None) == (sigma is None):
            raise InputError("RBF needs exactly one of gamma and sigma")
        if sigma is not None:
            gamma = 0.5 / as_number(sigma, "sigma", "(0, inf)") / sigma
        object.__setattr__(self, "gamma", as_number(gamma, "gamma", "(0, inf)"))

    def values(self, left: Matrix, right: Matrix) -> Floats:
        left_sizes, right_sizes = self.gamma * row_squares(left), self.gamma * row_squares(right)
        exponents = inner_products(left, right)
        exponents *= 2 * self.gamma
        exponents -= left_sizes[:, None]
        exponents -= right_sizes
        if min(left_sizes.max(initial=0), right_sizes.max(initial=0)) > SAFE_EXPONENT:
            self._redo_cancelled(exponents, left, right, left_sizes)
        # The floor keeps slow subnormal numbers out of later products.
        return np.exp(exponents.clip(-300.0, 0.0, out=exponents), out=exponents)

    def _redo_cancelled(self, exponents: Floats, left: Matrix, right: Matrix, size: Floats) -> None:
        """Subtract coordinates for the pairs that are close together and far from the origin."""
        noticeable = np.where(size > SAFE_EXPONENT, -40 - 1e-12 * size, np.inf)
        rows, columns = np.nonzero(exponents > noticeable[:, None])
        step = max(1, (1 << 20) * left.shape[0] // max(left.size, 1))
        for start in range(0, len(rows), step):
            i, j = rows[start : start + step], columns[start : start + step]
            exponents[i, j] = -self.gamma * row_squares(take_rows(left, i) - take_rows(right, j))

    def diagonal(self, points: Matrix) -> Floats:
        return np.ones(points.shape[0])

    def centre(self, points: Matrix) -> Floats | None:
        return find_centre(points)

    def span(self, points: Matrix) -> Matrix:
        first, position = distinct_rows(points)
        return Picks(np.ones(len(position)), position, len(first)).sparse()


@dataclass(frozen=True, eq=False)
class Precomputed(Kernel):
    """X is the Gram matrix; to predict, pass the kernel between new and training rows."""

    def values(self, left: Matrix, right: Matrix) -> Floats:
        raise InputError("a precomputed kernel has no values beyond the matrix that you supply")


@dataclass(frozen=True, eq=False)
class CallableKernel(Kernel):
    """A user's ``k(A, B) -> matrix``."""

    function: Callable[[Any, Any], Any]

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def values(self, left: Matrix, right: Matrix) -> Floats:
        result = self.function(left.copy(), right.copy())
        values = as_finite(dense(result) if hasattr(result, "toarray") else result, "kernel(A, B)")
        if values.shape != (shape := (left.shape[0], right.shape[0])):
            raise InputError(f"kernel(A, B) must have shape {shape}, but has shape {values.shape}")
        return values


KernelLike: TypeAlias = Kernel | Callable[[Any, Any], Any] | None


def as_kernel(kernel: KernelLike) -> Kernel:
    """A kernel, a callable or None (linear) as a ``Kernel``."""
    if kernel is None:
        return Linear()
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel) and not isinstance(kernel, type):
        return CallableKernel(kernel)
    indefinite = "the sigmoid kernel is indefinite, so no answer could be proved; "
    raise InputError(
        (indefinite if isinstance(kernel, str) and kernel == "sigmoid" else "")
        + "kernel must be Linear(), Polynomial(...), RBF(...), Precomputed() or a callable "
        f"k(A, B), not {kernel!r}"
    )
