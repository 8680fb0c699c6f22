"""Prediction with many binary classifiers that share their support vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from svmqp.kernels.definitions import Kernel
from svmqp.kernels.expansion import Expansion, HasExpansion
from svmqp.modelling.blockwise import blockwise
from svmqp.modelling.leaves import Points
from svmqp.numerics.arrays import Floats, Indices, Matrix

Strategy = Literal["ovo", "ovr"]


@dataclass(frozen=True, eq=False)
class MulticlassPredictor(HasExpansion):
    """All that prediction needs, as arrays, a kernel and plain values.

    Attributes:
        classes: The labels, in order.
        strategy: ``"ovo"`` has a model for each pair of classes (0, 1), (0, 2), …, (1, 2), …,
            positive for the second. ``"ovr"`` has one for each class. Two classes need one model.
        width: The number of columns that it takes.
        intercepts: One for each model.
        coefficients: One row for each model, and a column for each support vector or, with
            neither ``points`` nor ``support``, for each feature. With ``counts`` there is a row
            for each opponent: a support vector of class i meets class j in row ``j - (j > i)``.
        points: The support vectors.
        support: For a precomputed kernel, the support vectors' columns.
        counts: For one-vs-one, the number of support vectors of each class, which come in order.
        columns: The features' names, if they had any.
    """

    kernel: Kernel
    classes: Any
    strategy: Strategy
    width: int
    intercepts: Floats
    coefficients: Floats
    points: Matrix | None = None
    support: Indices | None = None
    counts: Indices | None = None
    columns: tuple[Any, ...] | None = None

    @blockwise
    def predict(self, X: Any, *, break_ties: bool = False) -> Any:
        """The label with most votes, or the highest score.

        A tied vote goes to the first class, as in LIBSVM, unless ``break_ties`` is set.
        """

        def winners(values: Floats) -> Any:
            if len(self.classes) == 2:
                return (values[0] > 0).astype(np.intp)
            return self._scores(values, confidence=break_ties).argmax(axis=0)

        return self.classes[self._read(X, winners)]

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """A score for each row and class, or for two classes one that is positive for the second.

        One-vs-one scores are votes plus a confidence in (−⅓, ⅓), as in scikit-learn.
        """
        if len(self.classes) == 2:
            return self._read(X, lambda values: values[0])
        return self._read(X, lambda values: self._scores(values, confidence=True).T)

    def model_values(self, X: Any) -> Floats:
        """The decision value of each row (down) under each binary model (across)."""
        return self._read(X, np.transpose)

    def _scores(self, values: Floats, *, confidence: bool) -> Floats:
        if self.strategy == "ovr":
            return values
        count = len(self.classes)
        # A class starts with a vote from each later one, and loses it where the value is positive.
        votes: Floats = _sides(count) @ (values > 0).view(np.int8) + np.arange(count)[::-1, None]
        if not confidence:
            return votes
        sums: Floats = _sides(count) @ values
        sums /= 3 * (np.abs(sums) + 1)
        return votes + sums

    def _read(self, X: Any, reading: Callable[[Floats], Any]) -> Floats:
        """Join the readings of the models' values, which exist for a few rows at a time."""
        matrix = Points.of(X, copy=False).aligned(self.width, self.columns).matrix
        joined: Floats = self.expansion.read(
            matrix, lambda some: reading(self.expansion.decisions(some))
        )
        return joined

    @cached_property
    def expansion(self) -> Expansion:
        """The models, made ready to be evaluated."""
        parts = self.kernel, self.coefficients, self.intercepts, self.points
        return Expansion(*parts, support=self.support, counts=self.counts)


@cache
def models_of_classes(count: int) -> Indices:
    """For each class (down) and each of its opponents (across), the number of their model."""
    first, second = np.triu_indices(count, 1)
    models = np.empty((count, count - 1), dtype=np.intp)
    models[first, second - 1] = models[second, first] = np.arange(len(first))
    return models


@cache
def _sides(count: int) -> Any:
    """For each class and model: +1 if it is the model's positive class, −1 if its negative one."""
    signs = np.where(np.arange(count - 1) < np.arange(count)[:, None], 1, -1).astype(np.int32)
    starts = np.arange(count + 1) * (count - 1)
    return sp.csr_array((signs.ravel(), models_of_classes(count).ravel(), starts))
