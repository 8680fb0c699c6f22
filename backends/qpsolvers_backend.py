"""Every solver that the qpsolvers package reaches, as ``"qpsolvers:NAME"``."""

import time
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.backend import (
    QP,
    Answer,
    Backend,
    Floats,
    GeneralProgram,
    InputError,
    Iterate,
    Program,
    Settings,
    Stop,
    as_choice,
    require_memory,
)

from .known_solvers import GLOBAL_STATE, is_mostly_dense, known_solver, reported, solver_version
from .near_sides import NearSides


@contextmanager
def _unheard() -> Iterator[None]:
    """Silence qpsolvers, which warns of every status but success."""
    with GLOBAL_STATE, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"qpsolvers\b")
        yield


def _import_qpsolvers() -> Any:
    """Import it, and undo what that does to the global options of cvxopt and its fork."""
    with _unheard():
        tables = []
        for name in ("cvxopt.solvers", "kvxopt.solvers"):
            with suppress(ImportError):
                tables.append(import_module(name).options)
        saved = [dict(table) for table in tables]
        try:
            return import_module("qpsolvers")
        except ModuleNotFoundError as error:
            raise ImportError(
                "qpsolvers is not installed; run pip install qpsolvers daqp, "
                'or pip install ".[qpsolvers]"'
            ) from error
        finally:
            for table, before in zip(tables, saved, strict=True):
                table.clear()
                table.update(before)


qpsolvers = _import_qpsolvers()


# Others get finite bounds as rows, since qpsolvers would hand them an infinite one as a row too.
_TAKE_BOUNDS = {"daqp", "gurobi", "highs", "piqp"}
_DENSE_IS_FASTER = {"cvxopt", "kvxopt", "piqp", "proxqp"}


class QpsolversBackend(Backend):
    """One of the solvers in ``qpsolvers.available_solvers``."""

    package = "qpsolvers"

    def __init__(self, solver: str | None = None) -> None:
        self.name, self._solver = "qpsolvers", ""
        if solver is not None:
            self._solver = as_choice(solver.lower(), "qpsolvers solver", self.variants())
            self.name += f":{self._solver}"
        self._known = known_solver(self._solver)
        self.capabilities = self._known.capabilities

    def variants(self) -> Collection[str]:
        return sorted(qpsolvers.available_solvers)

    def variant(self, name: str) -> Backend:
        return QpsolversBackend(name)

    def version(self) -> str:
        return solver_version(self._solver) if self._solver else super().version()

    def option_names(self) -> Collection[str] | None:
        names = self._known.names()
        return None if names is None else {*names, "verbose"}

    def solve(self, program: Program, settings: Settings) -> Answer:
        if not (solver := self._solver):
            choices = ", ".join(f"'qpsolvers:{name}'" for name in self.variants())
            raise InputError(f"the backend 'qpsolvers' needs a solver; choose from {choices}")
        self._known.check(settings.options, self.name, also=("verbose",))
        began, rows = time.perf_counter(), GeneralProgram(program.qp, program.is_scaled)
        bounds = {}
        if solver in _TAKE_BOUNDS:
            bounds = {"lb": rows.lb.copy(), "ub": rows.ub.copy()}
            rows.lb, rows.ub = np.full(len(rows.q), -np.inf), np.full(len(rows.q), np.inf)
        sides = NearSides(rows)
        problem = qpsolvers.Problem(**_arguments(program.qp, sides, solver), **bounds)
        setup_time = time.perf_counter() - began
        options = self._known.options(settings, setup_time)
        if solver == "osqp":
            options["raise_error"] = False  # It warns unless told.
        try:
            with _unheard():
                found = qpsolvers.solve_problem(problem, solver, **options)
        except (qpsolvers.QPError, ArithmeticError) as error:
            if isinstance(error.__cause__, KeyboardInterrupt):
                raise error.__cause__ from None
            return Answer(Stop.STALLED, setup_time=setup_time, message=str(error))

        # Success is the only portable status, and not every solver's count is passed on.
        count = reported(found.extras, "iter") or reported(found.extras, "iterations")
        at_limit = self._known.says_limit(found.extras) or self._known.at_limit(
            options, count or settings.max_iter or 0, time.perf_counter() - began
        )
        stop = Stop.SOLVED if found.found else Stop.LIMIT if at_limit else Stop.STALLED
        return Answer(stop, _iterate(found, sides, bool(bounds)), count or 1, setup_time)


def _arguments(qp: QP, sides: NearSides, solver: str) -> dict[str, Any]:
    """Copies of the data, in the storage that the solver is best with."""
    G, E, h, size = sides.G, sides.E, sides.h, len(qp.q)
    if not len(h) + len(sides.b) and solver not in _TAKE_BOUNDS:
        G, h = sp.csc_matrix((1, size)), np.ones(1)  # Or qpsolvers would run SciPy's LSQR.
    matrices = [qp.P.copy(), G, E]
    if solver not in qpsolvers.sparse_solvers or (
        solver in _DENSE_IS_FASTER and is_mostly_dense(qp)
    ):
        require_memory(24 * size * (size + len(h) + len(sides.b)), f"the dense QP for {solver}")
        matrices = [matrix.toarray(order="C") for matrix in matrices]
    return {
        "P": matrices[0],
        "q": qp.q.copy(),
        **({"G": matrices[1], "h": h} if len(h) else {}),
        **({"A": matrices[2], "b": sides.b} if len(sides.b) else {}),
    }


def _iterate(found: Any, sides: NearSides, with_bounds: bool) -> Iterate | None:
    if found.x is None:
        return None
    z, y = _padded(found.z, len(sides.h)), _padded(found.y, len(sides.b))
    iterate = sides.iterate(np.array(found.x), z, y)
    return iterate._replace(z=_padded(found.z_box, len(found.x))) if with_bounds else iterate


def _padded(multipliers: Any, length: int) -> Floats:
    """The multipliers, or zeros where a solver gives none."""
    if multipliers is None or len(multipliers) != length:
        return np.zeros(length)
    return np.array(multipliers, dtype=np.float64)
