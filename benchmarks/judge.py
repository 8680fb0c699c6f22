"""The problems that are timed, and how good an answer is, in NumPy alone.

Nothing here comes from svmqp. Every family minimises, over f = Σ βᵢ k(xᵢ, ·) + b,

    ½‖f‖² + total·b + Σ max(lowerᵢ rᵢ, upperᵢ rᵢ),    rᵢ = targetᵢ − f(xᵢ), moved towards 0 by ε,

and any β within its bounds that sums to ``total`` proves that the optimum is at least

    target·β − ε‖β‖₁ − ½ βᵀKβ.

The ν families also choose their margin or their ε, which fixes or limits ‖β‖₁.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

CLASSIFIERS = ("classification", "nu_classification")
REGRESSORS = ("regression", "nu_regression", "quantile_regression")
FAMILIES = (*CLASSIFIERS, *REGRESSORS, "one_class", "svdd", "ranking")
DEGREE, COEF0, QUANTILE = 3, 1.0, 0.8

_TILE_ROWS, _TILE_COLUMNS = 256, 1024


@dataclass(frozen=True, eq=False)
class Trial:
    """One problem. ``y`` holds ±1, targets, or for ranking the (higher, lower) pairs."""

    X: Any
    y: Any
    family: str = "classification"
    kernel: str = "linear"
    gamma: float = 1.0
    C: float = 1.0
    nu: float = 0.5
    epsilon: float = 0.0
    intercept: str = "free"

    @cached_property
    def rows(self) -> Any:
        """The sparse matrix that takes a function's values at X to one number for each loss."""
        samples = sp.eye_array(self.X.shape[0], format="csr")
        return (
            samples[self.y[:, 0]] - samples[self.y[:, 1]] if self.family == "ranking" else samples
        )

    @cached_property
    def box(self) -> tuple[Floats, Floats, Floats]:
        """Each loss's target, and the lower and upper bound of its multiplier."""
        y, C, ones = self.y, self.C, np.ones(self.rows.shape[0])
        match self.family:
            case "classification":
                return y, -C * (y < 0), C * (y > 0)
            case "nu_classification":
                return 0 * ones, -ones * (y < 0), ones * (y > 0)
            case "regression" | "nu_regression":
                return y, -C * ones, C * ones
            case "quantile_regression":
                return y, C * (QUANTILE - 1) * ones, C * QUANTILE * ones
            case "one_class":
                return 0 * ones, 0 * ones, ones
            case "svdd":
                squares = _row_squares(self.X)
                return self._of_products(squares.copy(), squares, squares) / 2, 0 * ones, C * ones
        return ones, 0 * ones, C * ones

    @property
    def total(self) -> float:
        """What the multipliers sum to when the intercept is free."""
        return {"one_class": self.nu * len(self.box[0]), "svdd": 1.0}.get(self.family, 0.0)

    @property
    def mass(self) -> float:
        """The ‖β‖₁ of a ν-classifier, and the most that a ν-regressor's can be."""
        return self.nu * len(self.y) * (self.C if self.family == "nu_regression" else 1.0)

    def gram(self, left: Any, right: Any) -> Floats:
        """The kernel between two sets of rows."""
        products = dense(left @ right.T)
        return self._of_products(products, _row_squares(left)[:, None], _row_squares(right))

    def expand(self, coefficients: Floats, at: Any) -> Floats:
        """``Σⱼ coefficientsⱼ k(Xⱼ, x)`` for each row x of ``at`` and column of coefficients."""
        if self.kernel == "linear":
            return np.asarray(at @ (self.X.T @ coefficients))
        used = coefficients.any(axis=1)
        support, coefficients = self.X[used], coefficients[used]
        if at.shape[1] <= 1000:  # Dense products are much the quicker.
            support, at = dense(support), dense(at)
        values = np.zeros((at.shape[0], coefficients.shape[1]))
        for top in range(0, len(values), _TILE_ROWS):
            for left in range(0, len(coefficients), _TILE_COLUMNS):
                down, across = slice(top, top + _TILE_ROWS), slice(left, left + _TILE_COLUMNS)
                values[down] += self.gram(at[down], support[across]) @ coefficients[across]
        return values

    def _of_products(self, values: Floats, left_squares: Floats, right_squares: Floats) -> Floats:
        if self.kernel == "rbf":
            values *= 2 * self.gamma
            values -= self.gamma * left_squares
            values -= self.gamma * right_squares
            np.exp(values, out=values)
        elif self.kernel == "poly":
            values = math.prod([self.gamma * values + COEF0] * DEGREE, start=np.ones(1))
        return values


class Answer(NamedTuple):
    """A solver's signed multipliers, if it gives any, and its model: ``w`` or else those."""

    beta: Floats | None
    b: float
    w: Floats | None = None
    status: str = ""


class Judge:
    """Gives each answer's relative gap to the best bound that any answer so far has proved."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.bound = trial, -math.inf

    def __call__(self, answer: Answer) -> float:
        objective, bound = evaluate(self.trial, answer)
        self.bound = max(self.bound, bound)
        return (objective - self.bound) / abs(objective)


def evaluate(trial: Trial, answer: Answer) -> tuple[float, float]:
    """The primal objective of the answer's model, and the dual bound from its multipliers."""
    beta, b, w, _ = answer
    if trial.family == "nu_classification" and beta is not None:  # Undoes the division by ρ.
        margin = trial.mass / np.abs(beta).sum()
        beta, b, w = margin * beta, margin * b, None if w is None else margin * w
    given = np.zeros(trial.rows.shape[0]) if beta is None else beta
    feasible = _feasible(trial, given)
    both = np.column_stack([given, feasible])
    values, dual_values = (trial.rows @ trial.expand(trial.rows.T @ both, trial.X)).T
    norm, dual_norm = given @ values, feasible @ dual_values
    if w is not None:
        values, norm = trial.rows @ (trial.X @ w), w @ w
    if trial.intercept == "penalized":
        norm, dual_norm = norm + b * b, dual_norm + feasible.sum() ** 2
    bound = trial.box[0] @ feasible - trial.epsilon * np.abs(feasible).sum() - dual_norm / 2
    return float(norm / 2 + _loss(trial, values, b)), float(bound)


def _loss(trial: Trial, values: Floats, b: float) -> float:
    """The objective but for the norm. A margin, tube or radius is taken at its best value."""
    target, lower, upper = trial.box
    residual = target - values - b
    match trial.family:
        case "nu_classification":
            return _sum_of_largest(trial.y * residual, trial.mass)
        case "nu_regression":
            return trial.C * _sum_of_largest(np.abs(residual), trial.mass / trial.C)
        case "svdd":
            return trial.C * _sum_of_largest(target - values, 1 / trial.C)
    residual -= residual.clip(-trial.epsilon, trial.epsilon)
    return float(trial.total * b + np.maximum(lower * residual, upper * residual).sum())


def _sum_of_largest(values: Floats, count: float) -> float:
    return float(np.sort(values)[::-1] @ (count - np.arange(len(values))).clip(0, 1))


def _feasible(trial: Trial, beta: Floats) -> Floats:
    """Multipliers near ``beta`` that meet every constraint of the dual."""
    _, lower, upper = trial.box
    up, down = beta.clip(0, upper), -beta.clip(lower, 0)
    if trial.intercept != "free":
        return beta.clip(lower, upper)
    if trial.total:
        return _summing_to(trial.total, up, upper)
    half = min(up.sum(), down.sum())
    if trial.family.startswith("nu_"):
        half = trial.mass / 2 if trial.family == "nu_classification" else min(half, trial.mass / 2)
    return _summing_to(half, up, upper) - _summing_to(half, down, -lower)


def _summing_to(total: float, values: Floats, upper: Floats) -> Floats:
    """Values between 0 and ``upper``, shrunk or topped up to a sum."""
    short = total - values.sum()
    if short <= 0:
        return np.asarray(values * (total / values.sum() if short else 1.0))
    room = (upper - values) * (values > 0)
    room = room if room.sum() >= short else upper - values
    return np.asarray(values + room * (short / room.sum()))


def dense(matrix: Any) -> Floats:
    """A matrix as an array."""
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix)


def _row_squares(matrix: Any) -> Floats:
    return np.asarray((matrix * matrix).sum(axis=1))
