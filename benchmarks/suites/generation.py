"""``LinearSVC`` with an L1 penalty, and Crammer and Singer's model, against LIBLINEAR."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.data import Dataset, Shape, read, spread
from benchmarks.harness import Bench, Contender, Race
from benchmarks.tables import Mean, table
from benchmarks.timing import Run

_L1, _JOINT = {"penalty": "l1"}, {"multi_class": "crammer_singer"}
_TARGET, _CAP, _TOPICS = 0.8, 20.0, 20
_NOTE = (
    "Only the import differs. LIBLINEAR stops at its default tolerance, and the last column is how "
    "far its objective then is above svmqp's. The recipes suite has the hand-written L1 models."
)


def run(bench: Bench) -> Iterator[str]:
    """A table for each of the two models."""
    data = bench.data
    wide = [data.public(name) for name in ("sector.scale", "cocoa_small_train")]
    wide.append(data.generated(Shape(1_000, 3_000)))
    tall = [data.public(name) for name in ("a9a", "ijcnn1")]
    races = [_race(bench, dataset, _L1) for dataset in (*wide, *tall, _topics(bench))]
    yield table("L1-penalised classification", _NOTE, races, Mean(2))
    sets = [data.public("letter.scale"), data.generated(Shape(2_000, 200, classes=10))]
    races = [_race(bench, dataset, _JOINT) for dataset in (*sets, _topics(bench))]
    yield table("Linear Crammer–Singer", _NOTE, races, Mean(2))


def _topics(bench: Bench) -> Dataset:
    """Text in many classes."""
    if (file := bench.data.files.get("sector.scale")) is None:
        return bench.data.generated(Shape(1_200, 55_000, 160, _TOPICS))
    X, y = read(file)
    X, y = spread(X[y <= _TOPICS], y[y <= _TOPICS], bench.data.rows(len(y)))
    return Dataset(f"{_TOPICS} classes of sector.scale ({len(y):,} × {X.shape[1]:,})", X, y)


def _race(bench: Bench, dataset: Dataset, model: dict[str, str]) -> Race:
    ours, theirs = (
        Contender(name, module.partition(".")[0], partial(_fit, module, dataset, model))
        for name, module in (("svmqp", "svmqp.estimators"), ("LIBLINEAR", "sklearn.svm"))
    )
    case = f"{'L1' if model == _L1 else 'Crammer–Singer'}: {dataset.name}"
    race = bench.race(case, ours, [theirs], cap=_CAP, target=_TARGET)
    mine, peer = race.ours, race.peers["LIBLINEAR"]
    if mine and peer and mine.finished and peer.finished:
        race.extras["LIBLINEAR's excess"] = f"{peer.timing.answer / mine.timing.answer - 1:.0e}"
    return race


def _fit(module: str, dataset: Dataset, model: dict[str, str]) -> Run:
    estimator = import_module(module).LinearSVC(**model)
    return Run(partial(estimator.fit, dataset.X, dataset.y), partial(_objective, dataset))


def _objective(dataset: Dataset, fitted: Any) -> float:
    if getattr(fitted, "status_", "optimal") != "optimal":
        raise ArithmeticError(f"the fit ended {fitted.status_}")
    weights = np.append(fitted.coef_, fitted.intercept_)
    scores = fitted.decision_function(dataset.X).reshape(len(dataset.y), -1)
    own = dataset.y[:, None] == fitted.classes_[-scores.shape[1] :]
    if fitted.penalty == "l1":
        losses = np.maximum(1 - np.where(own, scores, -scores), 0) ** 2
        return float(np.abs(weights).sum() + losses.sum())
    return float(weights @ weights / 2 + (scores + ~own).max(axis=1).sum() - scores[own].sum())
