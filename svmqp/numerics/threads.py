"""Run compiled loops on as many cores as the user allows."""

import os
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextvars import ContextVar
from functools import cache
from threading import Event, Lock
from typing import Any

_abandoned = ContextVar[Event | None]("abandoned", default=None)
"""Within a loop that has taken the cores: the event that is set if its caller has given up."""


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


class _OneBlasThread:
    """A context in which BLAS wakes no threads. Any number of threads may be inside it.

    BLAS's threads spin at barriers, so on busy cores every small call waits for the scheduler.
    """

    def __init__(self) -> None:
        self._lock, self._inside = Lock(), 0
        self._before: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._before = [
                    (at, at.num_threads) for at in _libraries() if at.user_api == "blas"
                ]
                for library, _ in self._before:
                    library.set_num_threads(1)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            for library, count in () if self._inside else self._before:
                library.set_num_threads(count)


one_blas_thread = _OneBlasThread()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # One pool for each process id, because a forked child inherits no threads.
    return ThreadPoolExecutor(thread_name_prefix="svmqp")


def run_in_slices(task: Callable[[int, int], None], count: int, step: int) -> None:
    """Call ``task(start, stop)`` on slices of ``step`` that cover ``range(count)``.

    The calling thread takes slices too, so Ctrl-C is seen between any two of them.
    """
    starts, outer = iter(range(0, count, step)), _abandoned.get()
    helpers = 0 if outer or count <= step else min(thread_count(), -(-count // step)) - 1
    abandoned = Event() if helpers else outer

    def work() -> None:
        token = _abandoned.set(abandoned)
        try:
            for start in starts:
                stop_if_abandoned()
                task(start, min(start + step, count))
        finally:
            _abandoned.reset(token)

    futures = [_pool(os.getpid()).submit(work) for _ in range(helpers)]
    try:
        work()
        for future in futures:
            if not future.cancel():
                future.result()
    except BaseException:
        if helpers and abandoned:
            abandoned.set()
            wait([future for future in futures if not future.cancel()])
        raise


def stop_if_abandoned() -> None:
    """End a long task on a helper thread, which never sees Ctrl-C, once its caller has given up."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError
