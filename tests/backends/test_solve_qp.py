import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import svmqp as sq
from svmqp.backend import Answer, Iterate, Stop
from svmqp.plain.residuals import Judge
from svmqp.plain.solve import run_qp
from svmqp.solving.options import Options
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
