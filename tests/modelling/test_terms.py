"""``quad_form``, and the value of every kind of objective term."""

import math

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import laplacian
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph

import svmqp as sq
from svmqp.modelling.quadratic_forms import square_root
from tests.modelling.oracle import optimum
from tests.routes import solved

RNG = np.random.default_rng(0)
N = 300
X, TARGET = RNG.normal(size=(N, 2)), RNG.normal(size=N)
X[: N // 3] += 20  # The graph has two components.
GRAPH = sp.csr_array(kneighbors_graph(X, 4, mode="distance"))
GRAPH = GRAPH.maximum(GRAPH.T)
L, NORMALISED = sp.csr_array(laplacian(GRAPH)), sp.csr_array(laplacian(GRAPH, normed=True))
WIDE = RNG.normal(size=(5, N))

AS_SPARSE_AS_THE_GRAPH = {
    "Laplacian": L,
    "float32": sp.csr_array(laplacian(GRAPH.astype(np.float32))).astype(float),
    "signless, with a ridge": abs(L) + sp.diags_array(np.arange(N) % 2.0),
    "normalised": NORMALISED,
    "normalised, with a ridge on one component": NORMALISED + sp.diags_array(1e-3 * (X[:, 0] > 9)),
    "diagonal": sp.diags_array(np.arange(N) % 3.0).tocsr(),
    "zero": sp.csr_array((N, N)),
}
MATRICES = AS_SPARSE_AS_THE_GRAPH | {
    "squared Laplacian": L @ L,
    "full graph": laplacian(rbf_kernel(X)),
    "low rank": WIDE.T @ WIDE,
    "Gram": rbf_kernel(X),
}


@pytest.mark.parametrize("name", MATRICES)
def test_the_factor_multiplies_back_to_the_matrix(name):
    matrix = MATRICES[name]
    factor, rounding = square_root(matrix), 1e-6 if name == "float32" else 1e-11
    assert abs(factor.T @ factor - matrix).max() <= rounding * matrix.max()
    if name in ("Laplacian", "squared Laplacian", "full graph"):
        assert np.abs(factor.sum(axis=1)).max() < 1e-13
    if name in AS_SPARSE_AS_THE_GRAPH:
        assert factor.nnz <= matrix.nnz


@pytest.mark.parametrize("name", ["Laplacian", "zero", "squared Laplacian", "low rank"])
@pytest.mark.parametrize("columns", [(), (2,)])
def test_smoothing_equals_its_closed_form(name, columns):
    matrix, target = MATRICES[name], RNG.normal(size=(N, *columns))
    v = sq.Variable(target.shape)
    solution = solved(sq.Problem(sq.quad_form(v - target, matrix) + sq.squared(v)), tol=1e-9)
    wanted = np.linalg.solve(np.eye(N) + matrix, matrix @ target)
    assert np.square(solution.value(v) - wanted).sum() <= 1e-9 * solution.objective + 1e-20


def test_a_quadratic_form_of_weights_that_have_met_no_data_equals_cvxpy():
    metric, w = np.array([[2.0, -1.5], [-1.5, 2.0]]), cp.Variable(2)
    wanted = optimum(cp.quad_form(w, metric) + cp.norm1(X @ w + cp.Variable() - TARGET))
    f = sq.Function()
    problem = sq.Problem(sq.quad_form(f.w, metric.tolist()) + sq.absolute(f(X) - TARGET))
    assert solved(problem).objective == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (-L, "not positive semidefinite"),
        (GRAPH, "not positive semidefinite"),
        (L - 1e-3 * sp.eye_array(N), "not positive semidefinite"),
        (NORMALISED - 1e-3 * sp.eye_array(N), "not positive semidefinite"),
        (rbf_kernel(X) - 1e-2 * np.eye(N), "not positive semidefinite"),
        (laplacian(kneighbors_graph(X, 4)), "not symmetric"),
        (X, "must be square"),
        (TARGET, "must be square"),
        (np.eye(3), "mismatched shapes"),
        (np.full((N, N), np.nan), "NaN"),
        (sq.Variable((N, N)), "must be constant"),
    ],
)
def test_a_bad_matrix_is_refused_where_it_is_written(matrix, cause):
    with pytest.raises(sq.InputError, match=cause):
        sq.quad_form(sq.Variable(N), matrix)


def test_the_value_of_each_term_is_its_formula_on_new_data():
    f, g, new = sq.Function(sq.RBF(0.5), "penalized"), sq.Function(), X + 0.1
    objective = sq.squared_norm(f) + sq.squared_norm(g) + sq.squared(f(X) + g(X) - TARGET) + 3
    solution = solved(sq.Problem(objective))
    e, weights = f(new) - TARGET, RNG.uniform(size=N)
    r, coefficients = solution.value(e), solution.alpha / 2
    for term, wanted in [
        (objective, solution.objective),
        (sq.squared_norm(f), coefficients @ (rbf_kernel(X, gamma=0.5) + 1) @ coefficients),
        (sq.squared_norm(g), np.square(solution.value(g.w)).sum()),
        (2 * sq.hinge(e, 0.5, weights=weights), 2 * weights @ (0.5 - r).clip(0)),
        (sq.squared_hinge(e), np.square((1 - r).clip(0)).sum()),
        (sq.absolute(e) + e.mean(), np.abs(r).sum() + r.mean()),
        (sq.absolute(e, 0.3, squared=True), np.square((np.abs(r) - 0.3).clip(0)).sum()),
        (sq.pinball(e, 0.2), np.maximum(0.2 * r, -0.8 * r).sum()),
        (sq.huber(e, 0.7), cp.sum(cp.huber(r, 0.7)).value / 2),
        (sq.quad_form(e, L), r @ L @ r),
        (sq.row_max(e.reshape(-1, 3)), r.reshape(-1, 3).max(axis=1).sum()),
        (math.inf * sq.hinge(e), math.inf),
    ]:
        assert solution.value(term) == pytest.approx(wanted, rel=1e-7)


def test_a_hard_margin_that_holds_costs_nothing():
    problem = sq.classification(X, X[:, 0] > 9, math.inf)
    solution = solved(problem)
    assert solution.value(problem.objective) == pytest.approx(solution.objective, rel=1e-9)


def test_only_terms_of_the_solved_problem_have_values():
    solution = solved(sq.regression(X, TARGET))
    with pytest.raises(sq.InputError, match="not part of the solved problem"):
        solution.value(sq.squared_norm(sq.Function(sq.RBF(1))))
    with pytest.raises(sq.InputError, match="objective term"):
        solution.value(sq.Variable() >= 0)
