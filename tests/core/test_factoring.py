"""The presolve steps that factor a kernel, forced, against closed forms, LIBSVM and CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import laplacian
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph
from sklearn.svm import SVC

import svmqp as sq
from svmqp.kernels.cholesky import PartialCholesky
from svmqp.kernels.matrices import GramCache, KernelMatrix
from svmqp.presolve.features import FactorKernels
from svmqp.presolve.kernels import with_shared_kernels
from svmqp.presolve.squares import EliminateSquares
from svmqp.presolve.standard import presolve
from svmqp.solving.options import Options
from svmqp.solving.pipeline import run
from svmqp.solving.plan import candidate_plans
from svmqp.solving.registry import get_backend
from tests.core.test_attribution import Broken
from tests.modelling.oracle import hinge, optimum, rbf_function
from tests.routes import solved

GAMMA = 0.3
RBF = sq.RBF(GAMMA)


def data(rows, features=3):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, features))
    target = np.sin(X[:, 0]) + X[:, 1] + 0.3 * random.normal(size=rows)
    return X, target, np.sign(target)


def graph_laplacian(X, normed=False):
    neighbours = kneighbors_graph(X, 5)
    return laplacian(neighbours.maximum(neighbours.T), normed=normed)


def by_every_plan_with(step, problem, backend="native", **settings):
    """A solution from each plan that starts with a step."""
    options = Options(get_backend(backend), "auto", **settings)
    form = with_shared_kernels(problem.lower().form, GramCache())
    plans = candidate_plans(presolve(form).form, options)
    first = [(plan, *plan.reductions[:1]) for plan in plans if plan.reductions]
    chosen = [plan for plan, each in first if getattr(each, "func", each) is step]
    assert chosen
    return [run(problem, options, plan=plan) for plan in chosen]


@pytest.mark.parametrize(("features", "tolerance"), [(1, 0.0), (30, 0.0), (3, 1e-3)])
def test_the_factor_is_exact_where_asked_and_within_tolerance_elsewhere(features, tolerance):
    X = data(700, max(features, 2))[0][:, :features]
    X[1::50] = X[0]
    allowed = np.where(np.arange(len(X)) % 10, tolerance, 0.0)
    factor = PartialCholesky(KernelMatrix(RBF, X), np.arange(len(X)), allowed)
    Z = factor.combined(np.eye(len(X))[factor.order.argsort()])
    error = rbf_kernel(X, gamma=GAMMA) - Z @ Z.T
    assert np.abs(error.diagonal()[allowed == 0]).max() < 1e-12
    assert np.linalg.norm(error, 2) < 3 * tolerance + 1e-10
    assert factor.rank <= {1: 60, 30: 686, 3: 400}[features]


def test_unformed_features_multiply_as_formed_ones():
    X, target, _ = data(300, 6)
    f, g, random = sq.Function(RBF), sq.Function(sq.RBF(0.01)), np.random.default_rng(1)
    i, j = random.integers(len(X), size=(2, 900))
    loss = sq.hinge(f(X)[i] - 2 * g(X)[j] + sq.Function()(X)[i], target[j])
    form = sq.Problem(sq.squared_norm(f) + sq.squared_norm(g) + loss).lower().form
    factored = FactorKernels(form).form
    design, formed = factored.design, factored.design.rows()
    x, weights, rows = (
        random.normal(size=design.width),
        random.normal(size=900),
        np.arange(0, 900, 2),
    )
    assert_allclose(factored.dual_hessian(), form.dual_hessian(), atol=1e-11)
    assert_allclose(design.times(x), formed @ x, atol=1e-11)
    assert_allclose(design.transposed_times(weights), weights @ formed, atol=1e-11)
    wanted = formed[rows].T * weights[rows] @ formed[rows]
    assert_allclose(np.tril(design.gram(weights[rows], rows)), np.tril(wanted), atol=1e-10)


def tangle():
    """Two components, with weights and an intercept in one, beside a function that stays."""
    X, target, y = data(90)
    L, weights = graph_laplacian(X), np.arange(len(X)) % 3 + 0.5
    f, g, h, linear = *(sq.Function(RBF) for _ in range(3)), sq.Function(intercept="none")
    norms = sum(sq.squared_norm(each) for each in (f, g, h, linear))
    squares = sq.squared(f(X) + linear(X) - target, weights=weights) + sq.quad_form(g(X), L)
    rest = sq.hinge((y * (f(X) + g(X) - h(X)))[:30]) + 3 * f.b + linear.w[0]
    problem = sq.Problem(norms + squares + rest, [g(X[:5]).mean() >= 1, f(X[5:7]) == 0])

    (n1, f), (n2, g), (n3, h), w = *(rbf_function(GAMMA, X) for _ in range(3)), cp.Variable(3)
    intercept = next(each for each in f.variables() if not each.shape)
    squares = weights @ cp.square(f + X @ w - target) + cp.quad_form(g, L, assume_PSD=True)
    rest = hinge(cp.multiply(y, f + g - h)[:30]) + 3 * intercept + w[0]
    objective = n1 + n2 + n3 + cp.sum_squares(w) + squares + rest
    return problem, optimum(objective, [cp.mean(g[:5]) >= 1, f[5:7] == 0])


def outputs():
    X, target, _ = data(60)
    L, signs = graph_laplacian(X, normed=True), np.sign(target[:12, None] - [-0.5, 0.5])
    f = sq.Function(RBF, outputs=2)
    problem = sq.Problem(sq.squared_norm(f) + sq.quad_form(f(X), L) + sq.hinge(signs * f(X[:12])))
    norm, f = rbf_function(GAMMA, X)
    smooth = norm + cp.quad_form(f, L, assume_PSD=True)
    return problem, sum(optimum(smooth + hinge(cp.multiply(y, f[:12]))) for y in signs.T)


def two_intercepts():
    """Only the sum of the intercepts matters, and the rows that stay are multiples of a few."""
    X, target, _ = data(80)
    f, g = sq.Function(RBF), sq.Function()
    both = f(X) + g(X)
    objective = sq.squared_norm(f) + sq.squared_norm(g) + sq.squared(both - target) + both[0] / 3
    problem = sq.Problem(objective + sq.absolute(both, 0.5), [3 * both <= 2, both >= -1])
    (norm, f), w = rbf_function(GAMMA, X), cp.Variable(3)
    both = f + X @ w
    objective = norm + cp.sum_squares(w) + cp.sum_squares(both - target) + both[0] / 3
    tube = cp.sum(cp.pos(cp.abs(both) - 0.5))
    return problem, optimum(objective + tube, [3 * both <= 2, both >= -1])


def test_a_price_on_one_of_two_intercepts_that_no_row_tells_apart_is_unbounded():
    X, target, _ = data(20)
    f, g = sq.Function(RBF), sq.Function()
    objective = sq.squared_norm(f) + sq.squared_norm(g) + sq.absolute(f(X) + g(X) - target)
    assert solved(sq.Problem(objective + 0.1 * (f.b + g.b))).plan.presolve
    with pytest.raises(sq.UnboundedError):
        sq.solve(sq.Problem(objective + 0.1 * f.b))


def smooth_ranking():
    X, target, _ = data(80)
    L, (i, j), f = graph_laplacian(X), np.nonzero(target[:, None] > target + 2), sq.Function(RBF)
    problem = sq.Problem(sq.squared_norm(f) + sq.quad_form(f(X), L) + sq.hinge(f(X)[i] - f(X)[j]))
    norm, f = rbf_function(GAMMA, X, intercept=False)
    return problem, optimum(norm + cp.quad_form(f, L, assume_PSD=True) + hinge(f[i] - f[j]))


def row_maxima():
    """Slack variables in working sets, beside rows whose multipliers have no bounds."""
    X, _, y = data(120)
    L, f = graph_laplacian(X), sq.Function(RBF)
    worst = sq.row_max((1 - y * f(X)).reshape(-1, 4))
    problem = sq.Problem(sq.squared_norm(f) + sq.quad_form(f(X), L) + worst)
    norm, f = rbf_function(GAMMA, X)
    worst = cp.sum(cp.max((1 - cp.multiply(y, f)).reshape((-1, 4), order="C"), axis=1))
    return problem, optimum(norm + cp.quad_form(f, L, assume_PSD=True) + worst)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("model", [tangle, outputs, two_intercepts, smooth_ranking, row_maxima])
def test_elimination_gives_cvxpys_optimum(model):
    problem, wanted = model()
    for backend in ("native", "cvxopt"):
        for solution in by_every_plan_with(EliminateSquares, problem, backend):
            assert solution.status == "optimal"
            assert solution.objective == pytest.approx(wanted, rel=1e-6)


def laplacian_svm(rows):
    X, _, y = data(rows)
    f, L = sq.Function(RBF), graph_laplacian(X)
    loss = sq.hinge(y[::10] * f(X)[::10])
    return sq.Problem(0.5 * sq.squared_norm(f) + 0.5 * sq.quad_form(f(X), L) + loss), X, y, L


def test_a_laplacian_svm_is_libsvm_on_the_deformed_kernel():
    problem, X, y, L = laplacian_svm(1200)
    K = rbf_kernel(X, gamma=GAMMA)
    deformed = np.linalg.solve(np.eye(len(X)) + K @ sp.csr_array(L), K[:, ::10])
    peer = SVC(kernel="precomputed", tol=1e-7).fit(deformed[::10], y[::10])
    solution = solved(problem)
    assert EliminateSquares.name in solution.plan.presolve
    assert_allclose(solution.decision_function(X), peer.decision_function(deformed), atol=1e-3)
    again = solved(problem, warm_start=solution)
    assert again.objective == pytest.approx(solution.objective, rel=1e-6)


@pytest.mark.parametrize("C", [100, 1e6])
def test_heavy_squared_losses_are_kernel_ridge_regression(C):
    X, target, _ = data(1200)
    solution = solved(sq.regression(X, target, C, kernel=RBF, loss="squared", intercept="none"))
    peer = KernelRidge(alpha=0.5 / C, kernel="rbf", gamma=GAMMA).fit(X, target)
    assert EliminateSquares.name in solution.plan.presolve
    assert_allclose(solution.predict(X), peer.predict(X), atol=1e-3)


def test_outputs_are_eliminated_one_at_a_time_beside_a_group_mean():
    X, target, _ = data(1200)
    L, signs = graph_laplacian(X), np.sign(target[::10, None] - [-0.5, 0, 0.5])

    def problem(f, y):
        objective = sq.squared_norm(f) + sq.quad_form(f(X), L) + sq.hinge(y * f(X[::10]))
        return sq.Problem(objective, f(X[X[:, 1] > 0]).mean(axis=0) <= 0)

    together = solved(problem(sq.Function(RBF, outputs=3), signs))
    assert EliminateSquares.name in together.plan.presolve
    apart = sum(solved(problem(sq.Function(RBF), y)).objective for y in signs.T)
    assert together.objective == pytest.approx(apart, rel=2e-6)


def test_contradictions_beside_eliminated_rows_are_proved():
    problem, X, _, _ = laplacian_svm(100)
    impossible = problem.subject_to(problem.f(X[:1]) >= 1, problem.f(X[:1]) <= 0)
    with pytest.raises(sq.InfeasibleError):
        by_every_plan_with(EliminateSquares, impossible)


def test_a_factorisation_is_not_started_without_the_time_or_against_the_users_wish():
    problem = laplacian_svm(300)[0]
    for settings in ({"time_limit": 1e-3}, {"working_set": False, "max_iter": 1}):
        with pytest.warns(sq.AccuracyWarning):
            assert EliminateSquares.name not in sq.solve(problem, **settings).plan.presolve


def ranking(loss, C=1.0):
    X, target, _ = data(50)
    pairs = np.argwhere(target[:, None] > target)
    return sq.ranking(X, pairs, C, kernel=RBF, loss=loss), X, pairs


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("C", [0.01, 100])
def test_ranking_on_all_pairs_gives_cvxpys_optimum(loss, C):
    problem, X, pairs = ranking(loss, C)
    norm, f = rbf_function(GAMMA, X, intercept=False)
    shortfall = cp.pos(1 - f[pairs[:, 0]] + f[pairs[:, 1]])
    wanted = optimum(norm / 2 + C * cp.sum(shortfall if loss == "hinge" else shortfall**2))
    for backend in ("native", "cvxopt"):
        for solution in by_every_plan_with(FactorKernels, problem, backend):
            assert solution.status == "optimal"
            assert solution.objective == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize("fault", ["zeros", "noise", "nothing", "echo"])
def test_a_broken_backend_is_not_optimal_after_either_step(fault):
    X, target, _ = data(1500)
    for step, problem in [
        (EliminateSquares, laplacian_svm(100)[0]),
        (EliminateSquares, sq.regression(X, target, 10, kernel=RBF, loss="squared")),
        (FactorKernels, ranking("hinge")[0]),
        (FactorKernels, ranking("squared_hinge")[0]),
    ]:
        for solution in by_every_plan_with(step, problem, Broken(fault)):
            assert solution.status != "optimal"


@pytest.mark.parametrize("backend", ["native", "cvxopt"])
def test_ranking_under_constraints_gives_cvxpys_optimum(backend):
    X, target, _ = data(60)
    pairs, group, raised = np.argwhere(target[:, None] > target), X[:, 1] > 0, X[:20] + np.eye(3)[0]
    norm, f, above = rbf_function(GAMMA, X, raised)
    rules = [cp.mean(f[group]) == cp.mean(f[~group]), above >= f[:20]]
    expected = optimum(norm / 2 + 0.1 * hinge(f[pairs[:, 0]] - f[pairs[:, 1]]), rules)
    ranking = sq.ranking(X, pairs, 0.1, kernel=RBF)
    g = ranking.f
    problem = ranking.subject_to(g(X[group]).mean() == g(X[~group]).mean(), g(raised) >= g(X[:20]))
    for solution in by_every_plan_with(FactorKernels, problem, backend):
        assert solution.status == "optimal"
        assert solution.objective == pytest.approx(expected, rel=2e-6)
