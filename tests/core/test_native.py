"""Each method of the native backend, against LIBSVM, LIBLINEAR and Clarabel."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import datasets, svm

import svmqp as sq
from tests.data import public_set
from tests.routes import solved

RBF = sq.RBF(0.1)


def labelled(rows, features=6):
    X, y = datasets.make_classification(rows, features, flip_y=0.05, random_state=0)
    return X, 2.0 * y - 1


def text_like(rows=700, features=4000):
    random = np.random.default_rng(0)
    X = sp.random_array((rows, features), density=0.005, format="csr", rng=random)
    return X, np.sign(X @ random.normal(size=features) + random.normal(0.3, 0.5, size=rows))


@pytest.mark.parametrize(("rows", "in_parts"), [(900, False), (2500, True)], ids=["whole", "parts"])
@pytest.mark.parametrize(
    ("build", "peer"),
    [
        (lambda X, y: sq.classification(X, y, 5, kernel=RBF), svm.SVC(C=5)),
        (
            lambda X, y: sq.classification(X, y, kernel=sq.Polynomial(2, 0.1)),
            svm.SVC(kernel="poly", degree=2, coef0=1),
        ),
        (lambda X, y: sq.nu_classification(X, y, 0.4, kernel=RBF), svm.NuSVC(nu=0.4)),
        (lambda X, y: sq.regression(X, y, kernel=RBF), svm.SVR()),
        (lambda X, y: sq.nu_regression(X, y, kernel=RBF), svm.NuSVR()),
        (lambda X, y: sq.one_class(X, 0.2, kernel=RBF), svm.OneClassSVM(nu=0.2)),
    ],
)
def test_kernel_models_equal_libsvms(rows, in_parts, build, peer):
    X, y = labelled(rows)
    X[-200:], y[-200:] = X[:200], y[:200]
    solution = solved(build(X, y), tol=1e-10, working_set=in_parts)
    assert solution.plan.strategy == ("decomposition" if in_parts else "whole QP")
    peer.set_params(gamma=0.1, tol=1e-7).fit(X, y)
    expected = getattr(peer, "decision_function", peer.predict)(X)
    assert_allclose(solution.decision_function(X), expected, atol=1e-3)


@pytest.mark.parametrize(("rows", "features", "gamma"), [(2700, 6, 10), (5100, 100, 0.01)])
def test_models_with_many_free_multipliers_equal_libsvms(rows, features, gamma):
    X, y = labelled(rows, features)
    solution = solved(sq.classification(X, y, 10, kernel=sq.RBF(gamma)), tol=1e-9, working_set=True)
    peer = svm.SVC(C=10, gamma=gamma, tol=1e-7, cache_size=500).fit(X, y)
    assert solution.working_set
    assert_allclose(solution.decision_function(X[:500]), peer.decision_function(X[:500]), atol=1e-4)


def fair(X, y, **options):
    problem = sq.classification(X, y, **options)
    return problem.subject_to(problem.f(X[y > 0]).mean() - problem.f(X[y < 0]).mean() <= 0.5)


def two_quantiles(X, y, **options):
    low, high = sq.Function(**options), sq.Function(**options)
    losses = sq.pinball(y - low(X), 0.4) + sq.pinball(y - high(X), 0.6)
    return sq.Problem(
        sq.squared_norm(low) + sq.squared_norm(high) + losses, low(X[:50]) <= high(X[:50])
    )


MODELS = {
    "penalized": lambda X, y, **k: sq.classification(X, y, intercept="penalized", **k),
    "no intercept": lambda X, y, **k: sq.classification(X, y, intercept="none", **k),
    "squared hinge": lambda X, y, **k: sq.classification(X, y, loss="squared_hinge", **k),
    "squared": lambda X, y, **k: sq.classification(X, y, loss="squared", **k),
    "weighted": lambda X, y, **k: sq.classification(X, y, sample_weight=np.arange(len(y)) % 4, **k),
    "nu": lambda X, y, **k: sq.nu_classification(X, y, 0.55, **k),
    "quantile": lambda X, y, **k: sq.quantile_regression(X, y, 0.8, **k),
    "svdd": lambda X, y, **k: sq.svdd(X, 0.01, **k),
    "ranking": lambda X, y, **k: sq.ranking(X, [(i, i + 1) for i in range(len(y) - 1)], **k),
    "fair": fair,
    "two quantiles": two_quantiles,
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (lambda: labelled(650), {"kernel": RBF}),
        (lambda: labelled(5000), {}),
        (lambda: text_like(4000, 150), {}),
        (text_like, {}),
    ],
    ids=["kernel", "tall", "tall sparse", "wide sparse"],
)
def test_every_family_reaches_cvxopts_objective(model, data, options):
    problem = MODELS[model](*data(), **options)
    expected = solved(problem, backend="cvxopt", working_set=False).objective
    assert solved(problem, backend="native").objective == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize("model", MODELS)
def test_small_kernel_models_reach_clarabels_objective_unpolished(model):
    problem = MODELS[model](*labelled(150), kernel=RBF)
    expected = solved(problem, backend="clarabel", tol=1e-9).objective
    assert solved(problem, polish=False).objective == pytest.approx(expected, rel=1e-6)


def test_a_small_kernel_model_has_libsvms_support_unpolished():
    X, y = labelled(150)
    solution = solved(sq.classification(X, y, 5, kernel=RBF), polish=False, tol=1e-12)
    peer = svm.SVC(C=5, gamma=0.1, tol=1e-9).fit(X, y)
    assert solution.alpha.nonzero()[0].tolist() == sorted(peer.support_)


@pytest.mark.parametrize("data", [lambda: labelled(20_000), text_like], ids=["tall", "wide"])
def test_linear_models_equal_liblinears(data):
    X, y = data()
    solution = solved(sq.classification(X, y, 0.1, intercept="penalized"), tol=1e-10)
    peer = svm.LinearSVC(C=0.1, loss="hinge", tol=1e-7, max_iter=10**6, random_state=0).fit(X, y)
    assert_allclose(
        np.append(solution.w, solution.b), np.append(peer.coef_, peer.intercept_), atol=1e-4
    )


@pytest.mark.parametrize(
    ("rows", "kernel"), [(20_000, None), (2500, sq.Polynomial(2)), (700, RBF), (2500, RBF)]
)
def test_a_large_hard_margin_that_cannot_hold_is_named(rows, kernel):
    X, y = labelled(rows)
    if kernel is RBF:
        y = np.sign(X[:, 0])
        X[1], y[1] = X[0], -y[0]
    with pytest.raises(sq.InfeasibleError, match="not separable"):
        sq.solve(sq.classification(X, y, math.inf, kernel=kernel))


@pytest.mark.parametrize(("rows", "kernel"), [(20_000, None), (2500, RBF)])
def test_a_large_hard_margin_holds(rows, kernel):
    X, _ = labelled(rows)
    X[:, 0] += 0.1 * (y := np.sign(X[:, 0]))
    solution = solved(sq.classification(X, y, math.inf, kernel=kernel))
    assert (y * solution.decision_function(X)).min() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("kernel", [None, RBF])
def test_empty_columns_change_nothing(kernel):
    X, y = text_like(700, 300)
    hashed = sp.csr_array((X.data, X.indices * 30_000, X.indptr), shape=(700, 10**7))
    narrow, wide = (
        solved(sq.classification(each, y, kernel=kernel), tol=1e-10) for each in (X, hashed)
    )
    assert_allclose(wide.decision_function(hashed), narrow.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("name", ["magic04", "a9a"])
@pytest.mark.parametrize("working_set", [False, True])
def test_cvxopt_solves_full_public_sets(name, working_set):
    problem = sq.classification(*public_set(name))
    solution = solved(problem, backend="cvxopt", working_set=working_set)
    assert solution.objective == pytest.approx(solved(problem).objective, rel=2e-6)


@pytest.mark.parametrize("backend", ["native", "cvxopt"])
def test_rows_on_single_weights_of_wide_data_equal_clarabels(backend):
    X, y = labelled(40, 600)
    f, plain = sq.Function(), sq.classification(X, y)
    for problem in (
        sq.Problem(sq.absolute(f.w) + sq.hinge(y * f(X))),
        plain.subject_to(plain.f.w >= 0),
    ):
        expected = solved(problem, backend="clarabel").objective
        assert solved(problem, backend=backend).objective == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize(
    ("build", "peer"),
    [
        (lambda X, y: sq.classification(X, y, 100, kernel=RBF), svm.SVC(C=100)),
        (lambda X, y: sq.classification(X, y, 300, kernel=RBF), svm.SVC(C=300)),
        (lambda X, y: sq.nu_regression(X, y, C=30, nu=0.3, kernel=RBF), svm.NuSVR(nu=0.3, C=30)),
    ],
)
def test_extrapolation_spares_smo_most_steps_and_costs_no_digits(monkeypatch, build, peer):
    X, y = labelled(1200)
    route = {"backend": "native", "working_set": False, "options": {"method": "smo"}}
    solution = solved(build(X, y), route, tol=1e-8, polish=False)
    assert solution.plan.calls == 1
    peer.set_params(gamma=0.1, tol=1e-6).fit(X, y)
    expected = getattr(peer, "decision_function", peer.predict)(X)
    assert_allclose(solution.decision_function(X), expected, atol=1e-2)
    monkeypatch.setattr("svmqp_backends.native.costs.SMO_PLAIN_STEPS", math.inf)
    assert solution.iterations < 0.6 * solved(build(X, y), route, tol=1e-8).iterations
