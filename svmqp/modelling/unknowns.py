"""The unknowns that a model is written in."""

from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels.definitions import Kernel, KernelLike, as_kernel
from svmqp.modelling.expressions import Expression, Syntax, Weights
from svmqp.modelling.leaves import FunctionSpace, Points, Unknown, Values
from svmqp.numerics.validation import as_choice, as_count

INTERCEPTS = ("free", "penalized", "none")


class Function:
    """An unknown function ``f(x) = ⟨w, φ(x)⟩ + b`` in a kernel's space.

    Args:
        kernel: ``Linear()`` by default; another kernel, or a callable ``k(A, B)``.
        intercept: ``"free"``, ``"penalized"`` (b² joins ``squared_norm(f)``) or ``"none"``.
        name: What printed problems and QP blocks call it.
    """

    def __init__(
        self, kernel: KernelLike = None, intercept: str = "free", *, name: str | None = None
    ) -> None:
        intercept = as_choice(intercept, "intercept", INTERCEPTS)
        self.space = FunctionSpace(as_kernel(kernel), intercept, name, self)

    @property
    def kernel(self) -> Kernel:
        """The kernel."""
        return self.space.kernel

    def __call__(self, X: Any) -> Expression:
        """The function's values at the rows of ``X``, which is copied."""
        space, points = self.space, Points.of(X)
        if space.weights.size is None:
            space.weights.size, space.columns = points.matrix.shape[1], points.columns
        points = points.aligned(space.weights.size, space.columns)
        return Expression.of_leaf(Values(space, points), len(points))

    @property
    def b(self) -> Expression:
        """The intercept, which is 0 if the function has none."""
        if self.space.intercept == "none":
            return Expression({}, np.zeros(1), True, Syntax("leaf", (self.space.bias,)))
        return Expression.of_leaf(self.space.bias, 1, scalar=True)

    @property
    def w(self) -> Expression:
        """The weights of a linear function."""
        if not self.space.is_linear:
            raise InputError(f"f.w exists only for a linear kernel, and this one is {self.kernel}")
        return Weights(self.space.weights)

    def __repr__(self) -> str:
        return f"Function({self.kernel}, intercept={self.space.intercept!r})"


class Variable(Expression):
    """``n`` unknown numbers, or one scalar if ``n`` is left out."""

    def __init__(self, n: int | None = None, *, name: str | None = None) -> None:
        size = 1 if n is None else as_count(n, "the length of a Variable")
        self.leaf = Unknown(size, name)
        whole = Expression.of_leaf(self.leaf, size, scalar=n is None)
        super().__init__(whole.parts, whole.constant, whole.is_scalar, whole.syntax)
