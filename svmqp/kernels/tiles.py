"""Compiled kernel products: inner products, the kernel and the sum, fused in registers.

The right-hand points are transposed into panels of ``WIDTH`` points. A left-hand row times a
panel is then one vector multiply-add for each of the row's entries, dense or sparse.
"""

from typing import Any

import numpy as np

from svmqp.kernels.definitions import RBF, Polynomial
from svmqp.numerics.arrays import Floats, Indices, Matrix, flat_rows, is_dense
from svmqp.numerics.lanes import WIDTH, compiled, exp, inlined, load, splat, store, total
from svmqp.numerics.threads import run_in_slices

_PANEL_ENTRIES = 1 << 15  # A quarter megabyte of panels stays in a core's own cache.
_SLICE_WORK = 4e6


class TiledLoops:
    """``KernelProducts`` for RBF and polynomial kernels, on all cores."""

    def __init__(
        self,
        kernel: RBF | Polynomial,
        left: Matrix,
        right: Matrix,
        left_squares: Floats,
        right_squares: Floats,
    ) -> None:
        self._left, self._features = flat_rows(left), left.shape[1]
        self._right = self._left if right is left else flat_rows(right)
        self.cost: float = 20 + left.size / left.shape[0] * (1 if is_dense(left) else 2)
        # Both kernels are a function of gain * x·z + left shift + right shift.
        if isinstance(kernel, RBF):
            self._degree, self._gain = 0, 2 * kernel.gamma
            self._shifts = -kernel.gamma * left_squares, -kernel.gamma * right_squares
        else:
            self._degree, self._gain = kernel.degree, kernel.gamma
            self._shifts = np.full(len(left_squares), kernel.coef0), np.zeros(len(right_squares))

    def block(self, rows: Indices, columns: Indices, scale: Floats | None) -> Floats:
        """A dense block, optionally scaled on both sides."""
        values = np.empty((len(rows), len(columns)))
        row_scale = np.ones(len(rows)) if scale is None else scale
        column_scale = np.ones(len(columns)) if scale is None else scale
        self._run(rows, columns, row_scale, column_scale, values.ravel(), len(columns))
        return values

    def times(self, rows: Indices, columns: Indices, coefficients: Floats) -> Floats:
        """A block times a vector."""
        product = np.zeros(len(rows))
        self._run(rows, columns, product, np.ascontiguousarray(coefficients), product, 0)
        return product

    def _run(
        self,
        rows: Indices,
        columns: Indices,
        row_scale: Floats,
        column_scale: Floats,
        out: Floats,
        stride: int,
    ) -> None:
        rows, columns = np.ascontiguousarray(rows, np.intp), np.ascontiguousarray(columns, np.intp)
        right = (self._right, self._features, self._gain, self._shifts[1], columns, column_scale)

        def task(start: int, stop: int) -> None:
            left = (self._left, self._shifts[0], rows[start:stop], row_scale[start:stop])
            _sweep(*left, *right, self._degree, out[start * max(stride, 1) :], stride)

        # Each slice packs its own panels, so it needs enough rows to repay that.
        work = len(rows) * len(columns) * self.cost
        slices = min(int(work / _SLICE_WORK), max(4, int(work / 5e8)), len(rows) // 128) & ~1
        run_in_slices(task, len(rows), max(1, -(-len(rows) // max(slices, 1))))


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


@compiled
def _sweep(
    left: Any,
    left_shifts: Any,
    rows: Any,
    row_scale: Any,
    right: Any,
    features: int,
    gain: float,
    right_shifts: Any,
    columns: Any,
    column_scale: Any,
    degree: int,
    out: Any,
    stride: int,
) -> None:
    """Write scaled kernel values into rows of ``stride``, or with stride 0 add up each row."""
    entries, indices, starts = left
    is_full = len(entries) == (len(starts) - 1) * features and len(indices) == 0
    batch = WIDTH * max(1, min(_PANEL_ENTRIES // (features * WIDTH), 512 // WIDTH))
    unaligned = np.zeros(batch * features + 8)
    panels = unaligned[-(unaligned.ctypes.data // 8) & 7 :]
    shifts, scales, arguments = np.zeros(batch), np.zeros(batch), np.empty(4 * batch)
    for first in range(0, len(columns), batch):
        count = min(batch, len(columns) - first)
        _pack(right, columns[first : first + count], features, gain, panels)
        for j in range(batch):
            shifts[j] = right_shifts[columns[first + j]] if j < count else 0.0
            scales[j] = column_scale[first + j] if j < count else 0.0
        for top in range(0, len(rows), 4):
            height = min(4, len(rows) - top)
            if is_full:  # Four rows share each load from the panel.
                s0, s1 = starts[rows[top]], starts[rows[top + min(1, height - 1)]]
                s2, s3 = starts[rows[top + min(2, height - 1)]], starts[rows[top + height - 1]]
                for j in range(0, count, WIDTH):
                    a0 = a1 = a2 = a3 = load(shifts, j)
                    for k in range(features):
                        panel = load(panels, j * features + k * WIDTH)
                        a0 = a0 + panel * entries[np.uintp(s0 + k)]
                        a1 = a1 + panel * entries[np.uintp(s1 + k)]
                        a2 = a2 + panel * entries[np.uintp(s2 + k)]
                        a3 = a3 + panel * entries[np.uintp(s3 + k)]
                    store(arguments, j, a0)
                    store(arguments, j + batch, a1)
                    store(arguments, j + 2 * batch, a2)
                    store(arguments, j + 3 * batch, a3)
            for i in range(top, top + height):
                row, own = rows[i], (i - top) * batch
                if not is_full:
                    for j in range(0, count, WIDTH):
                        a0 = load(shifts, j)
                        for k in range(starts[row], starts[row + 1]):
                            panel = load(panels, j * features + indices[np.uintp(k)] * WIDTH)
                            a0 = a0 + panel * entries[np.uintp(k)]
                        store(arguments, own + j, a0)
                row_sum, shift = splat(0.0), left_shifts[row]
                for j in range(0, count, WIDTH):
                    values = _kernel(load(arguments, own + j) + shift, degree) * load(scales, j)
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
        if len(right[1]):
            _pack(right, columns[first : first + count], features, 0.0, panels)
