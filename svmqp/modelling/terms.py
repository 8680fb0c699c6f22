"""Norms and losses. A new loss is one more function here: a range of slopes and a curvature."""

import math
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.modelling.expressions import Expression, Operation
from svmqp.modelling.objective import Loss, Objective, Shape
from svmqp.modelling.operands import Symbolic, as_constant
from svmqp.modelling.quadratic_forms import square_root
from svmqp.modelling.unknowns import Function, MovedBall, Variable
from svmqp.numerics.validation import as_floats, as_matrix, as_number, as_weights, one_per_row

_HINGE = Shape("hinge", "max(0, {1} − {0:product})", 0.0, 1.0)
_SQUARED_HINGE = Shape("squared_hinge", "max(0, {1} − {0:product})²", 0.0, math.inf, 0.5)
_ABSOLUTE = Shape("absolute", "|{0}|", -1.0, 1.0)
_SQUARED = Shape("squared", "{0:atom}²", -math.inf, math.inf, 0.5)
_TUBE = Shape("absolute", "max(0, |{0}| − {1:product})", 0.0, 1.0)
_SQUARED_TUBE = Shape("squared_absolute", "max(0, |{0}| − {1:product})²", 0.0, math.inf, 0.5)
_QUAD_FORM = Shape("quad_form", "{0:atom}ᵀ {1} {0:atom}", -math.inf, math.inf, 0.5)
_ROW_MAX = Shape("row_max", "max({0}, axis=1)", 0.0, math.inf)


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


def quad_form(e: Expression, M: Any) -> Objective:
    """``eᵀMe`` for a dense or sparse positive semidefinite M; for a matrix e, its trace.

    >>> import svmqp as sq
    >>> v = sq.Variable(2)
    >>> term = sq.quad_form(v, [[1, -1], [-1, 1]])
    >>> round(sq.solve(sq.Problem(term + sq.squared(v - [0, 3]))).value(term), 6)
    1.0
    """
    e = _operand(e, "the argument of quad_form")
    _require_unknowns(_QUAD_FORM, e)
    if isinstance(M, Symbolic):
        raise InputError("the matrix of quad_form must be constant")
    M = as_floats(M, "the matrix of quad_form") if isinstance(M, list | tuple) else M
    if np.ndim(M) != 2:
        raise InputError(f"the matrix of quad_form must be square, but has shape {np.shape(M)}")
    matrix = as_matrix(M, "the matrix of quad_form")
    if not e.is_waiting and (e.ndim > 2 or (*e.shape, 1)[0] != matrix.shape[0]):
        raise InputError(
            f"mismatched shapes in quad_form: the expression has shape {e.shape}, "
            f"and the matrix {matrix.shape}"
        )
    return _term(_QUAD_FORM, e, matrix, (Operation("@", square_root(matrix), e),), None)


def row_max(E: Expression, *, weights: Any = None) -> Objective:
    """``Σᵢ maxⱼ Eᵢⱼ`` for a matrix expression, with one weight for each row."""
    E = _operand(E, "the argument of row_max")
    _require_unknowns(_ROW_MAX, E)
    if E.ndim != 2 or not E.size:
        raise InputError(
            f"row_max takes a matrix expression with entries, not shape {E.shape}; "
            "for the largest entry of a vector, write row_max(e[None, :])"
        )
    rows = E.shape[0]
    if weights is None:
        t = Variable(rows, name="t")
        return _epigraph_term(E, t[:, None], t.sum(), None)
    weights = as_weights(weights, "weights")
    weights = one_per_row(weights, "weights", rows) if weights.ndim else np.full(rows, weights)
    if not (kept := weights > 0).any():
        return 0 * row_max(E)
    # A row of weight zero is left out of the QP, so it gets no entry of t.
    t = Variable(int(kept.sum()), name="t")
    bound = t[:, None] if kept.all() else t[(kept.cumsum() - 1)[:, None]]
    return _epigraph_term(E, bound, weights[kept] @ t, weights[:, None])


def _epigraph_term(E: Expression, bound: Expression, cost: Expression, weights: Any) -> Objective:
    return Objective(losses=((1.0, Loss(_ROW_MAX, E, 0.0, (bound - E,), weights, cost)),))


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
