"""The matrix that multiplies the explicit unknowns, kept as the user's data wherever it can be."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, Matrix, join, scale_rows, take_rows, times
from svmqp.numerics.maps import Picks

_SMALL = 20_000


class Columns(NamedTuple):
    """Neighbouring columns of a design: ``picks @ values``, or just ``values``."""

    values: Matrix
    picks: Picks | None = None

    def matrix(self, rows: Indices | None = None) -> Matrix:
        """All or some of the rows, formed."""
        if self.picks is not None:
            return (self.picks if rows is None else self.picks.take(rows)).compose(self.values)
        return self.values if rows is None else take_rows(self.values, rows)


class Design:
    """Groups of columns side by side. A tall one is never copied whole unless it is asked for."""

    def __init__(self, groups: Sequence[Columns], height: int) -> None:
        self.groups = tuple(group for group in groups if group.values.shape[1])
        self.height = height
        self.width: int = sum(group.values.shape[1] for group in self.groups)
        if len(self.groups) > 1 and height * self.width <= _SMALL:
            self.groups = (Columns(self.matrix),)

    @classmethod
    def of(cls, matrix: Matrix) -> "Design":
        """A design that is already formed."""
        return cls([Columns(matrix)], matrix.shape[0])

    @cached_property
    def matrix(self) -> Matrix:
        """The whole design, formed."""
        return self._formed(None, self.height)

    def take(self, rows: Indices) -> Matrix:
        """Some of the rows, formed."""
        return self._formed(rows, len(rows))

    def _formed(self, rows: Indices | None, height: int) -> Matrix:
        if not self.groups:
            return np.zeros((height, 0))
        if len(self.groups) == 1:
            return self.groups[0].matrix(rows)
        return join([group.matrix(rows) for group in self.groups], axis=1)

    @property
    def stored(self) -> int:
        """Roughly the number of entries that forming it would store."""
        return sum(g.values.size * self.height // max(g.values.shape[0], 1) for g in self.groups)

    def split(self, column: int) -> tuple["Design", "Design"]:
        """The columns before ``column``, and the rest."""
        if column in (0, self.width):
            nothing = Design([], self.height)
            return (self, nothing) if column else (nothing, self)
        before, after = [], []
        for group in self.groups:
            width = group.values.shape[1]
            if column >= width:
                before.append(group)
            elif column <= 0:
                after.append(group)
            else:
                before.append(Columns(group.values[:, :column], group.picks))
                after.append(Columns(group.values[:, column:], group.picks))
            column -= width
        return Design(before, self.height), Design(after, self.height)

    def scaled(self, rows: Floats) -> "Design":
        """The design with its rows multiplied, still without a copy of wide data."""
        groups = []
        for values, picks in self.groups:
            if picks is not None:
                groups.append(Columns(values, picks.scaled(rows)))
            elif values.size > _SMALL and values.shape[1] > 1:
                groups.append(Columns(values, Picks(rows, None, self.height)))
            else:
                groups.append(Columns(scale_rows(values, rows)))
        return Design(groups, self.height)

    def times(self, x: Floats) -> Floats:
        """``M @ x``."""
        product, start = None, 0
        for values, picks in self.groups:
            part = times(values, x[start : start + values.shape[1]])
            part = part if picks is None else picks.times(part)
            product = part if product is None else np.add(product, part, out=product)
            start += values.shape[1]
        return np.zeros(self.height) if product is None else product

    def transposed_times(self, alpha: Floats) -> Floats:
        """``M.T @ alpha``."""
        parts = [
            times(values.T, alpha if picks is None else picks.transposed_times(alpha))
            for values, picks in self.groups
        ]
        return parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0), *parts])
