import threading
import time
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.metrics import r2_score
from sklearn.preprocessing import normalize
from svmqp_backends.native import NativeBackend
from threadpoolctl import threadpool_info, threadpool_limits

import svmqp as sq
from svmqp import estimators
from svmqp.batch import costs
from svmqp.batch.members import Batch, Subset
from svmqp.batch.solve import solve_batch
from svmqp.estimators import SVC, SVR, LinearSVC, LinearSVR, OneClassSVM
from svmqp.modelling.leaves import Points
from svmqp.numerics import threads
from svmqp.solving.options import Options
from svmqp.solving.plan import Strategy

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(70, 30))
VALUES = 50 + X[:, 0] + np.sin(X[:, 1]) + 0.3 * RANDOM.normal(size=70)
SIGNS = np.where(np.median(VALUES) < VALUES, 1.0, -1.0)
WEIGHTS = np.array([np.ones(70), np.arange(70) % 5 > 0, RANDOM.random(70) * (np.arange(70) < 50)])
RBF = sq.RBF(0.03)
CS, NUS = [{"C": 0.03}, {"C": 1}, {"C": 10}], [{"nu": 0.33}, {"nu": 0.61}]


def solved(families, y, kernel, backend=None, data=X, from_first=False, weights=WEIGHTS):
    targets = None if y is None else np.broadcast_to(y, weights.shape)
    batch = Batch.of(Points.of(data), kernel, families, Subset(np.arange(70), targets, weights))
    batch.from_first, batch.with_values, found = from_first, True, []
    solve_batch(
        batch, Options(backend or NativeBackend(), tol=1e-9), lambda *call: found.append(call[2])
    )
    return found[0]


@pytest.mark.parametrize("from_first", [False, True])
@pytest.mark.parametrize(
    ("family", "path", "y", "kernel"),
    [
        (sq.classification, CS, SIGNS, RBF),
        (sq.classification, CS, SIGNS, sq.Linear()),
        (partial(sq.classification, intercept="none"), CS, SIGNS, sq.Polynomial(2, 0.03)),
        (partial(sq.classification, intercept="penalized"), CS, SIGNS, RBF),
        (partial(sq.classification, loss="squared_hinge"), CS, SIGNS, RBF),
        (
            partial(sq.classification, loss="squared_hinge", intercept="none"),
            CS,
            SIGNS,
            sq.Linear(),
        ),
        (sq.regression, [*CS, {"epsilon": 0}], VALUES, RBF),
        (partial(sq.regression, loss="squared_hinge"), CS, VALUES, RBF),
        (
            partial(sq.regression, loss="squared_hinge", intercept="penalized"),
            CS,
            VALUES,
            sq.Linear(),
        ),
        (sq.nu_classification, NUS, SIGNS, RBF),
        (sq.nu_regression, [*NUS, {"nu": 0.61, "C": 3}], VALUES, RBF),
        (sq.one_class, NUS, None, RBF),
    ],
)
def test_each_stacked_member_is_the_problem_that_the_language_derives(
    family, path, y, kernel, from_first
):
    families = [partial(family, **settings) for settings in path]
    fits = solved(families, y, kernel, from_first=from_first)
    assert not fits.separate
    for variant, at in np.ndindex(fits.intercepts.shape):
        data = (X,) if y is None else (X, y)
        problem = families[at](*data, kernel=kernel, sample_weight=WEIGHTS[variant])
        expected, ours = sq.solve(problem, "clarabel", tol=1e-8), fits.outcome(variant, at)
        assert ours.plan.strategy == Strategy.STACK
        slack = 1e-8 * abs(expected.objective)
        assert ours.certificate.bound - slack <= expected.objective <= ours.objective + slack
        assert ours.objective - ours.certificate.bound <= (ours.gap + 1e-12) * abs(ours.objective)
        assert_allclose(ours.alpha, expected.alpha, atol=1e-3 * np.abs(expected.alpha).max())
        values = kernel(X, X) @ fits.coefficients[variant, at] + fits.intercepts[variant, at]
        assert_allclose(fits.values[variant, at], values, atol=1e-9)
        assert_allclose(values, expected.decision_function(X), atol=1e-3)


class Spoiled(NativeBackend):
    def __init__(self, spoil):
        self.spoil = spoil

    def solve_stack(self, stack, members, limits):
        super().solve_stack(stack, members, limits)
        self.spoil(stack)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda stack: stack.alpha.fill(0),
        lambda stack: stack.alpha.fill(np.nan),
        lambda stack: np.multiply(stack.alpha, 0.999, out=stack.alpha),
        lambda stack: np.multiply(stack.alpha, 1.001, out=stack.alpha),
        lambda stack: np.add(stack.levels, 0.5, out=stack.levels),
        lambda stack: np.copyto(stack.alpha, stack.upper),
    ],
)
def test_a_wrong_answer_is_not_certified_and_gets_an_ordinary_solve(spoil):
    right, spoiled = (solved([sq.classification], SIGNS, RBF, b) for b in (None, Spoiled(spoil)))
    assert len(spoiled.separate) == 3
    assert_allclose(spoiled.values, right.values, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "backend"),
    [
        (partial(sq.classification, C=np.inf), None),
        (partial(sq.classification, loss="squared"), None),
        (lambda *data, **rest: sq.classification(*data, **rest), None),
        (sq.classification, sq.solving.registry.get_backend("osqp")),
    ],
)
def test_other_families_and_backends_get_ordinary_solves(family, backend):
    fits = solved([family], SIGNS, RBF, backend)
    assert [outcome.status for outcome in fits.separate.values()] == ["optimal"] * 3
    expected = sq.solve(family(X, SIGNS, kernel=RBF, sample_weight=WEIGHTS[2]))
    assert_allclose(fits.values[2, 0], expected.decision_function(X), atol=1e-4)


def test_a_member_without_a_model_fails_alone():
    weights = np.array([np.ones(70), SIGNS > 0])
    fits = solved([sq.classification], SIGNS, RBF, weights=weights)
    assert fits.errors() == [(1, 0)]
    assert "one class" in str(fits.outcome(1))
    assert fits.outcome(0).status == "optimal"


@pytest.mark.parametrize(
    ("name", "classes", "settings"),
    [
        ("SVC", 2, {"C": 100, "gamma": 0.01}),
        ("SVC", 2, {"C": 10, "gamma": 2}),
        ("SVC", 12, {"class_weight": "balanced"}),
        ("NuSVC", 2, {"nu": 0.43}),
        ("SVR", 5, {"C": 3}),
        ("NuSVR", 5, {"nu": 0.33}),
        ("OneClassSVM", 2, {"nu": 0.333}),
    ],
)
def test_working_sets_in_a_stack_reach_libsvms_model(name, classes, settings, monkeypatch):
    data, y = make_classification(1100, 10, n_informative=6, n_classes=classes, random_state=0)
    monkeypatch.setattr("svmqp.batch.solve.SeparateSolver", None)
    ours = getattr(estimators, name)(**settings).fit(data, y)
    theirs = getattr(svm, name)(tol=1e-8, **settings).fit(data, y)
    ours.decision_function_shape = theirs.decision_function_shape = "ovo"
    method = "predict" if name.endswith("SVR") else "decision_function"
    assert_allclose(getattr(ours, method)(data), getattr(theirs, method)(data), atol=2e-3)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_newton_in_a_stack_reaches_liblinears_model(storage, monkeypatch):
    data, y = make_classification(3000, 40, n_informative=8, n_classes=4, random_state=0)
    data = storage(data * (np.abs(data) > 1.5))
    monkeypatch.setattr("svmqp.batch.solve.SeparateSolver", None)
    ours, theirs = LinearSVC().fit(data, y), svm.LinearSVC(tol=1e-10).fit(data, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert ours.n_iter_ < 10


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_descent_in_a_stack_reaches_liblinears_model(loss, monkeypatch):
    text = normalize(sp.random_array((300, 4000), density=0.005, rng=0, format="csr"))
    y, weights = np.arange(300) % 3, np.arange(300) % 4
    monkeypatch.setattr("svmqp.batch.solve.SeparateSolver", None)
    ours = LinearSVC(loss=loss).fit(text, y, weights)
    theirs = svm.LinearSVC(loss=loss, tol=1e-9, max_iter=10**5).fit(text, y, weights)
    assert_allclose(ours.decision_function(text), theirs.decision_function(text), atol=2e-3)


def test_threads_and_stack_sizes_change_no_result(monkeypatch):
    data, y = make_classification(400, 8, n_informative=5, n_classes=5, random_state=0)
    alone = SVC(probability=True).fit(data, y)
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    assert_array_equal(SVC(probability=True).fit(data, y).probA_, alone.probA_)
    monkeypatch.setattr(costs, "STACK_BYTES", 0)
    assert_allclose(SVC(probability=True).fit(data, y).probA_, alone.probA_, rtol=1e-4)


@pytest.mark.parametrize("model", [SVR(), LinearSVR(), LinearSVR(loss="epsilon_insensitive", C=9)])
@pytest.mark.parametrize("rows", [70, 2500])
def test_a_sentinel_target_does_not_loosen_the_rest(model, rows):
    random = np.random.default_rng(1)
    data = random.normal(size=(rows, 30 if rows < 100 else 5))
    y = data[:, 0] + np.sin(data[:, 1]) + 0.3 * random.normal(size=rows)
    near, far = (
        model.fit(data, np.append(value, y[1:])).predict(data) for value in (100, 9999999999)
    )
    assert model.status_ == "optimal"
    assert r2_score(y[1:], far[1:]) > 0.5
    assert_allclose(far, near, atol=2e-3)


def test_a_huge_weight_does_not_loosen_the_rest():
    twins, y = np.vstack([X[:1], X]), np.append(-SIGNS[0], SIGNS)
    model, weights = SVC(gamma=0.03), np.append([1e9, 1e9], np.ones(69))
    light = model.fit(twins, y, np.minimum(weights, 1e3)).decision_function(X)
    assert_allclose(model.fit(twins, y, weights).decision_function(X), light, atol=1e-3)


@pytest.mark.parametrize("rows", [300, 2500])
def test_one_class_with_a_column_of_timestamps(rows):
    random = np.random.default_rng(0)
    data = np.column_stack([1.7e9 + random.uniform(0, 86400, rows), random.normal(size=(rows, 3))])
    assert (OneClassSVM(nu=0.1).fit(data).predict(data) < 0).mean() == pytest.approx(0.1, abs=0.02)


def hand_written():
    f = sq.Function(RBF, "penalized")
    return sq.Problem(3 * sq.squared_norm(f) + sq.huber(VALUES - 50 - f(X), 0.5))


@pytest.mark.parametrize(
    ("problem", "is_stacked"),
    [
        (sq.classification(X, SIGNS, kernel=RBF, sample_weight=WEIGHTS[2]), True),
        (sq.classification(np.hstack([X, X**2, 0 * X]), SIGNS), True),
        (sq.regression(X, VALUES, kernel=RBF), True),
        (sq.nu_regression(X, VALUES, nu=0.33, kernel=RBF), True),
        (sq.svdd(X, kernel=RBF), True),
        (sq.ranking(X, np.argsort(VALUES).reshape(2, -1).T, kernel=RBF), True),
        (hand_written(), True),
        (sq.classification(X[:, :3], SIGNS), False),
    ],
)
def test_a_path_gives_the_solutions_of_cold_solves(problem, is_stacked):
    values = [3, 0.031, 0.33, 1, 10]
    first = sq.solve(problem.with_C(0.05), "clarabel")
    for C, solution in zip(
        values, sq.path(problem, values, warm_start=first, tol=1e-9), strict=True
    ):
        cold = sq.solve(problem.with_C(C), "clarabel")
        assert (solution.status, solution.plan.strategy == Strategy.STACK) == (
            "optimal",
            is_stacked,
        )
        assert solution.objective == pytest.approx(cold.objective, rel=2e-6)
        assert_allclose(solution.alpha, cold.alpha, atol=2e-3 * C)
        assert sq.solve(problem.with_C(C), warm_start=solution).status == "optimal"


def test_a_path_does_not_trust_a_stack():
    problem, backend = sq.classification(X, SIGNS, kernel=RBF), Spoiled(lambda s: s.alpha.fill(0))
    for solution, right in zip(
        *(sq.path(problem, [1, 2], b) for b in (backend, "auto")), strict=True
    ):
        assert solution.plan.strategy != Strategy.STACK
        assert solution.objective == pytest.approx(right.objective, rel=2e-6)


def test_an_interrupt_ends_the_work_of_other_threads(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    started, done = threading.Event(), []

    def task(*_):
        if threading.current_thread() is threading.main_thread():
            started.wait(10)
            raise KeyboardInterrupt
        started.set()
        threads.run_in_slices(lambda *_: done.append(time.sleep(0.01)), 1000, 1)

    with pytest.raises(KeyboardInterrupt):
        threads.run_in_slices(task, 2, 1)
    assert started.is_set()
    assert len(done) < 1000


def test_a_callable_kernel_stays_on_the_calling_thread(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    monkeypatch.setattr(costs, "whole_matrix_pays", lambda *_: False)
    monkeypatch.setattr(costs, "STACK_BYTES", 0)
    callers = set()

    def kernel(A, B):
        callers.add(threading.current_thread())
        return RBF(A, B)

    SVC(kernel=kernel).fit(X, np.arange(70) % 6)
    assert callers == {threading.current_thread()}


def test_blas_gets_its_threads_back():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = counts()
        with pytest.raises(ZeroDivisionError), threads.one_blas_thread:
            LinearSVC().fit(X, SIGNS)
            assert 1 in counts()
            raise ZeroDivisionError
        assert counts() == before
