"""The models of docs/recipes.md at any size, each beside the ready-made fit that is nearest to it.

>>> recipe = RECIPES["fairness"]
>>> name, X, y = recipe.data(Data(None, quick=False), 500)
>>> sq.solve(recipe.problem(X, y)).status == recipe.fit(X, y).status == "optimal"
True
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.linalg
from scipy.sparse.csgraph import laplacian
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph
from sklearn.svm import SVC

import svmqp as sq
from benchmarks.data import Data, Dataset
from benchmarks.judge import dense

C = 1.0
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
CLASSES, GRADES, TASKS = 10, 5, 5
WIDTHS = (0.1, 1.0, 10.0)
"""The γ of multiple kernel learning's kernels, as multiples of the usual one."""
_EVEN = np.full(len(WIDTHS), len(WIDTHS) ** -0.5)
SPARSITY, SMOOTHNESS, FAIRNESS = 1.0, 0.1, 0.05
MOST_SOLVES = 50


def gamma(X: Any) -> float:
    """scikit-learn's default γ, from some of the rows."""
    return float(1 / (X.shape[1] * dense(X[:: 1 + X.shape[0] // 500]).var()))


def groups(X: Any, count: int) -> list[Any]:
    """Masks that split the rows at the mean of a feature, for the most even splits."""
    above = dense(X) > dense(X).mean(axis=0)
    return list(above.T[np.abs(above.mean(axis=0) - 0.5).argsort(kind="stable")[:count]])


def raised(X: Any) -> Any:
    """The points with their first feature a little larger."""
    return X + 0.5 * np.eye(X.shape[1])[0]


def grades(y: Any) -> Any:
    """A regression's targets as equally common grades."""
    return np.digitize(y, np.quantile(y, np.arange(1, GRADES) / GRADES))


def tasks(X: Any) -> Any:
    """A task for each row, by the rank of its last feature."""
    return X[:, -1].argsort().argsort() * TASKS // len(X)


def midpoints(X: Any, y: Any) -> Any:
    """Points halfway between the classes, a tenth as many as there are rows."""
    count = min(len(y) // 10, (y > 0).sum(), (y < 0).sum())
    return 0.5 * (X[y > 0][:count] + X[y < 0][:count])


def graph_laplacian(X: Any) -> Any:
    """That of the graph which joins each point to its six nearest."""
    neighbours = kneighbors_graph(X, 6)
    return laplacian(neighbours.maximum(neighbours.T))


def _kernel(X: Any) -> sq.Kernel:
    return sq.RBF(gamma(X))


def _svm(X: Any, y: Any) -> sq.Problem:
    return sq.classification(X, y, C, kernel=_kernel(X))


def _svr(X: Any, y: Any) -> sq.Problem:
    return sq.regression(X, y, C, kernel=_kernel(X))


def _fairness(X: Any, y: Any, count: int = 1) -> sq.Problem:
    svm = _svm(X, y)
    gaps = [svm.f(X[group]).mean() - svm.f(X[~group]).mean() for group in groups(X, count)]
    return svm.subject_to(*([gap <= FAIRNESS, gap >= -FAIRNESS] for gap in gaps))


def _signs(X: Any, y: Any) -> sq.Problem:
    svm = sq.classification(X, y, C)
    return svm.subject_to(svm.f.w[::2] >= 0)


def _monotone(X: Any, y: Any) -> sq.Problem:
    svr = _svr(X, y)
    return svr.subject_to(svr.f(raised(X)) >= svr.f(X))


def _sparse_weights(X: Any, y: Any, ridge: float) -> sq.Problem:
    f = sq.Function()
    return sq.Problem(
        SPARSITY * sq.absolute(f.w) + ridge * sq.squared(f.w) + C * sq.hinge(y * f(X))
    )


def _least_squares(X: Any, y: Any) -> sq.Problem:
    f = sq.Function(_kernel(X))
    return sq.Problem(0.5 * sq.squared_norm(f) + 0.5 * C * sq.squared(y - f(X)))


def _huber(X: Any, y: Any) -> sq.Problem:
    f = sq.Function(_kernel(X))
    return sq.Problem(0.5 * sq.squared_norm(f) + C * sq.huber(y - f(X), 0.3))


def _svm_plus(X: Any, y: Any) -> sq.Problem:
    known, privileged = X[:, 3:], X[:, :3]
    f, slack = sq.Function(_kernel(known)), sq.Function(_kernel(privileged))
    return sq.Problem(
        0.5 * sq.squared_norm(f) + 0.5 * sq.squared_norm(slack) + C * slack(privileged).sum(),
        [y * f(known) >= 1 - slack(privileged), slack(privileged) >= 0],
    )


def _quantiles(X: Any, y: Any) -> sq.Problem:
    curves = {tau: sq.Function(_kernel(X)) for tau in QUANTILES}
    return sq.Problem(
        sum(0.5 * sq.squared_norm(f) + C * sq.pinball(y - f(X), tau) for tau, f in curves.items()),
        [low(X) <= high(X) for low, high in pairwise(curves.values())],
    )


def _ordinal(X: Any, y: Any) -> sq.Problem:
    f, cuts, grade = sq.Function(_kernel(X), "none"), sq.Variable(GRADES - 1), grades(y)
    below, above = grade < GRADES - 1, grade > 0
    loss = sq.hinge(cuts[grade[below]] - f(X)[below]) + sq.hinge(
        f(X)[above] - cuts[grade[above] - 1]
    )
    return sq.Problem(0.5 * sq.squared_norm(f) + C * loss, cuts[:-1] <= cuts[1:])


def _crammer_singer(X: Any, y: Any) -> sq.Problem:
    scores, slack = [sq.Function(_kernel(X), "none") for _ in range(CLASSES)], sq.Variable(len(y))
    own = sum((y == k) * f(X) for k, f in enumerate(scores))
    return sq.Problem(
        0.5 * sum(sq.squared_norm(f) for f in scores) + C * slack.sum(),
        [own - f(X) + slack >= (y != k) for k, f in enumerate(scores)],
    )


def _row_max(X: Any, y: Any) -> sq.Problem:
    f = sq.Function(_kernel(X), "none", outputs=CLASSES)
    lead = f(X)[np.arange(len(y)), y][:, None] - f(X)
    wanted = y[:, None] != np.arange(CLASSES)
    return sq.Problem(0.5 * sq.squared_norm(f) + C * sq.row_max(wanted - lead))


def _universum(X: Any, y: Any) -> sq.Problem:
    f = sq.Function(_kernel(X))
    off_boundary = sq.absolute(f(midpoints(X, y)), 0.05)
    return sq.Problem(0.5 * sq.squared_norm(f) + C * sq.hinge(y * f(X)) + 0.5 * off_boundary)


def _laplacian(X: Any, y: Any) -> sq.Problem:
    """Every tenth row has a label. ``y`` also holds the graph, which is not timed."""
    f, (labels, L) = sq.Function(_kernel(X)), y
    loss = C * sq.hinge(labels[::10] * f(X[::10]))
    return sq.Problem(0.5 * sq.squared_norm(f) + SMOOTHNESS * sq.quad_form(f(X), L) + loss)


def _multi_task(X: Any, y: Any) -> sq.Problem:
    shared, own = sq.Function(_kernel(X), "none"), sq.Function(_kernel(X), outputs=TASKS)
    score = shared(X) + own(X)[np.arange(len(y)), tasks(X)]
    norms = 0.5 * sq.squared_norm(shared) + 2 * sq.squared_norm(own)
    return sq.Problem(norms + C * sq.hinge(y * score))


def _ranking(X: Any, y: Any, linear: bool = False) -> sq.Problem:
    pairs = np.argwhere(y[:, None] > y)
    return sq.ranking(X, pairs, C / len(y), kernel=None if linear else _kernel(X))


def _kernel_sum(X: Any, y: Any, theta: Any = _EVEN) -> sq.Problem:
    parts = [sq.Function(sq.RBF(width * gamma(X)), "none") for width in WIDTHS]
    norms = sum(sq.squared_norm(part) / t for part, t in zip(parts, theta, strict=True))
    return sq.Problem(0.5 * norms + C * sq.hinge(y * (sum(f(X) for f in parts) + sq.Variable())))


def _multiple_kernels(X: Any, y: Any) -> sq.Solution:
    theta, solution = _EVEN, None
    for _ in range(MOST_SOLVES):
        solution = sq.solve(problem := _kernel_sum(X, y, theta), warm_start=solution)
        norms = [solution.value(sq.squared_norm(f)) for f in problem.functions]
        previous, theta = theta, np.cbrt(norms) / np.linalg.norm(np.cbrt(norms))
        if np.allclose(theta, previous, atol=1e-4):
            break
    return solution


def _ramp(X: Any, y: Any) -> sq.Solution:
    f = sq.Function(_kernel(X))
    margin, wrong, solution = y * f(X), np.zeros(len(y), dtype=bool), None
    convex = 0.5 * sq.squared_norm(f) + C * sq.hinge(margin)
    for _ in range(MOST_SOLVES):
        solution = sq.solve(sq.Problem(convex + C * margin[wrong].sum()), warm_start=solution)
        previous, wrong = wrong, solution.value(margin) < 0
        if (wrong == previous).all():
            break
    return solution


def _solved(problem: Callable[[Any, Any], sq.Problem], X: Any, y: Any) -> sq.Solution:
    return sq.solve(problem(X, y))


def _separate_quantiles(X: Any, y: Any) -> None:
    for tau in QUANTILES:
        sq.solve(sq.quantile_regression(X, y, tau, C, kernel=_kernel(X)))


def _one_against_rest(X: Any, y: Any) -> None:
    for k in range(CLASSES):
        sq.solve(_svm(X, y == k))


def _deformed_kernel(X: Any, y: Any) -> None:
    """The Laplacian SVM's closed form: an SVM with the kernel (I + 2γKL)⁻¹K, by LIBSVM."""
    K, (labels, L) = rbf_kernel(X, gamma=gamma(X)), y
    system = (2 * SMOOTHNESS * L @ K).T
    system[np.diag_indices(len(K))] += 1
    deformed = scipy.linalg.solve(system, K[:, ::10], overwrite_a=True, check_finite=False)[::10]
    SVC(C=C, kernel="precomputed", tol=1e-5).fit(deformed, labels[::10])


def rows_of(source: str, data: Data, rows: int) -> Dataset:
    """A seeded choice of a public set's rows, or all of them if it has too few."""
    return _chosen(data.public(source, standardised=source in ("ijcnn1", "cod-rna.std")), rows)


def _chosen(dataset: Dataset, rows: int) -> Dataset:
    name, X, y = dataset
    chosen = np.random.default_rng(0).permutation(len(y))[:rows]
    return Dataset(f"{name.rpartition(' (')[0]} ({len(chosen):,} rows)", X[chosen], y[chosen])


def _targets(data: Data, rows: int) -> Dataset:
    name, X, _ = rows_of("cod-rna.std", data, rows)
    return Dataset(f"feature 1 of {name}", X[:, 1:], X[:, 0])


def _letters(data: Data, rows: int) -> Dataset:
    (name, X, y), test = data.public("letter.scale"), data.public("letter.scale.t")
    both = Dataset(name, np.vstack([X, test.X]), np.append(y, test.y))
    name, X, y = _chosen(both, data.rows(rows))
    return Dataset(f"{name} in {CLASSES} classes", X, y.astype(int) % CLASSES)


def _with_graph(data: Data, rows: int) -> Dataset:
    name, X, y = _LABELS(data, rows)
    return Dataset(name, X, (y, graph_laplacian(X)))


_SVM, _SVR, _LINEAR_SVM = (partial(_solved, model) for model in (_svm, _svr, sq.classification))
_LABELS, _ADULT = partial(rows_of, "cod-rna.std"), partial(rows_of, "a9a")


@dataclass(frozen=True)
class Recipe:
    """A model, its data at any size, and what a user would fit without it.

    Attributes:
        problem: The model; for one that needs repeated solves, the first of those.
        repeated: The whole procedure, if there is one.
    """

    problem: Callable[[Any, Any], sq.Problem]
    data: Callable[[Data, int], Dataset] = _LABELS
    plain: Callable[[Any, Any], Any] = _SVM
    repeated: Callable[[Any, Any], sq.Solution] | None = None

    def fit(self, X: Any, y: Any) -> sq.Solution:
        """From arrays to the final solution."""
        return self.repeated(X, y) if self.repeated else _solved(self.problem, X, y)


RECIPES = {
    "fairness": Recipe(_fairness, _ADULT),
    "fairness in ten groups": Recipe(partial(_fairness, count=10), partial(rows_of, "ijcnn1")),
    "signs": Recipe(_signs, _ADULT, _LINEAR_SVM),
    "monotone": Recipe(_monotone, _targets, _SVR),
    "L1": Recipe(partial(_sparse_weights, ridge=0.0), _ADULT, _LINEAR_SVM),
    "elastic net": Recipe(partial(_sparse_weights, ridge=0.5), _ADULT, _LINEAR_SVM),
    "LS-SVM": Recipe(_least_squares),
    "Huber": Recipe(_huber, _targets, _SVR),
    "SVM+": Recipe(_svm_plus),
    "quantiles": Recipe(_quantiles, _targets, _separate_quantiles),
    "ordinal": Recipe(_ordinal, _targets, _SVR),
    "Crammer–Singer": Recipe(_crammer_singer, _letters, _one_against_rest),
    "Crammer–Singer by row_max": Recipe(_row_max, _letters, _one_against_rest),
    "universum": Recipe(_universum),
    "Laplacian": Recipe(_laplacian, _with_graph, _deformed_kernel),
    "multi-task": Recipe(_multi_task),
    "multiple kernels": Recipe(_kernel_sum, repeated=_multiple_kernels),
    "ramp": Recipe(_svm, repeated=_ramp),
}
RANKING = Recipe(_ranking, _targets, partial(_solved, partial(_ranking, linear=True)))
