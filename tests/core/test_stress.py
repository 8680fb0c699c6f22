from dataclasses import replace

import pytest

import svmqp as sq
from benchmarks.stress import TOL, cases, true_gap, verdict

CASES = list(cases(40))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
@pytest.mark.parametrize("working_set", ["auto", True])
def test_the_default_backend_is_optimal_and_right_at_extreme_scales(case, working_set):
    assert verdict(case, "auto", working_set) == "optimal"


@pytest.mark.parametrize("backend", ["cvxopt", "clarabel"])
def test_other_backends_are_right_or_say_that_they_are_not(backend):
    verdicts = [verdict(case, backend, "auto") for case in CASES]
    assert set(verdicts) <= {"optimal", "inaccurate", "limit"}
    assert verdicts.count("optimal") >= 0.95 * len(verdicts)


def test_the_oracle_refutes_the_answer_to_a_nearby_problem():
    case = next(case for case in CASES if case.name == "overlapping linear, shift 1e4")
    assert true_gap(case, sq.solve(replace(case, C=0.99).problem())) > 100 * TOL
