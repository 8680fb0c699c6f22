"""Timed runs in this process, with imports and compilation kept off the clock."""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from svmqp.formulations.qp import QP
from svmqp.modelling.families import classification
from svmqp.modelling.problem import Problem
from svmqp.research.cores import LoadMeter
from svmqp.research.measuring import measure
from svmqp.research.planning import Run
from svmqp.research.rows import Row

_IMPORT_SECONDS = 1.0
_MOST_ATTEMPTS = 4


class Timer:
    """Makes runs. ``watch`` is told True when a solver starts to work, and False when it pauses."""

    def __init__(
        self, threads: int, warm_up: bool, watch: Callable[[bool], None] = lambda working: None
    ) -> None:
        self._threads, self._warm_up, self._watch = threads, warm_up, watch
        self._warmed: set[str] = set()
        self._depth, self._compiling = 0, 0.0

    def row(self, problem: Problem | QP, run: Run) -> Row:
        """A run's row, without its solution."""
        if self._warm_up and run.blank.solver not in self._warmed:
            self._warmed.add(run.blank.solver)
            tiny = classification([[0, 1], [1, 0], [2, 3], [3, 1]], [0, 0, 1, 1])
            self._attempt(tiny.to_qp() if isinstance(problem, QP) else tiny, run)
        if isinstance(problem, Problem):
            problem.structure.samples  # noqa: B018  # Only a problem's first run would pay for it.
        # Large problems reach code that a tiny one does not. A run that loads some is a warm-up.
        for _ in range(_MOST_ATTEMPTS if self._warm_up else 1):
            row, loading = self._attempt(problem, run)
            if loading <= 0.01 * row.total_time:
                break
        return row

    def _attempt(self, problem: Problem | QP, run: Run) -> tuple[Row, float]:
        """A row, and about how many of its seconds went into importing and compiling."""
        from numba.core import event

        listener = event.RecordingListener()
        listener.notify = self._on_compiler_lock
        self._compiling, modules, meter = 0.0, len(sys.modules), LoadMeter()
        self._watch(True)
        with event.install_listener("numba:compiler_lock", listener):
            row = measure(problem, run)
        self._watch(False)
        row = replace(row, solution=None, shared_cores=meter.left_less_than(self._threads))
        return row, self._compiling + _IMPORT_SECONDS * (len(sys.modules) > modules)

    def _on_compiler_lock(self, event: Any) -> None:
        """Numba holds this lock, which nests, both to compile and to load from its cache."""
        self._depth += 1 if event.is_start else -1
        if self._depth == int(event.is_start):
            self._compiling += time.perf_counter() * (-1 if event.is_start else 1)
            self._watch(not event.is_start)
