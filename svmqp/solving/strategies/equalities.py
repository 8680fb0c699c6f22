"""The dual's equalities during a decomposition.

A working set keeps a few disjoint equalities by itself, since it gets rows of each. Any others
would hold it nearly still, so it is given a box instead:

- A slack variable's equality is kept by its pivot, the row with the largest multiplier, against
  which its other rows move.
- The rest follow the method of multipliers. A working set sees them as penalties, and their
  unknowns move on after each round. The penalties stiffen if that is slow.
"""

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, Indices
from svmqp.presolve.chain import Presolved
from svmqp.presolve.equalities import EliminatePivots, PenaliseEqualities
from svmqp.proof.intercepts import slack_rows, slack_variables
from svmqp.proof.multipliers import imbalance, with_equalities
from svmqp.rows.design import NARROW
from svmqp.rows.form import Point, RowForm
from svmqp.rows.groups import greatest_in_groups
from svmqp.rows.units import Units
from svmqp.solving import costs


class Equalities:
    """How one problem's equalities are kept. ``active`` always lists a step form's rows.

    Attributes:
        are_kept: Whether working sets keep them all by themselves.
        can_be_broken: Whether there are constraints that no slack variable can make good.
    """

    def __init__(self, form: RowForm, units: Units) -> None:
        self._form, groups = form, form.groups
        self.are_kept = not form.kernels or (form.equalities <= NARROW and groups.are_disjoint)
        self._slacks = np.zeros(form.equalities, bool) if self.are_kept else slack_variables(form)
        self._has_slacks = bool(self._slacks.any())
        self._relaxed = np.zeros(0, np.intp) if self.are_kept else (~self._slacks).nonzero()[0]
        self._is_tied = np.zeros(form.size, bool)
        self._is_tied[slack_rows(form, self._slacks)] = True
        self.can_be_broken = form.hard is not None and bool((form.hard & ~self._is_tied).any())
        self._entries = np.zeros(0)
        if len(self._relaxed):
            self._entries = _usual_entries(form.equality_columns[:, self._relaxed])
        # How far a unit of imbalance moves the residuals of an equality's rows.
        self._response = costs.IMBALANCE_RESPONSE * units.residual / units.multiplier
        self._residual, self._stiffness, self._shift = units.residual, 1.0, np.inf

    def cold_start(self) -> Point:
        """The origin, with each slack variable's price on the row that moves functions least.

        Other prices are spread over many constraints. A repair would put each on one, whose huge
        multiplier the penalties would take hundreds of rounds to share out.
        """
        form, (alpha, x) = self._form, self._form.origin()
        if self._has_slacks:
            label, coefficient, _ = form.groups
            lengths = np.sum([block.row_lengths() for block in form.kernels], axis=0)
            tied = self._is_tied.nonzero()[0]
            shortest = greatest_in_groups(-lengths[tied], label[tied], form.equalities)
            rows = tied[shortest[self._slacks]]
            alpha[rows] = form.cost[form.penalised + label[rows]] / coefficient[rows]
        if form.hard is None or self.are_kept:
            return Point(alpha, x)
        if (missing := imbalance(form, alpha.clip(form.lower, form.upper))[self._relaxed]).any():
            from scipy.sparse.linalg import lsqr

            if len(rows := (form.hard & ~self._is_tied).nonzero()[0][:: costs.PRICED_STRIDE]):
                alpha[rows] += lsqr(form.equality_columns[rows][:, self._relaxed].T, missing)[0]
        return Point(alpha, x)

    def at_start(self) -> RowForm:
        """The problem whose equalities a start must satisfy.

        Beside many slack variables, balancing the others would take a large linear program.
        """
        form = self._form
        if not self._has_slacks:
            return form
        return with_equalities(form, np.pad(self._slacks, (form.penalised, 0)), form.cost)

    def pivots(self, step: RowForm, active: Indices) -> "Pivots | None":
        """Those of the active rows; None if no row has a slack variable."""
        if not self._has_slacks:
            return None
        label, coefficient, _ = self._form.groups
        tied = self._is_tied[active].nonzero()[0]
        return Pivots(step, tied, label[active[tied]], coefficient[active[tied]])

    def part(self, part: RowForm, units: Units, rows: Indices, pivots: Indices | None) -> Presolved:
        """What the backend gets for a working set of the problem's ``rows``."""
        chain = Presolved.unchanged(part, units)
        if self.are_kept:
            return chain
        weights = self._entries**2 / (self._stiffness * self._response)
        chain = chain.then(PenaliseEqualities(part, self._relaxed, weights))
        if pivots is not None:
            coefficient = self._form.groups.coefficient[rows]
            ratios = np.divide(coefficient, coefficient[pivots], 0 * coefficient, where=pivots >= 0)
            chain = chain.then(EliminatePivots(chain.form, pivots, ratios))
        return chain

    def shift(self, step: RowForm) -> float:
        """About how far the residuals would move, if the penalised equalities were balanced."""
        excess = np.abs(step.cost[step.penalised + self._relaxed]) / self._entries
        return float(excess.max(initial=0.0) * self._response)

    def note(self, step: RowForm, gap: float) -> None:
        """Stiffen the penalties if their imbalance falls slowly, and is all that is left."""
        before, self._shift = self._shift, self.shift(step) / self._residual
        is_slow = self._shift > costs.SLOW_IMBALANCE * before
        if is_slow and self._shift**2 > costs.LONE_IMBALANCE * gap:
            self._stiffness = min(costs.STIFFENING * self._stiffness, costs.STIFFEST)


class Pivots:
    """The slack variables of the ``tied`` rows of a step form, each with its pivot.

    Attributes:
        of_rows: Each row's pivot, or −1 if it has no slack variable.
    """

    def __init__(self, step: RowForm, tied: Indices, label: Indices, entries: Floats) -> None:
        self._tied, self._label, self._entries, self._sizes = tied, label, entries, np.abs(entries)
        self.of_rows = np.full(step.size, -1)

    def level(self, step: RowForm) -> tuple[RowForm, Floats]:
        """Choose the pivots, and move the unknowns until each has a gradient of zero."""
        tied, label = self._tied, self._label
        best = greatest_in_groups(-step.lower[tied] * self._sizes, label, step.equalities)
        self.of_rows[tied] = tied[best][label]
        levels = np.where(best >= 0, step.target[tied[best]] / self._entries[best], 0.0)
        target = step.target.copy()
        target[tied] -= self._entries * levels[label]
        return step.changed(target=target), np.pad(levels, (step.penalised, 0))

    def with_least_slacks(self, step: RowForm) -> RowForm:
        """The step form with the slack variables that a certificate would choose."""
        most, target = np.full(step.equalities, -np.inf), step.target.copy()
        np.maximum.at(most, self._label, target[self._tied] / self._sizes)
        target[self._tied] -= self._sizes * most[self._label]
        return step.changed(target=target)


def _usual_entries(columns: Floats) -> Floats:
    """The geometric mean of each column's entries, which one long row does not set."""
    entries = sp.coo_array(columns)
    entries.eliminate_zeros()
    count = columns.shape[1]
    logs = np.bincount(entries.col, np.log(np.abs(entries.data)), count)
    return np.asarray(np.exp(logs / np.bincount(entries.col, minlength=count).clip(1)))
