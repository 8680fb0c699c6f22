"""Model selection: grids, leave-one-out and paths of C; and the fixed cost of a tiny solve."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import model_selection, svm

import svmqp as sq
from benchmarks import corpus
from benchmarks.by_hand import cvxpy
from benchmarks.contenders import problem_of, race
from benchmarks.data import Dataset
from benchmarks.harness import Bench, Contender, Race
from benchmarks.judge import Trial
from benchmarks.suites.drop_in import require_certified
from benchmarks.tables import table
from benchmarks.timing import Run

_GRIDS = (
    corpus.public("spambase", 4000, standardised=True),
    corpus.public("magic04", 4000, standardised=True),
)
_LEAVE_ONE_OUT = (corpus.public("spambase", 1000, standardised=True), corpus.generated(1000, 20))
_PATHS = (
    (corpus.generated(300, 10), "rbf"),
    (corpus.generated(1000, 20), "rbf"),
    (corpus.public("spambase", 3000, standardised=True), "rbf"),
    (corpus.generated(3000, 20), "linear"),
    (corpus.public("cocoa_small_train"), "linear"),
)
_PATH = np.logspace(-2, 2, 20)
_PEER_CAP = 120.0
_SEARCH_NOTE = (
    "The grid has C from 4⁻² to 4⁵ and γ × features from 4⁻³ to 4², on 5 folds. scikit-learn has "
    "`n_jobs=2`. The last columns are the largest difference of a mean score, and that of the best."
)


def run(bench: Bench) -> Iterator[str]:
    """The tables of searches, paths and tiny solves."""
    yield table("`GridSearchCV` of `SVC()`", _SEARCH_NOTE, _search_races(bench))
    yield table("`path` over 20 values of C from 0.01 to 100", "", _path_races(bench))
    yield table("A solve of 40 rows on OSQP", "", _tiny_races(bench))


def _search_races(bench: Bench) -> Iterator[Race]:
    for source in _GRIDS:
        data = source(bench.data)
        grid = {"C": 4.0 ** np.arange(-2, 6), "gamma": 4.0 ** np.arange(-3, 3) / data.X.shape[1]}
        yield _search_race(bench, "8 × 6 grid", data, grid, 5, target=8)
    for source in _LEAVE_ONE_OUT:
        cv = model_selection.LeaveOneOut()
        yield _search_race(bench, "leave-one-out", source(bench.data), {"C": [1]}, cv, target=30)


def _search_race(
    bench: Bench, title: str, data: Dataset, grid: dict[str, Any], cv: Any, target: float
) -> Race:
    ours = Contender("svmqp", "svmqp", partial(_search, data, grid, cv, is_ours=True))
    peer = Contender("scikit-learn", "sklearn", partial(_search, data, grid, cv, is_ours=False))
    found = bench.race(f"{title}: {data.name}", ours, [peer], cap=_PEER_CAP, target=target)
    results = [each for each in (found.ours, *found.peers.values()) if each and each.finished]
    if len(results) == 2:
        mine, theirs = (each.timing.answer for each in results)
        found.extras["means"] = f"{np.abs(mine - theirs).max():.4f}"
        found.extras["best"] = f"{abs(mine.max() - theirs.max()):.4f}"
    return found


def _search(data: Dataset, grid: dict[str, Any], cv: Any, *, is_ours: bool) -> Run:
    if is_ours:
        search = sq.estimators.GridSearchCV(sq.estimators.SVC(), grid, cv=cv)
    else:
        search = model_selection.GridSearchCV(svm.SVC(), grid, cv=cv, n_jobs=2)

    def scores(fitted: Any) -> Any:
        require_certified(fitted.best_estimator_)
        return fitted.cv_results_["mean_test_score"]

    return Run(partial(search.fit, data.X, data.y), scores)


def _path_races(bench: Bench) -> Iterator[Race]:
    for source, kernel in _PATHS:
        name, X, y = source(bench.data)
        trial = Trial(X, y, kernel=kernel, gamma=1 / X.shape[1])
        ours = Contender("svmqp", "svmqp", partial(_path, trial, is_cold=False))
        cold = Contender("cold solves", "svmqp", partial(_path, trial, is_cold=True))
        yield bench.race(f"path: {name}, {kernel}", ours, [cold], target=2)


def _path(trial: Trial, *, is_cold: bool) -> Run:
    problem = problem_of(trial)

    def call() -> list[sq.Solution]:
        return [sq.solve(problem.with_C(C)) for C in _PATH] if is_cold else sq.path(problem, _PATH)

    def check(solutions: list[sq.Solution]) -> None:
        if any(solution.status != "optimal" for solution in solutions):
            raise RuntimeError("a solve was not certified")

    return Run(call, check)


def _tiny_races(bench: Bench) -> Iterator[Race]:
    name, X, y = corpus.generated(40, 5)(bench.data)
    for kernel in ("linear", "rbf"):
        trial = Trial(X, y, kernel=kernel, gamma=0.2)
        case, peers = f"tiny: {name}, {kernel}", [cvxpy(trial, "OSQP")]
        yield race(bench, case, trial, peers, {"backend": "osqp"}, target=3)
