"""Read MPS files as Gurobi and CPLEX do, and refuse what those two would read differently.

HiGHS's reader cannot serve: it skips sections that it does not know, and drops small entries.
"""

from array import array
from collections.abc import Callable, Iterable, Iterator
from math import inf, isnan
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.files.qp_mps import named_blocks
from svmqp.files.text import excerpt
from svmqp.numerics.limits import require_memory

_SENSES = {"MIN": 1.0, "MINIMIZE": 1.0, "MAX": -1.0, "MAXIMIZE": -1.0}
_SYNONYMS = {"OBJSEN": "OBJSENSE", "LAZYCONS": "ROWS", "QSECTION": "QUADOBJ"}
_WITH_ARGUMENT = {"NAME", "OBJSENSE", "OBJSEN", "OBJNAME", "QSECTION"}
_BEYOND_A_QP = {
    "QCMATRIX": "quadratic constraints",
    "CSECTION": "cones",
    "SOS": "special ordered sets",
    "SETS": "special ordered sets",
    "INDICATORS": "indicator constraints",
    "GENCONS": "general constraints",
    "PWLOBJ": "a piecewise linear objective",
    "USERCUTS": "cuts for integer variables",
    "SCENARIOS": "several scenarios",
}
_FIXED_FIELDS = ((1, 3), (4, 12), (14, 22), (24, 36), (39, 47), (49, 61))
_FIXED_GAPS = ((0, 1), (3, 4), (12, 14), (22, 24), (36, 39), (47, 49))


def read_mps(file: Path) -> dict[str, Any]:
    """The fields of a file in free or fixed format. A maximisation comes back negated."""
    require_memory(8 * file.stat().st_size, "the file")
    faults = []
    for split in (_free_fields, _fixed_fields):  # Only in fixed format may names hold spaces.
        reader = _Reader(split)
        with file.open(encoding="utf-8-sig", errors="backslashreplace") as lines:
            try:
                reader.read(lines)
            except ValueError as error:
                faults.append((reader.line_number, f"line {reader.line_number}: {error}"))
                continue
        return reader.fields()
    raise ValueError(max(faults, key=lambda fault: fault[0])[1])


def _free_fields(line: str) -> list[str]:
    return line.partition(" $ ")[0].split()


def _fixed_fields(line: str) -> list[str]:
    if any(line[start:stop].strip() for start, stop in _FIXED_GAPS):
        raise ValueError("its fields are not in the columns of the fixed format")
    return [text for start, stop in _FIXED_FIELDS if (text := line[start:stop].strip())]


class _Entries:
    """The entries of a sparse matrix, as they are read."""

    def __init__(self) -> None:
        self.rows, self.columns, self.values = array("i"), array("i"), array("d")

    def add(self, row: int, column: int, value: float) -> None:
        self.rows.append(row)
        self.columns.append(column)
        self.values.append(value)

    def matrix(self, rows: list[str], columns: list[str]) -> Any:
        at = np.asarray(self.rows), np.asarray(self.columns)
        matrix = sp.csr_array((np.asarray(self.values), at), (len(rows), len(columns)))
        if matrix.nnz < len(self.values):
            counts = sp.csr_array((np.ones(len(self.values)), at), matrix.shape)
            row, column = divmod(int(counts.argmax()), len(columns))
            raise ValueError(f"the entry for {columns[column]} and {rows[row]} has a duplicate")
        return matrix


class _Reader:
    """One pass over a file. Each section has a method that takes the fields of a line."""

    def __init__(self, split: Callable[[str], list[str]]) -> None:
        self.line_number, self._split = 0, split
        self._sections: dict[str, Callable[[list[str]], None]] = {
            "NAME": self._read_stray_line,
            "OBJSENSE": self._read_sense,
            "OBJNAME": self._read_objective_name,
            "ROWS": self._read_row,
            "COLUMNS": self._read_column,
            "RHS": self._read_side,
            "RANGES": self._read_side,
            "BOUNDS": self._read_bound,
            "QUADOBJ": self._read_triangle,
            "QMATRIX": self._read_square,
            "ENDATA": lambda fields: None,
        }
        self._headers = {*self._sections, *_SYNONYMS, *_BEYOND_A_QP}
        self._section, self._sense, self._objective = "NAME", 1.0, ""
        self._rows: dict[str, int] = {}
        self._kinds: list[str] = []
        self._columns: dict[str, int] = {}
        self._linear, self._triangle, self._square = _Entries(), _Entries(), _Entries()
        self._vector_names: dict[str, str] = {}
        self._given: dict[str, dict[int, float]] = {"RHS": {}, "RANGES": {}, "LO": {}, "UP": {}}

    def read(self, lines: Iterable[str]) -> None:
        """Take in the whole file, or raise ``ValueError`` at ``line_number``."""
        for self.line_number, line in enumerate(lines, start=1):
            if line.startswith("*") or not (words := line.split()) or words[0] == "*":
                continue
            if words[0].upper() in self._headers and self._is_header(words, line[0].isspace()):
                self._begin(words[0].upper(), words[1:])
            elif len(words) == 1 and self._section not in ("OBJSENSE", "OBJNAME", "ENDATA"):
                raise ValueError(f"{excerpt(words[0])} is not a known section")
            else:
                self._sections[self._section](self._split(line))
        if self._section != "ENDATA":
            raise ValueError("it ends without ENDATA")

    def _is_header(self, words: list[str], indented: bool) -> bool:
        """A column or a vector of sides may have a section's name, as "RHS" often does."""
        if indented and self._rows:
            return len(words) == 1
        return len(words) == 1 or words[0].upper() in {*_WITH_ARGUMENT, *_BEYOND_A_QP}

    def _begin(self, header: str, arguments: list[str]) -> None:
        if header in _BEYOND_A_QP:
            raise ValueError(f"its {header} section has {_BEYOND_A_QP[header]}, and a QP has none")
        if self._section == "ENDATA":
            if header in ("NAME", "ENDATA"):
                return
            raise ValueError(
                f"a {header} section follows ENDATA, where solvers ignore it; "
                "move it before ENDATA, or delete it"
            )
        if header == "QSECTION" and arguments not in ([], [self._objective]):
            raise ValueError(f"its QSECTION makes {arguments[0]} a quadratic constraint")
        self._section = _SYNONYMS.get(header, header)
        if arguments and self._section in ("OBJSENSE", "OBJNAME"):
            self._sections[self._section](arguments)

    def _read_stray_line(self, fields: list[str]) -> None:
        raise ValueError(f"{excerpt(' '.join(fields))} is in no section; a comment starts with *")

    def _read_sense(self, fields: list[str]) -> None:
        sense = " ".join(fields).upper().replace("ISE", "IZE")
        if sense not in _SENSES:
            raise ValueError(f"OBJSENSE must be MIN or MAX, not {excerpt(sense)}")
        self._sense = _SENSES[sense]

    def _read_objective_name(self, fields: list[str]) -> None:
        self._objective = " ".join(fields)

    def _read_row(self, fields: list[str]) -> None:
        if len(fields) == 6 and fields[0].upper() == "N":
            raise ValueError("it has weighted objectives, and a QP has one objective")
        if len(fields) != 2 or (kind := fields[0].upper()) not in ("N", "E", "L", "G"):
            raise ValueError(f"a row is N, E, L or G and a name, not {excerpt(' '.join(fields))}")
        if (name := fields[1]) in self._rows:
            raise ValueError(f"the row {name} has a duplicate")
        self._rows[name] = len(self._kinds)
        self._kinds.append(kind)
        if kind == "N" and not self._objective:
            self._objective = name

    def _read_column(self, fields: list[str]) -> None:
        if "'MARKER'" in fields:
            raise ValueError("it has integer variables")
        column = self._columns.setdefault(fields[0], len(self._columns))
        if column < len(self._columns) - 1:
            raise ValueError(f"the lines of the column {fields[0]} are not together")
        for row, value in _pairs(fields[1:], self._rows, "row"):
            self._linear.add(row, column, value)

    def _read_side(self, fields: list[str]) -> None:
        if len(fields) % 2:
            self._require_one_vector(fields.pop(0))
        for row, value in _pairs(fields, self._rows, "row"):
            self._set(self._section, row, value)

    def _read_bound(self, fields: list[str]) -> None:
        kind, *rest = fields
        if (kind := kind.upper()) in ("BV", "LI", "UI", "SC", "SI"):
            raise ValueError(f"its {kind} bound makes an integer or semi-continuous variable")
        infinite = {"FR": {"LO": -inf, "UP": inf}, "MI": {"LO": -inf}, "PL": {"UP": inf}}.get(kind)
        if infinite is None and kind not in ("LO", "UP", "FX"):
            raise ValueError(f"{excerpt(kind)} is not a kind of bound")
        if infinite and len(rest) < 3:
            rest.append("0")  # Such a bound may have a value, which means nothing.
        if len(rest) == 3:
            self._require_one_vector(rest.pop(0))
        for column, value in _pairs(rest, self._columns, "column"):
            ends = infinite or dict.fromkeys(("LO", "UP") if kind == "FX" else (kind,), value)
            for end, bound in ends.items():
                self._set(end, column, bound)

    def _read_triangle(self, fields: list[str]) -> None:
        first = _index(fields[0], self._columns, "column")
        for second, value in _pairs(fields[1:], self._columns, "column"):
            self._triangle.add(max(first, second), min(first, second), value)

    def _read_square(self, fields: list[str]) -> None:
        first = _index(fields[0], self._columns, "column")
        for second, value in _pairs(fields[1:], self._columns, "column"):
            self._square.add(first, second, value)

    def _require_one_vector(self, name: str) -> None:
        if (first := self._vector_names.setdefault(self._section, name)) != name:
            raise ValueError(f"{self._section} holds two vectors, {first} and {name}; keep one")

    def _set(self, what: str, at: int, value: float) -> None:
        if self._given[what].setdefault(at, value) != value:
            raise ValueError(f"it contradicts an earlier line of {self._section}")

    def fields(self) -> dict[str, Any]:
        """The QP's fields. Rows of kind N other than the objective constrain nothing."""
        rows, columns = list(self._rows), list(self._columns)
        kinds, linear = np.array(self._kinds, dtype=str), self._linear.matrix(rows, columns)
        sides, ranges = (self._vector(what, len(rows), 0.0) for what in ("RHS", "RANGES"))
        q, offset = np.zeros(len(columns)), 0.0
        if self._objective:
            at = self._rows.get(self._objective)
            if at is None or kinds[at] != "N":
                raise ValueError(f"OBJNAME names {self._objective}, which is not a row of kind N")
            q, offset = linear[[at]].toarray()[0], 0.0 - sides[at]

        widths = np.abs(self._vector("RANGES", len(rows), inf))
        below = np.where(kinds == "L", widths, np.where(kinds == "E", -ranges.clip(None, 0), 0))
        above = np.where(kinds == "G", widths, np.where(kinds == "E", ranges.clip(0), 0))
        kept = (kinds != "N").nonzero()[0]
        most = self._vector("UP", len(columns), inf)
        return {
            "P": self._sense * self._hessian(columns),
            "q": self._sense * q,
            "offset": self._sense * offset,
            "A": linear[kept],
            "l": (np.where(below < inf, sides, 0) - below)[kept],
            "u": (np.where(above < inf, sides, 0) + above)[kept],
            "lb": self._vector("LO", len(columns), np.where(most < 0, -inf, 0.0)),
            "ub": most,
            "variable_blocks": named_blocks(columns),
            "row_blocks": named_blocks([rows[at] for at in kept]),
        }

    def _hessian(self, columns: list[str]) -> Any:
        lower, square = (each.matrix(columns, columns) for each in (self._triangle, self._square))
        if lower.nnz and square.nnz:
            raise ValueError("it has both QUADOBJ and QMATRIX")
        return lower + sp.tril(lower, -1).T + square

    def _vector(self, what: str, length: int, default: Any) -> Any:
        vector = np.full(length, default)
        vector[list(self._given[what])] = list(self._given[what].values())
        return vector


def _pairs(fields: list[str], names: dict[str, int], kind: str) -> Iterator[tuple[int, float]]:
    if len(fields) % 2 or not fields:
        raise ValueError(f"expected a {kind} and a number, not {excerpt(' '.join(fields))}")
    for at in range(0, len(fields), 2):
        yield _index(fields[at], names, kind), _number(fields[at + 1])


def _index(name: str, names: dict[str, int], kind: str) -> int:
    if (at := names.get(name)) is None:
        raise ValueError(f"there is no {kind} named {excerpt(name)}")
    return at


def _number(text: str) -> float:
    try:
        if not isnan(value := float(text.upper().replace("D", "E"))):  # Fortran writes 1D3.
            return value
    except ValueError:
        pass
    raise ValueError(f"{excerpt(text)} is not a number")
