"""What a child process does with each isolated run."""

import faulthandler
import math
import os
import pickle
from dataclasses import replace
from functools import cache
from typing import Any

from svmqp.research.rows import Row
from svmqp.research.timing import Method, Timer

TIMED_OUT = 1
"""The exit code with which ``faulthandler`` ends a process."""


class _Worker:
    def __init__(self, method: Method, timeout: float) -> None:
        self._timeout, self._silence = timeout, os.open(os.devnull, os.O_WRONLY)
        self._timer = Timer(method, self._watch)
        self._packed = b""
        self._problem: Any = None

    def row(self, packed_problem: bytes | None, packed_run: bytes, blank: Row) -> Row:
        if packed_problem is not None:
            self._packed, self._problem = packed_problem, None
        try:
            self._problem = self._problem or pickle.loads(self._packed)
            run = pickle.loads(packed_run)
        except Exception as error:
            cause = f"it cannot be loaded in a new process ({error!r}); try isolate=False"
            return replace(blank, message=cause)
        return self._timer.row(self._problem, run)

    def _watch(self, working: bool) -> None:
        # This watchdog needs no interpreter lock, and it acts even if the parent has died.
        faulthandler.cancel_dump_traceback_later()
        if working and self._timeout < math.inf:
            faulthandler.dump_traceback_later(self._timeout, exit=True, file=self._silence)


_worker = cache(_Worker)


def make_run(method: Method, timeout: float, problem: bytes | None, run: bytes, blank: Row) -> Row:
    """The row of a pickled run on a pickled problem, or on the last one if that is None."""
    return _worker(method, timeout).row(problem, run, blank)
