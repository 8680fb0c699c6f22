"""Linear classification of sparse data against LIBLINEAR and ReHLine."""

from collections.abc import Iterator

from benchmarks.harness import Bench
from benchmarks.suites.linear_dense import NOTE, linear_races
from benchmarks.tables import Mean, table

_SETS = ("a9a", "w8a", "phishing", "cocoa_small_train", "sector.scale")


def run(bench: Bench) -> Iterator[str]:
    """The table of sparse linear classification."""
    races = linear_races(bench, map(bench.data.public, _SETS), (0.1, 1, 10), cap=6)
    note = f"{NOTE} The lower half of sector's labels is one class."
    yield table("Sparse linear", note, races, Mean(2, "LIBLINEAR"), Mean())
