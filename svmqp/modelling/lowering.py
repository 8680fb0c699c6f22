"""From expressions to the row form, and from its points back to functions and values."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError
from svmqp.modelling.expressions import Constraint, Expression
from svmqp.modelling.fitted import FittedFunction
from svmqp.modelling.leaves import FunctionSpace, Leaf, Unknown, Values
from svmqp.modelling.objective import Loss, Objective
from svmqp.modelling.row_sets import RowSet, row_sets
from svmqp.modelling.structure import Structure
from svmqp.numerics.arrays import Floats, Matrix, compacted, dense, join, take_rows
from svmqp.numerics.maps import LinearMap, Picks, stacked
from svmqp.numerics.points import centred, find_centre
from svmqp.rows.blocks import KernelBlock
from svmqp.rows.design import Columns, Design
from svmqp.rows.form import Point, RowForm


class _Terms:
    """An expression's maps, with equal sets of points counted as one leaf."""

    def __init__(self, expression: Expression, structure: Structure) -> None:
        self.height = expression.size
        self.maps: dict[Leaf, LinearMap] = {}
        for leaf, part in expression.parts.items():
            leaf = structure.first_use(leaf)
            self.maps[leaf] = self.maps[leaf].plus(part) if leaf in self.maps else part

    def map(self, leaf: Leaf, width: int) -> LinearMap:
        return self.maps.get(leaf) or Picks.zeros(self.height, width)

    def values_of(self, function: FunctionSpace) -> list[tuple[Values, LinearMap]]:
        items = self.maps.items()
        return [
            (at, part) for at, part in items if isinstance(at, Values) and at.function is function
        ]


class Lowered:
    """A model as a ``RowForm``.

    With ``centre``, a linear function with a free intercept is written about the middle of its
    data, ``w·(x − c) + b'``, which is exact and avoids cancellation on shifted data.
    """

    def __init__(
        self,
        objective: Objective,
        constraints: Sequence[Constraint],
        structure: Structure,
        *,
        centre: bool,
    ) -> None:
        self._structure = structure
        self.sets, linear = _rows_and_linear_term(objective, constraints)
        self._centres = {
            f: find_centre(uses[0].points.matrix)
            for f, uses in structure.functions.items()
            if centre and uses and f.is_linear and f.intercept == "free"
            if f.bias not in structure.penalties
        }
        self._points = {
            use: centred(use.points.matrix, self._centres.get(f))
            for f, uses in structure.functions.items()
            for use in uses
        }
        unknowns = self._unknowns()
        self.columns = dict(zip(unknowns, _slices([u.size or 0 for u in unknowns]), strict=True))
        self.rows = _slices([rows.excess.size for rows in self.sets])

        terms = [_Terms(rows.excess, structure) for rows in self.sets]
        penalty, cost = np.zeros((2, sum(unknown.size or 0 for unknown in unknowns)))
        offset = objective.constant
        for unknown, at in self.columns.items():
            penalty[at] = structure.penalties.get(unknown, 0.0)
            if linear is not None:
                cost[at] = dense(self._columns(unknown, [_Terms(linear, structure)]).matrix())[0]
        if linear is not None:
            offset += float(linear.constant[0])
        self.form = RowForm(
            -np.concatenate([rows.excess.constant for rows in self.sets]),
            _joined([rows.lower for rows in self.sets]),
            _joined([rows.upper for rows in self.sets]),
            _joined([rows.curvature for rows in self.sets]),
            Design([self._columns(unknown, terms) for unknown in unknowns], self.rows[-1].stop),
            penalty,
            cost,
            tuple(self._block(function, terms) for function in structure.samples),
            offset,
        )

    def _unknowns(self) -> list[Unknown]:
        unknowns: list[Unknown] = []
        for function in self._structure.functions:
            unknowns += [function.weights] * function.is_linear
            unknowns += [function.bias] * (function.intercept != "none")
        unknowns += self._structure.variables
        return sorted(unknowns, key=lambda unknown: unknown not in self._structure.penalties)

    def _columns(self, unknown: Unknown, terms: Sequence[_Terms]) -> Columns:
        function = unknown.function
        if function is None:
            return Columns(
                stacked([each.map(unknown, unknown.size or 0) for each in terms]).matrix()
            )
        if unknown is function.bias:
            return Columns(_joined([_intercept_column(function, each) for each in terms])[:, None])
        used = {leaf for each in terms for leaf in each.maps if leaf.function is function}
        if len(used) == 1 and isinstance(only := used.pop(), Values):
            rows = stacked([each.map(only, len(only.points)) for each in terms])
            if isinstance(rows, Picks):  # A sign and a sample a row: the data is not copied.
                return Columns(self._points[only], rows)
        return Columns(join([self._weight_columns(function, each) for each in terms], axis=0))

    def _weight_columns(self, function: FunctionSpace, terms: _Terms) -> Matrix:
        pieces = [part.compose(self._points[use]) for use, part in terms.values_of(function)]
        if function.weights in terms.maps:
            pieces.append(terms.maps[function.weights].matrix())
        if function.bias in terms.maps and (centre := self._centres.get(function)) is not None:
            pieces.append(terms.maps[function.bias].compose(-centre[None, :]))
        if not pieces:
            return compacted(sp.csr_array((terms.height, function.weights.size)))
        return compacted(sum(pieces[1:], pieces[0]))

    def _block(self, function: FunctionSpace, terms: Sequence[_Terms]) -> KernelBlock:
        sample = self._structure.samples[function]
        size, maps = sample.matrix.size, []
        for each in terms:
            total: LinearMap | None = None
            for use, part in each.values_of(function):
                if len(sample.positions) > 1:
                    part = part.relabelled(sample.positions[use], size)
                total = part if total is None else total.plus(part)
            maps.append(total or Picks.zeros(each.height, size))
        penalty = self._structure.penalties[function]
        return KernelBlock(sample.matrix, np.arange(size), stacked(maps), penalty)

    def block_names(self) -> tuple[dict[str, slice], dict[str, slice]]:
        """The slices of the unknowns and of the rows, by name."""
        names, several = self._structure.names, len(self._structure.functions) > 1
        unknowns: dict[str, slice] = {}
        for unknown, at in self.columns.items():
            if unknown.function is None:
                _add_block(unknowns, names[unknown], at)
            else:
                _add_block(
                    unknowns, f"{names[unknown.function]}." * several + f"{unknown.name}", at
                )
        rows: dict[str, slice] = {}
        for each, at in zip(self.sets, self.rows, strict=True):
            kind = "linear term" if each.source is None else "constraint"
            _add_block(rows, each.source.name if isinstance(each.source, Loss) else kind, at)
        return unknowns, rows

    def functions(self, point: Point) -> dict[FunctionSpace, FittedFunction]:
        """The functions that a point stands for."""
        fitted = {}
        blocks = dict(zip(self._structure.samples, self.form.kernels, strict=True))
        for f in self._structure.functions:
            intercept = float(point.x[self.columns[f.bias]][0]) if f.bias in self.columns else 0.0
            points, centre = None, self._centres.get(f)
            if f.is_linear:
                coefficients = point.x[self.columns[f.weights]].copy()
            else:
                coefficients = blocks[f].coefficients(point.alpha)
                if (points := self._structure.samples[f].points) is not None:
                    used = coefficients.nonzero()[0]
                    points, coefficients = take_rows(points, used), coefficients[used]
                    centre = f.kernel.centre(points) if len(used) else None
            fitted[f] = FittedFunction(f.kernel, coefficients, intercept, points, centre, f.columns)
        return fitted

    def variables(self, point: Point) -> dict[Unknown, Floats]:
        """The value of each variable at a point."""
        return {each: point.x[self.columns[each]].copy() for each in self._structure.variables}

    def multipliers(self, alpha: Floats) -> Mapping[Loss | Constraint, Floats]:
        """One multiplier for each entry of each loss and constraint that has rows."""
        found: dict[Loss | Constraint, Floats] = {}
        for rows, at in zip(self.sets, self.rows, strict=True):
            if (source := rows.source) is not None:
                size = (source.excesses[0] if isinstance(source, Loss) else source.excess).size
                entries = slice(None) if rows.entries is None else rows.entries
                found.setdefault(source, np.zeros(size))[entries] += rows.sign * alpha[at]
        return found


def _rows_and_linear_term(
    objective: Objective, constraints: Sequence[Constraint]
) -> tuple[list[RowSet], Expression | None]:
    """A linear term in a nonlinear function can only be a row whose multiplier is fixed."""
    sets, linear = row_sets(objective, constraints), objective.linear
    if linear is not None:
        nonlinear = any(isinstance(at, Values) and not at.function.is_linear for at in linear.parts)
        if nonlinear or not sets:
            return [*sets, RowSet.between(None, -linear, 1.0, 1.0)], None
    if not sets:
        raise InputError("the problem has no loss, constraint or linear term of nonzero weight")
    return sets, linear


def _intercept_column(function: FunctionSpace, terms: _Terms) -> Floats:
    column = np.zeros(terms.height)
    for leaf, part in terms.maps.items():
        if leaf.function is function and leaf is not function.weights:
            column += part.times(np.ones(part.width))
    # Sums such as mean(f(A)) − mean(f(B)) should leave no intercept, but leave a rounding error.
    if len(terms.maps) > 1 or not all(isinstance(part, Picks) for part in terms.maps.values()):
        sizes = [
            part.magnitudes().times(np.ones(part.width)) for _, part in terms.values_of(function)
        ]
        column[np.abs(column) <= 1e-12 * sum(sizes)] = 0.0
    return column


def _joined(vectors: Sequence[Floats]) -> Floats:
    return vectors[0] if len(vectors) == 1 else np.concatenate(vectors)


def _slices(sizes: Sequence[int]) -> list[slice]:
    slices, start = [], 0
    for size in sizes:
        slices.append(slice(start, start := start + size))
    return slices


def _add_block(blocks: dict[str, slice], name: str, at: slice) -> None:
    blocks[name if name not in blocks else f"{name} {len(blocks) + 1}"] = at
