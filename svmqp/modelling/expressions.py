"""Affine expressions and the constraints between them, as users write them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from svmqp.errors import InputError
from svmqp.modelling.affine import Affine
from svmqp.modelling.leaves import Leaf, Unknown
from svmqp.modelling.operands import (
    Symbolic,
    as_axes,
    as_constant,
    as_factor,
    as_index,
    refuse_loss_in_constraint,
)
from svmqp.modelling.operations import OPERATIONS
from svmqp.modelling.syntax import Syntax, recorded
from svmqp.numerics.arrays import Floats
from svmqp.numerics.maps import LinearMap

Axis = int | tuple[int, ...] | None


class Expression(Symbolic):
    """A scalar, vector or matrix that is affine in the unknowns.

    Combine expressions with ``+ - * / @``, indexing, ``sum`` and ``mean``, and compare them with
    ``<=``, ``>=`` or ``==`` to make constraints. Shapes broadcast as in NumPy.

    >>> import svmqp as sq
    >>> v = sq.Variable(3)
    >>> ([1, 2, 3] * v - 1)[1:].shape
    (2,)
    """

    unknown: Unknown | None = None
    """The unknown that this is the whole of, as a ``Variable`` and ``f.w`` are."""

    # An operation is worked out at once, unless it holds an f.w that has not met any data yet.
    _affine: Affine | None = None
    _syntax: Syntax | None = None
    _unsized: frozenset[Unknown] = frozenset()

    def __init__(self, operator: str, *operands: Any) -> None:
        self._operator, self._operands = operator, operands
        for operand in operands:
            if isinstance(operand, Unknown):
                self.unknown = operand
                if operand.size is None:
                    self._unsized = frozenset([operand])
            elif isinstance(operand, Expression) and operand._affine is None:
                self._unsized |= operand._unsized
        if not self._unsized:
            self._work_out()
        elif not self.is_waiting:
            self._catch_up()

    def _work_out(self) -> None:
        values, trees = list(self._operands), list(self._operands)
        for at, operand in enumerate(self._operands):
            if isinstance(operand, Expression):
                values[at], trees[at] = operand._affine, operand._syntax
        affine = OPERATIONS[self._operator](*values)
        self._syntax = recorded(self._operator, trees, affine.shape)
        self._affine, self._operands = affine, ()

    def _catch_up(self) -> Affine:
        waiting = [self]  # A stack, since a long sum is nested deeper than recursion allows.
        while self._affine is None:
            operands = waiting[-1]._operands
            if earlier := [e for e in operands if isinstance(e, Expression) and e._affine is None]:
                waiting.append(earlier[0])
            else:
                waiting.pop()._work_out()
        return self._affine

    @property
    def is_waiting(self) -> bool:
        """Whether its size depends on an ``f.w`` whose function has not met any data yet."""
        return self._affine is None and any(weights.size is None for weights in self._unsized)

    @property
    def affine(self) -> Affine:
        """Its linear maps and constant."""
        return self._affine or self._catch_up()

    @property
    def syntax(self) -> Syntax | None:
        """How it was written; None if that is too long to read."""
        self._catch_up()
        return self._syntax

    @property
    def parts(self) -> Mapping[Leaf, LinearMap]:
        """The linear map of each leaf."""
        return self.affine.parts

    @property
    def constant(self) -> Floats:
        """Its entries where every unknown is zero."""
        return self.affine.constant

    @property
    def is_scalar(self) -> bool:
        """Whether it is one number, and not an array."""
        return self.affine.is_scalar

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.affine.constant)

    @property
    def shape(self) -> tuple[int, ...]:
        """``()`` for a scalar, ``(size,)`` for a vector, and ``(rows, columns)`` for a matrix."""
        return self.affine.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def T(self) -> "Expression":
        """The transpose."""
        return Operation("transpose", self)

    def reshape(self, *shape: Any) -> "Expression":
        """The same entries, in row-major order, in another shape."""
        return Operation("reshape", self, shape[0] if len(shape) == 1 else shape)

    def ravel(self) -> "Expression":
        """The entries as a vector, in row-major order."""
        return self.reshape(-1)

    def sum(self, axis: Axis = None, *, keepdims: bool = False) -> "Expression":
        """The sum of the entries, or the sums along an axis."""
        return self._reduced("sum", axis, keepdims)

    def mean(self, axis: Axis = None, *, keepdims: bool = False) -> "Expression":
        """The mean of the entries, or the means along an axis."""
        return self._reduced("mean", axis, keepdims)

    def _reduced(self, operator: str, axis: Axis, keepdims: bool) -> "Expression":
        if axis is None and not keepdims:
            return Operation(operator, self)
        axis = tuple(range(self.ndim)) if axis is None else axis
        return Operation(operator, self, axis, bool(keepdims))

    def __add__(self, other: Any) -> "Expression":
        return _additive("+", self, other)

    def __radd__(self, other: Any) -> "Expression":
        return _additive("+", other, self)

    def __sub__(self, other: Any) -> "Expression":
        return _additive("-", self, other)

    def __rsub__(self, other: Any) -> "Expression":
        return _additive("-", other, self)

    def __neg__(self) -> "Expression":
        return Operation("negative", self)

    def __pos__(self) -> "Expression":
        return self

    def __mul__(self, other: Any) -> "Expression":
        return Operation("*", as_constant(other), self)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> "Expression":
        if isinstance(other, Symbolic):
            self.__rtruediv__(other)
        if not (divisor := as_constant(other)).all():
            raise InputError("an expression is divided by zero")
        return Operation("/", self, divisor)

    def __matmul__(self, other: Any) -> "Expression":
        matrix = as_factor(other)
        if self.unknown is not None and self.unknown.columns is None:
            self._assume_features(matrix.shape[0])
        return Operation("right @", self, matrix)

    def __rmatmul__(self, other: Any) -> "Expression":
        matrix = as_factor(other)
        self._assume_features(matrix.shape[-1])
        return Operation("@", matrix, self)

    def _assume_features(self, count: int) -> None:
        """A product with ``f.w`` fixes the number of features, if no data has yet."""
        if self.unknown is not None and self.unknown.size is None:
            self.unknown.size = count * (self.unknown.columns or 1)

    def __getitem__(self, key: Any) -> "Expression":
        return Operation("index", self, as_index(key))

    def __iter__(self) -> Iterator["Expression"]:
        return (self[at] for at in range(self.shape[0] if self.shape else 1))

    def __le__(self, other: Any) -> "Constraint":
        return Constraint.between(self, "<=", other)

    def __ge__(self, other: Any) -> "Constraint":
        return Constraint.between(self, ">=", other)

    def __eq__(self, other: Any) -> "Constraint":  # type: ignore[override]
        return Constraint.between(self, "==", other)

    __hash__ = object.__hash__

    def __lt__(self, other: Any) -> NoReturn:
        raise InputError("a constraint is written with <=, >= or ==, not with <, > or !=")

    __gt__ = __ne__ = __lt__

    def __rtruediv__(self, other: Any) -> NoReturn:
        raise InputError("dividing by an unknown is not convex")

    def __pow__(self, other: Any) -> NoReturn:
        raise InputError("a power is a product of unknowns; for a sum of squares use squared(...)")

    def max(self, *_: Any, **__: Any) -> NoReturn:
        """Refused, since a maximum is not affine."""
        raise InputError("for a sum of maxima in the objective use row_max(...)")

    def __abs__(self) -> NoReturn:
        raise InputError("for a sum of absolute values in the objective use absolute(...)")

    def __bool__(self) -> NoReturn:
        raise InputError("an expression has no truth value; it is unknown until it is solved")

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        # An opaque scalar, which is what makes ``sparse @ expression`` defer to us.
        box = np.empty((), dtype=object)
        box[()] = self
        return box

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        # Left alone, NumPy would treat the expression as that scalar, and silently go wrong.
        return _NUMPY[function](*args, **kwargs) if function in _NUMPY else NotImplemented

    def __repr__(self) -> str:
        return f"<affine expression of shape {'unknown' if self.is_waiting else self.shape}>"


class Operation(Expression):
    """Any expression but a ``Variable``.

    The two are siblings because Python turns ``a == b`` round when b's class derives from a's,
    which would change the sign of the multiplier.
    """


def _diff(expression: Expression, n: int = 1, axis: int = -1) -> Expression:
    before = (slice(None),) * as_axes(axis, expression.shape)[0] if axis != -1 else (...,)
    for _ in range(n):
        expression = expression[*before, 1:] - expression[*before, :-1]
    return expression


_NUMPY: Mapping[Any, Callable[..., Any]] = {
    np.sum: Expression.sum,
    np.mean: Expression.mean,
    np.max: Expression.max,
    np.diff: _diff,
    np.ravel: Expression.ravel,
    np.reshape: Expression.reshape,
    np.transpose: lambda expression: expression.T,
    np.dot: lambda a, b: a @ b if isinstance(a, Expression) else b.__rmatmul__(a),
    np.shape: lambda expression: expression.shape,
    np.ndim: lambda expression: expression.ndim,
}


@dataclass(frozen=True, eq=False, repr=False)
class Constraint:
    """``left <= right``, ``left >= right`` or ``left == right``, entry by entry."""

    left: Expression
    relation: str
    right: Expression | Floats
    excess: Expression
    """What must be at least zero, or exactly zero for an equality."""

    @classmethod
    def between(cls, left: Expression, relation: str, right: Any) -> "Constraint":
        """The constraint that a comparison stands for."""
        if _is_term(right):
            refuse_loss_in_constraint()
        right = right if isinstance(right, Expression) else as_constant(right)
        larger, smaller = (left, right) if relation == ">=" else (right, left)
        return cls(left, relation, right, Operation("-", larger, smaller))

    def __bool__(self) -> NoReturn:
        raise InputError(
            "a constraint has no truth value; write a chained comparison such as 0 <= e <= 1 "
            "as two constraints, [0 <= e, e <= 1]"
        )

    def __repr__(self) -> str:
        shape = "unknown" if self.excess.is_waiting else self.excess.shape
        return f"<constraint {self.relation} of shape {shape}>"


def _is_term(value: Any) -> bool:
    return isinstance(value, Symbolic) and not isinstance(value, Expression)


def _additive(operator: str, left: Any, right: Any) -> Expression:
    if _is_term(right):  # The sum is an objective, which the term's own operator makes.
        return NotImplemented  # type: ignore[no-any-return]
    left = left if isinstance(left, Expression) else as_constant(left)
    right = right if isinstance(right, Expression) else as_constant(right)
    return Operation(operator, left, right)
