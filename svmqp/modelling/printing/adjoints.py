"""Expressions transposed symbolically: what ``αᵀ expression`` puts on each unknown."""

import math
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from svmqp.modelling.leaves import Leaf
from svmqp.modelling.operands import as_axes
from svmqp.modelling.syntax import Syntax

ONE = np.float64(1)


class Multiple(NamedTuple):
    """A number times a tree in the multipliers, a constant array or ``ONE``.

    These trees have more operators, each the transpose of one in the language: ``place`` of
    indexing, ``spread`` of a whole sum or mean, ``repeat`` of a sum along axes, and ``outer`` of
    the product of a matrix expression with a vector.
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
            case "*", [vector, part] if node.ndim == 1:
                return Multiple(factor, Syntax("@", (vector, part), 1))
            case "transpose" | "reshape" | "sum", [part, *_]:
                return Multiple(factor, part).summed()
        return Multiple(factor, Syntax("sum", (node,), 1))

    def summed_to(self, shape: tuple[int, ...]) -> "Multiple":
        """The transpose of broadcasting from a shape to its own."""
        own = self.node.shape
        if math.prod(shape) == 1:
            return self.summed()
        if math.prod(shape) == self.node.size:
            return self if own == shape else self.applied("reshape", shape, self.node, shape)
        padded = (1,) * (len(own) - len(shape)) + shape
        axes = tuple(axis for axis, length in enumerate(own) if padded[axis] != length)
        return self.applied("sum", shape, self.node, axes, False)

    def weighted(self, constant: Any) -> "Multiple":
        """Its product with a constant, entry by entry."""
        if constant.size == 1:
            return self.times(constant.item())
        if self.node is ONE:
            return Multiple(self.factor, constant)
        shape = constant.shape if self.node.size == 1 else self.node.shape
        return self.applied("*", shape, constant, self.node)

    def applied(self, operator: str, shape: tuple[int, ...], *operands: Any) -> "Multiple":
        """The same number times a new node."""
        return Multiple(self.factor, Syntax.of(operator, operands, shape))


def adjoints(node: Any, seed: Multiple) -> Iterator[tuple[Leaf | None, Multiple]]:
    """The terms of ``seedᵀ node``, each with the leaf that it multiplies; None for a constant."""
    if not isinstance(node, Syntax):
        yield None, (seed.summed() if node.size == 1 else seed).weighted(node).summed()
        return
    seed = seed.summed_to(node.shape)
    if node.operator == "leaf":
        yield node.operands[0], seed
    else:
        for operand, passed_on in _one_step(node, seed):
            yield from adjoints(operand, passed_on)


def _one_step(node: Syntax, seed: Multiple) -> list[tuple[Any, Multiple]]:
    """Each operand that holds unknowns or constant terms, with the seed that reaches it."""

    def through(part: Syntax, operator: str, *operands: Any) -> list[tuple[Any, Multiple]]:
        return [(part, seed.applied(operator, part.shape, *operands))]

    match node.operator, node.operands:
        case "+" | "terms", parts:
            return [(part, seed) for part in parts]
        case "-", [left, right]:
            return [(left, seed), (right, seed.times(-1))]
        case "negative", [part]:
            return [(part, seed.times(-1))]
        case "*", [constant, part]:
            return [(part, seed.weighted(constant))]
        case "/", [part, divisor] if divisor.size == 1:
            return [(part, seed.times(1 / divisor.item()))]
        case "/", [part, divisor]:
            return [(part, seed.applied("/", node.shape, seed.node, divisor))]
        case "@", [vector, part] if vector.ndim == 1 and part.ndim == 1:
            return [(part, seed.weighted(vector))]
        case "@", [vector, part] if vector.ndim == 1:
            return through(part, "outer", vector, seed.node)
        case "@", [matrix, part]:
            return through(part, "transposed @", matrix, seed.node)
        case "transposed @", [matrix, part]:
            return through(part, "@", matrix, seed.node)
        case "right @", [part, vector] if vector.ndim == 1:
            return through(part, "outer", seed.node, vector)
        case "right @", [part, matrix]:
            return through(part, "right transposed @", seed.node, matrix)
        case "index", [part, index] if not _only_adds_axes(index):
            return through(part, "place", seed.node, index)
        case "transpose", [part] if part.ndim > 1:
            return through(part, "transpose", seed.node)
        case "sum" | "mean", [part, *axis] if part.size != node.size:
            count = part.size // max(node.size, 1) if node.operator == "mean" else 1
            if node.size == 1:
                return through(part, "spread", seed.node, count)
            repeated = seed.applied("repeat", part.shape, seed.node, as_axes(axis[0], part.shape))
            return [(part, repeated.times(1 / count))]
    return [(node.operands[0], seed)]  # What is left changes at most the shape.


def _only_adds_axes(index: Any) -> bool:
    return isinstance(index, tuple) and all(
        part is None or part is Ellipsis or (isinstance(part, slice) and part == slice(None))
        for part in index
    )


def collected(terms: list[Multiple]) -> list[Multiple]:
    """A sum with like terms added up, and without those that cancel."""
    alike: dict[Hashable, Multiple] = {}
    for factor, node in terms:
        earlier = alike.get(key := _identity(node))
        alike[key] = Multiple(factor + earlier.factor if earlier else factor, node)
    return [term for term in alike.values() if term.factor]


def _identity(node: Any) -> Hashable:
    if isinstance(node, Syntax):
        return node.operator, node.shape, *map(_identity, node.operands)
    return id(node)
