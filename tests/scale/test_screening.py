"""The band's passes over blocks, forced on problems in memory."""

from functools import partial

import numpy as np
import pytest

import svmqp as sq
from svmqp.solving.options import Options
from svmqp.solving.pipeline import run
from svmqp.solving.plan import Plan, Strategy
from svmqp.solving.registry import get_backend
from tests.core.test_attribution import Broken
from tests.scale.helpers import all_at_once, assert_same_optimum, hinge_objective, make

X, T, Y = make()


def screened(problem, backend="native"):
    options = Options(get_backend(backend))
    return run(problem, options, plan=Plan(Strategy.BAND, "slack", "native", 256, screened=5000))


def robust():
    f = sq.Function()
    return sq.Problem(sq.squared_norm(f) + sq.huber(T - f(X), 0.5) + 7.0, [f.w[0] == 0.9])


def two_losses():
    f = sq.Function()
    few = sq.pinball(T[:50] - f(X[:50]), 0.2)
    return sq.Problem(sq.squared_norm(f) + sq.hinge(Y * f(X)) + 30 * few + 100 * f.w.sum())


PROBLEMS = {
    "tube": partial(sq.regression, X, T + 1e5),
    "squared hinge": partial(sq.classification, X, Y, loss="squared_hinge"),
    "nu": partial(sq.nu_classification, X, Y, 0.6),
    "nu regression": partial(sq.nu_regression, X, T),
    "one class": partial(sq.one_class, X + 2, 0.2),
    "huber with a constraint": robust,
    "two losses and a cost": two_losses,
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_optimum_is_that_of_all_rows_at_once(name):
    problem = PROBLEMS[name]()
    assert_same_optimum(screened(problem), all_at_once(problem))


def test_every_row_gets_its_multiplier():
    solution = screened(sq.classification(X, Y))
    assert solution.objective == pytest.approx(hinge_objective(solution, X, Y), rel=1e-12)
    bound = solution.alpha.sum() - 0.5 * np.sum(np.square(X.T @ (solution.alpha * Y)))
    assert solution.certificate.bound == pytest.approx(bound, rel=1e-10)


@pytest.mark.parametrize("fault", ["zeros", "noise", "nothing"])
def test_a_broken_backend_is_not_optimal(fault):
    problem = sq.classification(X, Y, loss="squared_hinge")
    assert screened(problem, Broken(fault)).status != "optimal"


def test_passes_are_chosen_for_very_tall_data_unless_rows_tie_or_are_constraints():
    X, _, y = make(500_000, 2)
    assert sq.solve(sq.classification(X, y)).plan.passes == 2
    assert sq.solve(sq.classification(X.round(), y)).plan.passes == 0
    assert sq.solve(sq.classification(X, X[:, 0] > 0, np.inf)).plan.passes == 0


def test_constraints_and_a_huge_weight_cost_the_band_no_more_rounds():
    weights = np.where(np.arange(len(Y)) == 7, 1e12, 1.0)
    problem = sq.classification(X, Y)
    for each in (
        problem.subject_to(problem.f.w >= 0),
        sq.classification(X, Y, sample_weight=weights),
    ):
        assert all_at_once(each).plan.calls <= 4
