"""What commands write: results to standard output, remarks to standard error, and files."""

import json
import math
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from svmqp.errors import InputError


def say(text: str, *, aside: bool = False) -> None:
    """Print a line with any terminal codes in it spelled out."""
    from svmqp.research.tables import printable  # Too slow an import for --help.

    print(printable(text), file=sys.stderr if aside else sys.stdout)


def note(text: str) -> None:
    """Make a remark that is no part of the result."""
    say(f"svmqp: {text}", aside=True)


def say_json(result: Any) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    print(json.dumps(_finite(result), indent=2, default=str))


def listing(values: Iterable[Any], most: int = 12) -> str:
    """The first few of some values."""
    shown = [str(value) for value in values]
    return ", ".join(shown[:most]) + (f", … ({len(shown):,} in all)" if len(shown) > most else "")


def counted(count: int, noun: str) -> str:
    """A number with its noun."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shows_progress(arguments: Namespace) -> bool:
    """Whether progress was asked for, or else whether someone is watching."""
    return sys.stderr.isatty() if arguments.progress is None else bool(arguments.progress)


def output_file(arguments: Namespace, *inputs: str, default: str | None = None) -> str | None:
    """The file to write, checked before any long work and never one of the inputs."""
    given: list[str] = [f for f in (getattr(arguments, "target", None), arguments.output) if f]
    if len(given) > 1:
        raise InputError(f"both {given[0]} and {given[1]} are given as the output; keep one")
    if (file := given[0] if given else default) in (None, "-"):
        return None
    target = Path(str(file))
    if not target.parent.is_dir():
        raise InputError(f"cannot write {file}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {file}: it is a folder or a device, not a file")
    if target.exists() and any(Path(f).exists() and target.samefile(f) for f in inputs):
        raise InputError(f"{file} is an input, and writing to it would destroy it")
    return file


def model_output(arguments: Namespace, data: str) -> str:
    """The model file to write. It replaces nothing but another model."""
    from svmqp.storage.formats import format_of

    if (file := output_file(arguments, data)) is None:
        raise InputError("name the model file to write, after the input or with -o")
    is_new = not Path(file).exists() or not Path(file).stat().st_size
    if not is_new and format_of(file) not in ("svmqp", "libsvm", "onnx"):
        raise InputError(f"{file} exists and is not a model file; remove it, or give another name")
    return file


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
