import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.svm import SVC

import svmqp as sq
from svmqp.research.crosschecking import judged
from svmqp.testing import assert_agreement
from tests.data import breast_cancer
from tests.research import fakes

PAIR = [[1.0], [3.0]], [-1, 1]


def test_every_row_of_real_data_has_the_decision_values_of_libsvm():
    X, y = breast_cancer(80)
    check = sq.crosscheck(sq.classification(X, y, kernel=sq.RBF(0.05)))
    assert check.agree
    assert [(row.backend, row.formulation) for row in check.rows] == [
        (backend, formulation)
        for backend in ("cvxopt", "cvxpy", "osqp", "clarabel", "native")
        for formulation in ("dual", "slack")
    ]
    expected = SVC(gamma=0.05, tol=1e-8).fit(X, y).decision_function(X)
    for row in check.rows:
        assert row.solution.decision_function(X) == pytest.approx(expected, abs=2e-3)


def test_a_hard_margin_runs_its_primal_once_under_that_name():
    X, y = make_blobs(n_samples=40, centers=2, n_features=2, random_state=42)
    frame = sq.crosscheck(sq.classification(X, y, C=math.inf), "cvxopt").to_frame()
    assert frame.formulation.tolist() == ["dual", "primal"]
    assert frame.objective.tolist() == pytest.approx([0.05433283] * 2, rel=1e-6)


def test_answers_are_not_polished():
    problem = fakes.blobs()
    (row,) = sq.crosscheck(problem, "clarabel", "dual").rows
    assert len(sq.solve(problem, "clarabel").support) < len(row.solution.support) == 30


@pytest.mark.parametrize("broken", [fakes.WrongSign, fakes.AllZero, fakes.Hasty, fakes.Defeatist])
def test_a_broken_backend_is_caught_in_every_formulation(broken):
    check = sq.crosscheck(fakes.blobs(), ["clarabel", broken()])
    assert not check.agree and not check
    assert [row.agrees for row in check.rows] == [True, True, False, False]
    assert [row.claim_true for row in check.rows] == [True, True, False, False]


def test_backends_that_are_wrong_in_the_same_way_do_not_agree():
    assert not sq.crosscheck(fakes.blobs(), [fakes.AllZero(), fakes.AllZero()]).agree


def test_a_failure_is_a_row_with_its_cause():
    check = sq.crosscheck(fakes.blobs(), [fakes.Raising(), "osqp"], "dual")
    assert [row.status for row in check.rows] == ["error", "optimal"]
    assert "no licence" in str(check) and "no licence" in check._repr_html_()


def test_a_problem_without_a_solution_is_reported_in_each_row():
    problem = sq.classification([[0], [1], [2]], [1, -1, 1], C=math.inf)
    check = sq.crosscheck(problem, ["clarabel", "osqp"])
    assert not check.agree
    assert {row.status for row in check.rows} == {"infeasible"}


def tampered(problem, change):
    """A cross-check in which the worse row's function was changed after it was certified."""
    best, other = sorted(sq.crosscheck(problem, "clarabel").rows, key=lambda row: row.error)
    unknowns = other.solution.unknowns
    functions = {space: change(fitted) for space, fitted in unknowns.functions.items()}
    solution = replace(other.solution, unknowns=replace(unknowns, functions=functions))
    return judged(problem, [best, replace(other, solution=solution)])


def shifted(function):
    return replace(function, intercept=function.intercept + 0.01)


@pytest.mark.parametrize("kernel", [sq.Linear(), sq.RBF(0.5)])
def test_certified_rows_must_also_hold_the_same_model(kernel):
    problem = fakes.blobs(kernel=kernel, C=3.0)
    assert tampered(problem, lambda function: function).agree
    assert "a decision value differs" in str(tampered(problem, shifted))
    assert not tampered(problem, lambda f: replace(f, coefficients=1.01 * f.coefficients)).agree


def test_an_intercept_counts_only_where_the_problem_fixes_it():
    assert tampered(sq.classification(*PAIR, C=0.1), shifted).agree
    assert not tampered(sq.classification(*PAIR, C=1.0), shifted).agree


def test_weights_without_a_norm_may_differ_where_they_are_not_unique():
    f = sq.Function()
    twins = f([[1.0, 1.0], [3.0, 3.0]])
    assert_agreement(sq.Problem(sq.absolute(f.w) + 2 * sq.hinge(np.array([-1, 1]) * twins)))


def test_a_plain_qp_is_checked_in_its_own_form():
    hs21 = sq.QP(np.diag([0.02, 2]), [0, 0], [[10, -1]], [10], None, [2, -50], [50, 50], -100)
    check = assert_agreement(hs21, ["clarabel", "osqp"])
    assert [row.objective for row in check.rows] == pytest.approx([-99.96] * 2)
    assert not sq.crosscheck(hs21, ["clarabel", fakes.WrongSign()]).agree


def test_the_assertion_names_who_differs_and_by_how_much():
    with pytest.raises(AssertionError) as failure:
        assert_agreement(sq.classification(*PAIR), ["osqp", fakes.AllZero()], "dual")
    assert str(failure.value).startswith("no agreement from all zero\n")
    assert "the objective differs from osqp on dual by 1.5; w differs" in str(failure.value)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"problem": np.eye(2)}, "must be a Problem or a QP"),
        ({"backends": ["gurobi"]}, "unknown backend 'gurobi'.*osqp"),
        ({"backends": []}, "backends is empty"),
        ({"backends": [("osqp", {"roh": 1})]}, "unknown osqp option 'roh'"),
        ({"formulations": ["daul"]}, "unknown formulation 'daul'"),
        ({"tol": 0}, "tol"),
    ],
)
def test_bad_arguments_are_refused(arguments, cause):
    with pytest.raises(sq.InputError, match=cause):
        sq.crosscheck(**{"problem": sq.classification(*PAIR), **arguments})


def test_the_packages_import_without_heavy_or_optional_libraries():
    heavy = "pandas matplotlib dask distributed hypothesis numba cvxpy cvxopt osqp clarabel"
    code = "import sys, svmqp.research, svmqp.testing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(heavy.split()) & set(loaded)
