"""Slack variables written by hand, turned into the hinge losses that they stand for.

Minimising ``cᵀξ`` with ``e + aξ ≥ 0`` and ``ξ ≥ minimum`` is a hinge loss on ``e + a·minimum`` with
weights ``c / a``. Left as it is, each entry of ξ would add an equality to the dual.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from svmqp.modelling.affine import Affine
from svmqp.modelling.expressions import Constraint
from svmqp.modelling.leaves import Unknown
from svmqp.modelling.row_sets import RowSet
from svmqp.numerics.arrays import Floats, dot
from svmqp.numerics.maps import Picks


class Slack(NamedTuple):
    """A variable that is no longer in the problem.

    Attributes:
        relaxed: The position of the set of rows that it relaxed, times ``factor``.
        bound: The constraint that held it above ``minimum``, times ``bound_scale``.
        cost: Its coefficients in the objective.
    """

    relaxed: int
    factor: Floats
    bound: Constraint
    bound_scale: Floats
    minimum: Floats
    cost: Floats

    def value(self, residual: Floats) -> Floats:
        """The least value that satisfies both constraints, from the hinge rows' residuals."""
        return self.minimum + np.maximum(residual, 0.0) / self.factor

    def bound_multipliers(self, alpha: Floats) -> Floats:
        """The part of the cost that the hinge rows' multipliers leave to the bound."""
        return (self.cost / self.factor - alpha) * self.factor / self.bound_scale


def without_slacks(
    sets: list[RowSet], linear: Affine, variables: Iterable[Unknown]
) -> tuple[list[RowSet], Affine, dict[Unknown, Slack]]:
    """The rows and the linear term without those of the ``variables`` that are only slacks."""
    uses: dict[object, list[int]] = {}
    for at, rows in enumerate(sets):
        for leaf in rows.excess.parts:
            uses.setdefault(leaf, []).append(at)
    left, slacks = dict(enumerate(sets)), {}
    for variable in variables:
        if variable not in linear.parts or len(places := uses.get(variable, [])) != 2:
            continue
        below, at = sorted(places, key=lambda place: len(sets[place].excess.parts))
        bound, relaxed = left[below], left[at]
        scale, factor = _slack_factors(bound, variable), _slack_factors(relaxed, variable)
        cost = linear.parts[variable].transposed_times(np.ones(1))
        is_bound = len(bound.excess.parts) == 1 < len(relaxed.excess.parts)
        if scale is None or factor is None or not is_bound or cost.min() <= 0:
            continue
        assert isinstance(bound.source, Constraint)
        minimum = -bound.excess.constant / scale + 0.0
        slacks[variable] = Slack(at, factor, bound.source, scale, minimum, cost)
        excess = _without(relaxed.excess, variable, factor * minimum)
        left[at] = relaxed._replace(excess=excess, upper=cost / factor)
        linear = _without(linear, variable, dot(cost, minimum))
        del left[below]
    position = {at: now for now, at in enumerate(left)}
    moved = {each: s._replace(relaxed=position[s.relaxed]) for each, s in slacks.items()}
    return list(left.values()), linear, moved


def _slack_factors(rows: RowSet, variable: Unknown) -> Floats | None:
    """A variable's factors, if the rows are inequalities and its entry i loosens row i alone."""
    part = rows.excess.parts[variable]
    if (
        isinstance(rows.source, Constraint)
        and not rows.lower.any()
        and rows.upper.min() == np.inf
        and isinstance(part, Picks)
        and np.array_equal(part.used_columns(), np.arange(part.width))
        and part.scale.min() > 0
    ):
        return part.scale
    return None


def _without(affine: Affine, variable: Unknown, constant: Floats | float) -> Affine:
    parts = {leaf: part for leaf, part in affine.parts.items() if leaf is not variable}
    return affine._replace(parts=parts, constant=affine.constant + constant)
