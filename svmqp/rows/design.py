"""The matrix that multiplies the explicit unknowns, kept as the user's data wherever it can be."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from svmqp.numerics.arrays import (
    Floats,
    Indices,
    Mask,
    Matrix,
    compacted,
    dense,
    flat_rows,
    is_dense,
    join,
    row_counts,
    row_squares,
    scale_columns,
    scale_rows,
    take_rows,
    times,
    weighted_gram,
)
from svmqp.numerics.limits import COMPILE_FROM
from svmqp.numerics.maps import Picks
from svmqp.rows.outputs import OutputColumns

NARROW = 16
"""This many columns or fewer are kept dense, and are few enough to go through one by one."""

_SMALL = 20_000
_CHUNK_ENTRIES = 1 << 17


@dataclass(frozen=True, eq=False)
class Columns:
    """Neighbouring columns of a design: ``picks @ values``, or just ``values``."""

    values: Matrix
    picks: Picks | None = None

    def matrix(self, rows: Indices | None = None) -> Matrix:
        """All or some of the rows, formed."""
        if self.picks is not None:
            return (self.picks if rows is None else self.picks.take(rows)).compose(self.values)
        return self.values if rows is None else take_rows(self.values, rows)

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.values.shape[1])

    @property
    def stored(self) -> int:
        """Roughly the number of entries that forming the rows would store."""
        if self.picks is None:
            return int(self.values.size)
        return int(self.values.size * self.picks.height // max(self.values.shape[0], 1))

    def take(self, rows: Indices) -> "Columns":
        """Some of the rows, over a copy of their data."""
        if self.picks is None:
            return Columns(self.matrix(rows))
        picks = self.picks.take(rows)
        copied = take_rows(self.values, picks.used_columns())
        return Columns(copied, Picks(picks.scale, None, len(rows)))

    def scaled(self, factors: Floats) -> "Columns":
        """The rows, each multiplied by a factor, still without a copy of wide data."""
        if self.picks is not None:
            return Columns(self.values, self.picks.scaled(factors))
        if self.values.size > _SMALL and self.width > 1:
            return Columns(self.values, Picks(factors, None, len(factors)))
        return Columns(scale_rows(self.values, factors))

    def times(self, x: Floats) -> Floats:
        """``M @ x``."""
        product = times(self.values, x)
        return product if self.picks is None else self.picks.times(product)

    def transposed_times(self, alpha: Floats) -> Floats:
        """``M.T @ alpha``."""
        by_sample = alpha if self.picks is None else self.picks.transposed_times(alpha)
        return times(self._transposed, by_sample)

    @cached_property
    def _transposed(self) -> Matrix:
        return self.values.T

    def row_squares(self) -> Floats:
        """The squared length of each row."""
        squares = row_squares(self.values)
        return squares if self.picks is None else self.picks.scale * self.picks.times(squares)

    def row_counts(self) -> Indices:
        """The most entries that each row can have."""
        counts = row_counts(self.values)
        if self.picks is None:
            return counts
        return np.where(self.picks.scale != 0, counts[self.picks.used_columns()], 0)


Group = Columns | OutputColumns


class FlatDesign(NamedTuple):
    """For compiled loops: row i is ``scale[i]`` times row ``sample[i]``, then ``beside[i]``."""

    entries: Floats
    indices: Any
    starts: Indices
    sample: Indices
    scale: Floats
    beside: Floats


class Design:
    """Groups of columns side by side. A tall one is never copied whole unless it is asked for."""

    def __init__(self, groups: Sequence[Group], height: int) -> None:
        self.groups = tuple(group for group in groups if group.width)
        self.height = height
        self.width: int = sum(group.width for group in self.groups)
        if len(self.groups) > 1 and height * self.width <= _SMALL:
            self.groups = (Columns(self.matrix),)

    @classmethod
    def of(cls, matrix: Matrix) -> "Design":
        """A design that is already formed."""
        return cls([Columns(matrix)], matrix.shape[0])

    @cached_property
    def matrix(self) -> Matrix:
        """The whole design, formed."""
        return self.rows()

    def rows(self, rows: Indices | None = None) -> Matrix:
        """Some of the rows, formed."""
        if not self.groups:
            return np.zeros((self.height if rows is None else len(rows), 0))
        if rows is not None and "matrix" in vars(self):
            return take_rows(self.matrix, rows)
        return join([group.matrix(rows) for group in self.groups], axis=1)

    def write_transposed(self, out: Floats) -> None:
        """Fill ``out`` with the transpose of a dense design, in pieces that stay in cache."""
        start = 0
        for group in self.groups:
            assert isinstance(group, Columns)
            values, picks = group.values, group.picks
            columns, piece = (
                slice(start, start := start + values.shape[1]),
                max(512, _SMALL // values.shape[1]),
            )
            index = None if picks is None else picks.index
            for top in range(0, self.height, piece):
                rows = slice(top, top + piece)
                some = values[rows if index is None else index[rows]]
                np.multiply(
                    some.T, 1.0 if picks is None else picks.scale[rows], out=out[columns, rows]
                )

    def take(self, rows: Indices) -> "Design":
        """The design of some rows."""
        if len(rows) * self.width <= _SMALL:
            return Design([Columns(group.matrix(rows)) for group in self.groups], len(rows))
        return Design([group.take(rows) for group in self.groups], len(rows))

    @cached_property
    def stored(self) -> int:
        """Roughly the number of entries that forming it would store."""
        return sum(group.stored for group in self.groups)

    @cached_property
    def is_dense(self) -> bool:
        """Whether every group is."""
        return all(isinstance(group, Columns) and is_dense(group.values) for group in self.groups)

    @property
    def is_large(self) -> bool:
        """Whether its data has enough samples to be worth a wait for the compiler."""
        first = [g.values if isinstance(g, Columns) else g.terms for g in self.groups[:1]]
        return any(matrix.shape[0] > COMPILE_FROM for matrix in first)

    @cached_property
    def flat(self) -> FlatDesign:
        """The design as plain arrays."""
        first = self.groups[0]
        if not isinstance(first, Columns) or self.width - first.width > NARROW:
            first = Columns(self.matrix)
        values, picks = first.values, first.picks
        picks = picks or Picks.identity(self.height)
        beside = np.ascontiguousarray(dense(self.split(values.shape[1])[1].matrix))
        return FlatDesign(*flat_rows(values), picks.used_columns(), picks.scale, beside)

    def split(self, column: int) -> tuple["Design", "Design"]:
        """The columns before ``column``, and the rest."""
        if column in (0, self.width):
            nothing = Design([], self.height)
            return (self, nothing) if column else (nothing, self)
        before, after = list[Group](), list[Group]()
        for group in self.groups:
            width = group.width
            if column >= width:
                before.append(group)
            elif column <= 0:
                after.append(group)
            else:
                cut = group if isinstance(group, Columns) else Columns(group.matrix())
                before.append(Columns(cut.values[:, :column], cut.picks))
                after.append(Columns(cut.values[:, column:], cut.picks))
            column -= width
        return Design(before, self.height), Design(after, self.height)

    def take_columns(self, columns: Mask) -> "Design":
        """The design of some unknowns."""
        groups, start = list[Group](), 0
        for group in self.groups:
            kept = columns[start : (start := start + group.width)]
            if kept.all():
                groups.append(group)
            elif kept.any():
                cut = group if isinstance(group, Columns) else Columns(group.matrix())
                groups.append(Columns(compacted(cut.values[:, kept.nonzero()[0]]), cut.picks))
        return Design(groups, self.height)

    def scaled(self, rows: Floats) -> "Design":
        """The design with its rows multiplied."""
        return Design([group.scaled(rows) for group in self.groups], self.height)

    def with_columns_scaled(self, factors: Floats) -> "Design":
        """The design, formed, with its columns multiplied."""
        return Design.of(scale_columns(self.matrix, factors))

    def times(self, x: Floats) -> Floats:
        """``M @ x``."""
        product, start = None, 0
        for group in self.groups:
            part = group.times(x[start : (start := start + group.width)])
            product = part if product is None else np.add(product, part, out=product)
        return np.zeros(self.height) if product is None else product

    def transposed_times(self, alpha: Floats) -> Floats:
        """``M.T @ alpha``."""
        parts = [group.transposed_times(alpha) for group in self.groups]
        return parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0), *parts])

    def row_squares(self) -> Floats:
        """The squared length of each row."""
        return sum((group.row_squares() for group in self.groups), np.zeros(self.height))

    @cached_property
    def row_counts(self) -> Indices:
        """The most entries that each row can have."""
        return sum((group.row_counts() for group in self.groups), np.zeros(self.height, np.intp))

    def gram(self, weights: Floats, rows: Indices | None = None) -> Floats:
        """``Mᵀ diag(weights) M`` over some rows, of which only the lower triangle may be filled."""
        if rows is None and self.is_dense and self.stored <= 4 * _CHUNK_ENTRIES:
            return weighted_gram(self.matrix, weights)
        rows = np.arange(self.height) if rows is None else rows
        if not self.is_dense and self.is_large and len(self.flat.indices):
            from svmqp.rows.sparse_gram import sparse_gram

            sparse_gram(tuple(self.flat), rows, weights, gram := np.zeros((self.width, self.width)))
            return gram
        chunk = max(_CHUNK_ENTRIES // self.width, 4 * self.width)
        gram = weighted_gram(self.rows(rows[:chunk]), weights[:chunk])
        for start in range(chunk, len(rows), chunk):
            some = slice(start, start + chunk)
            gram += weighted_gram(self.rows(rows[some]), weights[some])
        return gram
