"""Hand runs to joblib or Dask, or make them here. Each way yields rows as they finish."""

from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import threadpool_limits

from svmqp.formulations.qp import QP
from svmqp.modelling.problem import Problem
from svmqp.research.cores import Visit
from svmqp.research.environment import machine
from svmqp.research.isolation import Job, Session, close_session, packed, places, run_isolated
from svmqp.research.planning import Run
from svmqp.research.rows import Row
from svmqp.research.timing import Timer

Problems: TypeAlias = Mapping[str, Problem | QP]
Finished: TypeAlias = Generator[tuple[int, Row, Visit | None], None, None]

LOST_WORKER = "its Dask worker died each time that it was tried"


def in_this_process(problems: Problems, runs: Mapping[int, Run], session: Session) -> Finished:
    """One run after another, with no protection."""
    timer = Timer(session.method)
    with threadpool_limits(session.method.threads):
        for number, run in runs.items():
            row = timer.row(problems[run.blank.problem], run)
            yield number, replace(row, machine=machine()), None


def through_joblib(
    problems: Problems, runs: Mapping[int, Run], session: Session, n_jobs: int | None
) -> Finished:
    """Threads suffice, since each only waits for a child. ``parallel_config`` may choose others."""
    data, jobs = _packed(problems, runs)
    if n_jobs is not None and n_jobs < 0:  # One for each place, where joblib counts cores.
        n_jobs = max(places(session.method.threads) + 1 + n_jobs, 1)
    # The multiprocessing backend would hold back every row until the last.
    streams = get_active_backend(prefer="threads")[0].supports_return_generator
    wish = {"prefer": "threads"} if streams else {"backend": "threading"}
    parallel = Parallel(n_jobs, return_as="generator_unordered", batch_size=1, **wish)
    try:
        yield from parallel(
            delayed(_numbered)(number, session, data[job.blank.problem], job)
            for number, job in jobs.items()
        )
    finally:
        close_session(session)


def through_dask(
    problems: Problems, runs: Mapping[int, Run], session: Session, client: Any
) -> Finished:
    """Dask moves the runs of a worker that dies to the others."""
    from distributed import KilledWorker, as_completed

    data, jobs = _packed(problems, runs)
    # Unlike scattered data, a task's result can be made again when its worker is lost.
    shared = {name: client.submit(bytes, each, pure=False) for name, each in data.items()}
    numbers = {
        client.submit(
            _numbered, number, session, shared[job.blank.problem], job, pure=False
        ): number
        for number, job in jobs.items()
    }
    try:
        for future in as_completed(numbers):
            try:
                yield future.result()
            except KilledWorker:
                blank = jobs[numbers[future]].blank
                yield numbers[future], replace(blank, status="crashed", message=LOST_WORKER), None
    finally:
        client.cancel([*numbers, *shared.values()])
        client.run(close_session, session, on_error="ignore")


def _numbered(number: int, session: Session, problem: bytes, job: Job) -> tuple[int, Row, Visit]:
    return number, *run_isolated(session, problem, job)


def _packed(problems: Problems, runs: Mapping[int, Run]) -> tuple[dict[str, bytes], dict[int, Job]]:
    data = {
        name: packed(problems[name], f"the problem {name!r}", _kernels(problems[name]))
        for name in dict.fromkeys(run.blank.problem for run in runs.values())
    }
    jobs = {
        number: Job(
            packed(run, f"the backend {run.blank.backend!r}", [run.options.backend]), run.blank
        )
        for number, run in runs.items()
    }
    return data, jobs


def _kernels(problem: Problem | QP) -> list[Any]:
    kernels = [f.kernel for f in problem.functions] if isinstance(problem, Problem) else []
    return [getattr(kernel, "function", kernel) for kernel in kernels]
