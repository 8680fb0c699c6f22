"""Estimators on Dask data: the linear ones' fits, and every one's score."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score

from svmqp.errors import InputError
from svmqp.modelling.stream import Coding, Survey
from svmqp.modelling.streamed import StreamedProblem
from svmqp.modelling.targets import any_row_weights, as_labels
from svmqp.modelling.terms import squared
from svmqp.multiclass.labels import Labels
from svmqp.numerics.arrays import dot
from svmqp.numerics.lazy import is_lazy
from svmqp.numerics.validation import as_vector
from svmqp.solving.options import Options
from svmqp.solving.solution import Solution
from svmqp.solving.streaming import run_streamed


def with_scaled_intercept(problem: StreamedProblem, scaling: float) -> StreamedProblem:
    """A free intercept, penalised as the weight of a constant feature of this size would be."""
    return problem.changed(norm=problem.norm + 0.5 / scaling**2 * squared(problem.f.b))


def one_vs_rest(
    problem: StreamedProblem, class_weight: Any, options: Options
) -> tuple[Any, list[Solution]]:
    """The classes, and a solution for each; only one for two. They share the first pass."""
    solve = partial(run_streamed, options=options)
    solutions = [solve(problem.changed(coding=partial(_coding, class_weight, 0)))]
    assert problem.stream.known is not None
    classes = _labels(problem.stream.known, class_weight).classes
    for model in range(1, len(classes) if len(classes) > 2 else 1):
        solutions.append(solve(problem.changed(coding=partial(_coding, class_weight, model))))
    return classes, solutions


def _labels(survey: Survey, class_weight: Any) -> Labels:
    if survey.classes.dtype.kind == "f" and (survey.classes % 1).any():
        raise InputError("y is continuous, and a classifier needs labels; use regression")
    return Labels.of(survey.classes, len(survey.classes), survey.totals, class_weight)


def _coding(class_weight: Any, model: int, survey: Survey) -> Coding:
    """With more than two classes, a class's weight applies only where it stands alone."""
    labels = _labels(survey, class_weight)
    if len(labels.classes) == 2:
        return Coding(labels.classes, labels.factors)
    is_own = np.arange(len(labels.classes)) == model
    return Coding(labels.classes, np.where(is_own, labels.factors, 1.0), model)


class ScoredInBlocks:
    """scikit-learn's ``score``, which on Dask data takes one pass and loads nothing whole."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, and R² for a regressor."""
        model: Any = self
        if not any(map(is_lazy, (X, y, sample_weight))):
            metric = accuracy_score if is_classifier(self) else r2_score
            return float(metric(y, model.predict(X), sample_weight=sample_weight))
        from svmqp.cluster.blocks import DaskBlocks

        blocks = DaskBlocks({"X": X, "y": y, "sample_weight": sample_weight})
        sums = blocks.reduce(partial(_score_block, self), [None] * blocks.count, _Errors.total)
        if sums is None:
            raise InputError("X has no rows of any weight")
        if is_classifier(self):
            return 1 - sums.error / sums.weight
        return 1 - sums.error / sums.spread if sums.spread else float(not sums.error)


class _Errors(NamedTuple):
    """Weighted: the rows, their errors, the targets' mean and their squared distances from it."""

    weight: float
    error: float
    mean: float = 0.0
    spread: float = 0.0

    @classmethod
    def total(cls, parts: Sequence["_Errors"]) -> "_Errors":
        weights, errors, means, spreads = np.array(parts).T
        mean = float(np.average(means, weights=weights))
        spread = spreads.sum() + dot(weights, np.square(means - mean))
        return cls(float(weights.sum()), float(errors.sum()), mean, float(spread))


def _score_block(model: Any, number: int, _: None, X: Any, y: Any, weight: Any) -> _Errors | None:
    if not (weights := any_row_weights(weight, rows := X.shape[0])).any():
        return None
    total, predicted = float(weights.sum()), model.predict(X)
    if is_classifier(model):
        return _Errors(total, float(weights[predicted != as_labels(y, rows)].sum()))
    mean = dot(weights, y := as_vector(y, "y", rows)) / total
    return _Errors(total, dot(weights, (y - predicted) ** 2), mean, dot(weights, (y - mean) ** 2))
