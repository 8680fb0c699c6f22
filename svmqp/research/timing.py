"""Timed runs in this process, with imports and compilation kept off the clock."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from svmqp.formulations.qp import QP
from svmqp.general.attempts import Form
from svmqp.modelling.families import classification
from svmqp.modelling.problem import Problem
from svmqp.research.cores import LoadMeter
from svmqp.research.measuring import Ask, measure
from svmqp.research.planning import Run
from svmqp.research.ranking import cheapest_certified
from svmqp.research.rows import Row
from svmqp.research.tracing import trace

_IMPORT_SECONDS = 1.0
_MOST_ATTEMPTS = 4


@dataclass(frozen=True)
class Method:
    """How the runs of a comparison are made. The fields are those of ``compare``."""

    threads: int
    warm_up: bool
    tune: bool


class Timer:
    """Makes runs. ``watch`` is told True when a solver starts to work, and False when it pauses."""

    def __init__(
        self, method: Method, watch: Callable[[bool], None] = lambda working: None
    ) -> None:
        self._method, self._watch = method, watch
        self._warmed: set[str] = set()
        self._tuned: dict[tuple[str, str, float], Ask] = {}
        self._depth, self._compiling = 0, 0.0

    def row(self, problem: Problem | QP, run: Run) -> Row:
        """A run's row, without its solution."""
        if self._method.warm_up and run.blank.solver not in self._warmed:
            self._warmed.add(run.blank.solver)
            tiny = classification([[0, 1], [1, 0], [2, 3], [3, 1]], [0, 0, 1, 1])
            self._attempt(tiny.to_qp() if isinstance(problem, QP) else tiny, run, Ask())
        if isinstance(problem, Problem):
            problem.structure.samples  # noqa: B018  # Only a problem's first run would pay for it.
        key = run.blank.problem, run.blank.solver, run.blank.tol
        if key in self._tuned or not self._method.tune:  # Repeats need no second search.
            row = self._warm(problem, run, ask := self._tuned.get(key, Ask()))
        else:
            row, ask = self._cheapest(problem, run)
            self._tuned[key] = ask
        if run.is_traced:
            row = replace(row, trace=trace(partial(self._warm, problem), run, ask, row))
        return replace(row, solution=None)

    def _cheapest(self, problem: Problem | QP, run: Run) -> tuple[Row, Ask]:
        """The cheapest certified run. A general QP that fails scaled is tried as it was given."""

        def attempt(form: Form, solver_tol: float) -> Row:
            return replace(self._warm(problem, run, Ask(solver_tol, form)), solution=None)

        found = []
        for form in (Form.SCALED, Form.AS_GIVEN) if isinstance(problem, QP) else (Form.SCALED,):
            row = cheapest_certified(partial(attempt, form), run.blank.tol)
            found.append((row, Ask(None if row.claim is None else row.solver_tol, form)))
            if row.status in ("optimal", "infeasible", "unbounded"):
                return found[-1]
        return min(found, key=lambda each: each[0].error)

    def _warm(self, problem: Problem | QP, run: Run, ask: Ask) -> Row:
        # Large problems reach code that a tiny one does not. A run that loads some is a warm-up.
        for _ in range(_MOST_ATTEMPTS if self._method.warm_up else 1):
            row, loading = self._attempt(problem, run, ask)
            if loading <= 0.01 * row.total_time:
                break
        return row

    def _attempt(self, problem: Problem | QP, run: Run, ask: Ask) -> tuple[Row, float]:
        """A row, and about how many of its seconds went into importing and compiling."""
        from numba.core import event

        listener = event.RecordingListener()
        listener.notify = self._on_compiler_lock
        self._compiling, modules, meter = 0.0, len(sys.modules), LoadMeter()
        self._watch(True)
        with event.install_listener("numba:compiler_lock", listener):
            row = measure(problem, run, ask)
        self._watch(False)
        row = replace(row, shared_cores=meter.left_less_than(self._method.threads))
        return row, self._compiling + _IMPORT_SECONDS * (len(sys.modules) > modules)

    def _on_compiler_lock(self, event: Any) -> None:
        """Numba holds this lock, which nests, both to compile and to load from its cache."""
        self._depth += 1 if event.is_start else -1
        if self._depth == int(event.is_start):
            self._compiling += time.perf_counter() * (-1 if event.is_start else 1)
            self._watch(not event.is_start)
