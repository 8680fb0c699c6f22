"""``svmqp convert``."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from svmqp.cli.output import model_output, say, say_json
from svmqp.errors import InputError
from svmqp.solving.solution import Solution
from svmqp.storage.formats import format_of, load_model, save_model
from svmqp.storage.model import Model

_NAMES = {"svmqp": "svmqp's format", "libsvm": "LIBSVM's format", "onnx": "ONNX"}


def convert(arguments: Namespace) -> None:
    """Write a model in another format."""
    source = arguments.source
    file, found = model_output(arguments, source), format_of(source)
    suffix = Path(file).suffix.lower().removeprefix(".")
    other = "libsvm" if found == "svmqp" else "svmqp"
    format = arguments.format or (suffix if suffix in _NAMES else other)
    if arguments.pickle and found in _NAMES:
        raise InputError(f"{source} is not a pickle, but in {_NAMES[found]}; leave out --pickle")
    model = _unpickled(source) if arguments.pickle else load_model(source)
    if format == "onnx":
        _write_onnx(file, model)
    else:
        save_model(file, model, format)
    if arguments.json:
        say_json({"output": file, "format": format, "features": model.width})
    else:
        say(f"wrote {file} in {_NAMES[format]}: {repr(model)[1:-1].partition(': ')[2]}")


def _unpickled(file: str) -> Model:
    import joblib
    from sklearn.exceptions import NotFittedError

    from svmqp.estimators.saving import model_of

    try:
        stored: Any = joblib.load(file)  # It reads plain pickles too.
    except Exception as error:  # A pickle runs code, which may raise anything.
        raise InputError(f"cannot load the pickle {file}: {error!r}") from error
    if isinstance(stored, Solution):
        return stored.to_model()
    try:
        return stored if isinstance(stored, Model) else model_of(stored)
    except NotFittedError:
        raise InputError(f"the estimator in {file} is not fitted") from None


def _write_onnx(file: str, model: Model) -> None:
    try:
        from svmqp.onnx.export import write_onnx
    except ModuleNotFoundError as error:
        raise InputError(str(error)) from None
    write_onnx(file, model)
