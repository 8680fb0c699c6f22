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
    def accurate(self) -> bool:
        """Whether it gave an answer that counts."""
        return self.finished and (self.gap is None or self.gap <= ACCURACY)


Attempt: TypeAlias = Callable[[Settings, float], Result]
"""Runs a peer with some settings, under a cap."""


def best_result(
    attempt: Attempt, first: Settings, alternatives: Iterable[Settings], cap: float
) -> Result:
    """Tune the tolerance, then keep each alternative that is as accurate in less time."""
    best = _tuned(attempt, first, cap)
    for change in alternatives:
        if not best.finished:
            trial = _tuned(attempt, best.settings | change, cap)
            best = trial if trial.accurate else best
            continue
        # Ending a worker costs more than letting a short run finish.
        trial = attempt(best.settings | change, min(cap, max(best.timing.seconds, _SLOW)))
        as_good = trial.accurate if best.accurate else (trial.gap or math.inf) < 2 * (best.gap or 0)
        if as_good and trial.timing.seconds < best.timing.seconds:
            best = trial
    return best


def _tuned(attempt: Attempt, settings: Settings, cap: float) -> Result:
    """Walk from the given tolerance to the loosest accurate one, or to where the gap stalls."""
    best = attempt(settings, cap)
    if "tol" not in settings:
        return best
    at = best_at = TOLERANCES.index(settings["tol"])
    if best.accurate:
        for tol in reversed(TOLERANCES[:at]):
            if best.timing.seconds > _SLOW and (best.gap or 0) > ACCURACY / 2:
                break  # No room for a tolerance three times as loose.
            if not (trial := attempt(settings | {"tol": tol}, cap)).accurate:
                break
            best = trial
        return best
    last = best
    while last.gap is not None and at - best_at < 4:
        # A gap falls about as the tolerance does, so a slow peer skips those that cannot do.
        needed = 2 * math.log10(last.gap / ACCURACY) if math.isfinite(last.gap) else 1
        at += min(max(int(needed), 1, at - best_at), 4) if last.timing.seconds > _SLOW else 1
        if at >= len(TOLERANCES):
            break
        last = attempt(settings | {"tol": TOLERANCES[at]}, cap)
        if last.accurate or last.timing.capped:
            return last
        if last.gap is not None and best.gap is not None and last.gap < best.gap / 2:
            best, best_at = last, at
    return best
