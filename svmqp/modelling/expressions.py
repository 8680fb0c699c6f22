"""Affine expressions and the constraints between them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError
from svmqp.modelling.leaves import Leaf, Unknown
from svmqp.numerics.arrays import Floats, Indices, times
from svmqp.numerics.maps import Combinations, LinearMap, Picks
from svmqp.numerics.validation import as_finite, as_matrix

_DEEPEST_SYNTAX = 24
_Operator = TypeVar("_Operator", bound=Callable[..., Any])


class Syntax(NamedTuple):
    """How an expression was written, kept for printing.

    ``operator`` is one of ``+ - * / @ neg index sum mean`` over ``Syntax`` and arrays, ``leaf``
    over one leaf, or ``...`` where the expression is too deep to be worth showing.
    """

    operator: str
    operands: tuple[Any, ...]
    depth: int = 0

    @classmethod
    def of(cls, operator: str, *operands: Any) -> "Syntax":
        """Record an operation on expressions and constants."""
        nodes = tuple(each.syntax if isinstance(each, Expression) else each for each in operands)
        depth = 1 + max(node.depth if isinstance(node, Syntax) else 0 for node in nodes)
        return cls(operator, nodes, depth) if depth < _DEEPEST_SYNTAX else cls("...", ())


class Symbolic:
    """Makes NumPy and pandas hand an operation over, in place of applying it to each entry."""

    __array_ufunc__ = None
    __array_priority__ = 100.0
    __pandas_priority__ = 5000


def _operator(method: _Operator) -> _Operator:
    """Leave objective terms to their own operators, and wait for sizes that are not known yet."""

    @wraps(method)
    def apply(self: "Expression", *others: Any) -> Any:
        waiting = self.is_waiting
        for other in others:
            if isinstance(other, Expression):
                waiting = waiting or other.is_waiting
            elif isinstance(other, Symbolic):
                return NotImplemented
        return Deferred(method.__name__, self, *others) if waiting else method(self, *others)

    return cast(_Operator, apply)


class Expression(Symbolic):
    """A scalar or vector that is affine in the unknowns.

    Combine expressions with ``+ - * / @``, indexing, ``sum`` and ``mean``, and compare them with
    ``<=``, ``>=`` or ``==`` to make constraints. Scalars broadcast.
    """

    is_waiting = False

    def __init__(
        self, parts: Mapping[Leaf, LinearMap], constant: Floats, scalar: bool, syntax: Syntax
    ) -> None:
        self.parts, self.constant, self.is_scalar, self.syntax = parts, constant, scalar, syntax

    @staticmethod
    def of_leaf(leaf: Leaf, size: int, scalar: bool = False) -> "Expression":
        """The expression that is one leaf."""
        parts = {leaf: Picks.identity(size)}
        return Expression(parts, np.zeros(size), scalar, Syntax("leaf", (leaf,)))

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.constant)

    @property
    def shape(self) -> tuple[int, ...]:
        """``()`` for a scalar, and ``(size,)`` for a vector."""
        return () if self.is_scalar else (self.size,)

    def __repr__(self) -> str:
        return f"<affine expression of shape {'unknown' if self.is_waiting else self.shape}>"

    def __bool__(self) -> NoReturn:
        raise InputError("an expression has no truth value; it is unknown until it is solved")

    def __iter__(self) -> Iterator["Expression"]:
        return (self[at] for at in range(self.size))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        # An opaque scalar, which is what makes ``sparse @ expression`` defer to us.
        box = np.empty((), dtype=object)
        box[()] = self
        return box

    @_operator
    def __add__(self, other: Any) -> "Expression":
        return self._plus(other := _operand(other), 1.0, Syntax.of("+", self, other))

    @_operator
    def __radd__(self, other: Any) -> "Expression":
        return self._plus(other := _operand(other), 1.0, Syntax.of("+", other, self))

    @_operator
    def __sub__(self, other: Any) -> "Expression":
        return self._plus(other := _operand(other), -1.0, Syntax.of("-", self, other))

    @_operator
    def __rsub__(self, other: Any) -> "Expression":
        return (-self)._plus(other := _operand(other), 1.0, Syntax.of("-", other, self))

    @_operator
    def __neg__(self) -> "Expression":
        return self._times(np.array(-1.0), Syntax.of("neg", self))

    def __pos__(self) -> "Expression":
        return self

    @_operator
    def __mul__(self, other: Any) -> "Expression":
        return self._times(factor := _coefficient(other), Syntax.of("*", factor, self))

    __rmul__ = __mul__

    @_operator
    def __truediv__(self, other: Any) -> "Expression":
        if not (divisor := _coefficient(other)).all():
            raise InputError("an expression is divided by zero")
        return self._times(1 / divisor, Syntax.of("/", self, divisor))

    def __rtruediv__(self, other: Any) -> NoReturn:
        raise InputError("dividing by an unknown is not convex")

    def __pow__(self, other: Any) -> NoReturn:
        raise InputError("a power is a product of unknowns; for a sum of squares use squared(...)")

    def __abs__(self) -> NoReturn:
        raise InputError("for a sum of absolute values in the objective use absolute(...)")

    @_operator
    def __matmul__(self, other: Any) -> "Expression":
        matrix = _matrix(other)
        return self._combined(matrix.T, Syntax.of("@", self, matrix))

    @_operator
    def __rmatmul__(self, other: Any) -> "Expression":
        return self._combined(matrix := _matrix(other), Syntax.of("@", matrix, self))

    @_operator
    def __getitem__(self, key: Any) -> "Expression":
        key = key if isinstance(key, slice | tuple) else np.array(key)
        if isinstance(key, np.ndarray) and not key.size:
            key = key.astype(np.intp)
        try:
            rows = np.arange(self.size)[key]
        except IndexError as error:
            raise InputError(f"cannot index an expression of shape {self.shape}: {error}") from None
        if rows.ndim > 1:
            raise InputError(f"expressions are vectors, but this index gives shape {rows.shape}")
        return self.take(np.atleast_1d(rows), rows.ndim == 0, Syntax.of("index", self, key))

    @_operator
    def sum(self) -> "Expression":
        """The sum of the entries."""
        return self._combined(np.ones(self.size), Syntax.of("sum", self))

    @_operator
    def mean(self) -> "Expression":
        """The mean of the entries."""
        if not self.size:
            raise InputError("the mean of no entries is undefined; is a group empty?")
        return self._combined(np.full(self.size, 1 / self.size), Syntax.of("mean", self))

    def __le__(self, other: Any) -> "Constraint":
        return Constraint(self, "<=", other := _affine(other), -(self - other))

    def __ge__(self, other: Any) -> "Constraint":
        return Constraint(self, ">=", other := _affine(other), self - other)

    def __eq__(self, other: Any) -> "Constraint":  # type: ignore[override]
        return Constraint(self, "==", other := _affine(other), -(self - other))

    def __lt__(self, other: Any) -> NoReturn:
        raise InputError("a constraint is written with <=, >= or ==; <, > and != are not closed")

    __gt__ = __ne__ = __lt__
    __hash__ = object.__hash__

    def take(
        self, rows: Indices, scalar: bool = False, syntax: Syntax | None = None
    ) -> "Expression":
        """The entries at some checked positions."""
        parts = {leaf: part.take(rows) for leaf, part in self.parts.items()}
        return Expression(parts, self.constant[rows], scalar, syntax or self.syntax)

    def _stretched(self, other: "Expression | Floats") -> "Expression":
        """This expression, broadcast against another operand."""
        if other.size == self.size or other.size == 1:
            return self
        if self.size != 1:
            raise InputError(f"mismatched shapes: {self.shape} and {other.shape}")
        return self.take(np.zeros(other.size, dtype=np.intp))

    def _plus(self, other: "Expression | Floats", sign: float, syntax: Syntax) -> "Expression":
        left, scalar = self._stretched(other), self.is_scalar and not other.shape
        if not isinstance(other, Expression):
            return Expression(left.parts, left.constant + sign * other, scalar, syntax)
        right, parts = other._stretched(left), dict(left.parts)
        for leaf, part in right.parts.items():
            part = part if sign == 1 else part.scaled(sign)
            parts[leaf] = parts[leaf].plus(part) if leaf in parts else part
        return Expression(parts, left.constant + sign * right.constant, scalar, syntax)

    def _times(self, factor: Floats, syntax: Syntax) -> "Expression":
        wide = self._stretched(factor)
        parts = {leaf: part.scaled(factor) for leaf, part in wide.parts.items()}
        return Expression(parts, wide.constant * factor, self.is_scalar and not factor.ndim, syntax)

    def _combined(self, matrix: Any, syntax: Syntax) -> "Expression":
        if matrix.shape[-1] != self.size:
            raise InputError(f"mismatched shapes in @: {matrix.shape} and {self.shape}")
        if scalar := matrix.ndim == 1:
            parts = {leaf: part.row_combination(matrix) for leaf, part in self.parts.items()}
            return Expression(parts, times(matrix[None, :], self.constant), scalar, syntax)
        left = sp.csr_array(matrix)
        parts = {leaf: Combinations(left @ part.sparse()) for leaf, part in self.parts.items()}
        return Expression(parts, left @ self.constant, scalar, syntax)


class Deferred(Expression):
    """An operation on ``f.w`` that is written before ``f`` has met the data that gives its size."""

    def __init__(self, method: str, *operands: Any) -> None:
        self._method, self._operands = method, [_snapshot(each) for each in operands]
        if method in ("__mul__", "__matmul__", "__rmatmul__"):
            _refuse_product(operands[1])

    @property
    def is_waiting(self) -> bool:  # type: ignore[override]
        return any(isinstance(each, Expression) and each.is_waiting for each in self._operands)

    @cached_property
    def _result(self) -> Expression:
        first, *others = self._operands
        return cast(Expression, getattr(Expression, self._method).__wrapped__(first, *others))

    def __getattr__(self, name: str) -> Any:
        if name not in ("parts", "constant", "is_scalar", "syntax"):
            raise AttributeError(name)
        return getattr(self._result, name)


class Weights(Deferred):
    """``f.w``."""

    def __init__(self, leaf: Unknown) -> None:
        self.leaf = leaf

    @property
    def is_waiting(self) -> bool:  # type: ignore[override]
        return self.leaf.size is None

    @cached_property
    def _result(self) -> Expression:
        if self.leaf.size is None:
            raise InputError("the length of f.w is unknown, because f(X) is never applied to data")
        return Expression.of_leaf(self.leaf, self.leaf.size)

    def __rmatmul__(self, other: Any) -> Expression:
        if self.is_waiting and not isinstance(other, Symbolic):
            self.leaf.size = _matrix(other).shape[-1]
        return super().__rmatmul__(other)


@dataclass(frozen=True, eq=False)
class Constraint:
    """``left <= right``, ``left >= right`` or ``left == right``, entry by entry."""

    left: Expression
    relation: str
    right: Expression | Floats
    excess: Expression
    """What must be at least zero, or exactly zero for an equality."""

    def __bool__(self) -> NoReturn:
        raise InputError(
            "a constraint has no truth value; write a chained comparison such as 0 <= e <= 1 "
            "as two constraints, 0 <= e and e <= 1"
        )


def _affine(value: Any) -> Expression | Floats:
    if isinstance(value, Symbolic) and not isinstance(value, Expression):
        refuse_loss_in_constraint()
    return _operand(value)


def refuse_loss_in_constraint(*_: Any) -> NoReturn:
    """Say why a comparison with an objective term is not a constraint."""
    raise InputError("a loss or norm cannot stand inside a constraint; put it in the objective")


def _refuse_product(value: Any) -> None:
    if isinstance(value, Expression):
        raise InputError("a product of unknowns is not convex; use squared(...) or squared_norm(f)")


def _snapshot(value: Any) -> Any:
    return value.copy() if hasattr(value, "copy") else value


def _operand(value: Any) -> Expression | Floats:
    return value if isinstance(value, Expression) else _coefficient(value)


def _coefficient(value: Any) -> Floats:
    _refuse_product(value)
    if sp.issparse(value):
        if value.ndim > 1:
            raise InputError("a sparse matrix combines with an expression through @ only")
        value = value.toarray()
    array = as_finite(value, "a constant in an expression")
    if array.ndim > 1:
        raise InputError(f"mismatched shapes: expressions are vectors, but this is {array.shape}")
    return array


def _matrix(value: Any) -> Any:
    _refuse_product(value)
    if np.ndim(value) == 1:
        return _coefficient(value)
    return as_matrix(value, "the matrix in @")
