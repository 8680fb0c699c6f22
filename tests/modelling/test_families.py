"""The ready-made problems against LIBSVM, LIBLINEAR and CVXPY."""

import math
from functools import cache

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel

import svmqp as sq
from tests.data import breast_cancer, diabetes
from tests.modelling.oracle import features, optimum
from tests.routes import on_every_whole_qp, solved

CANCER, DIAGNOSES = breast_cancer()
PATIENTS, PROGRESS = diabetes()
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, size=200)
KERNELS = {
    "linear": (sq.Linear(), {"kernel": "linear"}),
    "rbf": (sq.RBF(0.05), {"kernel": "rbf", "gamma": 0.05}),
    "poly": (sq.Polynomial(2, 0.1, 1), {"kernel": "poly", "degree": 2, "gamma": 0.1, "coef0": 1}),
}
IN_LIBSVM = {
    "SVC": (sq.classification, {"C": 2.0}),
    "NuSVC": (sq.nu_classification, {"nu": 0.3}),
    "SVR": (sq.regression, {"C": 2.0, "epsilon": 0.2}),
    "NuSVR": (sq.nu_regression, {"C": 2.0, "nu": 0.4}),
    "OneClassSVM": (sq.one_class, {"nu": 0.2}),
}


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", IN_LIBSVM)
def test_decision_values_and_multipliers_equal_those_of_libsvm(name, kernel, weights):
    family, parameters = IN_LIBSVM[name]
    X, y = (PATIENTS, PROGRESS) if name.endswith("SVR") else (CANCER, DIAGNOSES)
    # A plane cannot part centred data from the origin.
    X, targets = (X + 1, []) if name == "OneClassSVM" else (X, [y[:200]])
    ours, theirs = KERNELS[kernel]
    solution = solved(family(X[:200], *targets, **parameters, kernel=ours, sample_weight=weights))
    libsvm = getattr(svm, name)(**parameters, **theirs, tol=1e-9)
    libsvm.fit(X[:200], *targets, sample_weight=weights)

    # LIBSVM keeps kernel values in single precision.
    expected = getattr(libsvm, "decision_function", libsvm.predict)(X[200:])
    assert_allclose(solution.decision_function(X[200:]), expected, atol=1e-4 * abs(expected).max())
    assert_allclose(solution.predict(X[200:]), libsvm.predict(X[200:]), atol=1e-3)
    assert solution.support.tolist() == sorted(libsvm.support_)
    multipliers = abs(libsvm.dual_coef_[0]) if name.endswith("SVC") else libsvm.dual_coef_[0]
    assert_allclose(solution.alpha[libsvm.support_], multipliers, atol=2e-3 * multipliers.max())


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3}])
def test_class_weights_equal_those_of_libsvm(class_weight):
    X, y = CANCER[:200], DIAGNOSES[:200]
    solution = solved(sq.classification(X, y, kernel=sq.RBF(0.05), class_weight=class_weight))
    libsvm = svm.SVC(gamma=0.05, class_weight=class_weight, tol=1e-9).fit(X, y)
    assert_allclose(solution.decision_function(CANCER), libsvm.decision_function(CANCER), atol=1e-5)


@pytest.mark.parametrize("intercept", ["penalized", "none"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_decision_values_equal_those_of_liblinear(loss, intercept):
    solution = solved(sq.classification(CANCER, DIAGNOSES, 0.1, loss=loss, intercept=intercept))
    theirs = svm.LinearSVC(C=0.1, loss=loss, fit_intercept=intercept != "none", dual=True)
    theirs.set_params(tol=1e-10, max_iter=10**6, random_state=0).fit(CANCER, DIAGNOSES)
    assert_allclose(solution.decision_function(CANCER), theirs.decision_function(CANCER), atol=1e-6)


X, TARGET, SIGNS = PATIENTS[:40], PROGRESS[:40], np.sign(PROGRESS[:40])
PAIRS = np.array([(i, j) for i in range(12) for j in range(20, 26) if TARGET[i] > TARGET[j]])


@cache
def by_cvxpy(family, kernel):
    """The optimum and the decision values on X."""
    (phi,) = features(KERNELS[kernel][1], X)
    w, b, weights = cp.Variable(phi.shape[1]), cp.Variable(), WEIGHTS[:40]
    values, norm = phi @ w + b, 0.5 * cp.sum_squares(w)
    if family == "svdd":  # As it is defined, with b for R², and no change of variables.
        values = b - cp.hstack([cp.sum_squares(point - w) for point in phi])
        objective = b + 0.1 * weights @ cp.pos(-values)
    elif family == "ranking":
        values = phi @ w
        objective = norm + 2 * cp.sum(cp.pos(1 - values[PAIRS[:, 0]] + values[PAIRS[:, 1]]))
    else:
        r = TARGET - values
        losses = {
            "quantile": cp.maximum(0.8 * r, -0.2 * r),
            "squared tube": cp.square(cp.pos(cp.abs(r) - 0.2)),
            "ridge": cp.square(r),
            "least squares": cp.square(SIGNS - values),
        }
        objective = norm + 2 * weights @ losses[family]
    return optimum(objective, tolerance=1e-9 if family == "svdd" else 1e-10), values.value


WITHOUT_A_PEER = {
    "quantile": lambda **k: sq.quantile_regression(X, TARGET, 0.8, 2, **k),
    "squared tube": lambda **k: sq.regression(X, TARGET, 2, 0.2, loss="squared_hinge", **k),
    "ridge": lambda **k: sq.regression(X, TARGET, 2, loss="squared", **k),
    "least squares": lambda **k: sq.classification(X, SIGNS, 2, loss="squared", **k),
    "svdd": lambda **k: sq.svdd(X, 0.1, **k),
    "ranking": lambda kernel, sample_weight: sq.ranking(X, PAIRS, 2, kernel=kernel),
}


@on_every_whole_qp
@pytest.mark.parametrize("family", WITHOUT_A_PEER)
def test_the_other_families_equal_cvxpy(family, route):
    for kernel in ("linear", "rbf"):
        problem = WITHOUT_A_PEER[family](kernel=KERNELS[kernel][0], sample_weight=WEIGHTS[:40])
        solution, (objective, values) = solved(problem, route), by_cvxpy(family, kernel)
        assert solution.objective == pytest.approx(objective, rel=1e-6)
        assert_allclose(solution.decision_function(X), values, atol=1e-4 * abs(values).max())


@pytest.mark.parametrize("family", [sq.one_class, sq.svdd])
def test_only_samples_at_their_bound_are_outliers(family):
    solution = solved(family(X, 0.2, kernel=sq.RBF(0.02)))
    outliers = solution.predict(X) == -1
    assert outliers.any()
    assert_allclose(solution.alpha[outliers], solution.alpha.max())
    assert solution.predict([X.mean(axis=0), X[0] + 50]).tolist() == [1, -1]


@pytest.mark.parametrize("noise", [0, 1e-13, 1e-7])
@pytest.mark.parametrize(("backend", "working_set"), [("native", True), ("osqp", False)])
def test_a_ball_around_rows_of_one_length_is_libsvms_one_class_model(noise, backend, working_set):
    random = np.random.default_rng(0)
    rows = random.normal(1, size=(200, 40))
    rows *= (1 + noise * random.normal(size=(200, 1))) / np.linalg.norm(rows, axis=1)[:, None]
    kernel, arguments = KERNELS["poly"]
    solution = solved(
        sq.svdd(rows, 1 / 20, kernel=kernel), backend=backend, working_set=working_set
    )
    libsvm = svm.OneClassSVM(nu=0.1, tol=1e-10, **arguments).fit(rows)
    assert_allclose(
        10 * solution.decision_function(rows), libsvm.decision_function(rows), atol=1e-4
    )


def test_a_linear_ball_far_from_the_origin_keeps_the_coordinates_of_its_data():
    square = np.array([[0, 0], [2, 0], [0, 2], [2, 2]]) + 1e3
    ball = sq.svdd(square, math.inf)
    f = ball.f
    assert_allclose(solved(ball).w, [1001, 1001])
    moved = solved(ball.subject_to(f.w[0] >= 1002))
    assert_allclose([moved.w, moved.value(f.w)], [[1002, 1001]] * 2)
    assert moved.objective == pytest.approx(5)
    inside = 2 * moved.value(f(square)) - (square**2).sum(axis=1)
    assert_allclose([inside, moved.decision_function(square)], [[0, 4, 0, 4]] * 2, atol=1e-6)
    assert_allclose(moved.value(square @ f.w + f.b), moved.value(f(square)))
    assert moved.b == pytest.approx(moved.value(f.b))


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_an_infinite_C_makes_constraints_of_the_rows_that_have_weight(loss):
    weights = [2, 1, 0]
    margin = sq.classification(
        [[1], [3], [9]], [0, 1, 0], math.inf, loss=loss, sample_weight=weights
    )
    tube = sq.regression([[0], [1], [2]], [0, 3, 0], math.inf, 1, loss=loss, sample_weight=weights)
    order = sq.ranking(
        [[0], [1], [2]], [(1, 0), (2, 1), (0, 2)], math.inf, loss=loss, sample_weight=weights
    )
    for problem in (margin, tube, order):
        assert problem.to_qp("slack").formulation == "primal"
        assert solved(problem).w == pytest.approx([1])


@pytest.mark.parametrize(
    "labels",
    [
        np.array([7, 3], dtype=np.uint8),
        np.array([2**62 + 1, 2**62]),
        np.array([b"y", b"n"]),
        np.array(["y", "n"], dtype=object),
        np.array(["2021", "2020"], dtype="datetime64[Y]"),
        np.array([[1], [0]]),
        pd.Series(["y", "n"], dtype="category", index=[1, 0]),
        pd.Series([True, False], dtype="boolean"),
        pd.Series([1, 0], dtype="Int64"),
        pd.DataFrame({"label": ["y", "n"]}),
        range(1, -1, -1),
    ],
)
def test_labels_of_every_kind_come_back_and_the_larger_is_positive(labels):
    solution = solved(sq.classification([[1], [3]], labels))
    assert solution.w == pytest.approx([-1])
    assert solution.predict([[0], [4]]).tolist() == np.ravel(labels).tolist()


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X[:, :3], columns=["a", "b", "c"])
    problem = sq.classification(frame, SIGNS, kernel=sq.RBF(0.3))
    solution = solved(problem)
    expected = solution.decision_function(X[:, :3])
    assert_allclose(solution.decision_function(frame[["c", "a", "b"]]), expected)
    assert_allclose(solution.value(problem.f(frame[["c", "a", "b"]])), expected)
    with pytest.raises(sq.InputError, match=r"lacks \['c'\] and adds \['d'\]"):
        solution.predict(frame.rename(columns={"c": "d"}))


@pytest.mark.parametrize("family", ["quantile", "ranking", "svdd"])
def test_a_kernel_gives_one_answer_however_it_is_supplied(family):
    def objective(data, kernel):
        problems = {
            "quantile": lambda: sq.quantile_regression(data, TARGET, kernel=kernel),
            "ranking": lambda: sq.ranking(data, PAIRS, kernel=kernel),
            "svdd": lambda: sq.svdd(data, 0.1, kernel=kernel),
        }
        return solved(problems[family]()).objective

    expected = pytest.approx(objective(X, sq.RBF(0.1)), rel=1e-9)
    assert objective(sp.csr_matrix(X), sq.RBF(0.1)) == expected
    assert objective(X, lambda a, b: rbf_kernel(a, b, gamma=0.1)) == expected
    assert objective(rbf_kernel(X, gamma=0.1), sq.Precomputed()) == expected


def test_svdd_cannot_predict_from_a_precomputed_kernel():
    gram = rbf_kernel(X)
    with pytest.raises(sq.InputError, match=r"k\(x, x\)"):
        solved(sq.svdd(gram, kernel=sq.Precomputed())).predict(gram)


def test_pairs_come_in_any_collection():
    for pairs in ([[1, 0]], {(1, 0)}, zip([1], [0], strict=True), pd.DataFrame([(1, 0)])):
        assert solved(sq.ranking([[0], [2]], pairs)).predict([[4]]) == pytest.approx([2])
