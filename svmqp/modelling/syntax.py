"""How an expression was written, kept for printing it and its dual."""

from typing import Any, NamedTuple

_MOST_NODES = 40


class Syntax(NamedTuple):
    """An operator, as ``Expression`` names them, over ``Syntax``, constants or one leaf.

    Attributes:
        size: The number of entries in the result.
        nodes: The number of operators in the whole tree.
    """

    operator: str
    operands: tuple[Any, ...]
    size: int
    nodes: int = 1


def recorded(operator: str, operands: list[Any], size: int) -> Syntax | None:
    """The tree of an operation, or None once that is too long to read."""
    nodes = 1
    for operand in operands:
        if operand is None:
            return None
        if isinstance(operand, Syntax):
            nodes += operand.nodes
    return Syntax(operator, tuple(operands), size, nodes) if nodes <= _MOST_NODES else None
