"""Decide whether a model has no solution at all. A backend's claim only prompts the question."""

import math
import time

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InfeasibleError, UnboundedError
from svmqp.numerics.arrays import join, typical
from svmqp.proof.farkas import LinearSystem
from svmqp.proof.intercepts import slack_rows, slack_variables
from svmqp.proof.multipliers import make_feasible
from svmqp.rows.form import RowForm
from svmqp.rows.units import Units

CONTRADICTION = "the constraints contradict one another"


def require_feasible(form: RowForm, seconds: float = math.inf) -> None:
    """Raise ``InfeasibleError`` if a Farkas ray of the constraints is found within ``seconds``."""
    if form.hard is None or seconds <= 0:
        return
    deadline = time.perf_counter() + seconds
    relaxed = slack_rows(form, slack_variables(form))  # Their slack variables can make them hold.
    if not len(held := np.setdiff1d(form.hard.nonzero()[0], relaxed)):
        return
    part = form.take(held)
    spans = [block.rows.compose(block.matrix.span(block.points)) for block in part.kernels]
    rows = join([*spans, part.design.matrix], axis=1)
    upper = np.where(part.lower > -np.inf, np.inf, part.target)
    unlimited = np.full(rows.shape[1], np.inf)
    # The losses' targets show how large the model's values are meant to be.
    terms = typical(np.abs(form.target[~form.hard]))
    constraints = LinearSystem(rows, part.target, upper, -unlimited, unlimited, terms)
    if constraints.contradicts_itself(deadline - time.perf_counter()):
        raise InfeasibleError(CONTRADICTION)


def require_solvable(form: RowForm, units: Units, seconds: float = math.inf) -> None:
    """Also raise ``UnboundedError`` if a direction is found that lowers the objective for ever."""
    deadline = time.perf_counter() + seconds
    require_feasible(form, seconds)
    # Multipliers in separate groups are balanced without a linear program.
    if form.groups.are_disjoint and make_feasible(form, np.zeros(form.size), units.multiplier)[1]:
        return
    cost, sums = form.cost[form.penalised :], sp.csr_array(form.equality_columns.T)
    dual = LinearSystem(sums, cost, cost, form.lower, form.upper)
    if dual.contradicts_itself(deadline - time.perf_counter()):
        raise UnboundedError(
            "the objective has no minimum: some unknown without a norm can lower it for ever; "
            "add a loss, a norm or a constraint that holds it"
        )
