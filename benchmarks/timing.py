"""Time one call in a process of its own, which a cap can end even inside compiled code."""

import resource
import signal
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from svmqp.research.child import Child, ChildEnded, import_path

_WARM_UP_CAP = 120.0
_SETTLE = 0.1
"""Seconds for the last library's idle threads to stop spinning."""


class Run(NamedTuple):
    """A call to time, and an untimed reading of what it returns."""

    call: Callable[[], Any]
    read: Callable[[Any], Any] = lambda result: None


@dataclass(frozen=True)
class Plan:
    """How to time: the best of ``calls`` calls, or more within ``budget``, each under ``cap``."""

    cap: float
    budget: float
    calls: int = 1
    warm_up: bool = False
    cpu_time: bool = False


@dataclass(frozen=True)
class Timing:
    """The best time, and the process's peak memory. A capped run has the cap as its time."""

    seconds: float
    answer: Any = None
    peak_bytes: int = 0
    capped: bool = False
    failure: str | None = None


class Worker:
    """A process that keeps one library warm, and apart from the others' threads and memory."""

    def __init__(self) -> None:
        self.child = Child(import_path())

    def time(self, prepare: Callable[[], Run], plan: Plan) -> Timing:
        """Time the run that ``prepare`` sets up in the worker."""
        time.sleep(min(_SETTLE, plan.budget))
        try:
            return self.child.call(_timing, prepare, plan)
        except ChildEnded as ended:
            if ended.code in (-signal.SIGALRM, -signal.SIGPROF):
                return Timing(plan.cap, capped=True)
            return Timing(0.0, failure=str(ended))

    def close(self) -> None:
        """End the process, and any command that it started."""
        self.child.close()


def _timing(prepare: Callable[[], Run], plan: Plan) -> Timing:
    warnings.simplefilter("ignore")  # The judge decides what has converged.
    try:
        return _best_of(prepare(), plan)
    except Exception as error:
        return Timing(0.0, failure=f"{type(error).__name__}: {error}")


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, getrusage would count the peak of the process that started this one.
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def _cpu_seconds() -> float:
    # While a CPU timer is set, Linux moves time.process_time only once a tick.
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


def _best_of(run: Run, plan: Plan) -> Timing:
    clock = _cpu_seconds if plan.cpu_time else time.perf_counter
    timer = signal.ITIMER_PROF if plan.cpu_time else signal.ITIMER_REAL

    def timed(cap: float) -> tuple[float, Any]:
        signal.setitimer(timer, cap)  # Its signal has no handler, and so ends the process.
        try:
            start = clock()
            result = run.call()
            return clock() - start, result
        finally:
            signal.setitimer(timer, 0)

    if plan.warm_up:
        timed(plan.cap + _WARM_UP_CAP)
    seconds, result = timed(plan.cap)
    times = [seconds]
    while len(times) < plan.calls or sum(times) < (
        plan.budget if len(times) < 5 else plan.budget / 20
    ):
        times.append(timed(plan.cap + _WARM_UP_CAP)[0])
    peak = peak_bytes()
    return Timing(min(times), run.read(result), peak)
