"""Dual block coordinate descent for linear models whose rows share slack variables.

The multipliers of one group, such as a sample's classes in Crammer and Singer's model, lie on a
simplex. A step is a projected gradient step there, which for that model is the exact minimum.
Intercepts follow the method of multipliers, as in coordinate descent.
"""

import numpy as np
import scipy.sparse as sp

from svmqp.backend import (
    Answer,
    Dual,
    Floats,
    Indices,
    Iterate,
    Limits,
    OutputColumns,
    RowForm,
    Settings,
    Stop,
    dot,
    flat_rows,
    row_squares,
)

from . import costs
from .group_sweep import NO_MOMENTUM, Functions, Groups, Intercepts, Rows, sweep


def group_descent(dual: Dual, settings: Settings, passes: float) -> Answer:
    """Solve the dual in about ``passes`` full passes, or not at all."""
    limits, state = Limits(settings), _State(dual.form, settings.start)
    random, active, momentum = np.random.default_rng(0), state.wake(), _Momentum()
    work, checked_work, checked_gap, iterations = 0.0, 0.0, np.inf, 0
    while True:
        share = state.sizes[active].sum() / dual.form.size
        random.shuffle(active)
        imbalance = state.move_intercepts()
        kept, gap, gain = sweep(*state.arrays, active, NO_MOMENTUM)
        active, gap = active[:kept], gap + imbalance
        work, iterations = work + max(share, costs.LEAST_GROUP_SWEEP), iterations + 1
        momentum.gained += gain
        if share == 1:
            goal = settings.tol * abs(state.bound())
            checked_work, checked_gap = work, gap
            if gap <= goal:
                return Answer(Stop.SOLVED, state.iterate(), iterations, on_bounds=True)
        if limits.reached(iterations, state.iterate):
            return Answer(Stop.LIMIT, state.iterate(), iterations, on_bounds=True)
        if work > passes:
            return Answer(Stop.STALLED, state.iterate(), iterations, on_bounds=True)
        is_due = gap <= max(costs.UNSHRINK_GOAL * goal, costs.GROUP_UNSHRINK_GAIN * checked_gap)
        if is_due or work > checked_work + costs.GROUP_UNSHRINK_PASSES:
            active = state.wake()
        elif iterations % costs.MOMENTUM_EVERY == 0:
            momentum.extrapolate(state, active)


class _Momentum:
    """Nesterov's extrapolation between sweeps, restarted whenever it has cost more than it won."""

    def __init__(self) -> None:
        self.gained, self._streak = -np.inf, 0

    def extrapolate(self, state: "_State", active: Indices) -> None:
        """Carry the multipliers on along their move since the last call."""
        self._streak = self._streak + 1 if self.gained >= 0 else 0
        share = self._streak / (self._streak + costs.MOMENTUM_DELAY)
        self.gained = sweep(*state.arrays, active, share)[2]


class _State:
    """The problem in rows whose slack has the factor 1, its multipliers, and their weights.

    Attributes:
        arrays: What a sweep works on.
        sizes: How many of each group's rows, which come first, have not been set aside.
    """

    def __init__(self, source: RowForm, start: Iterate | None) -> None:
        groups, self._factors = source.groups, np.abs(source.groups.coefficient)
        self._form = form = source.with_rows_scaled(1 / self._factors)
        slacks, label = np.unique(form.penalised + groups.label, return_inverse=True)
        members, self._all_sizes = label.argsort(kind="stable"), np.bincount(label)
        starts, prices = np.append(0, self._all_sizes.cumsum()), np.abs(form.cost[slacks])
        self._alpha = alpha = np.zeros(form.size) if start is None else start.x * self._factors
        totals = np.bincount(label, np.maximum(alpha, 0.0, out=alpha))
        alpha *= (prices / np.where(totals > 0, totals, 1.0))[label]
        if not totals.all():  # The shortest row of a group moves the weights least.
            shortest = np.lexsort((form.design.row_counts, label))[starts[:-1]]
            alpha[shortest[totals == 0]] = prices[totals == 0]

        self._x = x = np.append(form.weights_for(alpha), np.zeros(form.equalities))
        if start is not None:
            x[form.penalised :] = start.y
        scores, self._inverse, self._w = _as_outputs(form, x)
        self._is_beside = np.arange(len(x)) >= scores.width
        self._is_beside[slacks] = False
        self._beside = beside = sp.csr_array(form.design.take_columns(self._is_beside).matrix)
        self._others, self._penalty = x[self._is_beside], form.penalty[self._is_beside]

        squares = row_squares(scores.values)
        terms = scores.terms
        samples, outputs = np.divmod(terms.indices, scores.outputs)
        row = np.arange(form.size).repeat(np.diff(terms.indptr))
        steps = np.zeros(len(slacks))
        np.maximum.at(steps, label[row], terms.data**2 * squares[samples])
        steps *= self._inverse
        size = abs(beside).max(axis=0).toarray().ravel() ** 2
        proximal = costs.INTERCEPT_PENALTY * np.where(size > 0, size, 1.0) / (steps.mean() or 1.0)
        self._inverses = 1 / (self._penalty + proximal)
        steps += (size * self._inverses).max(initial=0.0)
        self.sizes = self._all_sizes.copy()
        self.arrays = (
            Groups(members, starts, self.sizes, prices, np.maximum(steps, 1e-100)),
            Rows(
                form.target,
                alpha,
                alpha.copy(),
                terms.indptr.astype(np.intp),
                terms.data,
                samples.astype(np.uint32),
                outputs.astype(np.uint32),
                int(np.diff(terms.indptr).max()),
            ),
            Functions(
                *flat_rows(scores.values), np.sqrt(squares), scores.outputs, self._inverse, self._w
            ),
            Intercepts(*flat_rows(beside), self._inverses, self._others),
        )
        self._label, self._slacks = label, slacks

    def wake(self) -> Indices:
        """Take up the rows that were set aside, and return all the groups."""
        self.sizes[:] = self._all_sizes
        return np.arange(len(self.sizes))

    def move_intercepts(self) -> float:
        """Move their proximal centres, and return what their imbalance may add to the gap."""
        if not len(self._others):
            return 0.0
        cost = self._form.cost[self._is_beside]
        imbalance = self._alpha @ self._beside - cost - self._penalty * self._others
        self._others += imbalance * self._inverses
        price = costs.IMBALANCE_PRICE
        return price * dot(np.abs(imbalance), np.abs(self._others) + price)

    def bound(self) -> float:
        """The dual's value."""
        norms = dot(self._w, self._w) / self._inverse + dot(self._others**2, self._penalty)
        return dot(self._alpha, self._form.target) - 0.5 * norms + self._form.offset

    def iterate(self) -> Iterate:
        """The multipliers, with the intercepts and the least slacks that go with them."""
        form, x = self._form, np.zeros(len(self._x))
        x[: form.penalised], x[self._is_beside] = form.weights_for(self._alpha), self._others
        residual, needed = form.target - form.design.times(x), np.full(len(self._slacks), -np.inf)
        np.maximum.at(needed, self._label, residual)
        x[self._slacks] = needed * np.sign(form.cost[self._slacks])
        gradient = (residual - needed[self._label]) * self._factors
        return Iterate(self._alpha / self._factors, x[form.penalised :], gradient)


def _as_outputs(form: RowForm, x: Floats) -> tuple[OutputColumns, float, Floats]:
    """The wide columns, one over their common penalty, and their weights as a sweep wants them."""
    first, penalty = form.design.groups[0], form.penalty[: form.penalised]
    if (
        isinstance(first, OutputColumns)
        and np.ptp(form.penalty[: first.width]) == 0 < form.penalty[0]
    ):
        weights = x[: first.width].reshape(first.outputs, -1)
        by_feature = not isinstance(first.values, np.ndarray)
        return first, 1 / penalty[0], weights.flatten("F" if by_feature else "C")
    stretch = np.sqrt(penalty)
    formed = form.penalised_design.with_columns_scaled(1 / stretch).matrix
    return (
        OutputColumns(formed, sp.eye_array(form.size, format="csr")),
        1.0,
        x[: len(stretch)] * stretch,
    )
