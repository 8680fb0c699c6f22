"""No constant, sentinel, wild row or huge weight loosens the accuracy of the rest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

import svmqp as sq
from svmqp.presolve.repeats import MergeRepeats
from tests.core.test_native import labelled
from tests.data import diabetes, public_set
from tests.routes import Strategy, forced, solved, strategies_for

BACKENDS = ["native", "osqp", "cvxopt", "clarabel"]
ROUTES = [
    pytest.param(kernel, strategy, backend, id=f"{name}-{strategy.name}-{backend}")
    for name, kernel in {"linear": None, "rbf": sq.RBF(0.1)}.items()
    for strategy in strategies_for(kernel)
    for backend in BACKENDS
]
on_every_strategy = pytest.mark.parametrize(("kernel", "strategy", "backend"), ROUTES)


def values(problem, X, strategy, backend):
    solution = forced(problem, strategy, backend, rows=40)
    assert solution.status == "optimal"
    return solution.decision_function(X)


@on_every_strategy
def test_a_constant_changes_nothing(kernel, strategy, backend):
    X, y = labelled(150)
    plain = sq.classification(X, y, kernel=kernel)
    first, second = (
        forced(sq.Problem(plain.objective + constant), strategy, backend, rows=40)
        for constant in (0.0, 1e12)
    )
    assert (second.status, second.gap) == ("optimal", first.gap)
    assert_allclose(second.decision_function(X), first.decision_function(X), atol=1e-12)
    assert second.objective - 1e12 == pytest.approx(first.objective, abs=1e-3)


@on_every_strategy
@pytest.mark.parametrize("count", [1, 20])
def test_sentinel_targets_act_as_any_outliers(kernel, strategy, backend, count):
    X, y = diabetes(150)
    near, far = y.copy(), y.copy()
    near[:count], far[:count] = 100, 9999999999
    peer = svm.SVR(kernel="linear" if kernel is None else "rbf", gamma=0.1, tol=1e-8)
    found = values(sq.regression(X, far, kernel=kernel), X, strategy, backend)
    assert_allclose(found, peer.fit(X, near).predict(X), atol=0.02)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kernel", [None, sq.RBF(0.1)], ids=["linear", "rbf"])
@pytest.mark.parametrize(
    "build",
    [
        lambda X, y, kernel: sq.regression(X, y + 1e6, kernel=kernel),
        lambda X, y, kernel: sq.nu_regression(X, y, kernel=kernel),
        lambda X, y, kernel: sq.quantile_regression(X, -y, 0.3, kernel=kernel),
        lambda X, y, kernel: sq.Problem(
            sq.squared_norm(f := sq.Function(kernel)) + sq.huber(y - f(X), 0.5)
        ),
    ],
    ids=["shifted", "nu", "quantile", "huber"],
)
def test_moving_an_outlier_further_out_changes_nothing(build, kernel, backend):
    X, y = diabetes(150)
    near, far = (
        solved(build(X, np.append(outlier, y[1:]), kernel), backend=backend).decision_function(X)
        for outlier in (100, 1e10)
    )
    assert_allclose(far, near, rtol=0, atol=0.02)


@on_every_strategy
def test_heavy_contradicting_twins_do_not_hide_the_rest(kernel, strategy, backend):
    X, y = labelled(150)
    X[1], y[1] = X[0], -y[0]

    def with_twins(weight):
        weights = np.append([weight, weight], np.ones(148))
        return sq.classification(X, y, kernel=kernel, sample_weight=weights)

    expected = solved(with_twins(1e3), tol=1e-9).decision_function(X)
    assert_allclose(values(with_twins(1e7), X, strategy, backend), expected, atol=0.03)


def weighted_grid(rows, side):
    random = np.random.default_rng(0)
    X = random.integers(0, side, (rows, 2)).astype(float)
    y = np.where(np.hypot(*(X - side / 2).T) < side / 3, 1.0, -1.0)
    return X, y, 10 ** random.uniform(-8, 8, rows)


def objective_of(solution, X, y, weights):
    beta = solution.alpha * y
    support = beta.nonzero()[0]
    norm = beta[support] @ rbf_kernel(X[support], gamma=0.1) @ beta[support]
    return norm / 2 + weights @ np.maximum(1 - y * solution.decision_function(X), 0)


@pytest.mark.parametrize("backend", ["auto", "osqp"])
def test_repeated_rows_with_weights_over_sixteen_orders(backend):
    X, y, weights = weighted_grid(4000, 30)
    problem = sq.classification(X, y, kernel=sq.RBF(0.1), sample_weight=weights)
    solution = solved(problem, backend=backend)
    assert "merge repeated rows" in solution.plan.presolve
    assert objective_of(solution, X, y, weights) == pytest.approx(solution.objective, rel=1e-6)


def test_a_fault_in_undoing_a_step_is_caught(monkeypatch):
    X, y, _ = weighted_grid(200, 8)
    undo = MergeRepeats.undo
    monkeypatch.setattr(
        MergeRepeats,
        "undo",
        lambda self, point: undo(self, point._replace(alpha=0.9 * point.alpha)),
    )
    solution = forced(sq.classification(X, y, kernel=sq.RBF(0.1)), Strategy.DECOMPOSITION)
    assert solution.status == "inaccurate"
    assert objective_of(solution, X, y, np.ones(200)) == pytest.approx(solution.objective)


@pytest.mark.parametrize("backend", ["auto", "osqp"])
@pytest.mark.parametrize("rows", [300, 3000])
def test_a_nearly_constant_kernel_finds_its_outliers(backend, rows):
    random = np.random.default_rng(0)
    seconds = random.uniform(0, 86400, rows)
    X = np.column_stack([1.7e9 + seconds, random.normal(size=(rows, 3))])
    solution = solved(sq.one_class(X, 0.1, kernel=sq.RBF(1 / (4 * X.var()))), backend=backend)
    is_outlier = solution.decision_function(X) < 0
    assert is_outlier.mean() == pytest.approx(0.1, abs=0.02)
    # Such a kernel sees only the distance in time from the middle of the day.
    assert np.abs(seconds[is_outlier] - 43200).min() > 0.8 * 43200


@pytest.mark.parametrize("backend", ["auto", "osqp"])
@pytest.mark.parametrize("kernel", [None, sq.RBF(1 / 8)], ids=["linear", "rbf"])
def test_abalone_with_a_sentinel(backend, kernel):
    X, y = public_set("abalone")
    X, scores = scale(X.toarray()), []
    for sentinel in (100, 9999999999):
        solution = solved(
            sq.regression(X, np.append(sentinel, y[1:]), kernel=kernel), backend=backend
        )
        scores.append(r2_score(y[1:], solution.predict(X[1:])))
    assert scores[1] == pytest.approx(scores[0], abs=1e-3)
    assert scores[1] > 0.5


@pytest.mark.parametrize("backend", ["auto", "osqp"])
def test_spambase_with_a_constant(backend):
    X, y = public_set("spambase")
    plain = sq.classification(scale(X.toarray()), y, kernel=sq.RBF(0.02))
    solution = solved(sq.Problem(plain.objective + 1e12), backend=backend)
    assert solution.objective - 1e12 == pytest.approx(837.51, abs=0.01)
