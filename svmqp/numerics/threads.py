"""Run compiled loops on as many cores as the user allows."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any

_sharing = ContextVar("sharing", default=False)  # The cores are taken by an outer loop.


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().lib_controllers


def thread_count() -> int:
    """The tightest limit that BLAS, OpenMP or Numba is under.

    Environment variables, threadpoolctl and joblib all act through those.
    """
    limits = [library.num_threads for library in _libraries()]
    for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        if (value := os.environ.get(variable, "")).isdigit():
            limits.append(int(value))
    return min(filter(None, limits), default=0) or os.cpu_count() or 1


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # One pool for each process id, because a forked child inherits no threads.
    return ThreadPoolExecutor(thread_name_prefix="svmqp")


def run_in_slices(task: Callable[[int, int], None], count: int, step: int) -> None:
    """Call ``task(start, stop)`` on slices of ``step`` that cover ``range(count)``.

    The calling thread takes slices too, so Ctrl-C is seen between any two of them.
    """
    starts, nested = iter(range(0, count, step)), _sharing.get()
    helpers = 0 if nested or count <= step else min(thread_count(), -(-count // step)) - 1

    def work() -> None:
        token = _sharing.set(nested or helpers > 0)
        try:
            for start in starts:
                task(start, min(start + step, count))
        finally:
            _sharing.reset(token)

    futures = [_pool(os.getpid()).submit(work) for _ in range(helpers)]
    try:
        work()
    finally:
        for _ in starts:  # Leaves the helpers nothing to start after an interrupt.
            pass
        for future in futures:
            if not future.cancel():
                future.result()
