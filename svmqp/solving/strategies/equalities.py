"""The dual's equalities during a decomposition.

A working set keeps a few disjoint equalities by itself, since it gets rows of each. Any others
would hold it nearly still, so it is given a box instead:

- A slack variable's equality is kept by its pivot, the row with the largest multiplier, against
  which its other rows move.
- The rest follow the method of multipliers. A working set sees them as penalties, and their
  unknowns move on after each round.
"""

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, Indices
from svmqp.presolve.chain import Presolved
from svmqp.presolve.equalities import EliminatePivots, PenaliseEqualities
from svmqp.proof.intercepts import slack_variables
from svmqp.proof.multipliers import imbalance
from svmqp.rows.design import NARROW
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.solving import costs


class Equalities:
    """How one problem's equalities are kept. ``active`` always lists a step form's rows.

    Attributes:
        are_kept: Whether working sets keep them all by themselves.
    """

    def __init__(self, form: RowForm, units: Units) -> None:
        self._form, groups = form, form.groups
        self.are_kept = not form.kernels or (form.equalities <= NARROW and groups.are_disjoint)
        self._slacks = np.zeros(form.equalities, bool) if self.are_kept else slack_variables(form)
        self._has_slacks = bool(self._slacks.any())
        self._relaxed = np.zeros(0, np.intp) if self.are_kept else (~self._slacks).nonzero()[0]
        if self._has_slacks:
            self._is_tied = self._slacks[groups.label] & (groups.coefficient != 0)
        if len(self._relaxed):
            self._entries = _usual_entries(form.equality_columns[:, self._relaxed])
        # How far a unit of imbalance moves the residuals of an equality's rows.
        self._response = costs.IMBALANCE_RESPONSE * units.residual / units.multiplier
        self._residual = units.residual

    def cold_start(self) -> Point:
        """The origin, with each slack variable's price on the row that moves functions least.

        Other prices are spread over many constraints. A repair would put each on one, whose huge
        multiplier the penalties would take hundreds of rounds to share out.
        """
        form, (alpha, x) = self._form, self._form.origin()
        if self._has_slacks:
            label, coefficient, _ = form.groups
            lengths = np.sum([block.row_lengths() for block in form.kernels], axis=0)
            rows = self._greatest(-lengths, np.arange(form.size))
            rows = rows[rows >= 0]
            alpha[rows] = form.cost[form.penalised + label[rows]] / coefficient[rows]
        if form.hard is None or self.are_kept:
            return Point(alpha, x)
        if (missing := imbalance(form, alpha.clip(form.lower, form.upper))[self._relaxed]).any():
            from scipy.sparse.linalg import lsqr

            rows = form.hard.nonzero()[0][:: costs.PRICED_STRIDE]
            alpha[rows] += lsqr(form.equality_columns[rows][:, self._relaxed].T, missing)[0]
        return Point(alpha, x)

    def _greatest(self, values: Floats, active: Indices) -> Indices:
        """For each equality, the position of its tied row with the greatest value, or −1."""
        tied = self._is_tied[active].nonzero()[0]
        label, values = self._form.groups.label[active[tied]], values[tied]
        top, rows = np.full(self._form.equalities, -np.inf), np.full(self._form.equalities, -1)
        np.maximum.at(top, label, values)
        reaches = values == top[label]
        rows[label[reaches]] = tied[reaches]
        return rows

    def pivots(self, step: RowForm, active: Indices) -> Indices | None:
        """Each row's pivot, or −1 if it has no slack variable; None if no row has."""
        if not self._has_slacks:
            return None
        label, coefficient, _ = self._form.groups
        lower = np.where(self._is_tied[active], step.lower, 0.0)  # Others' may be infinite.
        rows = self._greatest(-lower * np.abs(coefficient[active]), active)
        return np.where(self._is_tied[active], rows[label[active]], -1)

    def levelled(self, step: RowForm, active: Indices, pivots: Indices) -> Floats:
        """The move of the unknowns after which every pivot has a gradient of zero."""
        (label, coefficient, _), move = self._form.groups, np.zeros(len(step.cost))
        rows = (pivots == np.arange(step.size)).nonzero()[0]
        move[step.penalised + label[active[rows]]] = step.target[rows] / coefficient[active[rows]]
        return move

    def with_least_slacks(self, step: RowForm, active: Indices) -> RowForm:
        """The step form with the slack variables that a certificate would choose."""
        label, coefficient, _ = self._form.groups
        sizes = np.where(self._is_tied[active], np.abs(coefficient[active]), 0.0)
        needed = np.divide(step.target, sizes, np.zeros(step.size), where=sizes > 0)
        most = needed[self._greatest(needed, active)[label[active]]]
        return step.changed(target=step.target - sizes * most)

    def part(self, part: RowForm, units: Units, rows: Indices, pivots: Indices | None) -> Presolved:
        """What the backend gets for a working set of the problem's ``rows``."""
        chain = Presolved.unchanged(part, units)
        if self.are_kept:
            return chain
        weights = self._entries**2 / self._response if len(self._relaxed) else np.zeros(0)
        chain = chain.then(PenaliseEqualities(part, self._relaxed, weights))
        if pivots is not None:
            coefficient = self._form.groups.coefficient[rows]
            ratios = np.divide(coefficient, coefficient[pivots], 0 * coefficient, where=pivots >= 0)
            chain = chain.then(EliminatePivots(chain.form, pivots, ratios))
        return chain

    def imbalance(self, step: RowForm) -> float:
        """How far the penalised equalities are from holding, in residuals that they will move."""
        if not len(self._relaxed):
            return 0.0
        excess = np.abs(step.cost[step.penalised + self._relaxed]) / self._entries
        return float(excess.max() * self._response / self._residual)


def _usual_entries(columns: Floats) -> Floats:
    """The geometric mean of each column's entries, which one long row does not set."""
    entries = sp.coo_array(columns)
    entries.eliminate_zeros()
    count = columns.shape[1]
    logs = np.bincount(entries.col, np.log(np.abs(entries.data)), count)
    return np.asarray(np.exp(logs / np.bincount(entries.col, minlength=count).clip(1)))
