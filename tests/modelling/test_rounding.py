"""Sums of points that cancel are zero, and no constraint."""

import numpy as np
import pytest
import scipy.sparse as sp

import svmqp as sq
from tests.routes import solved


@pytest.mark.parametrize("as_type", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("intercept", ["free", "none"])
def test_groups_of_the_same_points_have_equal_means(intercept, sign, as_type):
    random = np.random.default_rng(0)
    X = random.normal(size=(51, 3))
    y, group = np.sign(X[:, 0] + random.normal(size=51)), X[:17]
    plain = sq.classification(as_type(X), y, intercept=intercept)
    difference = plain.f(as_type(group)).mean() - plain.f(as_type(np.tile(group, (3, 1)))).mean()
    fair = solved(plain.subject_to(sign * difference <= 0))
    assert fair.objective == pytest.approx(solved(plain).objective, rel=1e-9)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("size", [17, 301])
def test_they_have_equal_means_under_a_kernel_too(size, sign):
    random = np.random.default_rng(0)
    X = random.normal(size=(3 * size, 3))
    y, group = np.sign(X[:, 0] + random.normal(size=len(X))), X[:size]
    plain = sq.classification(X, y, kernel=sq.RBF(0.3))
    difference = plain.f(group).mean() - plain.f(np.tile(group, (7, 1))).mean()
    fair, expected = solved(plain.subject_to(sign * difference <= 0)), solved(plain)
    assert fair.objective == pytest.approx(expected.objective, rel=2e-6)
    assert fair.decision_function(X) == pytest.approx(expected.decision_function(X), abs=1e-2)


def test_a_small_difference_beside_a_huge_feature_is_kept():
    f, early, late = sq.Function(intercept="none"), [[1e18, 0.0]], [[1e18, 0.5]]
    form = sq.Problem(sq.squared_norm(f), f(np.array(late)) - f(np.array(early)) >= 1).lower().form
    assert form.design.times(np.array([0.0, 1.0])).tolist() == [0.5]


def test_tiny_features_of_one_function_do_not_excuse_anothers_constraint():
    X = np.random.default_rng(0).normal(size=(30, 2))
    f, g = sq.Function(), sq.Function(intercept="none")
    objective = sq.squared_norm(f) + sq.squared_norm(g) + sq.squared(f(1e-14 * X) - X[:, 0])
    solution = solved(sq.Problem(objective, g(X[:1]) >= 1))
    assert solution.value(g(X[:1]))[0] == pytest.approx(1.0, abs=1e-6)
