import csv
import threading

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import svmqp as sq
from benchmarks.planted_qps import planted_qp
from svmqp.backend import Answer, Iterate, Stop
from svmqp.general.residuals import Judge
from svmqp.general.solve import run_qp
from svmqp.solving.options import Options
from svmqp.solving.registry import get_backend
from tests.backends.helpers import (
    DIRECT,
    HS21,
    HS35,
    MAROS_MESZAROS,
    WRAPPED,
    Altered,
    in_units,
    with_point,
)
from tests.data import breast_cancer, public_file

INF = np.inf


@pytest.mark.parametrize("backend", [*DIRECT, *WRAPPED])
def test_maros_meszaros_problems_give_their_published_optima(backend):
    for name, optimum in MAROS_MESZAROS.items():
        result = sq.solve_qp(sq.QP.load(public_file(f"qp/{name}.mat")), backend)
        assert (result.status, result.objective) == ("optimal", pytest.approx(optimum)), name


@pytest.mark.parametrize("backend", DIRECT)
def test_the_solution_and_its_multipliers(backend):
    result = sq.solve_qp(HS35[0], backend)
    assert (result.status, result.claim, result.backend) == ("optimal", "solved", backend)
    assert result.objective == pytest.approx(1 / 9, rel=1e-9)
    np.testing.assert_allclose(result.x, [4 / 3, 7 / 9, 4 / 9], rtol=1e-8)
    np.testing.assert_allclose([*result.y, *result.z], [2 / 9, 0, 0, 0], atol=1e-9)


@pytest.mark.parametrize("formulation", ["dual", "slack"])
@pytest.mark.parametrize("backend", DIRECT)
def test_a_tiny_objective_is_found_to_full_relative_accuracy(backend, formulation):
    qp = sq.classification([[1e4], [3e4]], [-1, 1]).to_qp(formulation)
    result = sq.solve_qp(qp, backend)
    assert result.status == "optimal"
    assert abs(result.objective) == pytest.approx(5e-9, rel=1e-6, abs=0)


def test_a_tiny_objective_does_not_excuse_a_wrong_point():
    qp = sq.classification([[1e4], [3e4]], [-1, 1]).to_qp("dual")
    with pytest.warns(sq.AccuracyWarning):
        result = sq.solve_qp(qp, with_point(lambda p: p._replace(x=0.9 * p.x)), polish=False)
    assert result.status == "inaccurate"
    assert result.gap >= abs(result.objective / -5e-9 - 1) > 1e-3


def beside(qp, slope):
    """The QP with one more variable, whose term of the objective is as large as one likes."""
    P, A = sp.block_diag([qp.P, [[1.0]]]), sp.hstack([qp.A, np.zeros((len(qp.l), 1))])
    return sq.QP(P, [*qp.q, -slope], A, qp.l, qp.u, [*qp.lb, -INF], [*qp.ub, INF])


@pytest.mark.parametrize("backend", DIRECT)
def test_a_constant_or_a_huge_term_does_not_loosen_the_rest(backend):
    qp = sq.classification(*breast_cancer(40)).to_qp("dual")
    optimum = sq.solve_qp(qp).objective
    for wider in (sq.QP(qp.P, qp.q, qp.A, qp.l, qp.u, qp.lb, qp.ub, 1e12), beside(qp, 1e6)):
        result = sq.solve_qp(wider, backend)
        assert result.status == "optimal"
        assert qp.objective(result.x[:40]) == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("slope", [1e3, 1e8, 1e15])
def test_a_huge_term_hides_no_error_of_any_kind(slope):
    qp, best = beside(HS35[0], slope), np.array([4 / 3, 7 / 9, 4 / 9, slope])
    judge = Judge(qp, np.ones(4))
    assert judge(Iterate(best, np.array([2 / 9]), np.zeros(4))).error < 1e-14
    assert (
        judge(Iterate(best + np.array([1e-3, 0, 0, 0]), np.array([2 / 9]), np.zeros(4))).primal
        > 1e-4
    )
    assert judge(Iterate(best, np.array([0.22]), np.zeros(4))).dual > 1e-4
    # Feasible and stationary, but the row is slack and its multiplier is not zero.
    slack = np.linalg.solve(qp.P.toarray(), -qp.q - qp.A.T @ [0.23])
    assert judge(Iterate(slack, np.array([0.23]), np.zeros(4))).gap > 1e-4


def test_errors_do_not_depend_on_units():
    qp, d, e, cost = HS35[0], np.array([1e-5, 1.0, 1e3]), np.array([1e6]), 1e-7
    silent = Options(Altered(lambda *_: Answer(Stop.LIMIT)), retry=False)

    def errors(qp, x):
        result = run_qp(qp, silent, x)
        return result.primal_residual, result.dual_residual, result.gap

    x = np.array([1.5, 0.8, 0.5])
    assert min(errors(qp, x)) > 0.01
    assert errors(in_units(qp, d, e, cost), x / d) == pytest.approx(errors(qp, x))


@st.composite
def planted(draw):
    """A small degenerate QP in odd units, built around a point that meets its KKT conditions."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    size, height, rank = (draw(st.integers(least, 6)) for least in (1, 0, 0))
    root, A, x = (1.0 * rng.integers(-3, 4, s) for s in ((rank, size), (height, size), size))

    def sides(values):
        below, above = rng.choice([0, 1, INF], (2, len(values)))
        pushes = rng.integers(0, 3, (2, len(values))) * [below == 0, above == 0]
        return values - below, values + above, pushes[1] - pushes[0]

    (l, u, y), (lb, ub, z), P = sides(A @ x), sides(x), root.T @ root
    qp = sq.QP(P, -(P @ x + A.T @ y + z), A, l, u, lb, ub)
    d, e, cost = (10.0 ** rng.integers(-3, 4, s) for s in (size, height, None))
    return in_units(qp, d, e, cost), cost * qp.objective(x), cost


@given(planted(), st.sampled_from(["auto", "native", "piqp"]))
def test_planted_optima_are_found_in_any_units(case, backend):
    qp, optimum, unit = case
    result = sq.solve_qp(qp, backend)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(optimum, rel=1e-6, abs=1e-9 * unit)


@pytest.mark.parametrize(
    "qp",
    [
        sq.QP([[2]], [0], lb=0),
        sq.QP([[2]], [-2], offset=1),
        sq.QP([[1, -1], [-1, 1]], [0, 0], [[1, 1]], [0.3], [0.3]),
        sq.QP(None, [0, 0], [[1, 1], [1, 1]], [1, 1], [1, 1], lb=0),
    ],
    ids=["at the origin", "by its offset", "in a null space", "feasibility"],
)
@pytest.mark.parametrize("backend", DIRECT)
def test_an_optimum_of_zero_is_proved(qp, backend):
    result = sq.solve_qp(qp, backend)
    assert (result.status, result.objective) == ("optimal", pytest.approx(0, abs=1e-12))


@pytest.mark.parametrize("backend", DIRECT)
def test_a_side_that_is_a_rounding_error_counts_as_zero(backend):
    qp = sq.QP(None, [1, 1, -1], [[1, 1, 0]], [-2e-16], [-2e-16], lb=0, ub=5)
    result = sq.solve_qp(qp, backend)
    assert (result.status, result.objective) == ("optimal", pytest.approx(-5))


def inseparable(formulation):
    return sq.classification([[0], [1], [2]], [1, -1, 1], C=INF).to_qp(formulation)


@pytest.mark.parametrize("backend", [*DIRECT, *WRAPPED])
def test_qps_without_a_minimum_raise(backend):
    with pytest.raises(sq.InfeasibleError):
        sq.solve_qp(inseparable("primal"), backend)
    with pytest.raises(sq.InfeasibleError):
        sq.solve_qp(sq.QP(np.eye(2), [0, 0], [[1, 1], [1, 1]], [1e-9, 2e-9], [1e-9, 2e-9]), backend)
    with pytest.raises(sq.UnboundedError):
        sq.solve_qp(inseparable("dual"), backend)


def test_crossed_bounds_are_named():
    with pytest.raises(sq.InfeasibleError, match=r"lb\[1\] = 3 > ub\[1\] = 2"):
        sq.solve_qp(sq.QP(np.eye(2), [0, 0], lb=[0, 3], ub=2))


@pytest.mark.parametrize("claim", [Stop.INFEASIBLE, Stop.UNBOUNDED])
@pytest.mark.parametrize("qp", [HS21[0], sq.QP([[1, 1], [1, 1 + 1e-10]], [1, -1])])
def test_a_false_claim_is_not_believed(qp, claim):
    with pytest.raises(sq.BackendError, match="do not bear out"):
        sq.solve_qp(qp, Altered(lambda *_: Answer(claim)))


BROKEN = {
    "zeros": with_point(lambda point: Iterate(*(0 * part for part in point))),
    "noise": with_point(
        lambda point: Iterate(*(np.random.default_rng(0).random(len(part)) for part in point))
    ),
    "a tenth short": with_point(lambda point: point._replace(x=0.9 * point.x)),
    "nothing": Altered(lambda *_: Answer(Stop.LIMIT)),
}


@pytest.mark.parametrize("warm", [False, True], ids=["cold", "warm"])
@pytest.mark.parametrize("broken", BROKEN.values(), ids=BROKEN)
def test_a_broken_backend_is_never_optimal(broken, warm):
    """One Newton step would solve the first two from anywhere."""
    for qp in (sq.QP(np.eye(3), [1, 2, 3]), sq.QP(np.eye(2), [0, 0], [[1, 1]], 1, 1), HS35[0]):
        with pytest.warns(sq.AccuracyWarning):
            result = sq.solve_qp(qp, broken, warm_start=sq.solve_qp(qp) if warm else None)
        assert result.status != "optimal"
        assert result.backend_error > 1e-2


def test_a_solver_that_our_scaling_defeats_gets_the_qp_as_it_was_given():
    def only_as_given(solve, program, settings):
        return solve(program, settings) if program.qp is HS21[0] else Answer(Stop.INFEASIBLE)

    assert sq.solve_qp(HS21[0], Altered(only_as_given)).objective == pytest.approx(HS21[1])


@pytest.mark.parametrize("failure", [lambda *_: Answer(Stop.STALLED), lambda *_: 1 / 0])
def test_auto_goes_on_to_another_solver_and_says_which_answered(failure, monkeypatch):
    assert sq.solve_qp(HS35[0]).backend == "piqp"
    monkeypatch.setattr(type(get_backend("piqp")), "solve", failure)
    result = sq.solve_qp(HS35[0])
    assert (result.status, result.backend, result.claim) == ("optimal", "clarabel", "solved")


def test_options_for_auto_are_clarabels():
    assert sq.solve_qp(HS35[0], options={"max_step_fraction": 0.9}).backend == "clarabel"


def test_a_solvers_own_refusal_is_the_error():
    refusing = Altered(lambda *_: Answer(Stop.STALLED, message="the licence has run out"))
    problem = sq.classification(*breast_cancer(40))
    with pytest.raises(sq.BackendError, match=r"altered.*the licence has run out"):
        sq.solve_qp(HS35[0], refusing)
    for in_parts in (False, True):
        with pytest.raises(sq.BackendError, match="the licence has run out"):
            sq.solve(problem, refusing, working_set=in_parts)
    with pytest.raises(sq.InfeasibleError):
        sq.solve_qp(inseparable("primal"), refusing)
    with pytest.raises(sq.BackendError, match=r"Rank\(A\)"):
        sq.solve_qp(sq.QP(np.eye(2), [0, 0], [[1, 1]] * 3, 1, 1), "qpsolvers:cvxopt")


def test_singular_and_degenerate_qps_are_solved():
    for seed in range(200):
        qp, optimum, rounding = planted_qp(seed)
        result = sq.solve_qp(qp)
        assert result.status == "optimal", seed
        assert result.objective == pytest.approx(optimum, rel=2e-6, abs=rounding), seed


def test_the_default_solves_every_published_qp():
    with public_file("qp/optima.csv").open() as table:
        optima = {row["name"]: float(row["optimum"]) for row in csv.DictReader(table)}
    files = {f"{name}.mat": optimum for name, optimum in optima.items()}
    for file, optimum in (files | {"planted_singular.npz": -6291159122.19}).items():
        result = sq.solve_qp(sq.QP.load(public_file(f"qp/{file}")))
        assert result.status == "optimal", file
        assert result.objective == pytest.approx(optimum, rel=1e-6, abs=1e-6), file


@pytest.mark.parametrize("backend", DIRECT)
@pytest.mark.parametrize("rounded", [np.float32, np.vectorize(lambda entry: float(f"{entry:g}"))])
def test_a_p_that_rounding_made_indefinite_is_solved(rounded, backend):
    X = np.random.default_rng(0).normal(size=(30, 3))
    exact = sq.classification(X, X[:, 0] + X[::-1, 1] > 0).to_qp("dual")
    qp = sq.QP(rounded(exact.P.toarray()), exact.q, exact.A, exact.l, exact.u, exact.lb, exact.ub)
    assert np.linalg.eigvalsh(qp.P.toarray())[0] < -1e-8
    result = sq.solve_qp(qp, backend)
    assert (result.status, result.objective) == ("optimal", pytest.approx(qp.objective(result.x)))
    assert result.objective == pytest.approx(sq.solve_qp(exact).objective, rel=1e-5)


def test_the_ridge_on_a_rounded_p_hides_no_direction_of_descent():
    X = np.random.default_rng(0).normal(size=(30, 3))
    P = sp.block_diag([np.float32(X @ X.T), np.ones((2, 2))])
    with pytest.raises(sq.UnboundedError):
        sq.solve_qp(sq.QP(P, np.eye(32)[-1]))


def test_a_check_of_convexity_that_outlasts_the_time_limit_proves_nothing(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr("svmqp.general.checks.rounding_ridge", lambda P: release.wait(60))
    saddle = sq.QP(2 - np.eye(101), np.zeros(101))  # The origin meets its KKT conditions.
    with pytest.warns(sq.AccuracyWarning):
        assert sq.solve_qp(saddle, time_limit=0.05).status == "limit"
    release.set()


@pytest.mark.parametrize("backend", ["cvxopt", "native"])
def test_a_callback_sees_each_iterate_and_can_stop_the_solve(backend):
    qp = sq.classification(*breast_cancer(60)).to_qp("dual")
    whole = sq.solve_qp(qp, backend, callback=lambda record: False)
    assert len(whole.history) >= whole.iterations > 5
    with pytest.warns(sq.AccuracyWarning):
        stopped = sq.solve_qp(qp, backend, callback=lambda record: record.iterations == 4)
        limited = sq.solve_qp(qp, backend, max_iter=4)
    assert (stopped.status, stopped.iterations) == ("limit", 4)
    np.testing.assert_allclose(stopped.x, limited.x)
    assert whole.history[3].objective == pytest.approx(limited.objective)


def test_a_huge_point_does_not_hide_infeasibility():
    qp = sq.QP(None, [0, 0], [[1, -1], [1, -1]], [1, -INF], [INF, 0])
    huge = Iterate(np.full(2, 2e9), np.zeros(2), np.zeros(2))
    with pytest.raises(sq.InfeasibleError):
        sq.solve_qp(qp, Altered(lambda *_: Answer(Stop.SOLVED, huge)), polish=False)


def chain(diagonal):
    return sp.diags_array([-1.0, diagonal, -1.0], offsets=[-1, 0, 1], shape=(400, 400))


@pytest.mark.parametrize(
    "P",
    [
        [[1, 5], [5, 1]],
        [[0, 1], [1, 1]],
        np.diag([1e9, -1e-9]),
        [[1e9, 1.1], [1.1, 1e-9]],
        chain(1.99),
    ],
)
def test_a_non_convex_qp_is_refused(P):
    with pytest.raises(sq.InputError, match="not convex"):
        sq.solve_qp(sq.QP(P, np.zeros(np.shape(P)[0]), lb=-1, ub=1))


def test_singular_and_sparse_convex_qps_are_accepted():
    X, y = breast_cancer(60)
    assert sq.solve_qp(sq.classification(1000 * X, y).to_qp("dual")).status == "optimal"
    assert sq.solve_qp(sq.QP(chain(2.0), np.ones(400), lb=-1, ub=1)).status == "optimal"


@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"time_limit": 1e-9}])
def test_a_limit_gives_a_point_and_a_warning_at_the_callers_line(limit):
    with pytest.warns(sq.AccuracyWarning, match="stopped at a limit") as warned:
        result = sq.solve_qp(HS35[0], "clarabel", polish=False, **limit)
    assert (result.status, warned[0].filename) == ("limit", __file__)
    assert result.objective == HS35[0].objective(result.x)


def test_a_warm_start_saves_iterations():
    qp = sq.classification(*breast_cancer(60)).to_qp("dual")
    cold = sq.solve_qp(qp, "osqp")
    assert sq.solve_qp(qp, "osqp", warm_start=cold).iterations < cold.iterations
    assert sq.solve_qp(qp, "osqp", warm_start=list(cold.x)).status == "optimal"
    with pytest.raises(sq.InputError, match="warm_start does not fit"):
        sq.solve_qp(HS35[0], warm_start=cold)


def test_without_retries_the_backend_is_called_once():
    calls = []
    backend = with_point(lambda point: calls.append(point) or point._replace(x=point.x / 2))
    result = run_qp(HS35[0], Options(backend, polish=False, retry=False))
    assert (result.status, result.claim, len(calls)) == ("inaccurate", "solved", 1)


def test_a_problem_is_pointed_to_solve():
    with pytest.raises(sq.InputError, match="use solve"):
        sq.solve_qp(sq.classification([[1], [3]], [0, 1]))
