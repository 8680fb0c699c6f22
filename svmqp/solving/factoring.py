"""What the presolve steps that factor a kernel would cost, and the problems that they leave."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from svmqp.kernels.cholesky import PartialCholesky
from svmqp.kernels.matrices import CACHE_BYTES
from svmqp.kernels.stored import StoredRows
from svmqp.numerics.arrays import Floats, sample
from svmqp.numerics.limits import COMPILE_FROM, fits_in_memory
from svmqp.presolve.chain import Step
from svmqp.presolve.features import FactorKernels
from svmqp.presolve.kernels import with_separate_outputs
from svmqp.presolve.squares import (
    EliminateSquares,
    eliminated_rows,
    point_tolerances,
    squared_components,
    squared_rows,
)
from svmqp.rows.blocks import KernelBlock
from svmqp.rows.form import RowForm
from svmqp.solving import costs
from svmqp.solving.shape import Shape

_SAMPLED_ROWS = 64


class Factoring(NamedTuple):
    """A step, the seconds that it takes, and the shape of what it leaves."""

    step: Callable[[RowForm], Step]
    seconds: float
    shape: Shape


def squared_rows_seconds(form: RowForm) -> float:
    """What a kernel model's squared rows add to the estimate of any plan that keeps them."""
    if not (form.kernels and form.curved) or not len(rows := squared_rows(form)):
        return 0.0
    some = sample(rows, _SAMPLED_ROWS)
    blocks = [block.take(some) for block in form.kernels]
    diagonal = np.sum([np.square(block.row_lengths()) for block in blocks], axis=0)
    points = sum(block.rows.sparse().nnz for block in blocks) / len(some)
    stiffness = float(np.mean(diagonal / form.curvature[some]))
    column = max(len(block.points) * block.matrix.cost for block in form.kernels)
    return costs.squared_rows_seconds(len(rows), stiffness, points, column)


def elimination(form: RowForm, shape: Shape, tol: float, rival: float) -> Factoring | None:
    """That of the squared rows, if there are any and it fits. ``rival`` is the best other time."""
    if not form.curved or not (
        components := squared_components(form := with_separate_outputs(form))
    ):
        return None
    is_gone = eliminated_rows(form, components)
    kept = np.flatnonzero(~is_gone)
    seconds = entries = 0.0
    for component in components:
        blocks = [form.kernels[at] for at in component.blocks]
        tolerances = [point_tolerances(form, block, is_gone, tol) for block in blocks]
        points = sum(len(block.points) for block in blocks)
        width = _rank(blocks, tolerances, rival) + len(component.columns)
        others = component.points.shape[0]
        if 8 * others**2 > CACHE_BYTES:  # The new kernel's values are too dear to compute twice.
            return None
        seconds += costs.elimination_seconds(points, width, others, shape.kernel_cost)
        entries += width * (points + width + 2 * others) + others**2
    if not fits_in_memory(8 * entries):
        return None
    left = replace(
        shape.with_rows(len(kept)),
        kernel_cost=StoredRows.cost * len(components),
        may_compile=len(kept) > COMPILE_FROM,
    )
    return Factoring(partial(EliminateSquares, tol=tol), seconds, left)


def features(form: RowForm, shape: Shape, rival: float) -> Factoring | None:
    """That of the kernels under a band, if the rows far outnumber the points and it fits.

    Not with constraints that zero breaks: only the kernel itself can tell whether they can hold.
    """
    points = shape.points
    if not points or form.size <= 2 * (points + shape.unknowns):
        return None
    if form.hard is not None and form.violations(form.target).any():
        return None
    form = with_separate_outputs(form)
    rank = _rank(form.kernels, [np.zeros(len(block.points)) for block in form.kernels], rival)
    width = rank + shape.unknowns
    if not fits_in_memory(8 * width * (points + costs.BAND_KEPT_ROWS * width)):
        return None
    seconds = costs.cholesky_seconds(points, rank, shape.kernel_cost)
    left = replace(
        shape, weights=shape.weights + rank, row_entries=width, kernel_cost=0.0, is_dense=True
    )
    return Factoring(FactorKernels, seconds, left)


def _rank(blocks: Sequence[KernelBlock], tolerances: Sequence[Floats], rival: float) -> int:
    """The columns that some kernels' factors will have, at most about.

    If the rival's time allows, a power law is fitted to the ranks of two samples.
    """
    total, size = 0, costs.probed_points(rival / len(blocks))
    for block, tolerance in zip(blocks, tolerances, strict=True):
        rank = count = len(block.points)
        if 0 < 2 * size <= count:
            some = np.random.default_rng(0).permutation(count)[:size]
            half, whole = (
                max(PartialCholesky(block.matrix, block.points[at], tolerance[at]).rank, 1)
                for at in (some[::2], some)
            )
            rank = min(round(whole * (count / size) ** max(math.log2(whole / half), 0.0)), count)
        total += rank
    return total
