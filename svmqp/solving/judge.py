"""Repair a point of the presolved problem, undo every step, and certify it on the original."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import Floats, times
from svmqp.presolve.chain import Presolved
from svmqp.proof.certificate import NEGLIGIBLE_OBJECTIVE, Proof, Values, certify
from svmqp.proof.fallback import best_multiple, zero_model
from svmqp.proof.intercepts import best_unpenalised
from svmqp.proof.multipliers import make_feasible
from svmqp.proof.polish import EXACT, polished_point, snapped_point
from svmqp.proof.zeros import with_exact_zeros
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.solving import costs
from svmqp.solving.budget import Budget, Stage


class Judged(NamedTuple):
    """A point of the presolved problem, with its residuals and the original problem's proof."""

    point: Point
    residual: Floats
    proof: Proof

    @property
    def error(self) -> float:
        """The certificate's error."""
        return self.proof.error

    @property
    def rank(self) -> tuple[float, float, float]:
        """Least for the best point."""
        return self.proof.rank


class Judge:
    """Strategies see ``form`` and ``units``, and learn how good a point is only from here."""

    def __init__(self, presolved: Presolved, budget: Budget) -> None:
        self.presolved, self._budget = presolved, budget
        self.form, self.units = presolved.form, presolved.units

    @classmethod
    def of(cls, form: RowForm, units: Units, budget: Budget) -> "Judge":
        """The judge of a sub-problem, which is its own original."""
        return cls(Presolved.unchanged(form, units), budget)

    def baseline(self) -> float:
        """The error of an answer of zeros, where presolve has done some of the solving; else 1."""
        if self.presolved.keeps_values:
            return 1.0
        return min(Judge.of(self.form, self.units, self._budget)(self.form.origin()).error, 1.0)

    def diagnosed(self) -> tuple[RowForm, Units]:
        """The problem to prove infeasible or unbounded: one with the user's own kernels."""
        presolved = self.presolved
        if presolved.keeps_values:
            return self.form, self.units
        return presolved.original, presolved.original_units

    def with_units(self, units: Units) -> "Judge":
        """A judge that repairs and polishes in better units, and certifies as this one does."""
        return Judge(replace(self.presolved, units=units), self._budget)

    def __call__(self, point: Point, *, keep_bounds: bool = False) -> Judged:
        """Make the multipliers feasible and the intercepts the best ones, then certify."""
        with self._budget.stage(Stage.CERTIFY), np.errstate(all="ignore"):
            seconds = self._budget.time_left
            alpha, _ = make_feasible(
                self.form, point.alpha, self.units.multiplier, seconds, keep_bounds=keep_bounds
            )
            x = with_exact_zeros(self.form, self.units, Point(alpha, point.x))
            judged = self.as_model(Point(alpha, x))
            if judged.error > costs.NEAR and (x != point.x).any():
                # With a huge C even tiny weights hold the margin, and only polishing can drop them.
                unchanged = self.as_model(Point(alpha, point.x))
                judged = unchanged if unchanged.error <= costs.NEAR else judged
            if self._is_zero_better(judged):
                return self.as_model(Point(alpha, np.zeros(len(point.x))))
            return judged

    def as_model(self, point: Point) -> Judged:
        """Certify the functions of a point as they are, with their best intercepts."""
        presolved, form, original = self.presolved, self.form, self.presolved.original
        restored = presolved.undo(point)
        values = Values.at(original, restored)
        if presolved.keeps_values:
            residual = form.target - presolved.kept(values.kernel + values.linear)
        else:
            residual = form.target - sum(Values.at(form, point))
        x = point.x.copy()
        x[form.penalised :] = best_unpenalised(form, residual, x[form.penalised :])
        point = Point(point.alpha, x)
        # Only the unknowns that the values leave out have changed, so the product still holds.
        final = restored.x.copy()
        final[original.penalised :] = presolved.undo(point).x[original.penalised :]
        proof = certify(original, presolved.original_units, Point(restored.alpha, final), values)
        if presolved.keeps_values:
            return Judged(point, presolved.kept(proof.residual), proof)
        return Judged(point, residual - times(form.equality_columns, x[form.penalised :]), proof)

    @cached_property
    def zero(self) -> Proof:
        """That of the original problem's model with no functions, but the best intercepts."""
        presolved, nothing = self.presolved, np.zeros(self.presolved.original.size)
        with self._budget.stage(Stage.CERTIFY), np.errstate(all="ignore"):
            point, values = presolved.undo(zero_model(self.form)), Values(nothing, nothing)
            return certify(presolved.original, presolved.original_units, point, values)

    def best_multiple(self, proof: Proof, tol: float) -> Proof:
        """The best feasible model on the line from the zero model through a proof's."""
        form, units = self.presolved.original, self.presolved.original_units
        with self._budget.stage(Stage.CERTIFY), np.errstate(all="ignore"):
            return best_multiple(form, units, proof, self.zero, tol)

    def is_near_zero(self, bound: float, tol: float) -> bool:
        """Whether a bound shows the zero model to be optimal, and so small multiples of others."""
        zero, constant = self.zero.certificate, self.presolved.original.constant
        room = costs.ESTIMATE_TOL * tol * min(abs(zero.objective - constant), self.zero.size)
        return zero.violation <= tol and zero.objective - bound <= room

    def _is_zero_better(self, judged: Judged) -> bool:
        """Whether the bound proves the zero model optimal, and this model is worse than that.

        So it goes for a linear one-class model of data around the origin. Weights that are nearly
        zero cost in proportion to their size, while the bound is off only by its square.
        """
        form, certificate = self.form, judged.proof.certificate
        zero, noise = form.offset + form.constant, NEGLIGIBLE_OBJECTIVE * self.units.objective
        is_proved = certificate.bound >= zero - noise and certificate.objective > zero + noise
        return is_proved and not form.kernels and not form.target.any()

    @property
    def polishes_cheaply(self) -> bool:
        """Whether the digits beyond ``tol`` cost so little that they are always wanted."""
        return self.form.size <= costs.ALWAYS_POLISHED

    def polish(self, judged: Judged, tol: float) -> Judged:
        """A point whose multipliers lie exactly on their bounds, unless it is judged worse."""
        with self._budget.stage(Stage.POLISH):
            snapped = self.snapped(judged)
            if judged.error <= min(EXACT, tol) and (snapped.alpha == judged.point.alpha).all():
                return judged
            near, out_of_time = (judged.point, judged.residual), self._budget.out_of_time
            point = polished_point(self.form, self.units, *near, out_of_time)
        if point is not None and (polished := self(point)).error <= max(judged.error, EXACT):
            return polished
        if out_of_time():
            return judged
        # On degenerate problems the exact solve can fail where the guess is as good as the point.
        guessed = self(snapped)
        return guessed if guessed.error <= max(judged.error, costs.SNAPPED_TOL * tol) else judged

    def snapped(self, judged: Judged) -> Point:
        """The point with the multipliers that seem to belong on a bound moved there."""
        return snapped_point(self.form, self.units, judged.point, judged.residual)
