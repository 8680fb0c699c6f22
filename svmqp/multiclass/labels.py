"""Labels and weights for any number of classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.modelling.targets import UNSORTABLE_LABELS, as_labels, class_factors, row_weights
from svmqp.numerics.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class Labels:
    """The classes that have any weight. The others are left out, as if they had no rows.

    Attributes:
        classes: The labels, in order.
        members: The rows of each class, without those of weight zero.
        codes: The position in ``classes`` of each row's class, which means nothing at weight zero.
        factors: Each class's weight.
        weights: Each row's own weight, or None if they all count once.
    """

    classes: Any
    members: tuple[Indices, ...]
    codes: Indices
    factors: Floats
    weights: Floats | None

    @classmethod
    def of(cls, y: Any, rows: int, sample_weight: Any = None, class_weight: Any = None) -> "Labels":
        """Check labels and weights. ``class_weight`` is a dict or ``"balanced"``."""
        try:
            classes = np.unique(labels := as_labels(y, rows))
        except TypeError:
            raise InputError(UNSORTABLE_LABELS) from None
        codes = classes.searchsorted(labels).astype(np.min_scalar_type(len(classes)))  # Sorts fast.
        weights = row_weights(sample_weight, rows)
        totals = np.bincount(codes, weights).astype(np.float64)
        factors = class_factors(class_weight, classes.tolist(), totals)
        if len(kept := np.flatnonzero(totals * factors)) < 2:
            found = f"one class ({classes[kept[0]]})" if len(kept) else "no class"
            found += " of nonzero weight" * (len(kept) < len(classes))
            raise InputError(f"y has {found}; classification needs two or more")
        order = codes.argsort(kind="stable")
        order = order if weights is None else order[weights[order] > 0]
        ends = codes[order].searchsorted(np.arange(len(classes) + 1)).tolist()
        members = tuple(order[ends[at] : ends[at + 1]] for at in kept)
        positions = np.zeros(len(classes), dtype=np.intp)
        positions[kept] = np.arange(len(kept))
        return cls(classes[kept], members, positions[codes], factors[kept], weights)

    def row_weights(self) -> Floats:
        """``weights``, as an array in any case."""
        return np.ones(len(self.codes)) if self.weights is None else self.weights
