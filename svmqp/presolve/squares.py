"""Eliminate squared-loss rows, by minimising over the functions that they hold.

With those rows ``M x ≈ t`` of weights ``1/d``, the unknowns see the norm of ``H = P + MᵀD⁻¹M`` in
place of their own, about the minimiser ``x₀``. The other rows ``N`` then have the kernel
``N H⁻¹ Nᵀ``. For a Laplacian SVM that is the deformed kernel of its closed form.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas
from scipy.sparse.csgraph import connected_components

from svmqp.kernels.definitions import Linear
from svmqp.kernels.matrices import GramCache, KernelMatrix
from svmqp.numerics.arrays import (
    Floats,
    Indices,
    Mask,
    Matrix,
    compacted,
    dense,
    dot,
    scale_rows,
    times,
)
from svmqp.numerics.factors import damped_cholesky
from svmqp.numerics.maps import LinearMap, Picks
from svmqp.numerics.pick_sums import cheapest_map
from svmqp.numerics.points import distinct_rows
from svmqp.presolve.chain import Step
from svmqp.presolve.kernels import with_separate_outputs
from svmqp.rows.blocks import KernelBlock
from svmqp.rows.design import Design
from svmqp.rows.features import FeatureDesign, Features, features_of
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units

LEFT_TO_BACKEND = 32
"""Squared rows that always stay, so that no answer is optimal unless the backend's is."""
_GAP_SHARE = 0.1
"""The share of ``tol`` that leaving out a kernel's smallest directions may cost at worst."""
_EXACT_POINTS = 1000
"""Up to here nothing is left out, since it would save only milliseconds."""
_MOST_INTERCEPTS, _FIRM = 500, 1e-8
"""How many unpenalised unknowns are quick to test, and the least share of a norm that they need."""


class Component(NamedTuple):
    """Squared rows, and the kernel blocks and design columns that they join together.

    Attributes:
        points: Those of the new kernel, as CSR over the blocks' points and then the columns.
        others: Every row that stays, over those points.
    """

    rows: Indices
    blocks: Indices
    columns: Indices
    points: Matrix
    others: LinearMap


def squared_rows(form: RowForm) -> Indices:
    """The rows whose loss is quadratic everywhere."""
    return np.flatnonzero((form.lower == -np.inf) & (form.upper == np.inf) & (form.curvature > 0))


def squared_components(form: RowForm) -> list[Component]:
    """The squared rows that can be eliminated, in groups that share no unknown."""
    if not (form.kernels and form.curved):
        return []
    if len(squared := squared_rows(form)) <= 2 * LEFT_TO_BACKEND:
        return []
    squared = np.delete(squared, np.arange(LEFT_TO_BACKEND) * len(squared) // LEFT_TO_BACKEND)
    count, uses = len(form.kernels), _incidence(form)
    graph = sp.block_array([[None, uses[squared].T], [uses[squared], None]])
    labels, of_rows = np.split(connected_components(graph, directed=False)[1], [uses.shape[1]])
    components = []
    for label in np.intersect1d(labels[:count], of_rows):
        rows, (blocks, columns) = squared[of_rows == label], np.split(labels == label, [count])
        blocks, columns = np.flatnonzero(blocks), np.flatnonzero(columns)
        if _fixes_its_intercepts(form, rows, blocks, columns):
            points, others = _new_points(_other_rows(form, rows, blocks, columns))
            components.append(Component(rows, blocks, columns, points, others))
    return components


def _other_rows(form: RowForm, rows: Indices, blocks: Indices, columns: Indices) -> Matrix:
    """What each row but ``rows`` holds of some blocks' points and some columns."""
    parts = [form.kernels[at].rows.sparse() for at in blocks]
    entries = sp.hstack([*parts, sp.csr_array(form.design.matrix[:, columns])], format="csr")
    stays = np.ones(form.size)
    stays[rows] = 0.0
    entries = scale_rows(entries, stays).sorted_indices()
    entries.eliminate_zeros()
    return entries


def _new_points(entries: Matrix) -> tuple[Matrix, LinearMap]:
    """Few rows of which all these are combinations, and the combinations.

    They are the distinct rows up to a factor, as for the two walls of a tube; or the single values
    if those are far fewer, as for pairs.
    """
    scale, index = np.zeros(entries.shape[0]), np.zeros(entries.shape[0], dtype=np.intp)
    if not len(rows := np.diff(entries.indptr).nonzero()[0]):
        return entries[rows], Picks(scale, index, 0)
    scale[rows] = entries.data[entries.indptr[rows]]
    directions = scale_rows(entries[rows], 1 / scale[rows])
    first, index[rows] = distinct_rows(directions)
    if 2 * len(used := np.unique(entries.indices)) < len(first):
        return sp.eye_array(entries.shape[1], format="csr")[used], cheapest_map(entries[:, used])
    return directions[first], Picks(scale, index, len(first))


def _incidence(form: RowForm) -> Matrix:
    """Which rows hold which kernel blocks, and then which columns of the design."""
    lengths = [block.rows.magnitudes().times(np.ones(block.rows.width)) for block in form.kernels]
    parts = np.column_stack(lengths), form.design.matrix
    return sp.hstack([sp.csr_array(part != 0) for part in parts], format="csr")


def _fixes_its_intercepts(form: RowForm, rows: Indices, blocks: Indices, columns: Indices) -> bool:
    """Whether some rows hold their unpenalised unknowns firmly.

    Each adds the inverse of its norm to the new kernel, which must not swamp the functions' part.
    """
    columns = columns[columns >= form.penalised] - form.penalised
    if not 0 < len(columns) <= _MOST_INTERCEPTS:
        return not len(columns)
    values = form.equality_columns[:, columns]
    norms = dense(values[rows].T @ scale_rows(values[rows], 1 / form.curvature[rows]))
    largest = dense(abs(values).max(axis=0)).reshape(-1)
    weakest, firmest = np.linalg.eigvalsh(norms / largest / largest[:, None])[[0, -1]]
    kernel = sum(form.kernels[at].row_lengths().max() ** 2 for at in blocks)
    return bool(weakest > _FIRM * max(1 / kernel, firmest))


def point_tolerances(form: RowForm, block: KernelBlock, is_gone: Mask, tol: float) -> Floats:
    """How inexact a block's kernel may be at each point, if some squared rows are eliminated.

    Points of the other rows are exact. An error E at the rest costs at most ``‖M E‖²`` of the
    squared rows' loss, where M is their Hessian in the function's values.
    """
    if len(block.points) <= _EXACT_POINTS:
        return np.zeros(len(block.points))
    sizes = block.rows.magnitudes()
    weights = np.divide(1 / block.weight, form.curvature, np.zeros(form.size), where=is_gone)
    row_sums = sizes.transposed_times(weights * sizes.times(np.ones(sizes.width)))
    with np.errstate(divide="ignore"):
        tolerance = np.sqrt(_GAP_SHARE * tol) / row_sums
    return np.where(sizes.transposed_times(np.where(is_gone, 0.0, 1.0)) > 0, 0.0, tolerance)


def eliminated_rows(form: RowForm, components: list[Component]) -> Mask:
    """The rows of all the components."""
    is_gone = np.zeros(form.size, dtype=bool)
    for component in components:
        is_gone[component.rows] = True
    return is_gone


class EliminateSquares(Step):
    """The problem over its other rows, with a new kernel in place of each component's functions."""

    name, keeps_values = "eliminate squared rows", False

    def __init__(self, form: RowForm, tol: float) -> None:
        super().__init__(form)
        form = with_separate_outputs(form)
        if not (components := squared_components(form)):
            return
        is_gone = eliminated_rows(form, components)
        self.rows = self._kept = rows = np.flatnonzero(~is_gone)
        numbers = [at for component in components for at in component.blocks]
        blocks = [form.kernels[at] for at in numbers]
        tolerances = [point_tolerances(form, block, is_gone, tol) for block in blocks]
        features = dict(zip(numbers, features_of(blocks, tolerances), strict=True))
        self._parts = [
            _Eliminated(form, each, [features[at] for at in each.blocks]) for each in components
        ]
        absorbed = np.concatenate([component.columns for component in components])
        self._columns = columns = np.delete(np.arange(len(form.cost)), absorbed)
        untouched = tuple(block for at, block in enumerate(form.kernels) if at not in features)
        rest = form.changed(kernels=untouched).take(rows)
        self.form = replace(
            rest,
            target=rest.target - sum(part.values[rows] for part in self._parts),
            design=Design.of(compacted(rest.design.matrix[:, columns])),
            penalty=form.penalty[columns],
            cost=form.cost[columns],
            kernels=(*rest.kernels, *self._new_blocks()),
            offset=form.offset + sum(part.minimum for part in self._parts),
        )

    def _new_blocks(self) -> Iterator[KernelBlock]:
        for part in self._parts:
            if len(points := np.arange(len(part.features))):
                matrix = GramCache().matrix(KernelMatrix(Linear(), part.features)).subset(points)
                yield KernelBlock(matrix, points, part.component.others.take(self._kept), 1.0)

    def apply(self, point: Point) -> Point:
        return Point(point.alpha[self._kept], point.x[self._columns])

    def undo(self, point: Point) -> Point:
        restored = self.source.origin()
        restored.alpha[self._kept], restored.x[self._columns] = point
        for part in self._parts:
            part.restore(restored)
        return restored

    def units(self, units: Units) -> Units:
        return Units.of(self.form)


class _Eliminated:
    """One component, minimised over its unknowns: its functions' features, then its columns.

    Attributes:
        minimum, values: The least of its norms and losses, and what each row then holds of it.
        features: ``N L⁻ᵀ`` for the new kernel's points N, where ``L Lᵀ = H``.
    """

    def __init__(self, form: RowForm, component: Component, features: list[Features]) -> None:
        self._form, self.component = form, component
        rows, blocks, columns, points, _ = component
        design = FeatureDesign(features, Design.of(compacted(form.design.matrix[:, columns])))
        self._squares, self._weights = design.take(rows), 1 / form.curvature[rows]
        ranks = [each.factor.rank for each in features]
        norms = np.repeat([form.kernels[at].weight for at in blocks], ranks)
        penalty = np.append(norms, form.penalty[columns])
        cost = np.append(np.zeros(len(norms)), form.cost[columns])

        self._upper = damped_cholesky(self._squares.gram(self._weights), penalty)
        gradient = self._squares.transposed_times(self._weights * form.target[rows]) - cost
        self._best = x = blas.dtrsv(self._upper, blas.dtrsv(self._upper, gradient, trans=1))
        self.values = design.times(x)
        residual = (form.target - self.values)[rows]
        self.minimum = dot(x, cost + 0.5 * penalty * x) + 0.5 * dot(self._weights, residual**2)
        parts, start = [], 0
        for _, factor in features:
            parts.append(factor.combined(points[:, start + factor.order]))
            start += len(factor.order)
        self.features = np.hstack([*parts, dense(points[:, start:])])
        if len(self.features):
            blas.dtrsm(1.0, self._upper, self.features.T, trans_a=1, overwrite_b=1)

    def restore(self, point: Point) -> None:
        """Fill in its unknowns and multipliers, from the multipliers of the other rows."""
        form, (rows, _, columns, _, others) = self._form, self.component
        sums = others.transposed_times(point.alpha)[: len(self.features)]
        x = self._best + blas.dtrsv(self._upper, times(self.features.T, sums))
        point.alpha[rows] = self._weights * (form.target[rows] - self._squares.times(x))
        point.x[columns] = x[len(x) - len(columns) :]
        # The dual's equalities hold only to the rounding of x, which heavy weights magnify.
        if len(free := columns[columns >= form.penalised]):
            B = dense(form.equality_columns[:, free - form.penalised])
            excess, spread = form.cost[free] - point.alpha @ B, B[rows] * self._weights[:, None]
            point.alpha[rows] += spread @ np.linalg.solve(B[rows].T @ spread, excess)
