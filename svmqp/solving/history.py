"""How a solve converged: a record for each certificate, round or observed iterate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from svmqp.numerics.arrays import Floats
from svmqp.proof.certificate import Certificate
from svmqp.solving.budget import Budget, Stage


@dataclass(frozen=True)
class Record:
    """Where a solve stood.

    Attributes:
        time: Seconds since it began, without those spent judging iterates or in a callback.
        iterations: The backend's own, so far.
        objective, bound, gap: As in a ``Certificate``.
        certified: False for the running estimate between two certificates of a kernel working
            set solve, which leaves out the rows that are at rest.
        passes: Over the blocks of data that is on Dask or very tall, so far.
    """

    time: float
    iterations: int
    objective: float
    bound: float
    gap: float
    certified: bool = True
    passes: int = 0


Callback = Callable[[Record], Any]
Display = Callable[[Record, Floats], None]


class History:
    """Keeps the records, shows each with its multipliers, and obeys the user's callback."""

    def __init__(self, budget: Budget, callback: Callback | None, display: Display | None) -> None:
        self._budget, self._callback, self._display = budget, callback, display
        self.records: list[Record] = []
        self._last: Certificate | None = None

    def add(
        self, certificate: Certificate, alpha: Floats, *, certified: bool = True, uncounted: int = 0
    ) -> None:
        """Add a record. ``uncounted`` iterations are those of a call that is still running."""
        self._last = certificate
        budget = self._budget
        with budget.stage(Stage.OBSERVE):
            time = budget.elapsed - budget.seconds()[Stage.OBSERVE]
            values = certificate.objective, certificate.bound, certificate.gap
            record = Record(time, budget.iterations + uncounted, *values, certified, budget.passes)
            self.records.append(record)
            if self._display is not None:
                self._display(record, alpha)
            if self._callback is not None and self._callback(record):
                self._callback = None
                budget.stop()

    def end_with(self, certificate: Certificate, alpha: Floats) -> None:
        """Make the last record that of the model which is returned."""
        if certificate is not self._last:
            self.add(certificate, alpha)
