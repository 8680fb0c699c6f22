"""A model and its dual, written out. Neither touches a kernel or forms a matrix."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from svmqp.modelling.expressions import Constraint, Expression
from svmqp.modelling.leaves import FunctionSpace, Unknown, Values
from svmqp.modelling.objective import Loss, Objective
from svmqp.modelling.printing.adjoints import ONE, Multiple
from svmqp.modelling.printing.derivation import Derivation, Multiplier
from svmqp.modelling.printing.notation import (
    MOST_SHOWN,
    PRODUCT,
    Formula,
    Statement,
    counted,
    cut_short,
    formula,
    multiple,
    noted,
    number,
    summands,
    total,
    words,
)
from svmqp.modelling.printing.symbols import Symbols
from svmqp.modelling.row_sets import row_sets
from svmqp.modelling.structure import Structure

_RELATIONS = {"<=": "{0} ≤ {1}", ">=": "{0} ≥ {1}", "==": "{0} = {1}"}

_Term = tuple[float, Formula | None]


class Printer:
    """Writes one model, with the same names in the problem and in its dual."""

    def __init__(
        self,
        objective: Objective,
        constraints: Sequence[Constraint],
        structure: Structure,
        classes: Any = None,
    ) -> None:
        self._objective, self._constraints, self._structure = objective, constraints, structure
        self._symbols, self._classes = Symbols(structure), classes
        self._rows = sum(rows.excess.size for rows in row_sets(objective, constraints)[0])
        hard = [loss for factor, loss in objective.losses if factor == math.inf]
        self._minimised = summands(self._objective_terms())
        count = len(constraints) + sum(len(loss.excesses) for loss in hard)
        self._required = cut_short(self._requirements(hard), count)

    def primal(self) -> Statement:
        """The model as it was written."""
        structure = self._structure
        sizes = [counted(self._rows, "row")]
        variables = [each for each in structure.variables if each not in structure.hidden]
        for owners, noun in ((structure.functions, "function"), (variables, "variable")):
            sizes += [counted(len(owners), noun)] * bool(owners)
        legend = self._legend(variables)
        lines = {"minimise": self._minimised, "subject to": self._required, "where": legend}
        return Statement(f"Problem: {', '.join(sizes)}", lines)

    def dual(self) -> Statement:
        """Its dual as a minimisation, whose optimum is minus the model's."""
        structure = self._structure
        dual = Derivation(self._objective, self._constraints, structure)
        for _, loss in self._objective.losses:
            if loss.name == "quad_form" and (syntax := loss.excesses[0].syntax) is not None:
                self._symbols.factor(syntax.operands[0], loss.parameter)
        free = [unknown for unknown in structure.unknowns() if unknown not in structure.penalties]
        recovered = (self._recovery(dual, owner) for owner in structure.penalties)
        lines = {
            "minimise": summands(self._dual_terms(dual)),
            "subject to": cut_short((self._equality(dual, each) for each in free), len(free))
            + cut_short(map(self._range, dual.multipliers), len(dual.multipliers)),
            "giving": cut_short(recovered, len(structure.penalties)),
            "where": self._legend(list(structure.variables)),
        }
        equalities = counted(sum(each.size or 0 for each in free), "equality", "equalities")
        return Statement(f"Dual problem: {counted(self._rows, 'multiplier')}, {equalities}", lines)

    def _legend(self, variables: Sequence[Unknown]) -> list[Formula]:
        legend = self._symbols.legend(variables)
        if self._classes is not None:
            negative, positive = self._classes.tolist()
            legend.append(words(f"class {negative} has the sign -1, and class {positive} has +1"))
        return legend

    def _objective_terms(self) -> Iterator[_Term]:
        objective, symbols = self._objective, self._symbols
        for owner, penalty in self._structure.penalties.items():
            yield penalty / 2, _square(symbols.name(_weights(owner)), _weights(owner))
        for factor, loss in objective.losses:
            if 0 < factor < math.inf:
                yield factor, self._loss(loss)
        if objective.linear is not None:
            syntax = objective.linear.syntax
            yield from self._signed(objective.linear if syntax is None else syntax, 1.0)
        if objective.constant:
            yield objective.constant, None

    def _signed(self, node: Any, factor: float) -> Iterator[_Term]:
        """The linear term with its numbers and signs in front, since scaling nests them."""
        match node:
            case "negative", [part], *_:
                yield from self._signed(part, -factor)
            case "*", [scale, part], *_ if scale.size == 1:
                yield from self._signed(part, factor * scale.item())
            case "+" | "-" as operator, [left, right], *_:
                yield from self._signed(left, factor)
                yield from self._signed(right, factor if operator == "+" else -factor)
            case _:
                yield factor, self._symbols.write(node)

    def _loss(self, loss: Loss) -> Formula:
        arguments = loss.argument, loss.parameter
        entry = formula(loss.shape.notation, *map(self._symbols.write, arguments))
        if loss.weights is not None:
            entry = formula("{0} ∘ {1}", self._symbols.constant(_weights_of(loss), "s"), entry)
        template = "Σ {0}"
        if loss.name == "quad_form":
            template = "trace({0})" if loss.argument.ndim > 1 else "{0}"
        rows = counted(_kept(loss) * len(loss.excesses), "row")
        return noted(formula(template, entry), f"{loss.name}, {rows}")

    def _requirements(self, hard: list[Loss]) -> Iterator[Formula]:
        write = self._symbols.write
        for loss in hard:
            for excess in loss.excesses:
                template = _RELATIONS["==" if loss.shape.least else ">="]
                line = formula(template, *map(write, _sides(excess)))
                yield noted(line, f"hard {loss.name}, {counted(_kept(loss), 'row')}")
        for each in self._constraints:
            line = formula(_RELATIONS[each.relation], write(each.left), write(each.right))
            yield noted(line, counted(each.excess.size, "row"))

    def _dual_terms(self, dual: Derivation) -> Iterator[_Term]:
        for owner, penalty in self._structure.penalties.items():
            yield 0.5 / penalty, self._squared_coefficient(dual, owner)
        for unknown, _, _, _, curvature, weights in dual.multipliers:
            if curvature and weights is None:
                yield curvature / 2, _square(self._symbols.name(unknown), unknown)
            elif curvature:
                parts = self._symbols.name(unknown), self._symbols.constant(weights, "s")
                yield curvature / 2, formula("Σ {0}² / {1}", *parts, binding=PRODUCT)
        yield from self._terms(dual.linear)

    def _squared_coefficient(self, dual: Derivation, owner: FunctionSpace | Unknown) -> Formula:
        uses = [
            leaf
            for leaf in dual.coefficients
            if leaf.function is owner and isinstance(leaf, Values)
        ]
        if not isinstance(owner, FunctionSpace) or len(uses) != 1:
            return _square(total(self._coefficient(dual, _weights(owner))), _weights(owner))
        parts = total(self._terms(dual.coefficients[uses[0]])), self._symbols.fresh("K")
        line = formula("{0:atom}ᵀ {1} {0:atom}", *parts)
        line = line if owner.outputs is None else formula("trace({0})", line)
        points = self._symbols.points(uses[0]).text
        return noted(line, f"{parts[1].text} is the kernel matrix of {points}")

    def _coefficient(self, dual: Derivation, unknown: Unknown) -> Iterator[_Term]:
        function, symbols = unknown.function, self._symbols
        for leaf, terms in (
            dual.coefficients.items() if function and unknown is function.weights else ()
        ):
            if isinstance(leaf, Values) and leaf.function is function and terms:
                factor, inside = next(self._terms(terms))
                if len(terms) > 1 or inside is None:
                    factor, inside = 1.0, total(self._terms(terms))
                features = symbols.features(leaf.function, symbols.points(leaf))
                yield factor, formula("{0}ᵀ{1:atom}", features, inside, binding=PRODUCT)
        yield from self._terms(dual.coefficients.get(unknown, []))

    def _terms(self, terms: list[Multiple]) -> Iterator[_Term]:
        return (
            (factor, None if node is ONE else self._symbols.write(node)) for factor, node in terms
        )

    def _equality(self, dual: Derivation, unknown: Unknown) -> Formula:
        terms = list(islice(self._coefficient(dual, unknown), MOST_SHOWN + 2))
        sign = math.copysign(1, terms[0][0]) if terms else 1
        left = total((sign * factor, part) for factor, part in terms if part is not None)
        right = number(-sign * sum(factor for factor, part in terms if part is None))
        line = formula("{0} = {1}", left, right)
        return noted(line, f"since {self._symbols.name(unknown).text} is free")

    def _recovery(self, dual: Derivation, owner: FunctionSpace | Unknown) -> Formula:
        unknown, penalty = _weights(owner), self._structure.penalties[owner]
        value = total((factor / penalty, part) for factor, part in self._coefficient(dual, unknown))
        return formula("{0} = {1}", self._symbols.name(unknown), value)

    def _range(self, multiplier: Multiplier) -> Formula:
        unknown, purpose, lower, upper, _, weights = multiplier
        line, size = self._symbols.name(unknown), unknown.size or 0
        if upper < math.inf:
            scale = None if weights is None else self._symbols.constant(weights, "s")
            least = multiple(lower, scale if lower else None)
            line = formula("{0} ≤ {1} ≤ {2}", least, line, multiple(upper, scale))
        else:
            line = (
                formula("{0} ≥ 0", line) if lower == 0 else formula("{0}{1}", line, words(" free"))
            )
        kept = size if weights is None else int(np.count_nonzero(weights))
        rest = ", and 0 where the weight is 0" * (kept < size)
        return noted(line, f"{purpose}, {counted(kept, 'multiplier')}{rest}")


def _weights(owner: FunctionSpace | Unknown) -> Unknown:
    return owner.weights if isinstance(owner, FunctionSpace) else owner


def _weights_of(loss: Loss) -> Any:
    """A loss's weights: one number, one for each row of a ``row_max``, or one for each entry."""
    if loss.weights is None or not loss.weights.ndim:
        return loss.weights
    if loss.epigraph is not None:
        return loss.weights[:, 0]
    return loss.entry_weights().reshape(loss.excesses[0].shape)


def _square(part: Formula, like: Unknown) -> Formula:
    return formula("{0:atom}²" if like.is_scalar else "‖{0}‖²", part)


def _kept(loss: Loss) -> int:
    return int(np.count_nonzero(loss.entry_weights()))


def _sides(excess: Expression) -> tuple[Any, ...]:
    syntax = excess.syntax
    return syntax.operands if syntax is not None and syntax.operator == "-" else (excess, 0.0)
