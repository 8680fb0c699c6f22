"""The values of expressions and objective terms, once the unknowns are known."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels.definitions import Precomputed
from svmqp.modelling.affine import Affine
from svmqp.modelling.expressions import Constraint, Expression
from svmqp.modelling.fitted import FittedFunction
from svmqp.modelling.leaves import FunctionSpace, Leaf, Unknown, Values
from svmqp.modelling.objective import Loss, Objective
from svmqp.numerics.arrays import Floats, Matrix, dot

_FEASIBLE = 1e-6
"""A loss of infinite weight is zero while it holds to this share of its terms, the default tol."""


@dataclass(frozen=True)
class Evaluator:
    """What a solve found for each function, variable, loss and constraint."""

    functions: Mapping[FunctionSpace, FittedFunction]
    variables: Mapping[Unknown, Floats]
    multipliers: Mapping[Loss | Constraint, Floats]

    def value(self, term: Expression | Objective) -> Any:
        """An expression as a float or an array, or an objective term as a float."""
        if isinstance(term, Expression):
            return _shaped(self.entries(term), term)
        if not isinstance(term, Objective):
            raise InputError(
                "value takes an affine expression, such as f(X), f.w or a Variable, "
                "or an objective term, such as hinge(y * f(X))"
            )
        total = term.constant
        total += sum(factor * self._squared_norm(owner) for factor, owner in term.norms)
        total += sum(self._loss(factor, loss) for factor, loss in term.losses if factor)
        return float(total if term.linear is None else total + self.entries(term.linear)[0])

    def dual(self, term: Constraint | Objective) -> Any:
        """The multipliers of a constraint or of one loss, in the shape of its entries."""
        source: Any = (
            term.losses[0][1] if isinstance(term, Objective) and len(term.losses) == 1 else term
        )
        if not isinstance(source, Loss | Constraint) or source not in self.multipliers:
            raise InputError(
                "dual takes the very constraint or loss that the problem was built with"
            )
        multipliers = self.multipliers[source].copy()
        if isinstance(source, Constraint):
            return _shaped(multipliers, source.excess)
        return multipliers.reshape(source.excesses[0].shape or -1)

    def entries(self, expression: Expression | Affine) -> Floats:
        """An expression's entries, in row-major order."""
        values = (part.times(self._leaf(leaf)) for leaf, part in expression.parts.items())
        return sum(values, expression.constant.copy())

    def _leaf(self, leaf: Leaf) -> Floats:
        if isinstance(leaf, Unknown) and leaf in self.variables:
            return self.variables[leaf]
        function = self._fitted(leaf.function)
        if isinstance(leaf, Values):
            return np.ravel(function.values(leaf.points.matrix))
        is_intercept = leaf.function is not None and leaf is leaf.function.bias
        return np.ravel(function.b if is_intercept else function.coefficients)

    def _fitted(self, function: FunctionSpace | None) -> FittedFunction:
        if function is None or function not in self.functions:
            raise InputError("the expression has an unknown that is not part of the solved problem")
        return self.functions[function]

    def _squared_norm(self, owner: FunctionSpace | Unknown) -> float:
        if isinstance(owner, Unknown):
            return dot(values := self._leaf(owner), values)
        total = self._squared_norm(owner.bias) if owner.intercept == "penalized" else 0.0
        if owner.is_linear:
            return total + self._squared_norm(owner.weights)
        function = self._fitted(owner)
        if not function.coefficients.any():
            return total
        points = self._gram(owner) if isinstance(owner.kernel, Precomputed) else function.points
        values = replace(function, intercept=0 * function.intercept).values(points)
        return total + dot(function.coefficients.reshape(-1), values.reshape(-1))

    def _gram(self, function: FunctionSpace) -> Matrix:
        """The precomputed matrix that a function was fitted on, which only its rows still hold."""
        for source in self.multipliers:
            excess = source.excess if isinstance(source, Constraint) else source.excesses[0]
            for leaf in excess.parts:
                if isinstance(leaf, Values) and leaf.function is function:
                    return leaf.points.matrix
        raise InputError("the norm needs the Gram matrix, which no loss or constraint holds")

    def _loss(self, factor: float, loss: Loss) -> float:
        weights, shape = loss.entry_weights(), loss.shape
        if loss.epigraph is not None:
            entries = (weights * self.entries(loss.argument)).reshape(loss.argument.shape)
            return factor * float(entries.max(axis=1).sum())
        total = 0.0
        for excess in loss.excesses:
            residual = -self.entries(excess)
            if factor == math.inf:
                size = max(np.abs(each).max(initial=0) for each in (residual, excess.constant))
                residual[np.abs(residual) <= _FEASIBLE * max(size, 1.0)] = 0.0
            if shape.curvature:
                slopes = np.clip(residual / shape.curvature, shape.least, shape.most)
            else:
                slopes = np.where(residual > 0, shape.most, shape.least)
            total += dot(weights * slopes, residual - 0.5 * shape.curvature * slopes)
        return total and factor * total


def _shaped(entries: Floats, like: Expression) -> Any:
    return float(entries[0]) if like.is_scalar else entries.reshape(like.shape)
