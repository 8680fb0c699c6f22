"""Row and column generation, the methods that go with it, and exact zeros."""

import time
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp.estimators import LinearSVC
from svmqp.proof import multipliers
from svmqp.solving.options import Options
from svmqp.solving.pipeline import run
from svmqp.solving.plan import Plan
from svmqp.solving.registry import get_backend
from tests.core import sparse_models as models
from tests.core.sparse_models import COLUMN_MODELS, ROW_MODELS, sparse_data
from tests.core.test_attribution import FAULTS, Broken
from tests.data import public_set
from tests.routes import Strategy, forced, on_every_route, solved

pytestmark = pytest.mark.filterwarnings("ignore::svmqp.AccuracyWarning")
BACKENDS = pytest.mark.parametrize("backend", ["native", "osqp", "cvxopt", "clarabel"])


@cache
def case(model):
    """A problem and its optimum."""
    problem, optimum = model(
        *(sparse_data(50, 4, 4) if model in ROW_MODELS else sparse_data(25, 60))
    )
    return problem, optimum()


def text_like(rows, features, classes=2):
    X = sp.random_array((rows, features), density=30 / features, rng=0, format="csr")
    score = X @ np.random.default_rng(0).normal(size=(features, classes))
    return X, np.sign(score[:, 0]) if classes == 2 else score.argmax(axis=1)


@BACKENDS
@pytest.mark.parametrize("formulation", ["dual", "slack"])
@pytest.mark.parametrize("model", COLUMN_MODELS + ROW_MODELS)
def test_it_reaches_the_optimum_of_cvxpy(backend, formulation, model):
    problem, optimum = case(model)
    solution = forced(problem, Strategy.GENERATION, backend, formulation, rows=4)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(optimum, rel=2e-6)
    assert solution.plan.calls > 1
    assert len(solution.history) > 1 or model == models.hard_margin
    assert solution.history[-1].objective == solution.objective


@BACKENDS
@pytest.mark.parametrize("model", [models.l1, models.elastic_net, models.signs])
def test_a_smoothed_solve_can_guide_it(backend, model):
    problem, optimum = case(model)
    plan = Plan(Strategy.GENERATION, "slack", backend, 4, is_guided=True)
    solution = run(problem, Options(get_backend(backend)), plan=plan)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(optimum, rel=2e-6)


@FAULTS
@pytest.mark.parametrize("model", [models.l1, models.lasso, models.crammer_singer])
def test_a_broken_backend_is_never_optimal(fault, model):
    for formulation, is_guided in ("dual", False), ("slack", True):
        plan = Plan(Strategy.GENERATION, formulation, "broken", 8, is_guided=is_guided)
        solution = run(case(model)[0], Options(Broken(fault, on_bounds=is_guided)), plan=plan)
        assert solution.status == "inaccurate"


def test_the_backend_sees_a_small_part():
    class Watched(type(get_backend("clarabel"))):
        def solve(self, program, settings):
            sizes.append((program.form.size, program.form.design.width))
            return super().solve(program, settings)

    sizes = []
    solved(models.l1(*sparse_data(30, 2000))[0], backend=Watched())
    assert max(columns for _, columns in sizes) < 250
    sizes = []
    problem, _ = models.crammer_singer(*sparse_data(600, 4, 8))
    assert forced(problem, Strategy.GENERATION, Watched(), "slack", rows=100).status == "optimal"
    assert max(rows for rows, _ in sizes) < 0.6 * 600 * 8
    assert sizes[-1][0] < 0.3 * 600 * 8


@pytest.mark.parametrize("model", [models.l1, models.crammer_singer])
def test_a_warm_start_needs_one_round(model):
    problem, _ = case(model)
    solution = forced(problem, Strategy.GENERATION, rows=4, warm_start=solved(problem))
    assert (solution.status, solution.plan.calls) == ("optimal", 1)


def test_contradictions_are_found_only_with_every_unknown():
    X, y = sparse_data(25, 60)
    f = sq.Function()
    problem = sq.Problem(sq.absolute(f.w), [y * f(X) >= 1, f(X[:1]) * y[0] <= 0])
    with pytest.raises(sq.InfeasibleError):
        forced(problem, Strategy.GENERATION, rows=4)


@pytest.mark.parametrize(
    ("method", "formulation", "model"),
    [
        *(("weight descent", "slack", m) for m in (models.lasso, models.weighted_positive)),
        *(("group descent", "dual", m) for m in ROW_MODELS[:3]),
    ],
)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_native_methods_need_no_retry_or_polishing(method, formulation, model, is_sparse):
    X, y = text_like(120, 900, 2 + 2 * (model in ROW_MODELS))
    problem, optimum = model(*((X, y) if is_sparse else (X[:60, :40].toarray(), y[:60])))
    options = Options(get_backend("native"), backend_options={"method": method})
    options = replace(options, formulation=formulation, tol=1e-7, working_set=False)
    solution = run(problem, replace(options, retry=False, polish=False))
    assert solution.claim == "solved"
    assert solution.certificate.error < 1e-6
    assert solution.objective == pytest.approx(optimum(), rel=1e-6)


@on_every_route
@pytest.mark.parametrize("polish", [True, False])
def test_an_l1_norm_gives_exact_zeros(route, polish):
    for model in models.l1, models.elastic_net:
        w = solved(case(model)[0], route, polish=polish).w
        assert 0 < np.count_nonzero(w) < 25
        assert np.abs(w[w != 0]).min() > 1e-5


@pytest.mark.parametrize("strategy", [Strategy.WHOLE, Strategy.BAND, Strategy.DECOMPOSITION])
def test_zeros_are_exact_on_tall_data_with_shifted_targets(strategy):
    X, _ = sparse_data(200, 6)
    problem, _ = models.lasso(X, 1000 + 50 * X[:, 0])
    solution = forced(problem, strategy, "clarabel", "slack", rows=30)
    assert solution.status == "optimal"
    assert solution.w.nonzero()[0].tolist() == [0]


def test_leukaemia_has_as_few_genes_as_a_vertex():
    X, y = public_set("leu")
    for working_set in "auto", False:
        solution = solved(models.l1(X, y, 2.0)[0], working_set=working_set)
        assert solution.objective == pytest.approx(5.65954732 / 2, rel=1e-6)  # From HiGHS.
        assert np.count_nonzero(solution.w) == 24


def test_a_bound_for_an_l1_norm_needs_no_linear_program(monkeypatch):
    monkeypatch.delattr(multipliers, "linear_program")
    problem, optimum = case(models.l1)
    form = problem.lower().form
    alpha, is_feasible = multipliers.make_feasible(form, form.upper.copy(), 1.0)
    assert is_feasible
    assert 0 < alpha @ form.target <= optimum


@pytest.mark.parametrize("backend", ["native", "osqp", "clarabel"])
@pytest.mark.parametrize("working_set", ["auto", False])
def test_a_time_limit_is_kept_on_wide_text(backend, working_set):
    X, y = text_like(1000, 5000)
    problem, _ = models.l1(X, y, 0.1)
    solved(models.l1(X[:20], y[:20])[0])  # Loads compiled code.
    began = time.process_time()
    solution = sq.solve(problem, backend, time_limit=0.2, working_set=working_set)
    assert time.process_time() - began < 3
    assert solution.status in ("limit", "optimal")
    assert solution.certificate.bound <= solution.objective <= len(y)


def test_tiny_weights_that_hold_the_margin_are_not_dropped():
    X, y = sparse_data(40, 400)
    X *= 10 ** np.random.default_rng(0).uniform(-3, 3, 400)
    for working_set in False, True:
        solution = solved(models.signs(X, y)[0], working_set=working_set)
        assert (y * solution.decision_function(X)).min() > 1 - 1e-9


def test_hashed_features_give_the_weights_of_their_used_columns():
    X, y = text_like(100, 200, 3)
    hashed = sp.csr_array((X.data, X.indices * 5000, X.indptr), shape=(100, 1_000_000))
    narrow, wide = (LinearSVC(penalty="l1").fit(each, y) for each in (X, hashed))
    assert np.count_nonzero(wide.coef_) == np.count_nonzero(narrow.coef_) > 0
    assert wide.coef_[:, ::5000] == pytest.approx(narrow.coef_, abs=1e-4)
    assert wide.intercept_ == pytest.approx(narrow.intercept_, abs=1e-4)


def test_an_l1_norm_does_not_set_the_scale_of_features_in_constraints():
    X, label = sparse_data(100, 20, 6, seed=9)
    problem, _ = models.joint_l1(X * np.logspace(3, -3, 20), label)
    assert solved(problem).objective < len(label)  # The zero model's.
