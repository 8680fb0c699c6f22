"""Hand-written kernel models, large enough for working sets and compiled code, against Clarabel."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import svmqp as sq
from benchmarks.recipes import graph_laplacian
from svmqp.backend.compiled import hessian_row, hessian_rows
from svmqp.kernels.matrices import GramCache
from svmqp.presolve.kernels import with_shared_kernels
from svmqp.proof.intercepts import slack_variables
from tests.core.test_limits import crammer_singer
from tests.core.test_native import RBF, labelled
from tests.routes import Strategy, forced, solved

X, Y = labelled(640)
FEW = slice(120)


def group_means():
    svm = sq.classification(X, Y, kernel=RBF)
    gaps = [svm.f(X[X[:, j] > 0]).mean() - svm.f(X[X[:, j] <= 0]).mean() for j in range(4)]
    return svm.subject_to(*([gap <= 0.05, gap >= -0.05] for gap in gaps))


def two_functions_and_a_mean():
    f, g = sq.Function(RBF), sq.Function(RBF, "none")
    objective = sq.squared_norm(f) + 3 * sq.squared_norm(g) + sq.hinge(Y * (f(X) + g(X)))
    return sq.Problem(objective + 5 * g(X[Y > 0]).mean(), (f(X) - g(X))[Y < 0].mean() == -0.2)


def quantiles():
    x, target = X[FEW, 1:], X[FEW, 0]
    curves = {tau: sq.Function(RBF) for tau in (0.3, 0.5, 0.7)}
    losses = (sq.squared_norm(f) + sq.pinball(target - f(x), tau) for tau, f in curves.items())
    return sq.Problem(sum(losses), [a(x) + 0.2 <= b(x) for a, b in pairwise(curves.values())])


def an_intercept_a_task():
    f, offsets, task = sq.Function(RBF, "none"), sq.Variable(30), np.arange(300) % 30
    return sq.Problem(sq.squared_norm(f) + sq.absolute(X[:300, 0] - f(X[:300, 1:]) - offsets[task]))


def scaled_slacks():
    f, slack, x = sq.Function(RBF), sq.Variable(120), X[FEW]
    rules = [Y[FEW] * f(x) >= 1 + 2 * slack, 3 * Y[FEW] * f(x + 0.1) >= 3 + slack, slack <= 0]
    return sq.Problem(sq.squared_norm(f) - slack.sum(), rules)


def worst_of_four():
    f = sq.Function(RBF)
    tilt = 0.2 * (f(X)[::2].sum() - f(X)[1::2].sum())
    return sq.Problem(sq.squared_norm(f) + sq.row_max((1 - Y * f(X)).reshape(-1, 4)) + tilt)


def two_kernels_and_weights():
    f, g, line = sq.Function(RBF), sq.Function(sq.RBF(1.0), "none"), sq.Function(intercept="none")
    norms = sq.squared_norm(f) + 2 * sq.squared_norm(g) + 3 * sq.squared_norm(line)
    loss = sq.squared_hinge(Y * (f(X) + g(X[:, :2]) + line(X)))
    return sq.Problem(norms + loss, f(X[FEW] + 0.3) >= f(X[FEW]))


LABELS = np.digitize(X[FEW, 0], [-0.7, 0, 0.7])
MODELS = {
    "group means": group_means,
    "two functions and a mean": two_functions_and_a_mean,
    "quantiles": quantiles,
    "an intercept a task": an_intercept_a_task,
    "scaled slacks": scaled_slacks,
    "worst of four": worst_of_four,
    "two kernels and weights": two_kernels_and_weights,
    "Crammer-Singer": lambda: crammer_singer(X[FEW], LABELS, RBF)[0],
    "with intercepts": lambda: crammer_singer(X[FEW], LABELS, RBF, "free")[0],
}


@cache
def optimum(model):
    """From the dual QP as the user would export it, which takes none of the steps under test."""
    result = sq.solve_qp(MODELS[model]().to_qp("dual"), "clarabel")
    assert result.status == "optimal"
    return -result.objective


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("backend", ["native", "cvxopt", "osqp"])
def test_working_sets_reach_the_optimum(model, backend):
    solution = forced(MODELS[model](), Strategy.DECOMPOSITION, backend, rows=60)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(optimum(model), rel=3e-6)


@pytest.mark.parametrize("model", MODELS)
def test_the_default_reaches_the_optimum(model):
    assert solved(MODELS[model]()).objective == pytest.approx(optimum(model), rel=3e-6)


@pytest.mark.parametrize("model", ["group means", "two functions and a mean", "Crammer-Singer"])
def test_one_block_has_the_hessian_of_the_rows_as_written(model):
    written = MODELS[model]().lower().form
    joint, expected = with_shared_kernels(written, GramCache()), written.dual_hessian()
    alpha, rows = (
        np.random.default_rng(0).normal(size=written.size),
        np.arange(-50, 0) + written.size,
    )
    assert len(joint.kernels) == 1
    assert_allclose(joint.kernel_values(alpha), expected @ alpha, atol=1e-9)
    assert_allclose(joint.take(rows).dual_hessian(), expected[np.ix_(rows, rows)], atol=1e-11)


def test_contradicting_means_are_infeasible():
    svm = sq.classification(X, Y, kernel=RBF)
    first, second = svm.f(X[:300]).mean(), svm.f(X[300:600]).mean()
    with pytest.raises(sq.InfeasibleError):
        sq.solve(svm.subject_to(first >= 1, second >= 1, svm.f(X[:600]).mean() <= 0.9))


def test_a_price_on_a_shared_intercept_does_not_stall_working_sets():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 8))
    y = np.sign(X[:, 0] + 0.5 * random.normal(size=len(X)))
    privileged = np.column_stack([np.abs(X[:, 0]), X[:, 1]])
    f, slack = sq.Function(sq.RBF(1 / 8)), sq.Function(sq.RBF(1.0))
    objective = (
        0.5 * sq.squared_norm(f) + 0.05 * sq.squared_norm(slack) + 2 * slack(privileged).sum()
    )
    rules = [y * f(X) >= 1 - slack(privileged), slack(privileged) >= 0]
    assert sq.solve(sq.Problem(objective, rules), working_set=True).status == "optimal"


@pytest.mark.parametrize("stored", [False, True], ids=["computed", "stored"])
@pytest.mark.parametrize("model", MODELS)
def test_rows_that_are_computed_on_demand_are_those_of_the_products(monkeypatch, model, stored):
    monkeypatch.setattr("svmqp.kernels.matrices.COMPILE_FROM", 0)
    form = with_shared_kernels(MODELS[model]().lower().form, GramCache(1000 if stored else 1))
    form = form.take(np.arange(form.size - 1, 0, -3))
    hessian, diagonal = hessian_rows(form)
    for i, unit in enumerate(np.eye(form.size)):
        weights = form.weights_for(unit) - form.weights_for(0 * unit)
        expected = form.kernel_values(unit) + form.penalised_design.times(weights)
        expected += form.curvature * unit
        assert_allclose(_row(hessian, diagonal, i), expected, atol=1e-12)
        assert diagonal[i] == pytest.approx(expected[i], abs=1e-12)


@njit
def _row(hessian, diagonal, i):
    start = hessian_row(hessian, diagonal, i)
    return hessian[0][start : start + len(diagonal)]


def test_a_linear_term_in_a_function_leaves_slack_variables_their_own_rows():
    assert slack_variables(worst_of_four().lower().form).sum() == len(X) // 4


def test_many_slack_variables_beside_an_intercept_need_no_linear_program(monkeypatch):
    monkeypatch.setattr("svmqp.proof.multipliers.linear_program", None)
    (x, y), f = labelled(8000), sq.Function(RBF)
    problem = sq.Problem(sq.squared_norm(f) + sq.row_max((1 - y * f(x)).reshape(-1, 4)))
    assert solved(problem).plan.strategy == Strategy.DECOMPOSITION


def test_an_intercept_that_lowers_every_slack_variable_is_unbounded():
    f = sq.Function(RBF)
    problem = sq.Problem(sq.squared_norm(f) + sq.row_max((Y - f(X)).reshape(-1, 4)))
    with pytest.raises(sq.UnboundedError):
        forced(problem, Strategy.DECOMPOSITION, rows=60)


def test_a_laplacian_svm_by_working_sets_equals_its_closed_form():
    f, K, L = sq.Function(RBF), rbf_kernel(X, gamma=0.1), graph_laplacian(X)
    objective = 0.5 * sq.squared_norm(f) + 0.5 * sq.quad_form(f(X), L) + sq.hinge(Y * f(X))
    solution = forced(sq.Problem(objective), Strategy.DECOMPOSITION, rows=100, tol=1e-9)
    deformed = np.linalg.solve(np.eye(len(X)) + K @ L, K)
    expected = SVC(kernel="precomputed", tol=1e-8).fit(deformed, Y).decision_function(deformed)
    assert solution.status == "optimal"
    assert_allclose(solution.value(f(X)), expected, atol=1e-3)


def test_functions_of_one_kernel_count_its_values_once():
    form = with_shared_kernels(MODELS["Crammer-Singer"]().lower().form, GramCache())
    assert form.kernel_work(np.random.default_rng(0).uniform(size=form.size)) == 120**2


def test_a_huge_gradient_is_not_taken_for_a_far_target():
    f, line = sq.Function(RBF), sq.Function()
    score = f(X) + line(100 * X[:, :3])
    tilt = 0.2 * (score[::2].sum() - score[1::2].sum())
    norms = sq.squared_norm(f) + sq.squared_norm(line)
    problem = sq.Problem(norms + 0.03 * sq.hinge(Y * score) + tilt, f(X[FEW] + 0.3) >= f(X[FEW]))
    solution = forced(problem, Strategy.DECOMPOSITION, rows=200)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(solved(problem, backend="clarabel").objective, 3e-6)


def svm_plus_on_noise(rows):
    """No function helps, so the optimum is a slack of 1 everywhere, with every rule active."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows // 2, 3)).repeat(2, axis=0)
    privileged, y = random.normal(size=(rows, 2)), np.tile([1.0, -1.0], rows // 2)
    f, slack = sq.Function(RBF), sq.Function(RBF)
    objective = sq.squared_norm(f) + sq.squared_norm(slack) + slack(privileged).sum()
    return sq.Problem(objective, [y * f(x) >= 1 - slack(privileged), slack(privileged) >= 0])


def test_a_bound_that_proves_constants_optimal_ends_the_descent():
    solution = solved(svm_plus_on_noise(3000))
    assert solution.objective == pytest.approx(3000, rel=1e-6)
    assert solution.certificate.violation <= 1e-6


@pytest.mark.filterwarnings("ignore::svmqp.AccuracyWarning")
def test_a_stopped_solve_is_no_worse_than_the_best_shared_intercepts():
    solution = sq.solve(svm_plus_on_noise(600), max_iter=3, working_set=True)
    assert solution.objective <= 600 * (1 + 1e-9)
    assert solution.certificate.violation <= 1e-6
