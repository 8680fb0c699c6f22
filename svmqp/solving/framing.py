"""How a row form is shown to a backend, and how that changes from one attempt to the next.

None of it changes the optimum, unless a bound or target that was brought nearer turns out to bind.
Then the certificate fails, and the next framing moves it back.
"""

from dataclasses import dataclass, replace

import numpy as np

from svmqp.numerics.arrays import Floats, Mask
from svmqp.presolve.chain import Presolved, Step
from svmqp.presolve.features import CentreFeatures
from svmqp.presolve.scaling import Scaling
from svmqp.rows.form import Point, RowForm
from svmqp.rows.smoothing import clipped
from svmqp.rows.units import Units
from svmqp.solving import costs
from svmqp.solving.judge import Judged


@dataclass(frozen=True)
class Framing:
    """The scale of one attempt, and where it starts.

    Attributes:
        multiplier: The size that the multipliers are expected to have.
        anchor: For iterative refinement, the point from which the backend is to find a step.
        retries: How many attempts came before.
        moves_targets, moves_bounds: Whether those far beyond the others are brought nearer.
    """

    units: Units
    multiplier: float
    start: Point | None = None
    anchor: Judged | None = None
    retries: int = 0
    moves_targets: bool = True
    moves_bounds: bool = True

    @classmethod
    def first(cls, units: Units, start: Point | None, multiplier: float | None) -> "Framing":
        """The framing before anything is known, except perhaps a start or the multipliers' size."""
        if multiplier is None and start is not None:
            multiplier = units.multiplier_at(start.alpha)
        return cls(units, multiplier or _usual_multiplier(units), start)

    def chain(self, form: RowForm, *, for_dual: bool, may_retry: bool) -> Presolved:
        """The steps from a form to what the backend sees."""
        units = self.units
        chain = Presolved.unchanged(form, units)
        if self.anchor is not None:
            chain = chain.then(_StepFrom(form, self.anchor))
        if may_retry:
            chain = replace(chain, form=self._within_reach(chain.form))
        if self.retries and units.diagonal < costs.FLAT_KERNEL * units.kernel_size:
            chain = chain.then(CentreFeatures(chain.form))
        return chain.then(Scaling(chain.form, units, self.multiplier, for_dual=for_dual))

    def eased(self, form: RowForm, alpha: Floats) -> RowForm | None:
        """The form with the nearer bounds that the backend saw, unless ``alpha`` comes near one.

        It has the same optimum, and charges far less for a margin that is missed by rounding.
        """
        reach = costs.NEARER_BOUND * self.multiplier
        if self.anchor is None and self._has_far_bounds(form) and np.abs(alpha).max() < reach / 2:
            return form.changed(lower=_nearer(form.lower, reach), upper=_nearer(form.upper, reach))
        return None

    def has_misled(self, form: RowForm, alpha: Floats) -> bool:
        """Whether a row whose target was brought nearer has not ended at its extreme slope."""
        if not (is_far := self._far_targets(form, form.target)).any():
            return False
        return bool((alpha != np.where(form.target > 0, form.upper, form.lower))[is_far].any())

    def _within_reach(self, form: RowForm) -> RowForm:
        """The form with far bounds and far targets brought nearer, since they ruin accuracy."""
        units, fields = self.units, {}
        if self.anchor is not None or self._has_far_bounds(form):
            reach = costs.NEARER_BOUND * self.multiplier
            fields = {"lower": _nearer(form.lower, reach), "upper": _nearer(form.upper, reach)}
        if (is_far := self._far_targets(form, form.target)).any():
            nearer = _nearer(form.target, costs.NEARER_TARGET * units.residual)
            fields["target"] = np.where(is_far, nearer, form.target)
        return form.changed(**fields) if fields else form

    def _has_far_bounds(self, form: RowForm) -> bool:
        spans, far = form.upper - form.lower, costs.FAR_BOUND * self.multiplier
        return self.moves_bounds and bool(spans.max(where=spans < np.inf, initial=0.0) > far)

    def _far_targets(self, form: RowForm, target: Floats) -> Mask:
        """The rows so far from their kink that they have their extreme slope, wherever it is."""
        residual = self.units.residual
        is_far = np.abs(target) > (costs.FAR_TARGET * residual if self.moves_targets else np.inf)
        if is_far.any():
            slope = np.abs(np.where(target > 0, form.upper, form.lower))
            quadratic_part = np.nan_to_num(slope, posinf=0.0) * form.curvature
            is_far &= (slope < np.inf) & (quadratic_part < costs.NEARER_TARGET * residual / 2)
        return is_far

    def next(self, form: RowForm, units: Units, best: Judged | None) -> "Framing":
        """The framing for another attempt, from the best answer so far and the form's own units."""
        moves_targets = (
            best is not None and self.moves_targets and not self._has_reached(form, best)
        )
        plain = Framing(
            units, self.multiplier, None, None, self.retries + 1, moves_targets, self.moves_bounds
        )
        if best is not None and self.anchor is None and self._has_far_bounds(form):
            is_held = np.abs(best.point.alpha) > costs.NEARER_BOUND * self.multiplier / 2
            if 0 < np.count_nonzero(is_held) < costs.FEW_HEAVY_ROWS * form.size:
                return replace(plain, moves_bounds=False)  # The others were at the right scale.
        if best is not None and _is_dominated(best):
            # In the step from this point, the terms that dominate are gone.
            return replace(plain, multiplier=_usual_multiplier(units), anchor=best)
        may_zoom = self.retries >= costs.RETRIES_BEFORE_ZOOM and best is not self.anchor
        if best is not None and may_zoom and (zoom := _zoom(form, units, best)) < costs.ZOOM:
            # Digits that a solver cannot add to its answer, it can find in a magnified step.
            rows = None if units.rows is None else zoom * units.rows
            magnified = replace(units, residual=zoom * units.residual, rows=rows)
            multiplier = zoom * units.multiplier_at(best.point.alpha)
            return Framing(magnified, multiplier, None, best, plain.retries)
        if best is not None and best.error < costs.INFORMATIVE_ERROR:
            return replace(
                plain, multiplier=units.multiplier_at(best.point.alpha), start=best.point
            )
        if self.multiplier < costs.FAR_BELOW_SLOPE * units.slope:
            wider = costs.NEARER_BOUND * self.multiplier
            return replace(plain, multiplier=units.slope if units.slope < np.inf else wider)
        multiplier = units.multiplier if best is None else units.multiplier_at(best.point.alpha)
        return replace(plain, multiplier=multiplier)

    def _has_reached(self, form: RowForm, best: Judged) -> bool:
        """Whether the model has come near a target that was moved."""
        target = form.target if self.anchor is None else self.anchor.residual
        covered = np.abs(target - best.residual)[self._far_targets(form, target)].max(initial=0.0)
        return bool(covered > costs.NEARER_TARGET * self.units.residual / 2)


class _StepFrom(Step):
    """The problem in the step from a point, with its gap relative to what that point's is."""

    name = "step from the last answer"

    def __init__(self, form: RowForm, anchor: Judged) -> None:
        super().__init__(form)
        self._from = anchor.point
        self.form = form.around(anchor.point, anchor.residual).changed(offset=anchor.proof.size)

    def apply(self, point: Point) -> Point:
        return Point(point.alpha - self._from.alpha, point.x - self._from.x)

    def undo(self, point: Point) -> Point:
        return Point(point.alpha + self._from.alpha, point.x + self._from.x)


def _usual_multiplier(units: Units) -> float:
    return min(units.slope, costs.EXPECTED_MULTIPLIER * units.multiplier)


def _is_dominated(judged: Judged) -> bool:
    """Whether the answer is good for the largest terms, which hide the rest from a solver."""
    dominance = judged.proof.dominance
    return dominance > costs.DOMINANT and judged.error / dominance < costs.NEAR


def _zoom(form: RowForm, units: Units, judged: Judged) -> float:
    """How long the step to the optimum may be, in units, going by a projected gradient step."""
    alpha = judged.point.alpha
    size = units.multiplier_at(alpha)
    scale = size / (units.residual if units.rows is None else units.rows**2 / units.residual)
    trial = alpha + scale * (judged.residual - form.curvature * alpha)
    longest = float(np.abs(clipped(trial, form.lower, form.upper) - alpha).max()) / size
    return max(longest / costs.ZOOM, costs.CLOSEST_ZOOM)


def _nearer(values: Floats, reach: float) -> Floats:
    return np.where(np.isinf(values), values, values.clip(-reach, reach))
