"""The certificate: a model's objective, a bound below every model's, and what it violates."""

from dataclasses import dataclass

import numpy as np

from svmqp.numerics.arrays import EPSILON, Floats, dot, times
from svmqp.proof.intercepts import best_free_unknowns
from svmqp.proof.multipliers import imbalance, make_feasible
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units

ZERO_OBJECTIVE = 1e-9
"""Values within this many typical rows' worth of zero have no size to be relative to."""
_NEGLIGIBLE = 1e-3 * ZERO_OBJECTIVE  # The unit is only an estimate.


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


@dataclass(frozen=True)
class Proof:
    """A point with its residuals and its certificate."""

    point: Point
    residual: Floats
    certificate: Certificate

    @property
    def error(self) -> float:
        """The certificate's error."""
        return self.certificate.error

    def better_than(self, other: "Proof | None") -> bool:
        """Whether this is closer to optimal, preferring a usable model when neither is close."""
        return other is None or self._rank() < other._rank()

    def _rank(self) -> tuple[float, float, float]:
        return min(self.error, 0.5), self.certificate.violation, self.certificate.objective


def certify(form: RowForm, units: Units, point: Point, *, model_only: bool = False) -> Proof:
    """Judge any point, after making its multipliers feasible and its intercepts the best ones.

    With ``model_only`` they are taken as a function's coefficients, which prove no bound.
    """
    with np.errstate(all="ignore"):  # A diverged point may overflow; it then proves nothing.
        alpha, feasible = point.alpha, False
        if not model_only:
            alpha, feasible = make_feasible(form, alpha, units.multiplier)
        weights, free = point.x[: form.penalised], point.x[form.penalised :]
        kernel_values = form.kernel_values(alpha)
        residual = form.target - kernel_values - form.penalised_design.times(weights)
        free = best_free_unknowns(form, residual, free)
        residual -= times(form.free_columns, free)
        point = Point(alpha, np.concatenate([weights, free]))

        kernel_norms = 0.5 * dot(alpha, kernel_values)
        objective = kernel_norms + dot(point.x, form.cost + 0.5 * form.penalty * point.x)
        objective += form.row_value(form.best_multipliers(residual), residual) + form.offset
        bound = -np.inf
        if feasible:
            implied = form.weights_for(alpha)
            norms = kernel_norms + 0.5 * dot(implied, form.penalty[: form.penalised] * implied)
            bound = form.row_value(alpha, form.target) - norms + form.offset
            bound -= dot(np.abs(imbalance(form, alpha)), np.abs(free))
        if (
            bound < form.offset
            and not form.cost.any()
            and form.lower.max() <= 0 <= form.upper.min()
        ):
            bound = form.offset  # What multipliers of zero prove.
        terms = abs(form.offset) + kernel_norms + dot(np.abs(form.cost), np.abs(point.x))
        doubt = EPSILON * sum(block.term_size(alpha) for block in form.kernels)
        doubt += _cost_of_rounding(form, residual, units.rounding(form, point))
        certificate = weigh(form, units, alpha, residual, objective, bound, doubt, terms)
    if kernel_norms < -1e-3 * max(
        units.objective, abs(objective)
    ):  # Rounding has swamped the kernel values.
        certificate = NOTHING_PROVED
    if weights.any() and _is_zero_better(form, units, certificate):
        return certify(form, units, Point(alpha, np.zeros(len(point.x))))
    return Proof(point, residual, certificate)


def _is_zero_better(form: RowForm, units: Units, certificate: Certificate) -> bool:
    """Whether the bound proves the zero model optimal, and this model is worse than that.

    So it goes for a linear one-class model of data around the origin. Weights that are nearly
    zero cost in proportion to their size, while the bound is off only by its square.
    """
    noise = _NEGLIGIBLE * units.objective
    return (
        certificate.bound >= form.offset - noise
        and certificate.objective > form.offset + noise
        and not form.kernels
        and not form.target.any()
    )


def _cost_of_rounding(form: RowForm, residual: Floats, rounding: float) -> float:
    """What the rows on a kink would cost if they fell on its steep side, as with a huge C."""
    rows = (np.abs(residual) < rounding).nonzero()[0]
    slopes = (form.upper[rows] - form.lower[rows]) * (rounding - np.abs(residual[rows]))
    return float(slopes[(slopes < np.inf) & (form.curvature[rows] == 0)].sum())


def is_vanishing(form: RowForm, units: Units, alpha: Floats, bound: float) -> bool:
    """Whether a ν model's bound shows that its margin is zero, or too narrow to resolve."""
    support = np.count_nonzero(alpha) if form.kernels else 0.1
    return (
        not form.target.any()
        and abs(bound - form.offset) <= 10 * ZERO_OBJECTIVE * support * units.objective
    )


def is_lost_in_rounding(form: RowForm, units: Units, point: Point) -> bool:
    """Whether the multipliers have grown so large that rounding alone rules out a gap of 1e-6."""
    if form.hard is not None and units.rounding(form, point) > 1e-6 * units.residual:
        return True
    doubt = EPSILON * sum(block.term_size(point.alpha) for block in form.kernels)
    return doubt > 3e-6 * units.residual * float(np.abs(point.alpha).sum())


def may_be_zero(objective: float, bound: float, units: Units, doubt: float = 0.0) -> bool:
    """Whether the optimum could be zero, for all that an objective and a bound show."""
    noise = doubt + 1e-14 * units.objective
    return bound <= noise and objective >= -noise


def weigh(
    form: RowForm,
    units: Units,
    alpha: Floats,
    residual: Floats,
    objective: float,
    bound: float,
    doubt: float = 0.0,
    terms: float = 0.0,
) -> Certificate:
    """Turn an objective and a bound, known to within ``doubt``, into relative errors.

    ``terms`` is the size of what was added up to give the objective.
    """
    violation = 0.0
    if form.hard is not None and units.allowances is not None:
        broken = form.violations(residual)
        violation = float((broken / units.allowances[form.hard]).max())
        # Breaking a constraint can buy objective, at the price that its multiplier states.
        doubt += dot(broken, np.abs(alpha - form.least_slopes())[form.hard])
    size = max(abs(objective), abs(bound))
    negligible = size <= _NEGLIGIBLE * units.objective
    if size < 100 * EPSILON * terms or (negligible and may_be_zero(objective, bound, units, doubt)):
        size = max(units.objective, terms)
    gap = (abs(objective - bound) + doubt) / size if size < np.inf else np.inf
    if not gap + violation >= 0:
        return NOTHING_PROVED
    return Certificate(float(objective), float(bound), float(gap), violation)
