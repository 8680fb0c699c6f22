"""LIBSVM's model files, against LIBSVM itself."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import svmqp as sq
from svmqp.estimators import SVC, SVR, LinearSVC, LinearSVR, NuSVC, OneClassSVM

libsvm = pytest.importorskip("libsvm.svmutil")

RAW, KIND = load_wine(return_X_y=True)
X = np.round(scale(RAW)[::2, :5], 3)  # LIBSVM's files keep eight digits.
NEW = np.round(np.random.default_rng(0).normal(size=(300, 5)), 3)
MANY = np.array([7, -2, 30, 4])[np.where(np.arange(len(X)) % 5 == 1, 3, KIND[::2])]
TWO = np.where(KIND[::2] == 1, 5, 2)
TARGET = X[:, 0] * X[:, 1]
RBF = sq.RBF(gamma=0.3)


@pytest.fixture
def file(tmp_path):
    return str(tmp_path / "libsvm.model")


def rows_of(data, *, is_kernel=False):
    first = [[(0, at + 1)] * is_kernel for at in range(len(data))]
    return [dict([*own, *enumerate(row, 1)]) for own, row in zip(first, data.tolist(), strict=True)]


def answers(file, data, options="", *, is_kernel=False):
    """LIBSVM's predictions, its values or probabilities, and its order of the labels."""
    model = libsvm.svm_load_model(file)
    rows = rows_of(data, is_kernel=is_kernel)
    predictions, _, values = libsvm.svm_predict([0] * len(rows), rows, model, f"-q {options}")
    return np.array(predictions), np.array(values), model.get_labels()


def train(file, data, y, options):
    rows = rows_of(data, is_kernel="-t 4" in options)
    problem = libsvm.svm_problem(list(y), rows, isKernel="-t 4" in options)
    libsvm.svm_save_model(file, libsvm.svm_train(problem, f"-q {options}"))


@pytest.mark.parametrize("kernel", ["-t 0", "-t 1 -d 2 -r 1", "-t 2", "-t 4"])
@pytest.mark.parametrize(
    ("task", "y"),
    [("-s 0", TWO), ("-s 0", -TWO), ("-s 0", MANY), ("-s 1 -n 0.4", TWO), ("-s 3", TARGET)],
)
def test_we_predict_as_libsvm_does_with_its_file(file, kernel, task, y):
    data, new = (RBF(X, X), RBF(NEW, X)) if kernel == "-t 4" else (X, NEW)
    train(file, data, y, f"{task} {kernel}")
    predictions, values, labels = answers(file, new, is_kernel=kernel == "-t 4")
    model = sq.load(file)
    np.testing.assert_allclose(model.predict(new), predictions, atol=1e-9)
    if len(set(y)) == 2:
        sign = 1 if labels[0] > labels[1] else -1
        np.testing.assert_allclose(model.decision_function(new), sign * values[:, 0], atol=1e-9)
    assert model.status == "unknown"


def test_tied_votes_go_as_in_libsvm(file):
    y = np.array([3, 1, 4, 0, 2])[np.arange(len(X)) % 5]
    train(file, X, y, "-c 10")
    model = sq.load(file)
    votes = np.sort(model.decision_function(NEW).round(), axis=1)
    assert (votes[:, -1] == votes[:, -2]).sum() > 10
    np.testing.assert_array_equal(model.predict(NEW), answers(file, NEW)[0])
    model.save(file, format="libsvm")
    np.testing.assert_array_equal(model.predict(NEW), answers(file, NEW)[0])


@pytest.mark.parametrize("y", [TWO, -TWO, MANY])
def test_probabilities_both_ways(file, y):
    def libsvms():
        _, values, labels = answers(file, NEW, "-b 1")
        return values[:, np.argsort(labels)]

    # LIBSVM stops coupling at an error of 0.005 / classes.
    train(file, X, y, "-b 1")
    assert sq.load(file).classes.tolist() == sorted(set(y))
    np.testing.assert_allclose(sq.load(file).predict_proba(NEW), libsvms(), atol=5e-3)
    (fitted := SVC(probability=True).fit(X, y)).save(file, format="libsvm")
    np.testing.assert_allclose(libsvms(), fitted.predict_proba(NEW), atol=5e-3)
    np.testing.assert_allclose(sq.load(file).predict_proba(NEW), fitted.predict_proba(NEW))


def test_features_that_no_support_vector_uses(file):
    train(file, X[:, :3], TWO, "-t 2")
    expected = answers(file, NEW)[1][:, 0]
    for new in (NEW, sp.csr_array(NEW)):
        np.testing.assert_allclose(np.abs(sq.load(file).decision_function(new)), np.abs(expected))
    with pytest.raises(sq.InputError, match="takes 3"):
        sq.load(file).predict(NEW[:, :2])


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        *(
            (SVC(kernel=k), y)
            for k in ("linear", "poly", "rbf", "precomputed")
            for y in (TWO, MANY)
        ),
        (NuSVC(nu=0.2), MANY.astype(float)),
        (LinearSVC(), TWO),
        (LinearSVR(), TARGET),
        (SVR(), TARGET),
        (SVR(epsilon=99), TARGET),
        (SVR(kernel="precomputed"), TARGET),
        (OneClassSVM(nu=0.2), None),
    ],
    ids=lambda each: str(each)[:30],
)
def test_libsvm_predicts_as_we_do_with_our_file(file, estimator, y):
    is_kernel = getattr(estimator, "kernel", None) == "precomputed"
    new = np.vstack([NEW, X])
    data, new = (RBF(X, X), RBF(new, X)) if is_kernel else (X, new)
    estimator.fit(data, y).save(file, format="libsvm")
    predictions, values, _ = answers(file, new, is_kernel=is_kernel)
    np.testing.assert_allclose(predictions, estimator.predict(new), atol=1e-9)
    np.testing.assert_allclose(sq.load(file).predict(new), predictions, atol=1e-9)
    if y is TWO:
        np.testing.assert_allclose(values[:, 0], estimator.decision_function(new), atol=1e-9)


@pytest.mark.parametrize("kernel", [None, RBF])
def test_a_solution_far_from_the_origin(file, kernel):
    solution = sq.solve(sq.classification(X + 1e4, TWO, kernel=kernel))
    solution.save(file, format="libsvm")
    expected = solution.decision_function(NEW + 1e4)
    np.testing.assert_allclose(answers(file, NEW + 1e4)[1][:, 0], expected, atol=1e-8)
    np.testing.assert_allclose(sq.load(file).decision_function(NEW + 1e4), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (lambda: SVC().fit(X, TWO.astype(str)), "the label '2'"),
        (lambda: sq.solve(sq.classification(X, TWO / 2)), "the label 2.5"),
        (lambda: SVC().fit(X, TWO * 2**31), "32-bit"),
        (lambda: SVC(break_ties=True).fit(X, MANY), "break_ties"),
        (lambda: SVC(kernel=sq.Laplacian(1)).fit(X, TWO), "Laplacian"),
        (lambda: SVR(kernel=sq.RBF([1, 2, 3, 4, 5])).fit(X, TWO), "a gamma for each feature"),
        (lambda: LinearSVC().fit(X, MANY), "one-vs-rest"),
        (lambda: sq.solve(sq.svdd(X, 0.1)), "SVDD"),
        (lambda: SVC(kernel=lambda A, B: A @ B.T).fit(X, TWO), "the kernel"),
    ],
)
def test_what_the_format_cannot_hold_is_named(tmp_path, fit, cause):
    with pytest.raises(sq.InputError, match=f"LIBSVM model file cannot hold.*{cause}"):
        fit().save(tmp_path / "model", format="libsvm")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("rbf", "sigmoid", "no sigmoid kernel"),
        ("nr_class 4", "nr_class 99999999", "rho should have"),
        ("total_sv ", "total_sv 1", "total_sv is"),
        ("nr_sv ", "nr_sv 1", "nr_sv do not fit"),
        ("label 7", "label 4", "do not fit"),
        ("gamma ", "gamma x", "could not convert"),
        (" 2:", " 2:x", "line 10"),
    ],
)
def test_a_faulty_file_is_refused_by_cause(tmp_path, file, old, new, cause):
    train(file, X, MANY, "")
    text = (path := tmp_path / "libsvm.model").read_text()
    path.write_text(text.replace(old, new, 1))
    with pytest.raises(sq.InputError, match=rf"libsvm\.model: .*{cause}"):
        sq.load(file)


def test_a_file_cut_anywhere_is_refused(tmp_path, file):
    train(file, X[::6], MANY[::6], "")
    whole = (path := tmp_path / "libsvm.model").read_bytes()
    for length in range(8, len(whole), 5):
        path.write_bytes(whole[:length])
        with pytest.raises(sq.InputError, match="truncated"):
            sq.load(file)
