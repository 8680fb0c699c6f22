"""A CSV file as features, labels and queries."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from svmqp.cli.columns import UNSUPERVISED, Columns
from svmqp.cli.data import Data
from svmqp.cli.features import encode_for_prediction, encode_for_training, with_values
from svmqp.cli.labels import ADVICE, read_labels, refuse_quantity
from svmqp.errors import InputError
from svmqp.files.table import Table
from svmqp.modelling.leaves import Points
from svmqp.storage.model import Model, Source


def for_training(text: str, file: str, arguments: Namespace) -> Data:
    """A file as the options describe it."""
    task = arguments.task or ("classification" if arguments.qid is None else "ranking")
    columns = Columns(text, file, arguments)
    label, query, features = columns.for_training(task)
    layout, categorical = columns.layout, columns.find_all(arguments.categorical)
    if strays := sorted(set(categorical) - set(features)):
        raise InputError(f"{layout.describe(strays[0])} is --categorical, but is not a feature")
    table = Table(text, file, layout, {label, query, *categorical})
    y = None if label is None or task in UNSUPERVISED else _targets(table, label, task, arguments)
    features = with_values(table, features)
    encoding, X = encode_for_training(table, features, categorical)
    source = Source(
        table_width=layout.width,
        positions=tuple(features),
        label_position=label,
        label_name=layout.names[label] if layout.names and label is not None else None,
        query_position=query,
        query_name=layout.names[query] if layout.names and query is not None else None,
        separator=arguments.separator,
        decimal=arguments.decimal,
        header=arguments.header,
    )
    points = Points(X, None if encoding.categories else encoding.names)
    data = Data(file, points, y, source, task, _queries(table, query))
    if arguments.kernel != "precomputed":
        return replace(data, encoding=encoding)
    if encoding.is_needed:
        raise InputError(f"{file} has text or missing cells, so it is not a precomputed kernel")
    return replace(data, is_kernel=True)


def for_prediction(text: str, file: str, arguments: Namespace, model: Model) -> tuple[Model, Data]:
    """A file's encoded features, and the model that takes them so."""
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


def _targets(table: Table, label: int, task: str, arguments: Namespace) -> Any:
    numeric = task != "classification" or table.is_plain_numbers(label)
    if numeric and task == "classification":
        present = table.numbers([label], ADVICE)[~table.missing(label), 0]
        what = f"{table.file}: the label, {table.layout.describe(label)},"
        refuse_quantity(present, what, arguments)
    return read_labels(table, label, numeric=numeric)


def _queries(table: Table, column: int | None) -> Any:
    if column is not None and (missing := table.missing(column)).any():
        table.refuse(column, missing, "every row needs its query")
    return None if column is None else table.text(column)


def _has_numbers(model: Model) -> bool:
    return model.classes is None or all(type(c) in (int, float) for c in model.classes.tolist())
