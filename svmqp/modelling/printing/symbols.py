"""Names for a model's unknowns and data, and its expressions written with them."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np

from svmqp.modelling.expressions import Expression
from svmqp.modelling.leaves import ArrayKey, FunctionSpace, Leaf, Unknown, Values
from svmqp.modelling.printing.notation import (
    ATOM,
    PRODUCT,
    SUM,
    Formula,
    counted,
    cut_short,
    formula,
    joined,
    multiple,
    noted,
    number,
    symbol,
    total,
    words,
)
from svmqp.modelling.structure import Structure
from svmqp.modelling.syntax import Syntax
from svmqp.numerics.arrays import is_dense

_LONGEST_SPELLED_OUT = 3
_OPERATORS = {
    "constant": ("{0}", SUM),
    "+": ("{0} + {1:product}", SUM),
    "-": ("{0} − {1:product}", SUM),
    "negative": ("−{0:product}", SUM),
    "*": ("{0:atom} ∘ {1:product}", PRODUCT),
    "/": ("{0:product} / {1:atom}", PRODUCT),
    "@": ("{0} {1:atom}", PRODUCT),
    "transposed @": ("{0:atom}ᵀ{1:atom}", PRODUCT),
    "right @": ("{0:atom} {1}", PRODUCT),
    "right transposed @": ("{0:atom} {1}ᵀ", PRODUCT),
    "outer": ("{0:atom} {1:atom}ᵀ", PRODUCT),
    "transpose": ("{0:atom}ᵀ", PRODUCT),
    "sum": ("Σ {0:product}", PRODUCT),
    "mean": ("mean({0})", ATOM),
}


def written(value: Any) -> Any:
    """An expression's tree. One that is too long to read becomes ``Σ Mₖ leafₖ + c``."""
    if not isinstance(value, Expression):
        return value
    if value.syntax is not None:
        return value.syntax
    terms: list[Any] = [
        Syntax("@", (part.matrix(), _in_shape(_leaf(leaf), (part.width,))), value.size)
        for leaf, part in value.parts.items()
    ]
    terms += [value.constant] * bool(value.constant.any())
    return _in_shape(Syntax("terms", tuple(terms), value.size), value.shape)


def _leaf(leaf: Leaf) -> Syntax:
    return Syntax.of("leaf", (leaf,), leaf.shape)


def _in_shape(node: Syntax, shape: tuple[int, ...]) -> Syntax:
    return node if node.shape == (shape or (1,)) else Syntax.of("reshape", (node, shape), shape)


class Symbols:
    """Gives everything a distinct name when it is first written, and lists what the names mean."""

    def __init__(self, structure: Structure) -> None:
        self._structure, self._taken = structure, set(structure.names.values())
        self._names: dict[Any, Formula] = {}
        self._meanings: list[Formula] = []

    def fresh(self, stem: str) -> Formula:
        """A name that nothing else has."""
        names = (f"{stem}{at}" if at > 1 else stem for at in count(1))
        self._taken.add(name := next(name for name in names if name not in self._taken))
        return symbol(name)

    def name(self, owner: FunctionSpace | Unknown) -> Formula:
        """The name of a function, a variable, a multiplier, an intercept or some weights."""
        if owner not in self._names:
            if owner in self._structure.names:
                self._names[owner] = symbol(self._structure.names[owner])
            elif isinstance(owner, Unknown) and owner.function and self._several_functions:
                parts = self.name(owner.function), symbol(owner.name or "")
                self._names[owner] = formula("{0}.{1}", *parts)
            else:
                self._names[owner] = self.fresh(owner.name or "")
        return self._names[owner]

    @property
    def _several_functions(self) -> bool:
        return len(self._structure.functions) > 1

    def features(self, function: FunctionSpace, points: Formula) -> Formula:
        """``φ(X)``, which is ``X`` itself for a linear kernel."""
        if function.is_linear:
            return points
        if (function, "φ") not in self._names:
            self._names[function, "φ"] = self.fresh("φ")
        return formula("{0}({1})", self._names[function, "φ"], points)

    def points(self, leaf: Values) -> Formula:
        """The name of the data that a function is applied to."""
        return self._of_matrix(leaf.points.matrix, "X", "data")

    def constant(self, value: Any, stem: str = "c") -> Formula:
        """A number or a short vector as it is, and the name of anything larger."""
        if np.ndim(value) >= 2:
            return self._of_matrix(value, "M" if stem == "c" else stem.upper(), "matrix")
        if np.size(value) == 1:
            return number(np.asarray(value).item())
        if 0 < len(value) <= _LONGEST_SPELLED_OUT:
            return formula("({0})", joined([number(entry) for entry in value], ", "))
        if (np.abs(value) == 1).all() and stem == "c":
            return self._named(value, "y", counted(len(value), "sign"))
        return self._named(value, stem, counted(len(value), "weight" if stem == "s" else "number"))

    def factor(self, factor: Any, matrix: Any) -> None:
        """Name the factor that stands for the matrix of a ``quad_form`` in the dual."""
        name = self.constant(matrix).text
        self._of_matrix(factor, "R", f"factor of {name}: its transpose times itself is {name}")

    def write(self, node: Any) -> Formula:
        """An expression, a tree or a constant."""
        if not isinstance(node := written(node), Syntax):
            return self.constant(node)
        operator, operands = node.operator, node.operands
        match operator, operands:
            case "leaf", [leaf]:
                return self._leaf(leaf)
            case "terms", _:
                return total((1, self.write(term)) for term in operands)
            case "*", [factor, part] if factor.size == 1:
                return multiple(factor.item(), self.write(part))
            case "sum" | "mean" | "repeat", [part, axis, *keepdims]:
                axis = axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis
                arguments = words(f"axis={axis}" + ", keepdims=True" * any(keepdims))
                return formula(operator + "({0}, {1})", self.write(part), arguments)
            case "reshape", [part, _]:
                if _long_axes(node) == _long_axes(part):
                    return self.write(part)
                return formula("reshape({0}, {1})", self.write(part), words(str(node.shape)))
            case "index", [part, index]:
                return formula("{0:atom}[{1}]", self.write(part), self._index(index))
            case "place", [part, index]:
                return self._placed(part, index)
            case "spread", [part, divisor]:
                template = ("𝟏" if node.ndim == 1 else "𝟏𝟏ᵀ") + "/{0}" * (divisor > 1)
                ones = formula(template, number(divisor), binding=PRODUCT)
                if not isinstance(part, Syntax):
                    return ones
                return formula("{0:atom} {1}", self.write(part), ones, binding=PRODUCT)
            case "@", [vector, part] if vector.ndim == 1 and part.ndim > 1:
                operator, operands = "transposed @", (part, vector)
            case "@", [vector, _] if vector.ndim == 1:
                operator = "transposed @"
        template, binding = _OPERATORS[operator]
        # What a function's values are compared with is a target.
        stem = "y" if operator == "-" and any(map(_is_values, operands)) else "c"
        parts = [
            self.write(o) if isinstance(o, Syntax) else self.constant(o, stem) for o in operands
        ]
        return formula(template, *parts, binding=binding)

    def legend(self, variables: Sequence[Unknown]) -> list[Formula]:
        """What the functions, some variables and the names given so far stand for."""
        unknowns = len(self._structure.functions) + len(variables)
        meanings = cut_short(iter(self._meanings), len(self._meanings))
        return cut_short(self._unknowns(variables), unknowns) + meanings

    def _unknowns(self, variables: Sequence[Unknown]) -> Iterator[Formula]:
        x = self.fresh("x")
        for f in self._structure.functions:
            template = "{0}({1}) = {2}ᵀ{3}" + " + {4}" * (f.intercept != "none")
            parts = self.name(f), x, self.name(f.weights), self.features(f, x), self.name(f.bias)
            kind = (
                f"linear, {counted(f.features, 'feature')}" if f.is_linear else f"kernel {f.kernel}"
            )
            outputs = "" if f.outputs is None else f", {counted(f.outputs, 'output')}"
            yield noted(formula(template, *parts), kind + outputs)
        for variable in variables:
            size = counted(variable.size or 0, "unknown")
            if variable.columns is not None:
                size = f"{_dimensions(variable.shape)} unknowns"
            is_hidden = variable in self._structure.hidden
            yield noted(self.name(variable), size + ", the row maxima" * is_hidden)

    def _leaf(self, leaf: Leaf) -> Formula:
        if isinstance(leaf, Unknown):
            return self.name(leaf)
        return formula("{0}({1})", self.name(leaf.function), self.points(leaf))

    def _index(self, index: Any) -> Formula:
        if isinstance(index, tuple):
            return joined([self._index(part) for part in index] or [words("()")], ", ")
        if index is None or index is Ellipsis:
            return words("None" if index is None else "...")
        if isinstance(index, slice):
            ends = (index.start, index.stop, *[index.step] * (index.step is not None))
            return words(":".join("" if end is None else str(end) for end in ends))
        if not index.ndim:
            return words(str(index))
        picked = np.count_nonzero(index) if index.dtype == bool else index.size
        return self._named(index, "I", counted(int(picked), "position"))

    def _placed(self, part: Any, index: Any) -> Formula:
        meaning = words("place(a, I) puts the entries of a at the positions I, and zeros elsewhere")
        if meaning not in self._meanings:
            self._meanings.append(meaning)
        return formula("place({0}, {1})", self.write(part), self._index(index))

    def _of_matrix(self, matrix: Any, stem: str, kind: str) -> Formula:
        storage = "" if is_dense(matrix) else "sparse "
        return self._named(matrix, stem, f"{_dimensions(matrix.shape)} {storage}{kind}")

    def _named(self, array: Any, stem: str, meaning: str) -> Formula:
        if (key := ArrayKey(array)) not in self._names:
            self._names[key] = self.fresh(stem)
            self._meanings.append(noted(self._names[key], meaning))
        return self._names[key]


def _dimensions(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{length:,}" for length in shape)


def _long_axes(node: Any) -> list[int]:
    return [length for length in node.shape if length != 1]


def _is_values(node: Any) -> bool:
    return isinstance(node, Syntax) and isinstance(node.operands[0], Values)
