"""Ready-made problems, each a few lines of the modelling language.

They share these arguments. ``X`` is an array, a sparse matrix or a DataFrame with one row a
sample. ``kernel`` and ``intercept`` are those of ``Function``. ``sample_weight`` multiplies each
sample's loss, so that a whole weight equals that many repeats of its row.

With a linear kernel, ``classification``, ``regression`` and ``quantile_regression`` also take Dask
arrays and frames, which ``solve`` then reads a block at a time.
"""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels.definitions import KernelLike, Precomputed
from svmqp.modelling.leaves import Points
from svmqp.modelling.objective import Objective
from svmqp.modelling.problem import Problem, Task
from svmqp.modelling.stream import two_class_coding
from svmqp.modelling.streamed import LossOfRows, StreamedProblem
from svmqp.modelling.targets import (
    as_pairs,
    class_totals,
    classification_weights,
    row_weights,
    two_classes,
)
from svmqp.modelling.terms import absolute, hinge, pinball, squared, squared_hinge, squared_norm
from svmqp.modelling.unknowns import Function, MovedBall, Variable
from svmqp.numerics.arrays import Floats
from svmqp.numerics.lazy import is_lazy
from svmqp.numerics.points import find_centre
from svmqp.numerics.validation import as_choice, as_number, as_vector

LOSSES = ("hinge", "squared_hinge", "squared")


def classification(
    X: Any,
    y: Any,
    C: float = 1.0,
    *,
    kernel: KernelLike = None,
    loss: str = "hinge",
    intercept: str = "free",
    sample_weight: Any = None,
    class_weight: Any = None,
) -> Problem:
    """Minimise ``½‖f‖² + C Σ loss(yᵢ f(xᵢ))`` for any two labels; the larger one is positive.

    ``C=math.inf`` gives a hard margin. ``loss`` is ``"hinge"``, ``"squared_hinge"`` or
    ``"squared"``. ``class_weight`` is a dict from label to weight, or ``"balanced"``.

    >>> import svmqp as sq
    >>> sq.solve(sq.classification([[1], [3]], ["no", "yes"])).predict([[0], [5]]).tolist()
    ['no', 'yes']
    """
    f, loss_of = Function(kernel, intercept), partial(_classification_loss, loss)
    problem = "the classes are not separable with this kernel, so there is no hard margin"
    if any(map(is_lazy, data := (X, y, sample_weight))):
        task = Task(f, "classes", if_infeasible=problem)
        return StreamedProblem.of(data, loss_of, C, task, partial(two_class_coding, class_weight))
    points = Points.of(X)
    classes, signs = two_classes(y, len(points))
    weights = classification_weights(classes, signs, sample_weight, class_weight)
    per_C = loss_of(f, points, signs, weights)
    return _with_C(C, f, per_C, output="classes", classes=classes, if_infeasible=problem)


def nu_classification(
    X: Any,
    y: Any,
    nu: float = 0.5,
    *,
    kernel: KernelLike = None,
    intercept: str = "free",
    sample_weight: Any = None,
    class_weight: Any = None,
) -> Problem:
    """Minimise ``½‖f‖² − ν n ρ + Σ max(0, ρ − yᵢ f(xᵢ))``, and divide the answer by ρ.

    ν bounds the share of margin errors from above, and of support vectors from below.
    """
    f, points, rho = Function(kernel, intercept), Points.of(X), Variable(name="ρ")
    classes, signs = two_classes(y, len(points))
    weights = classification_weights(classes, signs, sample_weight, class_weight)
    totals = class_totals(signs, weights)
    most = 2 * totals.min() / totals.sum() if intercept == "free" else 1.0
    if not (isinstance(nu, Real) and 0 < float(nu) <= most * (1 + 1e-14)):
        raise InputError(
            f"nu is {nu}, which is infeasible: with classes of {totals[0]:g} and {totals[1]:g} "
            f"it must be above 0 and at most {most:.6g}"
        )
    loss = hinge(f(points) * signs, rho, weights=weights) - float(nu) * totals.sum() * rho
    return Problem(0.5 * squared_norm(f) + loss, task=Task(f, "classes", classes, margin=rho))


def regression(
    X: Any,
    y: Any,
    C: float = 1.0,
    epsilon: float = 0.1,
    *,
    kernel: KernelLike = None,
    loss: str = "hinge",
    intercept: str = "free",
    sample_weight: Any = None,
) -> Problem:
    """Minimise ``½‖f‖² + C Σ max(0, |yᵢ − f(xᵢ)| − ε)``.

    ``loss="squared_hinge"`` squares each term, and ``"squared"`` is ridge regression, with no ε.
    """
    f, loss_of = Function(kernel, intercept), partial(_regression_loss, loss, epsilon)
    problem = "no function of this kernel stays within epsilon of every target"
    return _on_targets(C, f, loss_of, (X, y, sample_weight), if_infeasible=problem)


def nu_regression(
    X: Any,
    y: Any,
    C: float = 1.0,
    nu: float = 0.5,
    *,
    kernel: KernelLike = None,
    intercept: str = "free",
    sample_weight: Any = None,
) -> Problem:
    """Minimise ``½‖f‖² + C (ν n ε + Σ max(0, |yᵢ − f(xᵢ)| − ε))`` over f and the tube's width ε."""
    f, (points, targets, weights) = Function(kernel, intercept), _checked(X, y, sample_weight)
    share = as_number(nu, "nu", "(0, 1]") * _total(weights, len(points))
    epsilon = Variable(name="ε")
    per_C = absolute(targets - f(points), epsilon, weights=weights) + share * epsilon
    return _with_C(C, f, per_C, output="values")


def quantile_regression(
    X: Any,
    y: Any,
    quantile: float = 0.5,
    C: float = 1.0,
    *,
    kernel: KernelLike = None,
    intercept: str = "free",
    sample_weight: Any = None,
) -> Problem:
    """Minimise ``½‖f‖² + C Σ pinball(yᵢ − f(xᵢ))``, so that f estimates a quantile of y."""
    f, loss_of = Function(kernel, intercept), partial(_quantile_loss, quantile)
    return _on_targets(C, f, loss_of, (X, y, sample_weight))


def one_class(
    X: Any, nu: float = 0.5, *, kernel: KernelLike = None, sample_weight: Any = None
) -> Problem:
    """Minimise ``½‖f‖² + ν n b + Σ max(0, −f(xᵢ))``. At most a share ν of X are outliers."""
    f, points = Function(kernel), Points.of(X)
    weights = row_weights(sample_weight, len(points))
    share = as_number(nu, "nu", "(0, 1]") * _total(weights, len(points))
    loss = hinge(f(points), 0.0, weights=weights) + share * f.b
    return Problem(0.5 * squared_norm(f) + loss, task=Task(f, "inliers"))


def svdd(
    X: Any, C: float = 1.0, *, kernel: KernelLike = None, sample_weight: Any = None
) -> Problem:
    """The smallest ball around the data: minimise ``R² + C Σ max(0, ‖φ(xᵢ) − c‖² − R²)``.

    The decision value is ``R² − ‖φ(x) − c‖²``, and with a linear kernel ``w`` is the centre.
    """
    f, points = Function(kernel), Points.of(X)
    weights = row_weights(sample_weight, len(points))
    # A ball does not care where the origin is, but the squares below would cancel far from it.
    origin = find_centre(points.matrix) if f.space.is_linear else None
    points = points.seen_from(origin)
    values = f(points)
    if isinstance(f.kernel, Precomputed):
        own = np.resize(points.matrix.diagonal(), len(points))
    else:
        own = f.kernel.diagonal(points.matrix)
    # With f = ⟨c, φ⟩ + b and R² = ‖c‖² + 2b, the distance beyond the ball is k(x, x) − 2f(x).
    fixed, per_C = squared_norm(f) + 2 * f.b, hinge(2 * values, own, weights=weights)
    least = 1 / _total(weights, len(points))
    f = f if origin is None else MovedBall(f, origin)
    task = Task(f, "sphere", origin=origin, fixed=fixed, per_C=per_C, least_C=least)
    return Problem(task.objective(C), task=task)


def ranking(
    X: Any,
    pairs: Any,
    C: float = 1.0,
    *,
    kernel: KernelLike = None,
    loss: str = "hinge",
    sample_weight: Any = None,
) -> Problem:
    """Minimise ``½‖f‖² + C Σ loss(f(xᵢ) − f(xⱼ))`` over pairs ``(i, j)`` where i ranks above j.

    ``sample_weight`` has one weight for each pair, and ``predict`` gives scores.
    """
    f, points = Function(kernel, "none"), Points.of(X)
    higher, lower = as_pairs(pairs, len(points)).T
    scores = f(points)
    per_C = _margin_loss(
        loss, scores[higher] - scores[lower], row_weights(sample_weight, len(higher))
    )
    problem = "no function of this kernel orders every pair"
    return _with_C(C, f, per_C, output="values", if_infeasible=problem)


def _with_C(C: float, f: Function, per_C: Objective, **reading: Any) -> Problem:
    task = Task(f, fixed=0.5 * squared_norm(f), per_C=per_C, **reading)
    return Problem(task.objective(C), task=task)


def _margin_loss(loss: str, margins: Any, weights: Floats | None) -> Objective:
    if as_choice(loss, "loss", LOSSES) == "squared":
        return squared(1 - margins, weights=weights)
    return (hinge if loss == "hinge" else squared_hinge)(margins, weights=weights)


def _classification_loss(
    loss: str, f: Function, points: Points, signs: Floats, weights: Floats | None
) -> Objective:
    return _margin_loss(loss, signs * f(points), weights)


def _regression_loss(
    loss: str, epsilon: float, f: Function, points: Points, y: Any, weights: Floats | None
) -> Objective:
    residual, epsilon = y - f(points), as_number(epsilon, "epsilon", "[0, inf)")
    if as_choice(loss, "loss", LOSSES) == "squared":
        return squared(residual, weights=weights)
    return absolute(residual, epsilon, weights=weights, squared=loss == "squared_hinge")


def _quantile_loss(
    quantile: float, f: Function, points: Points, y: Any, weights: Floats | None
) -> Objective:
    return pinball(y - f(points), quantile, weights=weights)


def _on_targets(
    C: float, f: Function, loss_of: LossOfRows, data: tuple[Any, Any, Any], **reading: Any
) -> Problem:
    if any(map(is_lazy, data)):
        return StreamedProblem.of(data, loss_of, C, Task(f, "values", **reading))
    return _with_C(C, f, loss_of(f, *_checked(*data)), output="values", **reading)


def _checked(X: Any, y: Any, sample_weight: Any) -> tuple[Points, Any, Floats | None]:
    points = Points.of(X)
    return points, as_vector(y, "y", len(points)), row_weights(sample_weight, len(points))


def _total(weights: Floats | None, rows: int) -> float:
    return float(rows if weights is None else weights.sum())
