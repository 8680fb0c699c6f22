"""What a new process pays before its first model, with an empty and a warm Numba cache."""

import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.contenders import kernel_of, python_command, race
from benchmarks.data import Shape
from benchmarks.harness import Bench, Contender, Race
from benchmarks.judge import Trial
from benchmarks.tables import cell, table

_CASES = (
    (Shape(500, 20), "rbf"),
    (Shape(5_000, 20), "rbf"),
    (Shape(20_000, 20), "linear"),
    (Shape(5_000, 20_000, 50), "linear"),
)
_SCRIPT = """
import pickle, sys
import svmqp as sq

with open(sys.argv[1], "rb") as file:
    X, y, kernel = pickle.load(file)
sq.solve(sq.classification(X, y, kernel=kernel))
"""
_NOTE = (
    "svmqp is a warm call. The other columns are a whole new process that imports svmqp and solves "
    "once. Compiled code is cached on disk, so only the first process after an install compiles."
)


def run(bench: Bench) -> Iterator[str]:
    """The table of first calls."""
    alone = Contender("svmqp", "svmqp", partial(python_command, "-c", "import svmqp"))
    races = [bench.race("a new process that only imports svmqp", alone)]
    for shape, kernel in _CASES:
        name, X, y = bench.data.generated(shape)
        races.append(
            _first_calls(bench, f"{name}, {kernel}", Trial(X, y, kernel=kernel, gamma=0.05))
        )
    yield table("The first call", _NOTE, races)


def _first_calls(bench: Bench, case: str, trial: Trial) -> Race:
    result = race(bench, case, trial)
    with TemporaryDirectory() as folder:
        (file := Path(folder, "data")).write_bytes(
            pickle.dumps((trial.X, trial.y, kernel_of(trial)))
        )
        script = partial(python_command, "-c", _SCRIPT, file, NUMBA_CACHE_DIR=folder)
        for column in ("empty cache", "warm cache"):
            process = Contender(column, "svmqp", script, fresh=True)
            result.extras[column] = cell(bench.race(case, process, cap=180).ours)
    return result
