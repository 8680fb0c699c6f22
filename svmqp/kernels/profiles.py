"""Kernels that are a scalar function, their profile, of an inner product or of a distance."""

from abc import abstractmethod
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels.base import FormulaKernel, Kernel, Names, forget_inherited
from svmqp.kernels.formulas import Argument, Formula
from svmqp.kernels.measures import DISTANCES, INNER_PRODUCT, Distance
from svmqp.kernels.tracing import Trace, trace
from svmqp.numerics.arrays import Floats, Matrix, scale_columns
from svmqp.numerics.maps import Picks
from svmqp.numerics.points import distinct_rows
from svmqp.numerics.validation import as_choice

_NEVER_NEGATIVE = {"argument", "constant", "add", "multiply", "exp"}
_SMOOTH = _NEVER_NEGATIVE | {"subtract", "negative", "divide", "sqrt", "log"}
_GRID = np.append(0.0, np.geomspace(1e-20, 1e20, 161))


class InnerProductKernel(FormulaKernel):
    """``k(x, z) = profile(x·z)``. A subclass defines ``profile``, and gets compiled products."""

    @abstractmethod
    def profile(self, product: Any) -> Any:
        """The kernel for an array of inner products, in NumPy's elementwise operations."""

    @property
    def trusted(self) -> bool:
        """Sums, products and exponentials of kernels and positive numbers are kernels."""
        traced = trace(self.profile, 1)
        if traced is None or min(traced.constants, default=0) < 0:
            return False
        return all(operation in _NEVER_NEGATIVE for operation, _ in traced.steps)

    def _formula(self) -> Formula:
        return Formula((Argument(INNER_PRODUCT),), self.profile)

    def __init_subclass__(cls) -> None:
        forget_inherited(cls, ("is_linear", "trusted", "span"), "profile", InnerProductKernel)
        super().__init_subclass__()


class DistanceKernel(FormulaKernel):
    """``k(x, z) = profile(distance(x, z))``. A subclass defines ``profile``, and gets compiled.

    >>> class Cauchy(DistanceKernel):
    ...     def profile(self, distance):
    ...         return 1 / (1 + distance)
    >>> Cauchy()([[0, 0]], [[1, 2]]).round(3).tolist()
    [[0.167]]
    """

    metric: ClassVar[str] = "sqeuclidean"
    """The distance: ``"sqeuclidean"``, ``"cityblock"`` or ``"chi2"``."""

    @abstractmethod
    def profile(self, distance: Any) -> Any:
        """The kernel for an array of distances, in NumPy's elementwise operations."""

    def feature_weights(self) -> tuple[float, ...] | None:
        """A factor for each feature's share of the distance, or None."""
        return None

    @property
    def trusted(self) -> bool:
        """A completely monotone profile gives a kernel on any data (Schoenberg, 1938)."""
        traced = trace(self.profile, 1)
        return traced is not None and _is_completely_monotone(traced)

    def for_data(self, points: Matrix, names: Names = None) -> Kernel:
        self._measure.check(points)
        if (weights := self.feature_weights()) is not None and len(weights) != points.shape[1]:
            raise InputError(
                f"{type(self).__name__} has a value for each of {len(weights)} features, "
                f"but X has {points.shape[1]}"
            )
        return self

    def centre(self, points: Matrix) -> Floats | None:
        return self._measure.centre(points)

    def span(self, points: Matrix) -> Matrix:
        # Any values at distinct points, though the Gram matrix's numerical rank is far less.
        if (weights := self.feature_weights()) is not None:
            points = scale_columns(points, np.sign(weights))
        first, position = distinct_rows(points)
        return Picks(np.ones(len(position)), position, len(first)).sparse()

    @property
    def _measure(self) -> Distance:
        return DISTANCES[as_choice(self.metric, "metric", DISTANCES)]

    def _formula(self) -> Formula:
        weights = self.feature_weights()
        argument = Argument(self._measure, None, None if weights is None else tuple(weights))
        return Formula((argument,), self._floored)

    def _floored(self, distance: Any) -> Any:
        values = self.profile(distance)
        # As in compiled code, this keeps slow subnormal numbers out of later products.
        return values + 1e-130 if isinstance(values, np.ndarray) else values

    def __init_subclass__(cls) -> None:
        forget_inherited(cls, ("trusted",), "profile", DistanceKernel)
        super().__init_subclass__()


@lru_cache(maxsize=64)
def _is_completely_monotone(profile: Trace) -> bool:
    """By Bernstein and Widder, such an f decreases and has a semidefinite matrix ``f(sᵢ + sⱼ)``."""
    if any(operation not in _SMOOTH for operation, _ in profile.steps):
        return False
    with np.errstate(all="ignore"):
        hankel = profile.evaluate(np, [_GRID[:, None] + _GRID], profile.constants)
    if np.ndim(hankel) != 2 or not np.isfinite(hankel).all():
        return False
    values, slack = hankel[0], 1e-13 * len(_GRID) * hankel[0, 0]
    is_within_grid = values[1] > 0.999 * values[0] > values[-1] >= 0
    is_decreasing = np.diff(values).max() <= slack
    return bool(is_within_grid and is_decreasing and np.linalg.eigvalsh(hankel)[0] >= -slack)
