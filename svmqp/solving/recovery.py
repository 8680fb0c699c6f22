"""From a point of the row form to the user's terms, and back again for a warm start."""

from dataclasses import replace

import numpy as np

from svmqp.errors import InputError, NoMarginError
from svmqp.modelling.fitted import Predictor
from svmqp.modelling.leaves import Values
from svmqp.modelling.lowering import Lowered
from svmqp.modelling.problem import Problem
from svmqp.numerics.arrays import Floats
from svmqp.proof.certificate import NEGLIGIBLE_OBJECTIVE, Proof, may_be_zero
from svmqp.proof.polish import EXACT
from svmqp.proof.resolution import margin_vanishes
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.solving.solution import Solution, Unknowns

_RESOLVED_GAP = 1e-3


def recover(
    problem: Problem, lowered: Lowered, units: Units, proof: Proof
) -> tuple[Unknowns, Predictor | None, Floats]:
    """The values of all unknowns, the predictor and the samples' multipliers."""
    point = proof.point
    unknowns = Unknowns(
        lowered.functions(point),
        lowered.variables(point, proof.residual),
        lowered.multipliers(point.alpha),
        point,
        tuple(rows.excess.size for rows in lowered.sets),
        units.slope,
    )
    sets = [rows for rows in lowered.sets if rows.source is not None]
    on_data = [rows for rows in sets if any(isinstance(at, Values) for at in rows.excess.parts)]
    source = next((rows.source for rows in (*on_data, *sets)), None)
    alpha = np.zeros(0) if source is None else unknowns.multipliers[source].copy()

    task, functions = problem.task, unknowns.functions
    if task is None:
        only = Predictor(next(iter(functions.values()))) if len(functions) == 1 else None
        return unknowns, only, alpha
    function = functions[task.function.space]
    if task.origin is not None:
        function = replace(function, centre=task.origin)
    if task.margin is not None and (margin := float(unknowns.evaluate(task.margin)[0])) > 0:
        function, alpha = function.scaled(1 / margin), alpha / margin
    return unknowns, Predictor(function, task.output, task.classes), alpha


def require_margin(form: RowForm, units: Units, proof: Proof) -> None:
    """Raise ``NoMarginError`` for a ν-classifier whose ρ could not be divided by."""
    objective, bound = proof.certificate.objective, proof.certificate.bound
    is_resolved = proof.certificate.gap < _RESOLVED_GAP and not may_be_zero(objective, bound, units)
    has_margin = is_resolved or objective < -NEGLIGIBLE_OBJECTIVE * units.objective
    if not has_margin and margin_vanishes(form, units, proof.point.alpha, bound):
        raise NoMarginError(
            "nu is too small for this data and kernel: the classes overlap so much that the "
            "margin is zero (w = 0 and ρ = 0); use a larger nu"
        )


def starting_point(earlier: Solution, lowered: Lowered, units: Units) -> Point:
    """An earlier solution as a point of a problem with the same rows, or with more after them."""
    if not isinstance(earlier, Solution) or earlier.unknowns is None:
        raise InputError("warm_start must be a Solution that solve returned, not a loaded one")
    old, form = earlier.unknowns, lowered.form
    alpha, x = form.origin()
    shared = 0
    for count, at in zip(old.row_counts, lowered.rows, strict=False):
        if count != at.stop - at.start:
            break
        shared = at.stop
    if not shared:
        raise InputError(
            f"warm_start comes from a problem with {old.row_counts[0]} rows, "
            f"but this one has {lowered.rows[0].stop}"
        )
    alpha[:shared] = old.point.alpha[:shared]
    # When C changes, multipliers on their bound follow it, and the others keep their proportion.
    is_bounded = max(old.slope, units.slope) < np.inf
    if is_bounded and np.abs(alpha).max() >= 0.5 * min(old.slope, units.slope):
        alpha *= units.slope / old.slope
    for bound in (form.lower, form.upper):
        np.copyto(alpha, bound, where=np.abs(alpha - bound) <= EXACT * np.abs(alpha))
    if len(x) == len(old.point.x):
        return Point(alpha, old.point.x)
    return Point(alpha, np.concatenate([form.weights_for(alpha), x[form.penalised :]]))
