import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

import svmqp as sq
from svmqp.backend import Backend
from svmqp.solving.registry import get_backend
from tests.core.test_native import RBF, labelled
from tests.data import breast_cancer
from tests.routes import Strategy, forced, solved

BACKENDS = ["native", "cvxopt", "osqp", "clarabel", "cvxpy"]


class Watched(Backend):
    name = "watched"

    def __init__(self):
        self.sizes = []

    def solve(self, program, settings):
        self.sizes.append(program.form.size)
        return get_backend("clarabel").solve(program, settings)


@pytest.mark.parametrize(("rows", "kernel"), [(1500, RBF), (8000, None)])
def test_the_named_backend_solves_small_parts(rows, kernel):
    backend, problem = Watched(), sq.classification(*labelled(rows), kernel=kernel)
    solution = solved(problem, backend=backend)
    assert solution.working_set
    assert 0 < max(backend.sizes) < rows / 3
    assert solution.objective == pytest.approx(solved(problem).objective, rel=2e-6)


def test_without_a_working_set_the_backend_gets_every_row():
    backend = Watched()
    solution = solved(sq.classification(*labelled(3000)), backend=backend, working_set=False)
    assert (solution.working_set, backend.sizes) == (False, [3000])


def test_no_gram_matrix_is_formed_to_fit_or_to_predict():
    X, y = labelled(12_000)
    solved(sq.classification(X[:2500], y[:2500], kernel=RBF))  # Loads the compiled code.
    tracemalloc.start()
    solved(sq.classification(X, y, kernel=RBF)).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * 8 * len(y) ** 2


@pytest.mark.parametrize("as_kernel", ["precomputed", "callable"])
def test_a_users_kernel_is_served_in_parts(as_kernel):
    X, y = labelled(2600)
    data, kernel = (
        (RBF(X, X), sq.Precomputed()) if as_kernel == "precomputed" else (X, lambda A, B: RBF(A, B))
    )
    solution = solved(sq.classification(data, y, kernel=kernel), tol=1e-9, working_set=True)
    expected = SVC(gamma=0.1, tol=1e-7).fit(X, y).decision_function(X)
    assert solution.working_set
    assert_allclose(solution.decision_function(data), expected, atol=1e-3)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kernel", [None, RBF])
@pytest.mark.parametrize("limit", [{"time_limit": 1e-4}, {"max_iter": 1}])
def test_a_limit_gives_a_model_and_its_true_gap(backend, kernel, limit):
    X, y = labelled(2500)
    problem = sq.classification(X, y, kernel=kernel)
    with pytest.warns(sq.AccuracyWarning, match="limit"):
        solution = sq.solve(problem, backend, polish=False, **limit)
    assert solution.status == "limit"
    decisions = solution.decision_function(X)
    norm = (
        solution.w @ solution.w
        if kernel is None
        else (solution.alpha * y) @ (decisions - solution.b)
    )
    assert solution.objective == pytest.approx(norm / 2 + np.maximum(1 - y * decisions, 0).sum())
    assert solution.certificate.bound <= solved(problem).objective <= solution.objective


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("formulation", ["dual", "slack"])
def test_a_warm_start_crosses_backends_and_formulations(backend, formulation):
    problem = sq.classification(*breast_cancer(150), kernel=RBF)
    first = solved(problem, backend="cvxopt")
    again = solved(problem, backend=backend, formulation=formulation, warm_start=first)
    if get_backend(backend).capabilities.warm_start and formulation == "dual":
        cold = solved(problem, backend=backend, formulation=formulation)
        assert again.iterations < cold.iterations
    nearby = solved(problem.with_C(1.2), backend=backend, formulation=formulation, warm_start=first)
    assert nearby.objective == pytest.approx(solved(problem.with_C(1.2)).objective, rel=2e-6)


def test_a_warm_start_from_other_rows_is_refused():
    with pytest.raises(sq.InputError, match="warm_start comes from a problem with 40 rows"):
        sq.solve(
            sq.classification(*breast_cancer(50)),
            warm_start=solved(sq.classification(*breast_cancer(40))),
        )


@pytest.mark.parametrize(("rows", "kernel"), [(100, RBF), (2500, RBF), (5000, None)])
def test_a_path_equals_cold_solves_in_the_order_given(rows, kernel):
    X, y = labelled(rows)
    values = [1.0, 0.5, 2.0, 0.7]
    solutions = sq.path(sq.classification(X, y, kernel=kernel), C=values)
    expected = [solved(sq.classification(X, y, C, kernel=kernel)).objective for C in values]
    assert [each.status for each in solutions] == ["optimal"] * 4
    assert_allclose([each.objective for each in solutions], expected, rtol=2e-6)


def test_verbose_shows_size_progress_and_a_summary(capsys):
    solved(sq.classification(*labelled(2500), kernel=RBF), verbose=True)
    size, progress, summary = capsys.readouterr().out.strip().splitlines()
    assert "2,500 rows" in size
    assert "gap" in progress and "support" in progress
    assert summary.startswith("Solution optimal")


def test_equal_means_of_collinear_features_take_one_call():
    """Their multipliers are thousands of times those of the losses."""
    random = np.random.default_rng(0)
    X = np.hstack([np.eye(8)[random.integers(8, size=8000)] for _ in range(15)])
    y = np.sign(X @ random.normal(size=120) + 3 * (X[:, :4].sum(axis=1) - 0.5))
    f, groups = sq.Function(), [X[:, at : at + 4].sum(axis=1) > 0 for at in (0, 8, 16)]
    rules = [f(X[group]).mean() == f(X[~group]).mean() for group in groups]
    problem = sq.Problem(0.5 * sq.squared_norm(f) + 100 * sq.squared(y - f(X)), rules)
    solution = forced(problem, Strategy.BAND, formulation="dual", rows=360)
    assert (solution.status, solution.plan.calls) == ("optimal", 1)


def test_a_band_grows_by_as_many_rows_as_it_missed():
    (X, y), f = labelled(20_000), sq.Function()
    objective = 0.5 * sq.squared_norm(f) + sq.squared_hinge(y * f(X))
    solution = solved(sq.Problem(objective, [f(X) <= 2, f(X) >= -2]))
    assert solution.plan.calls <= 5
