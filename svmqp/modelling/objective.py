"""Objectives: nonnegative sums of norms and losses, plus an affine scalar."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from svmqp.errors import InputError
from svmqp.modelling.expressions import Expression, Symbolic, refuse_loss_in_constraint
from svmqp.modelling.leaves import FunctionSpace, Unknown
from svmqp.numerics.arrays import Floats
from svmqp.numerics.validation import as_floats, as_number, one_per_row


@dataclass(frozen=True, eq=False)
class Loss:
    """A sum over entries of the largest ``α r − ½ curvature α²`` for α within ``slopes``.

    Attributes:
        name: The function that made it, with its ``argument`` and ``parameter``, for printing.
        excesses: Minus ``r``. A second one adds a mirrored row, as the two walls of a tube do.
    """

    name: str
    argument: Expression
    parameter: Any
    excesses: tuple[Expression, ...]
    slopes: tuple[float, float]
    curvature: float
    weights: Floats | None

    def __post_init__(self) -> None:
        if not self.excesses[0].is_waiting:
            self.entry_weights()

    def entry_weights(self) -> Floats:
        """One weight for each entry."""
        size = self.excesses[0].size
        if self.weights is None or self.weights.ndim == 0:
            return np.full(size, 1.0 if self.weights is None else self.weights)
        return np.asarray(one_per_row(self.weights, "weights", size))


@dataclass(frozen=True, eq=False)
class Objective(Symbolic):
    """A convex objective. Add terms together, and multiply them by nonnegative numbers."""

    norms: tuple[tuple[float, FunctionSpace | Unknown], ...] = ()
    losses: tuple[tuple[float, Loss], ...] = ()
    linear: Expression | None = None
    constant: float = 0.0

    @classmethod
    def of(cls, term: Any) -> "Objective":
        """A term, an affine scalar or a number as an objective."""
        if isinstance(term, Objective):
            return term
        if not isinstance(term, Expression):
            return cls(constant=as_number(term, "a constant in the objective"))
        if not term.is_waiting and term.size != 1:
            raise InputError(
                f"the objective must be a scalar, but a term has shape {term.shape}; "
                "use .sum(), .mean() or a loss"
            )
        return cls(linear=term)

    def __add__(self, other: Any) -> "Objective":
        other = Objective.of(other)
        linear = other.linear if self.linear is None else self.linear
        if self.linear is not None and other.linear is not None:
            linear = self.linear + other.linear
        constant = self.constant + other.constant
        return Objective(self.norms + other.norms, self.losses + other.losses, linear, constant)

    def __radd__(self, other: Any) -> "Objective":
        return Objective.of(other) + self

    def __sub__(self, other: Any) -> "Objective":
        return self + -Objective.of(other)

    def __rsub__(self, other: Any) -> "Objective":
        return -self + other

    def __neg__(self) -> "Objective":
        return self * -1.0

    def __mul__(self, other: Any) -> "Objective":
        if isinstance(other, Symbolic):
            raise InputError("a product of unknowns is not convex; multiply a term by a number")
        if as_floats(other, "a term's factor").ndim:
            raise InputError("a term is already a sum; to weight its entries pass weights=")
        only_losses = not self.norms and self.linear is None and not self.constant
        factor = as_number(
            other, "a term's factor", "(-inf, inf]" if only_losses else "(-inf, inf)"
        )
        if factor < 0 and (self.norms or self.losses):
            raise InputError(f"a negative weight ({factor:g}) on a loss or norm is not convex")
        return Objective(
            tuple((factor * weight, owner) for weight, owner in self.norms),
            tuple((factor and weight and factor * weight, loss) for weight, loss in self.losses),
            None if self.linear is None else factor * self.linear,
            self.constant and factor * self.constant,
        )

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> "Objective":
        if isinstance(other, Symbolic):
            raise InputError("dividing by an unknown is not convex")
        if not (divisor := as_number(other, "a term's divisor")):
            raise InputError("a term is divided by zero")
        return self * (1 / divisor)

    def __pow__(self, other: Any) -> NoReturn:
        raise InputError("a power of a loss or norm is not quadratic")

    __le__ = __ge__ = __lt__ = __gt__ = __eq__ = refuse_loss_in_constraint
    __hash__ = object.__hash__
