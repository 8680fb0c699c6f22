"""The formats of model files, told apart by their first bytes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from svmqp.errors import InputError
from svmqp.files.archive import reading_archive
from svmqp.files.atomic import FilePath
from svmqp.numerics.validation import as_choice
from svmqp.storage.libsvm_reader import read_libsvm
from svmqp.storage.libsvm_writer import write_libsvm
from svmqp.storage.model import Model
from svmqp.storage.model_file import read_model, write_model

_WRITERS = {"svmqp": write_model, "libsvm": write_libsvm}
_SIGNATURES = {
    "svmqp": (b"PK\x03\x04",),
    "libsvm": (b"svm_type",),
    "liblinear": (b"solver_type",),
    "pickle": tuple(bytes([0x80, protocol]) for protocol in range(2, 6)),
    "onnx": tuple(bytes([0x08, version, 0x12]) for version in range(3, 32)),
}
_ADVICE = {
    "liblinear": "it is LIBLINEAR's, which svmqp does not read",
    "pickle": "it is a pickle, which can run code; if you trust it, use svmqp convert --pickle",
    "onnx": "it is ONNX, which svmqp writes but does not read",
}


def format_of(file: FilePath) -> str | None:
    """The format that a file begins as, or None."""
    try:
        with open(file, "rb") as stream:
            start = stream.read(64).removeprefix(b"\xef\xbb\xbf").lstrip()
    except OSError as error:
        raise InputError(f"cannot read {os.fspath(file)}: {error.strerror or error}") from None
    return next((name for name, marks in _SIGNATURES.items() if start.startswith(marks)), None)


def save_model(file: FilePath, model: Model, format: str) -> None:
    """Write a model as ``"svmqp"`` or ``"libsvm"``, whole or not at all."""
    _WRITERS[as_choice(format, "format", _WRITERS)](file, model)


@contextmanager
def opened_model(file: FilePath) -> Iterator[Model]:
    """The model in a file of either format. An error in the block is reported as damage."""
    if (format := format_of(file)) == "libsvm":
        yield read_libsvm(os.fspath(file))
    elif format == "svmqp":
        with reading_archive(file) as archive:
            yield read_model(archive)
    else:
        advice = f": {_ADVICE[format]}" if format else ", nor one of LIBSVM's"
        raise InputError(f"{os.fspath(file)} is not an svmqp model file{advice}")


def load_model(file: FilePath) -> Model:
    """The model in a file of either format."""
    with opened_model(file) as model:
        return model
