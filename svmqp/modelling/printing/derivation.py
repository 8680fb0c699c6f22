"""The Lagrange dual of a model in symbols. It is the dual QP of the row form, term for term."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

from svmqp.modelling.expressions import Constraint, Expression
from svmqp.modelling.leaves import Leaf, Unknown, Values
from svmqp.modelling.objective import Objective
from svmqp.modelling.printing.adjoints import ONE, Multiple, adjoints, collected
from svmqp.modelling.printing.symbols import written
from svmqp.modelling.structure import Structure
from svmqp.modelling.syntax import Syntax


class Multiplier(NamedTuple):
    """The multipliers of one expression, from ``lower`` to ``upper`` times their ``weights``.

    They add ``½ curvature Σ α² / weights`` to the dual's objective.
    """

    unknown: Unknown
    purpose: str
    lower: float
    upper: float
    curvature: float = 0.0
    weights: Any = None


class Derivation:
    """The Lagrangian is the norms, plus the linear term, minus ``Σ αᵀexcess + ½ curvature α²``.

    Minimising it sets each penalised unknown to its coefficient over its penalty, and requires the
    coefficient of each free one to be zero.

    Attributes:
        multipliers: One for each loss, wall of a tube and constraint.
        coefficients: What multiplies each leaf in ``Σ αᵀexcess`` minus the linear term.
        linear: The rest of that sum, which is the linear part of the dual's objective.
    """

    def __init__(
        self, objective: Objective, constraints: Sequence[Constraint], structure: Structure
    ) -> None:
        self._structure, self._letters = structure, cycle("αβγδηθλμ")
        self._terms: dict[Leaf | None, list[Multiple]] = defaultdict(list)
        self.multipliers: list[Multiplier] = []
        for factor, loss in objective.losses:
            shape, weights = loss.shape, None
            if loss.weights is not None and loss.weights.ndim:
                weights = loss.entry_weights().reshape(loss.excesses[0].shape)
            elif loss.weights is not None:
                factor = float(loss.weights) and factor * float(loss.weights)
            for excess in loss.excesses if factor else ():
                ends = [slope and factor * slope for slope in (shape.least, shape.most)]
                self._add(excess, shape.name, *ends, shape.curvature / factor, weights)
        for at, constraint in enumerate(constraints, start=1):
            lower = -math.inf if constraint.relation == "==" else 0.0
            self._add(constraint.excess, f"constraint {at}", lower, math.inf)
        if (linear := objective.linear_term()) is not None:
            self._transpose(linear, Multiple(-1.0, ONE))
        self.linear = collected([*self._terms.pop(None, []), Multiple(-objective.constant, ONE)])
        self.coefficients = {
            leaf: collected(terms) for leaf, terms in self._terms.items() if leaf is not None
        }

    def _add(self, excess: Expression, purpose: str, *limits: Any) -> None:
        unknown = Unknown(excess.size, next(self._letters))
        self.multipliers.append(Multiplier(unknown, purpose, *limits))
        self._transpose(excess, Multiple(1.0, Syntax.of("leaf", (unknown,), excess.shape)))

    def _transpose(self, expression: Expression, seed: Multiple) -> None:
        for leaf, term in adjoints(written(expression), seed):
            self._terms[None if leaf is None else self._structure.first_use(leaf)].append(term)
            if isinstance(leaf, Values) and leaf.function.intercept != "none":
                bias = leaf.function.bias
                self._terms[bias].append(term.summed_to(bias.shape))
