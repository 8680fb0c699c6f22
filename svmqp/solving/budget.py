"""One solve's clock and iteration count, and where its time went."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum


class Stage(StrEnum):
    """What a solve can be busy with. ``SETUP`` and ``SOLVE`` are the backend's."""

    BUILD = "building"
    SETUP = "setting up"
    SOLVE = "solving"
    MARGIN = "locating the margin"
    PASS = "passing over the blocks"
    SELECT = "selecting and updating rows"
    CERTIFY = "certifying"
    POLISH = "polishing"
    DIAGNOSE = "looking for a Farkas ray"
    OBSERVE = "judging iterates"


_NO_SECONDS = dict.fromkeys(Stage, 0.0)


class Budget:
    """What is left of a solve's limits.

    Attributes:
        iterations: The backend's own, so far.
        passes: Over the blocks of a problem that is screened, so far.
    """

    def __init__(self, time_limit: float | None = None, max_iter: int | None = None) -> None:
        self._time_limit, self._max_iter = time_limit or math.inf, max_iter or math.inf
        self._started = self._switched = time.perf_counter()
        self._stage, self._seconds = Stage.BUILD, _NO_SECONDS.copy()
        self.iterations, self._reserved, self._is_stopped = 0, 0.0, False
        self.passes = 0

    @property
    def elapsed(self) -> float:
        """Seconds since the solve began."""
        return time.perf_counter() - self._started

    @property
    def time_left(self) -> float:
        """Seconds until the time limit, less those that are reserved."""
        return 0.0 if self._is_stopped else self._time_limit - self.elapsed - self._reserved

    @property
    def iterations_left(self) -> float:
        """Infinite if there is no limit."""
        return self._max_iter - self.iterations

    @property
    def is_timed(self) -> bool:
        """Whether there is a time limit."""
        return self._time_limit < math.inf

    def out_of_time(self) -> bool:
        """Whether the time limit is reached, or the solve was stopped."""
        return self.time_left <= 0

    def exhausted(self) -> bool:
        """Whether any limit is reached."""
        return self.out_of_time() or self.iterations_left <= 0

    def count(self, iterations: int) -> None:
        """Add the iterations of one call."""
        self.iterations += iterations

    def reserve(self, seconds: float) -> None:
        """Set aside time for the last certificate, in place of any earlier estimate."""
        self._reserved = seconds

    def stop(self) -> None:
        """End the solve as a time limit would."""
        self._is_stopped = True

    @contextmanager
    def stage(self, stage: Stage) -> Iterator[None]:
        """Charge a block's time to a stage. Stages inside take their own, except from OBSERVE."""
        outer = self._switch(self._stage if self._stage == Stage.OBSERVE else stage)
        try:
            yield
        finally:
            self._switch(outer)

    @contextmanager
    def passing(self) -> Iterator[None]:
        """Count one pass over the blocks, and set aside as long again for the last."""
        began = self.elapsed
        with self.stage(Stage.PASS):
            yield
        self.passes += 1
        self.reserve(self.elapsed - began)

    def move(self, seconds: float, source: Stage, destination: Stage) -> None:
        """Charge time that has passed to another stage."""
        self._seconds[source] -= seconds
        self._seconds[destination] += seconds

    def seconds(self) -> Mapping[Stage, float]:
        """The time of each stage so far."""
        self._switch(self._stage)
        return self._seconds.copy()

    def _switch(self, stage: Stage) -> Stage:
        now, outer = time.perf_counter(), self._stage
        self._seconds[outer] += now - self._switched
        self._stage, self._switched = stage, now
        return outer
