"""What kernels are functions of: an inner product or a distance, summed over the features."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels.tracing import trace
from svmqp.numerics.arrays import (
    Floats,
    Indices,
    Matrix,
    dense,
    inner_products,
    is_dense,
    row_squares,
    take_rows,
)
from svmqp.numerics.points import find_centre

_CANCELLED = 1e-4  # A distance below this share of the sizes has lost four digits to them.
_PAIR_ENTRIES = 1 << 20


class Rows(NamedTuple):
    """Points as a measure reads them, with each one's size under it."""

    points: Matrix
    sizes: Floats

    def take(self, rows: Indices) -> "Rows":
        """A copy of some of them."""
        return Rows(take_rows(self.points, rows), self.sizes[rows])


class Measure(ABC):
    """A function of two points, which a kernel's formula takes as an argument."""

    def centre(self, points: Matrix) -> Floats | None:
        """A better origin for these points, if moving them leaves the measure unchanged."""
        return None

    def check(self, points: Matrix) -> None:  # noqa: B027
        """Raise ``InputError`` for points that it is not defined on."""

    def sizes(self, points: Matrix) -> Floats:
        """Each point's squared length, or for a distance how far it is from the origin."""
        return np.zeros(points.shape[0])

    @abstractmethod
    def between(self, left: Rows, right: Rows, *, exact: bool) -> Floats:
        """A new array of its values. With ``exact``, small distances keep all their digits."""

    @abstractmethod
    def diagonal(self, rows: Rows) -> Floats:
        """A new array of its value between each point and itself."""


class FeatureSum(Measure):
    """``Σ term(x, z)`` over the features, which compiled code can compute.

    Attributes:
        degree: Multiplying a feature by c multiplies its term by ``c ** degree``.
        cost: The multiplications that one term takes as long as.
    """

    degree: int
    cost: float

    @staticmethod
    @abstractmethod
    def term(x: Any, z: Any) -> Any:
        """One feature's share, written with operators only."""

    def summand(self, *, sparse: bool, exact: bool) -> tuple[Callable[..., Any], float, bool]:
        """What compiled code should add up, its cost, and whether that is an expansion."""
        return self.term, self.cost, False

    def sizes(self, points: Matrix) -> Floats:
        return row_squares(points) if self.degree == 2 else np.asarray(abs(points).sum(axis=1))


class InnerProduct(FeatureSum):
    """``x·z``."""

    degree, cost = 2, 1.0

    @staticmethod
    def term(x: Any, z: Any) -> Any:
        return x * z

    def between(self, left: Rows, right: Rows, *, exact: bool) -> Floats:
        return _products(left.points, right.points)

    def diagonal(self, rows: Rows) -> Floats:
        return rows.sizes.copy()


class Distance(FeatureSum):
    """A distance that is conditionally negative definite, so that ``exp(-distance)`` is a kernel.

    It equals ``size(x) + size(z) − 2 Σ overlap(x, z)``. That expansion needs only the features
    that both points have, but it cancels for points that are close together and far from zero.
    """

    overlap_cost: float

    @staticmethod
    @abstractmethod
    def overlap(x: Any, z: Any) -> Any:
        """One feature's share of the expansion, which is zero if either entry is."""

    def centre(self, points: Matrix) -> Floats | None:
        return find_centre(points)

    def summand(self, *, sparse: bool, exact: bool) -> tuple[Callable[..., Any], float, bool]:
        if sparse or (self.overlap_cost < self.cost and not exact):
            return self.overlap, self.overlap_cost, True
        return super().summand(sparse=sparse, exact=exact)

    def diagonal(self, rows: Rows) -> Floats:
        return np.zeros(len(rows.sizes))

    def between(self, left: Rows, right: Rows, *, exact: bool) -> Floats:
        distances = self._overlaps(left, right)
        distances *= -2
        distances += left.sizes[:, None]
        distances += right.sizes
        if exact:
            self._redo_cancelled(distances, left, right)
        return np.maximum(distances, 0.0, out=distances)

    def _overlaps(self, left: Rows, right: Rows) -> Floats:
        from svmqp.kernels.compiled.sweep import Recipe
        from svmqp.kernels.compiled.tiles import Side, Tiles

        if len(left.sizes) < len(right.sizes):  # The right-hand points are the ones to be packed.
            return np.ascontiguousarray(self._overlaps(right, left).T)
        identity, out = trace(lambda total: total, 1), np.empty((len(left.sizes), len(right.sizes)))
        assert identity is not None
        recipe = Recipe(self.overlap, not is_dense(left.points), is_expanded=False)
        cost = self.overlap_cost * left.points.size / max(len(out), 1)
        tiles = Tiles(identity, [recipe], [Side.of(*left)], [Side.of(*right)], cost)
        tiles.block(np.arange(out.shape[0]), np.arange(out.shape[1]), None, out)
        return out

    def _redo_cancelled(self, distances: Floats, left: Rows, right: Rows) -> None:
        rows, columns = np.nonzero(distances < _CANCELLED * left.sizes[:, None])
        step = max(1, _PAIR_ENTRIES * len(left.sizes) // max(left.points.size, 1))
        for start in range(0, len(rows), step):
            i, j = rows[start : start + step], columns[start : start + step]
            x, z = take_rows(left.points, i), take_rows(right.points, j)
            if is_dense(x) or is_dense(z):
                distances[i, j] = self.term(dense(x), dense(z)).sum(axis=1)
            else:
                at = (abs(x) + abs(z)).nonzero()
                terms = self.term(x[at], z[at]) if len(at[0]) else None
                distances[i, j] = np.bincount(at[0], terms, len(i))


class SquaredEuclidean(Distance):
    """``‖x − z‖²``."""

    degree, cost, overlap_cost = 2, 1.5, 1.0

    @staticmethod
    def term(x: Any, z: Any) -> Any:
        return (x - z) * (x - z)

    @staticmethod
    def overlap(x: Any, z: Any) -> Any:
        return x * z

    def _overlaps(self, left: Rows, right: Rows) -> Floats:
        return _products(left.points, right.points)


class Cityblock(Distance):
    """``‖x − z‖₁``."""

    degree, cost, overlap_cost = 1, 2.0, 3.0

    @staticmethod
    def term(x: Any, z: Any) -> Any:
        return abs(x - z)

    @staticmethod
    def overlap(x: Any, z: Any) -> Any:
        return (abs(x) + abs(z) - abs(x - z)) * 0.5


class ChiSquare(Distance):
    """``Σ (x − z)² / (x + z)``. The tiny addend makes 0/0 zero, in float32 too."""

    degree, cost, overlap_cost = 1, 10.0, 10.5

    @staticmethod
    def term(x: Any, z: Any) -> Any:
        return (x - z) * (x - z) / (x + 1e-37 + z)

    @staticmethod
    def overlap(x: Any, z: Any) -> Any:
        return x * 2.0 * z / (x + 1e-37 + z)

    def centre(self, points: Matrix) -> None:
        return None

    def check(self, points: Matrix) -> None:
        if (least := points.min()) < 0:
            raise InputError(
                f"the χ² kernel needs features that are not negative, such as counts or "
                f"histograms, but X contains {least:g}"
            )


def _products(left: Matrix, right: Matrix) -> Floats:
    if is_dense(right) or (not is_dense(left) and left.nnz >= right.nnz):
        return inner_products(left, right)
    return np.ascontiguousarray(inner_products(right, left).T)  # SciPy transposes the second.


INNER_PRODUCT = InnerProduct()
DISTANCES = {"sqeuclidean": SquaredEuclidean(), "cityblock": Cityblock(), "chi2": ChiSquare()}
