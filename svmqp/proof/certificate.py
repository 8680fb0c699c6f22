"""The certificate: a model's objective, a bound below every model's, and what it violates.

``certify`` judges the point that it is given and changes nothing. Repairs come before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import EPSILON, Floats, dot, times
from svmqp.proof.multipliers import balance_terms, imbalance, is_feasible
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


class RowSums(NamedTuple):
    """The terms of a certificate over linear rows that are elsewhere, such as on Dask workers.

    Attributes:
        capped_loss: The loss, with no row counted for more than a typical one accounts for.
        resolved: The complementarity, with each residual forgiven its rounding.
        kinks: The allowance for rounding.
        credit, gradient, balance: For the bound: ``Σ αᵢtᵢ − ½ dᵢαᵢ²``, ``Aᵀα`` and ``|B|ᵀ|α|``.
        away_from_zero: How many multipliers cannot be zero.
        violation: The worst, in typical residuals. It alone is not a sum.
    """

    loss: float = 0.0
    capped_loss: float = 0.0
    complementarity: float = 0.0
    resolved: float = 0.0
    kinks: float = 0.0
    credit: float = 0.0
    gradient: Floats | float = 0.0
    balance: Floats | float = 0.0
    away_from_zero: int = 0
    violation: float = 0.0

    @classmethod
    def of(cls, form: RowForm, units: Units, point: Point, residual: Floats) -> "RowSums":
        """Those of one block, whose multipliers are within their bounds."""
        alpha, rounding = point.alpha, units.rounding(form, point)
        losses = form.losses(slopes := form.best_multipliers(residual), residual)
        worst = 0.0 if form.hard is None else float(form.violations(residual).max())
        return cls(
            float(losses.sum()),
            _capped_loss(units, losses),
            (complementarity := float(form.complementarity(alpha, residual, slopes).sum())),
            complementarity and _resolved_complementarity(form, alpha, residual, rounding),
            _cost_at_kinks(form, residual, rounding),
            form.row_value(alpha, form.target),
            form.design.transposed_times(alpha),
            balance_terms(form, alpha, 0.0),
            int(np.count_nonzero((form.lower > 0) | (form.upper < 0))),
            worst / units.residual,
        )

    @classmethod
    def total(cls, blocks: Sequence["RowSums"]) -> "RowSums":
        """Those of several blocks together."""
        sums = cls(*map(sum, zip(*blocks, strict=True)))
        return sums._replace(violation=max(block.violation for block in blocks))


_NO_ROWS = RowSums()


def certify(
    form: RowForm,
    units: Units,
    point: Point,
    values: Values | None = None,
    scale: float = 1.0,
    rest: RowSums = _NO_ROWS,
) -> Proof:
    """Judge the model of a point against the bound of its multipliers, if they are feasible.

    The model's nonlinear functions are ``scale`` times those that the multipliers stand for.
    The problem has the rows of ``form``, and those whose terms are in ``rest``.
    """
    with np.errstate(all="ignore"):  # A diverged point may overflow; it then proves nothing.
        (alpha, x), values = point, values or Values.at(form, point)
        residual = form.target - values.linear - scale * values.kernel
        residual -= times(form.equality_columns, x[form.penalised :])
        kernel_norm = 0.5 * dot(alpha, values.kernel)
        norms = scale**2 * kernel_norm + 0.5 * dot(x, form.penalty * x)
        losses = form.losses(slopes := form.best_multipliers(residual), residual)
        objective = form.offset + norms + dot(form.cost, x) + float(losses.sum()) + rest.loss

        bound, distance = _dual_side(form, units, point, kernel_norm, scale, rest)
        difference = distance + float(form.complementarity(alpha, residual, slopes).sum())
        difference += rest.complementarity
        if bound < form.offset and _zero_is_feasible(form) and not rest.away_from_zero:
            bound, difference = form.offset, objective - form.offset
            difference += _price_of_violations(form, alpha, residual)
        kernel_terms = scale**2 * form.kernel_terms(alpha)
        rounding = units.rounding(form, point, kernel_terms)
        allowance = EPSILON * kernel_terms + _cost_at_kinks(form, residual, rounding) + rest.kinks
        terms = abs(form.offset) + scale**2 * kernel_norm + dot(np.abs(form.cost), np.abs(x))
        size = whole = relative_size(units, objective, bound, allowance, terms)
        gap = (max(difference, abs(objective - bound)) + allowance) / size

        capped = _capped_objective(form, units, point, norms, losses) + rest.capped_loss
        if capped < abs(objective):
            shares = _resolved_complementarity(form, alpha, residual, rounding) + rest.resolved
            size, gap = capped, max(gap, min(distance + shares, difference) / capped)
        violation = max(worst_violation(form, units, residual), rest.violation)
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
    form: RowForm, units: Units, point: Point, kernel_norm: float, scale: float, rest: RowSums
) -> tuple[float, float]:
    """The bound, and the gap's term for the distance between the model and the multipliers'."""
    (alpha, x), count = point, form.penalised
    if rest is not _NO_ROWS:
        form = form.changed(cost=form.cost - rest.gradient, offset=form.offset + rest.credit)
    excess = imbalance(form, alpha)
    if not is_feasible(form, alpha, units.multiplier, excess, rest.balance):
        return -np.inf, np.inf
    implied, penalty = form.weights_for(alpha), form.penalty[:count]
    unbalanced = dot(np.abs(excess), np.abs(x[count:]))
    norms = kernel_norm + 0.5 * dot(implied, penalty * implied)
    bound = form.offset + form.row_value(alpha, form.target) - norms - unbalanced
    apart = x[:count] - implied
    return bound, (1 - scale) ** 2 * kernel_norm + 0.5 * dot(apart, penalty * apart) + unbalanced


def _zero_is_feasible(form: RowForm) -> bool:
    """Whether multipliers of zero are, so that they prove the offset as a bound."""
    return not form.cost.any() and bool((form.lower <= 0).all() and (form.upper >= 0).all())


def _price_of_violations(form: RowForm, alpha: Floats, residual: Floats) -> float:
    if form.hard is None:
        return 0.0
    return dot(form.violations(residual), np.abs(alpha - form.least_slopes())[form.hard])


def _resolved_complementarity(
    form: RowForm, alpha: Floats, residual: Floats, rounding: float
) -> float:
    """No rounding of one row can excuse another's error, so each is forgiven its own."""
    resolved = residual - residual.clip(-rounding, rounding)
    return float(form.complementarity(alpha, resolved).sum())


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
    return abs(form.offset) + rest + _capped_loss(units, losses) + share


def _capped_loss(units: Units, losses: Floats) -> float:
    return float(np.minimum(np.abs(losses), units.row_share).sum())


def worst_violation(form: RowForm, units: Units, residual: Floats) -> float:
    """The most by which a constraint is broken, relative to its size."""
    if form.hard is None or units.allowances is None:
        return 0.0
    return float((form.violations(residual) / units.allowances[form.hard]).max())


def may_be_zero(objective: float, bound: float, units: Units, allowance: float = 0.0) -> bool:
    """Whether the optimum could be zero, for all that an objective and a bound show."""
    noise = allowance + _NOISE * units.objective
    return bound <= noise and objective >= -noise
