"""PIQP: a proximal interior point method, with a dense and a sparse interface."""

import time
from collections.abc import Collection

import numpy as np

from svmqp.backend import Answer, Backend, Iterate, Program, Settings, Stop
from svmqp.errors import InputError

from .dialects import DIALECTS, assign, is_mostly_dense

try:
    import piqp
except ModuleNotFoundError as error:
    raise ImportError(
        'PIQP is not installed; run pip install piqp, or pip install ".[piqp]"'
    ) from error

_DIALECT = DIALECTS["piqp"]
_STOPS = {
    "PIQP_SOLVED": Stop.SOLVED,
    "PIQP_MAX_ITER_REACHED": Stop.LIMIT,
    "PIQP_PRIMAL_INFEASIBLE": Stop.INFEASIBLE,
    "PIQP_DUAL_INFEASIBLE": Stop.UNBOUNDED,
}


class PiqpBackend(Backend):
    """PIQP, which takes two-sided rows and bounds as they are."""

    name = package = "piqp"
    capabilities = _DIALECT.capabilities

    def option_names(self) -> Collection[str] | None:
        return _DIALECT.names()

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
        assign(solver.settings, _DIALECT.options(settings, 0.0), self.name)
        solver.setup(P, qp.q, E, qp.l[equal], G, qp.l[ranged], qp.u[ranged], qp.lb, qp.ub)
        setup_time = time.perf_counter() - began
        status, result = solver.solve().name, solver.result
        if status == "PIQP_INVALID_SETTINGS":
            raise InputError(f"piqp refuses the options {dict(settings.options)}")
        y = np.zeros(len(qp.l))
        y[equal], y[ranged] = result.y, result.z_u - result.z_l
        # Its verdicts of infeasibility are guesses, so the point is kept whatever it says.
        iterate = Iterate(result.x.copy(), y, result.z_bu - result.z_bl)
        return Answer(_STOPS.get(status, Stop.STALLED), iterate, result.info.iter, setup_time)
