"""The ready-made kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels.base import Kernel
from svmqp.kernels.matern import LARGEST_NU, matern
from svmqp.kernels.profiles import DistanceKernel, InnerProductKernel
from svmqp.kernels.tracing import whole_power
from svmqp.numerics.arrays import Floats, Matrix, dense
from svmqp.numerics.factors import low_rank_factor
from svmqp.numerics.validation import as_count, as_finite, as_number

__all__ = [
    "RBF",
    "CallableKernel",
    "ChiSquared",
    "Kernel",
    "KernelLike",
    "Laplacian",
    "Linear",
    "Matern",
    "Polynomial",
    "Precomputed",
    "as_kernel",
]


@dataclass(frozen=True, eq=False)
class Linear(InnerProductKernel):
    """``k(x, z) = x·z``."""

    trusted = is_linear = True

    def profile(self, product: Any) -> Any:
        return product


@dataclass(frozen=True, eq=False)
class Polynomial(InnerProductKernel):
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

    def profile(self, product: Any) -> Any:
        return whole_power(product * self.gamma + self.coef0, self.degree)

    def span(self, points: Matrix) -> Matrix:
        # The numerical rank of the Gram matrix can fall far short of what the kernel can express.
        some, has_constant = dense(points), self.coef0 > 0
        some = some - has_constant * some.mean(axis=0)
        reach = np.abs(some).max(axis=0)
        some /= np.where(reach > 0, reach, 1.0)
        return low_rank_factor(Polynomial(self.degree, 1.0, float(has_constant)).values(some, some))


@dataclass(frozen=True, eq=False)
class _Exponential(DistanceKernel):
    """``exp(-gamma * distance)``, with one ``gamma`` or one for each feature."""

    gamma: Any = 1.0
    trusted = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", _number_or_one_a_feature(self.gamma, "gamma"))

    def feature_weights(self) -> tuple[float, ...] | None:
        return self.gamma if isinstance(self.gamma, tuple) else None

    def profile(self, distance: Any) -> Any:
        distance *= -1.0 if isinstance(self.gamma, tuple) else -self.gamma
        return np.exp(distance, out=distance)


class RBF(_Exponential):
    """``k(x, z) = exp(-gamma ‖x − z‖²)``. Give ``gamma``, or ``sigma`` for γ = 1/(2σ²).

    Either may have one value for each feature.
    """

    def __init__(self, gamma: Any = None, *, sigma: Any = None) -> None:
        if (gamma is None) == (sigma is None):
            raise InputError("RBF needs exactly one of gamma and sigma")
        if sigma is not None:
            sigma = np.asarray(_number_or_one_a_feature(sigma, "sigma", zeros=False))
            with np.errstate(over="ignore"):
                gamma = 0.5 / sigma / sigma
        object.__setattr__(self, "gamma", _number_or_one_a_feature(gamma, "gamma"))


class Laplacian(_Exponential):
    """``k(x, z) = exp(-gamma ‖x − z‖₁)``. ``gamma`` may have one value for each feature."""

    metric = "cityblock"


class ChiSquared(_Exponential):
    """``k(x, z) = exp(-gamma Σ (xᵢ − zᵢ)² / (xᵢ + zᵢ))``, for features that are not negative."""

    metric = "chi2"


@dataclass(frozen=True, eq=False)
class Matern(DistanceKernel):
    """The Matérn kernel of ``‖x − z‖ / length_scale``, which has smoothness ``nu``.

    It is compiled for ν = 0.5, 1.5, 2.5, … and for ν = ∞, the RBF kernel. ``length_scale`` may have
    one value for each feature.
    """

    length_scale: Any = 1.0
    nu: float = 1.5
    trusted = True

    def __post_init__(self) -> None:
        scale = _number_or_one_a_feature(self.length_scale, "length_scale", zeros=False)
        object.__setattr__(self, "length_scale", scale)
        object.__setattr__(self, "nu", as_number(self.nu, "nu", "(0, inf]"))
        if LARGEST_NU < self.nu < math.inf:
            raise InputError(f"nu must be at most {LARGEST_NU:g}, or inf, not {self.nu:g}")

    def feature_weights(self) -> tuple[float, ...] | None:
        is_shared = not isinstance(self.length_scale, tuple)
        return None if is_shared else tuple(1 / length / length for length in self.length_scale)

    def profile(self, distance: Any) -> Any:
        nu, length = self.nu, 1.0 if isinstance(self.length_scale, tuple) else self.length_scale
        if nu == math.inf:
            return np.exp(distance * (-0.5 / length / length))
        return matern(nu, np.sqrt(distance) * (math.sqrt(2 * nu) / length))


def _number_or_one_a_feature(value: Any, name: str, *, zeros: bool = True) -> Any:
    """A positive float, or a tuple of them. With ``zeros``, a feature may be switched off."""
    if isinstance(value, str) or not np.iterable(value):
        return as_number(value, name, "(0, inf)")
    values = as_finite(value, name)
    if values.ndim != 1 or not values.size:
        raise InputError(f"{name} must be a number or one for each feature, not {value!r}")
    if values.min() < 0 or (values.max() if zeros else values.min()) == 0:
        raise InputError(f"{name} must be positive, but contains {values.min():g}")
    return tuple(values.tolist())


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
        + "kernel must be Linear(), Polynomial(...), RBF(...), another Kernel, Precomputed() or "
        f"a callable k(A, B), not {kernel!r}"
    )
