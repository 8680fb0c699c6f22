"""Races as Markdown tables, with their ratios and verdicts."""

from collections.abc import Iterable, Sequence
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.harness import Race
from benchmarks.search import Result


class Mean(NamedTuple):
    """A geometric mean to report: against one peer or else each case's fastest, and its target."""

    target: float | None = None
    peer: str | None = None


class Ratio(NamedTuple):
    """A peer's time over ours; a lower bound if the peer never gave an accurate answer."""

    value: float
    is_bound: bool

    def __str__(self) -> str:
        digits = 0 if self.value >= 100 else 1 if self.value >= 10 else 2
        return f"{'≥ ' * self.is_bound}{self.value:,.{digits}f}×"


def ratio_of(race: Race, peer: str | None = None) -> Ratio | None:
    """Ours against one peer, or the fastest. An inaccurate peer counts with the time it used."""
    results = race.peers.values() if peer is None else [race.peers.get(peer)]
    timed = [result for result in results if result and not result.timing.failure]
    if not timed or race.ours is None or not race.ours.accurate:
        return None
    best = min(timed, key=lambda result: result.timing.seconds)
    return Ratio(best.timing.seconds / race.ours.timing.seconds, not best.accurate)


def table(title: str, note: str, races: Iterable[Race], *means: Mean) -> str:
    """A section with a row for each race that was run; empty if none was."""
    run = [race for race in races if race.ours or any(race.peers.values())]
    if not run:
        return ""
    peers = list(dict.fromkeys(name for race in run for name in race.peers))
    rows = [_row(race, peers) for race in run]
    header = ["case", "svmqp", *peers, "ratio", "target"]
    header = list(dict.fromkeys(header + [name for row in rows for name in row]))
    header = [name for name in header if any(row.get(name) for row in rows)]
    grid = markdown(header, ([row.get(name, "") for name in header] for row in rows))
    summary = "\n".join(filter(None, (_mean(run, mean) for mean in means)))
    return "\n\n".join(filter(None, [f"### {title}", note, grid, summary])) + "\n"


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Cells of plain text as a table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(_as_text, line)) + " |" for line in lines)


def verdict(met: bool) -> str:
    """The word for a target."""
    return "met" if met else "**MISS**"


def duration(seconds: float) -> str:
    """A time to three figures."""
    return f"{1000 * seconds:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


def _row(race: Race, peers: Sequence[str]) -> dict[str, str]:
    ratio = ratio_of(race)
    row = {"case": race.case, "svmqp": cell(race.ours), "ratio": str(ratio or "")}
    row |= {name: cell(race.peers[name]) for name in peers if name in race.peers}
    if race.target and race.ours and (ratio or not race.ours.accurate):
        met = ratio is not None and ratio.value >= race.target
        row["target"] = f"{race.target:.2g}×: {verdict(met)}"
    return row | race.extras


def cell(result: Result | None) -> str:
    """A result's time and gap, or why it has none."""
    if result is None:
        return "not run"
    if result.timing.failure:
        return f"failed: {result.timing.failure[:80]}"
    text = "> " * result.timing.capped + duration(result.timing.seconds)
    if result.gap is None:
        return text
    return f"{text} ({result.gap:.0e}{'' if result.accurate else ', inaccurate'})"


def _mean(races: Sequence[Race], mean: Mean) -> str:
    ratios = [ratio for race in races if (ratio := ratio_of(race, mean.peer))]
    if not ratios:
        return ""
    value = Ratio(geometric_mean(r.value for r in ratios), any(r.is_bound for r in ratios))
    against = mean.peer or "the fastest peer"
    line = f"- Geometric mean of {len(ratios)} of {len(races)} cases against {against}: **{value}**"
    if mean.target is None:
        return line
    solved = all(race.ours and race.ours.accurate for race in races)
    return f"{line}; target {mean.target:.2g}×: {verdict(solved and value.value >= mean.target)}"


def _as_text(text: str) -> str:
    """File names and error messages must not break the table."""
    return " ".join(text.split()).replace("|", r"\|").replace("<", "&lt;")
