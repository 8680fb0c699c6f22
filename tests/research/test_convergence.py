"""The fair ranking and the traces of ``compare``."""

import time
from dataclasses import replace

import numpy as np
import pytest

import svmqp as sq
from svmqp.backend import Answer, Capabilities, Stop
from svmqp.solving import judge
from svmqp.solving.registry import get_backend
from tests.backends.helpers import HS35, Altered
from tests.backends.test_solve_qp import BROKEN
from tests.data import breast_cancer
from tests.research import fakes

pytestmark = pytest.mark.filterwarnings("ignore::svmqp.AccuracyWarning")


@pytest.fixture(scope="module")
def problem():
    return sq.classification(*breast_cancer(100), C=10, kernel=sq.RBF(0.03))


def compare(problems, backends, **settings):
    return sq.compare(problems, backends, "dual", isolate=False, **settings)


class Measuring(fakes.Honest):
    """OSQP, in whose own measures a tolerance is ``factor`` times what it was."""

    def __init__(self, factor, **capabilities):
        self.factor, self.capabilities = factor, Capabilities(**capabilities)

    def solve(self, program, settings):
        chosen = replace(settings, tol=self.factor * settings.tol, options={"check_termination": 1})
        return get_backend("osqp").solve(program, chosen)


@pytest.mark.parametrize("tol", [1e-3, 1e-6])
def test_the_ranking_depends_on_no_solvers_measures_and_charges_for_no_extra_digits(problem, tol):
    backends = [Measuring(1.0), Measuring(1e-2, tol_ratio=1e-4), Measuring(1e3, tol_ratio=0.5)]
    result = compare(problem, backends, tol=tol, trace=True)
    assert all(row.success and row.claim_true for row in result.rows)
    (charged,) = {row.iterations for row in result.rows}
    assert (result.traces().query("iterations < 0.75 * @charged").gap > tol).all()
    assert charged < compare(problem, backends[0], tol=tol, tune=False).rows[0].iterations


def test_repeats_are_made_at_the_tolerance_that_the_first_found(problem, tmp_path):
    def calls(repeats):
        backend = fakes.Logged(tmp_path / str(repeats))
        rows = compare(problem, backend, repeats=repeats, warm_up=False).rows
        assert len({row.solver_tol for row in rows}) == 1
        return len(backend.calls())

    assert calls(3) == calls(1) + 2


def test_a_general_qp_that_fails_scaled_is_ranked_as_it_was_given():
    def only_as_given(solve, program, settings):
        return Answer(Stop.STALLED) if program.is_scaled else solve(program, settings)

    assert compare(HS35[0], Altered(only_as_given), repeats=2).success_rate() == {"altered": 1.0}


@pytest.mark.parametrize("whole_method", [False, True])
def test_a_broken_backend_comes_last(problem, whole_method):
    settings = dict.fromkeys(("polish", "retry", "working_set"), whole_method)
    backends = {"osqp": "osqp"} | {name: BROKEN[name] for name in ("zeros", "noise", "nothing")}
    result = compare([problem, HS35[0]], backends, time_limit=5, **settings)
    assert {row.backend for row in result.rows if row.success} == {"osqp"}
    times = result.shifted_geometric_mean()
    assert sorted(times, key=times.get)[:2] in (["osqp", "osqp dual"], ["osqp dual", "osqp"])


@pytest.mark.parametrize("backend", ["native", "cvxopt", "cvxpy", "osqp", "piqp", "qpsolvers:daqp"])
@pytest.mark.parametrize("as_qp", [False, True], ids=["model", "general QP"])
def test_every_solver_has_a_curve_that_ends_certified(problem, backend, as_qp):
    frame = compare(problem.to_qp("dual") if as_qp else problem, backend, trace=True).traces()
    assert set(frame.backend) == {backend} and len(frame) >= 5
    assert frame.time.is_monotonic_increasing and (np.diff(frame.iterations) > 0).all()
    assert frame.gap.iloc[0] > 1e-2 and frame.gap.iloc[-1] <= 1e-6


@pytest.mark.parametrize("backend", ["cvxopt", "clarabel"], ids=["own iterates", "run again"])
def test_a_point_of_a_curve_is_what_stopping_there_would_give(problem, backend):
    (row,) = compare(problem, backend, trace=True).rows
    iterations, _, gap = row.trace[-3]
    stopped = sq.solve(
        problem, backend, "dual", max_iter=iterations, polish=False, working_set=False
    )
    assert gap == pytest.approx(stopped.gap, rel=1e-3)


def test_own_iterates_take_one_more_run(problem, monkeypatch):
    calls, kind = [], type(get_backend("cvxopt"))
    solve = kind.solve
    monkeypatch.setattr(kind, "solve", lambda *given: calls.append(1) or solve(*given))
    (row,) = compare(problem, "cvxopt", trace=True, tune=False, warm_up=False).rows
    assert [point.iterations for point in row.trace] == list(range(1, row.iterations + 1))
    assert len(calls) == 2


def test_a_solver_without_an_iteration_limit_is_followed_through_its_tolerances(problem):
    assert len(compare(problem, Measuring(1.0, max_iter=False), trace=True).traces()) >= 5


@pytest.mark.parametrize("backend", ["cvxopt", "piqp"])
def test_judging_is_not_charged(backend, monkeypatch):
    clock, certify, lost = time.perf_counter, judge.certify, []
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + 100 * len(lost))
    monkeypatch.setattr(judge, "certify", lambda *given: lost.append(1) or certify(*given))
    frame = compare(fakes.blobs(), backend, trace=True, time_limit=np.inf).traces()
    assert len(lost) > len(frame) > 3 and frame.time.max() < 100


def test_traces_come_back_from_a_child_and_from_the_store(problem, tmp_path):
    settings = {"tol": [1e-2, 1e-6], "repeats": 2, "trace": True, "store": tmp_path}
    first, again = (sq.compare(problem, "clarabel", "dual", **settings) for _ in range(2))
    assert first.traces().equals(again.traces())
    assert [(row.tol, row.repeat) for row in again.rows if row.trace] == [(1e-6, 0)]
    assert "trace" not in first.to_frame()


def test_the_figure_draws_the_traces(problem):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    result = compare({"a": problem, "b": fakes.blobs()}, ["cvxopt", "piqp"], trace=True)
    assert len(result.plot_convergence(figure.add_subplot()).lines) == 4
    ax = result.plot_convergence(figure.add_subplot(), problem="b", x="iterations")
    points = result.traces().query("problem == 'b' and backend == 'piqp'")[["iterations", "gap"]]
    assert ax.lines[1].get_xydata().tolist() == points.to_numpy().tolist()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["cvxopt dual", "piqp dual"]
    with pytest.raises(sq.InputError, match="trace=True"):
        compare(problem, "piqp").plot_convergence()
