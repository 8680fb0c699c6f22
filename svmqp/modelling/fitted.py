"""Functions once they are known, and what their values mean to a user."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels.definitions import Kernel, Linear, Precomputed
from svmqp.kernels.products import KernelProducts
from svmqp.modelling.leaves import Points
from svmqp.numerics.arrays import Floats, Matrix, dot, times
from svmqp.numerics.points import centred

_PREDICTION_ROWS = 1 << 16


@dataclass(frozen=True, eq=False)
class FittedFunction:
    """``Σⱼ coefficientsⱼ k(x − centre, pointsⱼ − centre) + intercept``.

    A linear function keeps no points, and its coefficients are its weights. A precomputed kernel
    keeps none either, and has a coefficient for each training row. With several outputs, the
    coefficients and the values have a column for each, and the intercept an entry.
    """

    kernel: Kernel
    coefficients: Floats
    intercept: Any
    points: Matrix | None = None
    centre: Floats | None = None
    columns: tuple[Any, ...] | None = None

    @property
    def width(self) -> int:
        """The number of columns that it takes."""
        return len(self.coefficients) if self.points is None else int(self.points.shape[1])

    @property
    def b(self) -> Any:
        """The intercept in the user's coordinates."""
        if self.centre is None or not isinstance(self.kernel, Linear):
            return self.intercept
        if self.coefficients.ndim > 1:
            return self.intercept - self.centre @ self.coefficients
        return self.intercept - dot(self.coefficients, self.centre)

    def scaled(self, factor: float) -> "FittedFunction":
        """The function times a number."""
        return replace(
            self, coefficients=factor * self.coefficients, intercept=factor * self.intercept
        )

    def checked(self, X: Any) -> Matrix:
        """New data as a matrix with the columns of the training data."""
        return Points.of(X, copy=False).aligned(self.width, self.columns).matrix

    def values(self, matrix: Matrix) -> Floats:
        """The function at each row of a checked matrix, in bounded memory."""
        support = None if self.points is None else centred(self.points, self.centre)
        values = np.full((matrix.shape[0], *np.shape(self.intercept)), self.intercept)
        for start in range(0, len(values) if len(self.coefficients) else 0, _PREDICTION_ROWS):
            rows = slice(start, start + _PREDICTION_ROWS)
            some = centred(matrix[rows] if len(values) > _PREDICTION_ROWS else matrix, self.centre)
            if support is None and self.coefficients.ndim > 1:
                values[rows] += some @ self.coefficients
            elif support is None:
                values[rows] += times(some, self.coefficients)
            else:
                everything = np.arange(some.shape[0]), np.arange(support.shape[0])
                products = KernelProducts(self.kernel, some, support)
                values[rows] += products.times(*everything, self.coefficients)
        return values


Output = Literal["none", "classes", "values", "inliers", "sphere"]


@dataclass(frozen=True, eq=False)
class Predictor:
    """All that prediction needs: one function, and how to read it.

    Attributes:
        output: ``"classes"`` reads the sign as one of two ``classes``, ``"values"`` the value
            itself, and ``"inliers"`` the sign as +1 or −1. ``"sphere"`` is ``"inliers"`` for
            ``2 f(x) − k(x, x)``. A hand-written model has ``"none"``.
    """

    function: FittedFunction
    output: Output = "none"
    classes: Any = None

    @property
    def w(self) -> Floats:
        """The weights of a linear function in the user's coordinates; a ball's centre."""
        origin = self._ball_origin
        return self.function.coefficients + (0.0 if origin is None else origin)

    @property
    def b(self) -> Any:
        """The intercept in the user's coordinates."""
        origin = self._ball_origin
        return self.function.b - (0.0 if origin is None else 0.5 * dot(origin, origin))

    @property
    def _ball_origin(self) -> Floats | None:
        is_moved = self.output == "sphere" and isinstance(self.function.kernel, Linear)
        return self.function.centre if is_moved else None

    def decision_function(self, X: Any) -> Floats:
        """The decision value of each row."""
        return self._decide(X)[0]

    def predict(self, X: Any) -> Any:
        """A label, a value, or +1 for an inlier and −1 for an outlier, for each row."""
        if self.output == "none":
            raise InputError("a hand-written problem has no labels; use decision_function(X)")
        decision, size = self._decide(X)
        if self.output == "classes":
            return self.classes[(decision > 0).astype(np.intp)]
        # Support vectors lie on the boundary, up to rounding, and are inliers.
        return decision if self.output == "values" else np.where(decision >= -1e-9 * size, 1, -1)

    def _decide(self, X: Any) -> tuple[Floats, Floats | float]:
        function = self.function
        if self.output == "sphere" and isinstance(function.kernel, Precomputed):
            raise InputError(
                "SVDD needs k(x, x) for each new row, which a precomputed kernel does not give; "
                "pass the kernel as a callable"
            )
        values = function.values(matrix := function.checked(X))
        if self.output != "sphere":
            return values, abs(function.intercept)
        own = function.kernel.diagonal(centred(matrix, function.centre))
        return 2 * values - own, own + abs(function.intercept)
