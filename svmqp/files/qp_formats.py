"""QP files by suffix. A QP is a mapping of its fields here, named as ``QP`` names them."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from svmqp.errors import InputError, TooLargeError
from svmqp.files.atomic import FilePath, replacing
from svmqp.files.qp_arrays import read_mat, read_npz, write_mat, write_npz
from svmqp.files.qp_mps import write_mps
from svmqp.files.qp_mps_reader import read_mps

_Built = TypeVar("_Built")
_FORMATS = {
    ".mps": (read_mps, write_mps),
    ".qps": (read_mps, write_mps),
    ".mat": (read_mat, write_mat),
    ".npz": (read_npz, write_npz),
}
QP_SUFFIXES = tuple(_FORMATS)


def write_qp(file: FilePath, fields: Mapping[str, Any]) -> None:
    """Write the file whole or not at all."""
    _, write = _FORMATS[_suffix(file)]
    with replacing(file) as draft:
        try:
            write(draft, fields)
        except ValueError as error:
            raise InputError(f"cannot write {os.fspath(file)}: {error}") from None


def read_qp(file: FilePath, build: Callable[..., _Built]) -> _Built:
    """``build`` called with the file's fields. Whatever goes wrong is an error that names it."""
    read, _ = _FORMATS[suffix := _suffix(file)]
    name = os.fspath(file)
    try:
        with open(file, "rb"):
            pass
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', error)}") from None
    try:
        return build(**read(Path(file)))
    except (TooLargeError, MemoryError) as error:
        raise TooLargeError(f"cannot load {name}: {error or 'out of memory'}") from None
    # The libraries report damage in many ways, and none documents them all.
    except Exception as error:
        raise InputError(f"{name} is not a usable QP in {suffix} format: {error}") from error


def _suffix(file: FilePath) -> str:
    if not isinstance(file, str | os.PathLike):
        raise InputError(f"file must be a path, not {type(file).__name__}")
    if (suffix := Path(file).suffix.lower()) not in _FORMATS:
        raise InputError(
            f"{os.fspath(file)}: the name of a QP file must end in {', '.join(QP_SUFFIXES)}"
        )
    return suffix
