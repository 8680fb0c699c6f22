"""Every estimator against scikit-learn's, with defaults on both sides."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

from benchmarks import corpus
from benchmarks.corpus import Job
from benchmarks.data import Dataset
from benchmarks.harness import Bench, Contender, Race
from benchmarks.tables import Mean, table
from benchmarks.timing import Run

_MODULES = {"svmqp": "svmqp.estimators", "scikit-learn": "sklearn.svm"}
_NOTE = (
    "Only the import differs, so scikit-learn stops at its own tolerance or iteration limit. Our "
    "fit counts only if it is certified."
)
_ONE_ROW = (
    Job("SVC", corpus.iris),
    Job("SVC", corpus.generated(1000, 20)),
    Job("SVC", corpus.public("letter.scale", 5000)),
    Job("SVR", corpus.public("abalone", standardised=True)),
    Job("LinearSVC", corpus.digits),
)


def run(bench: Bench) -> Iterator[str]:
    """The tables of fits by size, and that of prediction."""
    yield table("Fits of 1,000 rows and up", _NOTE, _races(bench, corpus.LARGE, _fit, 0.8), Mean(3))
    yield table("Fits of 100 to 600 rows", "", _races(bench, corpus.SMALL, _fit, 0.5), Mean())
    yield table("Fits of iris", "", _races(bench, corpus.IRIS, _fit, 1 / 3))
    yield table("Predicting one row", "", _races(bench, _ONE_ROW, _predict, 1, "one row, "))


def _races(
    bench: Bench, jobs: Iterable[Job], prepare: Callable[..., Run], target: float, prefix: str = ""
) -> Iterator[Race]:
    for job in jobs:
        data = job.source(bench.data)
        arguments = job.estimator, job.parameters, data
        ours, theirs = (
            Contender(name, module.partition(".")[0], partial(prepare, module, *arguments))
            for name, module in _MODULES.items()
        )
        yield bench.race(prefix + job.title(data), ours, [theirs], target=target)


def _fit(module: str, name: str, parameters: dict[str, Any], data: Dataset) -> Run:
    model = getattr(import_module(module), name)(**parameters)
    return Run(partial(model.fit, data.X, data.y), require_certified)


def _predict(module: str, name: str, parameters: dict[str, Any], data: Dataset) -> Run:
    return Run(partial(_fit(module, name, parameters, data).call().predict, data.X[:1]))


def require_certified(model: Any) -> None:
    """Fail the run if a model of ours is not proved optimal."""
    if (status := getattr(model, "status_", "optimal")) != "optimal":
        raise RuntimeError(f"the fit ended {status}")
