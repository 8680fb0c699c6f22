"""Problems of every family from a few numbers. Each has a solution by the way it is made."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.modelling import families
from svmqp.modelling.problem import Problem
from svmqp.modelling.unknowns import INTERCEPTS
from svmqp.numerics.arrays import Floats
from svmqp.numerics.validation import as_choice, as_count
from svmqp.testing.custom_models import custom_model
from svmqp.testing.samples import DIFFICULTIES, KERNELS, Dice, Sample

FAMILIES = (
    "classification",
    "regression",
    "nu_classification",
    "nu_regression",
    "quantile_regression",
    "one_class",
    "svdd",
    "ranking",
    "custom",
)
"""The ready-made families, and ``"custom"`` for random hand-written models."""


@dataclass(frozen=True)
class Case:
    """The recipe for one random problem. Its repr is all that a bug report needs.

    Attributes:
        family: One of ``FAMILIES``.
        kernel: One of ``KERNELS``.
        trait: What the data is like: one of the values in ``DIFFICULTIES``.
        more_kernels: The kernels of a custom model's further functions.

    >>> Case("one_class", "rbf", "duplicates", rows=12).problem().to_qp("dual").q.shape
    (12,)
    """

    family: str = "classification"
    kernel: str = "linear"
    trait: str = "gaussian"
    rows: int = 20
    features: int = 2
    seed: int = 0
    more_kernels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        as_choice(self.family, "family", FAMILIES)
        as_choice(self.trait, "trait", [each for some in DIFFICULTIES.values() for each in some])
        for kernel in (self.kernel, *self.more_kernels):
            as_choice(kernel, "kernel", KERNELS)
        as_count(self.features, "features")
        if as_count(self.rows, "rows") < 2:
            raise InputError("a problem needs at least 2 rows, one for each class")

    def problem(self) -> Problem:
        """The problem."""
        if self.family == "custom":
            dice = Dice(self.seed)
            return custom_model(dice, self._sample(dice), (self.kernel, *self.more_kernels))
        problem: Problem = getattr(families, self.family)(**self.arguments())
        return problem

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of the ready-made family, for a test to vary."""
        if self.family == "custom":
            raise InputError("a custom model has no arguments; use problem()")
        dice = Dice(self.seed)
        sample = self._sample(dice)
        kernel, X = sample.kernel(dice, self.kernel)
        return {"X": X, "kernel": kernel, **_ARGUMENTS[self.family](dice, sample)}

    def _sample(self, dice: Dice) -> Sample:
        separated = self.trait == "separable" or self.family == "nu_classification"
        separated |= self.trait != "at_bounds" and dice.random() < 0.15
        return Sample.draw(dice, self.trait, self.rows, self.features, separated)


def _weights(dice: Dice, sample: Sample) -> Floats:
    """Often all 1. Some may be 0, but each class keeps a weight."""
    count = len(sample.X)
    if dice.random() < 0.6:
        return np.ones(count)
    if sample.is_hard:
        return 10 ** dice.uniform(-2, 2, count)
    weights = dice.integers(0, 4, count).astype(np.float64)
    weights[np.unique(sample.labels, return_index=True)[1]] = 1.0
    return weights


def _share(dice: Dice, sample: Sample) -> float:
    """A ν in (0, 1]. At 1 every multiplier is on its bound."""
    if sample.trait == "at_bounds":
        return 1.0
    if sample.trait == "large_C":
        return dice.magnitude(-4, -1)
    return 0.5 if sample.trait == "ties" else float(dice.uniform(0.1, 0.9))


def _margin_settings(dice: Dice, sample: Sample) -> dict[str, Any]:
    if sample.separated and dice.random() < 0.5:
        return {"C": math.inf, "loss": "hinge"}
    return {"C": sample.C, "loss": dice.one_of("hinge", *families.LOSSES)}


def _intercept(dice: Dice) -> str:
    return dice.one_of("free", *INTERCEPTS)


def _separating_intercept(dice: Dice, sample: Sample) -> str:
    """Shifted classes are split by no plane through the origin."""
    return "free" if sample.separated and sample.trait == "shifted" else _intercept(dice)


def _classification(dice: Dice, sample: Sample) -> dict[str, Any]:
    return {
        "y": sample.labels,
        "intercept": _separating_intercept(dice, sample),
        "sample_weight": _weights(dice, sample),
        "class_weight": dice.one_of(None, None, "balanced"),
        **_margin_settings(dice, sample),
    }


def _nu_classification(dice: Dice, sample: Sample) -> dict[str, Any]:
    labels, weights = sample.labels.copy(), _weights(dice, sample)
    lighter = min(weights[labels > 0].sum(), weights[labels < 0].sum())
    share = _share(dice, sample)
    # Rows lie 0.5 to 1.5 from the plane, so one wrong label cannot close the margin while it has
    # at most a quarter of each class's multipliers.
    if share * (lighter - weights[0]) >= 4 * weights[0] and sample.trait != "outliers":
        labels[0] *= -1
        lighter = min(weights[labels > 0].sum(), weights[labels < 0].sum())
    return {
        "y": labels,
        "nu": float(share * 2 * lighter / weights.sum()),
        "intercept": _separating_intercept(dice, sample),
        "sample_weight": weights,
    }


def _fitting(dice: Dice, sample: Sample) -> dict[str, Any]:
    return {
        "y": sample.targets,
        "C": sample.C,
        "intercept": _intercept(dice),
        "sample_weight": _weights(dice, sample),
    }


def _regression(dice: Dice, sample: Sample) -> dict[str, Any]:
    epsilon = dice.one_of(0.1, 0.0, 0.5, 5.0) * sample.target_scale
    loss = dice.one_of("hinge", *families.LOSSES)
    return {"epsilon": epsilon, "loss": loss, **_fitting(dice, sample)}


def _svdd(dice: Dice, sample: Sample) -> dict[str, Any]:
    weights = _weights(dice, sample)
    return {"C": float(1 / (_share(dice, sample) * weights.sum())), "sample_weight": weights}


def _ranking(dice: Dice, sample: Sample) -> dict[str, Any]:
    rows = len(sample.X)
    sides = [dice.choice(np.flatnonzero(sample.labels == sign), rows) for sign in (1, -1)]
    pairs = np.column_stack(sides)
    if not sample.separated:  # Then pairs may form cycles.
        pairs[::3, 1] = (pairs[::3, 0] + dice.integers(1, rows, len(pairs[::3]))) % rows
    weights = _weights(dice, sample)
    return {"pairs": pairs, "sample_weight": weights, **_margin_settings(dice, sample)}


_ARGUMENTS = {
    "classification": _classification,
    "regression": _regression,
    "nu_classification": _nu_classification,
    "nu_regression": lambda dice, sample: {"nu": _share(dice, sample), **_fitting(dice, sample)},
    "quantile_regression": lambda dice, sample: {
        "quantile": dice.one_of(0.5, 0.1, 0.75),
        **_fitting(dice, sample),
    },
    "one_class": lambda dice, sample: {
        "nu": _share(dice, sample),
        "sample_weight": _weights(dice, sample),
    },
    "svdd": _svdd,
    "ranking": _ranking,
}
