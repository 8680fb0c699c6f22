"""``plan``, ``history`` and ``callback``."""

import pickle
import time
from dataclasses import FrozenInstanceError

import pytest

import svmqp as sq
from tests.core.test_native import RBF, labelled
from tests.routes import Strategy, solved

ROUTES = pytest.mark.parametrize(
    ("rows", "kernel", "strategy"),
    [
        (100, RBF, Strategy.WHOLE),
        (6000, RBF, Strategy.DECOMPOSITION),
        (20_000, None, Strategy.BAND),
    ],
)


@ROUTES
def test_the_plan_says_what_ran(rows, kernel, strategy):
    solution = solved(sq.classification(*labelled(rows), kernel=kernel))
    plan = pickle.loads(pickle.dumps(solution.plan))
    assert plan.strategy == strategy
    for words in (strategy, "presolve", "by native: solving", "by svmqp", "certifying"):
        assert words in str(plan)
    assert sum(plan.seconds.values()) == pytest.approx(solution.timings.total, rel=0.1)
    with pytest.raises(FrozenInstanceError):
        plan.rows = 1


def test_the_plan_names_the_presolve_steps():
    X, y = labelled(50)
    plan = solved(sq.nu_regression(X, y + 1e6)).plan
    assert plan.presolve == ("separate the intercepts", "centre the targets")


@ROUTES
def test_the_history_ends_with_the_certificate(rows, kernel, strategy):
    seen = []
    solution = solved(sq.classification(*labelled(rows), kernel=kernel), callback=seen.append)
    last = solution.history[-1]
    assert tuple(seen) == solution.history
    assert (last.objective, last.gap, last.certified) == (solution.objective, solution.gap, True)
    assert [each.time for each in seen] == sorted(each.time for each in seen)
    assert all(each.bound <= solution.objective + 1e-6 for each in seen)


@pytest.mark.parametrize(("rows", "kernel"), [(100, None), (100, RBF), (6000, RBF)])
def test_a_callback_stops_the_solve(rows, kernel):
    problem = sq.classification(*labelled(rows), 10, kernel=kernel)
    with pytest.warns(sq.AccuracyWarning, match="limit"):
        stopped = sq.solve(problem, callback=lambda record: record.iterations > 0)
    assert stopped.status == "limit"
    assert 0 < stopped.iterations < solved(problem).iterations


def test_a_callbacks_time_is_not_the_solvers():
    problem = sq.classification(*labelled(100))
    solution = solved(problem, callback=lambda _: time.sleep(0.05))
    asleep = 0.05 * (len(solution.history) - 1)
    assert asleep > 0.2
    assert max(solution.history[-1].time, solution.timings.solve) < asleep


def test_a_callbacks_error_is_not_blamed_on_the_backend():
    with pytest.raises(ZeroDivisionError):
        sq.solve(sq.classification(*labelled(100)), callback=lambda _: 1 / 0)
    with pytest.raises(sq.InputError, match="callback must be a function"):
        sq.solve(sq.classification(*labelled(100)), callback=3)
