"""Public sets from a folder of svmlight files, and generated stand-ins for those it lacks."""

import lzma
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import normalize, scale

from benchmarks.judge import dense

QUICK_ROWS = 300


class Shape(NamedTuple):
    """A set's size. With ``filled`` entries a row it is sparse; no classes means regression."""

    rows: int
    features: int
    filled: int | None = None
    classes: int = 2


PUBLIC = {
    "a9a": Shape(32_561, 123, 14),
    "abalone": Shape(4_177, 8, classes=0),
    "cocoa_small_train": Shape(2_000, 9_947, 45),
    "cod-rna.std": Shape(59_535, 8),
    "cpusmall": Shape(8_192, 12, classes=0),
    "ijcnn1": Shape(49_990, 22),
    "letter.scale": Shape(15_000, 16, classes=26),
    "letter.scale.t": Shape(5_000, 16, classes=26),
    "leu": Shape(38, 7_129),
    "magic04": Shape(19_020, 10),
    "phishing": Shape(11_055, 68, 30),
    "sector.scale": Shape(6_412, 55_197, 160),
    "skin_nonskin": Shape(245_057, 3),
    "spambase": Shape(4_601, 57),
    "svmguide1": Shape(3_089, 4),
    "w8a": Shape(49_749, 300, 12),
}


class Dataset(NamedTuple):
    """Data, under a name that says where it is from and how large it is."""

    name: str
    X: Any
    y: Any


class Data:
    """The source of every benchmark's data. When ``quick``, no set has more than a few rows."""

    def __init__(self, folder: Path | None, quick: bool) -> None:
        files = sorted(folder.iterdir()) if folder else []
        self.files = {file.name.removesuffix(".xz"): file for file in files if file.is_file()}
        self.folder, self.quick = folder, quick

    def public(self, name: str, *, standardised: bool = False) -> Dataset:
        """A set by its file's name, or a generated one of its shape.

        Two-class sets have labels ±1; where the file has more, the lower half is one class.
        """
        shape = PUBLIC[name]
        if name in self.files:
            X, y = self._rows_of(name)
            X, y = X if shape.filled else dense(X), _signs(y) if shape.classes == 2 else y
        else:
            X, y = generate(shape._replace(rows=self.rows(shape.rows)))
            name = f"generated like {name}"
        if standardised:
            name, X, y = f"{name}, standardised", scale(X), y if shape.classes else scale(y)
        return named(name, X, y)

    def two_class_file(self, name: str) -> Dataset:
        """Any file of the folder. Raises ValueError unless it is svmlight data of two classes."""
        X, y = self._rows_of(name)
        if len(np.unique(y)) != 2:
            raise ValueError(f"{name} does not have two classes")
        return named(name, dense(X) if X.nnz > 0.5 * np.prod(X.shape) else X, _signs(y))

    def generated(self, shape: Shape) -> Dataset:
        """Generated data of a shape."""
        X, y = generate(shape._replace(rows=self.rows(shape.rows)))
        return named("generated sparse" if shape.filled else "generated", X, y)

    def rows(self, wanted: int) -> int:
        """How many rows a set of this size gets."""
        return min(wanted, QUICK_ROWS) if self.quick else wanted

    def _rows_of(self, name: str) -> tuple[Any, Any]:
        X, y = read(self.files[name])
        return spread(X, y, self.rows(len(y)))


def spread(X: Any, y: Any, most: int) -> tuple[Any, Any]:
    """At most some rows, evenly spaced, since files often come sorted."""
    step = -(-len(y) // most) if len(y) > most else 1
    return X[::step], y[::step]


@cache
def read(file: Path) -> tuple[Any, Any]:
    """An svmlight file, with the 32-bit indices that LIBSVM and LIBLINEAR need."""
    with lzma.open(file) if file.suffix == ".xz" else file.open("rb") as stream:
        X, y = load_svmlight_file(stream)
    return _csr(X), y


def generate(shape: Shape) -> tuple[Any, Any]:
    """Seeded features, and noisy targets that a linear model fits less well than a kernel does."""
    rows, features, filled, classes = shape
    random = np.random.default_rng(0)
    if filled:  # Like text: a few common columns, and rows of length one.
        columns = (features * random.random(rows * filled) ** 3).astype(int)
        entries = random.random(rows * filled), (np.arange(rows).repeat(filled), columns)
        X = _csr(normalize(sp.csr_array(entries, shape=(rows, features))))
    else:  # Like measurements: noisy views of a few causes.
        X = random.standard_normal((rows, features))
        causes, views = random.standard_normal((rows, 6)), random.standard_normal((6, features))
        X = (X + causes @ views) / 7**0.5
    first, second = scale(X @ random.standard_normal((features, 2))).T
    y = scale(first + 0.5 * np.sin(2 * second) + 0.2 * random.standard_normal(rows))
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)).astype(float)
    return X, 2 * y - 1 if classes == 2 else y


def _signs(y: Any) -> Any:
    return np.where(y > np.median(np.unique(y)), 1.0, -1.0)


def _csr(X: Any) -> Any:
    return sp.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)


def named(name: str, X: Any, y: Any) -> Dataset:
    """Data under a name that ends with its size."""
    return Dataset(f"{name} ({X.shape[0]:,} × {X.shape[1]:,})", X, y)
