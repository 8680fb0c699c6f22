"""Calls to one backend, counted against one solve's budget."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from svmqp.errors import BackendError, SvmqpError, TooLargeError
from svmqp.formulations.program import Iterate, Program
from svmqp.solving.backend import Answer, Observer, Settings, Stop
from svmqp.solving.budget import Budget, Stage
from svmqp.solving.history import Display, History
from svmqp.solving.options import Options

_SHORTEST_TIME_LIMIT = 1e-4  # Solvers take a limit of zero for none, or refuse it.
_DIVERGED = 1e60


@dataclass(frozen=True)
class Timings:
    """Wall-clock seconds.

    Attributes:
        build: Lowering, presolve, scaling and formulating.
        setup: The backend's preparations, where it reports them.
        solve: The rest of the backend's time.
        total: The whole call, which adds certificates, polishing and the working set.
    """

    build: float
    setup: float
    solve: float
    total: float


class Runner:
    """The only caller of the backend. It keeps the backend's last word and last error.

    Attributes:
        claim: Why the backend said that it stopped; None until it has been called.
        calls: How many QPs it has been given.
        refusal: The solver's own words for why it has not given a single point, if any.
    """

    def __init__(
        self, options: Options, budget: Budget | None = None, display: Display | None = None
    ) -> None:
        self.options, self.backend = options, options.backend
        self.budget = budget or Budget(options.time_limit, options.max_iter)
        self.history = History(self.budget, options.callback, display)
        self.calls, self.refusal, self._has_answered = 0, "", False
        self.claim: Stop | None = None
        self._last_error: Callable[[], float] = lambda: math.inf

    def call(
        self,
        program: Program,
        tol: float,
        start: Iterate | None = None,
        *,
        partial: bool = False,
        observe: Observer | None = None,
    ) -> Answer:
        """Give the backend one QP, with what is left of the limits."""
        budget, raised = self.budget, list[BaseException]()
        settings = Settings(
            tol,
            max(budget.time_left, _SHORTEST_TIME_LIMIT) if budget.is_timed else None,
            None if self.options.max_iter is None else max(int(budget.iterations_left), 1),
            start if self.backend.capabilities.warm_start else None,
            self.options.backend_options,
            partial,
            self.options.polish,
            None if observe is None else self._off_the_clock(observe, raised),
        )
        try:
            with budget.stage(Stage.SOLVE), np.errstate(all="ignore"):
                answer = self.backend.solve(program, settings)
        except SvmqpError:
            raise
        except MemoryError as error:
            raise TooLargeError(f"{self.backend.name} ran out of memory") from error
        except Exception as error:
            kind = type(error).__name__
            raise BackendError(f"{self.backend.name} failed with {kind}: {error}") from error
        if raised:
            raise raised[0]
        budget.move(answer.setup_time, Stage.SOLVE, Stage.SETUP)
        budget.count(int(answer.iterations))
        self.calls, self.claim, self._last_error = self.calls + 1, answer.stop, lambda: math.inf
        self._has_answered |= answer.iterate is not None
        self.refusal = "" if self._has_answered else answer.message
        return self._checked(answer, program)

    def _off_the_clock(self, observe: Observer, raised: list[BaseException]) -> Observer:
        """An error in the user's callback stops the solver, and is raised once it has returned."""

        def observer(iterate: Iterate, iterations: int) -> bool:
            try:
                with self.budget.stage(Stage.OBSERVE):
                    return observe(iterate, iterations)
            except BaseException as error:
                raised.append(error)
                return True

        return observer

    def _checked(self, answer: Answer, program: Program) -> Answer:
        if answer.iterate is None:
            return answer
        iterate = Iterate(*(np.array(part, dtype=np.float64) for part in answer.iterate))
        shapes = [part.shape for part in iterate]
        if shapes != (wanted := [program.q.shape, program.l.shape, program.q.shape]):
            raise BackendError(f"{self.backend.name} gave x, y, z of shapes {shapes}, not {wanted}")
        is_usable = np.abs(np.concatenate(iterate)).max() < _DIVERGED
        return replace(answer, iterate=iterate if is_usable else None)

    @contextmanager
    def on_part(self, tol: float) -> Iterator[None]:
        """Meanwhile the problem is a part of the user's, with its own ``tol`` and no records."""
        whole = self.options, self.history
        self.options = replace(self.options, tol=tol, callback=None)
        self.history = History(self.budget, None, None)
        try:
            yield
        finally:
            self.options, self.history = whole

    def rate_answer(self, error: Callable[[], float]) -> None:
        """Say how to find the last answer's error, which is worked out only if it is asked for."""
        self._last_error = error

    def backend_error(self) -> float:
        """The certified error of the last answer, on the QP that it answered; inf without one."""
        return self._last_error()

    def stopped_at_limit(self) -> bool:
        """Whether a limit of the user's, or of the solver's own, ended the solve."""
        return self.budget.exhausted() or self.claim == Stop.LIMIT

    def timings(self) -> Timings:
        """Where the time has gone so far."""
        seconds = self.budget.seconds()
        total = sum(seconds.values()) - seconds[Stage.OBSERVE]
        return Timings(seconds[Stage.BUILD], seconds[Stage.SETUP], seconds[Stage.SOLVE], total)
