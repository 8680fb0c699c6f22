"""Decide whether a problem has no solution at all. A backend's claim only prompts the question."""

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InfeasibleError, UnboundedError
from svmqp.numerics.arrays import (
    Floats,
    Matrix,
    column_squares,
    dense,
    is_dense,
    join,
    row_squares,
    scale_columns,
    scale_rows,
)
from svmqp.proof.linear_programs import linear_program
from svmqp.proof.multipliers import make_feasible
from svmqp.rows.form import RowForm
from svmqp.rows.units import Units

CONTRADICTION = "the constraints contradict one another"


def require_feasible(form: RowForm) -> None:
    """Raise ``InfeasibleError`` if linear programming shows that the constraints cannot hold."""
    if form.hard is not None:
        part = form.take(form.hard.nonzero()[0])
        spans = [block.rows.compose(block.matrix.span(block.points)) for block in part.kernels]
        upper = np.where(part.lower > -np.inf, np.inf, part.target)
        if contradictory(join([*spans, part.design.matrix], axis=1), part.target, upper):
            raise InfeasibleError(CONTRADICTION)


def require_solvable(form: RowForm, units: Units) -> None:
    """Also raise ``UnboundedError`` if no multipliers can balance the objective's linear terms."""
    require_feasible(form)
    if make_feasible(form, np.zeros(form.size), units.multiplier)[1]:
        return
    cost, sums = form.cost[form.penalised :], sp.csr_array(form.free_columns.T)
    if form.groups is None:
        rows = sp.vstack([sums, sp.eye_array(form.size)], format="csr")
        if not contradictory(rows, np.append(cost, form.lower), np.append(cost, form.upper)):
            return
    raise UnboundedError(
        "the objective has no minimum: some unknown without a norm can lower it for ever; "
        "add a loss, a norm or a constraint that holds it"
    )


def contradictory(rows: Matrix, low: Floats, high: Floats) -> bool:
    """Whether no x has ``low ≤ rows @ x ≤ high``, whatever the units of the rows and columns."""
    for _ in range(3):
        rows = scale_columns(rows, _reciprocal_roots(column_squares(rows)))
        shrink = _reciprocal_roots(row_squares(rows))
        rows, low, high = scale_rows(rows, shrink), low * shrink, high * shrink
    if is_dense(rows) and rows.size:  # Nearly parallel columns would pass for one.
        basis, singular, _ = np.linalg.svd(dense(rows), full_matrices=False)
        rows = basis[:, singular > 1e-13 * singular[0]] * np.sqrt(len(rows))
    sides = np.abs(np.concatenate([low, high]))
    sides = sides[(sides > 0) & (sides < np.inf)]
    unit = float(np.median(sides)) if len(sides) else 1.0
    rows = sp.hstack([sp.csr_array(rows), sp.csr_array((len(low), 1))])  # Never no variables.
    free = (-np.inf, np.inf)
    return bool(
        linear_program(np.zeros(rows.shape[1]), rows, low / unit, high / unit, free).status == 2
    )


def _reciprocal_roots(squares: Floats) -> Floats:
    return np.asarray(np.where(squares > 0, squares, 1.0) ** -0.5)
