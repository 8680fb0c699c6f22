"""What every suite shares: the data, the workers, the peers' settings and the rules of a race."""

import json
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

from benchmarks.data import Data
from benchmarks.search import Result, Settings, best_result
from benchmarks.timing import Plan, Run, Timing, Worker

Judging: TypeAlias = Callable[[Any], float]
"""Gives an answer's relative error."""

_BUDGET, _SEARCH_BUDGET, _OUR_CAP = 1.5, 0.1, 60.0
BRIEF_CAP, _BRIEF_BUDGET = 5.0, 0.4


@dataclass(frozen=True)
class Contender:
    """One way to do a job: ``prepare(**settings)`` sets it up, untimed, in a worker.

    Attributes:
        library: The module that it needs. Each has its own worker, and ``"svmqp"`` is ours.
        settings, alternatives: Where the search for its best starts, and the changes to try.
        calls: The least number of timed calls, however slow they are.
        fresh: Whether it is run once in a new process, for its peak memory or first-call cost.
    """

    name: str
    library: str
    prepare: Callable[..., Run]
    settings: Settings = field(default_factory=dict)
    alternatives: Sequence[Settings] = ()
    calls: int = 1
    fresh: bool = False


@dataclass
class Race:
    """A row of a table. ``peers`` holds None for one that is not installed or was not run."""

    case: str
    ours: Result | None
    peers: dict[str, Result | None]
    target: float | None = None
    extras: dict[str, str] = field(default_factory=dict)


@dataclass
class Bench:
    """One run of the benchmarks. ``who`` is ``"all"``, ``"svmqp"`` or ``"peers"``."""

    data: Data
    only: str = ""
    who: str = "all"
    settings_file: Path | None = None
    cpu_time: bool = False
    is_brief: bool = False
    _workers: dict[str, Worker] = field(default_factory=dict)
    _results: dict[str, Result] = field(default_factory=dict)

    def race(
        self,
        case: str,
        ours: Contender,
        peers: Sequence[Contender] = (),
        judge: Judging | None = None,
        *,
        cap: float = _OUR_CAP,
        target: float | None = None,
        variant: str | None = None,
    ) -> Race:
        """Time ours and then each peer, at its best settings and for ``cap`` seconds at most.

        Each ``variant`` of ours has a row of its own, and shares the case's timings of the peers.
        """
        label = case if variant is None else f"{case}, {variant}"
        race = Race(label, None, dict.fromkeys(peer.name for peer in peers), target)
        if not re.search(self.only, label):
            return race
        if self._runs(ours):
            race.ours = self._attempt(label, ours, judge, _BUDGET, {}, max(cap, _OUR_CAP))
        if self.is_brief:  # A peer may be stopped once it has missed the target.
            enough = 1.1 * target * race.ours.timing.seconds if target and race.ours else 0.0
            cap = min(cap, max(BRIEF_CAP, enough))
        for peer in filter(self._runs, peers):
            if (key := f"{case} | {peer.name}") not in self._results:
                self._results[key] = self._at_its_best(key, case, peer, judge, cap)
            race.peers[peer.name] = self._results[key]
        return race

    def close(self) -> None:
        """End the workers, and forget the timings."""
        self._results.clear()
        while self._workers:
            self._workers.popitem()[1].close()

    def _runs(self, who: Contender) -> bool:
        side = "svmqp" if who.library == "svmqp" else "peers"
        return self.who in ("all", side) and find_spec(who.library) is not None

    def _at_its_best(
        self, key: str, case: str, peer: Contender, judge: Judging | None, cap: float
    ) -> Result:
        """Use the known settings. A search that a cap cut short goes on if they fall short."""
        attempt, first = partial(self._attempt, case, peer, judge), peer.settings
        if not (peer.settings or peer.alternatives):
            return attempt(_BUDGET, {}, cap)
        if (known := self._known().get(key)) is not None:
            was_cut_short = known.pop("cut short", False)
            result, first = attempt(_BUDGET, known, cap), known
            if not (was_cut_short and result.finished and not result.accurate):
                return result
        found = best_result(partial(attempt, _SEARCH_BUDGET), first, peer.alternatives, cap)
        if self.settings_file and not found.timing.failure:
            entry = found.settings | ({} if found.finished else {"cut short": True})
            self.settings_file.write_text(json.dumps(self._known() | {key: entry}, indent=1))
        is_timed = found.timing.capped or (found.timing.seconds >= _BUDGET and peer.calls == 1)
        return found if is_timed or self.cpu_time else attempt(_BUDGET, found.settings, cap)

    def _known(self) -> dict[str, Settings]:
        file = self.settings_file
        return json.loads(file.read_text()) if file and file.exists() else {}

    def _attempt(
        self,
        case: str,
        who: Contender,
        judge: Judging | None,
        budget: float,
        settings: Settings,
        cap: float,
    ) -> Result:
        # A peer needs no warm-up: its short runs are repeated, and it has nothing to compile.
        warm_up = who.library == "svmqp" and not who.fresh
        budget = 0.0 if who.fresh or self.data.quick else budget
        calls = who.calls if budget == _BUDGET else 1
        plan = Plan(
            cap,
            min(budget, _BRIEF_BUDGET) if self.is_brief else budget,
            calls,
            warm_up,
            self.cpu_time,
        )
        timing = self._time(who, partial(who.prepare, **settings), plan)
        result = Result(timing, settings)
        if judge is not None and result.finished:
            result = replace(result, gap=judge(timing.answer))
        outcome = timing.failure or f"{'> ' * timing.capped}{timing.seconds:.3g} s"
        gap = "" if result.gap is None else f", gap {result.gap:.1e}"
        print(f"{case}: {who.name} {settings or ''} {outcome}{gap}", file=sys.stderr, flush=True)
        return result

    def _time(self, who: Contender, prepare: Callable[[], Run], plan: Plan) -> Timing:
        key = "fresh" if who.fresh else who.library
        if key not in self._workers:
            self._workers[key] = Worker()
        timing = self._workers[key].time(prepare, plan)
        if who.fresh or not self._workers[key].child.is_alive:
            self._workers.pop(key).close()
        return timing
