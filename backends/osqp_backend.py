"""OSQP: the alternating direction method of multipliers."""

import time
from collections.abc import Collection
from typing import Any

import numpy as np
import osqp
import scipy.sparse as sp

from svmqp.backend import Answer, Backend, Capabilities, Iterate, Program, Settings, Stop

_STOPS = {
    1: Stop.SOLVED,
    3: Stop.INFEASIBLE,
    4: Stop.INFEASIBLE,
    5: Stop.UNBOUNDED,
    6: Stop.UNBOUNDED,
    2: Stop.LIMIT,  # "Solved inaccurate" is a limit reached within ten times the tolerance.
    7: Stop.LIMIT,
    8: Stop.LIMIT,
}
_INTERRUPTED = 10


class OsqpBackend(Backend):
    """OSQP, with its own polishing on."""

    name = package = "osqp"
    capabilities = Capabilities(
        time_limit=True, warm_start=True, first_order=True, working_rows=100
    )

    def option_names(self) -> Collection[str]:
        settings = osqp.OSQP(algebra="builtin").ext.OSQPSettings
        return [name for name in vars(settings) if not name.startswith("_")]

    def solve(self, program: Program, settings: Settings) -> Answer:
        began = time.perf_counter()
        qp, rows = program.qp, len(program.l)
        bounded = ((qp.lb > -np.inf) | (qp.ub < np.inf)).nonzero()[0]
        options = {
            "verbose": False,
            "polishing": settings.tol < 1e-5,
            "eps_abs": settings.tol,
            "eps_rel": settings.tol,
            "eps_prim_inf": 1e-7,
            "eps_dual_inf": 1e-7,
            "max_iter": settings.max_iter or (4000 if settings.tol > 1e-6 else 20_000),
            **({"time_limit": settings.time_limit} if settings.time_limit else {}),
            **settings.options,
        }
        solver = osqp.OSQP(algebra="builtin")
        # The last row, 0 = 0, is always active. Without one, polishing prints a message.
        lower, upper = (
            np.concatenate([a, b[bounded], [0.0]]) for a, b in ((qp.l, qp.lb), (qp.u, qp.ub))
        )
        solver.setup(
            _upper_triangle(qp.P), qp.q, _with_bound_rows(qp.A, bounded), lower, upper, **options
        )
        if (start := settings.start) is not None:
            solver.warm_start(start.x, np.concatenate([start.y, start.z[bounded], [0.0]]))
        setup_time = time.perf_counter() - began
        result = solver.solve(raise_error=False)
        if result.info.status_val == _INTERRUPTED:
            raise KeyboardInterrupt
        stop, iterate = _STOPS.get(result.info.status_val, Stop.STALLED), None
        if stop in (Stop.SOLVED, Stop.LIMIT):
            z = np.zeros(len(qp.q))
            z[bounded] = result.y[rows:-1]
            iterate = Iterate(result.x, result.y[:rows], z)
        return Answer(stop, iterate, result.info.iter, setup_time)


def _upper_triangle(P: Any) -> Any:
    columns = np.arange(P.shape[1], dtype=P.indices.dtype).repeat(np.diff(P.indptr))
    kept = (P.indices <= columns).nonzero()[0]
    return sp.csc_matrix((P.data[kept], P.indices[kept], kept.searchsorted(P.indptr)), P.shape)


def _with_bound_rows(A: Any, bounded: Any) -> Any:
    """``A``, then a unit row for each bounded variable, then an empty row."""
    height, width = A.shape
    ends = A.indptr[bounded + 1]
    data = np.insert(A.data, ends, 1.0)
    indices = np.insert(A.indices, ends, height + np.arange(len(bounded)))
    starts = A.indptr + bounded.searchsorted(np.arange(width + 1))
    return sp.csc_matrix((data, indices, starts), (height + len(bounded) + 1, width))
