"""What the adapters do beyond the conformance suite: names, options, limits and interrupts."""

import itertools
import subprocess
import sys
from importlib import metadata
from types import SimpleNamespace
from unittest import mock

import numpy as np
import osqp
import pytest
import scs
from sklearn.svm import SVC

import svmqp as sq
from svmqp.backend import Settings
from svmqp.formulations.program import GeneralProgram
from svmqp.solving.registry import get_backend
from tests.backends.helpers import DIRECT, HS35, WRAPPED
from tests.data import breast_cancer

ADAPTERS = ["clarabel", "cvxpy", "piqp", "qpsolvers:daqp"]


@pytest.fixture(scope="module")
def problem():
    return sq.classification(*breast_cancer(80), C=2.0, kernel=sq.RBF(gamma=0.05))


def test_what_is_installed_is_listed():
    names = sq.available_backends()
    assert {*DIRECT, *WRAPPED} <= set(names)
    assert not [name for name in names if name == "qpsolvers" or name.startswith("cvxpy:")]


@pytest.mark.parametrize("formulation", ["dual", "slack"])
@pytest.mark.parametrize("backend", ADAPTERS)
def test_raw_answers_match_libsvm(problem, backend, formulation):
    X, y = breast_cancer(80)
    expected = SVC(C=2.0, gamma=0.05, tol=1e-9).fit(X, y).decision_function(X)
    solution = sq.solve(problem, backend, formulation, polish=False)
    assert (solution.status, solution.backend) == ("optimal", backend)
    np.testing.assert_allclose(solution.decision_function(X), expected, atol=1e-3)


@pytest.mark.parametrize("backend", ADAPTERS)
def test_a_bound_far_beyond_the_answer_does_no_harm(backend):
    result = sq.solve_qp(sq.QP([[2, 1], [1, 2]], [-4, -5], lb=0, ub=1e10), backend, polish=False)
    assert result.status == "optimal"
    np.testing.assert_allclose(result.x, [1, 2], rtol=1e-5)


@pytest.mark.parametrize("backend", [*ADAPTERS, "qpsolvers:highs", "qpsolvers:scs"])
def test_max_iter_gives_a_usable_model(problem, backend):
    with pytest.warns(sq.AccuracyWarning, match="limit"):
        solution = sq.solve(problem, backend, max_iter=1, polish=False)
    assert solution.status == "limit"
    assert solution.certificate.bound <= sq.solve(problem, "piqp").objective <= solution.objective


@pytest.mark.parametrize(
    ("backend", "valid"),
    [
        ("clarabel", "tol_feas"),
        ("cvxpy", "tol_feas"),
        ("cvxpy:scs", "eps_infeas"),
        ("piqp", "rho_init"),
        ("qpsolvers:daqp", "iter_limit"),
        ("qpsolvers:highs", "qp_iteration_limit"),
    ],
)
def test_an_unknown_option_is_answered_with_the_valid_ones(problem, backend, valid):
    with pytest.raises(sq.InputError, match=f"'tolerence'.*'{valid}'"):
        sq.solve(problem, backend, options={"tolerence": 1e-3})


@pytest.mark.parametrize("backend", ["clarabel", "cvxpy", "piqp"])
def test_an_option_of_the_wrong_type_is_named(problem, backend):
    with pytest.raises(sq.InputError, match="'max_iter'"):
        sq.solve(problem, backend, options={"max_iter": "many"})


@pytest.mark.parametrize("backend", ["clarabel", "cvxpy", "piqp", "qpsolvers:piqp"])
def test_options_reach_the_solver(backend):
    with pytest.warns(sq.AccuracyWarning):
        result = sq.solve_qp(HS35[0], backend, polish=False, options={"max_iter": 1})
    assert result.claim == "limit"


@pytest.mark.parametrize("backend", ["osqp", "cvxpy:osqp", "qpsolvers:osqp"])
def test_osqp_says_which_value_it_refuses(problem, backend, capfd):
    with pytest.raises(sq.InputError, match="alpha must be strictly between 0 and 2"):
        sq.solve(problem, backend, options={"alpha": 5})
    assert sq.solve(problem, backend, max_iter=2**31, options={"alpha": 1.5}).status == "optimal"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("solver", "options"), [("cvxopt", {"kktsolver": "robust"}), ("scs", {"use_quad_obj": False})]
)
def test_cvxpy_takes_its_own_options_for_a_solver(solver, options):
    result = sq.solve_qp(HS35[0], f"cvxpy:{solver}", options=options)
    assert (result.status, result.objective) == ("optimal", pytest.approx(HS35[1]))


def test_a_solver_without_multipliers_is_refused_by_name(problem):
    with pytest.raises(sq.InputError, match="scip gives no multipliers"):
        sq.solve(problem, "cvxpy:scip")


@pytest.mark.parametrize(
    ("backend", "name"), [("cvxpy:scs", "scs"), ("qpsolvers:highs", "highspy")]
)
def test_a_wrapped_solver_reports_its_own_version(backend, name):
    assert get_backend(backend).version() == metadata.version(name)


@pytest.mark.parametrize("wrapper", ["cvxpy", "qpsolvers"])
def test_gurobi_at_a_limit_claims_a_limit(problem, wrapper):
    pytest.importorskip("gurobipy")
    with pytest.warns(sq.AccuracyWarning):
        assert sq.solve(problem, f"{wrapper}:gurobi", max_iter=2).claim == "limit"


def test_piqp_is_allowed_the_iterations_that_fit_its_time():
    program = GeneralProgram(sq.QP(np.eye(600), np.linspace(-2, 1, 600), lb=0, ub=1))
    unlimited, ample = (
        get_backend("piqp").solve(program, Settings(time_limit=limit)) for limit in (None, 100)
    )
    assert (ample.stop, ample.iterations) == ("solved", unlimited.iterations)
    ticks = itertools.count()
    with mock.patch("time.perf_counter", lambda: next(ticks)):  # An iteration takes half a second.
        short = get_backend("piqp").solve(program, Settings(time_limit=4))
    assert (short.stop, short.iterations) == ("limit", 3)


def test_without_polishing_osqp_does_none_of_its_own_unless_asked(problem):
    def error(**options):
        return sq.solve(problem, "osqp", "dual", tol=1e-2, polish=False, options=options).gap

    assert error(polishing=True) < 1e-10 < error()


def test_cvxpy_runs_clarabel_unless_told_otherwise(problem):
    def iterations(backend, **options):
        return sq.solve(problem, backend, "dual", polish=False, options=options).iterations

    assert iterations("cvxpy") == iterations("clarabel")
    assert iterations("cvxpy", solver="PIQP") == iterations("cvxpy:piqp")
    assert iterations("cvxpy", solver="scs") > 2 * iterations("cvxpy")


@pytest.mark.parametrize(
    "backend", ["cvxpy:glpk", "cvxpy:nothing", "qpsolvers:nothing", "qpsolvers"]
)
def test_an_unknown_solver_is_answered_with_the_installed_ones(problem, backend):
    with pytest.raises(sq.InputError, match=r"choose from.*osqp"):
        sq.solve(problem, backend)


def test_names_take_any_letter_case():
    assert get_backend("qpsolvers:DAQP").name == "qpsolvers:daqp"
    assert get_backend("cvxpy:SCS").name == "cvxpy:scs"


@pytest.mark.parametrize("wrapper", ["cvxpy", "qpsolvers"])
def test_an_interrupt_that_a_solver_swallows_is_raised_again(wrapper, monkeypatch):
    osqp_solve, scs_solve = osqp.OSQP.solve, scs.SCS.solve

    def interrupted_osqp(*arguments, **keywords):
        result = osqp_solve(*arguments, **keywords)
        result.info = SimpleNamespace(status_val=osqp.SolverStatus.OSQP_SIGINT, status="stopped")
        return result

    def interrupted_scs(*arguments, **keywords):
        result = scs_solve(*arguments, **keywords)
        result["info"]["status_val"] = scs.SIGINT
        return result

    monkeypatch.setattr(osqp.OSQP, "solve", interrupted_osqp)
    monkeypatch.setattr(scs.SCS, "solve", interrupted_scs)
    for solver in ("osqp", "scs"):
        with pytest.raises(KeyboardInterrupt):
            sq.solve_qp(HS35[0], f"{wrapper}:{solver}")


def in_new_process(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_solvers_load_only_when_chosen_and_leave_cvxopt_as_it_was():
    output = in_new_process(
        "import sys, svmqp as sq\n"
        "sq.solve_qp(sq.QP([[1]], [1]), 'clarabel')\n"
        "print({'cvxopt', 'cvxpy', 'osqp', 'piqp', 'qpsolvers'} & set(sys.modules))\n"
        "sq.solve_qp(sq.QP([[1]], [1]), 'qpsolvers:daqp')\n"
        "print(sys.modules['cvxopt.solvers'].options)\n"
    )
    assert output == "set()\n{}\n"


def test_a_missing_extra_says_how_to_install_it():
    output = in_new_process(
        "import sys, svmqp as sq\n"
        "sys.modules.update(qpsolvers=None)\n"
        "try: sq.solve_qp(sq.QP([[1]], [1]), 'qpsolvers:daqp')\n"
        "except sq.BackendError as error: print(error)\n"
    )
    assert 'pip install ".[qpsolvers]"' in output


@pytest.mark.parametrize("seed", range(4))
def test_cvxopt_is_stopped_before_it_steps_past_the_optimum(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 6))
    y = X[:, 0] + rng.normal(size=60) > 0
    X[:, 4:] = 2000 * rng.exponential(size=(60, 2)) ** 2  # Rounding keeps the dual residual high.
    solution = sq.solve(sq.classification(X, y), "cvxopt", formulation="dual", working_set=False)
    assert solution.status == "optimal" and solution.iterations < 100
