"""An svmlight file as features, labels and queries, or as a precomputed kernel."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from svmqp.cli.data import Data
from svmqp.cli.labels import refuse_quantity
from svmqp.cli.output import note
from svmqp.errors import InputError
from svmqp.files.svmlight import read_svmlight, serial_numbers
from svmqp.kernels.definitions import Precomputed
from svmqp.modelling.leaves import Points
from svmqp.numerics.arrays import Indices, Matrix, dense
from svmqp.storage.model import Model, Source


def for_training(text: str, file: str, arguments: Namespace) -> Data:
    """A file as the options describe it."""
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


def for_prediction(text: str, file: str, arguments: Namespace, model: Model) -> tuple[Model, Data]:
    """A file's features, and the model, which is widened if the file has more of them."""
    X, y, queries = read_svmlight(text, file)
    model, X = _as_in_training(model, X, file, arguments)
    return model, Data(file, Points.of(X, file), y, model.source, queries=queries)


def _kernel_columns(X: Matrix, file: str, arguments: Namespace) -> Indices | None:
    """The columns that hold a precomputed kernel, if the file is one."""
    if arguments.kernel == "precomputed":
        if (serials := serial_numbers(X)) is None:
            raise InputError(
                f"{file} is not a precomputed kernel, whose rows are 'label 0:serial 1:K(x, x₁) …' "
                "with serial numbers from 1 and a symmetric K"
            )
        return serials
    if arguments.index_base is not None:
        return None
    if (serials := serial_numbers(X)) is not None and arguments.kernel is None:
        return serials
    rows, width = X.shape
    if serials is not None or (
        2 < rows < width and np.array_equal(dense(X[:, :1])[:, 0], range(1, rows + 1))
    ):
        raise InputError(
            f"{file} numbers its rows in feature 0, as a precomputed kernel does; train a "
            "symmetric one with --kernel precomputed, or pass --index-base 0 if these are features"
        )
    return None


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
