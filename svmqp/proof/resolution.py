"""Signs, before a solve has ended, that float64 could not prove what it would reach."""

import numpy as np

from svmqp.numerics.arrays import EPSILON, Floats
from svmqp.proof.certificate import ZERO_OBJECTIVE
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units

_UNCERTAINTY = 3.0  # The sum of the multipliers gives the optimum only to about this factor.
_ZERO_PER_SUPPORT_VECTOR = 10 * ZERO_OBJECTIVE


def margin_vanishes(form: RowForm, units: Units, alpha: Floats, bound: float) -> bool:
    """Whether a ν model's bound shows that its margin is zero, or too narrow to resolve."""
    zero = _ZERO_PER_SUPPORT_VECTOR * np.count_nonzero(alpha) if form.kernels else ZERO_OBJECTIVE
    return not form.target.any() and bool(abs(bound - form.offset) <= zero * units.objective)


def is_lost_in_rounding(form: RowForm, units: Units, point: Point, tol: float) -> bool:
    """Whether the multipliers have grown so large that rounding alone rules out ``tol``."""
    terms = form.kernel_terms(point.alpha)
    if form.hard is not None and units.rounding(form, point, terms) > tol * units.residual:
        return True
    optimum = units.residual * float(np.abs(point.alpha).sum())
    return EPSILON * terms > _UNCERTAINTY * tol * optimum
