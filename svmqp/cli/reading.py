"""The reader that all commands share: an svmlight or CSV file as features and labels."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.cli.columns import Columns
from svmqp.cli.output import note
from svmqp.errors import InputError
from svmqp.files.svmlight import looks_like_svmlight, read_svmlight
from svmqp.files.table import Table
from svmqp.files.text import plain_suffix, read_text
from svmqp.modelling.leaves import Points
from svmqp.numerics.arrays import Matrix, join, row_squares
from svmqp.storage.model import Model, Source

UNSUPERVISED = ("one-class", "svdd")


@dataclass(frozen=True, eq=False)
class Data:
    """A file's features, its labels or None, and where in the file they were."""

    name: str
    points: Points
    y: Any
    source: Source


def read_for_training(file: str, arguments: Namespace) -> Data:
    """A file as the options describe it."""
    text = read_text(file, arguments.encoding)
    if _is_svmlight(text, file, arguments):
        X, labels = read_svmlight(text, file)
        base = (
            int(not _uses_index_zero(X)) if arguments.index_base is None else arguments.index_base
        )
        points = Points.of(_from_base(X, base, file), file)
        return Data(file, points, labels, Source(index_base=base))
    columns = Columns(text, file, arguments)
    label, features = columns.for_training(needs_label=arguments.task not in UNSUPERVISED)
    table, names = Table(text, file, columns.layout, label), columns.layout.names
    points = Points(table.features(features), names and tuple(names[at] for at in features))
    y = None
    if label is not None and arguments.task not in UNSUPERVISED:
        y = table.labels(numeric=True if arguments.task == "regression" else None)
    label_name = names[label] if names and label is not None else None
    source = Source(None, columns.layout.width, tuple(features), label, label_name)
    return Data(file, points, y, source)


def read_for_prediction(file: str, arguments: Namespace, model: Model) -> tuple[Model, Matrix, Any]:
    """A model, a file's features in the order that it takes them, and the labels or None."""
    text = read_text(file, arguments.encoding)
    if _is_svmlight(text, file, arguments):
        X, labels = read_svmlight(text, file)
        X = _from_base(X, _prediction_base(X, file, arguments, model), file)
        return *_to_training_width(model, X, file), labels
    columns = Columns(text, file, arguments, model)
    label, features = columns.for_prediction(model)
    table = Table(text, file, columns.layout, label)
    X, y = table.features(features), None
    if table.has_labels and model.output != "none":
        text_or_numbers = None if model.output in ("inliers", "sphere") else _has_numbers(model)
        y = table.labels(numeric=text_or_numbers)
    return model, X, y


def _has_numbers(model: Model) -> bool:
    return model.classes is None or all(type(c) in (int, float) for c in model.classes.tolist())


def _is_svmlight(text: str, file: str, arguments: Namespace) -> bool:
    found = plain_suffix(file) not in (".csv", ".tsv") and looks_like_svmlight(text)
    if found := found if arguments.format is None else arguments.format == "svmlight":
        for option in ("label", "features", "ignore", "skip_rows"):
            if getattr(arguments, option, None):
                flag = option.replace("_", "-")
                raise InputError(f"--{flag} is for CSV files, and {file} is svmlight data")
    return bool(found)


def _uses_index_zero(X: Matrix) -> bool:
    return not X.indices.all()


def _from_base(X: Matrix, base: int, file: str) -> Matrix:
    if base and _uses_index_zero(X):
        raise InputError(
            f"{file} has a feature index 0, but its features are expected to count from 1; "
            "if all of them count from 0, pass --index-base 0"
        )
    return X[:, base:]


def _prediction_base(X: Matrix, file: str, arguments: Namespace, model: Model) -> int:
    for base in (arguments.index_base, model.source.index_base):
        if base is not None:
            return int(base)
    if _uses_index_zero(X):
        return 0
    if X.shape[1] > model.width:
        return 1
    raise InputError(
        f"the model was not trained on an svmlight file, and {file} does not show whether its "
        "features count from 0 or from 1; say which with --index-base"
    )


def _to_training_width(model: Model, X: Matrix, file: str) -> tuple[Model, Matrix]:
    """Absent features are zero: those that this file lacks, and those that training lacked."""
    if X.shape[1] <= model.width:
        X.resize(X.shape[0], model.width)
        return model, X
    if model.source.index_base is None:
        raise InputError(f"{file} has {X.shape[1]} features, but the model takes {model.width}")
    note(f"{file} has features past the training file's {model.width:,}, where they count as 0")
    # Every kernel sees such features only through their length.
    length = np.sqrt(row_squares(X[:, model.width :]))
    return model.with_zero_feature(), join([X[:, : model.width], length[:, None]], axis=1)
