"""Make repeated rows of a kernel model into one heavier row."""

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, dense
from svmqp.numerics.maps import Picks
from svmqp.numerics.points import distinct_rows
from svmqp.presolve.chain import Step
from svmqp.rows.design import NARROW
from svmqp.rows.form import Point, RowForm


class MergeRepeats(Step):
    """Piecewise linear losses of one residual add up, and so do the bounds of their multipliers."""

    name = "merge repeated rows"

    def __init__(self, form: RowForm) -> None:
        super().__init__(form)
        if (keys := _keys(form)) is None:
            return
        first, self._merged = distinct_rows(keys)
        if len(first) < form.size:
            self.rows = first
            sums = {"lower": self._sums(form.lower), "upper": self._sums(form.upper)}
            self.form = form.take(first).changed(**sums)
            repeats = (np.bincount(self._merged)[self._merged] > 1).nonzero()[0]
            lightness = (form.lower - form.upper)[repeats]
            self._repeats = repeats[np.lexsort((lightness, self._merged[repeats]))]

    def _sums(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._merged, values), np.float64)

    def apply(self, point: Point) -> Point:
        return Point(self._sums(point.alpha), point.x)

    def undo(self, point: Point) -> Point:
        """The point with each multiplier on as few repeats as can hold it, the heaviest first."""
        alpha, rows = point.alpha[self._merged], self._repeats
        rows = rows[alpha[rows] != 0]
        merged, total = self._merged[rows], alpha[rows]
        ends = np.where(total > 0, self.source.upper[rows], self.source.lower[rows])
        on_bound = (total == self.form.upper[merged]) | (total == self.form.lower[merged])
        alpha[rows] = np.where(on_bound, ends, _shared_out(total, ends, merged))
        return Point(alpha, point.x)


def _keys(form: RowForm) -> Floats | None:
    """Numbers that are equal only for rows that can be merged; None if no two can."""
    if not form.kernels or form.design.width > NARROW:
        return None
    if all(
        len(block.points) == block.matrix.size and not block.has_repeats for block in form.kernels
    ):
        return None
    is_mergeable = (form.curvature == 0) & (form.lower <= 0) & (form.upper >= 0)
    is_mergeable &= form.upper - form.lower < np.inf
    keys = [form.target, *dense(form.design.matrix).T]
    keys.append(np.where(is_mergeable, -1.0, np.arange(form.size)))
    for block in form.kernels:
        if not isinstance(block.rows, Picks):
            return None
        points = block.matrix.originals()[block.points[block.rows.used_columns()]]
        keys += [block.rows.scale, points]
    return np.column_stack(keys)


def _shared_out(total: Floats, ends: Floats, group: Indices) -> Floats:
    """Fill the rows of each group to their ``ends`` in turn, until they add up to its ``total``.

    A running sum only decides which rows are full. The row after them takes the exact remainder.
    """
    shares = np.minimum(ends / total, 2.0)
    filled = shares.cumsum()
    starts = group.searchsorted(group)
    is_full = filled - (filled - shares)[starts] <= 1
    alpha = np.where(is_full, ends, 0.0)
    is_next = ~is_full & ((starts == np.arange(len(group))) | np.roll(is_full, 1))
    remainder = (total - np.bincount(group, alpha)[group]).clip(ends.clip(max=0), ends.clip(min=0))
    return np.where(is_next, remainder, alpha)
