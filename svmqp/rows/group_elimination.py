"""The saddle point system of a linear problem with many slack variables, as ``row_max`` gives."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import Floats, compacted, times
from svmqp.numerics.factors import cholesky_solver
from svmqp.numerics.limits import require_memory
from svmqp.rows.design import Design
from svmqp.rows.form import RowForm
from svmqp.rows.groups import greatest_in_groups


class GroupElimination:
    """Unknowns that share no row have a diagonal block in the normal equations, and so go first.

    Each group's heaviest row is first subtracted from its others. Weights range over twenty orders
    of magnitude, and the Schur complement would otherwise cancel.
    """

    def __init__(self, form: RowForm) -> None:
        groups = form.groups
        self._members = members = groups.coefficient.nonzero()[0]
        self._own, self._label = np.unique(
            form.penalised + groups.label[members], return_inverse=True
        )
        self._coefficient, self._size = groups.coefficient[members], form.size
        self._is_other = np.ones(form.design.width, dtype=bool)
        self._is_other[self._own] = False
        self._matrix = form.design.take_columns(self._is_other).matrix
        self._penalty = form.penalty[self._is_other]
        require_memory(
            24 * len(self._penalty) ** 2, f"a Newton step in {len(self._penalty):,} unknowns"
        )
        entries = self._coefficient, (self._label, members)
        self._sums = sp.csr_array(entries, shape=(len(self._own), form.size))

    def factor(self, theta: Floats) -> Callable[[Floats, Floats], tuple[Floats, Floats]]:
        """A solver ``(a, b) -> (Δα, Δx)``."""
        weights, sums, label = 1 / theta, self._sums, self._label
        heaviness = weights[self._members] * self._coefficient**2
        pivots = greatest_in_groups(heaviness, label, len(self._own))
        totals = np.bincount(label, heaviness)
        pivot_rows, pivot_entries = self._members[pivots], self._coefficient[pivots]
        entries = self._coefficient / pivot_entries[label], (self._members, pivot_rows[label])
        subtraction = sp.eye_array(self._size, format="csr") - sp.csr_array(
            entries, (self._size,) * 2
        )
        differences = Design.of(compacted(subtraction @ self._matrix))
        means = Design.of(compacted(sums.multiply(weights).tocsr() @ differences.matrix))
        normal = differences.gram(weights) - means.gram(1 / totals)
        solve_normal = cholesky_solver(normal, self._penalty)

        def solve(a: Floats, b: Floats) -> tuple[Floats, Floats]:
            b_own, on_pivots = b[self._own], np.zeros(self._size)
            on_pivots[pivot_rows] = b_own / pivot_entries
            levels = (sums @ (weights * a) - b_own) / totals
            side = differences.transposed_times(weights * a) - means.transposed_times(levels)
            others = solve_normal(side - b[self._is_other] + times(self._matrix.T, on_pivots))
            levels -= means.times(others) / totals
            step = weights * (a - differences.times(others) - levels @ sums)
            step[pivot_rows] = 0.0
            step[pivot_rows] = (b_own - sums @ step) / pivot_entries
            dx = np.empty(len(b))
            dx[self._is_other] = others
            dx[self._own] = levels - times(self._matrix, others)[pivot_rows] / pivot_entries
            return step, dx

        return solve
