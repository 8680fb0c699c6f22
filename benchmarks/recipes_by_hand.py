"""The recipes as a CVXPY user writes them, with a Cholesky factor of each kernel as features."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.optimize import linprog
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks import recipes
from benchmarks.recipes import CLASSES, GRADES, QUANTILES, TASKS, C

Minimise = Callable[..., float]
"""Takes an objective and constraints, and gives the optimum."""


def optimum(recipe: str, X: Any, y: Any, solver: str) -> float:
    """A recipe's optimum by one of CVXPY's solvers."""

    options = {"eps_abs": 1e-6, "eps_rel": 1e-6} if solver == "SCS" else {}

    def minimise(objective: Any, *constraints: Any) -> float:
        problem = cp.Problem(cp.Minimize(objective), list(constraints))
        return float(problem.solve(solver.upper(), **options))

    return _MODELS[recipe](minimise, X, y)


def l1_by_highs(X: Any, y: Any, method: str) -> float:
    """The L1 recipe's optimum, from its linear program given to HiGHS without CVXPY."""
    margins, (rows, features) = sp.diags_array(y) @ sp.csr_array(X), X.shape
    matrix = sp.hstack([margins, -margins, y[:, None], -y[:, None], sp.eye_array(rows)], "csc")
    costs = np.repeat([recipes.SPARSITY, 0.0, C], [2 * features, 2, rows])
    return float(linprog(costs, -matrix, -np.ones(rows), method=method).fun)


def _features(X: Any, gamma: float | None = None) -> Any:
    gram = rbf_kernel(X, gamma=gamma or recipes.gamma(X))
    packed, pivots, rank, _ = lapack.dpstrf(gram.T, tol=1e-10, lower=1, overwrite_a=1)
    # From a dense matrix with zeros, CVXPY derives NaN bounds, which spoil PIQP's answer.
    return sp.csr_array(np.tril(packed[:, :rank])[pivots.argsort()])


def _function(features: Any, intercept: bool = True) -> tuple[Any, Any]:
    """Half the squared norm of an unknown function, and its values."""
    w = cp.Variable(features.shape[1])
    return cp.sum_squares(w) / 2, features @ w + (cp.Variable() if intercept else 0)


def _hinge(y: Any, values: Any) -> Any:
    return C * cp.sum(cp.pos(1 - cp.multiply(y, values)))


def _tube(residuals: Any, epsilon: float) -> Any:
    return cp.sum(cp.maximum(residuals - epsilon, -residuals - epsilon, 0))


def _fairness(minimise: Minimise, X: Any, y: Any, count: int = 1) -> float:
    norm, f = _function(_features(X))
    gaps = [(g / g.sum() - ~g / (~g).sum()) @ f for g in recipes.groups(X, count)]
    return minimise(norm + _hinge(y, f), *(cp.abs(gap) <= recipes.FAIRNESS for gap in gaps))


def _signs(minimise: Minimise, X: Any, y: Any) -> float:
    w = cp.Variable(X.shape[1])
    return minimise(cp.sum_squares(w) / 2 + _hinge(y, X @ w + cp.Variable()), w[::2] >= 0)


def _monotone(minimise: Minimise, X: Any, y: Any) -> float:
    norm, both = _function(_features(np.vstack([X, recipes.raised(X)]), recipes.gamma(X)))
    f, above = both[: len(y)], both[len(y) :]
    return minimise(norm + C * _tube(y - f, 0.1), above >= f)


def _sparse_weights(minimise: Minimise, X: Any, y: Any, ridge: float) -> float:
    w = cp.Variable(X.shape[1])
    penalty = recipes.SPARSITY * cp.norm1(w) + (ridge and ridge * cp.sum_squares(w))
    return minimise(penalty + _hinge(y, X @ w + cp.Variable()))


def _least_squares(minimise: Minimise, X: Any, y: Any) -> float:
    norm, f = _function(_features(X))
    return minimise(norm + C / 2 * cp.sum_squares(y - f))


def _huber(minimise: Minimise, X: Any, y: Any) -> float:
    norm, f = _function(_features(X))
    return minimise(norm + C / 2 * cp.sum(cp.huber(y - f, 0.3)))


def _svm_plus(minimise: Minimise, X: Any, y: Any) -> float:
    (norm, f), (slack_norm, slack) = (_function(_features(part)) for part in (X[:, 3:], X[:, :3]))
    objective = norm + slack_norm + C * cp.sum(slack)
    return minimise(objective, cp.multiply(y, f) >= 1 - slack, slack >= 0)


def _quantiles(minimise: Minimise, X: Any, y: Any) -> float:
    features = _features(X)
    norms, curves = zip(*(_function(features) for _ in QUANTILES), strict=True)
    residuals = [(tau, y - f) for tau, f in zip(QUANTILES, curves, strict=True)]
    loss = sum(cp.sum(cp.pos(r) + (tau - 1) * r) for tau, r in residuals)
    return minimise(sum(norms) + C * loss, *(low <= high for low, high in pairwise(curves)))


def _ordinal(minimise: Minimise, X: Any, y: Any) -> float:
    (norm, f), cuts, grade = (
        _function(_features(X), False),
        cp.Variable(GRADES - 1),
        recipes.grades(y),
    )
    loss = sum(
        _hinge(-1, f[grade == k] - cuts[k]) + _hinge(1, f[grade == k + 1] - cuts[k])
        for k in range(GRADES - 1)
    )
    return minimise(norm + loss, cp.diff(cuts) >= 0)


def _crammer_singer(minimise: Minimise, X: Any, y: Any) -> float:
    features, own = _features(X), np.eye(CLASSES)[y]
    scores = features @ (W := cp.Variable((features.shape[1], CLASSES)))
    loss = cp.sum(cp.max(scores + 1 - own, axis=1)) - cp.sum(cp.multiply(own, scores))
    return minimise(cp.sum_squares(W) / 2 + C * loss)


def _universum(minimise: Minimise, X: Any, y: Any) -> float:
    norm, f = _function(_features(np.vstack([X, recipes.midpoints(X, y)]), recipes.gamma(X)))
    return minimise(norm + _hinge(y, f[: len(y)]) + 0.5 * _tube(f[len(y) :], 0.05))


def _laplacian(minimise: Minimise, X: Any, y: Any) -> float:
    features, (labels, L) = _features(X), y
    values = features.toarray()
    w = cp.Variable(features.shape[1])
    metric = np.eye(w.size) / 2 + recipes.SMOOTHNESS * values.T @ (L @ values)
    loss = _hinge(labels[::10], features[::10] @ w + cp.Variable())
    return minimise(cp.quad_form(w, metric, assume_PSD=True) + loss)


def _multi_task(minimise: Minimise, X: Any, y: Any) -> float:
    (objective, shared), task = _function(_features(X), False), recipes.tasks(X)
    for rows in (task == each for each in range(TASKS)):
        norm, own = _function(_features(X[rows], recipes.gamma(X)))
        objective += 4 * norm + _hinge(y[rows], shared[rows] + own)
    return minimise(objective)


def _multiple_kernels(minimise: Minimise, X: Any, y: Any) -> float:
    """In one conic problem: minimising over the kernels' weights leaves a mixed norm."""
    blocks = [_features(X, width * recipes.gamma(X)) for width in recipes.WIDTHS]
    weights, lengths = [cp.Variable(block.shape[1]) for block in blocks], cp.Variable(len(blocks))
    f = sum(block @ w for block, w in zip(blocks, weights, strict=True)) + cp.Variable()
    cones = (cp.norm(w) <= lengths[at] for at, w in enumerate(weights))
    return minimise(cp.pnorm(lengths, 4 / 3) ** 2 / 2 + _hinge(y, f), *cones)


def _ramp(minimise: Minimise, X: Any, y: Any) -> float:
    (norm, f), wrong = _function(_features(X)), np.zeros(len(y))
    for _ in range(recipes.MOST_SOLVES):
        value = minimise(norm + _hinge(y, f) + C * (wrong * y) @ f)
        previous, wrong = wrong, 1.0 * (y * f.value < 0)
        if (wrong == previous).all():
            break
    return value


_MODELS: dict[str, Callable[[Minimise, Any, Any], float]] = {
    "fairness": _fairness,
    "fairness in ten groups": partial(_fairness, count=10),
    "signs": _signs,
    "monotone": _monotone,
    "L1": partial(_sparse_weights, ridge=0.0),
    "elastic net": partial(_sparse_weights, ridge=0.5),
    "LS-SVM": _least_squares,
    "Huber": _huber,
    "SVM+": _svm_plus,
    "quantiles": _quantiles,
    "ordinal": _ordinal,
    "Crammer–Singer": _crammer_singer,
    "Crammer–Singer by row_max": _crammer_singer,
    "universum": _universum,
    "Laplacian": _laplacian,
    "multi-task": _multi_task,
    "multiple kernels": _multiple_kernels,
    "ramp": _ramp,
}
