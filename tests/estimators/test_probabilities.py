import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn import svm
from sklearn.calibration import _sigmoid_calibration
from sklearn.datasets import load_digits, make_blobs
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from svmqp.estimators import SVC, NuSVC
from svmqp.modelling.coupling import Sigmoids
from svmqp.multiclass.calibration import fit_sigmoids
from svmqp.multiclass.labels import Labels

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated:FutureWarning")

X, y = make_blobs(60, 3, centers=3, cluster_std=3, random_state=0)


def assert_distributions(model, rows):
    probabilities = model.predict_proba(rows)
    assert probabilities.shape == (len(rows), len(model.classes_))
    assert probabilities.min() > 0
    assert_allclose(probabilities.sum(axis=1), 1)
    return probabilities


@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize(("ours", "theirs"), [(SVC, svm.SVC), (NuSVC, svm.NuSVC)])
def test_log_loss_is_as_good_as_libsvms(ours, theirs, classes):
    images, digits = load_digits(n_class=6, return_X_y=True)
    images, labels = images[:, ::5], digits % classes
    mine, libsvm = (
        kind(probability=True, random_state=0).fit(images[::2], labels[::2])
        for kind in (ours, theirs)
    )
    losses = [log_loss(labels[1::2], each.predict_proba(images[1::2])) for each in (mine, libsvm)]
    assert losses[0] <= 1.05 * losses[1]


@pytest.mark.parametrize("labels", [y, y > 0])
def test_libsvms_sigmoids_give_libsvms_probabilities(labels):
    libsvm = svm.SVC(probability=True, tol=1e-9, random_state=0).fit(X, labels)
    model = SVC(probability=True).fit(X, labels)
    model._sigmoids = Sigmoids(-libsvm._probA, libsvm._probB)
    assert_array_equal([model.probA_, model.probB_], [libsvm._probA, libsvm._probB])
    # LIBSVM stops its coupling at an error of 0.005 over the number of classes.
    assert_allclose(model.predict_proba(X), libsvm.predict_proba(X), atol=5e-3)


def test_coupling_recovers_consistent_probabilities():
    p = np.random.default_rng(0).dirichlet(np.ones(7), 20)
    i, j = np.triu_indices(7, 1)
    values = logit(p[:, j] / (p[:, i] + p[:, j]))
    assert_allclose(Sigmoids(np.ones(21), np.zeros(21)).probabilities(values), p, rtol=1e-8)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_sigmoid_is_platts(scale):
    random = np.random.default_rng(0)
    labels, weights = random.random(200) < 0.3, random.random(200)
    values, weights = labels + random.normal(size=200), weights / weights.mean()
    found = fit_sigmoids(Labels.of(labels, 200, 1e-3 * weights), scale * values[None])
    expected = _sigmoid_calibration(values, labels, weights)
    assert_allclose([-scale * found.slopes[0], -found.offsets[0]], expected, rtol=1e-4)


def test_a_class_of_one_row():
    labels = np.where(np.arange(60) == 7, 9, y)
    probabilities = assert_distributions(SVC(probability=True).fit(X, labels), X)
    assert (probabilities.argmax(axis=1) == y).mean() > 0.7
    assert_distributions(SVC(probability=True).fit(X[:2], [0, 1]), X)


def test_rows_without_weight_change_nothing():
    weighted = SVC(probability=True).fit(X, y, sample_weight=y != 1)
    removed = SVC(probability=True).fit(X[y != 1], y[y != 1])
    assert_allclose(assert_distributions(weighted, X), removed.predict_proba(X), atol=1e-5)
    assert_distributions(SVC(probability=True, class_weight={1: 0}).fit(X, y), X)


def test_bagging_small_samples():
    bag = BaggingClassifier(SVC(probability=True), 5, max_samples=0.2, random_state=0).fit(X, y)
    assert bag.score(X, y) > 0.6


@pytest.mark.parametrize("nu", [0.5, 22 / 42])
def test_nu_that_folds_cannot_reach(nu):
    rows, labels = make_blobs([31, 11], random_state=0)
    probabilities = assert_distributions(NuSVC(nu=nu, probability=True).fit(rows, labels), rows)
    assert (probabilities.argmax(axis=1) == labels).mean() > 0.9


def test_a_constant_kernel_gives_about_the_class_shares():
    model = SVC(gamma=0, probability=True).fit(X, y > 0)
    assert_allclose(model.predict_proba(X[:1]), [[1 / 3, 2 / 3]], atol=0.01)


def test_probabilities_leave_the_model_as_it_is_and_repeat():
    frame = pd.DataFrame(X, columns=list("abc"))
    first, second = (SVC(probability=True).fit(frame, y) for _ in range(2))
    assert_array_equal(first.predict_proba(frame), second.predict_proba(frame))
    assert_allclose(first.decision_function(frame), SVC().fit(X, y).decision_function(X), atol=1e-5)


def test_probabilities_must_be_asked_for_before_the_fit():
    assert not hasattr(SVC(), "predict_proba")
    with pytest.raises(NotFittedError, match="probability=True"):
        SVC().fit(X, y).set_params(probability=True).predict_proba(X)
