"""A problem with many classes, as binary problems of any family."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from svmqp.batch.members import Batch, Family, Subset
from svmqp.errors import InputError, SvmqpError, TooLargeError
from svmqp.kernels.definitions import KernelLike, Precomputed, as_kernel
from svmqp.modelling.leaves import Points
from svmqp.modelling.voting import Strategy
from svmqp.multiclass.labels import Labels
from svmqp.numerics.arrays import Floats, Indices
from svmqp.numerics.validation import as_choice
from svmqp.solving.solution import Solution

MAX_MODELS = 500_000
"""One-vs-one on 1,000 classes."""


class MulticlassProblem:
    """A binary problem for each pair of classes (``"ovo"``), or for each class (``"ovr"``).

    ``family(X, y, kernel=, sample_weight=)`` builds one from labels −1 and +1. One-vs-rest applies
    a class's weight only where that class stands alone, as LIBLINEAR does.

    >>> from functools import partial
    >>> import svmqp as sq
    >>> from svmqp.multiclass.solve import solve_multiclass
    >>> problem = MulticlassProblem(partial(sq.classification, C=10), [[0], [2], [4]], list("abc"))
    >>> solve_multiclass(problem).predictor.predict([[1.9], [7]]).tolist()
    ['b', 'c']
    """

    def __init__(
        self,
        family: Family,
        X: Any,
        y: Any,
        *,
        kernel: KernelLike = None,
        strategy: Strategy = "ovo",
        sample_weight: Any = None,
        class_weight: Any = None,
    ) -> None:
        as_choice(strategy, "strategy", ("ovo", "ovr"))
        self.family, self.kernel, self.strategy = family, as_kernel(kernel), strategy
        self.points = Points.of(X, copy=False)
        self.kernel = self.kernel.for_data(self.points.matrix, self.points.columns)
        self.labels = Labels.of(y, len(self.points), sample_weight, class_weight)
        if isinstance(self.kernel, Precomputed) and len(set(shape := self.points.matrix.shape)) > 1:
            raise InputError(f"a precomputed kernel must be square, but X has shape {shape}")
        count = len(self.labels.classes)
        self.by_pairs = strategy == "ovo" or count == 2
        if self.by_pairs and count * (count - 1) // 2 > MAX_MODELS:
            raise TooLargeError(
                f"y has {count:,} classes, and one-vs-one takes at most 1,000; "
                "if y is a quantity, use regression"
            )
        self.sides: list[tuple[int | None, int]] = (
            list(combinations(range(count), 2))
            if self.by_pairs
            else [(None, positive) for positive in range(count)]
        )
        """Each model's negative and positive class; None stands for the rest."""

    def name(self, model: int) -> str:
        """What a message calls one model."""
        classes, (negative, positive) = self.labels.classes, self.sides[model]
        other = "the rest" if negative is None else f"class {classes[negative]}"
        return f"class {classes[positive]} against {other}"

    def rows(self, model: int) -> Indices:
        """The rows of one model. Where all take part they keep their order, and need no copy."""
        members, (negative, positive) = self.labels.members, self.sides[model]
        if negative is not None and len(self.sides) > 1:
            return np.concatenate([members[negative], members[positive]])
        taking_part = np.zeros(len(self.points), dtype=bool)
        taking_part[np.concatenate(members)] = True
        return taking_part.nonzero()[0]

    def batch(self, starts: Sequence[Solution] = ()) -> Batch:
        """All the models, each with its start if there are ``starts``."""
        weights, factors = self.labels.row_weights()[None], self.labels.factors[None]
        if self.by_pairs:
            return self.variants([self.family], weights, factors, starts)
        # All have the same rows, so they can be variants of one subset, and share a Gram matrix.
        rows, classes = self.rows(0), np.arange(len(self.sides))
        is_alone = self.labels.codes[rows] == classes[:, None]
        own = np.broadcast_to(weights[:, rows], is_alone.shape)
        if (factors != 1).any():
            own = own * np.where(is_alone, factors.T, 1.0)
        subset = Subset(rows, np.where(is_alone, np.int8(1), np.int8(-1)), own, starts)
        return Batch.of(self.points, self.kernel, [self.family], subset)

    def variants(
        self,
        families: Sequence[Family],
        weights: Floats,
        factors: Floats,
        starts: Sequence[Solution] = (),
    ) -> Batch:
        """A subset for each model, with a variant for each line of the weights and factors."""
        codes = self.labels.codes
        with_factors = weights if (factors == 1).all() else weights * factors[:, codes]

        def subset(model: int) -> Subset:
            rows = self.rows(model)
            is_positive = codes[rows] == self.sides[model][1]
            y = np.where(is_positive, 1.0, -1.0)[None].repeat(len(weights), axis=0)
            own = with_factors.take(rows, axis=1)
            if not self.by_pairs:
                own = np.where(is_positive, own, weights[:, rows])
            return Subset(rows, y, own, starts[model : model + 1])

        counts = np.array([len(rows) for rows in self.labels.members])
        sizes = np.full(len(self.sides), counts.sum())
        if self.by_pairs:
            sizes = counts[np.array(self.sides)].sum(axis=1)
        return Batch(self.points, self.kernel, families, sizes, len(weights), subset)

    def constants_for(self, errors: dict[int, SvmqpError]) -> dict[int, float]:
        """The constant that stands in for each model that failed. Here, a failure is an error."""
        first = min(errors)
        if len(self.sides) == 1:
            raise errors[first]
        raise type(errors[first])(f"{self.name(first)}: {errors[first]}")
