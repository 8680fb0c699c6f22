"""Verdicts of infeasible and unbounded, with no backend or retry around them."""

import _thread
import threading
import time

import numpy as np
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp.general.checks import require_minimum
from svmqp.general.scaling import ScaledQP
from svmqp.proof import farkas
from svmqp.proof.linear_programs import INFEASIBLE, UNDECIDED, LinearSolution, linear_program
from tests.backends.helpers import in_units
from tests.data import public_file

INF = np.inf
RESIDUE = 0.1 + 0.2 - 0.3
CYCLE = [[1, -1, 0, 0], [0, 1, -1, 0], [1, 0, -1, 0]]


def drawn(seed, kind):
    """A QP with a planted optimum, ray or direction, in odd units."""
    rng = np.random.default_rng(seed)
    size, height = rng.integers(2, 25, 2)
    root, A = rng.normal(size=(rng.integers(size), size)), rng.normal(size=(height, size))
    x, y, direction = rng.normal(size=size), rng.random(height), rng.normal(size=size)
    A[-1] = -y[:-1] @ A[:-1] / y[-1]
    if kind == "unbounded":
        direction /= np.linalg.norm(direction)
        root, A = (each - np.outer(each @ direction, direction) for each in (root, A))
    P, u = root.T @ root, A @ x - 1e-3 * (kind == "infeasible")
    q = -P @ x - A.T @ rng.random(height) - 1e-3 * direction * (kind == "unbounded")
    units = (10.0 ** rng.uniform(-4, 4, each) for each in (size, height, None))
    return in_units(sq.QP(P, q, A, u=u), *units)


def verdict(qp):
    try:
        require_minimum(ScaledQP.of(qp).qp)
    except sq.InfeasibleError:
        return "infeasible"
    except sq.UnboundedError:
        return "unbounded"
    return "solvable"


@pytest.mark.parametrize("kind", ["solvable", "infeasible", "unbounded"])
def test_planted_verdicts_are_found_in_any_units(kind):
    assert [verdict(drawn(seed, kind)) for seed in range(60)] == [kind] * 60


@pytest.mark.parametrize(
    "qp",
    [
        sq.QP(np.eye(4), [0, 0, 0, -1e6], [*CYCLE, [1, 1, 1, 0]], *[[RESIDUE] * 3 + [3]] * 2),
        sq.QP(np.eye(4), [-1, -1, -1, -1e6], CYCLE, RESIDUE, RESIDUE),
    ],
    ids=["beside another side", "beside the objective"],
)
def test_a_side_that_is_a_rounding_error_contradicts_nothing(qp):
    assert verdict(qp) == "solvable"
    result = sq.solve_qp(qp)
    assert result.status == "optimal"
    np.testing.assert_allclose(result.x, [1, 1, 1, 1e6], rtol=1e-6)


def test_nor_does_such_a_side_contradict_a_bound():
    assert verdict(sq.QP(None, [1, 1], [[1, 1]], -RESIDUE, -RESIDUE, lb=0, ub=5)) == "solvable"


def test_a_model_with_such_a_side_is_solved():
    v = sq.Variable(4)
    problem = sq.Problem(sq.squared(v - 1), np.array(CYCLE) @ v == RESIDUE)
    assert sq.solve(problem, "osqp", working_set=True).status == "optimal"


def test_a_published_qp_with_sides_of_every_size_is_solvable():
    assert verdict(sq.QP.load(public_file("qp/QFORPLAN.mat"))) == "solvable"


@pytest.mark.parametrize(
    "qp",
    [
        sq.QP(None, [0, 0], [[1, -1], [1, -1]], [1, -INF], [INF, 0], lb=-1e10, ub=1e10),
        sq.QP(None, [0, 0], [[1, 1]], [3], lb=0, ub=1),
        sq.QP(None, [1], [[0]], [1]),
        sq.QP(None, [1, 1], [[0, 0], [1, 1]], [1, 0]),
    ],
    ids=["within far bounds", "with the bounds", "no entries", "an empty row"],
)
def test_contradictions_of_each_kind(qp):
    assert verdict(qp) == "infeasible"


def test_the_solvers_word_is_not_enough(monkeypatch):
    wrong = LinearSolution(INFEASIBLE, np.zeros(2), np.array([-1.0, 1.0]))
    monkeypatch.setattr(farkas, "linear_program", lambda *_: wrong)
    assert verdict(sq.QP(None, [0, 0], [[1, 1], [1, 1.001]], [1, -INF], [INF, 0], ub=1e5)) == (
        "solvable"
    )


def long_program():
    """It takes the simplex method minutes."""
    rng = np.random.default_rng(0)
    rows = sp.random_array((8000, 16000), density=1e-3, rng=rng, data_sampler=rng.standard_normal)
    sides = rows @ rng.random(16000)
    return rng.random(16000), rows, sides, sides, (0.0, 1.0)


def test_a_linear_program_keeps_to_its_time():
    program, began = long_program(), time.perf_counter()
    assert linear_program(*program, seconds=0.2).status == UNDECIDED
    assert time.perf_counter() - began < 5


def test_ctrl_c_ends_a_linear_program(hearing_interrupts):
    program, before = long_program(), set(threading.enumerate())
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        linear_program(*program)
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()
