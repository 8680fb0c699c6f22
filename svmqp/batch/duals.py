"""The duals of the ready-made families, for many members at once.

Multipliers are signed, so that each is its row's coefficient in the function and the Hessian is
the Gram matrix itself. The tests hold these against the duals that the language derives.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from svmqp.batch.members import Family
from svmqp.errors import InputError
from svmqp.modelling import families
from svmqp.numerics.arrays import Floats
from svmqp.numerics.validation import as_choice, as_number


class Rows(NamedTuple):
    """The fields of ``DualStack`` that a family sets."""

    target: Any
    lower: Any
    upper: Any
    totals: Any
    curvature: Any = 0.0
    group: Any = 0


@dataclass(frozen=True)
class DualFamily(ABC):
    """A family's arguments, checked. Its ``rows`` take arrays whose last axis is the samples."""

    C: float = 1.0
    loss: str = "hinge"
    intercept: str = "free"

    is_regression: ClassVar[bool] = False
    """Whether each sample has two rows, one for each side of the tube."""
    has_margin: ClassVar[bool] = False
    """Whether the answer is divided by the margin ρ, which is half the levels' difference."""

    def __post_init__(self) -> None:
        as_number(self.C, "C", "(0, inf)")
        as_choice(self.loss, "loss", ("hinge", "squared_hinge"))
        as_choice(self.intercept, "intercept", ("free", "penalized", "none"))

    @abstractmethod
    def rows(self, y: Floats, weights: Floats) -> Rows:
        """The dual for these targets and weights."""

    def _losses(self, target: Floats, signs: Floats, weights: Floats) -> Rows:
        """Rows that cost ``C × weight × loss(max(0, sign × residual))``."""
        reach, curvature = float(self.C) * weights, np.zeros(())
        if self.loss == "squared_hinge":
            curvature = np.divide(0.5, reach, out=np.zeros(reach.shape), where=reach > 0)
            reach = np.where(reach > 0, np.inf, 0.0)
        ends = reach * signs
        totals = np.zeros(int(self.intercept == "free"))
        return Rows(target, np.minimum(ends, 0), np.maximum(ends, 0), totals, curvature)


@dataclass(frozen=True)
class _Classification(DualFamily):
    def rows(self, y: Floats, weights: Floats) -> Rows:
        return self._losses(y, y, weights)


@dataclass(frozen=True)
class _Regression(DualFamily):
    epsilon: float = 0.1
    is_regression = True

    def __post_init__(self) -> None:
        super().__post_init__()
        as_number(self.epsilon, "epsilon", "[0, inf)")

    def rows(self, y: Floats, weights: Floats) -> Rows:
        signs = _sides(y)
        return self._losses(_twice(y) - float(self.epsilon) * signs, signs, _twice(weights))


@dataclass(frozen=True)
class _Nu(DualFamily):
    nu: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        as_number(self.nu, "nu", "(0, 1]")
        as_choice(self.intercept, "intercept", ("free",))

    def _mass(self, weights: Floats) -> Floats:
        """What the multipliers' absolute values add up to."""
        mass: Floats = float(self.C) * float(self.nu) * weights.sum(axis=-1, keepdims=True)
        return mass

    def _balanced(self, rows: Rows, signs: Floats, weights: Floats) -> Rows:
        """The negative and the positive rows each carry half of the mass."""
        return rows._replace(group=signs > 0, totals=self._mass(weights) * np.array([-0.5, 0.5]))


@dataclass(frozen=True)
class _NuClassification(_Nu):
    has_margin = True

    def rows(self, y: Floats, weights: Floats) -> Rows:
        return self._balanced(self._losses(np.zeros(y.shape), y, weights), y, weights)


@dataclass(frozen=True)
class _NuRegression(_Nu):
    is_regression = True

    def rows(self, y: Floats, weights: Floats) -> Rows:
        signs = _sides(y)
        return self._balanced(self._losses(_twice(y), signs, _twice(weights)), signs, weights)


@dataclass(frozen=True)
class _OneClass(_Nu):
    def rows(self, y: Floats, weights: Floats) -> Rows:
        rows = self._losses(np.zeros(y.shape), np.ones(y.shape), weights)
        return rows._replace(totals=self._mass(weights))


_DUALS: dict[Callable[..., Any], tuple[Callable[..., DualFamily], set[str]]] = {
    families.classification: (_Classification, {"C", "loss", "intercept"}),
    families.regression: (_Regression, {"C", "epsilon", "loss", "intercept"}),
    families.nu_classification: (_NuClassification, {"nu", "intercept"}),
    families.nu_regression: (_NuRegression, {"C", "nu", "intercept"}),
    families.one_class: (_OneClass, {"nu"}),
}


def dual_family(family: Family) -> DualFamily | None:
    """The dual of a ready-made family, or of a ``partial`` of one; None for any other."""
    bound = family if isinstance(family, partial) else partial(family)
    if bound.func not in _DUALS or bound.args or not bound.keywords.keys() <= _DUALS[bound.func][1]:
        return None
    try:
        return _DUALS[bound.func][0](**bound.keywords)
    except InputError:  # The family itself accepts it, as with a hard margin, or says why not.
        return None


def _twice(array: Floats) -> Floats:
    return np.concatenate([array, array], axis=-1)


def _sides(y: Floats) -> Floats:
    return np.array([1.0, -1.0]).repeat(y.shape[-1])
