"""Where the table is in a CSV file, and how it is written: judged from its first rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

from svmqp.errors import InputError
from svmqp.files.text import excerpt
from svmqp.numerics.limits import require_memory

NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"})
"""Cells that stand for no value, in lower case."""

# A comma comes late because it may be a decimal mark, and a space because text has them.
_SEPARATORS = "\t;|, "
_SAMPLE_ROWS = 200
_EXCEL_SEPARATOR = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_BYTES_A_CELL = 32


@dataclass(frozen=True)
class Dialect:
    """What the user said about a table; None leaves it to the file."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    line: int

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def is_text(self) -> bool:
        return not any(map(_is_number, self.cells))


@dataclass(frozen=True)
class Layout:
    """How to read a table.

    Attributes:
        names: The header's cells, or None if there is no header.
        width: The number of columns.
        skipped: The lines above the first row of data.
        titles: The lines that were taken for a title.
    """

    separator: str
    decimal: str
    names: tuple[str, ...] | None
    width: int
    skipped: int
    titles: tuple[int, ...]

    def describe(self, column: int) -> str:
        """A column's name, or else its number."""
        name = self.names[column] if self.names else ""
        return f"column {excerpt(name) if name else column + 1}"


def find_layout(
    text: str,
    file: str,
    dialect: Dialect,
    names: Collection[str] = (),
    labels: Collection[str] = (),
) -> Layout:
    """The layout of a table. A model's column ``names`` and ``labels`` help to tell a header."""
    skip, separator = dialect.skip_rows or 0, dialect.separator
    if declared := _EXCEL_SEPARATOR.match(text):
        skip, separator = max(skip, 1), separator or declared[1]
    lines = io.StringIO(text)
    for _ in islice(lines, skip):
        pass
    start = lines.tell()

    def rows_by(candidate: str) -> list[_Row]:
        lines.seek(start)
        return _first_rows(lines, candidate, skip)

    separator = separator or next((s for s in _SEPARATORS if _splits(rows_by(s), s)), ",")
    if not (rows := rows_by(separator)):
        raise InputError(f"{file} has no rows")
    titles = [] if dialect.skip_rows is not None else _titles(rows)
    rows = rows[len(titles) :]
    header = dialect.header
    if header is None:
        header = bool(names) and set(names) <= set(rows[0].cells)
        header = header or _is_header(rows, file, labels)
    body = rows[header:]
    if not body:
        raise InputError(f"{file} has a header and no rows of data")
    for row in body:
        if _used_width(row) > len(rows[0].cells):
            raise InputError(
                f"{file}: line {row.line} has {len(row.cells)} fields, but line {rows[0].line} has "
                f"{len(rows[0].cells)}; correct it, or pass over a title with --skip-rows"
            )
    width = max(map(_used_width, rows))
    require_memory(_BYTES_A_CELL * width * text.count("\n"), f"the table in {file}")
    return Layout(
        separator,
        dialect.decimal or _decimal_mark(body, separator),
        tuple(rows[0].cells[:width]) if header else None,
        width,
        body[0].line - 1,
        tuple(row.line for row in titles),
    )


def _first_rows(lines: io.StringIO, separator: str, line: int) -> list[_Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[_Row] = []
    skipped = line
    try:
        for cells in reader:
            row = _Row([cell.strip() for cell in cells], line + 1)
            line = skipped + reader.line_num
            if row.filled:
                rows.append(row)
            if len(rows) == _SAMPLE_ROWS:
                break
    except csv.Error:  # One enormous field: the wrong separator, or a quote that never closes.
        return rows
    return rows


def _is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell.replace(",", ".")) is not None


def _used_width(row: _Row) -> int:
    return next(at for at in range(len(row.cells), 0, -1) if row.cells[at - 1])


def _usual_width(rows: Sequence[_Row]) -> int:
    counts = Counter(map(_used_width, rows))
    return max(counts, key=lambda width: (counts[width], width))


def _splits(rows: Sequence[_Row], separator: str) -> bool:
    """Whether most rows below the first have several cells. A space must split off numbers."""
    rows = rows[1:] or rows
    split = sum(len(row.cells) > 1 and not (separator == " " and row.is_text) for row in rows)
    return 2 * split > len(rows)


def _titles(rows: Sequence[_Row]) -> Sequence[_Row]:
    """The leading rows that start with words and are too short to be part of the table."""
    width = _usual_width(rows)
    for count, row in enumerate(rows):
        if _used_width(row) >= width or _is_number(row.cells[0]):
            titles = rows[:count]
            # With no header below it, a row of several cells may be a short header or short data.
            if row.is_text or all(len(t.filled) == 1 or t.cells[0][:1] == "#" for t in titles):
                return titles
            break
    return []


def _is_header(rows: Sequence[_Row], file: str, labels: Collection[str]) -> bool:
    first, *rest = rows
    numbers = [cell for cell in first.cells if _is_number(cell)]
    words = {
        at: cell
        for at, cell in enumerate(first.cells)
        if not _is_number(cell) and cell.lower() not in MISSING
    }
    # A word that comes again in its column is a value, such as a label, and not a name.
    lone = [
        word
        for at, word in words.items()
        if word not in labels and all(row.cells[at : at + 1] != [word] for row in rest)
    ]
    counting = len(numbers) > 1 and numbers == [str(at) for at in range(len(numbers))]
    if lone and (counting or not numbers):  # pandas names columns 0, 1, 2 and so on.
        return True
    if not rest or (not lone and (words or not counting)):
        return False
    doubt = f"mixes numbers with the text {excerpt(lone[0])}" if lone else "counts from 0"
    raise InputError(
        f"{file}: line {first.line} {doubt}, so it may be a header or data; "
        "say which with --header or --no-header, or pass over a title with --skip-rows"
    )


def _decimal_mark(rows: Sequence[_Row], separator: str) -> str:
    """A comma only where some number cannot be read as having a thousands separator."""
    cells = (cell for row in rows for cell in row.cells if "," in cell and _is_number(cell))
    return "," if separator != "," and not all(map(_MAYBE_THOUSANDS.fullmatch, cells)) else "."
