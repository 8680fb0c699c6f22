"""Kernel prediction against oneDAL."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import as_input, fit_estimator, other_input, ours
from benchmarks.data import spread
from benchmarks.harness import Bench, Contender
from benchmarks.judge import Answer, Floats, Task
from benchmarks.suites.kernel import cases
from benchmarks.tables import Mean, table
from benchmarks.timing import Run

_TRAINING_ROWS, _CHECKED_ROWS = 10_000, 500
_NOTE = (
    f"Each fits up to {_TRAINING_ROWS:,} rows, untimed, and gives decision values for all rows. In "
    "brackets is their largest relative distance from the same model evaluated in NumPy."
)


def run(bench: Bench) -> Iterator[str]:
    """The table of prediction."""
    races = []
    for case, whole in cases(bench.data):
        training, labels = spread(whole.X, whole.y, _TRAINING_ROWS)
        task, X = replace(whole, X=training.copy(), y=labels), whole.X
        mine = Contender("svmqp", "svmqp", partial(_predicting, ours(task).prepare, X))
        prepare = partial(_predicting, partial(fit_estimator, task, "sklearnex.svm"), X)
        peer = Contender("oneDAL", "sklearnex", prepare, {}, other_input(task))
        error = partial(_error, task, X)
        races.append(bench.race(f"predict {case}", mine, [peer], error, target=1))
    yield table("Kernel prediction", _NOTE, races, Mean(1.5))


def _predicting(fitting: Callable[..., Run], X: Any, **options: bool) -> Run:
    fit = fitting(**options)
    model, X = fit.call(), as_input(X, options.get("sparse"))
    return Run(partial(model.decision_function, X), lambda values: (fit.read(model), values))


def _error(task: Task, X: Any, outcome: tuple[Answer, Floats]) -> float:
    answer, values = outcome
    X, values = spread(X, values, _CHECKED_ROWS)
    expected = task.expand(np.c_[answer.beta], X).ravel() + answer.b
    return float(np.abs(values - expected).max() / np.abs(expected).max())
