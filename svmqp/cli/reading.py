"""The reader that all commands share: an svmlight or CSV file as features and labels."""

import re
from argparse import Namespace
from dataclasses import replace

from svmqp.cli import svmlight_data, table_data
from svmqp.cli.data import Data
from svmqp.errors import InputError
from svmqp.files.svmlight import looks_like_svmlight
from svmqp.files.text import plain_suffix, read_text
from svmqp.storage.model import Model

_ARFF = re.compile(r"(?:[ \t]*(?:%.*)?\n)*+[ \t]*@relation\s", re.IGNORECASE)
_CSV_OPTIONS = ("label", "features", "ignore", "categorical", "qid", "skip_rows")


def read_for_training(file: str, arguments: Namespace) -> Data:
    """A file as the options describe it."""
    text = read_text(file, arguments.encoding)
    reader = svmlight_data if _is_svmlight(text, file, arguments) else table_data
    data: Data = reader.for_training(text, file, arguments)
    return replace(data, source=replace(data.source, is_ranking=data.task == "ranking"))


def read_for_prediction(file: str, arguments: Namespace, model: Model) -> tuple[Model, Data]:
    """A file's features, and the model as it takes them."""
    text = read_text(file, arguments.encoding)
    if _is_svmlight(text, file, arguments):
        return svmlight_data.for_prediction(text, file, arguments, model)
    return table_data.for_prediction(text, file, arguments, model)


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
