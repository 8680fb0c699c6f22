"""One-vs-one ν-classification, where a pair's answer can be a constant."""

import warnings
from typing import Any

import numpy as np

from svmqp.batch.members import Family
from svmqp.errors import NoMarginError, SvmqpError
from svmqp.multiclass.problem import MulticlassProblem
from svmqp.numerics.arrays import Floats


class NuPairs(MulticlassProblem):
    """ν is never changed. Two kinds of pair have no boundary, and get a constant with a warning.

    Where class weights leave one class under ν/2 of the weight, the objective falls without end as
    f/ρ tends to the other's sign. Where two classes overlap too much for ν, f = 0. It stays an
    error if ν is infeasible without class weights, or if no pair has a margin.
    """

    def __init__(self, family: Family, nu: float, X: Any, y: Any, **arguments: Any) -> None:
        super().__init__(family, X, y, **arguments)
        self._nu = nu

    def constants_for(self, errors: dict[int, SvmqpError]) -> dict[int, float]:
        without_margin = [isinstance(error, NoMarginError) for error in errors.values()]
        if sum(without_margin) == len(self.sides):
            return super().constants_for(errors)
        labels, constants = self.labels, {}
        weights = labels.row_weights()
        own = np.array([weights[rows].sum() for rows in labels.members])
        for model, error in sorted(errors.items()):
            pair = np.array(self.sides[model])
            totals = own[pair] * labels.factors[pair]
            if isinstance(error, NoMarginError):
                constants[model], reason = 0.0, str(error)
            elif (most := _largest_nu(totals)) < self._nu <= _largest_nu(own[pair]):
                constants[model] = float(np.sign(totals[1] - totals[0]))
                reason = (
                    f"class_weight leaves one class too little weight for nu={self._nu:g}, so the "
                    f"other always wins; a boundary needs nu of at most {most:.3g}"
                )
            else:
                return super().constants_for({model: error})
            warnings.warn(f"{self.name(model)}: {reason}", stacklevel=5)
        return constants


def _largest_nu(totals: Floats) -> float:
    return float(2 * totals.min() / totals.sum())
