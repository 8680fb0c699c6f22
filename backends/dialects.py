"""What each solver calls the common settings, whether it is run directly or through a wrapper."""

import inspect
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from svmqp.backend import Capabilities, Settings
from svmqp.errors import InputError
from svmqp.formulations.qp import QP
from svmqp.numerics.validation import as_choice

GLOBAL_STATE = threading.RLock()
"""Held while a wrapper touches what threads share: counters, options, filters, signal handlers."""

_INTERRUPTED = {"osqp": 10, "scs": -5}
_MOST_ITERATIONS = 2**31 - 1


@dataclass(frozen=True)
class Dialect:
    """One solver's names.

    Attributes:
        tolerances: The options that take the tolerance.
        tightest: The least tolerance that the solver accepts, or can act on.
        defaults: What we set unless told otherwise.
        names: Lists every option, or gives None if that cannot be known.
    """

    tolerances: tuple[str, ...] = ()
    max_iter: str | None = None
    time_limit: str | None = None
    tightest: float = 0.0
    first_order: bool = False
    working_rows: int = 100
    defaults: Mapping[str, Any] = field(default_factory=dict)
    names: Callable[[], Collection[str] | None] = lambda: None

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
            options[self.max_iter] = min(settings.max_iter, _MOST_ITERATIONS)
        if settings.time_limit and self.time_limit:
            options[self.time_limit] = float(max(settings.time_limit - spent, 1e-9))
        return {**options, **settings.options}

    def at_limit(self, options: Mapping[str, Any], iterations: int, seconds: float) -> bool:
        """Whether a solve used up a limit, for solvers whose status does not always say."""
        used = {self.max_iter: iterations, self.time_limit: seconds}
        return any(used[name] >= limit for name, limit in options.items() if name in used)

    def check(self, options: Collection[str], backend: str, also: Collection[str] = ()) -> None:
        """Refuse an option that is neither the solver's nor in ``also``."""
        if options and (names := self.names()) is not None:
            for name in options:
                as_choice(name, f"{backend} option", sorted({*names, *also}))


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


# fmt: off
_SCS_NAMES = (
    "acceleration_interval", "acceleration_lookback", "acceleration_regularization",
    "acceleration_relaxation", "acceleration_type_1", "adaptive_diag_scale", "adaptive_scale",
    "alpha", "eps_abs", "eps_infeas", "eps_rel", "linear_solver", "log_csv_filename", "max_iters",
    "normalize", "rho_x", "scale", "time_limit_secs", "write_data_filename",
)
# fmt: on
_EPSILONS = ("eps_abs", "eps_rel")

DIALECTS = {
    "clarabel": Dialect(
        ("tol_feas", "tol_gap_abs", "tol_gap_rel"),
        "max_iter",
        "time_limit",
        names=_fields("clarabel", "DefaultSettings"),
    ),
    "cvxopt": Dialect(
        ("abstol", "feastol", "reltol"),
        "maxiters",
        tightest=1e-10,
        names=lambda: ("abstol", "feastol", "kktreg", "maxiters", "refinement", "reltol"),
    ),
    "daqp": Dialect(("eta_prox", "primal_tol"), "iter_limit", "time_limit", names=_daqp_names),
    "gurobi": Dialect(
        ("BarConvTol", "FeasibilityTol", "OptimalityTol"), "BarIterLimit", "TimeLimit", 1e-9
    ),
    "highs": Dialect(
        # What it adds to P's diagonal is never taken off, so that limits its accuracy too.
        ("dual_feasibility_tolerance", "primal_feasibility_tolerance", "qp_regularization_value"),
        "qp_iteration_limit",
        "time_limit",
        tightest=1e-10,
        defaults={"qp_iteration_limit": 20_000},  # It can cycle for ever.
        names=_fields("highspy", "HighsOptions"),
    ),
    "osqp": Dialect(
        _EPSILONS,
        "max_iter",
        "time_limit",
        first_order=True,
        # Its polishing prints when no constraint is active.
        defaults={"polishing": False, "max_iter": 20_000},
        names=_fields("osqp.ext_builtin", "OSQPSettings"),
    ),
    "piqp": Dialect(
        (*_EPSILONS, "eps_duality_gap_abs", "eps_duality_gap_rel"),
        "max_iter",
        working_rows=150,
        names=_fields("piqp", "Settings"),
    ),
    "proxqp": Dialect(_EPSILONS, "max_iter"),
    "qpalm": Dialect(_EPSILONS, "max_iter", "time_limit"),
    "scs": Dialect(
        _EPSILONS,
        "max_iters",
        "time_limit_secs",
        first_order=True,
        defaults={"max_iters": 20_000},
        names=lambda: _SCS_NAMES,
    ),
}


def dialect_of(solver: str) -> Dialect:
    """A solver's dialect. One that we do not know runs on its defaults and the user's options."""
    return DIALECTS.get(solver, Dialect())


def reraise_interrupt(solver: str, result: Any) -> None:
    """OSQP and SCS catch Ctrl-C and report it as a status, which wrappers take for a failure."""
    if solver in _INTERRUPTED and reported(result, "status_val") == _INTERRUPTED[solver]:
        raise KeyboardInterrupt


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
