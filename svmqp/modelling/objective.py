"""Objectives: nonnegative sums of norms and losses, plus an affine scalar."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from svmqp.errors import InputError
from svmqp.modelling.expressions import Constraint, Expression
from svmqp.modelling.leaves import FunctionSpace, Unknown
from svmqp.modelling.operands import Symbolic, refuse_loss_in_constraint
from svmqp.numerics.arrays import Floats
from svmqp.numerics.validation import as_floats, as_number, one_per_row


class Shape(NamedTuple):
    """The loss of one residual: the largest ``α r − ½ curvature α²`` for α from least to most.

    ``notation`` is how it prints, as a template over the loss's argument and parameter.
    """

    name: str
    notation: str
    least: float
    most: float
    curvature: float = 0.0


@dataclass(frozen=True, eq=False)
class Loss:
    """A weighted sum of one shape over the entries of a residual.

    Attributes:
        argument, parameter: What it was called with, such as ``z`` and a margin.
        excesses: Minus the residual. A second one adds mirrored rows, as a tube's two walls do.
        epigraph: For ``row_max``, the weighted sum of a hidden variable t, which is minimised in
            its place. The excess is then that of the constraint ``t[i] >= E[i, j]``.
    """

    shape: Shape
    argument: Any
    parameter: Any
    excesses: tuple[Expression, ...]
    weights: Floats | None
    epigraph: Expression | None = None

    def __post_init__(self) -> None:
        if not self.excesses[0].is_waiting:
            self.check_weights()

    @property
    def name(self) -> str:
        """What the loss is called."""
        return self.shape.name

    @property
    def size(self) -> int:
        """The number of entries."""
        return self.excesses[0].size

    def check_weights(self) -> None:
        """Require one weight, one for each entry of a vector, or any that broadcast to a matrix."""
        if self.weights is None or not self.weights.ndim:
            return
        if len(shape := self.excesses[0].shape) < 2:
            one_per_row(self.weights, "weights", self.size)
            return
        try:
            np.broadcast_to(self.weights, shape)
        except ValueError:
            raise InputError(
                f"mismatched shapes: weights of shape {self.weights.shape} for a loss of shape "
                f"{shape}; for one weight a row, write weights[:, None]"
            ) from None

    def entry_weights(self) -> Floats:
        """One weight for each entry."""
        if self.weights is None or self.weights.ndim == 0:
            return np.full(self.size, 1.0 if self.weights is None else self.weights)
        if len(shape := self.excesses[0].shape) < 2:
            return self.weights.reshape(-1)
        return np.broadcast_to(self.weights, shape).reshape(-1)


@dataclass(frozen=True, eq=False, repr=False)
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
        if isinstance(term, Constraint) or callable(term):
            raise InputError(
                "the objective must be a sum of norms, losses and scalar expressions, "
                f"but it holds {term!r}"
            )
        if not isinstance(term, Expression):
            return cls(constant=as_number(term, "a constant in the objective"))
        if not term.is_waiting and term.size != 1:
            raise InputError(
                f"the objective must be a scalar, but a term has shape {term.shape}; "
                "use .sum(), .mean() or a loss"
            )
        return cls(linear=term)

    def linear_term(self) -> Expression | None:
        """The affine scalar, together with the sum of each ``row_max``'s epigraph variable."""
        linear = self.linear
        for factor, loss in self.losses:
            if loss.epigraph is not None and factor:
                cost = factor * loss.epigraph
                linear = cost if linear is None else linear + cost
        return linear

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
        return Objective.of(other) + -self

    def __neg__(self) -> "Objective":
        return self * -1.0

    def __mul__(self, other: Any) -> "Objective":
        if isinstance(other, Symbolic):
            raise InputError("a product of unknowns is not convex; multiply a term by a number")
        if not isinstance(other, float | int) and as_floats(other, "a term's factor").ndim:
            raise InputError("a term is already a sum; to weight its entries pass weights=")
        factor = as_number(other, "a term's factor", "(-inf, inf]")
        if factor == math.inf and (self.norms or self.linear is not None or self.constant):
            raise InputError("only a loss can have an infinite weight, which makes it a constraint")
        if factor == math.inf and any(loss.epigraph is not None for _, loss in self.losses):
            raise InputError("row_max cannot have an infinite weight; write E <= 0 as a constraint")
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

    def __repr__(self) -> str:
        names = ["squared_norm"] * len(self.norms) + [loss.name for _, loss in self.losses]
        names += ["linear term"] * (self.linear is not None)
        return f"<objective: {' + '.join(names) or self.constant}>"

    __le__ = __ge__ = __lt__ = __gt__ = __eq__ = refuse_loss_in_constraint
    __hash__ = object.__hash__
