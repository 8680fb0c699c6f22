"""How an expression was written, kept for printing it and its dual."""

import math
from typing import Any, NamedTuple

_MOST_NODES = 40


class Syntax(NamedTuple):
    """An operator, as ``Expression`` names them, over ``Syntax``, constants or one leaf.

    Attributes:
        size: The number of entries in the result.
        nodes: The number of operators in the whole tree.
        axes: The shape of the result, if it has two or more axes.
    """

    operator: str
    operands: tuple[Any, ...]
    size: int
    nodes: int = 1
    axes: tuple[int, ...] | None = None

    @classmethod
    def of(
        cls, operator: str, operands: tuple[Any, ...], shape: tuple[int, ...], nodes: int = 1
    ) -> "Syntax":
        """A node whose result has a shape."""
        return cls(operator, operands, math.prod(shape), nodes, shape if len(shape) > 1 else None)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the result, with a scalar counted as a vector of one entry."""
        return self.axes or (self.size,)

    @property
    def ndim(self) -> int:
        """The number of axes in ``shape``."""
        return len(self.shape)


def recorded(operator: str, operands: list[Any], shape: tuple[int, ...]) -> Syntax | None:
    """The tree of an operation, or None once that is too long to read."""
    nodes = 1
    for operand in operands:
        if operand is None:
            return None
        if isinstance(operand, Syntax):
            nodes += operand.nodes
    if operator == "right @" and operands[0].ndim == 1:  # Vectors are printed as columns.
        operator, operands = "transposed @" if operands[1].ndim > 1 else "@", operands[::-1]
    return Syntax.of(operator, tuple(operands), shape, nodes) if nodes <= _MOST_NODES else None
