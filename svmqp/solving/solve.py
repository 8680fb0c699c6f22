"""``solve``, the function that users call."""

import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

from svmqp.errors import AccuracyWarning
from svmqp.kernels.matrices import GramCache, Spread
from svmqp.modelling.problem import Problem
from svmqp.modelling.streamed import StreamedProblem
from svmqp.solving.backend import Backend
from svmqp.solving.history import Callback
from svmqp.solving.options import Options
from svmqp.solving.pipeline import run
from svmqp.solving.registry import get_backend
from svmqp.solving.solution import Solution, Status
from svmqp.solving.streaming import run_streamed

__all__ = ["run", "run_anywhere", "solve", "spreading_over", "warn_unless_optimal"]


def solve(
    problem: Problem,
    backend: str | Backend = "auto",
    formulation: str = "auto",
    *,
    tol: float = 1e-6,
    time_limit: float | None = None,
    max_iter: int | None = None,
    warm_start: Solution | None = None,
    polish: bool = True,
    working_set: bool | Literal["auto"] = "auto",
    verbose: bool = False,
    options: Mapping[str, Any] | None = None,
    callback: Callback | None = None,
    client: Any = None,
) -> Solution:
    """Solve a problem, and prove how good the answer is.

    Args:
        problem: A ready-made or hand-written problem.
        backend: A name from ``available_backends()``, a ``Backend``, or ``"auto"``.
        formulation: ``"dual"``, ``"primal"``, ``"slack"``, or ``"auto"`` for the cheapest.
        tol: The relative gap and constraint violation that count as optimal.
        time_limit: Seconds for the whole call.
        max_iter: The backend's own iterations, over all its solves.
        warm_start: A solution of a problem with the same rows, from any backend.
        polish: Whether to refine the backend's answer to exact zeros and full precision.
        working_set: Whether the backend gets a series of small QPs, and not the whole one.
        verbose: Whether to show the problem's size, live progress and a summary.
        options: Settings in the backend's own names.
        callback: Called with each record of ``history``. The solve stops if it returns true.
        client: A Dask client, whose workers then read Dask data and compute kernel products.

    Returns:
        The best model found. If it is not ``"optimal"``, an ``AccuracyWarning`` says so too.

    Raises:
        InputError: An argument is not valid.
        InfeasibleError: No model satisfies the constraints.
        UnboundedError: The objective has no minimum.
        TooLargeError: The QP would not fit in memory.
        BackendError: The backend is missing, or its solver raised an exception.
    """
    settings = Options(
        get_backend(backend),
        formulation,
        tol=tol,
        time_limit=time_limit,
        max_iter=max_iter,
        polish=polish,
        working_set=working_set,
        verbose=verbose,
        backend_options={} if options is None else options,
        callback=callback,
    )
    with spreading_over(client) as spread:
        solution = run_anywhere(problem, settings, warm_start, GramCache(spread=spread), client)
    return _with_warning(solution, tol)


def spreading_over(client: Any) -> AbstractContextManager[Spread | None]:
    """What spreads kernel products over a Dask client, if there is one."""
    if client is None:
        return nullcontext()
    from svmqp.cluster.products import spreading

    return spreading(client)


def run_anywhere(
    problem: Problem, options: Options, start: Solution | None, cache: GramCache, client: Any
) -> Solution:
    """``run``, also for a problem whose data stays in Dask."""
    if isinstance(problem, StreamedProblem):
        return run_streamed(problem, options, client)
    return run(problem, options, start, cache)


def warn_unless_optimal(status: Status, backend: str, error: float, tol: float) -> None:
    """Warn the caller of a public function that its answer is not proved."""
    if status != Status.OPTIMAL:
        cause = "stopped at a limit" if status == Status.LIMIT else "could get no closer"
        message = f"{backend} {cause}: the certified error is {error:.1e}, and tol is {tol:g}"
        warnings.warn(message, AccuracyWarning, stacklevel=4)


def _with_warning(solution: Solution, tol: float) -> Solution:
    warn_unless_optimal(solution.status, solution.backend, solution.certificate.error, tol)
    return solution
