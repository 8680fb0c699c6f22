"""Which columns of a CSV file are the features, and which is the label."""

import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from svmqp.cli.output import listing, note
from svmqp.errors import InputError
from svmqp.files.table_layout import Format, Precedent, find_layout
from svmqp.files.text import excerpt, loosely
from svmqp.storage.model import Model

UNSUPERVISED = ("one-class", "svdd")

_LABEL_NAMES = ("label", "labels", "target", "class")


class Roles(NamedTuple):
    """The positions of the label, of a ranking's queries, and of the features."""

    label: int | None
    query: int | None
    features: list[int]


class Columns:
    """The columns of one file, found by name, whatever its letter case, or by number."""

    def __init__(
        self, text: str, file: str, arguments: Namespace, model: Model | None = None
    ) -> None:
        given = Format(
            arguments.separator, arguments.decimal, arguments.header, arguments.skip_rows
        )
        self.layout = find_layout(text, file, given, _precedent(model))
        self._file, self._arguments = file, arguments
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._loose: dict[str, list[int]] = defaultdict(list)
        for at, name in enumerate(self.layout.names or ()):
            self._exact[name].append(at)
            self._loose[_loose_name(name)].append(at)
        if self.layout.titles:
            note(f"{file}: passed over the title in line {listing(self.layout.titles)}")
        self._given_label = None if arguments.label is None else self._find(arguments.label)
        self._ignored = set(self.find_all(arguments.ignore))
        self._open = [at for at in range(self.layout.width) if at not in self._ignored]
        if self.layout.names and not self.layout.names[0] and self._open[:1] == [0]:
            note(f"{file}: column 1 has no name, so it is taken for row names")
            del self._open[0]

    def for_training(self, task: str) -> Roles:
        """What the options, the names and the order of the columns say."""
        needs_label = task not in UNSUPERVISED
        if self._arguments.qid is not None and task != "ranking":
            raise InputError(f"--qid does not apply to {task}")
        query = self._take_query("qid" if task == "ranking" else None)
        chosen = self.find_all(self._arguments.features)
        label = self._given_label
        if label is None:
            taken = set(chosen)
            label = self._usual_label([at for at in self._open if at not in taken], needs_label)
        if label in chosen:
            raise InputError(
                f"{self.layout.describe(label)} cannot be both the label and a feature"
            )
        features = [at for at in chosen or self._open if at != label and at not in self._ignored]
        if not features or (needs_label and label is None):
            raise InputError(
                f"{self._file} leaves no column for {'the label' if features else 'features'}; "
                f"it was read as a table of {self.layout.width}, split at {self.layout.separator!r}"
                " (see --separator and --format)"
            )
        for at in features if self.layout.names else ():
            name = (self.layout.names or ())[at]
            if not name:
                raise InputError(f"{self._file}: column {at + 1} has no name; give it one")
            self._named(name)
        return Roles(label, query, list(dict.fromkeys(features)))

    def for_prediction(self, model: Model) -> Roles:
        """As in training: by name if both files have names, and otherwise by position."""
        source, query = model.source, self._take_query(model.source.query_name)
        by_name = model.columns and self.layout.names
        if query is None and not by_name and self.layout.width == source.table_width:
            query = source.query_position
        label, features = self._label_and_features(model)
        return Roles(label, query, features)

    def _take_query(self, usual_name: str | None) -> int | None:
        given = self._arguments.qid
        usual = None if usual_name is None else self._named(usual_name)
        query = usual if given is None else self._find(given)
        self._open = [at for at in self._open if at != query]
        return query

    def _label_and_features(self, model: Model) -> tuple[int | None, list[int]]:
        source, label = model.source, self._given_label
        if model.columns and self.layout.names:
            found = [self._named(name) for name in model.columns]
            if missing := [n for n, at in zip(model.columns, found, strict=True) if at is None]:
                raise InputError(
                    f"{self._file} lacks the model's columns {listing(map(excerpt, missing))}; "
                    f"it has {self._names()}"
                )
            features = [at for at in found if at is not None]
            if label is None and source.label_name is not None:
                label = self._named(source.label_name)
            elif label is None:
                taken = set(features)
                label = self._usual_label([at for at in self._open if at not in taken], False)
            return None if label in self._ignored else label, features
        rest = [at for at in self._open if at != label]
        is_wider = source.open_width and label is not None and len(rest) > model.width
        if len(rest) == model.width or is_wider:
            return label, rest if source.positions is None else _in_order(rest, source.positions)
        if label is None and self.layout.width == source.table_width and source.positions:
            label = source.label_position
            return None if label in self._ignored else label, list(source.positions)
        if label is None and len(rest) == model.width + 1 and source.positions is None:
            label = self._usual_label(rest, True)
            return label, [at for at in rest if at != label]
        raise InputError(
            f"{self._file} has {len(rest)} columns, but the model takes {model.width} features, "
            "and there are no names to match them by; use --label and --ignore for the others"
        )

    def _usual_label(self, among: Sequence[int], or_last: bool) -> int | None:
        names = _LABEL_NAMES, () if "x" in self._loose else ("y",)
        for group in names:
            named = [at for name in group for at in self._loose.get(name, ()) if at in among]
            if len(named) > 1:
                described = " or ".join(map(self.layout.describe, named[:2]))
                raise InputError(f"{self._file}: the label may be {described}; choose with --label")
            if named:
                return named[0]
        return among[-1] if among and or_last else None

    def _named(self, name: str) -> int | None:
        matches = self._exact.get(name) or self._loose.get(_loose_name(name), [])
        if len(matches) > 1:
            raise InputError(
                f"{self._file}: columns {matches[0] + 1} and {matches[1] + 1} are both named "
                f"{excerpt(name)}; rename one"
            )
        return matches[0] if matches else None

    def _find(self, given: str) -> int:
        if (at := self._named(given)) is not None:
            return at
        number = int(given) if re.fullmatch(r" *-?[0-9]{1,9} *", given) else 0
        if 0 < abs(number) <= self.layout.width:
            return number - 1 if number > 0 else self.layout.width + number
        has = self._names() if self.layout.names else "no header"
        raise InputError(
            f"{self._file} has no column {excerpt(given)}; it has {has}, "
            f"and its columns are numbered from 1 to {self.layout.width}"
        )

    def find_all(self, given: Sequence[str]) -> list[int]:
        """The columns that an option lists."""
        parts = ([each] if each in self._exact else each.split(",") for each in given)
        return [self._find(name) for names in parts for name in names]

    def _names(self) -> str:
        return listing(map(excerpt, self.layout.names or ()), 30)


def _precedent(model: Model | None) -> Precedent:
    if model is None:
        return Precedent()
    source = model.source
    values = set() if model.classes is None else set(map(str, model.classes))
    values.update(*(model.encoding.categories.values() if model.encoding else ()))
    given = Format(source.separator, source.decimal, False if source.header is False else None)
    return Precedent(given, model.columns or (), values)


def _loose_name(name: str) -> str:
    return loosely(name).removeprefix("# ")  # As numpy.savetxt writes the first one.


def _in_order(columns: Sequence[int], positions: Sequence[int]) -> list[int]:
    """The columns of a file that holds only the features, in the order that training chose."""
    column_at = dict(zip(sorted(positions), columns, strict=True))
    return [column_at[position] for position in positions]
