"""The cells of a CSV file as features and labels, through pandas. Nothing is dropped or guessed."""

import io
import re
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from svmqp.errors import InputError
from svmqp.files.table_layout import MISSING, NUMBER, Layout
from svmqp.files.text import excerpt
from svmqp.numerics.arrays import Floats, Mask
from svmqp.numerics.validation import LARGEST_VALUE

# pandas rounds correctly by default from 3.1, where it deprecates this option.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT_FLOATS = {"float_precision": "round_trip"} if _OLD_PANDAS else {}
_SWAP_MARKS = str.maketrans(",.", ".,")
_TRUTH_VALUES = {"true": "1", "false": "0"}
_CODE = re.compile(r"0[0-9]+|[+-]?[0-9]{16,}")
"""Digits that a float would change: a leading zero, or too many of them."""


class Table:
    """The rows of a file that are not empty. The ``label`` column is kept as it was written."""

    def __init__(self, text: str, file: str, layout: Layout, label: int | None) -> None:
        self._file, self._layout, self._label = file, layout, label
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
                    dtype=None if label is None else {label: str},
                    keep_default_na=False,
                    na_values=[""],
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    low_memory=False,
                    **_EXACT_FLOATS,
                )
        except (ValueError, OverflowError, pd.errors.ParserWarning) as error:
            raise InputError(self._explain(str(error))) from None
        for column in frame.select_dtypes(exclude=["number", "bool"]):
            cells = frame[column].astype("string").str.strip()
            frame[column] = cells.mask(cells == "")
        # A copy joins the columns into one block, which is far quicker for a wide table.
        self._frame = frame.copy().dropna(how="all")
        if (beyond := self._frame.iloc[:, layout.width :].notna().any(axis=1)).any():
            raise InputError(self._too_long(self._row(beyond.to_numpy())))

    def features(self, columns: Sequence[int]) -> Floats:
        """Some columns as a matrix of finite numbers."""
        chosen = self._frame.iloc[:, list(columns)]
        written = chosen.select_dtypes(exclude=["number", "bool"]).columns
        as_numbers = {column: self._numbers(column, truth_values=True) for column in written}
        X = np.empty(chosen.shape)
        is_written = np.isin(columns, written)
        X[:, ~is_written] = chosen.drop(columns=written).to_numpy(dtype=np.float64)
        for at in np.flatnonzero(is_written).tolist():
            X[:, at] = as_numbers[columns[at]]
        bad = ~(np.abs(X) <= LARGEST_VALUE)
        if faulty := [columns[at] for at in np.flatnonzero(bad.any(axis=0)).tolist()]:
            advice = "correct it, leave the column out with --ignore, or make it the --label"
            if others := ", ".join(map(self._layout.describe, faulty[1:9])):
                advice += f" (also at fault: {others}{', …' * (len(faulty) > 9)})"
            self._refuse(faulty[0], bad[:, columns.index(faulty[0])], advice)
        return X

    @property
    def has_labels(self) -> bool:
        """Whether there is a label column with anything in it."""
        return self._label is not None and not self._missing(self._label).all()

    def labels(self, numeric: bool | None) -> Any:
        """The label column as numbers or as text; for None, as numbers if all of them are."""
        assert self._label is not None
        column, advice = self._label, "correct it, or choose the label column with --label"
        if (missing := self._missing(column)).any():
            self._refuse(column, missing, advice)
        numbers, cells = self._numbers(column), self._frame[column]
        bad = ~(np.abs(numbers) <= LARGEST_VALUE)
        if numeric is None:
            numeric = not bad.any() and not any(map(_CODE.fullmatch, cells.unique()))
        if numeric and bad.any():
            self._refuse(column, bad, advice)
        return numbers if numeric else cells.to_numpy(dtype=object)

    def _missing(self, column: int) -> Mask:
        missing: Mask = self._frame[column].fillna("").str.lower().isin(MISSING).to_numpy()
        return missing

    def _numbers(self, column: int, *, truth_values: bool = False) -> Floats:
        """A column of text as numbers, with NaN for any other cell."""
        codes, cells = pd.factorize(self._frame[column].fillna(""))
        marks = _SWAP_MARKS if self._layout.decimal == "," else {}
        words = _TRUTH_VALUES if truth_values else {}
        spelt = (words.get(cell.lower(), cell).translate(marks) for cell in cells)
        numbers = np.array([float(cell) if NUMBER.fullmatch(cell) else np.nan for cell in spelt])
        return np.asarray(numbers[codes])

    def _row(self, where: Mask) -> int:
        """The first of some rows, numbered as in an editor or a spreadsheet."""
        return int(self._frame.index[where.argmax()]) + self._layout.skipped + 1

    def _refuse(self, column: int, where: Mask, advice: str) -> NoReturn:
        cell = self._frame[column].iloc[where.argmax()]
        cell = "" if pd.isna(cell) else str(cell)
        if cell.lower() in MISSING:
            fault = "the value is missing" + f" ({cell!r})" * bool(cell)
        elif NUMBER.fullmatch(cell.replace(",", ".")) and (
            "," in cell or self._layout.decimal != "."
        ):
            fault = (
                f"{excerpt(cell)} is not a number with the decimal mark {self._layout.decimal!r}"
            )
            advice = "write it without thousands separators, or give the mark with --decimal"
        elif NUMBER.fullmatch(cell) or cell.lstrip("-") == "inf":
            fault = f"{excerpt(cell)} is beyond the limit of ±{LARGEST_VALUE:g}"
        else:
            fault = f"{excerpt(cell)} is text, not a number"
        place = f"{self._file}, {self._layout.describe(column)}, row {self._row(where)}"
        raise InputError(f"{place}: {fault}; {advice}")

    def _too_long(self, row: int) -> str:
        return f"{self._file}, row {row}: more fields than the table's {self._layout.width} columns"

    def _explain(self, message: str) -> str:
        if found := re.search(r"fields in line (\d+)", message):
            return self._too_long(int(found[1]) + self._layout.skipped)
        if found := re.search(r"EOF inside string starting at row (\d+)", message):
            row = int(found[1]) + self._layout.skipped + 1
            return f"{self._file}, row {row}: a quotation mark is never closed"
        return f"{self._file} cannot be read as a table: {message.strip()}"
