"""Random hand-written models: several functions, losses and constraints.

They are feasible because every constraint holds when each function is a known constant and the
slacks are large. They are bounded because losses are nonnegative, and linear terms touch only what
a norm or a constraint holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from svmqp.modelling import terms
from svmqp.modelling.expressions import Constraint, Expression
from svmqp.modelling.objective import Objective
from svmqp.modelling.problem import Problem
from svmqp.modelling.unknowns import INTERCEPTS, Function, Variable
from svmqp.testing.samples import DIFFICULTIES, Dice, Sample


@dataclass(frozen=True)
class _Part:
    """A function, its values on the sample, and the constant at which the constraints hold."""

    f: Function
    values: Expression
    level: float


def custom_model(dice: Dice, sample: Sample, kernels: Sequence[str]) -> Problem:
    """A model with one function for each of the named kernels."""
    parts, objective, constraints = [], Objective(), []
    for name in kernels:
        kernel, X = sample.kernel(dice, name)
        f = Function(kernel, intercept := dice.one_of("free", *INTERCEPTS))
        parts.append(_Part(f, f(X), 0.0 if intercept == "none" else dice.one_of(0.0, 1.0, -1.0)))
        objective += _regulariser(dice, parts[-1])
    for part in [*parts, *(dice.one_of(*parts) for _ in range(dice.integers(2)))]:
        values = part.values
        if (other := dice.one_of(*parts)) is not part:
            values = values + dice.one_of(1.0, -0.5) * other.values
        loss, needed = _loss(dice, sample, values)
        objective += sample.C * dice.magnitude(-0.5, 0.5) * loss
        constraints += needed
    for _ in range(dice.integers(4)):
        constraints.append(_constraint(dice, sample, dice.one_of(*parts), dice.one_of(*parts)))
    return Problem(objective, constraints)


def _regulariser(dice: Dice, part: _Part) -> Objective:
    norm = dice.magnitude(-1, 0.5) * terms.squared_norm(part.f)
    kinds = [norm, norm, norm + 0.1 * (part.values[0] - part.f.b)]
    if part.f.space.is_linear:
        kinds += [terms.absolute(part.f.w), norm + terms.absolute(part.f.w)]
    return dice.one_of(*kinds)


def _loss(dice: Dice, sample: Sample, values: Expression) -> tuple[Objective, list[Constraint]]:
    """A loss, with the constraints that its own variables need."""
    size, scale = values.size, sample.target_scale
    margins, residuals = values * sample.labels, -values + sample.targets
    weights: Any = dice.one_of(None, dice.uniform(0.2, 2, size))
    kind = dice.integers(10)
    if kind == 0:
        slack = Variable(size)
        return Objective.of(slack.sum()), [margins >= 1 - slack, slack >= 0]
    if kind == 1:
        width = Variable()
        return terms.absolute(residuals, width, weights=weights) + 0.3 * size * width, [width >= 0]
    if kind == 2:
        offsets = Variable(3)
        shifted = residuals - offsets[dice.integers(3, size=size)]
        return terms.absolute(shifted) + terms.squared_norm(offsets), [offsets.sum() == 3]
    return dice.one_of(
        terms.hinge(margins, weights=weights),
        terms.hinge(margins[::2], dice.uniform(0, 2, size)[::2]),
        terms.squared_hinge(margins, weights=weights),
        terms.absolute(residuals, dice.one_of(0.0, 0.2) * scale, weights=weights),
        terms.pinball(residuals, dice.one_of(0.2, 0.5, 0.9), weights=weights),
        terms.squared(residuals, weights=weights),
        terms.huber(residuals, dice.magnitude(-1, 0.3) * scale, weights=weights),
    ), []


def _constraint(dice: Dice, sample: Sample, part: _Part, other: _Part) -> Constraint:
    values, level, positive = part.values, part.level, sample.labels > 0
    some = dice.integers(values.size, size=dice.integers(1, 5))
    room = 0.0 if sample.trait in DIFFICULTIES["degenerate"] else dice.magnitude(-2, 0)
    kinds = [
        values[some] <= level + room,
        values[some] >= level - room,
        values[some[0]] == level,
        values[some] - values[(some + 1) % values.size] <= room,
        values[positive].mean() - values[~positive].mean() <= room,
        values[some] - other.values[some] <= level - other.level + room,
    ]
    if part.f.space.is_linear:
        kinds += [part.f.w >= 0, part.f.w[0] == 0, part.f.w.sum() <= room]
    return dice.one_of(*kinds)
