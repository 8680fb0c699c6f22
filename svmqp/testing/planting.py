"""Problems whose optimum is known: choose the multipliers, then data that makes them optimal."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from svmqp.kernels.definitions import Kernel, Linear, Precomputed, as_kernel
from svmqp.modelling import families
from svmqp.modelling.problem import Problem
from svmqp.numerics.arrays import Floats
from svmqp.numerics.validation import as_choice
from svmqp.testing.generation import Case
from svmqp.testing.samples import Dice, Sample

PLANTED_FAMILIES = ("classification", "regression", "quantile_regression")


@dataclass(frozen=True, eq=False)
class Planted:
    """A problem with its exact optimum, which no solver had a part in.

    Attributes:
        objective: The optimal value.
        X: The training data, as ``decision_function`` takes it.
        decision_values: The optimal function at ``X``.
        b: The optimal intercept, which is unique.
        w: The optimal weights for a linear kernel, and None for others.
    """

    problem: Problem = field(repr=False)
    objective: float
    X: Floats = field(repr=False)
    decision_values: Floats = field(repr=False)
    b: float
    w: Floats | None


def planted_problem(
    family: str = "classification",
    kernel: str = "linear",
    rows: int = 20,
    features: int = 2,
    seed: int = 0,
) -> Planted:
    """A problem of classification, regression or quantile regression with a known optimum.

    >>> import svmqp as sq
    >>> planted = planted_problem("regression", "rbf")
    >>> abs(sq.solve(planted.problem).objective / planted.objective - 1) < 1e-6
    True
    """
    as_choice(family, "family to plant", PLANTED_FAMILIES)
    Case(family, kernel, rows=rows, features=features)  # Checks the other arguments.
    dice = Dice(seed)
    sample = Sample.draw(dice, "gaussian", rows, features, separated=False)
    given, X = sample.kernel(dice, kernel)
    function: Kernel = as_kernel(given)
    gram = X if isinstance(function, Precomputed) else function(X, X)
    plant = _classifier if family == "classification" else _regressor
    arguments, coefficients, b, loss = plant(dice, sample, gram, family)
    values = gram @ coefficients
    return Planted(
        getattr(families, family)(X, kernel=given, **arguments),
        float(0.5 * coefficients @ values + loss),
        X,
        values + b,
        b,
        coefficients @ X if isinstance(function, Linear) else None,
    )


_Plant = tuple[dict[str, Any], Floats, float, float]
"""The family's arguments, and the optimum's coefficients, intercept and total loss."""


def _classifier(dice: Dice, sample: Sample, gram: Floats, family: str) -> _Plant:
    """Scale a random function until each class's furthest support vector is on the margin."""
    y = sample.labels.copy()
    alpha = dice.uniform(0.5, 1, len(y)) * (dice.random(len(y)) < 0.6)
    alpha[[y.argmin(), y.argmax()]] = 1.0
    alpha /= np.where(y > 0, alpha[y > 0].sum(), alpha[y < 0].sum())
    values = gram @ (alpha * y)
    top, bottom = values[alpha * y > 0].max(), values[alpha * y < 0].min()
    scale, b = 2 / (top - bottom), float(-(top + bottom) / (top - bottom))
    on_margin = values == np.where(y > 0, top, bottom)
    alpha, values = scale * alpha, scale * values + b

    # A weight is its multiplier's bound: reached inside the margin, and out of reach elsewhere.
    beyond = (alpha == 0) & (np.abs(values) > 1)
    y[beyond] = np.sign(values[beyond])
    C = float(alpha.max())
    weights = np.where(on_margin, 2 * alpha / C, np.where(beyond, 1.0, alpha / C))
    loss = C * weights @ np.maximum(1 - y * values, 0)
    return {"y": y, "C": C, "sample_weight": weights}, alpha * y, b, loss


def _regressor(dice: Dice, sample: Sample, gram: Floats, family: str) -> _Plant:
    """Put each target where its multiplier says: in the tube, on its wall or beyond it."""
    rows, C = len(gram), sample.C
    if family == "regression":
        epsilon, low, high = 0.2, -C, C
        arguments = {"epsilon": epsilon}
    else:
        quantile = dice.one_of(0.5, 0.25, 0.8)
        epsilon, low, high = 0.0, C * (quantile - 1), C * quantile
        arguments = {"quantile": quantile}

    # The first two multipliers stay strictly inside their bounds, and fix the intercept.
    alpha = np.zeros(rows)
    alpha[:2] = np.array([0.4, -0.4]) * min(high, -low)
    for row in range(2, rows - 1, 2):
        size = dice.one_of(0.0, min(high, -low), dice.uniform(0, min(high, -low)))
        alpha[row : row + 2] = size, -size
    beyond = np.where((alpha == high) | (alpha == low), dice.uniform(0.1, 1, rows), 0.0)
    inside = dice.uniform(-epsilon, epsilon, rows)
    residuals = np.where(alpha == 0, inside, np.sign(alpha) * (epsilon + beyond))
    b = float(dice.normal())
    y = gram @ alpha + b + residuals
    return {"y": y, "C": C, **arguments}, alpha, b, float(np.abs(alpha) @ beyond)
