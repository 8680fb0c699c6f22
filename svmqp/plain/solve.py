"""``solve_qp``: any convex QP on any backend, judged by residuals that are computed here."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from svmqp.errors import BackendError, InputError
from svmqp.formulations.program import Iterate, PlainProgram
from svmqp.formulations.qp import QP
from svmqp.numerics.arrays import Floats
from svmqp.numerics.validation import as_finite
from svmqp.plain.checks import require_convex, require_minimum, require_ordered_sides
from svmqp.plain.polish import polished, rounded
from svmqp.plain.residuals import Judge, Residuals
from svmqp.plain.scaling import ScaledQP
from svmqp.solving.backend import Backend, Stop
from svmqp.solving.options import Options
from svmqp.solving.pipeline import status_of
from svmqp.solving.refine import backend_tolerances
from svmqp.solving.registry import get_backend
from svmqp.solving.runner import Runner, Timings
from svmqp.solving.solution import Status
from svmqp.solving.solve import warn_unless_optimal

_GENERAL_BACKEND = "clarabel"  # The native solvers draw their speed from a model's structure.
_FAR = 1e5
_MARGIN = 0.1  # Backends measure the whole residual against its largest term, and we each entry.


@dataclass(frozen=True, eq=False, repr=False)
class QPSolution:
    """What ``solve_qp`` returns. The three errors are relative, and the same in any units.

    Attributes:
        status: ``"optimal"`` if all three errors are within ``tol``, else ``"inaccurate"`` or
            ``"limit"``.
        x: The variables, within their bounds.
        y: The multipliers of the rows, with ``Px + q + Aᵀy + z = 0``.
        z: The multipliers of the bounds.
        objective: The objective at ``x``, offset included.
        primal_residual: The worst violation of a row.
        dual_residual: The worst entry of ``Px + q + Aᵀy + z``.
        gap: The duality gap, plus what the residuals could add to it.
        backend: The backend that solved it.
        formulation: That of the QP.
        claim: Why the backend said that it stopped, the last time.
        iterations: The backend's own iterations, over all its solves.
        timings: Where the time went.
    """

    status: Status
    x: Floats
    y: Floats
    z: Floats
    objective: float
    primal_residual: float
    dual_residual: float
    gap: float
    backend: str
    formulation: str
    claim: Stop | None
    iterations: int
    timings: Timings

    @property
    def error(self) -> float:
        """The largest of the residuals and the gap, which ``tol`` is compared with."""
        return max(self.primal_residual, self.dual_residual, self.gap)

    def __repr__(self) -> str:
        return (
            f"<QPSolution {self.status}: objective {self.objective:.7g}, gap {self.gap:.1e}, "
            f"residuals {self.primal_residual:.1e} and {self.dual_residual:.1e}; "
            f"{self.backend}, {self.timings.total:.3g} s>"
        )


def solve_qp(
    qp: QP,
    backend: str | Backend = "auto",
    *,
    tol: float = 1e-6,
    time_limit: float | None = None,
    max_iter: int | None = None,
    warm_start: Any = None,
    polish: bool = True,
    options: Mapping[str, Any] | None = None,
) -> QPSolution:
    """Solve any convex QP, and check the answer against its data.

    ``"auto"`` is Clarabel here, and ``warm_start`` is an earlier result or a vector ``x``. The
    other arguments, the errors and the warning are those of ``solve``. A ``P`` that is not
    semidefinite is an ``InputError``.

    >>> result = solve_qp(QP(P=[[2.0]], q=[-2.0], ub=[0.5]))
    >>> result.status.value, result.x, result.z, result.objective
    ('optimal', array([0.5]), array([1.]), -0.75)
    """
    settings = Options(
        get_backend(_GENERAL_BACKEND if backend == "auto" else backend),
        tol=tol,
        time_limit=time_limit,
        max_iter=max_iter,
        polish=polish,
        backend_options={} if options is None else options,
    )
    return _with_warning(run_qp(qp, settings, warm_start), tol)


def _with_warning(solution: QPSolution, tol: float) -> QPSolution:
    warn_unless_optimal(solution.status, solution.backend, solution.error, tol)
    return solution


def run_qp(qp: QP, options: Options, warm_start: Any = None) -> QPSolution:
    """``solve_qp`` on checked options, without warnings."""
    if not isinstance(qp, QP):
        raise InputError(
            f"solve_qp takes a QP, not {type(qp).__name__}; for a Problem use solve, or to_qp first"
        )
    runner, start = Runner(options), _starting_point(qp, warm_start)
    require_convex(qp)
    require_ordered_sides(qp)
    with np.errstate(all="ignore"):  # A diverged point may overflow; it then proves nothing.
        best = _best_of_attempts(qp, runner, start)
    return QPSolution(
        status_of(best.error, runner),
        *best.point,
        best.objective,
        best.primal,
        best.dual,
        best.gap,
        options.backend.name,
        qp.formulation,
        runner.claim,
        runner.budget.iterations,
        runner.timings(),
    )


def _best_of_attempts(qp: QP, runner: Runner, start: Iterate | None) -> Residuals:
    """Tighten and rescale until the residuals are small, or nothing is left to try."""
    scaled = first = ScaledQP.of(qp)
    tol, judge = runner.options.tol, Judge(qp, first.variables)
    found: list[Residuals] = []
    checked, fallback = False, start or _at(qp, np.zeros(len(qp.q)))
    attempts = backend_tolerances(runner, _MARGIN * tol)
    for backend_tol in attempts:
        warm = start is not None and runner.backend.capabilities.warm_start
        scaled_start = scaled.apply(start) if start is not None and warm else None
        answer = runner.call(PlainProgram(scaled.qp), backend_tol, scaled_start)
        if answer.iterate is not None:
            found.append(_improved(answer.iterate, scaled, judge, runner))
        best = min(found, key=_rank, default=None)
        solved = best is not None and best.error <= tol
        failed = not solved and (answer.stop != Stop.SOLVED or backend_tol == attempts[-1])
        doubted = failed or answer.stop in (Stop.INFEASIBLE, Stop.UNBOUNDED)
        # Far enough out, a contradiction or a slope is lost in rounding and passes for solved.
        far = best is not None and solved and np.abs(first.apply(best.point).x).max() > _FAR
        if not checked and (far or (doubted and not runner.budget.exhausted())):
            require_minimum(first.qp)
            checked = True
        if solved or runner.budget.exhausted():
            break
        if best is not None and answer.stop == Stop.SOLVED:
            scaled, start = scaled.around(found[-1]), found[-1].point
        else:
            scaled, start = first, None
    if not found and not runner.budget.exhausted() and runner.claim != Stop.LIMIT:
        raise BackendError(
            f"{runner.backend.name} gave no point and claimed '{runner.claim}', "
            "which the QP's data do not bear out; try another backend"
        )
    return min(found or [judge(fallback)], key=_rank)


def _improved(point: Iterate, scaled: ScaledQP, judge: Judge, runner: Runner) -> Residuals:
    """The best of a backend's point, its polished forms and their roundings."""
    tol, found = runner.options.tol, []
    polishing = runner.options.polish and not runner.budget.out_of_time()
    for candidate in chain([point], polished(scaled.qp, point) if polishing else ()):
        for variant in rounded(scaled.qp, candidate):
            found.append(judge(scaled.undo(variant)))
            if found[-1].error <= tol:
                break
        best = min(found, key=_rank)
        if (candidate is not point and best.error <= tol) or runner.budget.out_of_time():
            break
    return best


def _rank(residuals: Residuals) -> tuple[float, float, float]:
    return residuals.rank


def _starting_point(qp: QP, warm_start: Any) -> Iterate | None:
    if warm_start is None:
        return None
    if isinstance(warm_start, QPSolution):
        start = Iterate(warm_start.x, warm_start.y, warm_start.z)
    else:
        start = _at(qp, as_finite(warm_start, "warm_start"))
    if start.x.shape != qp.q.shape or start.y.shape != qp.l.shape:
        raise InputError(
            f"warm_start does not fit a QP of {len(qp.q):,} variables and {len(qp.l):,} rows"
        )
    return start


def _at(qp: QP, x: Floats) -> Iterate:
    return Iterate(x, np.zeros(len(qp.l)), np.zeros(len(qp.q)))
