"""Each solver's names for settings and statuses, whether it is run directly or by a wrapper."""

import inspect
import io
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from importlib import import_module, metadata
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.backend import QP, Capabilities, InputError, Settings, as_choice

GLOBAL_STATE = threading.RLock()
"""Held while a wrapper touches what threads share: counters, options, filters, signal handlers."""

MOST_ITERATIONS = 2**31 - 1
"""Solvers count in 32 bits."""

_DISTRIBUTIONS = {
    "copt": "coptpy",
    "ecos_bb": "ecos",
    "gurobi": "gurobipy",
    "highs": "highspy",
    "jaxopt_osqp": "jaxopt",
    "proxqp": "proxsuite",
}


@dataclass(frozen=True)
class KnownSolver:
    """One solver's names.

    Attributes:
        tolerances: The options that take the tolerance.
        tightest: The least tolerance that the solver accepts, or can act on.
        defaults: What we set unless told otherwise.
        names: Lists every option, or gives None if that cannot be known.
        objection: The solver's own words against the values of some options, if any.
        status: Finds the solver's status code in what a wrapper passes on.
        interrupted: The code by which it reports a Ctrl-C that it has caught.
        limited: The codes of its limits, where a wrapper would take them for something else.
    """

    tolerances: tuple[str, ...] = ()
    max_iter: str | None = None
    time_limit: str | None = None
    tightest: float = 0.0
    first_order: bool = False
    working_rows: int = 100
    defaults: Mapping[str, Any] = field(default_factory=dict)
    names: Callable[[], Collection[str] | None] = lambda: None
    objection: Callable[[Mapping[str, Any]], str] = lambda options: ""
    status: Callable[[Any], Any] = lambda result: reported(result, "status_val")
    interrupted: int | None = None
    limited: tuple[int, ...] = ()

    @property
    def capabilities(self) -> Capabilities:
        """What these names make possible."""
        return Capabilities(
            time_limit=self.time_limit is not None,
            max_iter=self.max_iter is not None,
            first_order=self.first_order,
            working_rows=self.working_rows,
        )

    def options(self, settings: Settings, spent: float) -> dict[str, Any]:
        """The solver's options, when ``spent`` seconds of the limit have gone on building."""
        tol = float(max(settings.tol, self.tightest))
        options = {**self.defaults, **dict.fromkeys(self.tolerances, tol)}
        if settings.max_iter and self.max_iter:
            options[self.max_iter] = min(settings.max_iter, MOST_ITERATIONS)
        if settings.time_limit and self.time_limit:
            options[self.time_limit] = float(max(settings.time_limit - spent, 1e-9))
        return {**options, **settings.options}

    def at_limit(self, options: Mapping[str, Any], iterations: int, seconds: float) -> bool:
        """Whether a solve used up a limit, for solvers whose status does not always say."""
        used = {self.max_iter: iterations, self.time_limit: seconds}
        return any(used[name] >= limit for name, limit in options.items() if name in used)

    def says_limit(self, result: Any) -> bool:
        """Whether the solver's own status is a limit. Raises a Ctrl-C that it has caught."""
        if self.interrupted is None:
            return False
        if (status := self.status(result)) == self.interrupted:
            raise KeyboardInterrupt
        return status in self.limited

    def check(self, options: Mapping[str, Any], backend: str, also: Collection[str] = ()) -> None:
        """Refuse an option that is neither the solver's nor in ``also``, or has a bad value."""
        if options and (names := self.names()) is not None:
            for name in options:
                as_choice(name, f"{backend} option", sorted({*names, *also}))
        own = {name: value for name, value in options.items() if name not in also}
        if own and (objection := self.objection(own)):
            raise InputError(f"{backend} refuses the options {own}: {objection}")


def assign(target: Any, options: Mapping[str, Any], backend: str) -> None:
    """Set each option as an attribute of a solver's settings object."""
    for name, value in options.items():
        try:
            setattr(target, name, value)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"the {backend} option {name!r} cannot be {value!r}; "
                f"its default is {getattr(target, name)!r}"
            ) from None


def _fields(module: str, settings_class: str) -> Callable[[], list[str]]:
    def names() -> list[str]:
        members = inspect.getmembers(getattr(import_module(module), settings_class))
        return [n for n, member in members if n[0] != "_" and inspect.isdatadescriptor(member)]

    return names


def _daqp_names() -> list[str]:
    names = list(inspect.signature(import_module("daqp").solve).parameters)
    return [name for name in names[names.index("primal_tol") :] if not name.endswith("_start")]


def _osqp_objection(options: Mapping[str, Any]) -> str:
    """OSQP prints what is wrong and raises only a number, so it is tried on a QP of its own."""
    osqp, one = import_module("osqp"), sp.identity(1, format="csc")
    solver, printed = osqp.OSQP(algebra="builtin"), io.StringIO()
    solver.ext.osqp_set_default_settings(defaults := solver.ext.OSQPSettings())
    assign(defaults, options, "osqp")
    try:
        with GLOBAL_STATE, redirect_stdout(printed):
            solver.setup(one, np.zeros(1), one, np.zeros(1), np.ones(1), **options)
    except osqp.OSQPException:
        return printed.getvalue().partition("\n")[0]
    return ""


def _gurobi_status(result: Mapping[str, Any]) -> Any:
    return result["model"].Status if "model" in result else result.get("status")


# fmt: off
_SCS_NAMES = (
    "acceleration_interval", "acceleration_lookback", "acceleration_regularization",
    "acceleration_relaxation", "acceleration_type_1", "adaptive_diag_scale", "adaptive_scale",
    "alpha", "eps_abs", "eps_infeas", "eps_rel", "linear_solver", "log_csv_filename", "max_iters",
    "normalize", "rho_x", "scale", "time_limit_secs", "write_data_filename",
)
# fmt: on
_EPSILONS = ("eps_abs", "eps_rel")

KNOWN_SOLVERS = {
    "clarabel": KnownSolver(
        ("tol_feas", "tol_gap_abs", "tol_gap_rel"),
        "max_iter",
        "time_limit",
        names=_fields("clarabel", "DefaultSettings"),
    ),
    "cvxopt": KnownSolver(
        ("abstol", "feastol", "reltol"),
        "maxiters",
        tightest=1e-10,
        names=lambda: ("abstol", "feastol", "kktreg", "maxiters", "refinement", "reltol"),
    ),
    "daqp": KnownSolver(("eta_prox", "primal_tol"), "iter_limit", "time_limit", names=_daqp_names),
    "gurobi": KnownSolver(
        ("BarConvTol", "FeasibilityTol", "OptimalityTol"),
        "BarIterLimit",
        "TimeLimit",
        tightest=1e-9,
        status=_gurobi_status,
        interrupted=11,
        limited=(7, 9, 16, 17),  # Of iterations, time, work and memory.
    ),
    "highs": KnownSolver(
        # What it adds to P's diagonal is never taken off, so that limits its accuracy too.
        ("dual_feasibility_tolerance", "primal_feasibility_tolerance", "qp_regularization_value"),
        "qp_iteration_limit",
        "time_limit",
        tightest=1e-10,
        defaults={"qp_iteration_limit": 20_000},  # It can cycle for ever.
        names=_fields("highspy", "HighsOptions"),
    ),
    "osqp": KnownSolver(
        _EPSILONS,
        "max_iter",
        "time_limit",
        first_order=True,
        # Its polishing prints when no constraint is active.
        defaults={"polishing": False, "max_iter": 20_000},
        names=_fields("osqp.ext_builtin", "OSQPSettings"),
        objection=_osqp_objection,
        interrupted=10,
    ),
    "piqp": KnownSolver(
        (*_EPSILONS, "eps_duality_gap_abs", "eps_duality_gap_rel"),
        "max_iter",
        working_rows=150,
        names=_fields("piqp", "Settings"),
    ),
    "proxqp": KnownSolver(_EPSILONS, "max_iter"),
    "qpalm": KnownSolver(_EPSILONS, "max_iter", "time_limit"),
    "scs": KnownSolver(
        _EPSILONS,
        "max_iters",
        "time_limit_secs",
        first_order=True,
        defaults={"max_iters": 20_000},
        names=lambda: _SCS_NAMES,
        interrupted=-5,
    ),
}


def known_solver(solver: str) -> KnownSolver:
    """What we know of a solver. Any other runs on its defaults and the user's options."""
    return KNOWN_SOLVERS.get(solver, KnownSolver())


def solver_version(solver: str) -> str:
    """The version of the distribution that holds a wrapped solver."""
    try:
        return metadata.version(_DISTRIBUTIONS.get(solver, solver))
    except metadata.PackageNotFoundError:
        return "unknown"


def reported(result: Any, name: str) -> Any:
    """A field of a solver's result or of its ``info``, as attribute or key; None if absent."""
    info = _field(result, "info")
    return _field(result if info is None else info, name)


def _field(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def is_mostly_dense(qp: QP) -> bool:
    """Whether a solver that has both interfaces is faster through its dense one."""
    size = len(qp.q)
    return bool(4 * (qp.P.nnz + qp.A.nnz) >= size * (size + len(qp.l)))
