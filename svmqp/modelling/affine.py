"""The value of an expression: a linear map for each leaf, and a constant."""

from collections.abc import Mapping
from typing import NamedTuple

from svmqp.modelling.leaves import Leaf
from svmqp.numerics.arrays import Floats, Indices
from svmqp.numerics.maps import LinearMap


class Affine(NamedTuple):
    """``Σ parts[leaf] @ leaf + constant``, with entries in row-major order. It is never changed.

    Attributes:
        axes: The shape, if it has two or more axes.
    """

    parts: Mapping[Leaf, LinearMap]
    constant: Floats
    is_scalar: bool
    axes: tuple[int, ...] | None = None

    @classmethod
    def of(
        cls, parts: Mapping[Leaf, LinearMap], constant: Floats, shape: tuple[int, ...]
    ) -> "Affine":
        """The entries, arranged in a shape."""
        return cls(parts, constant, not shape, shape if len(shape) > 1 else None)

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.constant)

    @property
    def shape(self) -> tuple[int, ...]:
        """As in NumPy."""
        return self.axes or (() if self.is_scalar else self.constant.shape)

    def take(self, positions: Indices) -> "Affine":
        """The entries at some checked flat positions, in the shape of ``positions``."""
        rows = positions.reshape(-1)
        parts = {leaf: part.take(rows) for leaf, part in self.parts.items()}
        return Affine.of(parts, self.constant[rows], positions.shape)

    def reshaped(self, shape: tuple[int, ...]) -> "Affine":
        """The same entries in another shape."""
        return Affine.of(self.parts, self.constant, shape)


def add_part(parts: dict[Leaf, LinearMap], leaf: Leaf, part: LinearMap) -> None:
    """Add to the map that ``parts`` holds for a leaf."""
    parts[leaf] = parts[leaf].plus(part) if leaf in parts else part
