"""Kernel prediction against oneDAL, and of one row against scikit-learn."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.contenders import as_input, fit_estimator, other_input, ours
from benchmarks.corpus import Job, digits, images, iris, public
from benchmarks.data import Dataset, spread
from benchmarks.harness import Bench, Contender, Race
from benchmarks.judge import Answer, Floats, Trial
from benchmarks.suites.kernel import cases
from benchmarks.tables import Mean, table
from benchmarks.timing import Run

_TRAINING_ROWS, _CHECKED_ROWS = 10_000, 500
_NOTE = (
    f"Each fits up to {_TRAINING_ROWS:,} rows, untimed, and gives decision values for all rows. In "
    "brackets is their largest relative distance from the same model evaluated in NumPy."
)
_SINGLE_ROWS = 100
_ONE_ROW_NOTE = f"The time is that of {_SINGLE_ROWS} calls of `predict`, each on one row."
_JOBS = (
    Job("SVC", iris),
    Job("SVC", digits),
    Job("SVC", public("letter.scale", 5000)),
    Job("SVC", public("a9a", 3000)),
    Job("SVC", public("cocoa_small_train")),
    Job("SVC", images(1500)),
    Job("SVR", public("abalone", standardised=True)),
    Job("LinearSVC", public("spambase", standardised=True)),
)


def run(bench: Bench) -> Iterator[str]:
    """The table of prediction."""
    races = []
    for case, whole in cases(bench.data):
        training, labels = spread(whole.X, whole.y, _TRAINING_ROWS)
        trial, X = replace(whole, X=training.copy(), y=labels), whole.X
        mine = Contender("svmqp", "svmqp", partial(_predicting, ours(trial).prepare, X))
        prepare = partial(_predicting, partial(fit_estimator, trial, "sklearnex.svm"), X)
        peer = Contender("oneDAL", "sklearnex", prepare, {}, other_input(trial))
        error = partial(_error, trial, X)
        races.append(bench.race(f"predict {case}", mine, [peer], error, target=1))
    yield table("Kernel prediction", _NOTE, races, Mean(1.5))
    yield table("Predicting one row", _ONE_ROW_NOTE, map(partial(_race, bench), _JOBS), Mean(2))


def _race(bench: Bench, job: Job) -> Race:
    dataset = job.source(bench.data)
    mine = Contender(
        "svmqp", "svmqp", partial(_row_by_row, "svmqp.estimators", job.estimator, dataset)
    )
    peer = Contender(
        "scikit-learn", "sklearn", partial(_row_by_row, "sklearn.svm", job.estimator, dataset)
    )
    return bench.race(f"one row, {job.title(dataset)}", mine, [peer], target=1)


def _row_by_row(module: str, estimator: str, dataset: Dataset) -> Run:
    model = getattr(import_module(module), estimator)()
    rows = [dataset.X[at : at + 1] for at in range(_SINGLE_ROWS)]
    model.fit(dataset.X, dataset.y)
    return Run(lambda: [model.predict(row) for row in rows])


def _predicting(fitting: Callable[..., Run], X: Any, **options: bool) -> Run:
    fit = fitting(**options)
    model, X = fit.call(), as_input(X, options.get("sparse"))
    return Run(partial(model.decision_function, X), lambda values: (fit.read(model), values))


def _error(trial: Trial, X: Any, outcome: tuple[Answer, Floats]) -> float:
    answer, values = outcome
    X, values = spread(X, values, _CHECKED_ROWS)
    expected = trial.expand(np.c_[answer.beta], X).ravel() + answer.b
    return float(np.abs(values - expected).max() / np.abs(expected).max())
