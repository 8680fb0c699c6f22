"""How far apart two answers are, and how far apart their certified gaps allow them to be.

Take any model and any feasible multipliers α. The model's objective exceeds α's bound by

    ½ Σₖ λₖ‖fₖ − fₖ(α)‖² + Σᵢ (ℓᵢ(rᵢ) − αᵢrᵢ + ½dᵢαᵢ²),

and no term is negative. So a small gap pins whatever has a norm, and the residual of each row whose
multiplier is strictly inside its range. Intercepts and other unknowns without a norm are compared
through those residuals only: where no such row holds them, the problem need not fix them.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmqp.formulations.qp import QP
from svmqp.general.residuals import objective_size
from svmqp.general.solution import QPSolution
from svmqp.modelling.leaves import FunctionSpace, Unknown
from svmqp.modelling.problem import Problem
from svmqp.numerics.arrays import Floats
from svmqp.presolve.standard import presolve
from svmqp.proof.certificate import ZERO_OBJECTIVE
from svmqp.solving.solution import Solution

_ROUNDING = 1e-12
_MARGIN = 4.0
"""A gap prices broken constraints at its own multipliers, which only approximate the optimal."""


class Difference(NamedTuple):
    """The largest distance in one quantity, or the worst of those that are more than allowed."""

    what: str
    distance: float
    allowed: float

    @classmethod
    def of(cls, what: str, distances: Floats | float, allowed: Floats | float) -> "Difference":
        """Summarise a quantity with several entries."""
        distances, allowed = np.broadcast_arrays(np.atleast_1d(np.abs(distances)), allowed)
        excess = distances - allowed
        at = (distances if (excess <= 0).all() else excess).argmax()
        return cls(what, float(distances[at]), float(allowed[at]))

    @property
    def is_allowed(self) -> bool:
        """Whether the gaps explain it."""
        return self.distance <= self.allowed


def qp_differences(qp: QP, reference: QPSolution, solution: QPSolution) -> list[Difference]:
    """A general QP need not fix anything but its optimal value."""
    allowed = 0.0
    for each in (reference, solution):
        length = np.abs(each.x)
        bent = abs(qp.P) @ length
        size = objective_size(qp, each.x, bent, abs(each.objective))
        terms = length @ (bent + np.abs(qp.q)) + abs(qp.offset)
        allowed += _MARGIN * each.error * size + _ROUNDING * terms
    return [Difference.of("the objective", solution.objective - reference.objective, allowed)]


class Yardstick:
    """Measures solutions of one problem against a reference solution."""

    def __init__(self, problem: Problem, reference: Solution) -> None:
        self._structure, self._lowered = problem.structure, problem.lower()
        self._units = presolve(self._lowered.form).original_units
        self._reference = reference
        self._residuals = self._residuals_of(reference)
        self._normed = {
            owner: self._values(owner, reference) for owner in self._structure.penalties
        }

    def differences(self, solution: Solution) -> Iterator[Difference]:
        """The objective's difference, then those of everything else that the problem fixes."""
        gaps = self._absolute_gap(solution) + self._absolute_gap(self._reference)
        yield Difference.of("the objective", solution.objective - self._reference.objective, gaps)
        for owner, penalty in self._structure.penalties.items():
            # Each is within sqrt(2 gap / λ) of the optimum.
            radius = np.sqrt(4 * gaps / penalty)
            step = self._values(owner, solution) - self._normed[owner]
            if isinstance(owner, Unknown):
                name = self._structure.names.get(owner, owner.name or "")
                yield Difference.of(name, float(np.linalg.norm(step)), radius)
            else:
                lengths = np.sqrt(np.abs(self._structure.samples[owner].matrix.diagonal))
                name = f"{self._structure.names[owner]}(X) without its intercept"
                step = np.abs(step).reshape(len(lengths), -1).max(axis=1)  # Over the outputs.
                yield Difference.of(name, step, radius * (lengths + _ROUNDING * lengths.max()))
        yield from self._pinned_rows(solution, gaps)

    def _pinned_rows(self, solution: Solution, gaps: float) -> Iterator[Difference]:
        form, units = self._lowered.form, self._units
        assert self._reference.unknowns is not None and solution.unknowns is not None
        points = self._reference.unknowns.point, solution.unknowns.point
        alpha = points[0].alpha
        room = np.minimum(alpha - form.lower, form.upper - alpha)
        if not (pinned := room > _ROUNDING * units.multiplier).any():
            return
        allowed = 2 * (gaps / room[pinned] + np.sqrt(2 * gaps * form.curvature[pinned]))
        allowed += 1e3 * _ROUNDING * (units.residual + np.abs(form.target[pinned]))
        allowed += _MARGIN * sum(units.rounding(form, point) for point in points)
        if units.allowances is not None:
            broken = solution.certificate.violation + self._reference.certificate.violation
            allowed += _MARGIN * broken * units.allowances[pinned]
        step = (self._residuals_of(solution) - self._residuals)[pinned]
        # Where the gaps allow more than a typical residual, nothing is fixed to speak of.
        if (fixed := allowed < units.residual).any():
            yield Difference.of("a decision value", step[fixed], allowed[fixed])

    def _absolute_gap(self, solution: Solution) -> float:
        certificate, typical = solution.certificate, self._units.objective
        constant = self._lowered.form.constant
        size = max(abs(certificate.objective - constant), abs(certificate.bound - constant))
        if size <= ZERO_OBJECTIVE * typical:
            size = typical
        return _MARGIN * certificate.error * size + _ROUNDING * (size + typical + abs(constant))

    def _values(self, owner: FunctionSpace | Unknown, solution: Solution) -> Floats:
        """What a norm holds: a vector of unknowns, or a function at its points."""
        assert solution.unknowns is not None
        functions = solution.unknowns.functions
        if isinstance(owner, FunctionSpace):
            function, sample = functions[owner], self._structure.samples[owner]
            points = sample.points
            if points is None:
                points = self._structure.functions[owner][0].points.matrix
            return replace(function, intercept=0 * function.intercept).values(points)
        if owner.function is None:
            return solution.unknowns.variables[owner]
        function = functions[owner.function]
        return np.array([function.b]) if owner is owner.function.bias else function.coefficients

    def _residuals_of(self, solution: Solution) -> Floats:
        assert solution.unknowns is not None
        return np.concatenate([solution.unknowns.evaluate(x.excess) for x in self._lowered.sets])
