"""The certificate: a model's objective, a bound below every model's, and what it violates.

``certify`` judges the point that it is given and changes nothing. Repairs come before it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import EPSILON, Floats, dot, times
from svmqp.proof.multipliers import imbalance, is_feasible
from svmqp.rows.design import NARROW
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units

ZERO_OBJECTIVE = 1e-9
"""Values within this many typical rows' worth of zero have no size to be relative to."""
NEGLIGIBLE_OBJECTIVE = 1e-3 * ZERO_OBJECTIVE
"""What counts as zero when it excuses a gap, since a row's worth is only an estimate."""

_NOISE = 1e-14  # In typical rows' worth.
_CANCELLED = 100 * EPSILON  # A sum this far below its terms is rounding error.
_NEGATIVE_NORM = 1e-3  # A squared norm below minus this share shows swamped kernel values.
_FAR = 0.5  # Errors above this say nothing about which model is better.


@dataclass(frozen=True)
class Certificate:
    """What a solve proved.

    Attributes:
        objective: The primal objective of the returned model.
        bound: No model has a lower objective.
        gap: Their relative difference, with allowances for violations and for rounding.
        violation: The worst constraint violation, relative to the size of that constraint.
    """

    objective: float
    bound: float
    gap: float
    violation: float

    @property
    def error(self) -> float:
        """The larger of ``gap`` and ``violation``, which ``tol`` is compared with."""
        return max(self.gap, self.violation)


NOTHING_PROVED = Certificate(np.inf, -np.inf, np.inf, np.inf)


class Values(NamedTuple):
    """What the functions add to each row: the nonlinear ones, and the penalised unknowns."""

    kernel: Floats
    linear: Floats

    @classmethod
    def at(cls, form: RowForm, point: Point) -> "Values":
        """Compute them. This is the one large product behind a certificate."""
        linear = form.penalised_design.times(point.x[: form.penalised])
        return cls(form.kernel_values(point.alpha), linear)


@dataclass(frozen=True)
class Proof:
    """A point with its residuals and its certificate.

    Attributes:
        size: What the gap is relative to.
        dominance: How many times larger than that the objective is, because of a few terms.
    """

    point: Point
    values: Values
    residual: Floats
    certificate: Certificate
    size: float
    dominance: float

    @property
    def error(self) -> float:
        """The certificate's error."""
        return self.certificate.error

    @property
    def rank(self) -> tuple[float, float, float]:
        """Least for the point nearest to optimal; when none is near, for the most usable one."""
        return min(self.error, _FAR), self.certificate.violation, self.certificate.objective


def certify(
    form: RowForm, units: Units, point: Point, values: Values | None = None, scale: float = 1.0
) -> Proof:
    """Judge the model of a point against the bound of its multipliers, if they are feasible.

    The model's nonlinear functions are ``scale`` times those that the multipliers stand for.
    """
    with np.errstate(all="ignore"):  # A diverged point may overflow; it then proves nothing.
        (alpha, x), values = point, values or Values.at(form, point)
        residual = form.target - values.linear - scale * values.kernel
        residual -= times(form.equality_columns, x[form.penalised :])
        kernel_norm = 0.5 * dot(alpha, values.kernel)
        norms = scale**2 * kernel_norm + 0.5 * dot(x, form.penalty * x)
        losses = form.losses(slopes := form.best_multipliers(residual), residual)
        objective = form.offset + norms + dot(form.cost, x) + float(losses.sum())

        bound, distance = _dual_side(form, units, point, kernel_norm, scale)
        difference = distance + float(form.complementarity(alpha, residual, slopes).sum())
        if bound < form.offset and _zero_is_feasible(form):
            bound, difference = form.offset, objective - form.offset
            difference += _price_of_violations(form, alpha, residual)
        kernel_terms = scale**2 * form.kernel_terms(alpha)
        rounding = units.rounding(form, point, kernel_terms)
        allowance = EPSILON * kernel_terms + _cost_at_kinks(form, residual, rounding)
        terms = abs(form.offset) + scale**2 * kernel_norm + dot(np.abs(form.cost), np.abs(x))
        size = whole = relative_size(units, objective, bound, allowance, terms)
        gap = (max(difference, abs(objective - bound)) + allowance) / size

        if (capped := _capped_objective(form, units, point, norms, losses)) < abs(objective):
            # No rounding of one row can excuse another's error, so each is forgiven its own.
            resolved = residual - residual.clip(-rounding, rounding)
            shares = float(form.complementarity(alpha, resolved).sum())
            size, gap = capped, max(gap, min(distance + shares, difference) / capped)
        violation = worst_violation(form, units, residual)
    certificate = Certificate(
        float(objective + form.constant), float(bound + form.constant), float(gap), violation
    )
    if bound == -np.inf:
        certificate = Certificate(certificate.objective, bound, np.inf, violation)
    is_swamped = kernel_norm < -_NEGATIVE_NORM * max(units.objective, abs(objective))
    if is_swamped or not (certificate.error >= 0 and abs(objective) < np.inf):
        return Proof(point, values, residual, NOTHING_PROVED, np.inf, 1.0)
    return Proof(point, values, residual, certificate, size, whole / size if whole > size else 1.0)


def _dual_side(
    form: RowForm, units: Units, point: Point, kernel_norm: float, scale: float
) -> tuple[float, float]:
    """The bound, and the gap's term for the distance between the model and the multipliers'."""
    (alpha, x), count = point, form.penalised
    if not is_feasible(form, alpha, units.multiplier, excess := imbalance(form, alpha)):
        return -np.inf, np.inf
    implied, penalty = form.weights_for(alpha), form.penalty[:count]
    unbalanced = dot(np.abs(excess), np.abs(x[count:]))
    norms = kernel_norm + 0.5 * dot(implied, penalty * implied)
    bound = form.offset + form.row_value(alpha, form.target) - norms - unbalanced
    apart = x[:count] - implied
    return bound, (1 - scale) ** 2 * kernel_norm + 0.5 * dot(apart, penalty * apart) + unbalanced


def _zero_is_feasible(form: RowForm) -> bool:
    """Whether multipliers of zero are, so that they prove the offset as a bound."""
    return not form.cost.any() and bool(form.lower.max() <= 0 <= form.upper.min())


def _price_of_violations(form: RowForm, alpha: Floats, residual: Floats) -> float:
    if form.hard is None:
        return 0.0
    return dot(form.violations(residual), np.abs(alpha - form.least_slopes())[form.hard])


def _cost_at_kinks(form: RowForm, residual: Floats, rounding: float) -> float:
    """What the rows on a kink would cost if they fell on its steep side, as with a huge C."""
    rows = (np.abs(residual) < rounding).nonzero()[0]
    slopes = (form.upper[rows] - form.lower[rows]) * (rounding - np.abs(residual[rows]))
    return float(slopes[(slopes < np.inf) & (form.curvature[rows] == 0)].sum())


def relative_size(
    units: Units, objective: float, bound: float, allowance: float = 0.0, terms: float = 0.0
) -> float:
    """The size of the optimum. One that is zero takes that of a row, or of its own ``terms``."""
    size = max(abs(objective), abs(bound) if bound > -np.inf else 0.0)
    is_negligible = size <= NEGLIGIBLE_OBJECTIVE * units.objective
    if size < _CANCELLED * terms or (
        is_negligible and may_be_zero(objective, bound, units, allowance)
    ):
        return max(units.objective, terms)
    return size


def _capped_objective(
    form: RowForm, units: Units, point: Point, norms: float, losses: Floats
) -> float:
    """The sum of the objective's terms, none counted for more than a typical row accounts for."""
    if (share := units.row_share) == np.inf:
        return np.inf
    prices = np.abs(form.cost * point.x)
    if form.equalities > NARROW:  # Slack variables, each of which stands for one loss.
        np.minimum(prices[form.penalised :], share, out=prices[form.penalised :])
    rest = norms + float(prices.sum())
    if form.kernels:  # The part of a kernel that is constant adds a constant to a one-class norm.
        rest = min(rest, float(np.abs(point.alpha).sum()) ** 2 * units.diagonal + share * form.size)
    return abs(form.offset) + rest + float(np.minimum(np.abs(losses), share).sum()) + share


def worst_violation(form: RowForm, units: Units, residual: Floats) -> float:
    """The most by which a constraint is broken, relative to its size."""
    if form.hard is None or units.allowances is None:
        return 0.0
    return float((form.violations(residual) / units.allowances[form.hard]).max())


def may_be_zero(objective: float, bound: float, units: Units, allowance: float = 0.0) -> bool:
    """Whether the optimum could be zero, for all that an objective and a bound show."""
    noise = allowance + _NOISE * units.objective
    return bound <= noise and objective >= -noise
