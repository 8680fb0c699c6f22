"""Converted estimators, run by onnxruntime."""

import numpy as np
import onnxruntime
import pytest
import scipy.sparse as sp
from skl2onnx import to_onnx
from sklearn import svm
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import svmqp as sq
import svmqp.onnx
from svmqp import estimators as e

RAW, KIND = load_wine(return_X_y=True)
X, MANY = scale(RAW)[::2, :5].astype(np.float32), np.array(["é", "b", "c"])[KIND[::2]]
NEW = np.random.default_rng(0).normal(size=(200, 5)).astype(np.float32)
TWO, TARGET = np.where(MANY == "b", 5, 2), X[:, 0] * X[:, 1]


def run(estimator, new=NEW, **options):
    graph = to_onnx(estimator, new[:1], options=options or None)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return session.run(None, {session.get_inputs()[0].name: new})


def kind(each):
    return each if isinstance(each, str) else type(each).__name__


def with_kernel(X, y, kernel=None):
    return sq.classification(X, y, kernel=kernel)


MIXED = 2 * sq.Matern(2, 2.5).on([0, 3]) * sq.RBF([0.1, 0, 0.3, 0.2, 1]) + sq.Polynomial(2).on([4])
CLASSIFIERS = [
    *(e.SVC(kernel=kernel, coef0=1) for kernel in ("linear", "poly", "rbf")),
    e.SVC(kernel=sq.RBF(sigma=2), decision_function_shape="ovo"),
    e.NuSVC(nu=0.3),
    e.SVC(kernel=sq.Laplacian(0.3), decision_function_shape="ovo"),
    e.SVC(kernel=MIXED),
    e.LinearSVC(),
    e.LinearSVC(penalty="l1", fit_intercept=False),
    e.CustomSVM(with_kernel),
    e.CustomSVM(with_kernel, kernel=sq.RBF(0.2)),
]


@pytest.mark.parametrize("y", [TWO, MANY], ids=["2", "3"])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=kind)
def test_classifiers(estimator, y):
    estimator.fit(X, y)
    labels, scores = run(estimator)
    assert labels.tolist() == estimator.predict(NEW).tolist()
    expected = estimator.decision_function(NEW)
    scores = scores if expected.ndim > 1 else scores[:, -1]
    np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("y", [TWO, MANY], ids=["2", "3"])
@pytest.mark.parametrize(
    ("name", "options"), [("SVC", {"zipmap": False, "raw_scores": True}), ("LinearSVC", {})]
)
def test_the_outputs_are_those_of_scikit_learns_estimator(name, options, y):
    ours, theirs = (getattr(each, name)(tol=1e-7).fit(X, y) for each in (e, svm))
    for got, expected in zip(run(ours, **options), run(theirs, **options), strict=True):
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(got, expected, atol=1e-3)


@pytest.mark.parametrize("y", [TWO, MANY], ids=["2", "3"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", sq.Laplacian(0.3)], ids=kind)
def test_probabilities(kernel, y):
    estimator = e.SVC(kernel=kernel, probability=True).fit(X, y)
    labels, probabilities = run(estimator, zipmap=False)
    assert labels.tolist() == estimator.predict(NEW).tolist()
    # The runtime stops coupling at an error of 0.005 / classes, as LIBSVM does.
    np.testing.assert_allclose(probabilities, estimator.predict_proba(NEW), atol=5e-3)
    scores = run(estimator, zipmap=False, raw_scores=True)[1]
    expected = estimator.decision_function(NEW)
    np.testing.assert_allclose(scores if y is MANY else scores[:, 1], expected, atol=1e-4)
    assert run(estimator)[1][0] == dict(zip(estimator.classes_, probabilities[0], strict=True))


@pytest.mark.parametrize(
    "estimator",
    [
        e.SVR(),
        e.SVR(kernel="linear"),
        e.SVR(epsilon=99),
        e.NuSVR(kernel="poly", degree=2),
        e.LinearSVR(),
        e.CustomSVM(sq.quantile_regression, task="regression", quantile=0.8),
        e.OneClassSVM(nu=0.2),
        e.OneClassSVM(nu=0.2, kernel=sq.Laplacian(0.2)),
        e.SVR(kernel=MIXED),
        e.SVR(kernel=MIXED, epsilon=99),
        e.CustomSVM(sq.svdd, task="outliers", C=0.1),
        e.CustomSVM(sq.svdd, task="outliers", C=0.1, kernel=sq.RBF(0.2)),
        e.OneClassSVM(kernel="poly", coef0=1, degree=2),
    ],
    ids=kind,
)
def test_regressors_and_outlier_detectors(estimator):
    estimator.fit(sp.csr_array(X), TARGET)
    new = np.vstack([NEW, X])
    outputs = run(estimator, new)
    np.testing.assert_allclose(outputs[0].ravel(), estimator.predict(new), atol=1e-4)
    if is_outlier_detector(estimator):
        np.testing.assert_allclose(outputs[1].ravel(), estimator.decision_function(new), atol=1e-3)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), PCA(3), e.SVC()),
        make_pipeline(StandardScaler(), e.SVC(probability=True)),
        make_pipeline(StandardScaler(), e.SVR()),
        e.GridSearchCV(make_pipeline(StandardScaler(), e.SVC()), {"svc__C": [1, 9]}, cv=2),
        make_pipeline(StandardScaler(), e.GridSearchCV(e.LinearSVR(), {"C": [1, 9]}, cv=2)),
        GridSearchCV(e.LinearSVC(), {"C": [1, 9]}, cv=2),
        CalibratedClassifierCV(e.SVC(), cv=2),
        CalibratedClassifierCV(e.LinearSVC(), cv=2),
    ],
    ids=kind,
)
@pytest.mark.parametrize("y", [TWO, KIND[::2]], ids=["2", "3"])
def test_inside_other_estimators(estimator, y):
    estimator.fit(X, y)
    outputs = run(estimator, **({"zipmap": False} if is_classifier(estimator) else {}))
    np.testing.assert_allclose(outputs[0].ravel(), estimator.predict(NEW), atol=1e-4)
    if hasattr(estimator, "predict_proba"):
        np.testing.assert_allclose(outputs[1], estimator.predict_proba(NEW), atol=5e-3)


def test_standard_operators_keep_double_precision():
    counts = np.round(np.abs(NEW), 0).astype(np.float64)
    estimator = e.SVR(kernel=sq.ChiSquared(0.5)).fit(counts[:50], TARGET[:50])
    np.testing.assert_allclose(run(estimator, counts)[0][:, 0], estimator.predict(counts))


@pytest.mark.parametrize("binary", [e.SVC(), e.LinearSVC()], ids=kind)
def test_one_against_the_rest_of_many_classes(binary):
    estimator = OneVsRestClassifier(binary).fit(X, MANY)
    assert run(estimator, zipmap=False)[0].tolist() == estimator.predict(NEW).tolist()


@pytest.mark.parametrize(
    ("estimator", "data", "cause"),
    [
        (e.SVC(kernel="precomputed"), X.astype(float) @ X.T, "a precomputed kernel"),
        (e.SVC(kernel=lambda A, B: A @ B.T), X, "the kernel"),
        (e.SVC(kernel=sq.Matern(nu=0.7)), X, "the kernel Matern"),
        (e.SVC(break_ties=True), X, "break_ties"),
    ],
)
def test_what_is_not_converted_is_named(estimator, data, cause):
    with pytest.raises(sq.InputError, match=f"ONNX export cannot hold {cause}"):
        run(estimator.fit(data, MANY), data.astype(np.float32))
