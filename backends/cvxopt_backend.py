"""cvxopt's interior point method, given operators and a KKT solver that use the QP's structure."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import cvxopt
import numpy as np

from svmqp.backend import (
    Answer,
    Backend,
    Capabilities,
    Floats,
    GeneralProgram,
    Iterate,
    Limits,
    OneSided,
    Program,
    Settings,
    Stop,
)

_Operator = Callable[..., None]
_Product = Callable[[Floats], Floats]
_DIVERGENCE = 1e3


class CvxoptBackend(Backend):
    """``cvxopt.solvers.coneqp``. It never sees a matrix, so it does none of its slow algebra."""

    name = package = "cvxopt"
    capabilities = Capabilities(time_limit=True, working_rows=400)

    def option_names(self) -> Collection[str]:
        return ("abstol", "feastol", "maxiters", "refinement", "reltol", "show_progress")

    def solve(self, program: Program, settings: Settings) -> Answer:
        sides = OneSided(program)
        no_z, no_y = np.zeros(len(sides.h)), np.zeros(len(sides.b))
        limits = Limits(replace(settings, max_iter=None))  # cvxopt counts for itself.
        factored, stopped, feastol = 0, False, max(settings.tol, 1e-10)
        overshoot = _Overshoot(feastol * max(1.0, float(np.linalg.norm(program.q))))
        latest = {"x": program.q, "y": no_y, "z": no_z}
        gradient_terms = {"q": program.q}

        def noting(name: str, product: _Product) -> _Product:
            """The last products before each Newton system are those of the iterate's residuals."""

            def noted(vector: Floats) -> Floats:
                latest[name], gradient_terms[name] = vector, product(vector)
                return gradient_terms[name]

            return noted

        def iterate_now() -> Iterate:
            return sides.iterate(*(latest[name].copy() for name in "xzy"))

        def kktsolver(scaling: dict[str, Any]) -> _Operator:
            nonlocal factored, stopped
            if (factored := factored + 1) > 2:  # Two come before the first step.
                stopped = limits.reached(factored - 2, iterate_now)
                overshoot.note(float(np.linalg.norm(sum(gradient_terms.values()))), iterate_now)
            # cvxopt answers a failed factorisation with its last iterate, once it has one.
            if stopped or overshoot.has_diverged:
                raise ArithmeticError
            d = _view(scaling["d"]).copy()
            solve = sides.factor(d**-2)

            def solve_in_place(x: Any, y: Any, z: Any) -> None:
                dx, dy, dz = solve(_view(x), _view(y), _view(z))
                _view(x)[:], _view(y)[:], _view(z)[:] = dx, dy, dz * d

            return solve_in_place

        options = {
            "show_progress": False,
            "abstol": 1e-2 * settings.tol,
            "reltol": _relative_tolerance(program, settings.tol),
            "feastol": feastol,
            "maxiters": settings.max_iter or 100,
            # The sparse factorisation of a general QP is damped, which refinement undoes.
            "refinement": 2 if isinstance(program, GeneralProgram) else int(settings.tol < 1e-9),
            **settings.options,
        }
        try:
            result = cvxopt.solvers.coneqp(
                P=_operator(noting("x", program.hessian_times), program.hessian_times),
                q=_column(program.q),
                G=_operator(
                    lambda x: sides.times(x)[0],
                    noting("z", lambda z: sides.transposed_times(z, no_y)),
                ),
                h=_column(sides.h),
                dims={"l": len(sides.h), "q": [], "s": []},
                A=_operator(
                    lambda x: sides.times(x)[1],
                    noting("y", lambda y: sides.transposed_times(no_z, y)),
                ),
                b=_column(sides.b),
                kktsolver=kktsolver,
                options=options,
            )
        except (ArithmeticError, ValueError):  # How it ends on infeasible and unbounded QPs.
            if not factored:
                raise
            return Answer(Stop.STALLED, None, factored)
        if overshoot.has_diverged:
            return Answer(Stop.STALLED, overshoot.last_sound, result["iterations"])
        limited = result["iterations"] >= options["maxiters"] or stopped
        stop = (
            Stop.SOLVED
            if result["status"] == "optimal"
            else Stop.LIMIT
            if limited
            else Stop.STALLED
        )
        iterate = sides.iterate(*(_view(result[name]) for name in "xzy"))
        return Answer(stop, iterate, result["iterations"])


@dataclass
class _Overshoot:
    """Watches the dual residual, which in exact arithmetic only shrinks.

    If rounding keeps it above ``feastol``, cvxopt steps on past the optimum and is lost.
    """

    harmless: float
    least: float = np.inf
    last_sound: Iterate | None = None
    has_diverged: bool = False

    def note(self, residual: float, iterate: Callable[[], Iterate]) -> None:
        self.has_diverged = residual > _DIVERGENCE * max(self.least, self.harmless)
        if not self.has_diverged:
            self.least, self.last_sound = min(self.least, residual), iterate()


def _relative_tolerance(program: Program, tol: float) -> float:
    """cvxopt's gap is relative to an objective without the offset, which may cancel most of it."""
    return tol if not program.offset else 1e-2 * tol


def _view(vector: Any) -> Floats:
    return np.asarray(vector).reshape(-1)


def _column(vector: Floats) -> Any:
    return cvxopt.matrix(vector, (len(vector), 1), "d")


def _operator(forward: _Product, back: _Product) -> _Operator:
    def apply(u: Any, v: Any, alpha: float = 1.0, beta: float = 0.0, trans: str = "N") -> None:
        product = alpha * (forward if trans == "N" else back)(_view(u))
        _view(v)[:] = product + beta * _view(v) if beta else product

    return apply
