"""Matrix expressions against NumPy, and models with several outputs against CVXPY."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

import svmqp as sq
from svmqp.research.fingerprints import problem_fingerprint
from svmqp.testing import assert_agreement
from tests.modelling.oracle import features, optimum
from tests.modelling.test_expressions import assert_same, peak_bytes
from tests.routes import on_every_route, solved

RNG = np.random.default_rng(0)
N, K = 12, 3
X, Y, M = RNG.normal(size=(N, 4)), RNG.normal(size=(N, K)), RNG.normal(size=(5, N))
LABEL = np.arange(N) % K
ONE_HOT = np.eye(K)[LABEL]

FORMULAS = [
    lambda E: E * Y - Y[:, :1] + Y[0] * E / (2 + Y[1]),
    lambda E: E[:, 1] * Y[:, 0] + E[3].sum() - E[2, 1],
    lambda E: E - E[np.arange(N), LABEL][:, None],
    lambda E: E[:, 1:] - E[:, :-1] + np.diff(E) + np.diff(E, axis=0)[0, ::2],
    lambda E: E[Y > 0],
    lambda E: E[LABEL == 1][::-1, [2, 2, 0]],
    lambda E: E[np.ix_([0, 5], [1, 2])] + E[..., -1][None, :2],
    lambda E: E[:, 0][np.array([[0, 1], [3, 3]])],
    lambda E: E[:, 0][:, None] - E[:, 1],
    lambda E: E[:, :, None] - 2 * E[:, None, :],
    lambda E: E.sum(axis=0) + np.mean(E, axis=0) + E.sum() + E.mean(),
    lambda E: (ONE_HOT * E).sum(axis=-1),
    lambda E: E - E.mean(axis=0) - np.sum(E, axis=1, keepdims=True) + E.mean(keepdims=True),
    lambda E: (E[:, :, None] * Y[:, None, :]).sum(axis=(0, 2)),
    lambda E: M @ (E + 1) @ Y.T + sp.csr_array(M) @ E @ sp.csr_array(Y.T),
    lambda E: (M[0] @ E)[None, :] + (E @ Y[0])[:, None],
    lambda E: E.T @ Y + (Y.T @ E).T,
    lambda E: E.reshape(K, N)[1] + E.ravel()[::K] + E[:, :1].ravel(),
    lambda E: sum(k * row for k, row in enumerate(E)) + E[:2],
    lambda E: E[:1, :1] * Y,
]


@pytest.fixture(scope="module", params=["linear", "rbf", "variable"])
def known(request):
    """A matrix expression, its values, and the way to evaluate others."""
    if request.param == "variable":
        E = sq.Variable((N, K))
        norm = sq.squared(E)
    else:
        f = sq.Function(sq.RBF(0.3) if request.param == "rbf" else None, outputs=K)
        E, norm = f(X), sq.squared_norm(f)
    solution = solved(sq.Problem(norm + sq.squared(E - Y)))
    return E, solution.value(E), solution.value


@pytest.mark.parametrize("write", FORMULAS)
def test_a_formula_gives_what_numpy_gives(known, write):
    E, values, value = known
    assert_same(value(write(E)), write(values))


def in_cvxpy(kernel, intercept, data):
    """A function of K outputs: its squared norm, values, weights and intercept."""
    Z = data if kernel is None else features({"kernel": "rbf", "gamma": 0.3}, data)[0]
    W, b = cp.Variable((Z.shape[1], K)), cp.Variable((1, K)) * (intercept != "none")
    norm = cp.sum_squares(W) + (intercept == "penalized") * cp.sum_squares(b)
    return norm, Z @ W + np.ones((len(Z), 1)) @ b, W, b


@pytest.mark.parametrize("kernel", [None, sq.RBF(0.3)], ids=str)
@pytest.mark.parametrize("intercept", ["free", "penalized", "none"])
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_outputs_that_are_coupled_equal_cvxpy(kernel, intercept, storage):
    data = X + np.array([0, 50, 0, 0])
    weights = np.arange(N)[:, None] % 4
    norm, F, W, b = in_cvxpy(kernel, intercept, data)
    loss = cp.sum(cp.multiply(weights, cp.abs(Y - F))) + cp.sum_squares(b) + F[0, 1]
    ordered = F[:6, 1:] >= F[:6, :-1]
    rules = [ordered, cp.mean(F[:6], axis=0) - cp.mean(F[6:], axis=0) <= 0.1]
    wanted = optimum(norm + loss + (cp.sum(cp.abs(W)) if kernel is None else 0), rules)

    f = sq.Function(kernel, intercept, outputs=K)
    sparsity = sq.absolute(f.w) if kernel is None else 0
    E, first, rest = (f(storage(rows)) for rows in (data, data[:6], data[6:]))
    loss = sq.absolute(Y - E, weights=weights) + sq.squared(f.b) + E[0, 1]
    rules = [first[:, 1:] >= first[:, :-1], first.mean(axis=0) - rest.mean(axis=0) <= 0.1]
    problem = sq.Problem(sq.squared_norm(f) + loss + sparsity, rules)
    solution = solved(problem, tol=1e-8)

    assert solution.objective == pytest.approx(wanted, rel=1e-6)
    assert solution.value(problem.objective) == pytest.approx(wanted, rel=1e-6)
    assert_allclose(solution.decision_function(data), F.value, atol=1e-4)
    assert solution.dual(rules[0]).shape == (6, K - 1)
    if kernel is None:
        assert_allclose(data @ solution.w + solution.b, F.value, atol=1e-4)
        assert_allclose(solution.value(data @ f.w + f.b), F.value, atol=1e-4)


@on_every_route
@pytest.mark.parametrize("kernel", [None, sq.RBF(0.3)], ids=str)
def test_weighted_row_maxima_and_their_multipliers_equal_cvxpy(kernel, route):
    weights = np.arange(N) % 5
    norm, F, _, _ = in_cvxpy(kernel, "penalized", X)
    own = cp.sum(cp.multiply(ONE_HOT, F), axis=1)
    wanted = optimum(norm + 2 * weights @ (cp.max(F + 1 - ONE_HOT, axis=1) - own))

    f = sq.Function(kernel, "penalized", outputs=K)
    own = (ONE_HOT * f(X)).sum(axis=1, keepdims=True)
    loss = 2 * sq.row_max(f(X) - own + 1 - ONE_HOT, weights=weights)
    solution = solved(sq.Problem(sq.squared_norm(f) + loss), route)
    assert solution.objective == pytest.approx(wanted, rel=1e-6)
    assert solution.value(sq.squared_norm(f) + loss) == pytest.approx(wanted, rel=1e-5)
    assert_allclose(solution.dual(loss).sum(axis=1), 2 * weights, atol=1e-6)


def test_the_factor_of_row_max_is_the_problems_C():
    f = sq.Function(sq.RBF(0.3), outputs=K)
    loss = sq.row_max(f(X) - f(X)[np.arange(N), LABEL][:, None] + 1 - ONE_HOT)
    with_C = sq.Problem(sq.squared_norm(f) + loss).with_C(3)
    direct = sq.Problem(sq.squared_norm(f) + 3 * loss)
    assert solved(with_C).objective == pytest.approx(solved(direct).objective, rel=1e-6)
    assert_agreement(with_C, ["native", "clarabel"])
    assert problem_fingerprint(with_C) == problem_fingerprint(direct)


def test_a_precomputed_kernel_has_several_outputs_and_a_norm():
    def solution_and_norm(kernel, data):
        f = sq.Function(kernel, outputs=K)
        solution = solved(sq.Problem(sq.squared_norm(f) + sq.hinge((2 * ONE_HOT - 1) * f(data))))
        return solution.decision_function(data), solution.value(sq.squared_norm(f))

    given = solution_and_norm(sq.Precomputed(), rbf_kernel(X, gamma=0.3))
    for found, wanted in zip(given, solution_and_norm(sq.RBF(0.3), X), strict=True):
        assert_allclose(found, wanted, atol=1e-5)


def test_a_solution_with_several_outputs_is_stored(tmp_path):
    f = sq.Function(sq.RBF(0.3), outputs=K)
    solution = solved(sq.Problem(sq.squared_norm(f) + sq.squared(Y - f(X))))
    copy = pickle.loads(pickle.dumps(solution))
    assert_same(copy.decision_function(X), solution.value(f(X)))
    solution.save(tmp_path / "model")
    assert_same(sq.load(tmp_path / "model").decision_function(X), solution.value(f(X)))


@pytest.mark.parametrize("kernel", [None, sq.RBF(0.3)], ids=str)
def test_many_outputs_take_memory_in_proportion_to_the_rows(kernel):
    rows, classes = 1000, 200
    data, label = RNG.normal(size=(rows, 20)), np.arange(rows) % classes

    def build():
        f = sq.Function(kernel, outputs=classes)
        scores = f(data)
        loss = sq.row_max(scores - scores[np.arange(rows), label][:, None] + 1)
        assert sq.Problem(sq.squared_norm(f) + loss).lower().form.size == rows * classes

    assert peak_bytes(build) < 500 * rows * classes


def test_functions_of_one_kernel_share_a_matrix_that_holds_all_their_points():
    f, g, h = (
        sq.Function(sq.RBF(0.3), outputs=2),
        sq.Function(sq.RBF(0.3)),
        sq.Function(sq.RBF(0.3)),
    )
    wider, elsewhere = sq.Function(sq.RBF(0.1)), sq.Function(sq.RBF(0.3))
    uses = [h(X[::-2]), f(X), f(X[:5]), f(X)[:5], g(X.copy()), wider(X), elsewhere(X + 1)]
    norms = sum(map(sq.squared_norm, (f, g, h, wider, elsewhere)))
    problem = sq.Problem(norms + sum(sq.squared(use - 1 + use[:1]) for use in uses))
    matrices = [block.matrix for block in problem.lower().form.kernels]
    assert [matrix.size for matrix in matrices] == [N] * 6
    assert [matrix is matrices[0] for matrix in matrices] == [True] * 4 + [False] * 2


def test_a_function_on_some_of_a_shared_sample_is_the_one_fitted_alone():
    f, g = sq.Function(sq.RBF(0.3)), sq.Function(sq.RBF(0.3))
    own = sq.squared_norm(g) + sq.absolute(g(X[::-2]) - Y[:6, 0])
    together = solved(sq.Problem(own + sq.squared_norm(f) + sq.absolute(f(X) - Y[:, 1])), tol=1e-9)
    assert_allclose(together.value(g(X)), solved(sq.Problem(own)).value(g(X)), atol=1e-5)


BAD = {
    "mismatched shapes": [
        lambda E: E + Y.T,
        lambda E: np.ones(2) <= E,
        lambda E: Y @ E,
        lambda E: E @ M,
        lambda E: sq.hinge(E, weights=np.ones(N)),
        lambda E: sq.quad_form(E, np.eye(K)),
    ],
    r"v\[:, None\]": [lambda E: LABEL * E, lambda E: E - E.sum(axis=1)],
    "flatten the column": [lambda E: LABEL[:, None] * E[:, 0]],
    "no axis 2": [lambda E: E.sum(axis=2)],
    "cannot index": [lambda E: E[0, K], lambda E: E[0, 0, 0], lambda E: E[[0, 1], [0, 1, 2]]],
    "cannot reshape": [lambda E: E.reshape(5, -1)],
    "row_max takes a matrix": [lambda E: sq.row_max(E[0]), lambda E: sq.row_max(E[:, :0])],
    "weights has length 3": [lambda E: sq.row_max(E, weights=[1, 1, 1])],
    "use row_max": [lambda E: E.max(axis=1), lambda E: np.max(E, axis=1)],
    "not convex": [lambda E: -sq.row_max(E)],
    "infinite weight": [lambda E: np.inf * sq.row_max(E)],
    "must be a scalar": [lambda E: sq.Problem(E)],
    "whole number": [lambda E: sq.Function(outputs=0), lambda E: sq.Variable((2, 0.5))],
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_matrix_model_is_refused_where_it_is_written(cause):
    for write in BAD[cause]:
        with pytest.raises(sq.InputError, match=cause):
            write(sq.Function(outputs=K)(X))
