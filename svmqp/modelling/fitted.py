"""Functions once they are known, and what their values mean to a user."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels.definitions import Kernel, Precomputed
from svmqp.kernels.expansion import Expansion, HasExpansion
from svmqp.modelling.blockwise import blockwise
from svmqp.modelling.leaves import Points
from svmqp.numerics.arrays import Floats, Matrix, dot
from svmqp.numerics.points import centred


@dataclass(frozen=True, eq=False)
class FittedFunction(HasExpansion):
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
        if self.centre is None or not self.kernel.is_linear:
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
        values: Floats = self.expansion.read(matrix, lambda some: self.expansion.values(some).T)
        return values if self.coefficients.ndim > 1 else values[:, 0]

    @cached_property
    def expansion(self) -> Expansion:
        """The function, made ready to be evaluated."""
        coefficients, intercepts = np.atleast_2d(self.coefficients.T), np.atleast_1d(self.intercept)
        return Expansion(self.kernel, coefficients, intercepts, self.points, centre=self.centre)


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
        is_moved = self.output == "sphere" and self.function.kernel.is_linear
        return self.function.centre if is_moved else None

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """The decision value of each row. Where its sign is read, rounding error is 0."""
        function = self.function
        if self.output == "sphere" and isinstance(function.kernel, Precomputed):
            raise InputError(
                "SVDD needs k(x, x) for each new row, which a precomputed kernel does not give; "
                "pass the kernel as a callable"
            )
        if self.output in ("none", "values"):
            return function.values(function.checked(X))
        values: Floats = function.expansion.read(function.checked(X), self._decisions)
        return values

    @blockwise
    def predict(self, X: Any) -> Any:
        """A label, a value, or +1 for an inlier and −1 for an outlier, for each row."""
        if self.output == "none":
            raise InputError("a hand-written problem has no labels; use decision_function(X)")
        decision = self.decision_function(X)
        if self.output == "classes":
            return self.classes[(decision > 0).astype(np.intp)]
        # Support vectors lie on the boundary, and are inliers.
        return decision if self.output == "values" else np.where(decision >= 0, 1, -1)

    def _decisions(self, matrix: Matrix) -> Any:
        function = self.function
        if self.output != "sphere":
            return function.expansion.decisions(matrix)[0]
        own = function.kernel.diagonal(centred(matrix, function.centre))
        return 2 * function.expansion.decisions(matrix, 0.5 * own)[0]
