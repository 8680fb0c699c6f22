"""Score candidates from batches in which folds are weights, and no estimator is ever fitted.

Whatever cannot be scored here exactly as a fit would be is left out of the results, and so is
left to ``fitting``. That covers every failure, which then gets scikit-learn's treatment.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from svmqp.batch.solve import suits_threads
from svmqp.errors import SvmqpError
from svmqp.estimators.classifiers import SVC, NuSVC
from svmqp.estimators.kernel_machine import variances
from svmqp.estimators.linear import LinearSVC, LinearSVR
from svmqp.estimators.one_function import SVR, NuSVR, OneClassSVM
from svmqp.estimators.search.candidates import Candidate, Results, Search, Split, last_step
from svmqp.estimators.search.distances import SharedDistances
from svmqp.estimators.search.folds import FoldModels
from svmqp.estimators.search.progress import Report
from svmqp.estimators.search.scoring import Scoring, methods_called
from svmqp.kernels.definitions import Kernel, as_kernel
from svmqp.modelling.leaves import Points
from svmqp.modelling.targets import row_weights
from svmqp.numerics.arrays import Floats
from svmqp.numerics.threads import run_in_slices, thread_count
from svmqp.numerics.validation import as_vector

Path = Sequence[Candidate]

_MODELS = (SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR)  # A subclass may differ.
_GAMMA_BAND = 1e-3  # It moves a decision value about as far as LIBSVM's own tolerance does.
_MEMBER_ROWS = 1 << 20  # Folds × candidates × rows in one batch, which then takes about 150 MB.


def can_share(search: Search, candidate: Candidate) -> bool:
    """Whether the fit and the score of a candidate depend on nothing but its decision values."""
    estimator, (prefix, model) = candidate.estimator, last_step(candidate.estimator)
    if type(model) not in _MODELS or search.y is None:
        return False
    if estimator is not model and (
        type(estimator) is not Pipeline
        or estimator[-1] is not model
        or get_tags(model).input_tags.pairwise
    ):
        return False
    methods = methods_called(search.scorer, model)
    return (
        methods is not None
        and methods <= {"predict", "decision_function"}
        and all(hasattr(model, name) for name in methods)
        and search.fit_params.keys() <= {prefix + "sample_weight"}
        and search.score_params.keys() <= {"sample_weight"}
        and not (
            get_config()["enable_metadata_routing"] and (search.fit_params or search.score_params)
        )
    )


@dataclass(frozen=True, eq=False)
class _Data:
    """What reaches the model, with the weights of its fit and of its score, and the splits."""

    X: Any
    y: Any
    fit_weights: Floats | None
    score_weights: Floats | None
    splits: Mapping[int, Split]


def score_by_sharing(
    search: Search,
    paths: Sequence[Path],
    splits: Mapping[int, Split],
    least_tol: float,
    report: Report | None = None,
) -> Results:
    """Score paths that have their transformers in common, to a gap of ``least_tol`` at best.

    Where there are transformers there is one split, since each would give other data.
    """
    results: Results = {}
    try:
        data = _transformed(search, paths[0][0].estimator, splits)
    except Exception:  # A user's transformer may raise anything.
        return results

    # Each thread holds a Gram matrix, and either a working set's or the one that it comes from.
    gram_bytes, threads = 8 * len(data.y) ** 2, thread_count()
    kernels = [getattr(path[0].model, "kernel", None) for path in paths]
    are_ours = all(
        suits_threads(as_kernel(kernel))
        for kernel in kernels
        if callable(kernel) and not isinstance(kernel, type)
    )
    if not are_ours or threads > len(paths) or 2 * threads * gram_bytes > search.memory:
        threads = 1
    if 2 * gram_bytes > search.memory:
        return results
    has_room = (2 * threads + 1) * gram_bytes <= search.memory
    has_kernels = len(paths) > 1 or (len(splits) > 1 and paths[0][0].model._scales_gamma())
    distances = SharedDistances() if has_room and has_kernels else None

    def score(at: int, _: int) -> None:
        with suppress(SvmqpError, ValueError, TypeError):
            for found in _score_path(search, paths[at], data, least_tol, distances):
                results.update(found)
                if report is not None:
                    report(found)

    if threads > 1:
        run_in_slices(score, len(paths), 1)
    else:  # The cores go to each path's folds.
        for at in range(len(paths)):
            score(at, at + 1)
    return results


def _transformed(search: Search, estimator: Any, splits: Mapping[int, Split]) -> _Data:
    y = np.asarray(search.y)
    fit_weights, score_weights = (
        row_weights(next(iter(params.values()), None), len(y))
        for params in (search.fit_params, search.score_params)
    )
    if not has_transformers(estimator):
        return _Data(search.X, y, fit_weights, score_weights, splits)
    [(number, (train, test))] = splits.items()
    transformers = clone(estimator[:-1])
    parts = [
        transformers.fit_transform(
            _safe_indexing(search.X, train), _safe_indexing(search.y, train)
        ),
        transformers.transform(_safe_indexing(search.X, test)),
    ]
    X = sp.vstack(parts, format="csr") if sp.issparse(parts[0]) else np.concatenate(parts)
    rows, positions = np.concatenate([train, test]), np.arange(len(train) + len(test))
    return _Data(
        X,
        y[rows],
        None if fit_weights is None else fit_weights[rows],
        None if score_weights is None else score_weights[rows],
        {number: (positions[: len(train)], positions[len(train) :])},
    )


def has_transformers(estimator: Any) -> bool:
    """Whether the model sees other data in each split."""
    return isinstance(estimator, Pipeline) and len(estimator) > 1


def _score_path(
    search: Search, path: Path, data: _Data, least_tol: float, distances: SharedDistances | None
) -> Iterator[Results]:
    model, families = clone(path[0].model), [candidate.model._family() for candidate in path]
    if None in families or data.y.ndim != 1 or model._takes_objects(data.X):
        return
    X, y = model._training_data(data.X, data.y, labels=not is_regressor(model))
    if is_classifier(model) and len(np.unique(y)) > 2:
        is_voted = methods_called(search.scorer, model) == {"predict"}
        if not is_voted or getattr(model, "break_ties", False):
            return
    targets = (
        y if is_classifier(model) else as_vector(y, "y", len(y)) if is_regressor(model) else None
    )
    points, options = model._points(X), model._options()
    options = replace(options, tol=max(options.tol, least_tol))
    # A model of all rows is already optimal without any row that is no support vector.
    leaves_one_out = all(len(train) == len(y) - 1 for train, _ in data.splits.values())
    scoring = None
    for kernel, numbers in _kernels(model, points, data, banded=leaves_one_out):
        gram = distances.gram(kernel, points.matrix) if distances else None
        for some in _slices(numbers, _MEMBER_ROWS // (len(y) * len(path))):
            began = time.perf_counter()
            weights = [_fold_weights(data, number) for number in some]
            if first := int(leaves_one_out and len(some) > 1):
                weights.insert(0, np.maximum(weights[0], weights[1]))
            models = FoldModels(model, families, (points, targets, kernel), np.array(weights))
            if not models.suit_stacks(options):
                return
            models.solve(options, gram, from_first=bool(first))
            seconds = (time.perf_counter() - began) / (len(some) * len(path))
            scoring = scoring or Scoring(search, model, models.classes, y, data.score_weights)
            yield {
                (candidate.number, number): _result(
                    search, scoring, models, (fold, family), data.splits[number], seconds
                )
                for fold, number in enumerate(some, start=first)
                for family, candidate in enumerate(path)
                if (fold, family) not in models.missing
            }


def _fold_weights(data: _Data, number: int) -> Floats:
    """How often a split trains on each row, times the row's own weight."""
    counts = np.bincount(data.splits[number][0], minlength=len(data.y)).astype(np.float64)
    return counts if data.fit_weights is None else counts * data.fit_weights


def _kernels(
    model: Any, points: Points, data: _Data, *, banded: bool
) -> list[tuple[Kernel, list[int]]]:
    """Each kernel, with the splits that have it. Only ``gamma="scale"`` makes it vary."""
    if not model._scales_gamma():
        return [(model._kernel_for(points.matrix, None), list(data.splits))]
    groups: dict[float, list[int]] = {}
    for some in _slices(list(data.splits), _MEMBER_ROWS // len(points)):
        keys = variances(points.matrix, np.array([_fold_weights(data, at) for at in some]))
        if banded:
            keys = np.log(np.maximum(keys, np.finfo(np.float64).tiny)) // _GAMMA_BAND
        for number, key in zip(some, keys.tolist(), strict=True):
            groups.setdefault(key, []).append(number)
    return [
        (model._kernel_for(points.matrix, _fold_weights(data, numbers[0])), numbers)
        for numbers in groups.values()
    ]


def _slices(numbers: list[int], length: int) -> list[list[int]]:
    length = max(length, 1)
    return [numbers[start : start + length] for start in range(0, len(numbers), length)]


def _result(
    search: Search,
    scoring: Scoring,
    models: FoldModels,
    member: tuple[int, int],
    split: Split,
    seconds: float,
) -> dict[str, Any]:
    began, responses = time.perf_counter(), models.responses(member)
    result = {"test_scores": scoring(responses, split[1]), "fit_error": None, "fit_time": seconds}
    result["score_time"] = time.perf_counter() - began
    if search.return_train_score:
        result["train_scores"] = scoring(responses, split[0])
    return result
