"""Cheaper operators for the same kernel rows. No row, unknown or value changes."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp.kernels.matrices import CACHE_BYTES, GramCache, KernelMatrix
from svmqp.numerics.arrays import Matrix, scale_rows
from svmqp.numerics.maps import Picks
from svmqp.numerics.pick_sums import cheapest_map
from svmqp.numerics.points import distinct_rows
from svmqp.rows.blocks import KernelBlock
from svmqp.rows.derived_matrices import ForOutputs, WithSums
from svmqp.rows.form import RowForm

_LONG_ROW = 32  # A row over more points would bring too many into every working set.
_MOST_SUMS = 0.125  # Of the points. More, as a dense quad_form has, cost a product of matrices.


def with_shared_kernels(form: RowForm, cache: GramCache) -> RowForm:
    """The form over the cache's matrices, and on large data with one block for each matrix.

    There, equal points count once, and a long sum of points becomes one more point.
    """
    sharing: dict[KernelMatrix, list[KernelBlock]] = {}
    for block in form.kernels:
        matrix = cache.matrix(block.matrix)
        sharing.setdefault(matrix, []).append(replace(block, matrix=matrix))
    blocks = []
    for matrix, some in sharing.items():
        some = [block.without_repeats() for block in some] if matrix.is_large else some
        if len(some) > 1 or (matrix.is_large and not isinstance(some[0].rows, Picks)):
            some = [_joint_block(matrix, some)]
        blocks += some
    return form.changed(kernels=tuple(blocks))


def with_separate_outputs(form: RowForm) -> RowForm:
    """The form with a block for each function again, as factoring a kernel needs."""
    if not any(isinstance(block.matrix, ForOutputs) for block in form.kernels):
        return form
    blocks = list[KernelBlock]()
    for block in form.kernels:
        if not isinstance(matrix := block.matrix, ForOutputs):
            blocks.append(block)
            continue
        rows = block.rows.relabelled(block.points, matrix.size).sparse()
        points = np.arange(matrix.base.size)
        for output in range(matrix.outputs):
            own = cheapest_map(rows[:, output :: matrix.outputs])
            blocks.append(KernelBlock(matrix.base, points, own, block.weight).over_used_points())
    return form.changed(kernels=tuple(blocks))


def _joint_block(matrix: KernelMatrix, blocks: list[KernelBlock]) -> KernelBlock:
    """One block with the Hessian of all these, whose functions become its outputs."""
    weight, height, outputs = blocks[0].weight, blocks[0].rows.height, len(blocks)
    maps = (
        block.rows.relabelled(block.points, matrix.size).scaled((weight / block.weight) ** 0.5)
        for block in blocks
    )
    stacked = sp.vstack([each.sparse() for each in maps], format="csr")
    if matrix.is_large:
        matrix, stacked = _with_sums_as_points(matrix, stacked)
    entries = stacked.tocoo()
    output, row = np.divmod(entries.row.astype(np.intp), height)
    matrix = ForOutputs(matrix, outputs) if outputs > 1 else matrix
    places = row, entries.col.astype(np.intp) * outputs + output
    rows = sp.csr_array((entries.data, places), shape=(height, matrix.size))
    rows.eliminate_zeros()
    block = KernelBlock(matrix, np.arange(matrix.size), cheapest_map(rows), weight)
    return block.over_used_points()


def _with_sums_as_points(matrix: KernelMatrix, rows: Matrix) -> tuple[KernelMatrix, Matrix]:
    """The matrix with a point for each distinct long row, and the rows over that matrix."""
    is_long = np.diff(rows.indptr) > _LONG_ROW
    most = min(_MOST_SUMS * matrix.size, CACHE_BYTES / (8 * matrix.size))
    if not 0 < np.count_nonzero(is_long) <= most:
        return matrix, rows
    # A limit on a sum from above and one from below are multiples of one point.
    sums = rows[is_long]
    sums.sort_indices()
    starts = sums.indptr[:-1]
    factors = np.copysign(np.add.reduceat(np.abs(sums.data), starts), sums.data[starts])
    sums = scale_rows(sums, 1 / factors)
    first, position = distinct_rows(sums)
    picks = sp.csr_array((factors, (is_long.nonzero()[0], position)), (len(is_long), len(first)))
    short = sp.diags_array(1.0 * ~is_long) @ rows
    return WithSums(matrix, sums[first]), sp.hstack([short, picks], format="csr")
