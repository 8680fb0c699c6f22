"""Which unknowns and rows go into the next restricted problem of row and column generation."""

from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, Mask
from svmqp.proof.intercepts import slack_rows, slack_variables
from svmqp.proof.polish import EXACT
from svmqp.rows.form import Point, RowForm
from svmqp.rows.groups import greatest_in_groups
from svmqp.rows.units import Units
from svmqp.solving import costs


class WorkingSet(NamedTuple):
    """The rows and unknowns to solve for, and the multipliers that the other rows are held at.

    Attributes:
        missing: The share of what matters now that the last answer lacked.
    """

    rows: Mask
    columns: Mask
    held: Floats
    missing: float


class ColumnPricing:
    """Keeps the nonzero unknowns, and adds those whose gradient is furthest outside its kink.

    Attributes:
        optional: The unknowns that can be held at zero.
    """

    def __init__(self, form: RowForm, units: Units, among: Mask) -> None:
        self._form, self._sizes = form, np.sqrt(units.columns)
        self.optional = among & (form.separable is not None and form.separable.kinked)

    def choose(self, point: Point, count: int) -> WorkingSet:
        """At least ``count`` new unknowns, or as many as are nonzero."""
        form, separable = self._form, self._form.separable
        columns, missing = ~self.optional | (point.x != 0), 0.0
        if separable is not None and not columns.all():
            waiting = (~columns).nonzero()[0]
            gradient = separable.gradient(form, point.alpha)
            outside = np.maximum(separable.low - gradient, gradient - separable.high)[waiting]
            violators = int(np.count_nonzero(outside > EXACT * np.abs(gradient[waiting])))
            support = int(np.count_nonzero(columns & self.optional))
            # With about as many unknowns as rows, more of them cost less than another round.
            spare = support * support // max(form.size - len(separable.rows), support, 1)
            wanted = max(costs.NEAR_PER_VIOLATOR * violators, spare)
            count = max(count, min(costs.NEW_PER_NONZERO * support, wanted))
            columns[waiting[_largest(outside / self._sizes[waiting], count)]] = True
            missing = violators / max(support + violators, 1)
        return WorkingSet(np.ones(form.size, bool), columns, np.zeros(form.size), missing)


class RowPricing:
    """In each group, keeps the rows with a multiplier, and adds those that are nearest to one.

    Attributes:
        slacks: The unknowns whose rows are the groups.
    """

    def __init__(self, form: RowForm) -> None:
        self._form, groups = form, form.groups
        slacks = slack_variables(form)
        self.slacks, self._members = np.pad(slacks, (form.penalised, 0)), slack_rows(form, slacks)
        self._label = form.penalised + groups.label[self._members]
        self._coefficient = np.abs(groups.coefficient[self._members])
        self._prices = np.abs(form.cost[self._label]) / self._coefficient
        self._support = self._shortest = np.zeros(len(self._members), bool)
        if len(self._members):
            lengths = form.design.row_counts[self._members]
            self._support = self._shortest = self._leaders(-lengths.astype(np.float64))

    def at_rest(self, alpha: Floats) -> Floats:
        """The multipliers with each group's price on its shortest row, which moves no weight."""
        alpha[self._members] = self._prices * self._shortest
        return alpha

    def note(self, alpha: Floats) -> None:
        """Take account of an answer, whose multipliers are exactly zero where they should be."""
        self._support = alpha[self._members] > 0

    def choose(self, residual: Floats, count: int, *, may_be_unbounded: bool) -> WorkingSet:
        """The violated rows, as far as their groups have room, and at least ``count`` others.

        If a new unknown has no penalty, a linear term could move it for ever. Each group then keeps
        its shortest row too.
        """
        form, label, width = self._form, self._label, len(self.slacks)
        rows, held = np.ones(form.size, bool), np.zeros(form.size)
        if not len(label):
            return WorkingSet(rows, np.ones(width, bool), held, 0.0)
        values, chosen = residual[self._members] / self._coefficient, self._support.copy()
        if not (sizes := np.bincount(label[chosen], minlength=width))[self.slacks].all():
            chosen |= self._leaders(values) & (sizes == 0)[label]
            sizes = np.bincount(label[chosen], minlength=width)
        level = np.full(width, np.inf)
        np.minimum.at(level, label[chosen], values[chosen])
        waiting = (~chosen).nonzero()[0]
        lead = values[waiting] - level[label[waiting]]
        violators = int(np.count_nonzero(lead > 0))
        near = _largest(lead, count + costs.NEAR_PER_VIOLATOR * violators)
        if count < len(waiting):  # Rivals of one sample relieve one another, so few join at a time.
            room = np.maximum(sizes, costs.NEW_PER_GROUP * -(-count // len(sizes)))
            near = near[_first_in_group(lead[near], label[waiting[near]], room)]
        chosen[waiting[near]] = True
        if may_be_unbounded:
            chosen |= self._shortest

        is_open = np.bincount(label[chosen], minlength=width) > 1
        is_open[label[0]] |= not is_open.any()
        rows[self._members] = chosen & is_open[label]
        held[self._members] = self._prices * chosen
        missing = violators / max(violators + int(sizes[sizes > 1].sum()), 1)
        return WorkingSet(rows, is_open | ~self.slacks, held, missing)

    def _leaders(self, values: Floats) -> Mask:
        """One row with the largest value in each group."""
        leaders = np.zeros(len(values), bool)
        leaders[greatest_in_groups(values, self._label, len(self.slacks))[self.slacks]] = True
        return leaders


def _largest(scores: Floats, count: int) -> Indices:
    """Where the ``count`` largest scores are."""
    if count >= len(scores):
        return np.arange(len(scores))
    return np.argpartition(-scores, count)[:count]


def _first_in_group(scores: Floats, label: Indices, room: Indices) -> Indices:
    """Where the largest scores of each group are, with ties in scattered order."""
    spread = float(np.ptp(scores)) or 1.0
    ties = 1e-9 * np.random.default_rng(0).random(len(scores))
    order = np.argsort(label + 0.5 * (scores.max() - scores) / spread + ties)
    sizes = np.bincount(label, minlength=len(room))
    place = np.arange(len(order)) - (sizes.cumsum() - sizes).repeat(sizes)
    return np.asarray(order[place < room.repeat(sizes)])
