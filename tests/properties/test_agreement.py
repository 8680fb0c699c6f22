"""Backends, formulations and working sets reach the same optimum."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp as sq
from benchmarks import agreement
from benchmarks.agreement import Narrow
from svmqp.research.crosschecking import judged
from svmqp.testing import FAMILIES, Case, assert_agreement, cases, planted_problems, problems
from tests.research import fakes

FEW = settings(max_examples=max(settings().max_examples // 4, 1))


@given(problems())
def test_all_backends_and_formulations_agree(problem):
    assert_agreement(problem)


@given(planted_problems(), st.sampled_from(["cvxopt", "osqp", "clarabel", "native"]))
def test_a_planted_optimum_is_found(planted, backend):
    solution = sq.solve(planted.problem, backend, tol=1e-9)
    assert solution.objective == pytest.approx(planted.objective, rel=1e-8)
    assert solution.decision_function(planted.X) == pytest.approx(planted.decision_values, abs=1e-3)


def assert_working_sets_agree(problem, backend):
    whole = sq.crosscheck(problem, "clarabel", "auto").rows
    parts = sq.crosscheck(problem, Narrow(backend), "auto", working_set=True).rows
    check = judged(problem, whole + parts)
    assert check.agree, check
    assert [row.solution.working_set for row in check.rows] == [False, True]


@pytest.mark.parametrize("family", FAMILIES)
@FEW
@given(data=st.data(), backend=st.sampled_from(["clarabel", "native", "cvxopt"]))
def test_working_sets_agree_with_the_whole_qp(family, data, backend):
    assert_working_sets_agree(data.draw(cases(family, size=(40, 70))).problem(), backend)


@pytest.mark.parametrize("trait", ["duplicates", "at_bounds", "ties", "one_point"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("family", ["classification", "nu_regression", "one_class"])
def test_working_sets_end_on_degenerate_data(family, kernel, trait):
    assert_working_sets_agree(Case(family, kernel, trait, rows=80).problem(), "clarabel")


def test_a_broken_equality_is_allowed_for_in_the_unit_of_its_violation():
    assert_agreement(Case("custom", "linear", "outliers", rows=9, features=4, seed=4139).problem())


def test_an_optimum_of_zero_is_proved_from_rough_weights():
    assert_agreement(sq.one_class([[0.5], [-1.2]], 0.25))


def test_a_share_of_the_sweep_finds_no_fault():
    outcomes = [
        (outcome, solver, case, why)
        for case in map(agreement.draw, range(30))
        for solver, outcome, why in agreement.outcomes(case)
    ]
    assert [each for each in outcomes if each[0] in agreement.FAULTS] == []
    assert sum(outcome == "optimal" for outcome, *_ in outcomes) > 0.9 * len(outcomes)


@FEW
@given(problems(["classification", "regression", "custom"], size=(10, 30), difficulty="easy"))
def test_the_oracle_of_the_sweep_refutes_an_unfinished_answer(problem):
    (row,) = sq.crosscheck(problem, fakes.Hasty(), "slack").rows
    (best,) = sq.crosscheck(problem, "clarabel", "slack").rows
    is_wrong = not np.isclose(row.objective, best.objective, rtol=1e-4, atol=1e-6)
    (refuted,) = agreement.refutations(problem, [replace(row, status="optimal")])
    assert refuted or not is_wrong
    assert agreement.refutations(problem, [best]) == [None]


@pytest.mark.parametrize(
    "number",
    [3328, 17215, 4004, 7367, 12293, 16889, 19057],
    ids=["means", "merged means", "step", "margin", "scaled model", "pinned row", "flat data"],
)
def test_rounding_makes_no_constraint_contradiction_or_error(number):
    outcomes = [outcome for _, outcome, _ in agreement.outcomes(agreement.draw(number))]
    assert "optimal" in outcomes and not set(outcomes) & set(agreement.FAULTS)
