"""Small problems whose answers were derived by hand."""

import math
from collections.abc import Iterator

import numpy as np

from svmqp.formulations.program import Iterate
from svmqp.formulations.qp import QP
from svmqp.kernels.definitions import RBF
from svmqp.modelling.families import classification, regression
from svmqp.modelling.problem import Problem

_INF = math.inf
_COUPLED = [[2.0, 1.0], [1.0, 2.0]]


def solved_qps() -> Iterator[tuple[str, QP, Iterate]]:
    """A QP for each feature of the format, with its only solution."""
    unit = np.eye(2)
    for name, qp, *solution in [
        ("no constraints", QP(_COUPLED, [-4, -5], offset=3), [1, 2], [], [0, 0]),
        ("bounds", QP(unit, [1, -3], lb=[0, -_INF], ub=[_INF, 1]), [0, 1], [], [-1, 2]),
        ("a fixed variable", QP(_COUPLED, [0, 0], lb=[2, -9], ub=[2, 9]), [2, -1], [], [-3, 0]),
        ("an equality", QP(_COUPLED, [0, 0], [[1, 1]], [2], [2]), [1, 1], [-3], [0, 0]),
        (
            "two-sided rows",
            QP(unit, [-4, 0], [[1, 1], [1, -1]], [5, -1], [7, 1]),
            [3, 2],
            [-0.5, 1.5],
            [0, 0],
        ),
        (
            "one-sided and free rows",
            QP(unit, [0, 0], [[1, 2], [3, 1], [1, 0]], [5, -_INF, -_INF], [_INF, _INF, 4]),
            [1, 2],
            [-1, 0, 0],
            [0, 0],
        ),
        ("a singular P", QP([[1, 0], [0, 0]], [0, 1], [[1, 1]], [3]), [1, 2], [-1], [0, 0]),
        ("a linear program", QP(None, [1, 2], [[1, 1]], [1], lb=0), [1, 0], [-1], [0, -1]),
    ]:
        yield name, qp, Iterate(*(np.array(part, dtype=np.float64) for part in solution))


def solved_models() -> Iterator[tuple[str, Problem, float]]:
    """A model for each kind of row, on the points 1 and 3, with its optimum."""
    X, y = [[1.0], [3.0]], [-1, 1]
    yield "a hard margin", classification(X, y, _INF), 0.5
    yield "a soft margin", classification(X, y, 0.1), 0.18
    yield "repeated rows", classification(X * 10, y * 10), 0.5
    yield "a squared hinge", classification(X, y, 0.25, loss="squared_hinge"), 0.25
    yield "a squared loss", classification(X, y, 0.25, loss="squared"), 0.25
    yield "an RBF kernel", classification(X, y, 10.0, kernel=RBF(gamma=0.25)), 1 / -math.expm1(-1)
    yield "a regression", regression(X, y, 1.0, 0.5), 0.125


def noisy_model(rows: int) -> Problem:
    """A classification that no method finishes in a step or two."""
    X = np.random.default_rng(0).standard_normal((rows, 4))
    return classification(X[:, :3], X[:, 0] + X[:, 3] > 0, kernel=RBF(gamma=2.0))


def infeasible_qp() -> QP:
    """x₁ + x₂ ≥ 3 within the unit square."""
    return QP(np.eye(2), [1, 1], [[1, 1]], [3], lb=0, ub=1)


def unbounded_qp() -> QP:
    """The objective falls along x₂, which only has to exceed x₁."""
    return QP([[1, 0], [0, 0]], [0, -1], [[-1, 1]], [0], lb=0)
