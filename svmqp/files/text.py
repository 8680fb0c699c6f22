"""The text of a data file, compressed or not."""

import bz2
import gzip
import lzma
import re
import sys
import unicodedata
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from svmqp.errors import InputError
from svmqp.numerics.limits import require_memory

NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"})
"""Cells that stand for no value, in lower case."""

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_CHUNK_BYTES = 1 << 24
_WORKING_COPIES = 10


def plain_suffix(file: str) -> str:
    """The suffix in lower case, looking through that of a compressor."""
    path = Path(file.lower())
    return (Path(path.stem) if path.suffix in _OPENERS else path).suffix


def read_text(file: str, encoding: str = "utf-8") -> str:
    """A file, or standard input for ``-``, with plain line ends and no byte-order mark."""
    opener = _OPENERS.get(Path(file).suffix.lower(), open)
    content = bytearray()
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else opener(file, "rb") as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                content += chunk
                require_memory(_WORKING_COPIES * len(content), f"reading {file}")
        text = content.decode(encoding)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"cannot read {file}: {getattr(error, 'strerror', 0) or error}") from None
    except LookupError:
        raise InputError(f"unknown --encoding {encoding!r}") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"{file} is not {encoding} text; give an svmlight or CSV file, and name any other "
            "encoding, as in --encoding cp1252 or --encoding utf-16"
        )
    if not (text := text.removeprefix("\ufeff")).strip():
        raise InputError(f"{file} is empty")
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")


def excerpt(text: str, length: int = 40) -> str:
    """A user's text in quotes, short enough for a message."""
    return repr(text if len(text) <= length else text[:length] + "…")


def loosely(name: str) -> str:
    """A name without the differences that come from typing it: case, spacing and a full stop."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
