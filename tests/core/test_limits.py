"""A solve that is stopped still gives a sensible model."""

import numpy as np
import pytest

import svmqp as sq
from tests.core.test_native import RBF, labelled
from tests.data import public_set
from tests.routes import Strategy, forced, solved, strategies_for

pytestmark = pytest.mark.filterwarnings("ignore::svmqp.AccuracyWarning")
BACKENDS = pytest.mark.parametrize("backend", ["native", "osqp", "cvxopt", "clarabel"])


def recomputed(solution, X, y, C):
    values = solution.decision_function(X)
    is_linear = hasattr(solution, "w")
    norm = solution.w @ solution.w if is_linear else (solution.alpha * y) @ (values - solution.b)
    return norm / 2 + C * np.maximum(1 - y * values, 0).sum()


@BACKENDS
@pytest.mark.parametrize("kernel", [None, sq.Polynomial(3)], ids=["linear", "cubic"])
@pytest.mark.parametrize("max_iter", [1, 3])
def test_it_is_never_worse_than_the_zero_model(backend, kernel, max_iter):
    X, y = labelled(200)
    X, C = 3 * X, 100.0
    for strategy in strategies_for(kernel):
        problem = sq.classification(X, y, C, kernel=kernel)
        solution = forced(problem, strategy, backend, rows=40, max_iter=max_iter, polish=False)
        assert solution.status == "limit"
        assert solution.objective <= 2 * C * min((y > 0).sum(), (y < 0).sum())
        assert solution.objective == pytest.approx(recomputed(solution, X, y, C), rel=1e-7)
        assert 0 <= solution.alpha.min() <= solution.alpha.max() <= C


def crammer_singer(X, label, kernel, intercept="none"):
    scores = [sq.Function(kernel, intercept=intercept) for _ in range(label.max() + 1)]
    slack = sq.Variable(len(X))
    own = sum((label == k) * f(X) for k, f in enumerate(scores))
    rules = [own - f(X) + slack >= (label != k) for k, f in enumerate(scores)]
    return sq.Problem(0.5 * sum(map(sq.squared_norm, scores)) + slack.sum(), rules), slack


@BACKENDS
@pytest.mark.parametrize("intercept", ["none", "free"])
@pytest.mark.parametrize("working_set", [False, True])
def test_slack_variables_are_recomputed(backend, intercept, working_set):
    X, _ = labelled(60)
    problem, slack = crammer_singer(X, np.digitize(X[:, 0], [-0.5, 0.5]), RBF, intercept)
    solution = sq.solve(problem, backend, max_iter=2, polish=False, working_set=working_set)
    assert solution.status == "limit"
    assert solution.certificate.violation <= 1e-7
    assert solution.value(slack).min() >= -1e-7
    assert solved(problem).objective <= solution.objective <= 60


@BACKENDS
def test_a_constraint_that_the_zero_model_keeps_is_kept(backend):
    X, y = labelled(200)
    svm = sq.classification(X, y, kernel=RBF)
    difference = svm.f(X[y > 0]).mean() - svm.f(X[y < 0]).mean()
    solution = sq.solve(svm.subject_to(difference <= 0.05), backend, max_iter=1, polish=False)
    assert solution.status == "limit"
    assert solution.value(difference) <= 0.05 + 1e-7


def test_printing_shows_a_violation():
    X, _ = labelled(200)
    problem = sq.classification(X, X[:, 0] * X[:, 1] > 0, np.inf, kernel=RBF)
    solution = sq.solve(problem, "osqp", max_iter=1, polish=False)
    assert solution.certificate.violation > 1e-3
    assert f"violation {solution.certificate.violation:.1e}" in str(solution)


@pytest.mark.parametrize("repeats", [0, 100])
def test_a_time_limit_too_short_for_any_bound_gives_a_samples_model(monkeypatch, repeats):
    monkeypatch.setattr("svmqp.solving.plan._first_certificate_seconds", lambda _: 80.0)
    data, kernel = np.random.default_rng(0).normal(size=(4000, 3)), sq.RBF(0.2)
    data[4000 - repeats :] = data[:repeats]
    problem = sq.one_class(data, 0.3, kernel=kernel)
    solution = sq.solve(problem, time_limit=60, working_set=True)
    assert (solution.plan.strategy, solution.status) == (Strategy.SAMPLE, "limit")
    assert 0 <= solution.alpha.min() <= solution.alpha.max() <= 1
    values = solution.decision_function(data)
    loss = np.maximum(-values, 0).sum() + 1200 * solution.b
    assert solution.objective == pytest.approx(0.5 * solution.alpha @ (values - solution.b) + loss)
    assert (solution.predict(data) == solved(problem).predict(data)).mean() > 0.95


@pytest.mark.parametrize("backend", ["auto", "osqp"])
def test_a_cubic_kernel_on_raw_australian(backend):
    problem = sq.classification(*public_set("australian"), kernel=sq.Polynomial(3, 1 / 14, 0))
    assert sq.solve(problem, backend, time_limit=5).objective <= 614
