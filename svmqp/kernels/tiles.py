"""Compiled kernel products: inner products, the kernel and the sum, fused in registers.

The right-hand points are transposed into panels of ``WIDTH`` points. A left-hand row times a
panel is then one vector multiply-add for each of the row's entries, dense or sparse.
"""

from typing import Any

import numpy as np

from svmqp.kernels.definitions import RBF, Polynomial
from svmqp.numerics.arrays import Floats, Indices, Matrix, flat_rows, is_dense
from svmqp.numerics.lanes import WIDTH, compiled, exp, inlined, largest, load, splat, store, total
from svmqp.numerics.threads import run_in_slices

_PANEL_ENTRIES = 1 << 15  # A quarter megabyte of panels stays in a core's own cache.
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
        self._degree = kernel.degree if isinstance(kernel, Polynomial) else 0
        self._gain, self._decay = (1.0, kernel.gamma) if subtracting else (kernel.gamma, 0.0)
        self._shifts = np.zeros(left.shape[0]), np.zeros(right.shape[0])
        if isinstance(kernel, Polynomial):
            self._shifts[0][:] = kernel.coef0
        elif not subtracting:
            self._gain *= 2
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
        rows, columns = np.ascontiguousarray(rows, np.intp), np.ascontiguousarray(columns, np.intp)
        left = (self._left, self._shifts[0], rows, row_scale)
        right = (self._right, self._shifts[1], columns, np.require(column_scale, None, ("C", "W")))
        _sweep(left, right, (self._features, self._gain, self._decay, self._degree), out, stride)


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


@compiled
def _sweep(left: Any, right: Any, kernel: Any, out: Any, stride: int) -> None:
    """Write scaled kernel values into rows of ``stride``, or with stride 0 add up each row."""
    points, left_shifts, rows, row_scale = left
    right_points, right_shifts, columns, column_scale = right
    features, gain, decay, degree = kernel
    entries, indices, starts = points
    is_dense = len(entries) > 0 and len(indices) == 0
    batch = 2 * WIDTH * max(1, min(_PANEL_ENTRIES // features, 512) // (2 * WIDTH))
    unaligned = np.zeros(batch * features + 8)
    panels = unaligned[-(unaligned.ctypes.data // 8) & 7 :]
    shifts, scales, arguments = np.zeros(batch), np.zeros(batch), np.empty(4 * batch)
    for first in range(0, len(columns), batch):
        count = min(batch, len(columns) - first)
        _pack(right_points, columns[first : first + count], features, gain, panels)
        for j in range(batch):
            shifts[j] = right_shifts[columns[first + j]] if j < count else 0.0
            scales[j] = column_scale[first + j] if j < count else 0.0
        for top in range(0, len(rows), 4):
            last = min(top + 3, len(rows) - 1)
            if is_dense and not decay:
                second, third = rows[min(top + 1, last)], rows[min(top + 2, last)]
                at = (starts[rows[top]], starts[second], starts[third], starts[rows[last]])
                for j in range(0, count, WIDTH):
                    four = _four_dense_rows(
                        entries, at, panels, j * features, features, load(shifts, j)
                    )
                    store(arguments, j, four[0])
                    store(arguments, j + batch, four[1])
                    store(arguments, j + 2 * batch, four[2])
                    store(arguments, j + 3 * batch, four[3])
            for i in range(top, last + 1):
                row, own = rows[i], (i - top) * batch
                if decay:
                    for j in range(0, count, WIDTH):
                        squares = _distances(entries, starts[row], panels, j * features, features)
                        store(arguments, own + j, squares * -decay)
                elif not is_dense:
                    for j in range(0, count, 2 * WIDTH):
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
                        store(out, i * stride + first + j, values * row_scale[i])
                    else:
                        store(arguments, own + j, values * row_scale[i])
                        for k in range(j, count):
                            out[i * stride + first + k] = arguments[own + k]
                if not stride:
                    out[i] += total(row_sum)
        if len(right_points[1]):
            _pack(right_points, columns[first : first + count], features, 0.0, panels)
