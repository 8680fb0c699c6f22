"""``compare``: time backends over problems, formulations, tolerances and repeats."""

import numbers
import sys
import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any, Literal

from svmqp.errors import InputError
from svmqp.files.atomic import FilePath
from svmqp.formulations.qp import QP
from svmqp.modelling.problem import Problem
from svmqp.numerics.validation import as_count, as_number
from svmqp.research.comparison import Comparison
from svmqp.research.cores import SharedCoresWarning, Visit, overcrowded
from svmqp.research.environment import environment
from svmqp.research.isolation import Session
from svmqp.research.planning import Backends, Formulations, listed, plan
from svmqp.research.rows import Row
from svmqp.research.spreading import (
    LOST_WORKER,
    Finished,
    in_this_process,
    through_dask,
    through_joblib,
)
from svmqp.research.store import Store
from svmqp.research.timing import Method

DEFAULT_TIME_LIMIT = 600.0


def compare(
    problems: Mapping[Any, Problem | QP] | Iterable[Problem | QP] | Problem | QP,
    backends: Backends = None,
    formulations: Formulations = None,
    *,
    tol: float | Iterable[float] = 1e-6,
    repeats: int = 1,
    time_limit: float | None = None,
    max_iter: int | None = None,
    polish: bool = False,
    retry: bool = False,
    working_set: bool | Literal["auto"] = False,
    tune: bool = True,
    trace: bool = False,
    warm_up: bool = True,
    threads: int = 1,
    n_jobs: int | None = None,
    client: Any = None,
    isolate: bool = True,
    timeout: float | None = None,
    memory_limit: float | None = None,
    store: FilePath | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Run every backend on every problem, and judge each answer by its certificate.

    The defaults measure the solver itself: the whole QP, one attempt, no polishing.
    Each solver is ranked by its cheapest such run that is certified within ``tol``.

    Args:
        problems: Problems or general QPs, as a dict by name, a list, or just one.
        backends: Names, ``Backend`` objects or ``(backend, options)`` pairs, or a dict of those
            by label. By default cvxopt, CVXPY, OSQP, Clarabel and the native backend.
        formulations: By default all. Primal and slack are one QP, which runs once.
        tol: One tolerance or several.
        repeats: Timed runs of each combination.
        time_limit: Seconds for each run, 600 if not given. A failure counts as that long.
        max_iter: The backend's own iterations for each run.
        polish: Whether to refine each answer, as ``solve`` does.
        retry: Whether to ask again at tighter settings, as ``solve`` does.
        working_set: Whether backends get a series of small QPs, and not the whole one.
        tune: Whether to search for the loosest tolerance, in each solver's own measures, whose
            answer is certified. That takes about four runs. Without it, and with ``retry`` or
            ``working_set``, a solver is asked for what ``solve`` would ask.
        trace: Whether to follow each solver's error on its way to the tightest ``tol``, for
            ``traces()`` and ``plot_convergence()``.
        warm_up: Whether to keep first calls, imports and compilation off the clock.
        threads: The threads that one run may use.
        n_jobs: Runs at a time, as in joblib, whose ``parallel_config`` applies.
        client: A ``dask.distributed.Client`` whose workers make the runs.
        isolate: Whether runs are made in child processes, so that a solver which hangs, crashes
            or fills the memory costs only its row. Without it they run here, one at a time.
        timeout: Seconds after which a run is killed; by default 1.5 × ``time_limit`` + 5.
        memory_limit: Bytes at which a run is killed; by default, when little memory is left.
        store: A folder that keeps finished runs. Those with the same data, settings, versions
            and hardware are not made again, so that an interrupted comparison resumes.
        progress: Whether to show a progress bar; by default, in terminals and notebooks.

    >>> import svmqp as sq
    >>> pair = sq.classification([[1], [3]], [-1, 1])
    >>> sq.compare({"pair": pair}, ["osqp"], ["dual"], isolate=False).success_rate()
    {'osqp dual': 1.0}
    """
    named = _named(problems)
    time_limit = DEFAULT_TIME_LIMIT if time_limit is None else time_limit
    time_limit = as_number(time_limit, "time_limit", "(0, inf]")
    settings: dict[str, Any] = {"time_limit": time_limit, "max_iter": max_iter}
    settings |= {"polish": polish, "retry": retry, "working_set": working_set}
    tolerances = list(dict.fromkeys(as_number(x, "tol", "(0, 1)") for x in listed(tol, "tol")))
    runs = plan(named, backends, formulations, tolerances, as_count(repeats, "repeats"), **settings)
    _check_spreading(isolate, n_jobs, client, timeout, memory_limit)
    if trace:
        first = min(tolerances), 0
        runs = [replace(run, is_traced=(run.blank.tol, run.blank.repeat) == first) for run in runs]
    # Retries and working sets choose a tolerance for each of their many solves.
    is_tuned = bool(tune) and not retry and not working_set
    session = Session(
        Method(as_count(threads, "threads"), bool(warm_up), is_tuned),
        1.5 * time_limit + 5 if timeout is None else as_number(timeout, "timeout", "(0, inf]"),
        None if memory_limit is None else as_number(memory_limit, "memory_limit", "(0, inf]"),
    )
    settings |= asdict(session.method)
    settings |= {"timeout": session.timeout, "memory_limit": session.memory_limit}
    versions = environment({run.blank.backend: run.options.backend for run in runs})

    kept = None
    if store is not None:  # Adding a backend must not invalidate the runs of the others.
        kept = Store(store, named, runs, versions | settings | {"backends": None})
    rows = {} if kept is None else kept.load()
    left = {number: run for number, run in enumerate(runs) if number not in rows}
    if not isolate:
        finished = in_this_process(named, left, session)
    elif client is None:
        finished = through_joblib(named, left, session, n_jobs)
    else:
        finished = through_dask(named, left, session, client)
    if crowded := _collect(finished, rows, len(runs), kept, progress):
        message = (
            f"{crowded} of {len(runs)} runs shared cores with one another, so their times are too "
            "long; use fewer jobs, workers or threads. The column shared_cores marks them"
        )
        warnings.warn(message, SharedCoresWarning, stacklevel=2)
    return Comparison(tuple(rows[number] for number in range(len(runs))), settings, versions)


def _collect(
    finished: Finished, rows: dict[int, Row], total: int, kept: Store | None, progress: bool | None
) -> int:
    """Add rows as they come, and return how many of them crowded one another."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    def keep(number: int, row: Row) -> None:
        rows[number] = row
        if kept is not None and row.message != LOST_WORKER:
            kept.save(number, row)

    console = Console(stderr=True)
    if progress is None:
        progress = sys.stderr.isatty() or console.is_jupyter
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(
        *columns, console=console, disable=not progress, refresh_per_second=2, redirect_stdout=False
    )
    counter = bar.add_task("comparing", total=total, completed=len(rows))
    visits: dict[int, Visit] = {}
    try:
        with bar, closing(finished):
            for number, row, visit in finished:
                keep(number, row)
                visits |= {} if visit is None else {number: visit}
                bar.advance(counter)
    finally:
        for number in (crowded := overcrowded(visits)):
            keep(number, replace(rows[number], shared_cores=True))
    return len(crowded)


def _named(problems: Any) -> dict[str, Problem | QP]:
    if not isinstance(problems, Mapping):
        several = enumerate(listed(problems, "problems"), start=1)
        return {f"problem {number}": problem for number, problem in several}
    named = {str(name): problem for name, problem in listed(problems.items(), "problems")}
    if len(named) < len(problems):
        raise InputError("two problems have names that read the same")
    return named


def _check_spreading(
    isolate: bool, n_jobs: Any, client: Any, timeout: float | None, memory_limit: float | None
) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or not n_jobs):
        raise InputError(f"n_jobs must be a number of runs, or -1 for one a core, not {n_jobs!r}")
    if client is not None and not hasattr(client, "scheduler_info"):
        raise InputError(f"client must be a dask.distributed.Client, not {client!r}")
    if client is not None and n_jobs not in (None, 1):
        raise InputError("give n_jobs or client, not both")
    if not isolate and (timeout or memory_limit or client is not None or n_jobs not in (None, 1)):
        raise InputError("n_jobs, client, timeout and memory_limit need isolate=True")
