"""Labels and weights for any number of classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.modelling.targets import row_weights
from svmqp.numerics.arrays import Floats, Indices
from svmqp.numerics.validation import as_number, one_per_row


@dataclass(frozen=True, eq=False)
class Labels:
    """The classes that have any weight. The others are left out, as if they had no rows.

    Attributes:
        classes: The labels, in order.
        members: The rows of each class, without those of weight zero.
        factors: Each class's weight.
        weights: Each row's own weight, or None if they all count once.
    """

    classes: Any
    members: tuple[Indices, ...]
    factors: Floats
    weights: Floats | None

    @classmethod
    def of(cls, y: Any, rows: int, sample_weight: Any = None, class_weight: Any = None) -> "Labels":
        """Check labels and weights. ``class_weight`` is a dict or ``"balanced"``."""
        labels = one_per_row(np.asarray(y), "y", rows)
        try:
            if (missing := np.flatnonzero(labels != labels)).size:
                raise InputError(f"y has a missing label (NaN) at row {missing[0]}")
            classes, codes = np.unique(labels, return_inverse=True)
        except TypeError:
            raise InputError("y has missing labels, or mixes labels of different types") from None
        weights = row_weights(sample_weight, rows)
        totals = np.bincount(codes, weights).astype(np.float64)
        factors = _class_factors(class_weight, classes.tolist(), totals)
        if len(kept := np.flatnonzero(totals * factors)) < 2:
            found = f"one class ({classes[kept[0]]})" if len(kept) else "no class"
            found += " of nonzero weight" * (len(kept) < len(classes))
            raise InputError(f"y has {found}; classification needs two or more")
        order = codes.argsort(kind="stable")
        order = order if weights is None else order[weights[order] > 0]
        ends = codes[order].searchsorted(np.arange(len(classes) + 1)).tolist()
        members = tuple(order[ends[at] : ends[at + 1]] for at in kept)
        return cls(classes[kept], members, factors[kept], weights)


def _class_factors(class_weight: Any, labels: list[Any], totals: Floats) -> Floats:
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
