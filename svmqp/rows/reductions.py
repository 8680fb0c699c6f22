"""Exact simplifications of a problem, each beside its inverse."""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.numerics.arrays import EPSILON, Floats, Indices, dense, dot, sample
from svmqp.numerics.maps import Picks
from svmqp.numerics.points import distinct_rows, only_features, used_features
from svmqp.rows.design import NARROW, Columns, Design
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units


class Narrowed:
    """``form`` without the weights of features that no row has, as hashed features mostly are."""

    def __init__(self, form: RowForm) -> None:
        self.form, self._width = form, len(form.penalty)
        self._kept: Indices | slice = slice(None)
        if form.design.is_dense:
            return
        (values, picks), *others = form.design.groups
        width, used = values.shape[1], used_features(values)
        if used is not None and width <= form.penalised and not form.cost[:width].any():
            self._kept = kept = np.concatenate([used, np.arange(width, self._width)])
            design = Design([Columns(only_features(values, used), picks), *others], form.size)
            self.form = replace(
                form, design=design, penalty=form.penalty[kept], cost=form.cost[kept]
            )

    def apply(self, point: Point) -> Point:
        """A point of the original problem, without the unused weights."""
        return Point(point.alpha, point.x[self._kept])

    def undo(self, point: Point) -> Point:
        """A point of the narrow problem, with the unused weights at zero."""
        x = np.zeros(self._width)
        x[self._kept] = point.x
        return Point(point.alpha, x)


class Rebased:
    """``form`` with its free unknowns changed, where possible, so that each row has only one.

    A ν model's (b, ρ) become b + ρ and b − ρ. Each can then be found on its own, and the dual's
    equality constraints share no multiplier. A large common shift in the targets moves into the
    unknowns too.
    """

    def __init__(self, form: RowForm) -> None:
        self._first = form.penalised
        self._basis: Floats | None = None
        self._shift: Floats = np.zeros(form.free)
        self._largest_shift = 0.0
        if 0 < form.free <= NARROW:
            form = self._centre_targets(self._separate(form))
        # SVDD pays for its shift. On rows of one length, what is left of its targets is noise.
        paid = form.cost[self._first :] * self._shift
        pulled = bool(abs(paid.sum()) > 0.5 * np.abs(paid).sum())
        self.form, self.units = form, Units.of(form, self._largest_shift, pulled=pulled)

    def _separate(self, form: RowForm) -> RowForm:
        if form.groups is not None:
            return form
        columns = dense(form.free_columns)
        separated, basis = np.zeros_like(columns), np.zeros((form.free, form.free))
        left = columns.any(axis=1)
        for group in range(form.free):
            direction = basis[group] = columns[left.argmax()]
            pivot = np.abs(direction).argmax()
            multiple = columns[:, pivot] / direction[pivot]
            for column, entry in zip(columns.T, direction, strict=True):
                multiple[column != multiple * entry] = 0.0
            separated[:, group] = multiple
            left &= multiple == 0
        if left.any() or np.linalg.matrix_rank(basis) < form.free:
            return form
        self._basis = basis
        cost = form.cost.copy()
        cost[self._first :] = np.linalg.solve(basis.T, cost[self._first :])
        design = Design([*form.penalised_design.groups, Columns(separated)], form.size)
        return replace(form, design=design, cost=cost)

    def _centre_targets(self, form: RowForm) -> RowForm:
        columns, target = dense(sample(form.free_columns)), sample(form.target)
        if form.free == 1:
            shift = np.array(
                [dot(target, columns[:, 0]) / (dot(columns[:, 0], columns[:, 0]) or 1.0)]
            )
        else:
            shift = np.linalg.lstsq(columns, target)[0].astype(np.float64)
        rest = target - columns @ shift
        if not dot(rest, rest) < 0.01 * dot(target, target):
            return form
        # Equal targets should leave zeros, not rounding errors that would pass for a scale.
        self._shift, target = shift, form.target - form.free_columns @ shift
        self._largest_shift = float(np.abs(form.target).max())
        if np.abs(target).max() <= 4 * EPSILON * self._largest_shift:
            target = np.zeros(form.size)
        return form.changed(
            target=target,
            offset=form.offset + dot(form.cost[self._first :], self._shift),
        )

    def apply(self, point: Point) -> Point:
        """A point of the original problem in the new unknowns."""
        free = point.x[self._first :]
        free = free if self._basis is None else self._basis @ free
        return Point(point.alpha, np.concatenate([point.x[: self._first], free - self._shift]))

    def undo(self, point: Point) -> Point:
        """A point of the new problem in the original unknowns."""
        free: Any = point.x[self._first :] + self._shift
        free = free if self._basis is None else np.linalg.solve(self._basis, free)
        return Point(point.alpha, np.concatenate([point.x[: self._first], free]))


class Merged:
    """``form`` with repeated rows of a kernel model made into one heavier row."""

    def __init__(self, form: RowForm) -> None:
        self._original = self.form = form
        if not form.kernels or form.design.width > NARROW:
            return
        blocks = tuple(block.without_repeats() for block in form.kernels)
        if all(len(new.points) == new.matrix.size for new in blocks):
            return
        self.form = form = form.changed(kernels=blocks)
        width = form.upper - form.lower
        plain = (form.curvature == 0) & (width > 0) & (width < np.inf)
        keys = [
            form.target,
            *dense(form.design.matrix).T,
            np.where(plain, -1.0, np.arange(form.size)),
        ]
        for block in blocks:
            if not isinstance(block.rows, Picks):
                return
            keys += [block.rows.scale, block.rows.used_columns()]
        first, position = distinct_rows(np.column_stack(keys))
        if len(first) < form.size:
            self._sum = Picks(np.ones(form.size), position, len(first))
            self.form = form.take(first).changed(
                lower=self._sum.transposed_times(form.lower),
                upper=self._sum.transposed_times(form.upper),
            )
            self._plain, self._first = plain, first

    def units(self, original: Units) -> Units:
        """The original problem's units, for the merged rows."""
        return original if self.form.size == self._original.size else original.take(self._first)

    def apply(self, point: Point) -> Point:
        """A point of the original problem, with the multipliers of repeats added up."""
        if self.form.size == self._original.size:
            return point
        return Point(self._sum.transposed_times(point.alpha), point.x)

    def undo(self, point: Point) -> Point:
        """A point of the merged problem, with each multiplier on as few repeats as can hold it."""
        if self.form.size == self._original.size:
            return point
        alpha, plain = self._sum.times(point.alpha), self._plain.nonzero()[0]
        rows = plain[self._sum.used_columns()[plain].argsort(kind="stable")]
        merged = self._sum.used_columns()[rows]
        lower, upper = self._original.lower[rows], self._original.upper[rows]
        whole = (self.form.upper - self.form.lower)[merged]
        # In shares of the merged range, so that one running sum serves all groups.
        share = (upper - lower) / whole
        before = share.cumsum() - share
        before -= before[merged.searchsorted(merged)]
        filled = (alpha[rows] - self.form.lower[merged]) / whole
        part = np.where((filled <= 0) | (filled >= 1), filled, (filled - before) / share).clip(0, 1)
        alpha[rows] = (1 - part) * lower + part * upper
        # The model of a sample has coefficients beyond the bounds, which the first repeat keeps.
        beyond = point.alpha - point.alpha.clip(self.form.lower, self.form.upper)
        alpha[self._first] += beyond * self._plain[self._first]
        return Point(alpha, point.x)
