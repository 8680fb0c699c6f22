"""Expressions transposed symbolically: what ``αᵀ expression`` puts on each unknown."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from svmqp.modelling.leaves import Leaf
from svmqp.modelling.syntax import Syntax

ONE = np.float64(1)


class Multiple(NamedTuple):
    """A number times a tree in the multipliers, a constant vector or ``ONE``.

    These trees have two more operators: ``place`` is the transpose of indexing, and ``spread``
    repeats a scalar over a divisor.
    """

    factor: float
    node: Any

    def times(self, number: float) -> "Multiple":
        """The multiple, scaled."""
        return Multiple(self.factor * number, self.node)

    def summed(self) -> "Multiple":
        """The sum of its entries, in its shortest form."""
        factor, node = self
        if not isinstance(node, Syntax):
            return Multiple(factor * float(node.sum()), ONE)
        if node.size == 1:
            return self
        match node.operator, node.operands:
            case "place", [part, _]:
                return Multiple(factor, part).summed()
            case "spread", [part, divisor]:
                return Multiple(factor * (node.size / divisor), part)
            case "*", [vector, part] if part.size == 1:
                return Multiple(factor * float(vector.sum()), part)
            case "*", [vector, part]:
                return Multiple(factor, Syntax("@", (vector, part), 1))
        return Multiple(factor, Syntax("sum", (node,), 1))

    def weighted(self, vector: Any) -> "Multiple":
        """Its product with a constant, entry by entry."""
        if vector.size == 1:
            return self.times(vector.item())
        node = vector if self.node is ONE else Syntax("*", (vector, self.node), vector.size)
        return Multiple(self.factor, node)


def adjoints(node: Any, seed: Multiple) -> Iterator[tuple[Leaf | None, Multiple]]:
    """The terms of ``seedᵀ node``, each with the leaf that it multiplies; None for a constant."""
    if node.size == 1:
        seed = seed.summed()  # The transpose of broadcasting.
    if not isinstance(node, Syntax):
        yield None, seed.weighted(node).summed()
    elif node.operator == "leaf":
        yield node.operands[0], seed
    else:
        for operand, passed_on in _one_step(node, seed):
            yield from adjoints(operand, passed_on)


def _one_step(node: Syntax, seed: Multiple) -> list[tuple[Any, Multiple]]:
    def wrapped(part: Syntax, operator: str, *operands: Any) -> list[tuple[Any, Multiple]]:
        return [(part, Multiple(seed.factor, Syntax(operator, operands, part.size)))]

    match node.operator, node.operands:
        case "-", [left, right]:
            return [(left, seed), (right, seed.times(-1))]
        case "negative", [part]:
            return [(part, seed.times(-1))]
        case "*" | "@", [vector, part] if vector.ndim < 2:
            return [(part, seed.weighted(vector))]
        case "/", [part, divisor] if divisor.size == 1:
            return [(part, seed.times(1 / divisor.item()))]
        case "/", [part, divisor]:
            return [(part, Multiple(seed.factor, Syntax("/", (seed.node, divisor), node.size)))]
        case "@", [matrix, part]:
            return wrapped(part, "transposed @", matrix, seed.node)
        case "transposed @", [matrix, part]:
            return wrapped(part, "@", matrix, seed.node)
        case "index", [part, index]:
            return wrapped(part, "place", seed.node, index)
        case "sum" | "mean", [part] if part.size != 1:
            return wrapped(part, "spread", seed.node, part.size if node.operator == "mean" else 1)
    return [(part, seed) for part in node.operands]


def collected(terms: list[Multiple]) -> list[Multiple]:
    """A sum with like terms added up, and without those that cancel."""
    alike: dict[Hashable, Multiple] = {}
    for factor, node in terms:
        earlier = alike.get(key := _identity(node))
        alike[key] = Multiple(factor + earlier.factor if earlier else factor, node)
    return [term for term in alike.values() if term.factor]


def _identity(node: Any) -> Hashable:
    if isinstance(node, Syntax):
        return node.operator, node.size, *map(_identity, node.operands)
    return id(node)
