"""Which equalities of the dual have rows of their own, and which share them."""

from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, Matrix, dense, is_dense


class Groups(NamedTuple):
    """The rows of ``B``, divided among columns that have no row in common.

    Attributes:
        label, coefficient: Each row's column among those, and its entry there; 0 if it has none.
        shared: The other columns.
    """

    label: Indices
    coefficient: Floats
    shared: Indices

    @property
    def are_disjoint(self) -> bool:
        """Whether every row is in one equality at most."""
        return not len(self.shared)

    def sums(self, values: Floats, count: int) -> Floats:
        """One value a row, added up in each of ``count`` groups."""
        if count == 1:
            return np.array([values.sum()])
        return np.asarray(np.bincount(self.label, values, count), np.float64)


def find_groups(columns: Matrix) -> Groups:
    """Give each row to the shortest of its columns. Those that lose a row are shared."""
    height, width = columns.shape
    label = np.zeros(height, dtype=np.intp)
    if width <= 1:
        coefficient = dense(columns)[:, 0] if width else np.zeros(height)
        return Groups(label, coefficient, label[:0])
    present = columns != 0
    lengths = np.ones(height) @ present
    if present.sum() == np.count_nonzero(filled := present @ np.ones(width)):
        return Groups(present @ np.arange(width), columns @ np.ones(width), label[:0])
    order, rows = lengths.argsort(kind="stable"), filled.nonzero()[0]
    if is_dense(columns):
        label = order[present[:, order].argmax(axis=1)]
    else:
        ranks = order.argsort()[present.indices]
        label[rows] = order[np.minimum.reduceat(ranks, present.indptr[rows])]
    is_shared = np.bincount(label[rows], minlength=width) < lengths
    coefficient = np.where(is_shared[label], 0.0, columns[np.arange(height), label])
    return Groups(label, coefficient, is_shared.nonzero()[0])


def greatest_in_groups(values: Floats, label: Indices, count: int) -> Indices:
    """Where each of ``count`` groups has its greatest value; −1 for a group without any."""
    top, places = np.full(count, -np.inf), np.full(count, -1)
    np.maximum.at(top, label, values)
    reached = (values >= top[label]).nonzero()[0]
    places[label[reached]] = reached
    return places
