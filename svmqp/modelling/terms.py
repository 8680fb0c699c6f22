"""Norms and losses. A new loss is one more function here: a range of slopes and a curvature."""

import math
from typing import Any

from svmqp.errors import InputError
from svmqp.modelling.expressions import Expression, Operation
from svmqp.modelling.objective import Loss, Objective, Shape
from svmqp.modelling.operands import Symbolic, as_constant
from svmqp.modelling.unknowns import Function, MovedBall
from svmqp.numerics.validation import as_number, as_weights

_HINGE = Shape("hinge", "max(0, {1} − {0:product})", 0.0, 1.0)
_SQUARED_HINGE = Shape("squared_hinge", "max(0, {1} − {0:product})²", 0.0, math.inf, 0.5)
_ABSOLUTE = Shape("absolute", "|{0}|", -1.0, 1.0)
_SQUARED = Shape("squared", "{0:atom}²", -math.inf, math.inf, 0.5)
_TUBE = Shape("absolute", "max(0, |{0}| − {1:product})", 0.0, 1.0)
_SQUARED_TUBE = Shape("squared_absolute", "max(0, |{0}| − {1:product})²", 0.0, math.inf, 0.5)


def squared_norm(f: Function | Expression) -> Objective:
    """``‖f‖²`` in its kernel's space (``‖w‖²`` if linear), or an expression's sum of squares."""
    if isinstance(f, MovedBall):
        return squared(f.w)
    return Objective(norms=((1.0, f.space),)) if isinstance(f, Function) else squared(f)


def hinge(z: Expression, margin: Any = 1.0, *, weights: Any = None) -> Objective:
    """``Σ max(0, margin − z)``. The margin may be a number, an array or an expression."""
    return _one_sided(_HINGE, z, margin, weights)


def squared_hinge(z: Expression, margin: Any = 1.0, *, weights: Any = None) -> Objective:
    """``Σ max(0, margin − z)²``."""
    return _one_sided(_SQUARED_HINGE, z, margin, weights)


def absolute(
    r: Expression, epsilon: Any = 0.0, *, weights: Any = None, squared: bool = False
) -> Objective:
    """``Σ max(0, |r| − epsilon)``, counted as one hinge for each wall of the tube.

    ``epsilon`` may be a number, an array or an expression. ``squared`` squares each entry.
    """
    epsilon = _operand(epsilon, "epsilon")
    if not isinstance(epsilon, Expression):
        if (epsilon < 0).any():
            raise InputError(f"epsilon must not be negative, but is {epsilon.min():g}")
        if not epsilon.ndim and not epsilon:
            return _of_residual(_SQUARED if squared else _ABSOLUTE, r, weights)
    r = _operand(r, "the argument of absolute")
    shape = _SQUARED_TUBE if squared else _TUBE
    _require_unknowns(shape, r, epsilon)
    walls = Operation("-", epsilon, r), Operation("+", epsilon, r)
    return _term(shape, r, epsilon, walls, weights)


def pinball(r: Expression, quantile: float, *, weights: Any = None) -> Objective:
    """``Σ max(τ r, (τ − 1) r)``. With ``r = y − f(X)``, f estimates the quantile τ of y."""
    tau = as_number(quantile, "quantile", "(0, 1)")
    return _of_residual(Shape("pinball", "pinball({0}, {1})", tau - 1, tau), r, weights, tau)


def squared(r: Expression, *, weights: Any = None) -> Objective:
    """``Σ r²``."""
    if isinstance(r, Expression) and r.unknown is not None and weights is None:
        return Objective(norms=((1.0, r.unknown),))
    return _of_residual(_SQUARED, r, weights)


def huber(r: Expression, delta: float, *, weights: Any = None) -> Objective:
    """``Σ ½ r²`` where ``|r| ≤ delta``, and ``delta (|r| − ½ delta)`` beyond."""
    delta = as_number(delta, "delta", "(0, inf)")
    return _of_residual(Shape("huber", "huber({0}, {1})", -delta, delta, 1.0), r, weights, delta)


def _one_sided(shape: Shape, z: Any, margin: Any, weights: Any) -> Objective:
    z, margin = _operand(z, f"the argument of {shape.name}"), _operand(margin, "margin")
    _require_unknowns(shape, z, margin)
    return _term(shape, z, margin, (Operation("-", z, margin),), weights)


def _of_residual(shape: Shape, r: Any, weights: Any, parameter: float = 0.0) -> Objective:
    r = _operand(r, f"the argument of {shape.name}")
    _require_unknowns(shape, r)
    return _term(shape, r, parameter, (-r,), weights)


def _term(
    shape: Shape, argument: Any, parameter: Any, excesses: tuple[Expression, ...], weights: Any
) -> Objective:
    weights = None if weights is None else as_weights(weights, "weights")
    return Objective(losses=((1.0, Loss(shape, argument, parameter, excesses, weights)),))


def _operand(value: Any, name: str) -> Any:
    if isinstance(value, Expression):
        return value
    if isinstance(value, Symbolic):
        raise InputError("a loss takes an affine expression, not another loss or norm")
    return as_constant(value, name)


def _require_unknowns(shape: Shape, *operands: Any) -> None:
    if not any(isinstance(operand, Expression) for operand in operands):
        raise InputError(f"{shape.name}(...) needs an expression in the unknowns, such as y * f(X)")
