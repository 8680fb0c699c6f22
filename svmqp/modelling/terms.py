"""Norms and losses. A new loss is one more function here: a range of slopes and a curvature."""

import math
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.modelling.expressions import Expression, Symbolic, Weights
from svmqp.modelling.objective import Loss, Objective
from svmqp.modelling.unknowns import Function, Variable
from svmqp.numerics.validation import as_finite, as_number, as_weights


def squared_norm(f: Function | Expression) -> Objective:
    """``‖f‖²`` in its kernel's space (``‖w‖²`` if linear), or an expression's sum of squares."""
    if isinstance(f, Function):
        return Objective(norms=((1.0, f.space),))
    return squared(f)


def hinge(z: Expression, margin: Any = 1.0, *, weights: Any = None) -> Objective:
    """``Σ max(0, margin − z)``. The margin may be a number, an array or an expression."""
    return _loss("hinge", z, margin, (_affine(z) - _affine(margin),), (0.0, 1.0), 0.0, weights)


def squared_hinge(z: Expression, margin: Any = 1.0, *, weights: Any = None) -> Objective:
    """``Σ max(0, margin − z)²``."""
    excess = _affine(z) - _affine(margin)
    return _loss("squared_hinge", z, margin, (excess,), (0.0, math.inf), 0.5, weights)


def absolute(
    r: Expression, epsilon: Any = 0.0, *, weights: Any = None, squared: bool = False
) -> Objective:
    """``Σ max(0, |r| − epsilon)``, counted as one hinge for each wall of the tube.

    ``epsilon`` may be a number, an array or an expression. ``squared`` squares each entry.
    """
    r = _affine(r)
    name, top, curvature = (
        ("squared_absolute", math.inf, 0.5) if squared else ("absolute", 1.0, 0.0)
    )
    if not isinstance(_affine(epsilon), Expression):
        epsilon = as_finite(epsilon, "epsilon")
        if (epsilon < 0).any():
            raise InputError(f"epsilon must not be negative, but is {epsilon.min():g}")
        if not epsilon.ndim and not epsilon:
            return _loss(name, r, 0.0, (-r,), (-top, top), curvature, weights)
    return _loss(name, r, epsilon, (-r + epsilon, r + epsilon), (0.0, top), curvature, weights)


def pinball(r: Expression, quantile: float, *, weights: Any = None) -> Objective:
    """``Σ max(τ r, (τ − 1) r)``. With ``r = y − f(X)``, f estimates the quantile τ of y."""
    tau = as_number(quantile, "quantile", "(0, 1)")
    return _loss("pinball", r, tau, (-_affine(r),), (tau - 1, tau), 0.0, weights)


def squared(r: Expression, *, weights: Any = None) -> Objective:
    """``Σ r²``."""
    if isinstance(r, Variable | Weights) and weights is None:
        return Objective(norms=((1.0, r.leaf),))
    return _loss("squared", r, None, (-_affine(r),), (-math.inf, math.inf), 0.5, weights)


def huber(r: Expression, delta: float, *, weights: Any = None) -> Objective:
    """``Σ ½ r²`` where ``|r| ≤ delta``, and ``delta (|r| − ½ delta)`` beyond."""
    delta = as_number(delta, "delta", "(0, inf)")
    return _loss("huber", r, delta, (-_affine(r),), (-delta, delta), 1.0, weights)


def _affine(value: Any) -> Any:
    if isinstance(value, Function):
        raise InputError("a loss takes the function's values, such as f(X), not the function")
    if isinstance(value, Symbolic) and not isinstance(value, Expression):
        raise InputError("a loss takes an affine expression, not another loss or norm")
    return value if isinstance(value, Expression) else as_finite(value, "a loss's argument")


def _loss(
    name: str,
    argument: Any,
    parameter: Any,
    excesses: tuple[Any, ...],
    slopes: tuple[float, float],
    curvature: float,
    weights: Any,
) -> Objective:
    if not isinstance(excesses[0], Expression):
        raise InputError(f"{name}(...) needs an expression in the unknowns, such as y * f(X)")
    weights = None if weights is None else as_weights(weights, "weights")
    if not isinstance(parameter, Expression | float | None):
        parameter = np.array(parameter, dtype=np.float64)
    loss = Loss(name, _affine(argument), parameter, excesses, slopes, curvature, weights)
    return Objective(losses=((1.0, loss),))
