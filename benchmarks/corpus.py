"""Ordinary jobs of many shapes, on which only the import differs between the libraries."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.preprocessing import scale

from benchmarks.data import Data, Dataset, Shape, named, read, spread

Source = Callable[[Data], Dataset]


class Job(NamedTuple):
    """An estimator of ``sklearn.svm`` by name, the parameters that are not defaults, and data."""

    estimator: str
    source: Source
    parameters: dict[str, Any] = {}  # noqa: RUF012

    def title(self, dataset: Dataset) -> str:
        """The call, and the data."""
        settings = ", ".join(f"{name}={value!r}" for name, value in self.parameters.items())
        return f"{self.estimator}({settings}): {dataset.name}"


def public(name: str, rows: int | None = None, *, standardised: bool = False) -> Source:
    """A public set, or at most some rows of it."""

    def load(data: Data) -> Dataset:
        title, X, y = data.public(name, standardised=standardised)
        return named(title.partition(" (")[0], *_some(X, y, rows or len(y)))

    return load


def generated(rows: int, features: int, classes: int = 2, filled: int | None = None) -> Source:
    """Noisy data of a shape. No classes means regression."""
    return lambda data: data.generated(Shape(rows, features, filled, classes))


def clusters(rows: int, features: int, classes: int) -> Source:
    """scikit-learn's overlapping clusters."""

    def load(data: Data) -> Dataset:
        shape = {"n_informative": min(features - 2, 15), "n_classes": classes}
        X, y = make_classification(data.rows(rows), features, **shape, random_state=0)
        return named(f"clusters, {classes} classes", scale(X), y)

    return load


def images(rows: int, classes: int = 10) -> Source:
    """scikit-learn's digits, enlarged to 28 × 28 with random shifts and turns."""

    def load(data: Data) -> Dataset:
        X, y = _enlarged_digits(data.rows(rows))
        return named(f"images, {classes} classes", X, y % classes)

    return load


def sectors(rows: int) -> Source:
    """Text in 105 classes, which ``public`` would make two of."""

    def load(data: Data) -> Dataset:
        if "sector.scale" not in data.files:
            return generated(rows, 55_197, 105, 160)(data)
        return named(
            "sector, 105 classes", *spread(*read(data.files["sector.scale"]), data.rows(rows))
        )

    return load


def digits(data: Data) -> Dataset:
    """scikit-learn's digits."""
    return named("digits", *_some(*load_digits(return_X_y=True), data.rows(1797)))


def iris(_: Data) -> Dataset:
    """Fisher's irises."""
    return named("iris", *load_iris(return_X_y=True))


def _some(X: Any, y: Any, rows: int) -> tuple[Any, Any]:
    chosen = np.random.default_rng(0).permutation(len(y))[:rows]
    return (X, y) if rows >= len(y) else (X[chosen], y[chosen])


@cache
def _enlarged_digits(rows: int) -> tuple[Any, Any]:
    source, random = load_digits(), np.random.default_rng(0)
    chosen = random.integers(len(source.target), size=rows)
    enlarged = np.empty((rows, 28, 28))
    for image, out in zip(source.images[chosen] / 16, enlarged, strict=True):
        angle, centre = random.uniform(-0.25, 0.25), 13.5 + random.uniform(-2, 2, size=2)
        back = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) / 2.75
        ndimage.affine_transform(image, back, 3.5 - back @ centre, output=out, order=1)
    return enlarged.reshape(rows, -1), source.target[chosen]


_LINEAR, _PROBABILITIES = {"kernel": "linear"}, {"probability": True}
LARGE = (
    Job("SVC", generated(1000, 20)),
    Job("SVC", public("spambase", standardised=True)),
    Job("SVC", public("a9a", 6000)),
    Job("SVC", public("cocoa_small_train")),
    Job("SVC", digits),
    Job("SVC", images(3000)),
    Job("SVC", clusters(3000, 30, 3)),
    Job("SVC", public("letter.scale", 8000)),
    Job("SVC", clusters(3000, 40, 100)),
    Job("SVC", sectors(1500)),
    Job("SVC", clusters(2000, 20, 4), {"kernel": "poly"}),
    Job("SVC", public("spambase", standardised=True), _LINEAR),
    Job("SVC", digits, _LINEAR),
    Job("SVC", images(5000), _LINEAR),
    Job("SVC", public("cocoa_small_train"), _LINEAR),
    Job("SVC", generated(1000, 3000), _LINEAR),
    Job("SVC", public("spambase", standardised=True), _PROBABILITIES),
    Job("SVC", public("letter.scale", 5000), _PROBABILITIES),
    Job("NuSVC", generated(3000, 20)),
    Job("NuSVC", digits),
    Job("NuSVC", clusters(1500, 20, 2), {"nu": 0.1}),
    Job("SVR", generated(1000, 10, 0)),
    Job("SVR", public("abalone", standardised=True)),
    Job("NuSVR", public("cpusmall", 4000, standardised=True)),
    Job("OneClassSVM", generated(1000, 10)),
    Job("OneClassSVM", public("magic04", 6000, standardised=True), {"nu": 0.1}),
    Job("LinearSVC", generated(1000, 20)),
    Job("LinearSVC", public("ijcnn1")),
    Job("LinearSVC", public("a9a")),
    Job("LinearSVC", public("letter.scale")),
    Job("LinearSVC", digits),
    Job("LinearSVC", images(5000)),
    Job("LinearSVC", images(5000, 2)),
    Job("LinearSVC", generated(1000, 3000)),
    Job("LinearSVC", public("cocoa_small_train")),
    Job("LinearSVC", public("sector.scale")),
    Job("LinearSVC", sectors(3000)),
    Job("LinearSVC", public("sector.scale"), {"penalty": "l1"}),
    Job("LinearSVC", public("spambase", standardised=True), {"penalty": "l1"}),
    Job("LinearSVC", public("letter.scale", 5000), {"multi_class": "crammer_singer"}),
    Job("LinearSVR", public("cpusmall", standardised=True)),
    Job("LinearSVR", generated(2000, 500, 0)),
)
"""Jobs of 1,000 rows and up."""

SMALL = (
    Job("SVC", generated(100, 10)),
    Job("SVC", generated(500, 20)),
    Job("SVC", clusters(300, 20, 5)),
    Job("SVC", generated(300, 20), _LINEAR),
    Job("SVC", generated(300, 20), _PROBABILITIES),
    Job("NuSVC", generated(200, 10)),
    Job("SVR", generated(100, 10, 0)),
    Job("SVR", generated(500, 10, 0)),
    Job("NuSVR", generated(300, 10, 0)),
    Job("OneClassSVM", generated(300, 10)),
    Job("LinearSVC", generated(100, 10)),
    Job("LinearSVC", generated(600, 30)),
    Job("LinearSVC", clusters(400, 20, 4)),
    Job("LinearSVR", generated(400, 10, 0)),
)
"""Jobs of 100 to 600 rows."""

IRIS = (Job("SVC", iris), Job("SVC", iris, _LINEAR), Job("LinearSVC", iris))
