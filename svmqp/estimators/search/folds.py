"""What the models of many folds and values of C say of every row, from one batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from svmqp.batch.members import Batch, Family, Fits, Member, Subset
from svmqp.batch.solve import plan_batch, solve_batch
from svmqp.errors import SvmqpError
from svmqp.estimators.base import CertifiedEstimator
from svmqp.estimators.search.scoring import Responses
from svmqp.kernels.definitions import Kernel
from svmqp.modelling.leaves import Points
from svmqp.modelling.targets import class_factors
from svmqp.multiclass.problem import MulticlassProblem
from svmqp.numerics.arrays import Floats
from svmqp.numerics.threads import one_blas_thread
from svmqp.solving.options import Options


class FoldModels:
    """A model for each line of ``weights`` and each family. ``y`` is None for a one-class model.

    Attributes:
        classes: The labels, or None if the model is no classifier.
        missing: The members whose model would not be that of an estimator's ``fit``.
    """

    def __init__(
        self,
        model: CertifiedEstimator,
        families: Sequence[Family],
        data: tuple[Points, Any, Kernel],
        weights: Floats,
    ) -> None:
        points, y, kernel = data
        self._model, self._problem, self.classes = model, None, None
        self._shape = len(weights), len(families), len(points)
        self.missing: set[Member] = set()
        if model._strategy is None:
            targets = None if y is None else np.broadcast_to(y, weights.shape)
            subset = Subset(np.arange(len(points)), targets, weights)
            self._batch = Batch.of(points, kernel, families, subset)
        else:
            self._problem = MulticlassProblem(
                families[0], points, y, kernel=kernel, strategy=model._strategy
            )
            self.classes = self._problem.labels.classes
            factors = self._class_factors(self._problem, weights)
            self._batch = self._problem.variants(families, weights, factors)
        self._is_one_class = y is None

    def _class_factors(self, problem: MulticlassProblem, weights: Floats) -> Floats:
        labels, class_weight = problem.labels, getattr(self._model, "class_weight", None)
        totals = np.column_stack([weights[:, rows].sum(axis=1) for rows in labels.members])
        names = labels.classes.tolist()
        factors = np.array([class_factors(class_weight, names, line) for line in totals])
        lacking = np.flatnonzero(~(totals * factors).all(axis=1)).tolist()
        self.missing |= {(fold, family) for fold in lacking for family in range(self._shape[1])}
        return factors

    def suit_stacks(self, options: Options) -> bool:
        """Whether a batch would have anything on fitting the models one by one."""
        return not plan_batch(self._batch, options)[1]

    def solve(self, options: Options, gram: Floats | None, *, from_first: bool) -> None:
        """Fit them all."""
        batch = self._batch
        batch.gram, batch.from_first, batch.with_values = gram, from_first, True
        columns = 1 if self.classes is None or len(self.classes) == 2 else len(self.classes)
        are_votes = columns > 1 and self._model._strategy == "ovo"
        self._scores = np.zeros((columns, *self._shape), np.int16 if are_votes else np.float64)
        solve_batch(self._batch, options, self._collect)

    def _collect(self, number: int, subset: Subset, fits: Fits) -> None:
        for member, outcome in fits.separate.items():
            if isinstance(outcome, SvmqpError):
                self.missing.add(member)
            else:
                self._model._warn_unless_optimal(outcome)
        if len(subset.rows) == self._shape[2]:
            self._scores[number] = fits.values
            return
        assert self._problem is not None
        coefficients = fits.coefficients.reshape(-1, len(subset.rows))
        support = np.flatnonzero(coefficients.any(axis=0))
        kernel = self._batch.kernel_rows(subset.rows[support])
        with one_blas_thread:  # The batch's own threads have the cores.
            values = (coefficients[:, support] @ kernel).reshape(self._shape)
        second_wins = values > -fits.intercepts[..., None]
        first, second = self._problem.sides[number]
        self._scores[second] += second_wins
        self._scores[first] += ~second_wins

    def responses(self, member: Member) -> Responses:
        """What one model says. With more than two classes there are no decision values."""
        scores = self._scores[:, member[0], member[1]]
        if len(scores) > 1:
            return Responses(scores.argmax(axis=0), None)
        values = scores[0]
        if self.classes is not None:
            return Responses((values > 0).view(np.int8), values)
        return Responses(np.where(values >= 0, 1, -1) if self._is_one_class else values, values)
