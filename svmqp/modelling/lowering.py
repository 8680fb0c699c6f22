"""From expressions to the row form, and from its points back to functions and values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from svmqp.modelling.assembly import Assembly, joined, with_shared_data
from svmqp.modelling.expressions import Constraint
from svmqp.modelling.fitted import FittedFunction
from svmqp.modelling.leaves import FunctionSpace, Unknown
from svmqp.modelling.objective import Loss, Objective
from svmqp.modelling.row_sets import row_sets
from svmqp.modelling.slacks import Slack, without_slacks
from svmqp.modelling.structure import Structure
from svmqp.numerics.arrays import Floats, take_rows
from svmqp.numerics.points import centred, find_centre
from svmqp.rows.design import Design
from svmqp.rows.form import Point, RowForm


class Lowered:
    """A model as a ``RowForm``.

    ``simplify`` makes two exact changes. A linear function with a free intercept is written about
    the middle of its data, ``w·(x − c) + b'``, which avoids cancellation on shifted data, and
    slack variables become hinge losses.

    Attributes:
        sets, rows: The sets of rows, and the slice of the form's rows that each takes.
        columns: The slice of the form's ``x`` that each unknown takes.
    """

    def __init__(
        self,
        objective: Objective,
        constraints: Sequence[Constraint],
        structure: Structure,
        *,
        simplify: bool,
    ) -> None:
        self._objective, self._constraints, self._structure = objective, constraints, structure
        self.sets, linear, constant = row_sets(objective, constraints)
        self._slacks: dict[Unknown, Slack] = {}
        if simplify and linear is not None:
            free = [each for each in structure.variables if each not in structure.penalties]
            self.sets, linear, self._slacks = without_slacks(self.sets, linear, free)
        self._centres = {
            f: find_centre(uses[0].points.matrix)
            for f, uses in structure.functions.items()
            if simplify and uses and f.is_linear and f.intercept == "free"
            if f.bias not in structure.penalties
        }
        points = {
            use: centred(use.points.matrix, self._centres.get(f))
            for f, uses in structure.functions.items()
            for use in uses
        }
        unknowns = [each for each in structure.unknowns() if each not in self._slacks]
        excesses = [rows.excess for rows in self.sets]
        sizes = [unknown.size or 0 for unknown in unknowns]
        self.columns = dict(zip(unknowns, _slices(sizes), strict=True))
        self.rows = _slices(excess.size for excess in excesses)

        penalty, cost = np.zeros(sum(sizes)), np.zeros(sum(sizes))
        for unknown, at in self.columns.items():
            penalty[at] = structure.penalties.get(unknown, 0.0)
        if linear is not None:
            row = Assembly([linear], structure, points, self._centres)
            for unknown, at in self.columns.items():
                cost[at] = row.row(unknown)
            constant += float(linear.constant[0])
        assembly = Assembly(excesses, structure, points, self._centres)
        groups = with_shared_data(map(assembly.columns, unknowns))
        self._blocks = {function: assembly.blocks(function) for function in structure.samples}
        self.form = RowForm(
            -joined([excess.constant for excess in excesses]),
            joined([rows.lower for rows in self.sets]),
            joined([rows.upper for rows in self.sets]),
            joined([rows.curvature for rows in self.sets]),
            Design(groups, self.rows[-1].stop),
            penalty,
            cost,
            tuple(block for blocks in self._blocks.values() for block in blocks),
            offset=0.0 if simplify else constant,
            constant=constant if simplify else 0.0,
        )

    def functions(self, point: Point) -> dict[FunctionSpace, FittedFunction]:
        """The functions that a point stands for."""
        fitted = {}
        for f in self._structure.functions:
            points, centre = None, self._centres.get(f)
            x = point.x[self.columns[f.bias]] if f.bias in self.columns else 0.0
            intercepts = np.full(f.output_count, x)
            if f.is_linear:
                coefficients = point.x[self.columns[f.weights]].reshape(f.output_count, -1).T.copy()
            else:
                outputs = [block.coefficients(point.alpha) for block in self._blocks[f]]
                coefficients = np.column_stack(outputs)
                if (points := self._structure.samples[f].points) is not None:
                    used = np.flatnonzero(coefficients.any(axis=1))
                    points, coefficients = take_rows(points, used), coefficients[used]
                    centre = f.kernel.centre(points) if len(used) else None
            intercept: Any = intercepts
            if f.outputs is None:
                coefficients, intercept = coefficients[:, 0], float(intercepts[0])
            fitted[f] = FittedFunction(f.kernel, coefficients, intercept, points, centre, f.columns)
        return fitted

    def variables(self, point: Point, residual: Floats) -> dict[Unknown, Floats]:
        """The value of each variable at a point with these residuals."""
        kept = (each for each in self._structure.variables if each not in self._slacks)
        values = {each: point.x[self.columns[each]].copy() for each in kept}
        for each, slack in self._slacks.items():
            values[each] = slack.value(residual[self.rows[slack.relaxed]])
        return values

    def multipliers(self, alpha: Floats) -> Mapping[Loss | Constraint, Floats]:
        """One multiplier for each entry of each loss and constraint; zero where it has no row."""
        found: dict[Loss | Constraint, Floats] = {
            **{loss: np.zeros(loss.size) for _, loss in self._objective.losses},
            **{constraint: np.zeros(constraint.excess.size) for constraint in self._constraints},
        }
        for rows, at in zip(self.sets, self.rows, strict=True):
            if rows.source is not None:
                entries = slice(None) if rows.entries is None else rows.entries
                found[rows.source][entries] += rows.sign * alpha[at]
        for slack in self._slacks.values():
            found[slack.bound] += slack.bound_multipliers(alpha[self.rows[slack.relaxed]])
        return found


def _slices(sizes: Iterable[int]) -> list[slice]:
    slices, start = [], 0
    for size in sizes:
        slices.append(slice(start, start := start + size))
    return slices
