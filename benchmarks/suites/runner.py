"""What ``compare`` adds to the solves that it runs."""

from collections.abc import Iterator
from functools import partial
from statistics import mean

from benchmarks.contenders import problem_of
from benchmarks.data import Shape
from benchmarks.harness import Bench, Contender, Race
from benchmarks.judge import Trial
from benchmarks.search import Result
from benchmarks.tables import duration, table
from benchmarks.timing import Run, Timing
from svmqp.research import compare

_REPEATS = 30
_NOTE = (
    f"svmqp is the wall time of each further run, from calls with 1 and {_REPEATS} repeats. "
    "Starting a child process, its imports and the warm-up are paid once a call."
)


def run(bench: Bench) -> Iterator[str]:
    """The table of the runner's overhead."""
    races = [_race(bench, 800, "cvxopt"), _race(bench, 600, "osqp")]
    yield table("The runner of `compare`", _NOTE, races)


def _race(bench: Bench, rows: int, backend: str) -> Race:
    name, X, y = bench.data.generated(Shape(rows, 20))
    case, job = (
        f"{name}, rbf, {backend}",
        partial(_comparison, Trial(X, y, kernel="rbf", gamma=0.05)),
    )
    one, many = (
        bench.race(case, Contender("svmqp", "svmqp", partial(job, backend, repeats), fresh=True))
        for repeats in (1, _REPEATS)
    )
    if not (one.ours and one.ours.finished and many.ours and many.ours.finished):
        return many
    once, in_all = (t.seconds - sum(t.answer) for t in (one.ours.timing, many.ours.timing))
    solve, added = mean(many.ours.timing.answer), (in_all - once) / (_REPEATS - 1)
    with_runner, alone = Result(Timing(solve + added), {}), Result(Timing(solve), {})
    return Race(case, with_runner, {"its solve": alone}, 1 / 1.05, {"once a call": duration(once)})


def _comparison(trial: Trial, backend: str, repeats: int) -> Run:
    call = partial(compare, problem_of(trial), [backend], ["dual"], repeats=repeats, tune=False)
    return Run(call, lambda comparison: [row.total_time for row in comparison.rows])
