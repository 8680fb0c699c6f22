"""Random data with a chosen awkwardness, and kernels that suit it."""

from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from svmqp.kernels.definitions import RBF, KernelLike, Linear, Polynomial, Precomputed
from svmqp.numerics.arrays import Floats, dense

KERNELS = ("linear", "rbf", "polynomial", "precomputed", "callable")
DIFFICULTIES = {
    "easy": ("gaussian", "separable", "sparse"),
    "degenerate": ("duplicates", "ties", "at_bounds", "low_rank", "zeros", "one_point"),
    "hard": ("unscaled", "shifted", "extreme_units", "large_C", "near_duplicates", "outliers"),
}
"""The traits of the data at each difficulty."""

_Choice = TypeVar("_Choice")


class Dice(np.random.Generator):
    """A seeded generator with a few more ways to draw."""

    def __init__(self, seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def one_of(self, *choices: _Choice) -> _Choice:
        """One of the arguments."""
        return choices[self.integers(len(choices))]

    def magnitude(self, low: float, high: float) -> float:
        """Ten to a power between ``low`` and ``high``."""
        return float(10 ** self.uniform(low, high))


@dataclass(frozen=True)
class Sample:
    """Points with labels of ±1 (both occur), regression targets, and a C to go with them.

    If ``separated``, a plane splits the classes with room to spare.
    """

    trait: str
    X: Floats
    labels: Floats
    targets: Floats
    target_scale: float
    C: float
    separated: bool

    @classmethod
    def draw(cls, dice: Dice, trait: str, rows: int, features: int, separated: bool) -> "Sample":
        """Shape the points, label them, then change their units."""
        X = _shaped(dice, trait, rows, features)
        targets = X @ dice.normal(size=features) / np.sqrt(features) + dice.normal(0, 0.5, rows)
        labels = np.where(targets > 0, 1.0, -1.0)
        labels[[targets.argmin(), targets.argmax()]] = -1.0, 1.0
        if trait in DIFFICULTIES["degenerate"]:
            targets = targets.round()
        if separated:
            X[:, 0] = labels * (1 + 0.5 * np.tanh(X[:, 0]))

        target_scale, C = 1.0, dice.magnitude(-1, 1)
        if trait == "unscaled":
            X, target_scale = X * 10 ** dice.uniform(-1, 3, features), dice.magnitude(-1, 3)
        elif trait == "shifted":
            X, targets = X + 10 ** dice.uniform(1, 5, features), targets + dice.magnitude(0, 4)
        elif trait == "extreme_units":
            X = X * (unit := dice.magnitude(-6, 6))
            C /= dice.one_of(1.0, unit**2)
        elif trait == "outliers":
            X[dice.integers(rows)] *= dice.magnitude(1, 3)
            targets[dice.integers(rows)] *= dice.magnitude(1, 5)
        elif trait == "large_C":
            C = dice.magnitude(3, 7)
        elif trait == "at_bounds":
            C = dice.magnitude(-6, -3)
        return cls(trait, X, labels, target_scale * targets, target_scale, C, separated)

    @property
    def is_hard(self) -> bool:
        """Whether the trait is one of the hard ones."""
        return self.trait in DIFFICULTIES["hard"]

    def kernel(self, dice: Dice, name: str) -> tuple[KernelLike, Any]:
        """A kernel of the named kind, and the data to give it. It keeps separated classes apart."""
        X = sp.csr_array(self.X) if self.trait == "sparse" else self.X
        if name == "linear":
            return Linear(), X
        width = dice.magnitude(-3, 3) if self.is_hard else dice.magnitude(-0.5, 0.5)
        spread = float(np.square(self.X - self.X[0]).sum(axis=1).mean()) or 1.0
        if name == "rbf":
            return RBF(width / spread), X
        if name == "callable":
            return partial(laplacian, gamma=np.sqrt(width / spread)), X
        if name == "polynomial":
            size = float(np.square(self.X).sum(axis=1).mean()) or 1.0
            coef0 = 1.0 if self.separated else dice.one_of(0.0, 1.0, 1.0)
            return Polynomial(dice.one_of(2, 3), width / size, coef0), X
        return Precomputed(), dice.one_of(Linear(), RBF(width / spread))(self.X, self.X)


def laplacian(left: Any, right: Any, gamma: float) -> Floats:
    """``exp(-gamma ‖x − z‖₁)``, as a user would write a kernel."""
    return np.asarray(np.exp(-gamma * np.abs(dense(left)[:, None] - dense(right)).sum(axis=2)))


def _shaped(dice: Dice, trait: str, rows: int, features: int) -> Floats:
    X = dice.normal(size=(rows, features))
    if trait in ("duplicates", "near_duplicates"):
        X = X[dice.integers(max(rows // 3, 1), size=rows)]
    if trait == "near_duplicates":
        X += dice.normal(0, dice.magnitude(-10, -4), X.shape)
    elif trait == "ties":
        X = X.round().clip(-1, 1)
    elif trait == "low_rank":
        X = np.outer(X[:, 0], dice.integers(-2, 3, features))
    elif trait == "sparse":
        X *= dice.random(X.shape) < 0.6
    elif trait == "zeros":
        X *= np.outer(dice.random(rows) < 0.6, dice.random(features) < 0.7)
    elif trait == "one_point":
        X[:] = X[0]
    return X
