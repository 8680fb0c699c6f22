"""The scikit-learn estimators: their overhead, many classes, and scikit-learn's own search."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.model_selection import GridSearchCV

from benchmarks.contenders import check_onedal, estimator_for, judge_of, our_estimator, ours
from benchmarks.harness import Bench, Contender, Race
from benchmarks.judge import Trial
from benchmarks.tables import table
from benchmarks.timing import Run

_OVERHEAD_CASES: list[tuple[str, str, dict[str, Any]]] = [
    ("spambase", "SVC", {"kernel": "rbf", "gamma": 1 / 57, "C": 10}),
    ("magic04", "SVC", {"kernel": "rbf", "gamma": 0.1, "C": 10}),
    ("abalone", "SVR", {"family": "regression", "kernel": "rbf", "gamma": 0.1, "epsilon": 0.1}),
    ("ijcnn1", "LinearSVC", {"intercept": "penalized"}),
]
_GRID = {"C": [0.1, 1, 10, 100, 1000], "gamma": [1e-4, 1e-3, 1e-2, 0.1, 1]}
_MODULES = {"svmqp": "svmqp.estimators", "oneDAL": "sklearnex.svm", "LIBSVM": "sklearn.svm"}
_NOTE = (
    "Only the import differs, so the peers stop at their default tolerance, which is looser than "
    "svmqp's. Accuracy is on training rows, or the grid's best score, in the order of the columns."
)


def run(bench: Bench) -> Iterator[str]:
    """The tables of the estimators."""
    yield table("An estimator's `fit` against `solve`", "", _overhead_races(bench))
    yield table("The estimators against scikit-learn's", _NOTE, _drop_in_races(bench))


def _overhead_races(bench: Bench) -> Iterator[Race]:
    for source, model, parameters in _OVERHEAD_CASES:
        name, X, y = bench.data.public(source, standardised=True)
        trial = Trial(X, y, **parameters)
        mine, solve = our_estimator(trial), replace(ours(trial), name="`solve`")
        yield bench.race(f"{model}: {name}", mine, [solve], judge_of(trial), target=1 / 1.1)


def _drop_in_races(bench: Bench) -> Iterator[Race]:
    name, X, y = bench.data.public("letter.scale")
    trial, case = Trial(X, y, kernel="rbf", gamma=1, C=10), f"{name}, 26 classes, C = 10, γ = 1"
    yield _race(bench, f"fit {case}", _fit, trial, 2, "oneDAL", "LIBSVM")
    yield _race(bench, f"predict {case}", _predict, trial, 2, "oneDAL", "LIBSVM")
    name, X, y = bench.data.public("spambase", standardised=True)
    case = f"5 × 5 `GridSearchCV` with 3 folds: {name}"
    yield _race(bench, case, _grid_search, Trial(X, y, kernel="rbf"), 2, "LIBSVM")


def _race(
    bench: Bench,
    case: str,
    job: Callable[[Trial, str], Run],
    trial: Trial,
    target: float,
    *peers: str,
) -> Race:
    mine, *others = (
        Contender(name, _MODULES[name].split(".")[0], partial(job, trial, _MODULES[name]))
        for name in ("svmqp", *peers)
    )
    race = bench.race(case, mine, others, target=target)
    results = [each for each in (race.ours, *race.peers.values()) if each and each.finished]
    race.extras["accuracy"] = " / ".join(f"{each.timing.answer:.2%}" for each in results)
    return race


def _fit(trial: Trial, module: str) -> Run:
    model = estimator_for(trial, module)
    return Run(
        partial(model.fit, trial.X, trial.y),
        lambda fitted: check_onedal(fitted).score(trial.X[:2000], trial.y[:2000]),
    )


def _predict(trial: Trial, module: str) -> Run:
    model = check_onedal(estimator_for(trial, module).fit(trial.X, trial.y))
    return Run(partial(model.predict, trial.X), lambda labels: (labels == trial.y).mean())


def _grid_search(trial: Trial, module: str) -> Run:
    search = GridSearchCV(estimator_for(trial, module), _GRID, cv=3, error_score="raise")
    return Run(partial(search.fit, trial.X, trial.y), lambda fitted: fitted.best_score_)
