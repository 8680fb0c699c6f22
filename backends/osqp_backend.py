"""OSQP: the alternating direction method of multipliers."""

import time
from collections.abc import Collection
from typing import Any

import numpy as np
import osqp
import scipy.sparse as sp

from svmqp.backend import Answer, Backend, Capabilities, Iterate, Program, Settings, Stop

from .known_solvers import KNOWN_SOLVERS, MOST_ITERATIONS

_KNOWN = KNOWN_SOLVERS["osqp"]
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
_INFINITY = 1e30


class _Solver(osqp.OSQP):  # type: ignore[misc]
    """OSQP without its checks of the matrices, which take longer than solving a small QP."""

    def _infer_mnpqalu(self, P: Any, q: Any, A: Any, l: Any, u: Any) -> tuple[Any, ...]:
        return len(l), len(q), P, q, A, np.maximum(l, -_INFINITY), np.minimum(u, _INFINITY)


class OsqpBackend(Backend):
    """OSQP, with its own polishing on unless the user wants none."""

    name = package = "osqp"
    capabilities = Capabilities(
        time_limit=True, warm_start=True, first_order=True, working_rows=100
    )

    def option_names(self) -> Collection[str] | None:
        return _KNOWN.names()

    def solve(self, program: Program, settings: Settings) -> Answer:
        _KNOWN.check(settings.options, self.name)
        began = time.perf_counter()
        qp, rows = program.qp, len(program.l)
        bounded = ((qp.lb > -np.inf) | (qp.ub < np.inf)).nonzero()[0]
        options = _options(settings, qp.P.nnz + qp.A.nnz + len(qp.q), program.is_scaled)
        solver = _Solver(algebra="builtin")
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
        if result.info.status_val == _KNOWN.interrupted:
            raise KeyboardInterrupt
        stop, iterate = _STOPS.get(result.info.status_val, Stop.STALLED), None
        if stop in (Stop.SOLVED, Stop.LIMIT):
            z = np.zeros(len(qp.q))
            z[bounded] = result.y[rows:-1]
            iterate = Iterate(result.x, result.y[:rows], z)
        return Answer(stop, iterate, result.info.iter, setup_time)


def _options(settings: Settings, entries: int, is_scaled: bool) -> dict[str, Any]:
    rough = settings.tol > 1e-4
    enough = 4000 if rough else int(np.clip(2e8 / entries, 4e3, 2e5))
    options = {
        "verbose": False,
        "polishing": settings.polish and (not rough or entries < 3000),
        "polish_refine_iter": 10,
        "eps_abs": settings.tol,
        "eps_rel": settings.tol,
        "eps_prim_inf": 1e-7,
        "eps_dual_inf": 1e-7,
        "max_iter": min(settings.max_iter or enough, MOST_ITERATIONS),
    }
    if is_scaled:  # A QP as it was given gets OSQP as it comes.
        options["adaptive_rho"] = 3  # By the KKT error: on a schedule it cycles on linear programs.
    if settings.tol < 1e-11:  # Asked only when all else failed, and a fixed step cannot cycle.
        options |= {"adaptive_rho": 0, "rho": 1.0}
    if settings.time_limit:
        options["time_limit"] = settings.time_limit
    return {**options, **settings.options}


def _upper_triangle(P: Any) -> Any:
    columns = np.arange(P.shape[1], dtype=P.indices.dtype).repeat(np.diff(P.indptr))
    kept = (P.indices <= columns).nonzero()[0]
    if len(kept) == len(columns):
        return P
    return sp.csc_matrix((P.data[kept], P.indices[kept], kept.searchsorted(P.indptr)), P.shape)


def _with_bound_rows(A: Any, bounded: Any) -> Any:
    """``A``, then a unit row for each bounded variable, then an empty row."""
    height, width = A.shape
    starts = (A.indptr + bounded.searchsorted(np.arange(width + 1))).astype(A.indptr.dtype)
    is_old = np.ones(starts[-1], dtype=bool)
    is_old[new := starts[bounded + 1] - 1] = False
    data, indices = np.ones(len(is_old)), np.empty(len(is_old), dtype=starts.dtype)
    data[is_old], indices[is_old], indices[new] = A.data, A.indices, height + np.arange(len(new))
    return sp.csc_matrix((data, indices, starts), (height + len(bounded) + 1, width))
