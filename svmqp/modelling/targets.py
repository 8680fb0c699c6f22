"""Checks on the labels, weights and pairs that ready-made problems take."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.numerics.arrays import Floats, Indices
from svmqp.numerics.lazy import refuse_lazy
from svmqp.numerics.validation import as_finite, as_number, as_weights, one_per_row

UNSORTABLE_LABELS = "y has missing labels, or mixes labels of different types"


def as_labels(y: Any, rows: int) -> Any:
    """One label for each row, none of them missing."""
    refuse_lazy(y, "y")
    if np.ma.is_masked(y):
        raise InputError("y has masked (missing) labels")
    try:
        labels = np.asarray(y)
    except ValueError as error:
        raise InputError(f"y must be one label for each row: {error}") from None
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):  # NumPy turns NaN and 1 into text.
        given = np.asarray(y, dtype=object)
        labels = labels if all(isinstance(label, str) for label in given.flat) else given
    labels = one_per_row(labels, "y", rows)
    if labels.dtype.kind in "fc":
        as_finite(labels, "y")
    elif labels.dtype.kind in "OmM":
        try:
            missing = np.flatnonzero(labels != labels)
        except TypeError:
            raise InputError(UNSORTABLE_LABELS) from None
        if missing.size:
            raise InputError(f"y has a missing label (NaN) at row {missing[0]}")
    return labels


def two_classes(y: Any, rows: int) -> tuple[Any, Floats]:
    """The two labels in order, and −1 or +1 for each row."""
    labels = as_labels(y, rows)
    is_first = labels == labels[:1]
    if not (other := is_first.argmin()):
        raise InputError(f"y has only one class ({labels[0]}); classification needs two")
    try:
        if not (is_first | (labels == labels[[other]])).all():
            raise InputError(
                f"y has {len(np.unique(labels))} classes, but a classification problem takes two; "
                "for more use svmqp.estimators.SVC"
            )
        first_is_positive = labels[0] > labels[other]
    except TypeError:
        raise InputError(UNSORTABLE_LABELS) from None
    classes = labels[[other, 0] if first_is_positive else [0, other]]
    return classes, np.where(is_first == first_is_positive, 1.0, -1.0)


def row_weights(sample_weight: Any, rows: int) -> Floats | None:
    """A weight for each row, or None if they all count once."""
    if sample_weight is None:
        return None
    if not (weights := any_row_weights(sample_weight, rows)).any():
        raise InputError("sample_weight is zero for every row")
    return weights


def any_row_weights(sample_weight: Any, rows: int) -> Floats:
    """A weight for each row of one block, where they may all be zero."""
    weights = as_weights(1.0 if sample_weight is None else sample_weight, "sample_weight")
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    return np.asarray(one_per_row(weights, "sample_weight", rows))


def class_totals(signs: Floats, weights: Floats | None) -> Floats:
    """The total weight of the negative and of the positive class."""
    return np.bincount(signs > 0, weights, 2).astype(np.float64)


def class_factors(class_weight: Any, labels: list[Any], totals: Floats) -> Floats:
    """The weight of each class, from None, a dict or ``"balanced"`` and the classes' totals."""
    if class_weight is None:
        return np.ones(len(labels))
    if isinstance(class_weight, str) and class_weight == "balanced":
        shares: Floats = totals * np.count_nonzero(totals) / totals.sum()
        return 1 / np.where(shares > 0, shares, 1.0)
    if not isinstance(class_weight, Mapping):
        raise InputError(f'class_weight must be a dict or "balanced", not {class_weight!r}')
    # A fold may lack a class, so a stray name is a mistake only while some class has no entry.
    unknown = [label for label in class_weight if label not in labels]
    if unknown and not all(label in class_weight for label in labels):
        raise InputError(f"class_weight names {unknown}, but the classes are {labels}")
    return np.array([as_number(class_weight.get(c, 1), "class_weight", "[0, inf)") for c in labels])


def classification_weights(
    classes: Any, signs: Floats, sample_weight: Any, class_weight: Any
) -> Floats | None:
    """Sample weights times class weights."""
    weights = row_weights(sample_weight, len(signs))
    if weights is None and class_weight is None:
        return None
    factors = two_class_factors(classes, class_totals(signs, weights), class_weight)
    of_class: Floats = np.where(signs > 0, factors[1], factors[0])
    return of_class if weights is None else of_class * weights


def two_class_factors(classes: Any, totals: Floats, class_weight: Any) -> Floats:
    """``class_factors`` for two classes, which must both keep some weight."""
    factors = class_factors(class_weight, classes.tolist(), totals)
    for label, total in zip(classes, totals * factors, strict=True):
        if not total:
            raise InputError(
                f"sample_weight or class_weight gives class {label} no weight, leaving one class"
            )
    return factors


def as_pairs(pairs: Any, rows: int) -> Indices:
    """Pairs of row numbers, as an array of two columns."""
    numbers = as_finite(list(pairs) if isinstance(pairs, Iterator | Set) else pairs, "pairs")
    if numbers.ndim != 2 or numbers.shape[1] != 2 or not len(numbers):
        raise InputError(f"pairs must list (higher, lower) rows, but has shape {numbers.shape}")
    if (bad := (numbers < 0) | (numbers >= rows) | (numbers % 1 != 0)).any():
        raise InputError(
            f"pairs holds {numbers[bad][0]:g}, which is not a row from 0 to {rows - 1}"
        )
    if (same := numbers[:, 0] == numbers[:, 1]).any():
        raise InputError(f"pairs ranks row {numbers[same][0, 0]:g} above itself")
    return numbers.astype(np.intp)
