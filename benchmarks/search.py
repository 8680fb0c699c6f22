"""Find a peer's best settings: its fastest options, at the loosest tolerance that is accurate."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from benchmarks.timing import Timing

ACCURACY = 1e-6
TOLERANCES = tuple(float(f"{digit}e-{power}") for power in range(1, 12) for digit in (3, 1))

_SLOW = 1.0
Settings: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Result:
    """A timing with its settings, and the judge's gap if there is a judge and an answer."""

    timing: Timing
    settings: Settings
    gap: float | None = None

    @property
    def finished(self) -> bool:
        """Whether it gave an answer."""
        return not self.timing.capped and self.timing.failure is None

    @property
    def error(self) -> float:
        """The gap; zero if nothing judges it, and infinite without an answer."""
        return (self.gap or 0.0) if self.finished else math.inf

    @property
    def accurate(self) -> bool:
        """Whether it gave an answer that counts."""
        return self.error <= ACCURACY


Attempt: TypeAlias = Callable[[Settings, float], Result]
"""Runs a peer with some settings, under a cap."""


def best_result(
    attempt: Attempt, first: Settings, alternatives: Iterable[Settings], cap: float
) -> Result:
    """Tune the tolerance, then keep each alternative that is closer, or as close and quicker."""
    best = _tuned(attempt, attempt(first, cap), cap)
    for change in alternatives:
        # Ending a worker costs more than letting a short run finish.
        limit = min(cap, max(best.timing.seconds, _SLOW)) if best.accurate else cap
        trial = attempt(best.settings | change, limit)
        if not best.accurate and (trial.accurate or trial.error < best.error / 2):
            trial = _tuned(attempt, trial, cap)
            best = trial if trial.accurate or best.finished else best
        elif trial.accurate or (not best.accurate and trial.error < 2 * best.error):
            best = min(best, trial, key=lambda result: result.timing.seconds)
    return best


def _tuned(attempt: Attempt, best: Result, cap: float) -> Result:
    """Walk from a result's tolerance to the loosest accurate one, or to where the gap stalls."""
    settings = best.settings
    if "tol" not in settings:
        return best
    at = best_at = TOLERANCES.index(settings["tol"])
    if best.accurate:
        for tol in reversed(TOLERANCES[:at]):
            if best.timing.seconds > _SLOW and best.error > ACCURACY / 2:
                break  # No room for a tolerance three times as loose.
            if not (trial := attempt(settings | {"tol": tol}, cap)).accurate:
                break
            best = trial
        return best
    last = best
    while math.isfinite(last.error) and at - best_at < 4:
        # A gap falls about as the tolerance does, so a slow peer skips those that cannot do.
        needed = 2 * math.log10(last.error / ACCURACY)
        at += min(max(int(needed), 1, at - best_at), 4) if last.timing.seconds > _SLOW else 1
        if at >= len(TOLERANCES):
            break
        last = attempt(settings | {"tol": TOLERANCES[at]}, cap)
        if last.accurate or last.timing.capped:
            return last
        if last.error < best.error / 2:
            best, best_at = last, at
    return best
