"""Write QPs in free MPS format with a ``QUADOBJ`` section, also called QPS."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from math import inf
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import scipy.sparse as sp

_OBJECTIVE = "objective"
_IN_BLOCK = re.compile(r"(.*)\[\d+\]")


def write_mps(file: Path, fields: Mapping[str, Any]) -> None:
    """Write the QP, with every digit of its numbers. Entry ``i`` of a block is ``block[i]``."""
    if (fields["l"] > fields["u"]).any():
        raise ValueError("MPS cannot state a row whose l is above its u; use .npz or .mat")
    with file.open("w", encoding="ascii") as stream:
        stream.writelines(f"{line}\n" for line in _lines(fields))


def _lines(fields: Mapping[str, Any]) -> Iterator[str]:
    q, lower, upper, least, most = (fields[name].tolist() for name in ("q", "l", "u", "lb", "ub"))
    rows = _entry_names(fields["row_blocks"], len(lower), "r")
    columns = _entry_names(fields["variable_blocks"], len(q), "x")
    kinds = list(map(_row_kind, lower, upper))

    yield from (f"NAME {quote(fields['formulation'])}", "ROWS", f" N {_OBJECTIVE}")
    yield from (f" {kind} {row}" for kind, row in zip(kinds, rows, strict=True))
    yield "COLUMNS"
    for column, cost, entries in zip(columns, q, _by_column(fields["A"]), strict=True):
        yield f" {column} {_OBJECTIVE} {cost!r}"
        yield from (f" {column} {rows[at]} {value!r}" for at, value in entries)
    yield "RHS"
    if fields["offset"]:
        yield f" rhs {_OBJECTIVE} {-float(fields['offset'])!r}"
    ranges = []
    for row, kind, low, high in zip(rows, kinds, lower, upper, strict=True):
        if kind != "N":
            yield f" rhs {row} {high if kind == 'L' else low!r}"
        if -inf < low < high < inf:
            ranges.append(f" range {row} {high - low!r}")
    if ranges:
        yield from ("RANGES", *ranges)
    yield "BOUNDS"
    for column, low, high in zip(columns, least, most, strict=True):
        yield from _bound_lines(column, low, high)
    if fields["P"].nnz:
        yield "QUADOBJ"
        triangle = _by_column(sp.tril(fields["P"], format="csc"))
        for column, entries in zip(columns, triangle, strict=True):
            yield from (f" {column} {columns[at]} {value!r}" for at, value in entries)
    yield "ENDATA"


def _row_kind(low: float, high: float) -> str:
    """A range starts from the side nearer zero, which adding its width would round the most."""
    if low == high:
        return "E"
    if low == -inf and high == inf:
        return "N"
    return "G" if abs(low) <= abs(high) else "L"


def _bound_lines(column: str, low: float, high: float) -> Iterator[str]:
    if low == -inf:
        yield f" {'FR' if high == inf else 'MI'} bound {column}"
    elif low != 0 or high < 0:
        yield f" {'FX' if low == high else 'LO'} bound {column} {low!r}"
    if high < inf and (low != high or low == 0):
        yield f" UP bound {column} {high!r}"


def _by_column(matrix: Any) -> Iterator[Iterator[tuple[int, float]]]:
    for span in map(slice, matrix.indptr, matrix.indptr[1:]):
        yield zip(matrix.indices[span].tolist(), matrix.data[span].tolist(), strict=True)


def _entry_names(blocks: Mapping[str, slice], count: int, stem: str) -> list[str]:
    names = [f"{stem}{at}" for at in range(count)]
    for name, block in blocks.items():
        prefix = quote(name, safe="")  # Spaces would end the name.
        names[block] = [f"{prefix}[{at}]" for at in range(block.stop - block.start)]
    return names


def named_blocks(names: Sequence[str]) -> dict[str, slice] | None:
    """The blocks that entries' names spell, or None if they are not named in that way."""
    blocks: dict[str, slice] = {}
    stop = 0
    for stem, run in groupby(names, lambda name: (match := _IN_BLOCK.fullmatch(name)) and match[1]):
        start, stop = stop, stop + len(list(run))
        if stem is not None and blocks.setdefault(unquote(stem), slice(start, stop)).start < start:
            return None
    return blocks or None
