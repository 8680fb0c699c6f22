import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning

import svmqp as sq
from svmqp.estimators import LinearSVC, LinearSVR
from tests.data import breast_cancer, diabetes

EXACT = {"tol": 1e-8, "max_iter": 100_000, "random_state": 0}


def assert_same_model(ours, theirs):
    assert ours.status_ == "optimal"
    for name in ("coef_", "intercept_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-4)


def test_sparse_data_with_unsorted_and_repeated_entries_is_left_as_it_was():
    random = np.random.default_rng(0)
    parts = random.normal(size=3000), random.integers(400, size=3000, dtype=np.int32)
    X = sp.csr_array((*parts, np.arange(0, 3001, 10, dtype=np.int32)), (300, 400), copy=True)
    y = random.integers(2, size=300)
    assert_same_model(LinearSVC().fit(X, y), svm.LinearSVC(**EXACT).fit(X.copy().toarray(), y))
    assert_array_equal((X.data, X.indices), parts)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "hinge"},
        {"fit_intercept": False},
        {"intercept_scaling": 5},
        {"class_weight": {0: 3, 1: 0.5}},
        {"penalty": "l1", "C": 0.05},
        {"penalty": "l1", "C": 0.05, "intercept_scaling": 3},
        {"multi_class": "crammer_singer"},
        {"multi_class": "crammer_singer", "intercept_scaling": 2, "C": 0.1},
        {"multi_class": "crammer_singer", "fit_intercept": False},
    ],
    ids=str,
)
def test_classification_equals_liblinear(settings, classes):
    X, y = make_classification(
        60, 6, n_informative=3, n_redundant=0, n_classes=classes, random_state=0
    )
    weights = 1.0 + np.arange(60) % 2
    ours = LinearSVC(**settings).fit(X, y, weights)
    theirs = svm.LinearSVC(**settings, **EXACT).fit(X, y, weights)
    assert_same_model(ours, theirs)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


@pytest.mark.parametrize("settings", [{}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}])
def test_wide_sparse_classification_equals_liblinear(settings):
    X = sp.random_array((45, 2000), density=0.01, rng=0, format="csr")
    y = np.arange(45) % 3
    assert_same_model(LinearSVC(**settings).fit(X, y), svm.LinearSVC(**settings, **EXACT).fit(X, y))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"epsilon": 0.3, "intercept_scaling": 4},
        {"loss": "squared_epsilon_insensitive", "epsilon": 0.2},
        {"fit_intercept": False},
    ],
    ids=str,
)
def test_regression_equals_liblinear(settings):
    X, y = diabetes(60)
    ours, theirs = LinearSVR(**settings).fit(X, y), svm.LinearSVR(**settings, **EXACT).fit(X, y)
    assert_same_model(ours, theirs)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)


def test_l1_with_the_hinge_loss():
    model = LinearSVC("l1", "hinge", C=2, fit_intercept=False).fit([[-1, 0.1], [1, 0.1]], [0, 1])
    assert model.coef_.tolist() == [[pytest.approx(1), 0]]


def test_only_a_small_max_iter_is_a_limit():
    X, y = breast_cancer()
    assert LinearSVC(loss="hinge", C=100, backend="osqp").fit(X[:80], y[:80]).status_ == "optimal"
    with pytest.warns(ConvergenceWarning) as caught:
        assert LinearSVC(loss="hinge", max_iter=1, tol=1e-15).fit(X, y).status_ == "limit"
    assert issubclass(caught[0].category, sq.AccuracyWarning)
