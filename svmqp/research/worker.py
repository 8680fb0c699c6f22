"""The process that makes isolated runs: it reads requests from stdin and answers on stdout."""

import faulthandler
import math
import os
import pickle
import sys
from dataclasses import replace
from typing import Any

from svmqp.research.timing import Timer

TIMED_OUT = 1
"""The exit code with which ``faulthandler`` ends a process."""


def serve(threads: int, warm_up: bool, timeout: float) -> None:
    """Answer each request with a row, until there are no more."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    silence = os.open(os.devnull, os.O_RDWR)
    os.dup2(silence, 0)
    os.dup2(2, 1)  # What a solver prints must not mix with the answers.

    def watch(working: bool) -> None:
        # This watchdog needs no interpreter lock, and it acts even if the parent has died.
        faulthandler.cancel_dump_traceback_later()
        if working and timeout < math.inf:
            faulthandler.dump_traceback_later(timeout, exit=True, file=silence)

    timer = Timer(threads, warm_up, watch)
    held: Any = None
    problem: Any = None
    while requests.peek(1):
        packed_problem, packed_run, blank = pickle.load(requests)
        if packed_problem is not None:
            held, problem = packed_problem, None
        try:
            problem, run = problem or pickle.loads(held), pickle.loads(packed_run)
        except Exception as error:
            cause = f"it cannot be loaded in a new process ({error!r}); try isolate=False"
            row = replace(blank, message=cause)
        else:
            row = timer.row(problem, run)
        sys.stdout.flush()
        pickle.dump(row, answers)
        answers.flush()
