"""PIQP: a proximal interior point method, with a dense and a sparse interface."""

import time
from collections.abc import Collection
from typing import Any

import numpy as np
import piqp

from svmqp.backend import Answer, Backend, InputError, Iterate, Program, Settings, Stop

from .known_solvers import KNOWN_SOLVERS, assign, is_mostly_dense

_KNOWN = KNOWN_SOLVERS["piqp"]
_ALWAYS_QUICK = 500
"""With so few variables and rows, even a dense solve takes about ``_SHORTEST`` seconds at most."""
_SHORTEST = 0.1
_STOPS = {
    "PIQP_SOLVED": Stop.SOLVED,
    "PIQP_MAX_ITER_REACHED": Stop.LIMIT,
    "PIQP_PRIMAL_INFEASIBLE": Stop.INFEASIBLE,
    "PIQP_DUAL_INFEASIBLE": Stop.UNBOUNDED,
}


class PiqpBackend(Backend):
    """PIQP, which takes two-sided rows and bounds as they are."""

    name = package = "piqp"
    capabilities = _KNOWN.capabilities

    def option_names(self) -> Collection[str] | None:
        return _KNOWN.names()

    def solve(self, program: Program, settings: Settings) -> Answer:
        began, qp = time.perf_counter(), program.qp
        equal = qp.l == qp.u
        # A row that is infinite on both sides would make it print.
        ranged = ~equal & ((qp.l > -np.inf) | (qp.u < np.inf))
        if is_mostly_dense(qp):
            solver, P, A = piqp.DenseSolver(), qp.P.toarray(order="F"), qp.A.toarray()
            E, G = np.asfortranarray(A[equal]), np.asfortranarray(A[ranged])
        else:
            solver, P, A = piqp.SparseSolver(), qp.P, qp.A.tocsr()
            E, G = A[equal].tocsc(), A[ranged].tocsc()  # The conversion sorts the indices.
        assign(solver.settings, _KNOWN.options(settings, 0.0), self.name)
        solver.setup(P, qp.q, E, qp.l[equal], G, qp.l[ranged], qp.u[ranged], qp.lb, qp.ub)
        setup_time = time.perf_counter() - began
        seconds = max(settings.time_limit or np.inf, _SHORTEST) - setup_time
        is_timed = seconds < np.inf and len(qp.q) + len(qp.l) > _ALWAYS_QUICK
        status = (_solve_within(solver, seconds) if is_timed else solver.solve()).name
        result = solver.result
        if status == "PIQP_INVALID_SETTINGS":
            raise InputError(f"piqp refuses the options {dict(settings.options)}")
        y = np.zeros(len(qp.l))
        y[equal], y[ranged] = result.y, result.z_u - result.z_l
        # Its verdicts of infeasibility are guesses, so the point is kept whatever it says.
        iterate = Iterate(result.x.copy(), y, result.z_bu - result.z_bl)
        return Answer(_STOPS.get(status, Stop.STALLED), iterate, result.info.iter, setup_time)


def _solve_within(solver: Any, seconds: float) -> Any:
    """PIQP has no clock, so one iteration is timed, and it starts again with as many as fit."""
    most, solver.settings.max_iter = solver.settings.max_iter, 1
    began = time.perf_counter()
    status = solver.solve()
    each = (time.perf_counter() - began) / 2  # Finding its starting point costs as much again.
    solver.settings.max_iter = int(min(most, max(seconds / each - 3, 1)))
    return solver.solve() if solver.settings.max_iter > 1 else status
