"""Training data in Dask blocks: the checks on each block, and the first pass over them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from svmqp.errors import InputError
from svmqp.modelling.leaves import Points
from svmqp.modelling.targets import UNSORTABLE_LABELS, any_row_weights, as_labels, two_class_factors
from svmqp.numerics.arrays import Floats, Indices, is_dense, join, take_rows
from svmqp.numerics.sampling import draw
from svmqp.numerics.validation import as_vector, one_per_row

MOST_CLASSES = 1000

SampleSize = Callable[[float, int, float], int]
"""How many rows to draw from so many rows, of so many features and bytes each."""


class Batch(NamedTuple):
    """Some checked rows."""

    points: Points
    y: Any
    weights: Floats

    def take(self, rows: Indices) -> "Batch":
        """Some of them."""
        points = Points(take_rows(self.points.matrix, rows), self.points.columns)
        return Batch(points, self.y[rows], self.weights[rows])

    @property
    def row_bytes(self) -> float:
        """The memory that a row of the data takes."""
        matrix = self.points.matrix
        return float((8 if is_dense(matrix) else 12) * matrix.size / len(self.y))


@dataclass(frozen=True, eq=False)
class Coding:
    """How labels become a binary problem.

    Attributes:
        classes, factors: The labels in order, and the weight of each. Any other has no weight.
        positive: Which of them is the positive class.
    """

    classes: Any
    factors: Floats
    positive: int = 1

    def encode(self, batch: Batch) -> Batch:
        """The rows with signs for labels, and with their class's weight."""
        codes = np.minimum(self.classes.searchsorted(batch.y), len(self.classes) - 1)
        weights = batch.weights * np.where(self.classes[codes] == batch.y, self.factors[codes], 0.0)
        is_positive = codes == self.positive
        return Batch(batch.points, np.where(is_positive, 1.0, -1.0), weights)


class _BlockSurvey(NamedTuple):
    number: int
    rows: int
    labels: Any
    totals: Floats
    sample: Batch
    counts: Floats


@dataclass(frozen=True, eq=False)
class Survey:
    """What the first pass found.

    Attributes:
        sizes: The rows in each block.
        classes, totals: The labels in order, and the weight of each.
        first_blocks: The first block that has each label.
        sample, counts: Rows that were drawn at random, and how many rows each stands for.
    """

    sizes: list[int]
    classes: Any
    totals: Floats
    first_blocks: Indices
    sample: Batch
    counts: Floats


@dataclass(frozen=True, eq=False)
class Reader:
    """Checks one block against the columns of the ``header``."""

    header: Points
    has_labels: bool

    def __call__(self, X: Any, y: Any, sample_weight: Any) -> Batch | None:
        if not X.shape[0]:
            one_per_row(np.asarray(y), "y", 0)
            return None
        header = self.header
        points = Points.of(X, copy=False).aligned(header.matrix.shape[1], header.columns)
        rows = len(points)
        y = as_labels(y, rows) if self.has_labels else as_vector(y, "y", rows)
        return Batch(points, y, any_row_weights(sample_weight, rows))


class Stream:
    """``X``, ``y`` and ``sample_weight``, of which at least one is a Dask collection.

    Attributes:
        example, header: A row of zeros like those of ``X``, as it is and checked.
        known: The survey, once it has been made.
    """

    def __init__(self, X: Any, y: Any, sample_weight: Any, *, has_labels: bool) -> None:
        from svmqp.cluster.blocks import DaskBlocks, header

        self.example = header(X)
        self.header = Points.of(self.example)
        X = X if hasattr(X, "shape") else Points.of(X).matrix
        self.blocks = DaskBlocks({"X": X, "y": y, "sample_weight": sample_weight})
        self.read = Reader(self.header, has_labels)
        self.known: Survey | None = None

    def survey(self, sample_size: SampleSize, client: Any = None) -> Survey:
        """Check every block, count the classes and draw a sample: one pass, the first time."""
        if self.known is None:
            count = self.blocks.count
            task = partial(_survey_block, self.read, sample_size, count)
            if not (parts := self.blocks.reduce(task, [None] * count, _chained, client)):
                raise InputError("X has no rows")
            self.known = _combined(parts, count)
        return self.known


def two_class_coding(class_weight: Any, survey: Survey) -> Coding:
    """The coding of a classification problem, which must have exactly two classes."""
    classes = survey.classes
    if len(classes) == 1:
        raise InputError(f"y has only one class ({classes[0]}); classification needs two")
    if len(classes) > 2:
        # Within a block, the rarest label is the likeliest to be the stray one.
        third = np.lexsort((-survey.totals, survey.first_blocks))[2]
        raise InputError(
            f"in block {survey.first_blocks[third]}: y has a third class ({classes[third]}), and "
            f"{len(classes)} classes in all, but a classification problem takes two; "
            "for more use svmqp.estimators.LinearSVC"
        )
    return Coding(classes, two_class_factors(classes, survey.totals, class_weight))


def _survey_block(
    read: Reader, sample_size: SampleSize, blocks: int, number: int, _: None, *data: Any
) -> list[_BlockSurvey] | None:
    if (batch := read(*data)) is None:
        return None
    rows = len(batch.y)
    labels, codes = _distinct(batch.y if read.has_labels else np.zeros(rows))
    # The other blocks' sizes may be unknown, so this one stands for them.
    wanted = sample_size(rows * blocks, batch.points.matrix.shape[1], batch.row_bytes) / blocks
    drawn, counts = draw(batch.weights, codes, wanted, number)
    totals = np.bincount(codes, batch.weights).astype(np.float64)
    return [_BlockSurvey(number, rows, labels, totals, batch.take(drawn), counts)]


def _distinct(labels: Any) -> tuple[Any, Indices]:
    try:
        classes = np.unique(labels)
    except TypeError:
        raise InputError(UNSORTABLE_LABELS) from None
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"y has more than {MOST_CLASSES:,} classes; if it is a quantity, use regression"
        )
    return classes, classes.searchsorted(labels)


def _chained(parts: Sequence[list[_BlockSurvey]]) -> list[_BlockSurvey]:
    return list(chain.from_iterable(parts))


def _combined(parts: Sequence[_BlockSurvey], blocks: int) -> Survey:
    classes, codes = _distinct(np.concatenate([part.labels for part in parts]))
    totals = np.bincount(codes, np.concatenate([part.totals for part in parts]))
    if not totals.any():
        raise InputError("sample_weight is zero for every row")
    numbers = np.repeat([part.number for part in parts], [len(part.labels) for part in parts])
    first_blocks = numbers[np.unique(codes, return_index=True)[1]]
    sizes = [0] * blocks
    for part in parts:
        sizes[part.number] = part.rows
    points, y, weights = zip(*(part.sample for part in parts), strict=True)
    matrix = join([each.matrix for each in points], axis=0)
    sample = Batch(Points(matrix, points[0].columns), np.concatenate(y), np.concatenate(weights))
    counts = np.concatenate([part.counts for part in parts])
    return Survey(sizes, classes, totals.astype(np.float64), first_blocks, sample, counts)
