"""The unknowns that a model is written in."""

import math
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
        outputs: With k, it is k functions of one kernel, and ``f(X)`` has a column for each.
        name: What printed problems and QP blocks call it.

    >>> f = Function()
    >>> f([[1, 2], [3, 4], [5, 6]]).shape, f.w.shape, f.b.shape
    ((3,), (2,), ())
    >>> f = Function(outputs=4)
    >>> f([[1, 2], [3, 4], [5, 6]]).shape, f.w.shape, f.b.shape
    ((3, 4), (2, 4), (4,))
    """

    def __init__(
        self,
        kernel: KernelLike = None,
        intercept: str = "free",
        outputs: int | None = None,
        *,
        name: str | None = None,
    ) -> None:
        intercept = as_choice(intercept, "intercept", INTERCEPTS)
        outputs = None if outputs is None else as_count(outputs, "outputs")
        self.space = FunctionSpace(as_kernel(kernel), intercept, _as_name(name), self, outputs)

    @property
    def kernel(self) -> Kernel:
        """The kernel."""
        return self.space.kernel

    def __call__(self, X: Any) -> Expression:
        """The function's values at the rows of ``X``, which is copied."""
        if isinstance(X, Expression):
            raise InputError("a function is applied to data, not to an expression in the unknowns")
        values = Values(self.space, self.space.accepted(Points.of(X)))
        require_memory(16 * values.size, f"f(X), of shape {values.shape},")
        return Operation("leaf", values)

    @property
    def b(self) -> Expression:
        """The intercept, which is 0 if the function has none."""
        if self.space.intercept == "none":
            return Operation("constant", np.zeros(self.space.bias.shape))
        return Operation("leaf", self.space.bias)

    @property
    def w(self) -> Expression:
        """The weights of a linear function."""
        if not self.space.is_linear:
            raise InputError(f"f.w exists only for a linear kernel, and this one is {self.kernel}")
        return Operation("leaf", self.space.weights)

    def __repr__(self) -> str:
        outputs = "" if self.space.outputs is None else f", outputs={self.space.outputs}"
        return f"Function({self.kernel}, intercept={self.space.intercept!r}{outputs})"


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
    """``n`` unknown numbers, a matrix of them if ``n`` is ``(rows, columns)``, or one scalar.

    ``name`` is what printed problems and QP blocks call it.
    """

    def __init__(self, n: int | tuple[int, ...] | None = None, *, name: str | None = None) -> None:
        lengths = () if n is None else n if isinstance(n, tuple | list) else (n,)
        shape = tuple(as_count(length, "the length of a Variable") for length in lengths)
        if len(shape) > 2:
            raise InputError(f"a Variable is a scalar, a vector or a matrix, not of shape {shape}")
        size, columns = math.prod(shape), shape[1] if len(shape) == 2 else None
        require_memory(16 * size, f"a Variable of length {size:,}")
        super().__init__("leaf", Unknown(size, _as_name(name), None, not shape, columns))


def _as_name(name: Any) -> str | None:
    if name is not None and not isinstance(name, str):
        raise InputError(f"name must be text, not {name!r}")
    return name
