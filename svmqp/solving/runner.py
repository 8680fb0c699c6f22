"""Calls to one backend, counted against one solve's limits."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from svmqp.errors import BackendError, SvmqpError, TooLargeError
from svmqp.formulations import formulate
from svmqp.formulations.program import Iterate, Program
from svmqp.numerics.arrays import Floats
from svmqp.rows.form import Point, RowForm
from svmqp.rows.scaling import Scaled
from svmqp.rows.units import Units
from svmqp.solving.backend import Answer, Settings, Stop
from svmqp.solving.options import Options


@dataclass(frozen=True)
class Timings:
    """Wall-clock seconds.

    Attributes:
        build: Lowering, scaling and formulating.
        setup: The backend's preparations, where it reports them.
        solve: The rest of the backend's time.
        total: The whole call, which adds certificates, polishing and the working set.
    """

    build: float
    setup: float
    solve: float
    total: float


class Runner:
    """Runs the backend, and keeps the clock, the iteration count and its last word."""

    def __init__(self, options: Options) -> None:
        self.options, self.backend = options, options.backend
        self.iterations, self.calls, self.claim, self.formulation = 0, 0, Stop.LIMIT, ""
        self.report: Callable[[float, Point], None] = lambda gap, point: None
        self._started = time.perf_counter()
        self.build_time = self.reserved = self._setup = self._solve = 0.0

    @property
    def elapsed(self) -> float:
        """Seconds since the solve began."""
        return time.perf_counter() - self._started

    def timings(self) -> Timings:
        """Where the time has gone so far."""
        return Timings(self.build_time, self._setup, self._solve, self.elapsed)

    @property
    def time_left(self) -> float:
        """Seconds until the time limit, less those that are ``reserved`` for later work."""
        return (self.options.time_limit or math.inf) - self.elapsed - self.reserved

    def out_of_time(self) -> bool:
        """Whether the time limit is reached."""
        return self.time_left <= 0

    def exhausted(self) -> bool:
        """Whether either limit is reached."""
        return self.out_of_time() or self.iterations >= (self.options.max_iter or math.inf)

    def formulation_for(self, form: RowForm) -> str:
        """The formulation that the user chose, or the backend's choice."""
        chosen = self.options.formulation
        return self.backend.cheapest_formulation(form) if chosen == "auto" else chosen

    def run(
        self,
        form: RowForm,
        units: Units,
        multiplier: float,
        tol: float,
        start: Point | None,
        *,
        partial: bool = False,
    ) -> tuple[Point | None, Answer]:
        """Scale, formulate and solve once, expecting multipliers of about ``multiplier``."""
        began = time.perf_counter()
        name = self.formulation_for(form)
        if self.options.retry and 1e7 * multiplier < units.slope < math.inf:
            # A bound so far away ruins a solver's accuracy. If the nearer one turns out to bind,
            # the certificate fails and the next attempt expects larger multipliers.
            ends = {"lower": form.lower, "upper": form.upper}
            form = form.changed(
                **{key: _nearer(end, 1e4 * multiplier) for key, end in ends.items()}
            )
        scaled = Scaled(form, units, multiplier, for_dual=name == "dual")
        program = formulate(scaled.form, name)
        first = None
        if start is not None and self.backend.capabilities.warm_start:
            first = program.embed(scaled.apply(start))
        self.build_time += time.perf_counter() - began
        answer = self.call(program, tol, first, partial=partial)
        if answer.iterate is None:
            return None, answer
        return scaled.undo(program.recover(answer.iterate)), answer

    def call(
        self, program: Program, tol: float, start: Iterate | None = None, *, partial: bool = False
    ) -> Answer:
        """Give the backend one QP, with what is left of the limits."""
        options, seconds, iterations = self.options, None, None
        if self.time_left < math.inf:
            seconds = max(self.time_left, 1e-4)
        if options.max_iter is not None:
            iterations = max(int(options.max_iter) - self.iterations, 1)
        settings = Settings(tol, seconds, iterations, start, options.backend_options, partial)
        began = time.perf_counter()
        try:
            with np.errstate(all="ignore"):
                answer = self.backend.solve(program, settings)
        except SvmqpError:
            raise
        except MemoryError as error:
            raise TooLargeError(f"{self.backend.name} ran out of memory") from error
        except Exception as error:
            kind = type(error).__name__
            raise BackendError(f"{self.backend.name} failed with {kind}: {error}") from error
        self._setup += answer.setup_time
        self._solve += time.perf_counter() - began - answer.setup_time
        self.iterations += int(answer.iterations)
        self.calls, self.claim, self.formulation = self.calls + 1, answer.stop, program.name
        return self._checked(answer, program)

    def _checked(self, answer: Answer, program: Program) -> Answer:
        if answer.iterate is None:
            return answer
        iterate = Iterate(*(np.array(part, dtype=np.float64) for part in answer.iterate))
        shapes = [part.shape for part in iterate]
        if shapes != (wanted := [program.q.shape, program.l.shape, program.q.shape]):
            raise BackendError(f"{self.backend.name} gave x, y, z of shapes {shapes}, not {wanted}")
        usable = np.abs(np.concatenate(iterate)).max() < 1e60
        return replace(answer, iterate=iterate if usable else None)


def _nearer(bounds: Floats, reach: float) -> Floats:
    return np.where(np.isinf(bounds), bounds, bounds.clip(-reach, reach))
