"""The matrices of the row form, put together from the maps of a model's expressions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from svmqp.modelling.affine import Affine, add_part
from svmqp.modelling.dense_map import DenseMap
from svmqp.modelling.leaves import FunctionSpace, Leaf, Unknown, Values
from svmqp.modelling.outputs import by_output
from svmqp.modelling.structure import Structure
from svmqp.numerics.arrays import (
    EPSILON,
    Floats,
    Matrix,
    better_dense,
    compacted,
    dense,
    join,
    row_squares,
    scale_rows,
    take_rows,
)
from svmqp.numerics.maps import (
    CANCELLED,
    Combinations,
    LinearMap,
    Picks,
    stacked,
    without_cancelled,
)
from svmqp.numerics.points import same_entries
from svmqp.rows.blocks import KernelBlock
from svmqp.rows.design import Columns, Group
from svmqp.rows.outputs import OutputColumns


class _Rows(NamedTuple):
    """The rows of one expression, as a map for each leaf."""

    height: int
    maps: dict[Leaf, LinearMap]

    @classmethod
    def of(cls, affine: Affine, structure: Structure) -> "_Rows":
        """An expression's rows, with equal sets of points counted as one leaf."""
        maps: dict[Leaf, LinearMap] = {}
        for leaf, part in affine.parts.items():
            add_part(maps, structure.first_use(leaf), part)
        return cls(affine.size, maps)

    def values_of(self, function: FunctionSpace) -> list[tuple[Values, LinearMap]]:
        items = self.maps.items()
        return [
            (at, map) for at, map in items if at.function is function and isinstance(at, Values)
        ]

    def by_output(self, function: FunctionSpace) -> list["_Rows"]:
        """The same rows over each output of a function, and nothing else."""
        count = function.output_count
        split = {
            at: by_output(map, count) for at, map in self.maps.items() if at.function is function
        }
        return [
            _Rows(self.height, {at: maps[output] for at, maps in split.items()})
            for output in range(count)
        ]


class Assembly:
    """Expressions one above another, read off one unknown at a time.

    ``points`` holds the data of each linear function as seen from its entry in ``centres``.
    """

    def __init__(
        self,
        expressions: Iterable[Affine],
        structure: Structure,
        points: Mapping[Values, Matrix],
        centres: Mapping[FunctionSpace, Floats | None],
    ) -> None:
        self._sets = [_Rows.of(affine, structure) for affine in expressions]
        self._structure, self._points, self._centres = structure, points, centres

    def columns(self, unknown: Unknown) -> Group:
        """The columns that multiply a variable, an intercept or a linear function's weights.

        Weights come one output after another.
        """
        function, sets = unknown.function, self._sets
        if function is None:
            return Columns(join([_variable_columns(unknown, rows) for rows in sets], axis=0))
        if unknown is function.bias and function.output_count == 1:
            return Columns(joined([_intercept_column(function, rows) for rows in sets])[:, None])
        if unknown is function.bias:
            return Columns(join([_intercept_columns(function, rows) for rows in sets], axis=0))
        used = {leaf for rows in sets for leaf in rows.maps if leaf.function is function}
        if len(used) == 1 and isinstance(only := used.pop(), Values):
            maps = [rows.maps.get(only) or Picks.zeros(rows.height, only.size) for rows in sets]
            if function.output_count > 1:
                return OutputColumns(self._points[only], stacked(maps).sparse())
            if all(isinstance(each, Picks) for each in maps):  # Then the data is not copied.
                return Columns(self._points[only], cast(Picks, stacked(maps)))
        if function.output_count > 1:
            return Columns(self._output_weight_columns(function))
        matrices, scales = zip(*(self._scaled_rows(function, rows) for rows in sets), strict=True)
        scale = joined(scales)
        return Columns(join(matrices, axis=0), Picks(scale, None, len(scale)))

    def row(self, unknown: Unknown) -> Floats:
        """An unknown's coefficients in the first row."""
        return np.asarray(dense(self.columns(unknown).matrix())[0])

    def _output_weight_columns(self, function: FunctionSpace) -> Matrix:
        """The weight columns of all outputs, from sparse data, since most rows use few outputs."""
        points = {
            use: sp.csr_array(self._points[use]) for use in self._structure.functions[function]
        }
        blocks = [
            [
                sp.csr_array(self._weight_columns(function, own, points))
                for own in rows.by_output(function)
            ]
            for rows in self._sets
        ]
        return compacted(sp.block_array(blocks, format="csr"))

    def _scaled_rows(self, function: FunctionSpace, rows: _Rows) -> tuple[Matrix, Floats]:
        """Weight columns, with a factor for each row that saves a copy of the data."""
        match [(leaf, part) for leaf, part in rows.maps.items() if leaf.function is function]:
            case [(Values() as leaf, Picks(index=None) as part)]:
                return self._points[leaf], part.scale
        return self._weight_columns(function, rows, self._points), np.ones(rows.height)

    def _weight_columns(
        self, function: FunctionSpace, rows: _Rows, points: Mapping[Values, Matrix]
    ) -> Matrix:
        terms = [(part, points[use]) for use, part in rows.values_of(function)]
        pieces = [part.compose(data) for part, data in terms]
        if function.weights in rows.maps:
            pieces.append(rows.maps[function.weights].matrix())
        if function.bias in rows.maps and (centre := self._centres.get(function)) is not None:
            shift = -centre[None, :]
            stored = rows.height * int(np.count_nonzero(centre))
            if not better_dense((rows.height, len(centre)), stored):
                shift = sp.csr_array(shift)  # Sparse data has few features to centre.
            pieces.append(rows.maps[function.bias].compose(shift))
        if not pieces:
            return _zeros(rows.height, function.features)
        return _without_cancelled_rows(compacted(sum(pieces[1:], pieces[0])), terms)

    def blocks(self, function: FunctionSpace) -> list[KernelBlock]:
        """The rows over the values of a nonlinear function: a block for each output."""
        sample, count = self._structure.samples[function], function.output_count
        size, maps = sample.matrix.size, []
        for rows in self._sets:
            total: LinearMap | None = None
            for use, part in rows.values_of(function):
                if (position := sample.positions.get(use)) is not None:
                    entries = position[:, None] * count + np.arange(count)
                    part = part.relabelled(entries.reshape(-1), size * count)
                elif isinstance(part, DenseMap):
                    part = Combinations(part.sparse())
                total = part if total is None else total.plus(part)
            maps.append(total or Picks.zeros(rows.height, size * count))
        points, penalty = np.arange(size), self._structure.penalties[function]
        outputs = by_output(stacked(maps), count)
        return [KernelBlock(sample.matrix, points, each, penalty) for each in outputs]


def with_shared_data(groups: Iterable[Group]) -> list[Group]:
    """The columns, with neighbouring functions of equal data as the outputs of one function."""
    runs: list[list[Group]] = []
    for group in groups:
        if runs and _share_data(runs[-1][0], group):
            runs[-1].append(group)
        else:
            runs.append([group])
    return [group for run in runs for group in _as_outputs(run)]


def _share_data(first: Group, second: Group) -> bool:
    are_picked = all(isinstance(each, Columns) and each.picks for each in (first, second))
    return are_picked and same_entries(first.values, second.values)


def _as_outputs(run: list[Group]) -> list[Group]:
    """Functions as one, if most rows use few of them."""
    maps = [group.picks for group in run if isinstance(group, Columns) and group.picks]
    if len(maps) < 2:
        return run
    count, height = len(maps), maps[0].height
    rows = [each.scale.nonzero()[0] for each in maps]
    if 2 * sum(map(len, rows)) > count * height:
        return run
    scales, columns = [], []
    for output, (each, used) in enumerate(zip(maps, rows, strict=True)):
        scales.append(each.scale[used])
        columns.append(each.used_columns()[used] * count + output)
    entries = joined(scales), (np.concatenate(rows), np.concatenate(columns))
    return [OutputColumns(run[0].values, sp.csr_array(entries, (height, maps[0].width * count)))]


def joined(vectors: Sequence[Floats]) -> Floats:
    """Vectors end to end, without a copy if there is one."""
    return vectors[0] if len(vectors) == 1 else np.concatenate(vectors)


def _variable_columns(variable: Unknown, rows: _Rows) -> Matrix:
    part = rows.maps.get(variable)
    return _zeros(rows.height, variable.size or 0) if part is None else part.matrix()


def _zeros(*shape: int) -> Matrix:
    return np.zeros(shape) if better_dense((shape[0], shape[1]), 0) else sp.csr_array(shape)


def _without_cancelled_rows(total: Matrix, terms: list[tuple[LinearMap, Matrix]]) -> Matrix:
    """Sums of points, with zeros for those that are only rounding, as between equal means.

    Scaling would make such a row into a constraint that nobody wrote.
    """
    if len(terms) < 2 and all(isinstance(part, Picks) for part, _ in terms):
        return total
    reach = sum(part.magnitudes().times(np.sqrt(row_squares(data))) for part, data in terms)
    lengths = np.sqrt(row_squares(total))
    if not len(short := ((lengths > 0) & (lengths <= CANCELLED * reach)).nonzero()[0]):
        return total
    # One huge feature can make a row short, so each entry is held against its own terms.
    parts = [(abs(part.take(short).sparse()), abs(data)) for part, data in terms]
    sizes = sum(sp.csr_array(part @ data) for part, data in parts)
    counts = np.sum([np.diff(part.indptr) for part, _ in parts], axis=0)
    excess = abs(sp.csr_array(take_rows(total, short))) - scale_rows(sizes, EPSILON * counts)
    kept = np.ones(len(lengths))
    kept[short] = dense(excess.max(axis=1)).ravel() > 0
    return scale_rows(total, kept)


def _with_intercept(function: FunctionSpace, rows: _Rows) -> list[LinearMap]:
    items = rows.maps.items()
    return [map for at, map in items if at.function is function and at is not function.weights]


def _intercept_column(function: FunctionSpace, rows: _Rows) -> Floats:
    parts = _with_intercept(function, rows)
    if len(parts) == 1 and isinstance(parts[0], Picks):
        return parts[0].scale.copy()
    column, size = np.zeros((2, rows.height))
    for part in parts:
        column += part.times(ones := np.ones(part.width))
        size += part.magnitudes().times(ones)
    return np.where(np.abs(column) <= CANCELLED * size, 0.0, column)


def _intercept_columns(function: FunctionSpace, rows: _Rows) -> Matrix:
    """As ``_intercept_column`` for several outputs, whose columns are mostly zero."""
    count = function.output_count
    columns = sizes = sp.csr_array((rows.height, count))
    for part in _with_intercept(function, rows):
        output = np.arange(part.width) % count
        columns = columns + part.relabelled(output, count).sparse()
        sizes = sizes + part.magnitudes().relabelled(output, count).sparse()
    return compacted(without_cancelled(columns, sizes))
