from dataclasses import replace

import numpy as np
import scipy.sparse as sp

import svmqp as sq
from svmqp.backend import Backend
from svmqp.solving.registry import get_backend

DIRECT = ["native", "clarabel", "cvxopt", "cvxpy", "osqp", "piqp"]
_SOLVERS = ["clarabel", "cvxopt", "daqp", "highs", "osqp", "piqp", "scs"]
WRAPPED = [f"qpsolvers:{name}" for name in _SOLVERS]

# Hock and Schittkowski's problems 21 and 35, with their published optima.
HS21 = sq.QP(np.diag([0.02, 2]), [0, 0], [[10, -1]], [10], lb=[2, -50], ub=50, offset=-100), -99.96
HS35 = (
    sq.QP([[4, 2, 2], [2, 4, 0], [2, 0, 2]], [-8, -6, -4], [[1, 1, 2]], u=[3], lb=0, offset=9),
    1 / 9,
)

MAROS_MESZAROS = {
    "CVXQP1_S": 11590.718,
    "DUAL1": 0.035012966,
    "DUALC1": 6155.2508,
    "GENHS28": 0.92717369,
    "HS118": 664.82045,
    "HS21": -99.96,
    "HS35": 0.11111111,
    "LOTSCHD": 2398.4159,
    "PRIMAL1": -0.035012965,
    "QAFIRO": -1.5907818,
    "QPTEST": 4.371875,
    "ZECEVIC2": -4.125,
}


class Altered(Backend):
    """Clarabel, with ``alter(solve, program, settings)`` standing between it and its caller."""

    name = "altered"

    def __init__(self, alter):
        self._alter = alter

    def solve(self, program, settings):
        return self._alter(get_backend("clarabel").solve, program, settings)


def with_point(change):
    """A backend whose point goes through ``change``."""

    def alter(solve, program, settings):
        answer = solve(program, settings)
        return replace(answer, iterate=answer.iterate and change(answer.iterate))

    return Altered(alter)


def in_units(qp, variables, rows, cost):
    """The same QP in ``x / variables``, with its rows and objective multiplied."""
    D = sp.diags_array(variables)
    return sq.QP(
        cost * (D @ qp.P @ D),
        cost * variables * qp.q,
        sp.diags_array(rows) @ qp.A @ D,
        rows * qp.l,
        rows * qp.u,
        qp.lb / variables,
        qp.ub / variables,
        cost * qp.offset,
    )
