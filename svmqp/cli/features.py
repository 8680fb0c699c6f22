"""The feature columns of a table as a matrix, with a line that says what that took."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from svmqp.cli.output import counted, listing, note
from svmqp.errors import InputError
from svmqp.files.table import Table
from svmqp.files.text import excerpt
from svmqp.numerics.arrays import Floats, Matrix
from svmqp.storage.encoding import Encoding, category_key

_FEW_CATEGORIES = 20  # So few may well occur once each, in a small table.
_STRAY_WORD = "correct it, or name the column with --ignore, --categorical or --label"


def with_values(table: Table, columns: Sequence[int]) -> list[int]:
    """The columns that are not wholly missing."""
    empty = {at for at in columns if table.missing(at).all()}
    described = listing(map(table.layout.describe, sorted(empty)))
    if len(empty) == len(columns):
        raise InputError(f"{table.file}: no feature has any value ({described})")
    if empty:
        note(f"{table.file}: left out {described}, for having no values")
    return [at for at in columns if at not in empty]


def encode_for_training(
    table: Table, columns: Sequence[int], categorical: Collection[int]
) -> tuple[Encoding, Matrix]:
    """Fit an encoding to some columns. ``categorical`` ones are text, whatever they look like."""
    texts, remarks = {}, []
    for at, column in enumerate(columns):
        if column in categorical:
            texts[at] = table.text(column)
        elif table.is_text(column):
            _refuse_identifiers(table, column)
            texts[at], respelt = _with_one_spelling(table.text(column))
            remarks += respelt
    numbers = table.numbers([c for at, c in enumerate(columns) if at not in texts], _STRAY_WORD)
    names = table.layout.names and tuple(table.layout.names[column] for column in columns)
    encoding = Encoding.of(names, numbers, texts)
    _warn_of_row_numbers(table, [columns[at] for at in encoding.numeric], numbers)
    done = _filling(numbers)
    if texts:
        text_columns = listing((_name(table, columns[at]) for at in texts), 6)
        indicators = counted(encoding.features - len(encoding.medians), "feature")
        done.insert(0, f"one-hot encoded the text of {text_columns} as {indicators}")
    if missing := sum(int((cells == "").sum()) for cells in texts.values()):
        done.append(f"gave {counted(missing, 'missing text cell')} a category of their own")
    if remarks:
        done.append(f"read {listing(remarks, 3)}")
    _say(table, done)
    return encoding, encoding.apply(numbers, texts)


def encode_for_prediction(
    table: Table, columns: Sequence[int], encoding: Encoding | None
) -> Matrix:
    """Some columns, encoded as in training."""
    advice = "the model takes a number there"
    if encoding is None:
        numbers = table.numbers(columns, advice)
        for at in np.flatnonzero(np.isnan(numbers).any(axis=0)).tolist():
            table.refuse(columns[at], np.isnan(numbers[:, at]), "the model has none to fill in")
        return numbers
    numbers = table.numbers([columns[at] for at in encoding.numeric], advice)
    texts = {at: table.text(columns[at]) for at in encoding.categories}
    _say(table, _filling(numbers) + _unseen(table, columns, encoding, texts))
    return encoding.apply(numbers, texts)


def _refuse_identifiers(table: Table, column: int) -> None:
    counts = Counter(table.text(column))
    counts.pop("", None)
    once = sum(count == 1 for count in counts.values())
    if 2 * once > counts.total() and len(counts) > min(_FEW_CATEGORIES, len(table) - 1):
        raise InputError(
            f"{table.file}, {table.layout.describe(column)}: {len(counts):,} different texts, such "
            f"as {excerpt(next(iter(counts)))}, in {counts.total():,} rows look like identifiers, "
            "not categories; leave the column out with --ignore, or keep it with --categorical"
        )


def _warn_of_row_numbers(table: Table, columns: Sequence[int], numbers: Floats) -> None:
    """Numbered rows may be a feature, such as time. In a sorted file they give the label away."""
    if len(table) > _FEW_CATEGORIES:
        for at in np.flatnonzero(numbers[1] - numbers[0] == 1).tolist():
            if (np.diff(numbers[:, at]) == 1).all():
                note(
                    f"warning: {table.layout.describe(columns[at])} counts the rows; "
                    "if it is an identifier, leave it out with --ignore"
                )


def _with_one_spelling(cells: Any) -> tuple[Any, list[str]]:
    """Each category in its commonest spelling, and what was changed."""
    usual: dict[str, str] = {}
    spelling = {
        # Single letters may well be categories in both cases.
        cell: usual.setdefault(category_key(cell), cell) if len(cell) > 1 else cell
        for cell, _ in Counter(cells).most_common()
    }
    changes = [f"{excerpt(old)} as {excerpt(new)}" for old, new in spelling.items() if old != new]
    return np.array([spelling[cell] for cell in cells], dtype=object) if changes else cells, changes


def _filling(numbers: Floats) -> list[str]:
    if not (missing := np.isnan(numbers)).any():
        return []
    cells = counted(int(missing.sum()), "missing cell")
    columns = counted(int(missing.any(axis=0).sum()), "column")
    return [f"filled {cells} in {columns} with the training median"]


def _unseen(
    table: Table, columns: Sequence[int], encoding: Encoding, texts: Mapping[int, Any]
) -> list[str]:
    unseen = [
        f"{excerpt(cell) if cell else 'a missing value'} in {table.layout.describe(columns[at])}"
        for at, cells in texts.items()
        for cell in dict.fromkeys(cells[encoding.codes(at, cells) < 0])
    ]
    return [f"set no category for what training never saw: {listing(unseen, 5)}"] if unseen else []


def _name(table: Table, column: int) -> str:
    return excerpt(table.layout.names[column]) if table.layout.names else f"column {column + 1}"


def _say(table: Table, done: Sequence[str]) -> None:
    if done:
        note(f"{table.file}: {'; '.join(done)}")
