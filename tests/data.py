"""Data for tests: bundled with scikit-learn, or from the folder that SVMQP_DATA names."""

import lzma
import os
from pathlib import Path

import pytest
from sklearn import datasets
from sklearn.preprocessing import scale


def public_file(name):
    """The path of a public data file; skips the test where that data is not present."""
    folder = os.environ.get("SVMQP_DATA")
    for suffix in ("", ".xz") if folder else ():
        if (path := Path(folder, name + suffix)).exists():
            return path
    pytest.skip(f"set SVMQP_DATA to a folder that holds {name}")


def public_set(name, **reader_options):
    """A public svmlight set as sparse X and y."""
    path = public_file(name)
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as file:
        return datasets.load_svmlight_file(file, **reader_options)


def breast_cancer(rows=None):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    return scale(X)[:rows], y[:rows]


def diabetes(rows=None):
    X, y = datasets.load_diabetes(return_X_y=True)
    return scale(X)[:rows], scale(y)[:rows]
