"""svmlight (LIBSVM) data files, through scikit-learn's reader."""

import io
import re
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError, TooLargeError
from svmqp.files.text import excerpt
from svmqp.numerics.arrays import Floats, Indices, Matrix
from svmqp.numerics.limits import MAX_FEATURES, require_width
from svmqp.numerics.validation import LARGEST_VALUE

_ENTRY_LINE = re.compile(r"^[ \t]*(\S+[ \t]+)?(qid:\d+[ \t]+)?-?\d+:[^\s,;:]+(\s|$)", re.MULTILINE)
_DATA_LINE = re.compile(r"^[ \t]*[^#\s]", re.MULTILINE)
_QUERY = re.compile(r"^[ \t]*[^#\s]+(?:[ \t]+qid:([^#\s]+))?", re.MULTILINE)
_SEVERAL_LABELS = re.compile(rb"\s*[^\s,:]+(, ?[^\s,:]+)+(\s|$)")
_SAMPLE_CHARACTERS = 1 << 16


class Rows(NamedTuple):
    """Sparse rows in which column j holds the file's index j, with their labels and any ``qid``."""

    X: Matrix
    y: Floats
    queries: Any


def looks_like_svmlight(text: str) -> bool:
    """Whether an early line starts with a label and an ``index:value`` pair."""
    return _ENTRY_LINE.search(text, 0, _SAMPLE_CHARACTERS) is not None


def read_svmlight(text: str, file: str) -> Rows:
    """The rows of a file. An error names the line."""
    X, y = _parse(text, file)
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
    return Rows(sp.csr_array(X), y, _queries(text, file))


def serial_numbers(X: Matrix) -> Indices | None:
    """Each row's number, if the rows are LIBSVM's ``0:serial 1:K(x, x₁) 2:K(x, x₂) …``."""
    if X.shape[0] >= X.shape[1]:
        return None
    serials = X[:, :1].toarray().ravel()
    numbered = (serials % 1 == 0).all() and serials.min() >= 1 and serials.max() < X.shape[1]
    if len(serials) < 2 or not numbered or len(np.unique(serials)) < len(serials):
        return None
    columns: Indices = serials.astype(np.intp)
    gram = X[:, columns]
    # Files keep some six digits, and a program may round the two triangles differently.
    return columns if abs(gram - gram.T).max() < 1e-4 * abs(gram).max() else None


def _parse(text: str, file: str) -> Any:
    from sklearn.datasets import load_svmlight_file

    content = text.encode(errors="replace")
    stream = io.BytesIO(content)
    try:
        return load_svmlight_file(stream, zero_based=True)
    except (ValueError, OverflowError) as error:
        # The reader takes a line at a time, so the stream stands just after the one at fault.
        *earlier, line = content[: stream.tell()].removesuffix(b"\n").split(b"\n")
        place, shown = f"{file}, line {len(earlier) + 1}", excerpt(line.decode(errors="replace"))
        if isinstance(error, OverflowError):
            raise TooLargeError(
                f"{place}: a feature index is past the limit of {MAX_FEATURES:,}"
            ) from None
        if _SEVERAL_LABELS.match(line):
            raise InputError(
                f"{place}: {shown} has several labels, or a decimal comma; svmqp takes one label "
                "a row, so train a multi-label problem as one model for each label"
            ) from None
        raise InputError(
            f"{place}: {shown} is not svmlight data, which is a numeric label and then "
            f"index:value pairs in rising order ({str(error)[:100]})"
        ) from None


def _queries(text: str, file: str) -> Any:
    # scikit-learn's own query_id=True takes time in proportion to the square of the rows.
    queries = _QUERY.findall(text) if "qid:" in text else []
    if any(queries) and not all(queries):
        line = _line_of(text, queries.index(""))
        raise InputError(f"{file}, line {line}: it has no qid, and other lines have one")
    return np.array(queries) if any(queries) else None


def _line_of(text: str, row: int) -> int:
    starts = [match.start() for match in _DATA_LINE.finditer(text)]
    return text.count("\n", 0, starts[row]) + 1
