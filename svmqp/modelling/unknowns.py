"""The unknowns that a model is written in."""

from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels.definitions import Kernel, KernelLike, as_kernel
from svmqp.modelling.expressions import Expression, Operation
from svmqp.modelling.leaves import FunctionSpace, Points, Unknown, Values
from svmqp.numerics.arrays import Floats, dot, times
from svmqp.numerics.limits import require_memory
from svmqp.numerics.validation import as_choice, as_count

INTERCEPTS = ("free", "penalized", "none")


class Function:
    """An unknown function ``f(x) = ⟨w, φ(x)⟩ + b`` in a kernel's space.

    Args:
        kernel: ``Linear()`` by default; another kernel, or a callable ``k(A, B)``.
        intercept: ``"free"``, ``"penalized"`` (b² joins ``squared_norm(f)``) or ``"none"``.
        name: What printed problems and QP blocks call it.

    >>> f = Function()
    >>> f([[1, 2], [3, 4], [5, 6]]).shape, f.w.shape, f.b.shape
    ((3,), (2,), ())
    """

    def __init__(
        self, kernel: KernelLike = None, intercept: str = "free", *, name: str | None = None
    ) -> None:
        intercept = as_choice(intercept, "intercept", INTERCEPTS)
        self.space = FunctionSpace(as_kernel(kernel), intercept, _as_name(name), self)

    @property
    def kernel(self) -> Kernel:
        """The kernel."""
        return self.space.kernel

    def __call__(self, X: Any) -> Expression:
        """The function's values at the rows of ``X``, which is copied."""
        if isinstance(X, Expression):
            raise InputError("a function is applied to data, not to an expression in the unknowns")
        return Operation("leaf", Values(self.space, self.space.accepted(Points.of(X))))

    @property
    def b(self) -> Expression:
        """The intercept, which is 0 if the function has none."""
        if self.space.intercept == "none":
            return Operation("constant", np.float64(0))
        return Operation("leaf", self.space.bias)

    @property
    def w(self) -> Expression:
        """The weights of a linear function."""
        if not self.space.is_linear:
            raise InputError(f"f.w exists only for a linear kernel, and this one is {self.kernel}")
        return Operation("leaf", self.space.weights)

    def __repr__(self) -> str:
        return f"Function({self.kernel}, intercept={self.space.intercept!r})"


class MovedBall(Function):
    """A linear SVDD's function in the user's coordinates, with unknowns measured from ``origin``.

    Both describe one ball: ``2 f(x) − ‖x‖² = 2 moved(x − origin) − ‖x − origin‖²``.
    """

    def __init__(self, moved: Function, origin: Floats) -> None:
        self.space, self._moved, self._origin = moved.space, moved, origin
        self._drop = 0.5 * dot(origin, origin)
        self.space.handle = self

    def __call__(self, X: Any) -> Expression:
        points = self.space.accepted(Points.of(X))
        tilt = times(points.matrix, self._origin) - self._drop
        return self._moved(points.seen_from(self._origin)) + tilt

    @property
    def b(self) -> Expression:
        return self._moved.b - self._moved.w @ self._origin - self._drop

    @property
    def w(self) -> Expression:
        return self._moved.w + self._origin


class Variable(Expression):
    """``n`` unknown numbers, or one scalar if ``n`` is left out.

    ``name`` is what printed problems and QP blocks call it.
    """

    def __init__(self, n: int | None = None, *, name: str | None = None) -> None:
        size = 1 if n is None else as_count(n, "the length of a Variable")
        require_memory(16 * size, f"a Variable of length {size:,}")
        super().__init__("leaf", Unknown(size, _as_name(name), is_scalar=n is None))


def _as_name(name: Any) -> str | None:
    if name is not None and not isinstance(name, str):
        raise InputError(f"name must be text, not {name!r}")
    return name
