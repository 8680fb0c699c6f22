"""Notice when a timed run has had to share its cores."""

import heapq
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import psutil

_SHORTEST_MEASURABLE = 0.1  # The system counts processor time in hundredths of a second.


class SharedCoresWarning(UserWarning):
    """A comparison ran more at once than there were cores, so its times are too long."""


class Visit(NamedTuple):
    """When a run held a place on a machine, and how many runs fit there side by side."""

    machine: str
    places: int
    start: float
    end: float


def overcrowded(visits: Mapping[int, Visit]) -> set[int]:
    """The runs that at some moment were among more runs than their machine has places."""
    present: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
    crowded: set[int] = set()
    for number, visit in sorted(visits.items(), key=lambda item: item[1].start):
        here = present[visit.machine]
        while here and here[0][0] <= visit.start:
            heapq.heappop(here)
        heapq.heappush(here, (visit.end, number))
        if len(here) > visit.places:
            crowded.update(each for _, each in here)
    return crowded


class LoadMeter:
    """Watches what other processes take of the machine, from when it is made."""

    def __init__(self) -> None:
        self._began, self._others = time.perf_counter(), self._seconds_of_others()

    def left_less_than(self, threads: int) -> bool:
        """Whether they have left clearly fewer cores than that. Very short spans cannot tell."""
        span = time.perf_counter() - self._began
        if span < _SHORTEST_MEASURABLE:
            return False
        taken = (self._seconds_of_others() - self._others) / span
        return bool(psutil.cpu_count() - taken < threads - 0.25)

    @staticmethod
    def _seconds_of_others() -> float:
        whole = psutil.cpu_times()
        busy = whole.user + whole.system + getattr(whole, "nice", 0) + getattr(whole, "steal", 0)
        return float(busy - time.process_time())
