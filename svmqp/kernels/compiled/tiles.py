"""Kernel products by the compiled sweep, in batches of columns and on all cores."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmqp.kernels.compiled.assembler import aligned, table_of
from svmqp.kernels.compiled.sweep import (
    TILE_ROWS,
    Job,
    Operands,
    Recipe,
    pack,
    panel_width,
    scratch_size,
    sweep,
)
from svmqp.kernels.tracing import Trace
from svmqp.numerics.arrays import Floats, Indices, Matrix, flat_rows, plain_array
from svmqp.numerics.threads import run_in_slices

_CHUNK_BYTES = 1 << 19  # Panels that stay in a core's own cache.
_BATCH_BYTES = 1 << 22  # Panels that are packed at a time.
_ROW_BYTES, _ROW_SOURCE_BYTES = 400_000, 1 << 24  # What a single row may read, and of how much.
_LEAST_WORK, _MOST_WORK = 4e6, 5e8  # Multiplications that repay a thread, and that hold up Ctrl-C.
_DEAR = 100  # The cost of a value at which writing it to a transposed place hardly counts.
_EVERYWHERE = 1 << 60
_STRIP = 1024
"""The columns of a symmetric block that are taken at a time. Their own block is computed whole."""


class Side(NamedTuple):
    """Points for one argument of a formula, as flat arrays of the working precision."""

    entries: NDArray[Any]
    indices: NDArray[Any]
    starts: Indices
    sizes: NDArray[Any]
    features: int

    @classmethod
    def of(cls, points: Matrix, sizes: Floats, dtype: Any = np.float64) -> "Side":
        """Dense or sparse points with their sizes."""
        entries, indices, starts = flat_rows(points)
        entries, sizes = plain_array(entries, dtype), plain_array(sizes, dtype)
        return cls(entries, indices, starts, sizes, points.shape[1])


class Tiles:
    """A traced formula between two sets of points, in the precision that they have.

    ``cost`` is roughly the multiplications that one value takes.
    """

    def __init__(
        self,
        formula: Trace,
        recipes: Sequence[Recipe],
        left: Sequence[Side],
        right: Sequence[Side],
        cost: float,
    ) -> None:
        self._left, self._right, self.cost = left, right, cost
        self._dtype = dtype = left[0].entries.dtype
        self._code = tuple(recipes), formula.steps, dtype
        self._sweep = sweep(*self._code)
        self._constants, self._width = np.array(formula.constants, dtype), panel_width(dtype)
        self._column_bytes = dtype.itemsize * sum(side.features + 2 for side in right)

    def block(self, rows: Indices, columns: Indices, scale: Floats | None, out: Any) -> None:
        """Write a block into rows that are each contiguous, optionally scaled on both sides."""
        if not out.size:
            return
        stride, is_dear = out.strides[0] // out.itemsize, self.cost > _DEAR
        symmetric = is_dear and rows is columns and self._left is self._right
        # Packing a point costs as much as using it some dozens of times.
        turned = is_dear and len(rows) < len(columns) and self._left is self._right
        rows, columns = (columns, rows) if turned else (rows, columns)
        row_scale = np.ones(len(rows)) if scale is None else scale
        for some, panels in self._batches(columns):
            job = self._job(rows, some, np.ones(len(columns)) if scale is None else scale, 0)
            job = job._replace(row_scale=plain_array(row_scale, self._dtype), stride=stride)
            if symmetric or turned:
                job = job._replace(mirror=out[some], mirror_stride=stride)
            if symmetric:
                job = job._replace(reach=-some.start)
            self._run(job, panels, None if turned else out[:, some], some.start * symmetric)

    def times(self, rows: Indices, columns: Indices, coefficients: Floats) -> Floats:
        """A block times a vector, or times each column of a matrix."""
        product = np.zeros((len(rows), *coefficients.shape[1:]))
        if not (product.size and len(columns)):
            return product
        outputs = product.size // len(rows)
        weights, exponent = _normalised(coefficients)
        for some, panels in self._batches(columns):
            self._run(self._job(rows, some, weights.T, outputs), panels, product, 0)
        return np.ldexp(product, exponent, out=product)

    def square_times(self, points: Indices, coefficients: Floats) -> Floats:
        """``times`` for a symmetric block, from the values on one side of its diagonal."""
        weights, exponent = _normalised(coefficients.reshape(len(points), -1))
        product, by_row = np.zeros(weights.shape), plain_array(weights, self._dtype)
        for some, panels in self._batches(points, _STRIP):
            job = self._job(points[: some.stop], some, weights.T, weights.shape[1])
            self._run(job, panels, product, some.start)
            above = job._replace(rows=job.rows[: some.start], row_scale=by_row)
            product[some] += self._run_both_ways(above, panels, product)
        return np.ldexp(product, exponent, out=product).reshape(coefficients.shape)

    def row_source(self, points: Indices, scale: Floats) -> NDArray[np.int64] | None:
        """What ``compute_row`` needs for a square block, unless its points overflow the cache."""
        bytes_read = len(points) * min(self._column_bytes, 8 * self.cost)
        if bytes_read > _ROW_BYTES or len(points) * self._column_bytes > _ROW_SOURCE_BYTES:
            return None
        panels = self._empty_panels(len(points))
        self._fill(panels, points)
        job = self._job(points, slice(0, len(points)), scale, 0)
        fields = _fields(job._replace(row_scale=job.weights), panels)
        return table_of([self._sweep.address, self._scratch(0), *fields], self)

    def _job(self, rows: Indices, some: slice, weights: Floats, outputs: int) -> Job:
        count = some.stop - some.start
        lines = aligned(max(outputs, 1) * self._padded(count), self._dtype, zeroed=True)
        lines.reshape(max(outputs, 1), -1)[:, :count] = weights[..., some]
        per_column = self._column_bytes + outputs * self._dtype.itemsize
        return Job(
            plain_array(rows, np.intp),
            count,
            max(_CHUNK_BYTES // per_column // self._width, 1) * self._width,
            self._constants,
            outputs,
            lines,
            row_scale=None,
            stride=outputs,
            mirror=None,
            mirror_stride=0,
            reach=_EVERYWHERE,
        )

    def _run(self, job: Job, panels: Sequence[Operands], out: Any, first: int) -> None:
        """Sweep the job's rows from ``first`` on."""
        table = table_of(_fields(job, panels))

        def task(start: int, stop: int) -> None:
            lines = None if out is None else out[first + start :]
            self._sweep(table, first + start, first + stop, lines, self._scratch(job.outputs))

        self._share_out(task, job, len(job.rows) - first)

    def _run_both_ways(self, job: Job, panels: Sequence[Operands], out: Floats) -> Floats:
        """Add the job's product to ``out``, and return that of its transpose."""
        table = table_of(_fields(job, panels))
        routine, padded = sweep(*self._code, both_ways=True), self._padded(job.columns)
        own, parts = len(self._scratch(job.outputs)), {}

        def task(start: int, stop: int) -> None:
            scratch = aligned(own + job.outputs * padded, self._dtype, zeroed=True)
            routine(table, start, stop, out[start:], scratch)
            parts[start] = scratch[own:].reshape(-1, padded)[:, : job.columns].T

        self._share_out(task, job, len(job.rows))
        # In a fixed order, so that the rounding does not depend on the threads.
        return sum((parts[start] for start in sorted(parts)), np.zeros((job.columns, job.outputs)))

    def _share_out(self, task: Callable[[int, int], None], job: Job, rows: int) -> None:
        work = rows * job.columns * (self.cost + job.outputs)
        slices = max(int(min(work / _LEAST_WORK, max(8, work / _MOST_WORK))) & ~1, 1)
        run_in_slices(task, rows, (rows // (slices * TILE_ROWS) + 1) * TILE_ROWS)

    def _batches(
        self, columns: Indices, most: int = _EVERYWHERE
    ) -> Iterator[tuple[slice, list[Operands]]]:
        """Slices of the columns, each with its points packed into the same panels."""
        size = max(min(_BATCH_BYTES // self._column_bytes, most) // self._width, 1) * self._width
        panels = self._empty_panels(min(size, len(columns)))
        for start in range(0, len(columns), size):
            some = slice(start, min(start + size, len(columns)))
            self._fill(panels, columns[some])
            yield some, panels
            if some.stop < len(columns):
                self._fill(panels, columns[some], keep=False)

    def _empty_panels(self, count: int) -> list[Operands]:
        count, dtype = self._padded(count), self._dtype
        return [
            Operands(
                *side, aligned(count * side.features, dtype, zeroed=True), aligned(count, dtype)
            )
            for side in self._left
        ]

    def _fill(self, panels: Sequence[Operands], columns: Indices, *, keep: bool = True) -> None:
        # The last panel is filled up with copies of a point, whose values are sure to be finite.
        padding = np.full(-len(columns) % self._width, columns[-1])
        columns = np.concatenate([columns, padding], dtype=np.intp)
        for side, operands in zip(self._right, panels, strict=True):
            if (is_sparse := len(side.entries) < len(side.sizes) * side.features) or keep:
                points = side.entries, side.indices, side.starts, side.features
                pack(is_sparse, self._dtype)(*points, columns, len(columns), operands.panels, keep)
                operands.panel_sizes[: len(columns)] = side.sizes[columns]

    def _scratch(self, outputs: int) -> NDArray[Any]:
        return aligned(scratch_size(len(self._left), outputs, self._dtype), self._dtype)

    def _padded(self, count: int) -> int:
        return count + -count % self._width


def _normalised(coefficients: Floats) -> tuple[Floats, int]:
    """Coefficients over the power of two that brings them within the range of float32, exactly."""
    exponent = int(np.frexp(np.abs(coefficients).max())[1])
    return np.ldexp(coefficients, -exponent), exponent


def _fields(job: Job, panels: Sequence[Operands]) -> list[Any]:
    """A sweep's arguments, in the order of its table."""
    return [*job, *(field for operands in panels for field in operands)]
