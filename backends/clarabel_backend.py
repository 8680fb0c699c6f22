"""Clarabel: an interior point method for conic programs with a quadratic objective."""

import time
from collections.abc import Collection

import clarabel
import numpy as np
import scipy.sparse as sp

from svmqp.backend import Answer, Backend, Program, Settings, Stop, thread_count

from .known_solvers import KNOWN_SOLVERS, assign
from .near_sides import NearSides

_KNOWN = KNOWN_SOLVERS["clarabel"]
_STOPS = {
    "Solved": Stop.SOLVED,
    "PrimalInfeasible": Stop.INFEASIBLE,
    "AlmostPrimalInfeasible": Stop.INFEASIBLE,
    "DualInfeasible": Stop.UNBOUNDED,
    "AlmostDualInfeasible": Stop.UNBOUNDED,
    "MaxIterations": Stop.LIMIT,
    "MaxTime": Stop.LIMIT,
}


class ClarabelBackend(Backend):
    """Clarabel, with equalities in a zero cone and everything else in a nonnegative one."""

    name = package = "clarabel"
    capabilities = _KNOWN.capabilities

    def option_names(self) -> Collection[str] | None:
        return _KNOWN.names()

    def solve(self, program: Program, settings: Settings) -> Answer:
        began = time.perf_counter()
        sides, P = NearSides(program), program.qp.P
        equalities = len(sides.b)
        rows = sp.vstack([sides.E, sides.G], format="csc")  # CSR would be read transposed.
        cones = [clarabel.ZeroConeT(equalities), clarabel.NonnegativeConeT(len(sides.h))]
        chosen = clarabel.DefaultSettings()
        chosen.verbose, chosen.max_threads = False, thread_count()
        options = _KNOWN.options(settings, time.perf_counter() - began)
        assign(chosen, options, self.name)
        solver = clarabel.DefaultSolver(
            P, program.q, rows, np.concatenate([sides.b, sides.h]), cones, chosen
        )
        setup_time = time.perf_counter() - began
        result = solver.solve()  # A termination callback here would swallow Ctrl-C.
        stop, iterate = _STOPS.get(str(result.status), Stop.STALLED), None
        if stop not in (Stop.INFEASIBLE, Stop.UNBOUNDED):
            y, z = np.split(np.array(result.z), [equalities])
            iterate = sides.iterate(np.array(result.x), z, y)
        if stop == Stop.STALLED and _KNOWN.at_limit(options, result.iterations, result.solve_time):
            stop = Stop.LIMIT  # Reported as "AlmostSolved" when it came close.
        return Answer(stop, iterate, result.iterations, setup_time)
