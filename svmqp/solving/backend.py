"""What a backend is: it declares what it can do, translates settings and returns raw vectors."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from importlib import metadata
from typing import Any

from svmqp.errors import InputError
from svmqp.formulations.program import Iterate, Program
from svmqp.formulations.stack import DualStack, StackLimits
from svmqp.solving.costs import SPARSE_SLOWNESS, interior_point_seconds
from svmqp.solving.shape import Shape

Observer = Callable[[Iterate, int], bool]


class Stop(StrEnum):
    """Why a solver says that it stopped. The certificate, not this, decides a solution's status."""

    SOLVED = "solved"
    LIMIT = "limit"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    STALLED = "stalled"


@dataclass(frozen=True)
class Capabilities:
    """What a backend can do.

    Attributes:
        time_limit: It can stop on time. If not, a time limit acts only between its solves.
        max_iter: It can stop after a number of iterations.
        warm_start: It can use a starting point.
        first_order: High accuracy costs it much more than low, so it is worth polishing early.
        working_rows: How many new rows a working set should bring it at a time.
        tol_ratio: The ``Settings.tol`` that usually gives a certified gap of 1.
        threads: It gains from being called by several threads at once.
        stacks: It has ``solve_stack``.
    """

    time_limit: bool = False
    max_iter: bool = True
    warm_start: bool = False
    first_order: bool = False
    working_rows: int = 200
    tol_ratio: float = 0.01
    threads: bool = False
    stacks: bool = False


@dataclass(frozen=True)
class Settings:
    """What a backend is asked for, on a QP whose numbers are near 1.

    Attributes:
        tol: The accuracy to aim for, in the solver's own measures.
        time_limit: Seconds, or None.
        max_iter: Iterations, or None for the backend's default.
        start: A starting point, given only to backends that declare ``warm_start``.
        options: The user's options, in the solver's own names. They override everything else.
        partial: The QP is a working set that will be revisited, so progress is enough.
        polish: False if the user wants the method's own answer, without any polishing step.
        observe: None, or a function to call with each iterate and the iterations so far. It is
            not timed, and returns True if the solver should stop.
    """

    tol: float = 1e-8
    time_limit: float | None = None
    max_iter: int | None = None
    start: Iterate | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    partial: bool = False
    polish: bool = True
    observe: Observer | None = None


class Limits:
    """Tells an iterative method when its settings want it to stop. The clock starts here."""

    def __init__(self, settings: Settings, max_iter: float = math.inf) -> None:
        self._deadline = time.perf_counter() + (settings.time_limit or math.inf)
        self._observe, self.max_iter = settings.observe, settings.max_iter or max_iter

    def reached(self, iterations: int, iterate: Callable[[], Iterate]) -> bool:
        """Whether to stop after so many iterations. ``iterate`` is called only for an observer."""
        if not iterations:
            return False
        if self._observe is not None and self._observe(iterate(), iterations):
            return True
        return iterations >= self.max_iter or time.perf_counter() > self._deadline


@dataclass(frozen=True)
class Answer:
    """What a backend returns.

    Attributes:
        iterate: Its last point, or None if it has none.
        setup_time: The seconds that it spent before iterating, if it can tell.
        on_bounds: The point is feasible, and multipliers that belong on a bound are exactly there.
        message: The solver's own words for why it has no point.
    """

    stop: Stop
    iterate: Iterate | None = None
    iterations: int = 0
    setup_time: float = 0.0
    on_bounds: bool = False
    message: str = ""


class Backend(ABC):
    """A QP solver. Subclass it, then pass an instance to ``solve`` or register an entry point.

    A backend must not print, change global settings or modify the program.
    """

    name: str
    capabilities: Capabilities = Capabilities()
    package: str | None = None
    """The distribution that holds the solver, for its version."""

    @abstractmethod
    def solve(self, program: Program, settings: Settings) -> Answer:
        """Solve one QP."""

    def solve_stack(self, stack: DualStack, members: range, limits: StackLimits) -> None:
        """Fill in the answers of some members. Other threads may be at work on other members."""
        raise NotImplementedError(f"{self.name} declares stacks, but has no solve_stack")

    def option_names(self) -> Collection[str] | None:
        """The keys that ``options`` may have, or None if the backend checks them itself."""
        return ()

    def version(self) -> str:
        """The solver's version."""
        return metadata.version(self.package) if self.package else "unknown"

    def variants(self) -> Collection[str]:
        """The names that may follow this backend's and a colon, as in ``"qpsolvers:daqp"``."""
        return ()

    def variant(self, name: str) -> "Backend":
        """The backend for a name after the colon."""
        raise InputError(f"the backend {self.name!r} takes nothing after a colon, not {name!r}")

    def seconds(self, shape: Shape, formulation: str) -> float:
        """Roughly how long a QP of this shape takes, from which the ``"auto"`` choices follow."""
        return interior_point_seconds(shape, formulation, SPARSE_SLOWNESS)
