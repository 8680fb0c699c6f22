"""What it takes to go through a linear problem in blocks, and to merge rows into means."""

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, Indices, Mask, Matrix, join, sample, take_rows
from svmqp.numerics.maps import Picks
from svmqp.rows.design import Columns, Design
from svmqp.rows.form import RowForm

_SAME_SHAPE = 1e-12  # Of a range of slopes.


def unlike_rows(form: RowForm) -> Indices:
    """The rows that no mean can stand for: constraints, and losses of another shape than most.

    Rows can share a multiplier if zero divides all their ranges of slopes in one ratio.
    """
    is_unlike = np.zeros(form.size, dtype=bool) if form.hard is None else form.hard.copy()
    if form.lower.any():
        span = form.upper - form.lower
        is_boxed = (span > 0) & (span < np.inf)
        ratios = np.divide(form.lower, span, out=np.zeros(form.size), where=is_boxed)
        usual = np.median(sample(ratios[is_boxed])) if is_boxed.any() else 0.0
        is_unlike |= np.where(is_boxed, np.abs(ratios - usual) > _SAME_SHAPE, span == 0)
    return is_unlike.nonzero()[0]


def negated_rows(form: RowForm) -> Mask:
    """Which rows hold their sample with a minus sign: one class, or one wall of a tube."""
    picks = _columns(form)[0].picks
    return np.zeros(form.size, dtype=bool) if picks is None else picks.scale < 0


def group_sums(form: RowForm, labels: Indices, weights: Floats, count: int) -> Matrix:
    """The weighted sum of the design's rows in each of ``count`` groups, in one sweep."""
    sums = []
    for group in _columns(form):
        picks = group.picks or Picks.identity(form.size)
        entries = weights * picks.scale, (labels, picks.used_columns())
        product = sp.coo_array(entries, shape=(count, picks.width)) @ group.values
        sums.append(product.reshape(count, -1))
    return join(sums, axis=1)


def row_range(form: RowForm, start: int, stop: int) -> RowForm:
    """``form.take`` for neighbouring rows, without a copy of dense data."""
    rows, groups = slice(start, stop), []
    for group in _columns(form):
        values, picks = group.values, group.picks
        if picks is None or picks.index is None:
            values = values[rows]
        elif (np.diff(index := picks.index[rows]) == 1).all():
            values = values[index[0] : index[-1] + 1]
        else:
            values = take_rows(values, index)
        groups.append(Columns(values, picks and Picks(picks.scale[rows], None, stop - start)))
    losses = form.target[rows], form.lower[rows], form.upper[rows], form.curvature[rows]
    return RowForm(*losses, Design(groups, stop - start), form.penalty, form.cost)


def has_plain_columns(form: RowForm) -> bool:
    """Whether the design is of the kind that the functions here take."""
    return all(isinstance(group, Columns) for group in form.design.groups)


def _columns(form: RowForm) -> list[Columns]:
    return [group for group in form.design.groups if isinstance(group, Columns)]
