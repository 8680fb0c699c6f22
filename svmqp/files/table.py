"""The cells of a CSV file as numbers and text, through pandas."""

import io
import re
import warnings
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from svmqp.errors import InputError
from svmqp.files.table_layout import Layout, require_rectangle
from svmqp.files.text import MISSING, NUMBER, excerpt
from svmqp.numerics.arrays import Floats, Indices, Mask
from svmqp.numerics.validation import LARGEST_VALUE

# pandas rounds correctly by default from 3.1, where it deprecates this option.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT_FLOATS = {"float_precision": "round_trip"} if _OLD_PANDAS else {}
_SWAP_MARKS = str.maketrans(",.", ".,")
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_CODE = re.compile(r"0[0-9]+|[+-]?[0-9]{16,}")
"""Digits that a float would change: a leading zero, or too many of them."""
_AMOUNT = re.compile(r"[-+−(]?[$€£¥]? ?[-−]?(?:[0-9][0-9.,'’\s]*|inf(?:inity)?)[%$€£¥)]?", re.I)
"""A number that we do not read, such as ``$1,250``. It must not pass for a category."""

# A scale such as 2, 3, 4, "5more" is text. It has few numbers, and its words are not rare.
_MOST_LEVELS, _LEAST_WORD_SHARE = 10, 0.05


class _Distinct(NamedTuple):
    """The different cells of a column of text, and which of them each row has."""

    cells: Any
    numbers: Floats
    missing: Mask
    codes: Indices


class Table:
    """The rows of a file that are not empty. ``verbatim`` columns are kept as they were written."""

    def __init__(
        self, text: str, file: str, layout: Layout, verbatim: Collection[int | None]
    ) -> None:
        self.file, self.layout = file, layout
        body = text.split("\n", layout.skipped)[-1].encode(errors="replace")
        # Spare columns take trailing separators, and show cells that belong to no column.
        first_line = body.partition(b"\n")[0]
        fields = max(layout.width, first_line.count(layout.separator.encode()) + 1) + 1
        try:
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                frame = pd.read_csv(
                    io.BytesIO(body),
                    sep=layout.separator,
                    decimal=layout.decimal,
                    header=None,
                    names=range(fields),
                    index_col=False,
                    dtype={at: str for at in verbatim if at is not None},
                    keep_default_na=False,
                    na_values=[""],
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    low_memory=False,
                    **_EXACT_FLOATS,
                )
        except (ValueError, OverflowError, pd.errors.ParserWarning) as error:
            require_rectangle(text, file, layout)
            raise InputError(f"{file} cannot be read as a table: {error}".strip()) from None
        written = frame.select_dtypes(exclude=["number", "bool"]).columns
        for column in written:
            cells = frame[column].astype("string").str.strip()
            frame[column] = cells.mask(cells == "")
        # A copy joins the columns into one block, which is far quicker for a wide table.
        self._frame = frame.copy().dropna(how="all")
        self._blank = self._frame.isna().to_numpy()
        if (beyond := ~self._blank[:, layout.width :].all(axis=1)).any():
            require_rectangle(text, file, layout)
            raise InputError(f"{file}, row {self._row(beyond)}: more fields than columns")
        self._written = {at: self._distinct(at) for at in written if at < layout.width}
        self._refuse_remarks()

    def __len__(self) -> int:
        return len(self._frame)

    def missing(self, column: int) -> Mask:
        """The rows in which a column has no value."""
        if distinct := self._written.get(column):
            return distinct.missing[distinct.codes]
        blank: Mask = self._blank[:, column]
        return blank

    def is_text(self, column: int) -> bool:
        """Whether a column holds categories, as opposed to numbers and perhaps a stray word."""
        if (distinct := self._written.get(column)) is None:
            return False
        words = np.isnan(distinct.numbers) & ~distinct.missing
        words[words] = [not _AMOUNT.fullmatch(cell) for cell in distinct.cells[words]]
        if not words.any():
            return False
        numbers, counts = ~words & ~distinct.missing, np.bincount(distinct.codes)
        word_rows, number_rows = counts[words].sum(), counts[numbers].sum()
        if numbers.sum() <= words.sum() and number_rows < word_rows:
            return True
        is_scale = numbers.sum() <= _MOST_LEVELS and (distinct.numbers[numbers] % 1 == 0).all()
        return bool(is_scale and word_rows > max(2, _LEAST_WORD_SHARE * len(self)))

    def text(self, column: int) -> Any:
        """A verbatim or text column as an array of strings, with ``""`` for a missing value."""
        distinct = self._written[column]
        return np.where(distinct.missing, "", distinct.cells)[distinct.codes]

    def numbers(self, columns: Sequence[int], advice: str) -> Floats:
        """Some columns as a matrix, with NaN for a missing value. Any other cell is an error."""
        X = np.empty((len(self), len(columns)))
        is_written = np.isin(columns, list(self._written))
        parsed = np.array(columns, dtype=np.intp)[~is_written]
        X[:, ~is_written] = self._frame.iloc[:, parsed].to_numpy(dtype=np.float64)
        bad = np.zeros(X.shape, dtype=bool)
        for at in np.flatnonzero(is_written).tolist():
            distinct = self._written[columns[at]]
            X[:, at] = distinct.numbers[distinct.codes]
            bad[:, at] = np.isnan(X[:, at]) & ~self.missing(columns[at])
        bad |= np.abs(X) > LARGEST_VALUE
        if faulty := [columns[at] for at in np.flatnonzero(bad.any(axis=0)).tolist()]:
            if others := ", ".join(map(self.layout.describe, faulty[1:9])):
                advice += f" (also at fault: {others}{', …' * (len(faulty) > 9)})"
            self.refuse(faulty[0], bad[:, columns.index(faulty[0])], advice)
        return X

    def is_plain_numbers(self, column: int) -> bool:
        """Whether every value of a verbatim column is a number that a float keeps."""
        distinct = self._written[column]
        cells = distinct.cells[~distinct.missing]
        return bool((np.abs(distinct.numbers[~distinct.missing]) <= LARGEST_VALUE).all()) and not (
            any(_CODE.fullmatch(cell) or cell.lower() in _TRUTH_VALUES for cell in cells)
        )

    def refuse(self, column: int, where: Mask, advice: str) -> NoReturn:
        """Raise an error that names the first of some cells, and what is wrong with it."""
        cell = self._frame[column].iloc[where.argmax()]
        cell, mark = "" if pd.isna(cell) else str(cell), self.layout.decimal
        if cell.lower() in MISSING:
            fault = "the value is missing" + f" ({cell!r})" * bool(cell)
        elif NUMBER.fullmatch(cell.replace(",", ".")) and ("," in cell or mark != "."):
            fault = f"{excerpt(cell)} is not a number with the decimal mark {mark!r}"
            advice = "write it without thousands separators, or give the mark with --decimal"
        elif NUMBER.fullmatch(cell) or cell.lstrip("-") == "inf":
            fault = f"{excerpt(cell)} is beyond the limit of ±{LARGEST_VALUE:g}"
        else:
            fault = f"{excerpt(cell)} is text, not a number"
        place = f"{self.file}, {self.layout.describe(column)}, row {self._row(where)}"
        raise InputError(f"{place}: {fault}; {advice}")

    def _distinct(self, column: int) -> _Distinct:
        codes, index = pd.factorize(self._frame[column].fillna(""))
        cells = index.to_numpy(dtype=object)
        marks = _SWAP_MARKS if self.layout.decimal == "," else {}
        numbers = [
            float(cell) if NUMBER.fullmatch(cell) else _TRUTH_VALUES.get(cell.lower(), np.nan)
            for cell in (each.translate(marks) for each in cells)
        ]
        missing = np.array([cell.lower() in MISSING for cell in cells], dtype=bool)
        return _Distinct(cells, np.array(numbers), missing, codes)

    def _refuse_remarks(self) -> None:
        """A line such as a footer must not become a row whose other cells are filled in."""
        if self.layout.width > 2 and (first := self._written.get(0)):
            is_unique = (np.bincount(first.codes) == 1) & np.isnan(first.numbers) & ~first.missing
            if (remarks := is_unique[first.codes] & self._blank[:, 1:].all(axis=1)).any():
                remark = excerpt(first.cells[first.codes[remarks.argmax()]])
                raise InputError(
                    f"{self.file}, row {self._row(remarks)}: {remark} stands alone, so it is a "
                    "remark or a row that was cut short; remove it"
                )

    def _row(self, where: Mask) -> int:
        """The first of some rows, numbered as in an editor or a spreadsheet."""
        return int(self._frame.index[where.argmax()]) + self.layout.skipped + 1
