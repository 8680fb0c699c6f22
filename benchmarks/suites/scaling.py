"""General QP solvers on large problems through working sets, and paths over C."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

import svmqp as sq
from benchmarks.by_hand import cvxpy
from benchmarks.contenders import answer_of, problem_of, race
from benchmarks.data import Shape
from benchmarks.harness import Bench, Contender, Race
from benchmarks.judge import Answer, Judge, Trial
from benchmarks.suites.memory import MEMORY_NOTE, footprint
from benchmarks.tables import table
from benchmarks.timing import Run

_BACKENDS = ("cvxopt", "cvxpy", "osqp")
_CS = np.geomspace(0.1, 100, 20).tolist()


def run(bench: Bench) -> Iterator[str]:
    """The tables of working sets and of paths."""
    yield table("OSQP by working sets", "", _osqp_races(bench))

    name, X, y = bench.data.public("magic04", standardised=True)
    trial, case = Trial(X, y, kernel="rbf", gamma=0.1, C=10), f"{name}, RBF, C = 10, γ = 0.1"
    races = [footprint(bench, f"{case}, {each}", trial, 1e9, backend=each) for each in _BACKENDS]
    yield table("A large kernel problem on each backend", MEMORY_NOTE, races)

    yield table("Tall linear problems on each backend", "", _tall_races(bench))
    yield table("A path of 20 values of C", "C runs from 0.1 to 100.", _path_races(bench))


def _osqp_races(bench: Bench) -> Iterator[Race]:
    for rows, kernel, target in ((2_000, "rbf", 10), (20_000, "linear", 30)):
        name, X, y = bench.data.generated(Shape(rows, 20))
        trial, case = Trial(X, y, kernel=kernel, gamma=0.05), f"{name}, {kernel}, C = 1"
        peers = [cvxpy(trial, "OSQP")]
        yield race(bench, case, trial, peers, {"backend": "osqp"}, cap=20, target=target)


def _tall_races(bench: Bench) -> Iterator[Race]:
    for name, X, y in map(bench.data.public, ("skin_nonskin", "a9a")):
        trial = Trial(X, y)
        for backend in _BACKENDS:
            case, peers, how = f"{name}, C = 1", [cvxpy(trial, "Clarabel")], {"backend": backend}
            result = race(bench, case, trial, peers, how, cap=20, target=3, variant=backend)
            if result.ours and result.ours.finished:
                result.extras["status"] = result.ours.timing.answer.status
            yield result


def _path_races(bench: Bench) -> Iterator[Race]:
    for (name, X, y), kernel, backend in (
        (bench.data.generated(Shape(1_000, 20)), "rbf", "osqp"),
        (bench.data.public("spambase", standardised=True), "rbf", "auto"),
        (bench.data.public("magic04", standardised=True), "linear", "auto"),
    ):
        trial = Trial(X, y, kernel=kernel, gamma=1 / X.shape[1])
        mine = Contender("svmqp", "svmqp", partial(_path, trial, backend))
        cold = Contender("cold solves", "svmqp", partial(_cold_solves, trial, backend))
        case = f"{name}, {kernel}, {backend}"
        yield bench.race(case, mine, [cold], partial(_worst_gap, trial), target=2)


def _path(trial: Trial, backend: str) -> Run:
    return Run(lambda: sq.path(problem_of(trial), _CS, backend), partial(_answers, trial))


def _cold_solves(trial: Trial, backend: str) -> Run:
    trials = [replace(trial, C=C) for C in _CS]
    return Run(lambda: [sq.solve(problem_of(t), backend) for t in trials], partial(_answers, trial))


def _answers(trial: Trial, solutions: Sequence[sq.Solution]) -> list[Answer]:
    return [answer_of(trial, solution) for solution in solutions]


def _worst_gap(trial: Trial, answers: Sequence[Answer]) -> float:
    return max(Judge(replace(trial, C=C))(each) for C, each in zip(_CS, answers, strict=True))
