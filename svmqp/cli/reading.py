"""The reader that all commands share: an svmlight or CSV file as features and labels."""

import re
from argparse import Namespace
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.cli.columns import UNSUPERVISED, Columns
from svmqp.cli.features import encode_for_prediction, encode_for_training, with_values
from svmqp.cli.labels import ADVICE, read_labels, refuse_quantity
from svmqp.cli.output import note
from svmqp.errors import InputError
from svmqp.files.svmlight import looks_like_svmlight, read_svmlight, serial_numbers
from svmqp.files.table import Table
from svmqp.files.text import plain_suffix, read_text
from svmqp.kernels.definitions import Precomputed
from svmqp.modelling.leaves import Points
from svmqp.numerics.arrays import Indices, Matrix, dense
from svmqp.storage.encoding import Encoding
from svmqp.storage.model import Model, Source

_ARFF = re.compile(r"(?:[ \t]*(?:%.*)?\n)*+[ \t]*@relation\s", re.IGNORECASE)
_CSV_OPTIONS = ("label", "features", "ignore", "categorical", "qid", "skip_rows")


@dataclass(frozen=True, eq=False)
class Data:
    """A file's features, its labels and queries or None, and where in the file they were."""

    name: str
    points: Points
    y: Any
    source: Source
    task: str = "classification"
    queries: Any = None
    encoding: Encoding | None = None
    is_kernel: bool = False

    @property
    def label_column(self) -> str | None:
        """What a message calls the label's column, if there is one."""
        if self.source.label_position is None or self.y is None:
            return None
        return self.source.label_name or f"column {self.source.label_position + 1}"


def read_for_training(file: str, arguments: Namespace) -> Data:
    """A file as the options describe it."""
    text = read_text(file, arguments.encoding)
    read = _training_rows if _is_svmlight(text, file, arguments) else _training_table
    data = read(text, file, arguments)
    return replace(data, source=replace(data.source, is_ranking=data.task == "ranking"))


def read_for_prediction(file: str, arguments: Namespace, model: Model) -> tuple[Model, Data]:
    """A file's features as a model takes them, and that model: it may have to be widened."""
    text = read_text(file, arguments.encoding)
    if _is_svmlight(text, file, arguments):
        rows = read_svmlight(text, file)
        model, X = _as_in_training(model, rows.X, file, arguments)
        return model, Data(file, Points.of(X, file), rows.y, model.source, queries=rows.queries)
    columns = Columns(text, file, arguments, model)
    label, query, features = columns.for_prediction(model)
    text_columns = [features[at] for at in (model.encoding.categories if model.encoding else ())]
    table = Table(text, file, columns.layout, {label, query, *text_columns})
    X, y = encode_for_prediction(table, features, model.encoding), None
    if label is not None and not table.missing(label).all() and model.output != "none":
        numeric = _has_numbers(model)
        if model.output in ("inliers", "sphere"):
            numeric = table.is_plain_numbers(label)
        y = read_labels(table, label, numeric=numeric)
    data = Data(file, Points(X, None), y, model.source, queries=_queries(table, query))
    return replace(model, encoding=None), data


def _training_rows(text: str, file: str, arguments: Namespace) -> Data:
    X, y, queries = read_svmlight(text, file)
    task = arguments.task or ("classification" if queries is None else "ranking")
    if task == "classification":
        refuse_quantity(y, file, arguments)
    if queries is not None and task != "ranking":
        note(f"{file}: its qid values count only for --task ranking")
    if (serials := _kernel_columns(X, file, arguments)) is not None:
        source = Source(1, X.shape[1] - 1, tuple((serials - 1).tolist()))
        gram = dense(X[:, serials])
        return Data(file, Points.of((gram + gram.T) / 2), y, source, task, queries, is_kernel=True)
    base = int(not _uses_index_zero(X)) if arguments.index_base is None else arguments.index_base
    return Data(file, Points.of(_from_base(X, base, file), file), y, Source(base), task, queries)


def _kernel_columns(X: Matrix, file: str, arguments: Namespace) -> Indices | None:
    """The columns that hold a precomputed kernel, if the file is one."""
    is_asked = arguments.kernel == "precomputed"
    if arguments.index_base is not None and not is_asked:
        return None
    serials = serial_numbers(X)
    if serials is None and is_asked:
        raise InputError(
            f"{file} is not a precomputed kernel, whose rows are 'label 0:serial 1:K(x, x₁) …' "
            "with serial numbers from 1 and a symmetric K"
        )
    is_counted = (
        2 < X.shape[0] < X.shape[1] and (dense(X[:, :1])[:, 0] == np.arange(X.shape[0]) + 1).all()
    )
    if (serials is None and is_counted) or (
        serials is not None and arguments.kernel and not is_asked
    ):
        raise InputError(
            f"{file} numbers its rows in feature 0, as a precomputed kernel does; train a "
            "symmetric one with --kernel precomputed, or pass --index-base 0 if these are features"
        )
    return serials


def _training_table(text: str, file: str, arguments: Namespace) -> Data:
    task = arguments.task or ("classification" if arguments.qid is None else "ranking")
    columns = Columns(text, file, arguments)
    label, query, features = columns.for_training(task)
    categorical = columns.find_all(arguments.categorical)
    table, names = (
        Table(text, file, columns.layout, {label, query, *categorical}),
        columns.layout.names,
    )
    if strays := sorted(set(categorical) - set(features)):
        raise InputError(f"{table.layout.describe(strays[0])} is --categorical, but no feature")
    y = None
    if label is not None and task not in UNSUPERVISED:
        numeric = task != "classification" or table.is_plain_numbers(label)
        if numeric and task == "classification":
            present = table.numbers([label], ADVICE)[~table.missing(label), 0]
            refuse_quantity(
                present, f"{file}: the label, {table.layout.describe(label)},", arguments
            )
        y = read_labels(table, label, numeric=numeric)
    features = with_values(table, features)
    encoding, X = encode_for_training(table, features, categorical)
    source = Source(
        table_width=table.layout.width,
        positions=tuple(features),
        label_position=label,
        label_name=names[label] if names and label is not None else None,
        query_position=query,
        query_name=names[query] if names and query is not None else None,
        separator=arguments.separator,
        decimal=arguments.decimal,
        header=arguments.header,
    )
    points = Points(X, None if encoding.categories else encoding.names)
    is_kernel = arguments.kernel == "precomputed"
    if is_kernel and encoding.is_needed:
        raise InputError(f"{file} has text or missing cells, so it is not a precomputed kernel")
    return Data(
        file,
        points,
        y,
        source,
        task,
        _queries(table, query),
        None if is_kernel else encoding,
        is_kernel,
    )


def _queries(table: Table, column: int | None) -> Any:
    if column is not None and (missing := table.missing(column)).any():
        table.refuse(column, missing, "every row needs its query")
    return None if column is None else table.text(column)


def _has_numbers(model: Model) -> bool:
    return model.classes is None or all(type(c) in (int, float) for c in model.classes.tolist())


def _is_svmlight(text: str, file: str, arguments: Namespace) -> bool:
    if _ARFF.match(text) and not arguments.skip_rows:
        raise InputError(
            f"{file} is an ARFF file, which svmqp does not read; save it as CSV, or pass over "
            "the lines up to @data with --skip-rows"
        )
    found = plain_suffix(file) not in (".csv", ".tsv") and looks_like_svmlight(text)
    if found := found if arguments.format is None else arguments.format == "svmlight":
        for option in _CSV_OPTIONS:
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


def _as_in_training(
    model: Model, X: Matrix, file: str, arguments: Namespace
) -> tuple[Model, Matrix]:
    """Absent features are zero: those that this file lacks, and those that training lacked."""
    source = model.source
    if model.encoding is not None and model.encoding.categories:
        raise InputError(f"the model takes a table with text, and {file} is svmlight data")
    model = replace(model, encoding=None)
    has_serials = source.index_base is not None or X.shape[1] > model.width
    if isinstance(model.basis.kernel, Precomputed) and has_serials:
        if source.index_base is None or source.positions is None:
            return model.with_any_width(X[:, 1:])
        X.resize(X.shape[0], max(source.positions) + 2)
        return model, X[:, np.array(source.positions) + 1]
    X = _from_base(X, _prediction_base(X, file, arguments, model), file)
    if X.shape[1] > model.width and not source.open_width:
        if source.index_base is None:
            raise InputError(f"{file} has {X.shape[1]} features, but the model takes {model.width}")
        note(f"{file} has features past the training file's {model.width:,}, where they count as 0")
    return model.with_any_width(X)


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
