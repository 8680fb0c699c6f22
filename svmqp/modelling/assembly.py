"""The matrices of the row form, put together from the maps of a model's expressions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import numpy as np
import scipy.sparse as sp

from svmqp.modelling.affine import Affine, add_part
from svmqp.modelling.dense_map import DenseMap
from svmqp.modelling.leaves import FunctionSpace, Leaf, Unknown, Values
from svmqp.modelling.structure import Structure
from svmqp.numerics.arrays import Floats, Matrix, better_dense, compacted, join
from svmqp.numerics.maps import Combinations, LinearMap, Picks, stacked
from svmqp.rows.blocks import KernelBlock
from svmqp.rows.design import Columns


class _Band:
    """The rows of one expression, with equal sets of points counted as one leaf."""

    def __init__(self, affine: Affine, structure: Structure) -> None:
        self.height = affine.size
        self.maps: dict[Leaf, LinearMap] = {}
        for leaf, part in affine.parts.items():
            add_part(self.maps, structure.first_use(leaf), part)

    def values_of(self, function: FunctionSpace) -> list[tuple[Values, LinearMap]]:
        items = self.maps.items()
        return [
            (at, map) for at, map in items if at.function is function and isinstance(at, Values)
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
        self._bands = [_Band(affine, structure) for affine in expressions]
        self._structure, self._points, self._centres = structure, points, centres

    def columns(self, unknown: Unknown) -> Columns:
        """The columns that multiply a variable, an intercept or a linear function's weights."""
        function, bands = unknown.function, self._bands
        if function is None:
            return Columns(join([_variable_columns(unknown, band) for band in bands], axis=0))
        if unknown is function.bias:
            return Columns(joined([_intercept_column(function, band) for band in bands])[:, None])
        used = {leaf for band in bands for leaf in band.maps if leaf.function is function}
        if len(used) == 1 and isinstance(only := used.pop(), Values):
            maps = [band.maps.get(only) or Picks.zeros(band.height, only.size) for band in bands]
            if all(isinstance(each, Picks) for each in maps):  # Then the data is not copied.
                return Columns(self._points[only], cast(Picks, stacked(maps)))
        matrices, scales = zip(*(self._scaled_rows(function, band) for band in bands), strict=True)
        scale = joined(scales)
        return Columns(join(matrices, axis=0), Picks(scale, None, len(scale)))

    def _scaled_rows(self, function: FunctionSpace, band: _Band) -> tuple[Matrix, Floats]:
        """A band's weight columns, with a factor for each row that saves a copy of the data."""
        match [(leaf, part) for leaf, part in band.maps.items() if leaf.function is function]:
            case [(Values() as leaf, Picks(index=None) as part)]:
                return self._points[leaf], part.scale
        return self._weight_columns(function, band), np.ones(band.height)

    def _weight_columns(self, function: FunctionSpace, band: _Band) -> Matrix:
        pieces = [part.compose(self._points[use]) for use, part in band.values_of(function)]
        if function.weights in band.maps:
            pieces.append(band.maps[function.weights].matrix())
        if function.bias in band.maps and (centre := self._centres.get(function)) is not None:
            shift = -centre[None, :]
            stored = band.height * int(np.count_nonzero(centre))
            if not better_dense((band.height, len(centre)), stored):
                shift = sp.csr_array(shift)  # Sparse data has few features to centre.
            pieces.append(band.maps[function.bias].compose(shift))
        if not pieces:
            return _zeros(band.height, function.weights.size or 0)
        return compacted(sum(pieces[1:], pieces[0]))

    def block(self, function: FunctionSpace) -> KernelBlock:
        """The rows over the values of a nonlinear function."""
        sample = self._structure.samples[function]
        size, maps = sample.matrix.size, []
        for band in self._bands:
            total: LinearMap | None = None
            for use, part in band.values_of(function):
                if len(sample.positions) > 1:
                    part = part.relabelled(sample.positions[use], size)
                elif isinstance(part, DenseMap):
                    part = Combinations(part.sparse())
                total = part if total is None else total.plus(part)
            maps.append(total or Picks.zeros(band.height, size))
        penalty = self._structure.penalties[function]
        return KernelBlock(sample.matrix, np.arange(size), stacked(maps), penalty)


def joined(vectors: Sequence[Floats]) -> Floats:
    """Vectors end to end, without a copy if there is one."""
    return vectors[0] if len(vectors) == 1 else np.concatenate(vectors)


def _variable_columns(variable: Unknown, band: _Band) -> Matrix:
    part = band.maps.get(variable)
    return _zeros(band.height, variable.size or 0) if part is None else part.matrix()


def _zeros(*shape: int) -> Matrix:
    return np.zeros(shape) if better_dense((shape[0], shape[1]), 0) else sp.csr_array(shape)


def _intercept_column(function: FunctionSpace, band: _Band) -> Floats:
    parts = [
        part
        for leaf, part in band.maps.items()
        if leaf.function is function and leaf is not function.weights
    ]
    if len(parts) == 1 and isinstance(parts[0], Picks):
        return parts[0].scale.copy()
    column, size = np.zeros((2, band.height))
    for part in parts:
        column += part.times(ones := np.ones(part.width))
        size += part.magnitudes().times(ones)
    # Sums such as mean(f(A)) − mean(f(B)) should leave no intercept, but leave a rounding error.
    return np.where(np.abs(column) <= 1e-12 * size, 0.0, column)
