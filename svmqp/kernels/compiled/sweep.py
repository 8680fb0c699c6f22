"""The one loop behind every compiled kernel product.

The right-hand points are transposed into panels, each a few vectors wide. A left-hand row against
a panel is then one operation a vector for each of the row's entries, dense or sparse. A tile of
such sums goes through the kernel's formula while it is in the first-level cache, and is then
written out or multiplied by coefficients.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from svmqp.kernels.compiled.assembler import Array, Code, Routine
from svmqp.kernels.compiled.target import REGISTERS, VECTOR_BYTES
from svmqp.kernels.compiled.values import Int, Lanes
from svmqp.kernels.tracing import Step, Trace

TILE_ROWS = 24
"""Rows that meet a panel while it is in the first-level cache."""
_PANEL_VECTORS = 4 if REGISTERS == 32 else 2
_ROWS_AT_ONCE = 6  # Their sums take three quarters of the registers, and share each load.


def panel_width(dtype: Any) -> int:
    """The number of points in a panel."""
    return _PANEL_VECTORS * VECTOR_BYTES // int(np.dtype(dtype).itemsize)


class Recipe(NamedTuple):
    """How to compute one argument of the formula, from ``s = Σ term(x, z)`` over the features.

    It is ``s`` itself, or if it ``is_expanded`` the distance ``size(x) + size(z) − 2s``.
    """

    term: Callable[[Any, Any], Any]
    is_sparse: bool
    is_expanded: bool


class Job(NamedTuple):
    """The head of the table that a sweep reads. An ``Operands`` follows for each argument.

    Attributes:
        rows, columns: The left-hand points' numbers, and how many points the panels hold.
        chunk: Columns whose panels stay in the second-level cache together.
        outputs: The lines of ``weights`` to multiply by, or 0 for the values themselves.
        weights, row_scale: Coefficients, or for values a factor for each column and each row.
        stride, mirror, mirror_stride: The layout of the result, and a place for its transpose.
        reach: Row i needs the columns up to ``i + reach`` only.
    """

    rows: Any
    columns: Any
    chunk: Any
    constants: Any
    outputs: Any
    weights: Any
    row_scale: Any
    stride: Any
    mirror: Any
    mirror_stride: Any
    reach: Any


class Operands(NamedTuple):
    """The left-hand points of one argument, in compressed rows, and the right-hand panels."""

    entries: Any
    indices: Any
    starts: Any
    sizes: Any
    features: Any
    panels: Any
    panel_sizes: Any


def scratch_size(arguments: int, outputs: int, dtype: Any) -> int:
    """The entries that a sweep needs for a tile of each argument, and a sum for each output."""
    return TILE_ROWS * panel_width(dtype) * (arguments + outputs)


@cache
def sweep(
    recipes: tuple[Recipe, ...], steps: tuple[Step, ...], dtype: Any, *, both_ways: bool = False
) -> Routine:
    """``routine(table, top, bottom, out, scratch)``, for the job's rows from top to bottom.

    ``out`` starts at row ``top``. Values are written to it, and products are added in float64.
    With ``both_ways``, the transpose is multiplied too: by ``row_scale``, which has a line for each
    row, and into lines like those of ``weights`` that follow the scratch memory.
    """

    def write(code: Code, table: Int, top: Int, bottom: Int, out: Int, scratch: Int) -> None:
        kind = _SweepBothWays if both_ways else _Sweep
        kind(code, recipes, steps, dtype, Array(table, np.int64), scratch).write(top, bottom, out)

    return Routine(write, 5)


@cache
def pack(is_sparse: bool, dtype: Any) -> Routine:
    """``routine(entries, indices, starts, features, columns, count, panels, keep)``.

    It writes points into panels. Sparse ones need zeros there, and ``keep=0`` restores those.
    """
    width = panel_width(dtype)

    def write(code: Code, *parameters: Int) -> None:
        entries, indices, starts, features, columns, count, panels, keep = parameters
        for j in code.range(0, count):
            place = Array(panels, dtype) + (j // width * (features - 1) * width + j)
            first = Array(starts, np.intp) + Array(columns, np.intp)[j]
            for k in code.range(start := first[0], first[1]):
                feature = Array(indices, np.int32)[k] if is_sparse else k - start
                entry = Array(entries, dtype).load(k, 1)
                place.store(feature * width, entry)
                with code.when(keep < 1):
                    place.store(feature * width, entry.like(0.0))

    return Routine(write, 8)


class _Sweep:
    def __init__(
        self,
        code: Code,
        recipes: Sequence[Recipe],
        steps: tuple[Step, ...],
        dtype: Any,
        table: Array,
        scratch: Int,
    ) -> None:
        self._code, self._recipes, self._steps, self._dtype = code, recipes, steps, dtype
        self._width = panel_width(dtype)
        self._lanes = self._width // _PANEL_VECTORS
        self._across = range(0, self._width, self._lanes)
        fields = (
            table[at] for at in range(len(Job._fields) + len(Operands._fields) * len(recipes))
        )
        self._job = Job(*(next(fields) for _ in Job._fields))
        self._padded = (self._job.columns + (self._width - 1)) // self._width * self._width
        self._operands = [Operands(*(next(fields) for _ in Operands._fields)) for _ in recipes]
        *self._tiles, self._sums = (
            Array(scratch, dtype) + at * TILE_ROWS * self._width for at in range(len(recipes) + 1)
        )

    def write(self, top: Int, bottom: Int, out: Int) -> None:
        code, job, lanes = self._code, self._job, self._lanes
        for chunk in code.range(0, job.columns, job.chunk):
            for first in code.range(top, bottom, TILE_ROWS):
                count, line = (bottom - first).minimum(TILE_ROWS), (first - top) * job.stride
                for at in code.range(0, count * job.outputs):
                    self._sums.store(at * lanes, code.sum(self._dtype, lanes).value)
                end = (chunk + job.chunk).minimum(job.columns).minimum(first + count + job.reach)
                for column in code.range(chunk, end, self._width):
                    self._tile(first, count, column, Array(out, self._dtype) + line, out)
                for i in code.range(0, count):
                    product = Array(out, np.float64) + (line + i * job.stride)
                    for output in code.range(0, job.outputs):
                        total = self._sums.load((i * job.outputs + output) * lanes, lanes).total()
                        product.store(output, product.load(output, 1) + total.astype(np.float64))

    def _tile(self, first: Int, count: Int, column: Int, lines: Array, out: Int) -> None:
        code, rows = self._code, Array(self._job.rows, np.intp) + first
        for recipe, operands, tile in zip(self._recipes, self._operands, self._tiles, strict=True):
            together = 0 if recipe.is_sparse else count // _ROWS_AT_ONCE * _ROWS_AT_ONCE
            if not recipe.is_sparse:
                for i in code.range(0, together, _ROWS_AT_ONCE):
                    self._measure(recipe, operands, rows, i, _ROWS_AT_ONCE, column, tile)
            for i in code.range(together, count):
                self._measure(recipe, operands, rows, i, 1, column, tile)
        for i in code.range(0, count):
            values = self._formula(rows[i], i, column)
            self._multiply(values, i, column)
            self._keep(values, i, first + i, column)
        self._finish(first, count, column, lines, out)

    def _finish(self, first: Int, count: Int, column: Int, lines: Array, out: Int) -> None:
        """Write out the values that were kept."""
        code, job = self._code, self._job
        with code.when(job.outputs < 1):
            with code.when(out > 0):
                self._copy(first, count, column, lines)
            with code.when(job.mirror > 0):
                self._copy_transposed(first, count, column)

    def _measure(
        self,
        recipe: Recipe,
        on: Operands,
        rows: Array,
        i: Int,
        count: int,
        column: Int,
        tile: Array,
    ) -> None:
        """Write the sums over the features, for ``count`` rows from i on against one panel."""
        code, dtype, lanes = self._code, self._dtype, self._lanes
        starts = [Array(on.starts, np.intp) + rows[i + r] for r in range(count)]
        offsets = [start[0] for start in starts]
        panel = Array(on.panels, dtype) + column * on.features
        sums = [[code.sum(dtype, lanes) for _ in self._across] for _ in range(count)]
        for k in code.range(0, starts[0][1] - offsets[0]):
            feature = Array(on.indices, np.int32)[offsets[0] + k] if recipe.is_sparse else k
            right = [panel.load(feature * self._width + j, lanes) for j in self._across]
            for offset, row_sums in zip(offsets, sums, strict=True):
                left = Array(on.entries, dtype).repeat(offset + k, lanes)
                for total, vector in zip(row_sums, right, strict=True):
                    total.add(recipe.term(left, vector))
        for r, row_sums in enumerate(sums):
            for total, j in zip(row_sums, self._across, strict=True):
                tile.store((i + r) * self._width + j, total.value)

    def _formula(self, row: Int, i: Int, column: Int) -> list[Lanes]:
        """The kernel between one row and the points of one panel."""
        dtype, lanes, values = self._dtype, self._lanes, []
        count = sum(operation == "constant" for operation, _ in self._steps)
        constants = [Array(self._job.constants, dtype).repeat(at, lanes) for at in range(count)]
        for j in self._across:
            arguments = []
            for recipe, on, tile in zip(self._recipes, self._operands, self._tiles, strict=True):
                argument = tile.load(i * self._width + j, lanes)
                if recipe.is_expanded:
                    sizes = Array(on.sizes, dtype).repeat(row, lanes)
                    sizes += Array(on.panel_sizes, dtype).load(column + j, lanes)
                    argument = (sizes - argument * 2.0).maximum(0.0)
                arguments.append(argument)
            values.append(Trace(self._steps, ()).evaluate(Lanes, arguments, constants))
        return values

    def _multiply(self, values: list[Lanes], i: Int, column: Int) -> None:
        job, lanes = self._job, self._lanes
        for output in self._code.range(0, job.outputs):
            weights = Array(job.weights, self._dtype) + (output * self._padded + column)
            total = self._sums.load(at := (i * job.outputs + output) * lanes, lanes)
            for vector, j in zip(values, self._across, strict=True):
                total += vector * weights.load(j, lanes)
            self._sums.store(at, total)

    def _keep(self, values: list[Lanes], i: Int, position: Int, column: Int) -> None:
        """Put scaled values in the place of the first argument, if they are what is wanted."""
        with self._code.when(self._job.outputs < 1):
            row_scale = Array(self._job.row_scale, self._dtype).repeat(position, self._lanes)
            for vector, j in zip(values, self._across, strict=True):
                scale = Array(self._job.weights, self._dtype).load(column + j, self._lanes)
                self._tiles[0].store(i * self._width + j, vector * (scale * row_scale))

    def _copy(self, first: Int, count: Int, column: Int, lines: Array) -> None:
        job = self._job
        for i in self._code.range(0, count):
            end = job.columns.minimum(first + i + job.reach + 1)
            for j, lanes in self._code.vectors((end - column).minimum(self._width), self._lanes):
                values = self._tiles[0].load(i * self._width + j, lanes)
                lines.store(i * job.stride + column + j, values)

    def _copy_transposed(self, first: Int, count: Int, column: Int) -> None:
        job = self._job
        for j in self._code.range(0, (job.columns - column).minimum(self._width)):
            line = Array(job.mirror, self._dtype) + ((column + j) * job.mirror_stride + first)
            for i in self._code.range((column + j - job.reach - first).maximum(0), count):
                line.store(i, self._tiles[0].load(i * self._width + j, 1))


class _SweepBothWays(_Sweep):
    def _keep(self, values: list[Lanes], i: Int, position: Int, column: Int) -> None:
        for vector, j in zip(values, self._across, strict=True):
            self._tiles[0].store(i * self._width + j, vector)

    def _finish(self, first: Int, count: Int, column: Int, lines: Array, out: Int) -> None:
        code, job, lanes = self._code, self._job, self._lanes
        for output in code.range(0, job.outputs):
            sums = [code.sum(self._dtype, lanes) for _ in self._across]
            for i in code.range(0, count):
                at = (first + i) * job.outputs + output
                weight = Array(job.row_scale, self._dtype).repeat(at, lanes)
                for total, j in zip(sums, self._across, strict=True):
                    total.add(self._tiles[0].load(i * self._width + j, lanes) * weight)
            line = self._sums + (job.outputs * (TILE_ROWS * self._width) + output * self._padded)
            for total, j in zip(sums, self._across, strict=True):
                line.store(column + j, line.load(column + j, lanes) + total.value)
