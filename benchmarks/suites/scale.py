"""Fits past one process: streamed linear models, very tall ones, and kernels on a cluster."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import svmqp as sq
from benchmarks.harness import Bench
from benchmarks.tables import duration, markdown
from benchmarks.timing import Worker, peak_bytes
from svmqp.solving.options import Options
from svmqp.solving.pipeline import run as solve
from svmqp.solving.plan import Plan
from svmqp.solving.registry import get_backend

_BLOCK_ROWS = 100_000
_QUICK_DIVISOR = 25
_NOTES = {
    "streamed": "Two one-thread workers generate each block anew in every pass. The targets are 6 "
    "passes, 2 GB a process, and a time in proportion to the rows.",
    "in memory": "From arrays to a model, against the same band without its passes over blocks.",
    "kernel": "The driver and each worker have one thread. The target is 1.6×.",
}

Row = dict[str, str]


def run(bench: Bench) -> Iterator[str]:
    """A table for each kind of case. Each case runs in a new process."""
    cases: list[tuple[str, Callable[[int, int], Row], list[tuple[int, int]]]] = [
        ("streamed", _streamed, [(5_000_000, 50), (50_000_000, 50)]),
        ("in memory", _in_memory, [(4_000_000, 30), (2_000_000, 100)]),
        ("kernel", _kernel, [(200_000, 20)]),
    ]
    for kind, measure, shapes in cases:
        results = []
        if kind != "in memory" and not find_spec("distributed"):
            continue
        for rows, features in shapes[: 1 if bench.data.quick else None]:
            rows //= _QUICK_DIVISOR if bench.data.quick else 1
            if re.search(bench.only, case := f"{kind}, {rows:,} × {features}"):
                with closing(Worker()) as worker:
                    results.append({"case": case, **worker.child.call(measure, rows, features)})
        if results:
            grid = markdown(list(results[0]), (list(row.values()) for row in results))
            yield f"### Scale: {kind}\n\n{_NOTES[kind]}\n\n{grid}\n"


def _block(rows: int, features: int, number: int) -> tuple[Any, Any]:
    """Uniform features, and labels of which about a seventh are on the wrong side."""
    random = np.random.default_rng(number)
    X = random.uniform(-(3**0.5), 3**0.5, (rows, features))
    w = np.random.default_rng(0).normal(size=features)
    return X, np.sign(X @ w / np.linalg.norm(w) + 0.5 * random.normal(size=rows))


@contextmanager
def _cluster(workers: int) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": "ERROR"}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _timed(client: Any, call: Callable[[], sq.Solution]) -> tuple[sq.Solution, list[float]]:
    """A solution with its wall time, the driver's CPU seconds, and all the workers'."""

    def clocks() -> Any:
        workers = sum(client.run(time.process_time).values()) if client else 0.0
        return np.array([time.perf_counter(), time.process_time(), workers])

    began, solution = clocks(), call()
    return solution, (clocks() - began).tolist()


def _streamed(rows: int, features: int) -> Row:
    import dask
    import dask.array as da

    size = min(_BLOCK_ROWS, rows // 8)
    blocks = [dask.delayed(_block)(size, features, number + 1) for number in range(rows // size)]
    X = da.concatenate([da.from_delayed(block[0], (size, features), float) for block in blocks])
    y = da.concatenate([da.from_delayed(block[1], (size,), float) for block in blocks])
    with _cluster(2) as client:
        sq.solve(sq.classification(X[: 2 * size], y[: 2 * size]))  # The workers import svmqp.
        solution, (wall, *cpu) = _timed(client, lambda: sq.solve(sq.classification(X, y)))
        worker = max(client.run(peak_bytes).values())
    return {
        "status": f"{solution.status} ({solution.gap:.0e})",
        "passes": str(solution.history[-1].passes),
        "time": duration(wall),
        "CPU time": duration(sum(cpu)),
        "driver": f"{peak_bytes() / 1e9:.2f} GB",
        "largest worker": f"{worker / 1e9:.2f} GB",
    }


def _in_memory(rows: int, features: int) -> Row:
    X, y = _block(rows, features, 1)
    options = Options(get_backend("auto"))
    plan = sq.solve(sq.classification(X, y)).plan
    assert plan is not None

    def fit(forced: Plan | None) -> sq.Solution:
        return solve(sq.classification(X, y), options, plan=forced)

    row, times = {}, []
    for name, forced in (("chosen", None), ("all rows at once", replace(plan, screened=0))):
        call = partial(fit, forced)
        solution, (wall, cpu, _) = min((_timed(None, call) for _ in range(2)), key=lambda t: t[1])
        row[name] = f"{duration(wall)} ({duration(cpu)} CPU), {solution.status}"
        times.append(wall)
    return row | {"passes": str(plan.passes), "ratio": f"{times[1] / times[0]:.2f}×"}


def _kernel(rows: int, features: int) -> Row:
    from threadpoolctl import threadpool_limits

    X, y = _block(rows, features, 1)
    kernel, row, times = sq.RBF(1 / features), {}, []
    for workers in (1, 2):
        with _cluster(workers) as client, threadpool_limits(1):
            sq.solve(sq.classification(X[:3000], y[:3000], kernel=kernel), client=client)
            call = partial(sq.solve, sq.classification(X, y, kernel=kernel), client=client)
            solution, (wall, driver, cpu) = _timed(client, call)
        row[f"{workers} worker{'s' * (workers > 1)}"] = (
            f"{duration(wall)} (CPU: driver {duration(driver)}, workers {duration(cpu)}), "
            f"{solution.status}, {len(solution.history)} rounds"
        )
        times.append(wall)
    return row | {"ratio": f"{times[0] / times[1]:.2f}×"}
