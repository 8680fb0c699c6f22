"""Peak memory on 60,000 kernel rows and on a million linear ones."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import scipy.sparse as sp

from benchmarks.contenders import ours
from benchmarks.data import Shape
from benchmarks.harness import Bench, Contender, Race
from benchmarks.judge import Judge, Trial
from benchmarks.tables import table, verdict
from benchmarks.timing import Run

MEMORY_NOTE = (
    "Each is the first call of a new process. The peak is that process's resident memory, with "
    "the interpreter, the libraries and the data."
)


def run(bench: Bench) -> Iterator[str]:
    """The table of peak memory."""
    yield table("Peak memory", MEMORY_NOTE, _races(bench))


def _races(bench: Bench) -> Iterator[Race]:
    data = bench.data
    for name, X, y in (data.public("cod-rna.std"), data.generated(Shape(60_000, 100))):
        trial = Trial(X, y, kernel="rbf", gamma=1 / X.shape[1])
        yield footprint(bench, f"{name}, RBF, C = 1, γ = {trial.gamma:g}", trial, 1e9)
    for name, X, y in map(data.generated, (Shape(1_000_000, 50), Shape(1_000_000, 20_000, 30))):
        size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sp.issparse(X) else X.nbytes
        case = f"{name}, {size / 1e6:,.0f} MB, linear, C = 1"
        yield footprint(bench, case, Trial(X, y), 3 * size)


def footprint(bench: Bench, case: str, trial: Trial, limit: float, **arguments: Any) -> Race:
    """One solve in a new process, which must end "optimal" in under ``limit`` bytes."""
    with TemporaryDirectory() as folder:
        joblib.dump(trial, file := Path(folder, "trial"))  # A pipe would hold the data twice.
        mine = Contender("svmqp", "svmqp", partial(_from_file, file, **arguments), fresh=True)
        race = bench.race(case, mine, judge=Judge(trial), cap=120)
    if race.ours:
        peak, answer = race.ours.timing.peak_bytes, race.ours.timing.answer
        met = race.ours.accurate and answer.status == "optimal" and peak < limit
        race.extras["target"] = f"under {limit / 1e6:,.0f} MB: {verdict(met)}"
        if race.ours.finished:
            race.extras |= {"status": answer.status, "peak": f"{peak / 1e6:,.0f} MB"}
    return race


def _from_file(file: Path, **arguments: Any) -> Run:
    return ours(joblib.load(file), **arguments).prepare()
