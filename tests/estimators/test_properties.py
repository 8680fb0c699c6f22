"""Stacked fits of drawn data, judged by the objective of the model that they return."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import svmqp as sq
from svmqp.estimators import SVC, SVR, LinearSVC


@st.composite
def samples(draw):
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    rows, features = draw(st.integers(4, 150)), draw(st.sampled_from([1, 3, 60]))
    X = random.normal(size=(rows, features)) * 10.0 ** draw(st.integers(-1, 1))
    if draw(st.booleans()):
        X = X[random.integers(rows // 2, size=rows)]
    y = X[:, 0] / np.abs(X).max() + draw(st.sampled_from([0, 0.3])) * random.normal(size=rows)
    orders = draw(st.sampled_from([0, 1, 4]))
    weights = 10.0 ** random.uniform(-orders, orders, rows)
    signs = np.where(np.argsort(np.argsort(y)) < rows // 2, -1.0, 1.0)
    return X, y, signs, weights, 10.0 ** draw(st.integers(-3, 2))


def assert_proved(model, objective, problem):
    certificate, other = model.certificate_, sq.solve(problem, formulation="dual")
    slack = 1e-9 * abs(other.objective) + 1e-14
    # Far targets with huge weights can be beyond float64, but then for an ordinary solve too.
    assert model.status_ == "optimal" or (other.status != "optimal" and certificate.gap < 1e-4)
    assert objective == pytest.approx(
        certificate.objective, rel=max(1e-7, certificate.gap), abs=1e-12
    )
    assert certificate.bound <= other.objective + slack
    assert objective <= other.objective * (1 + certificate.gap) + slack


def squared_norm(model, kernel):
    if not len(model.support_):
        return 0.0
    vectors, coefficients = model.support_vectors_, model.dual_coef_[0]
    return coefficients @ kernel(vectors, vectors) @ coefficients


@given(samples())
def test_svc(sample):
    (X, _, signs, weights, C), kernel = sample, sq.RBF(0.3)
    model = SVC(C=C, kernel=kernel).fit(X, signs, weights)
    loss = weights @ np.maximum(0, 1 - signs * model.decision_function(X))
    problem = sq.classification(X, signs, C, kernel=kernel, sample_weight=weights)
    assert_proved(model, 0.5 * squared_norm(model, kernel) + C * loss, problem)


@given(samples())
def test_svr(sample):
    (X, y, _, weights, C), kernel = sample, sq.RBF(0.3)
    model = SVR(C=C, kernel=kernel).fit(X, y + 1000, weights)
    loss = weights @ np.maximum(0, np.abs(y + 1000 - model.predict(X)) - 0.1)
    problem = sq.regression(X, y + 1000, C, kernel=kernel, sample_weight=weights)
    assert_proved(model, 0.5 * squared_norm(model, kernel) + C * loss, problem)


@given(samples())
def test_linear_svc(sample):
    X, _, signs, weights, C = sample
    model = LinearSVC(C=C).fit(X, signs, weights)
    loss = weights @ np.maximum(0, 1 - signs * model.decision_function(X)) ** 2
    norm = np.square(model.coef_).sum() + model.intercept_[0] ** 2
    rest = {"loss": "squared_hinge", "intercept": "penalized", "sample_weight": weights}
    assert_proved(model, 0.5 * norm + C * loss, sq.classification(X, signs, C, **rest))
