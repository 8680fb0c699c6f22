"""Wait for compiled code without giving up the time limit or Ctrl-C."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

_Result = TypeVar("_Result")
_WAKE_SECONDS = 0.1  # On Windows, Ctrl-C does not end a wait.


def wait_for(task: Callable[[], _Result], seconds: float) -> _Result:
    """What ``task`` returns, or ``TimeoutError``. It must release the interpreter lock.

    The task runs on a thread of its own, and runs on unless the caller has a way to cancel it.
    """
    deadline, pool = time.perf_counter() + seconds, ThreadPoolExecutor(1, "svmqp")
    future = pool.submit(task)
    pool.shutdown(wait=False)
    while not future.done() and (left := deadline - time.perf_counter()) > 0:
        wait([future], min(left, _WAKE_SECONDS))
    return future.result(timeout=0)
