import inspect
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score

import svmqp as sq
from svmqp import estimators
from svmqp.estimators import SVC, SVR, NuSVC, OneClassSVM
from tests.data import public_set

X, LABELS = make_blobs(80, 3, centers=4, cluster_std=0.5, center_box=(-1, 2), random_state=0)
NEW = np.random.default_rng(0).normal(size=(200, 3))
TARGETS = {"two": np.where(LABELS < 2, "a", "b"), "four": LABELS, "values": np.sin(X).sum(axis=1)}
NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"]


def as_array(value):
    return value.toarray() if sp.issparse(value) else np.asarray(value)


def gaussian(A, B):
    return rbf_kernel(A, B, gamma=0.7)


@pytest.mark.parametrize("name", NAMES)
def test_parameters_and_defaults_are_scikit_learns(name):
    theirs, ours = (inspect.signature(getattr(each, name)).parameters for each in (svm, estimators))
    assert ours.keys() - theirs.keys() == {"backend", "formulation", "warm_start"}
    for key in theirs.keys() - {"tol", "probability"}:
        assert (ours[key].default, ours[key].kind) == (theirs[key].default, theirs[key].kind)


@pytest.mark.parametrize(
    ("kernel", "storage"),
    [
        ("rbf", np.asarray),
        ("rbf", sp.csr_matrix),
        ("linear", np.asarray),
        ("linear", sp.csr_matrix),
        ("poly", np.asarray),
        ("precomputed", lambda rows: gaussian(rows, X)),
        (gaussian, np.asarray),
        (gaussian, sp.csr_matrix),
    ],
)
@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((name, target) for name in ("SVC", "NuSVC") for target in ("two", "four")),
        *((name, "values") for name in ("SVR", "NuSVR", "OneClassSVM")),
    ],
)
def test_fitted_attributes_equal_scikit_learns(name, target, kernel, storage):
    train, new, y = storage(X), storage(NEW), TARGETS[target]
    settings = {"kernel": kernel, "coef0": 1.0, "degree": 2}
    if name == "OneClassSVM":
        settings["nu"] = 0.33  # With ν n whole, neither b nor the support need be unique.
    elif name.startswith("Nu"):
        settings["nu"] = 0.73
    ours = getattr(estimators, name)(**settings).fit(train, y)
    theirs = getattr(svm, name)(tol=1e-9, **settings).fit(train, y)
    assert ours.status_ == "optimal"
    attributes = {key for key in vars(theirs) if key.endswith("_") and not key.startswith("_")}
    for key in attributes | {"n_support_"} | ({"coef_"} if kernel == "linear" else set()):
        mine, expected = getattr(ours, key), getattr(theirs, key)
        assert type(mine) is type(expected), key
        assert as_array(mine).shape == as_array(expected).shape, key
        if key == "classes_":
            assert_array_equal(mine, expected)
        elif key != "n_iter_":
            assert_allclose(as_array(mine), as_array(expected), atol=2e-3, rtol=2e-3, err_msg=key)
    assert hasattr(ours, "coef_") == (kernel == "linear")
    if is_classifier(ours):
        assert_array_equal(ours.predict(new), theirs.predict(new))
        ours.decision_function_shape = theirs.decision_function_shape = "ovo"
    values = "predict" if name.endswith("SVR") else "decision_function"
    assert_allclose(getattr(ours, values)(new), getattr(theirs, values)(new), atol=1e-3)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 2: 0.2}])
def test_class_weights(class_weight):
    ours = SVC(class_weight=class_weight).fit(X[:50], LABELS[:50])
    theirs = svm.SVC(class_weight=class_weight, tol=1e-9).fit(X[:50], LABELS[:50])
    assert_allclose(ours.class_weight_, theirs.class_weight_)
    assert_allclose(ours.decision_function(NEW), theirs.decision_function(NEW), atol=1e-4)


def test_ties_break_as_in_scikit_learn():
    new = np.random.default_rng(0).normal(scale=5, size=(2000, 3))
    found = []
    for settings in ({"kernel": "linear"}, {"kernel": "linear", "break_ties": True}):
        found.append(SVC(**settings).fit(X, LABELS).predict(new))
        assert_array_equal(found[-1], svm.SVC(tol=1e-9, **settings).fit(X, LABELS).predict(new))
    assert (found[0] != found[1]).any()
    with pytest.raises(ValueError, match="break_ties must be False"):
        SVC(break_ties=True, decision_function_shape="ovo").fit(X, LABELS).predict(new)


@pytest.mark.parametrize("settings", [{"gamma": 0}, {"kernel": "poly", "degree": 0}])
def test_constant_kernels_predict_the_majority(settings):
    assert_array_equal(SVC(**settings).fit(X, LABELS > 0).predict(NEW), True)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array, lambda rows: rows + 1e8])
def test_scale_uses_the_weighted_variance(storage):
    weights = np.arange(80) % 3
    model = SVR().fit(storage(X), TARGETS["values"], weights)
    assert model._gamma == pytest.approx(1 / (3 * X.repeat(weights, axis=0).var()))


def test_a_callable_kernel_takes_text():
    def shared_letters(left, right):
        return np.array([[len(set(a) & set(b)) for b in right] for a in left])

    words, labels = ["ab", "abc", "xy", "xyz", "mn", "mno"], [0, 0, 1, 1, 2, 2]
    model = SVC(kernel=shared_letters).fit(words, labels)
    assert model.predict(["ba", "yz", "on"]).tolist() == [0, 1, 2]


def test_precomputed_kernels_cross_validate():
    scores = cross_val_score(SVC(kernel="precomputed"), gaussian(X, X), LABELS, cv=2)
    assert_array_equal(scores, cross_val_score(SVC(kernel=sq.RBF(0.7)), X, LABELS, cv=2))


def test_class_weights_count_in_nu():
    y = LABELS < 2
    model = NuSVC(nu=0.4, gamma=1.0, class_weight={True: 2}).fit(X, y)
    expected = sq.solve(sq.nu_classification(X, y, 0.4, kernel=sq.RBF(1.0), sample_weight=1 + y))
    assert_allclose(model.decision_function(NEW), expected.decision_function(NEW), atol=1e-6)
    with pytest.warns(UserWarning, match="at most 0.182"):
        assert NuSVC(nu=0.4, class_weight={True: 10}).fit(X, y).predict(NEW).all()


def test_nu_is_never_clipped():
    with pytest.raises(sq.InputError, match=r"at most 0\.3"):
        NuSVC(nu=0.4, class_weight={0: 1}).fit(X[:20], np.arange(20) < 3)


def test_a_pair_without_a_margin_is_an_error_only_if_all_are():
    twins = [[0.0], [1.0], [0.0], [1.0], [5.0], [6.0]]
    with pytest.raises(sq.InputError, match="nu is too small"):
        NuSVC().fit(twins[:4], list("aabb"))
    with pytest.warns(UserWarning, match="class b against class a: nu is too small"):
        assert NuSVC().fit(twins, list("aabbcc")).predict([[5.5]]) == ["c"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "sigmoid"}, "sigmoid kernel is indefinite"),
        ({"kernel": "gauss"}, "unknown kernel"),
        ({"kernel": "poly", "coef0": -1}, "negative coef0"),
        ({"gamma": "large"}, "unknown gamma"),
        ({"gamma": -1}, "gamma must be"),
        ({"C": 0}, "C must be"),
        ({"max_iter": -2}, "max_iter must be"),
        ({"backend": "gurobi"}, "unknown backend"),
    ],
)
def test_a_refused_fit_leaves_no_model(settings, message):
    model = SVC().fit(X, LABELS).set_params(**settings)
    with pytest.raises(sq.InputError, match=message):
        model.fit(X, LABELS)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_fit_without_a_proof_warns():
    with pytest.warns(ConvergenceWarning, match="certified error"):
        model = SVC(max_iter=1, tol=1e-15).fit(X, LABELS)
    assert (model.fit_status_, model.status_, len(model.certificates_)) == (1, "limit", 6)
    assert model.certificate_.gap == max(each.gap for each in model.certificates_)


def test_backend_and_formulation_are_used():
    model = SVC(backend="clarabel", formulation="slack").fit(X, LABELS)
    assert (model.backend_, model.formulation_) == ("clarabel", "slack")
    assert_allclose(model.intercept_, SVC().fit(X, LABELS).intercept_, atol=1e-5)


@pytest.mark.parametrize("model", [SVC(), SVR(), OneClassSVM()])
def test_warm_starts_save_work_and_survive_other_data(model):
    warm = clone(model).set_params(warm_start=True).fit(X, LABELS)
    cold_steps = np.sum(warm.n_iter_)
    assert np.sum(pickle.loads(pickle.dumps(warm)).fit(X, LABELS).n_iter_) < cold_steps
    for rows, labels in [(X[:50], LABELS[:50]), (X[30:], LABELS[30:] % 2)]:
        assert_allclose(warm.fit(rows, labels).intercept_, model.fit(rows, labels).intercept_, 1e-4)


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_pickles_hold_no_rows_but_support_vectors(name, warm_start):
    model = getattr(estimators, name)(warm_start=warm_start).fit(X, LABELS < 2)
    stored = pickle.dumps(model)
    kept = [row for row in range(len(X)) if X[row, :1].tobytes() in stored]
    assert kept == sorted(getattr(model, "support_", []))
    assert_array_equal(pickle.loads(stored).predict(NEW), model.predict(NEW))


@pytest.mark.parametrize(("name", "rows"), [("letter.scale", 800), ("shuttle", 3000)])
def test_public_classification(name, rows):
    data, y = public_set(name)
    data, y = data[y <= 10], y[y <= 10]
    data, new, y = data[:rows].toarray(), data[-2000:].toarray(), y[:rows]
    theirs = svm.SVC(C=10, tol=1e-7).fit(data, y)
    assert_array_equal(SVC(C=10).fit(data, y).predict(new), theirs.predict(new))


def test_public_regression():
    data, y = public_set("abalone")
    data = data.toarray()
    theirs = svm.SVR(tol=1e-7).fit(data[:800], y[:800])
    ours = SVR(tol=1e-9).fit(data[:800], y[:800])
    assert_allclose(ours.predict(data), theirs.predict(data), atol=1e-5)
