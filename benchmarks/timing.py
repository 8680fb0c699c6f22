"""Time one call in a process of its own, which a cap can end even inside compiled code."""

import multiprocessing
import os
import resource
import signal
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, cast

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
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["benchmarks.contenders", "sklearn.svm"])
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,))
        self.process.start()
        theirs.close()

    def time(self, prepare: Callable[[], Run], plan: Plan) -> Timing:
        """Time the run that ``prepare`` sets up in the worker."""
        time.sleep(min(_SETTLE, plan.budget))
        self._pipe.send((prepare, plan))
        try:
            timing: Timing = self._pipe.recv()
        except EOFError:
            self.process.join()
            if (code := self.process.exitcode) in (-signal.SIGALRM, -signal.SIGPROF):
                return Timing(plan.cap, capped=True)
            return Timing(0.0, failure=f"the process ended with code {code}")
        return timing

    def close(self) -> None:
        """End the process, and any command that it started."""
        with suppress(ProcessLookupError):
            os.killpg(cast(int, self.process.pid), signal.SIGKILL)
        self.process.kill()
        self.process.join()


def _serve(pipe: Connection) -> None:
    os.setpgrp()
    warnings.simplefilter("ignore")  # The judge decides what has converged.
    with suppress(EOFError, BrokenPipeError), redirect_stdout(sys.stderr):
        while True:
            prepare, plan = pipe.recv()
            try:
                timing = _best_of(prepare(), plan)
            except Exception as error:
                timing = Timing(0.0, failure=f"{type(error).__name__}: {error}")
            pipe.send(timing)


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
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Timing(min(times), run.read(result), peak * (1 if sys.platform == "darwin" else 1024))
