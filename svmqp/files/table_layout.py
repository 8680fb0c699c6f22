"""Where the table is in a CSV file, and how it is written: judged from its first rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from svmqp.errors import InputError
from svmqp.files.text import MISSING, NUMBER, excerpt
from svmqp.numerics.limits import require_memory

_SEPARATORS = ",;\t| "
_SAMPLE_ROWS = 200
_SNIFFED_CHARACTERS = 1 << 15
_EXCEL_SEPARATOR = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_COMMENTED_NAME = re.compile(r"# (\S+)")
_BYTES_A_CELL = 32


@dataclass(frozen=True)
class Format:
    """What the user said about a table; None leaves it to the file."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None


@dataclass(frozen=True)
class Precedent:
    """What a model remembers of its training file. It settles what a new file leaves open.

    Attributes:
        names: The names of the features' columns.
        values: The classes and categories, which cannot be names.
    """

    format: Format = field(default_factory=Format)
    names: Collection[str] = ()
    values: Collection[str] = ()


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    line: int

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1]), 0)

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


def find_layout(text: str, file: str, given: Format, precedent: Precedent) -> Layout:
    """The layout of a table."""
    skip, separator = given.skip_rows or 0, given.separator
    if declared := _EXCEL_SEPARATOR.match(text):
        skip, separator = max(skip, 1), separator or declared[1]
    separator = separator or _sniff_separator(text, skip, precedent.format.separator)
    if not (rows := list(islice(_rows(text, separator, skip), _SAMPLE_ROWS))):
        raise InputError(f"{file} has no rows")
    titles = 0 if given.skip_rows is not None else _count_titles(rows, precedent.names)
    title_lines, rows = tuple(row.line for row in rows[:titles]), rows[titles:]
    header = _is_header(rows, file, precedent) if given.header is None else given.header
    if header:
        rows[0] = _uncommented(rows[0], separator)
    if not (body := rows[header:]):
        raise InputError(f"{file} has a header and no rows of data")
    _require_fit(body, len(rows[0].cells), file)
    width = max(row.width for row in rows)
    require_memory(_BYTES_A_CELL * width * text.count("\n"), f"the table in {file}")
    return Layout(
        separator,
        given.decimal or _decimal_mark(body, separator, precedent.format.decimal),
        tuple(rows[0].cells[:width]) if header else None,
        width,
        body[0].line - 1,
        title_lines,
    )


def require_rectangle(text: str, file: str, layout: Layout) -> None:
    """Name the first line of the whole file that does not fit the layout, if there is one."""
    last = _require_fit(_rows(text, layout.separator, layout.skipped), layout.width, file)
    if text.split("\n", last - 1)[-1].count('"') % 2:
        raise InputError(f"{file}, row {last}: a quotation mark is never closed")


def _require_fit(rows: Iterable[_Row], width: int, file: str) -> int:
    """Refuse a row that is too long, and return the line of the last one."""
    line = 1
    for row in rows:
        line = row.line
        if row.width > width:
            raise InputError(
                f"{file}, row {line}: more fields ({row.width}) than the table's {width} columns; "
                "correct it, or pass over a title with --skip-rows"
            )
    return line


def _sniff_separator(text: str, skip: int, remembered: str | None) -> str:
    from clevercsv import Sniffer

    lines = "".join(islice(io.StringIO(text), skip, skip + _SAMPLE_ROWS))
    sample = lines.strip()[:_SNIFFED_CHARACTERS]
    below_header = sample.partition("\n")[2] or sample
    if remembered is not None and remembered in below_header:
        return remembered
    candidates = [each for each in _SEPARATORS if each in below_header]
    dialect = Sniffer().sniff(sample, candidates) if candidates else None
    return str(dialect.delimiter) if dialect and dialect.delimiter else ","


def _rows(text: str, separator: str, skip: int) -> Iterator[_Row]:
    """The rows that are not empty."""
    lines = islice(io.StringIO(text), skip, None)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), skip + 1
    with suppress(csv.Error):  # One enormous field, as after a quote that never closes.
        for cells in reader:
            if (row := _Row([cell.strip() for cell in cells], line)).width:
                yield row
            line = skip + reader.line_num + 1
        return
    yield _Row(['"'], line)


def _is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell.replace(",", ".")) is not None


def _uncommented(header: _Row, separator: str) -> _Row:
    """A header without the ``# `` that ``numpy.savetxt`` puts before it."""
    first, *rest = header.cells
    if first == "#" and separator == " ":
        return replace(header, cells=rest)
    if name := _COMMENTED_NAME.fullmatch(first):
        return replace(header, cells=[name[1], *rest])
    return header


def _count_titles(rows: Sequence[_Row], names: Collection[str]) -> int:
    """The leading rows that start with words and are too short to be part of the table."""
    for count, row in enumerate(rows if names else ()):
        if set(names) <= set(row.cells) and row.width >= rows[-1].width:
            return count
    widths = Counter(row.width for row in rows)
    usual = max(widths, key=lambda width: (widths[width], width))
    for count, row in enumerate(rows):
        if row.width >= usual or _is_number(row.cells[0]):
            # With no header below it, a row of several cells may be a short header or short data.
            remarks = all(
                sum(map(bool, above.cells)) == 1 or above.cells[0].startswith("#")
                for above in rows[:count]
            )
            return count if row.is_text or remarks else 0
    return 0


def _is_header(rows: Sequence[_Row], file: str, precedent: Precedent) -> bool:
    first, *rest = rows
    if precedent.names and set(precedent.names) <= set(first.cells):
        return True
    numbers = [cell for cell in first.cells if _is_number(cell)]
    counting = len(numbers) > 1 and numbers == [str(at) for at in range(len(numbers))]
    # A word that comes again in its column is a value, such as a label, and not a name.
    repeated, lone, over_numbers = 0, [], False
    for at, cell in enumerate(first.cells):
        if not _is_number(cell) and cell.lower() not in MISSING:
            below = [row.cells[at] for row in rest if at < len(row.cells)]
            if cell in precedent.values or cell in below:
                repeated += 1
            else:
                lone.append(cell)
                over_numbers |= 2 * sum(map(_is_number, below)) > len(below)
    if lone and (counting or not numbers):  # pandas names columns 0, 1, 2 and so on.
        if over_numbers or len(lone) > repeated:
            return True
    elif not rest or (repeated and not over_numbers) or not (lone or counting):
        return False
    if precedent.format.header is not None:
        return precedent.format.header
    doubt = "counts from 0"
    if lone:
        doubt = f"mixes {'numbers' if numbers else 'values'} with the text {excerpt(lone[0])}"
    raise InputError(
        f"{file}: line {first.line} {doubt}, so it may be a header or data; "
        "say which with --header or --no-header, or pass over a title with --skip-rows"
    )


def _decimal_mark(rows: Sequence[_Row], separator: str, remembered: str | None) -> str:
    """A comma only where some number cannot be read as having a thousands separator."""
    cells = [cell for row in rows for cell in row.cells if "," in cell and _is_number(cell)]
    if cells and remembered is not None:
        return remembered
    return "," if separator != "," and not all(map(_MAYBE_THOUSANDS.fullmatch, cells)) else "."
