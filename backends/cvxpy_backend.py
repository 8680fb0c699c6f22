"""CVXPY, and through it any solver that it has installed."""

import time
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.backend import (
    Answer,
    Backend,
    InputError,
    Program,
    Settings,
    Stop,
    as_choice,
    thread_count,
)

from .known_solvers import GLOBAL_STATE, KnownSolver, known_solver, solver_version
from .near_sides import NearSides

_DEFAULT_SOLVER = "clarabel"  # CVXPY would pick OSQP, which a cross-check already has.
_LINEAR_ONLY = {"cbc", "glop", "glpk", "glpk_mi", "pdlp", "scipy"}
_WITHOUT_MULTIPLIERS = {"scip"}
_OF_CVXPY = {
    "clarabel": ("accept_unknown", "use_quad_obj"),
    "cvxopt": ("kktsolver",),
    "scs": ("use_quad_obj",),
}
"""Options that CVXPY itself takes for a solver."""
_STOPS = {
    "optimal": Stop.SOLVED,
    "infeasible": Stop.INFEASIBLE,
    "infeasible_inaccurate": Stop.INFEASIBLE,
    "unbounded": Stop.UNBOUNDED,
    "unbounded_inaccurate": Stop.UNBOUNDED,
    "user_limit": Stop.LIMIT,
}


class CvxpyBackend(Backend):
    """CVXPY with Clarabel. ``"cvxpy:scs"`` or ``options={"solver": "scs"}`` picks another."""

    package = "cvxpy"

    def __init__(self, solver: str | None = None) -> None:
        self._solver = _DEFAULT_SOLVER if solver is None else _installed(solver)
        self.name = "cvxpy" if solver is None else f"cvxpy:{self._solver}"
        self.capabilities = _known(self._solver).capabilities

    def option_names(self) -> None:
        return None  # They depend on the option "solver".

    def version(self) -> str:
        return super().version() if self.name == "cvxpy" else solver_version(self._solver)

    def variant(self, name: str) -> Backend:
        return CvxpyBackend(name)

    def solve(self, program: Program, settings: Settings) -> Answer:
        began = time.perf_counter()
        given = dict(settings.options)
        solver = _installed(given.pop("solver")) if "solver" in given else self._solver
        known, verbose = _known(solver), given.pop("verbose", False)
        known.check(
            given, f"cvxpy:{solver}", also=("solver", "verbose", *_OF_CVXPY.get(solver, ()))
        )
        if settings.max_iter and not known.max_iter:
            raise InputError(f"the backend 'cvxpy:{solver}' has no iteration limit")
        if solver == "clarabel":  # It then keeps the point at which it stalls.
            given = {"accept_unknown": True, "max_threads": thread_count(), **given}

        sides, P = NearSides(program), program.qp.P
        with GLOBAL_STATE:
            x = cp.Variable(len(program.q))
            objective = program.q @ x
            if P.nnz:  # CVXPY's own test refuses some singular Gram matrices.
                objective += 0.5 * cp.quad_form(x, P, assume_PSD=True)
            # SCS cannot run without a constraint.
            below = sides.G @ x <= sides.h if len(sides.h) else 0 * x[0] <= 1
            equal = [sides.E @ x == sides.b] if len(sides.b) else []
            problem = cp.Problem(cp.Minimize(objective), [below, *equal])
            data, chain, inverse = problem.get_problem_data(solver.upper(), solver_opts=given)
        setup_time = time.perf_counter() - began
        options = known.options(replace(settings, options=given), setup_time)

        # These are the steps of Problem.solve, without its warnings.
        try:
            with nullcontext() if solver == "clarabel" else GLOBAL_STATE:
                raw = chain.solve_via_data(problem, data, False, verbose, dict(options))
        except TypeError as error:
            if not settings.options:
                raise
            raise InputError(f"cvxpy:{solver} refuses an option: {error}") from None
        except cp.SolverError as error:
            return Answer(Stop.STALLED, setup_time=setup_time, message=str(error))
        limited, result = known.says_limit(raw), chain.invert(raw, inverse)
        stop = Stop.LIMIT if limited else _STOPS.get(result.status, Stop.STALLED)
        iterations, seconds = int(result.attr.get("num_iters") or 0), time.perf_counter() - began
        if stop == Stop.STALLED and known.at_limit(options, iterations, seconds):
            stop = Stop.LIMIT
        if result.status not in cp.settings.SOLUTION_PRESENT:
            return Answer(stop, None, iterations, setup_time)
        if result.dual_vars.get(below.id) is None:
            raise _no_multipliers(solver)
        z = np.ravel(result.dual_vars[below.id])[: len(sides.h)]
        y = np.ravel(result.dual_vars[equal[0].id] if equal else [])
        iterate = sides.iterate(np.ravel(result.primal_vars[x.id]), z, y)
        return Answer(stop, iterate, iterations, setup_time)


def _known(solver: str) -> KnownSolver:
    known = known_solver(solver)
    # CVXPY does not pass DAQP's time limit on.
    return replace(known, time_limit=None) if solver == "daqp" else known


def _installed(solver: Any) -> str:
    if (name := solver.lower() if isinstance(solver, str) else solver) == _DEFAULT_SOLVER:
        return _DEFAULT_SOLVER
    if name in _WITHOUT_MULTIPLIERS:
        raise _no_multipliers(name)
    return as_choice(name, "cvxpy solver", _quadratic_solvers())


def _no_multipliers(solver: str) -> InputError:
    return InputError(
        f"cvxpy:{solver} gives no multipliers for a QP, and an answer cannot be proved without "
        "them; choose another solver"
    )


@cache
def _quadratic_solvers() -> list[str]:
    return sorted(
        {name.lower() for name in cp.installed_solvers()} - _LINEAR_ONLY - _WITHOUT_MULTIPLIERS
    )
