"""svmlight (LIBSVM) data files, through scikit-learn's reader."""

import io
import re

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError, TooLargeError
from svmqp.files.text import excerpt
from svmqp.numerics.arrays import Floats, Matrix
from svmqp.numerics.limits import MAX_FEATURES, require_width
from svmqp.numerics.validation import LARGEST_VALUE

_ENTRY_LINE = re.compile(r"^[ \t]*(\S+[ \t]+)?(qid:\d+[ \t]+)?-?\d+:[^\s,;:]+(\s|$)", re.MULTILINE)
_DATA_LINE = re.compile(r"^[ \t]*[^#\s]", re.MULTILINE)
_SAMPLE_CHARACTERS = 1 << 16


def looks_like_svmlight(text: str) -> bool:
    """Whether an early line starts with a label and an ``index:value`` pair."""
    return _ENTRY_LINE.search(text, 0, _SAMPLE_CHARACTERS) is not None


def read_svmlight(text: str, file: str) -> tuple[Matrix, Floats]:
    """Sparse rows in which column j holds the file's index j, and their labels."""
    from sklearn.datasets import load_svmlight_file

    content = text.encode(errors="replace")
    stream = io.BytesIO(content)
    try:
        X, y = load_svmlight_file(stream, zero_based=True)
    except (ValueError, OverflowError) as error:
        # The reader takes a line at a time, so the stream stands just after the one at fault.
        *earlier, line = content[: stream.tell()].removesuffix(b"\n").split(b"\n")
        place = f"{file}, line {len(earlier) + 1}"
        if isinstance(error, OverflowError):
            raise TooLargeError(
                f"{place}: a feature index is past the limit of {MAX_FEATURES:,}"
            ) from None
        raise InputError(
            f"{place}: {excerpt(line.decode(errors='replace'))} is not svmlight data, which is a "
            f"numeric label and then index:value pairs in rising order ({str(error)[:100]})"
        ) from None
    if not len(y):
        raise InputError(f"{file} has no rows")
    require_width(X.shape[1] - 1, file)
    if (bad := np.flatnonzero(~(np.abs(y) <= LARGEST_VALUE))).size:
        raise InputError(f"{file}, line {_line_of(text, bad[0])}: the label is {y[bad[0]]}")
    if (bad := np.flatnonzero(~(np.abs(X.data) <= LARGEST_VALUE))).size:
        line_number = _line_of(text, int(X.indptr.searchsorted(bad[0], "right")) - 1)
        raise InputError(
            f"{file}, line {line_number}: feature {X.indices[bad[0]]} is {X.data[bad[0]]}, "
            f"but values must be numbers within ±{LARGEST_VALUE:g}"
        )
    return sp.csr_array(X), y


def _line_of(text: str, row: int) -> int:
    starts = [match.start() for match in _DATA_LINE.finditer(text)]
    return text.count("\n", 0, starts[row]) + 1
