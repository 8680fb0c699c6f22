"""Linear classification of dense data against LIBLINEAR and ReHLine."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.contenders import liblinear, race, rehline
from benchmarks.data import Dataset
from benchmarks.harness import Bench, Race
from benchmarks.judge import Trial
from benchmarks.tables import Mean, table

NOTE = 'The loss is the hinge, with `intercept="penalized"` so that all solve the same problem.'


def run(bench: Bench) -> Iterator[str]:
    """The table of dense linear classification."""
    public = bench.data.public
    sets = [public(name, standardised=True) for name in ("spambase", "magic04", "skin_nonskin")]
    sets += [public(name) for name in ("ijcnn1", "cod-rna.std", "svmguide1", "magic04")]
    note = f"{NOTE} svmguide1, and magic04 where it is not standardised, are unscaled."
    yield table("Dense linear", note, linear_races(bench, sets, (0.01, 1, 100), cap=3), Mean(10))


def linear_races(
    bench: Bench, sets: Iterable[Dataset], Cs: Sequence[float], cap: float
) -> Iterator[Race]:
    """A race for each set and each C."""
    for name, X, y in sets:
        for C in Cs:
            trial = Trial(X, y, C=C, intercept="penalized")
            peers = [liblinear(trial), rehline(trial)]
            yield race(bench, f"{name}, C = {C:g}", trial, peers, cap=cap, target=1)
