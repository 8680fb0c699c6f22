"""Compiled kernel products: inner products, the kernel and the sum, fused in registers.

The right-hand points are transposed into panels of ``WIDTH`` points. A left-hand row times a
panel is then one vector multiply-add for each of the row's entries, dense or sparse.
"""

from typing import Any

import numpy as np

from svmqp.kernels.compiled.lanes import (
    WIDTH,
    compiled,
    exp,
    inlined,
    largest,
    load,
    splat,
    store,
    total,
)
from svmqp.kernels.definitions import RBF, Polynomial
from svmqp.numerics.arrays import Floats, Indices, Matrix, flat_rows, is_dense, plain_array
from svmqp.numerics.threads import run_in_slices

_PANEL_ENTRIES = 1 << 15  # A quarter megabyte of panels stays in a core's own cache.
_ROW_SOURCE_ENTRIES = 1 << 18
_SLICE_WORK = 4e6
_BELOW_ROUNDING = -50.0


class TiledLoops:
    """``KernelProducts`` for RBF and polynomial kernels, on all cores.

    With ``subtracting``, dense RBF distances come from differences. That takes twice as long as
    expanding the square, which cancels for points far from the origin.
    """

    def __init__(
        self,
        kernel: RBF | Polynomial,
        left: Matrix,
        right: Matrix,
        squares: tuple[Floats, Floats],
        subtracting: bool,
    ) -> None:
        self._left, self._features = flat_rows(left), left.shape[1]
        self._right = self._left if right is left else flat_rows(right)
        self.cost: float = 20 + left.size / left.shape[0] * (2 - is_dense(left) + subtracting)
        # Both kernels are a function of gain * x·z + left shift + right shift.
        degree = kernel.degree if isinstance(kernel, Polynomial) else 0
        gain, decay = (
            (1.0, kernel.gamma) if subtracting else (kernel.gamma * (2 - bool(degree)), 0.0)
        )
        self._kernel = (self._features, gain, decay, degree)
        self._shifts = np.zeros(left.shape[0]), np.zeros(right.shape[0])
        if isinstance(kernel, Polynomial):
            self._shifts[0][:] = kernel.coef0
        elif not subtracting:
            self._shifts = -kernel.gamma * squares[0], -kernel.gamma * squares[1]

    def block(self, rows: Indices, columns: Indices, scale: Floats | None, out: Floats) -> None:
        """Write a dense block, optionally scaled on both sides."""
        row_scale = np.ones(len(rows)) if scale is None else scale
        column_scale, flat = np.ones(len(columns)) if scale is None else scale, out.reshape(-1)

        def task(start: int, stop: int) -> None:
            some = slice(start, stop)
            self._run(
                rows, row_scale, columns[some], column_scale[some], flat[start:], len(columns)
            )

        step = self._step(len(columns), len(rows), 2 * WIDTH)
        run_in_slices(task, len(columns), step)

    def times(self, rows: Indices, columns: Indices, coefficients: Floats) -> Floats:
        """A block times a vector."""
        product = np.zeros(len(rows))

        def task(start: int, stop: int) -> None:
            some = slice(start, stop)
            self._run(rows[some], product[some], columns, coefficients, product[some], 0)

        # Each slice packs all the panels, so it needs enough rows to repay that.
        run_in_slices(task, len(rows), self._step(len(rows), len(columns), 512))
        return product

    def _step(self, length: int, across: int, least: int) -> int:
        """How much of ``length`` a slice takes: enough to repay a thread, and brief for Ctrl-C."""
        work = length * across * self.cost
        slices = min(work / _SLICE_WORK, max(8, work / 5e8), max(2, length / least))
        return 2 * WIDTH * (length // (2 * WIDTH * max(int(slices) & ~1, 1)) + 1)

    def _run(
        self,
        rows: Indices,
        row_scale: Floats,
        columns: Indices,
        column_scale: Floats,
        out: Floats,
        stride: int,
    ) -> None:
        batch = self._batch(min(_PANEL_ENTRIES // self._features, 512, len(columns) + 2 * WIDTH))
        left, right = self._sides(rows, row_scale, columns, column_scale)
        _sweep(left, right, batch, self._kernel, out, stride)

    def row_source(self, points: Indices, scale: Floats) -> Any:
        """What ``against_batch`` needs to compute any row of a square block from compiled code.

        None if the block's points would not stay in cache, so that single rows would be slow.
        """
        if len(points) * self._features > _ROW_SOURCE_ENTRIES:
            return None
        left, right = self._sides(points, scale, points, scale)
        batch = self._batch(len(points) + 2 * WIDTH - 1)
        _load_batch(right, 0, len(points), self._kernel, batch)
        return left, batch, self._kernel

    def _sides(
        self, rows: Indices, row_scale: Floats, columns: Indices, column_scale: Floats
    ) -> Any:
        return (
            (
                self._left,
                self._shifts[0],
                plain_array(rows, np.intp),
                plain_array(row_scale, np.float64),
            ),
            (
                self._right,
                self._shifts[1],
                plain_array(columns, np.intp),
                plain_array(column_scale, np.float64),
            ),
        )

    def _batch(self, most: int) -> tuple[Floats, Floats, Floats, Floats]:
        """Aligned room for pairs of panels, with their shifts, scales and inner products."""
        size = 2 * WIDTH * max(1, most // (2 * WIDTH))
        room = np.zeros(size * (self._features + 6) + 8)
        room = room[-(room.__array_interface__["data"][0] // 8) & 7 :]
        return room[6 * size :], room[:size], room[size : 2 * size], room[2 * size : 6 * size]


@inlined
def _kernel(argument: Any, degree: int) -> Any:
    if degree == 0:
        return exp(min(argument, 0.0))
    power = argument
    for _ in range(degree - 1):
        power = power * argument
    return power


@compiled
def _pack(points: Any, columns: Any, features: int, gain: float, panels: Any) -> None:
    """Write ``gain`` times the points into panels. A gain of 0 wipes them again."""
    entries, indices, starts = points
    for j in range(len(columns)):
        base = (j // WIDTH) * features * WIDTH + j % WIDTH
        start, stop = starts[columns[j]], starts[columns[j] + 1]
        for k in range(start, stop):
            feature = indices[k] if len(indices) else k - start
            panels[base + feature * WIDTH] = gain * entries[k]


@inlined
def _four_dense_rows(
    entries: Any, at: Any, panels: Any, base: int, features: int, first: Any
) -> Any:
    """Inner products with one panel. The rows share each load from it."""
    a0 = a1 = a2 = a3 = first
    for k in range(features):
        panel = load(panels, base + k * WIDTH)
        a0 = a0 + panel * entries[np.uintp(at[0] + k)]
        a1 = a1 + panel * entries[np.uintp(at[1] + k)]
        a2 = a2 + panel * entries[np.uintp(at[2] + k)]
        a3 = a3 + panel * entries[np.uintp(at[3] + k)]
    return a0, a1, a2, a3


@inlined
def _sparse_row(points: Any, row: int, panels: Any, base: int, next_base: int) -> Any:
    """Inner products with two panels, whose additions overlap."""
    entries, indices, starts = points
    a0 = a1 = splat(0.0)
    for k in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
        a0 = a0 + load(panels, base + indices[k] * WIDTH) * entries[k]
        a1 = a1 + load(panels, next_base + indices[k] * WIDTH) * entries[k]
    return a0, a1


@inlined
def _distances(entries: Any, start: int, panels: Any, base: int, features: int) -> Any:
    squares = splat(0.0)
    for k in range(features):
        difference = load(panels, base + k * WIDTH) - entries[np.uintp(start + k)]
        squares = squares + difference * difference
    return squares


@inlined
def _one_dense_row(entries: Any, start: int, panels: Any, base: int, features: int) -> Any:
    """Inner products with two panels."""
    a0 = a1 = splat(0.0)
    for k in range(features):
        a0 = a0 + load(panels, base + k * WIDTH) * entries[np.uintp(start + k)]
        a1 = a1 + load(panels, base + (features + k) * WIDTH) * entries[np.uintp(start + k)]
    return a0, a1


@compiled
def _load_batch(right: Any, first: int, count: int, kernel: Any, batch: Any) -> None:
    points, right_shifts, columns, column_scale = right
    panels, shifts, scales, _ = batch
    _pack(points, columns[first : first + count], kernel[0], kernel[1], panels)
    for j in range(len(shifts)):
        shifts[j] = right_shifts[columns[first + j]] if j < count else 0.0
        scales[j] = column_scale[first + j] if j < count else 0.0


@compiled
def against_batch(
    left: Any, top: int, bottom: int, batch: Any, count: int, kernel: Any, out: Any, stride: int
) -> None:
    """Write scaled kernel values into rows of ``stride``, or with stride 0 add up each row."""
    points, left_shifts, rows, row_scale = left
    panels, shifts, scales, arguments = batch
    features, _, decay, degree = kernel
    entries, indices, starts = points
    is_dense, size = len(entries) > 0 and len(indices) == 0, len(shifts)
    for first in range(top, bottom, 4):
        by_four = is_dense and not decay and first + 4 <= bottom
        if by_four:
            some = rows[first : first + 4]
            at = (starts[some[0]], starts[some[1]], starts[some[2]], starts[some[3]])
            for j in range(0, count, WIDTH):
                four = _four_dense_rows(
                    entries, at, panels, j * features, features, load(shifts, j)
                )
                store(arguments, j, four[0])
                store(arguments, j + size, four[1])
                store(arguments, j + 2 * size, four[2])
                store(arguments, j + 3 * size, four[3])
        for i in range(first, min(first + 4, bottom)):
            row, own, line = rows[i], (i - first) * size, (i - top) * stride
            if decay:
                for j in range(0, count, WIDTH):
                    squares = _distances(entries, starts[row], panels, j * features, features)
                    store(arguments, own + j, squares * -decay)
            elif not by_four:
                for j in range(0, count, 2 * WIDTH):
                    if is_dense:
                        two = _one_dense_row(entries, starts[row], panels, j * features, features)
                    else:
                        two = _sparse_row(points, row, panels, j * features, (j + WIDTH) * features)
                    store(arguments, own + j, two[0] + load(shifts, j))
                    store(arguments, own + j + WIDTH, two[1] + load(shifts, j + WIDTH))
            row_sum, shift = splat(0.0), left_shifts[row]
            for j in range(0, count, WIDTH):
                argument = load(arguments, own + j) + shift
                if decay and not stride and largest(argument) < _BELOW_ROUNDING:
                    continue
                values = _kernel(argument, degree) * load(scales, j)
                if not stride:
                    row_sum = row_sum + values
                elif j + WIDTH <= count:
                    store(out, line + j, values * row_scale[i])
                else:
                    store(arguments, own + j, values * row_scale[i])
                    for k in range(j, count):
                        out[line + k] = arguments[own + k]
            if not stride:
                out[i] += total(row_sum)


@compiled
def _sweep(left: Any, right: Any, batch: Any, kernel: Any, out: Any, stride: int) -> None:
    points, _, columns, _ = right
    size = len(batch[1])
    for first in range(0, len(columns), size):
        count = min(size, len(columns) - first)
        _load_batch(right, first, count, kernel, batch)
        against_batch(
            left, 0, len(left[2]), batch, count, kernel, out[first if stride else 0 :], stride
        )
        if len(points[1]):
            _pack(points, columns[first : first + count], kernel[0], 0.0, batch[0])
