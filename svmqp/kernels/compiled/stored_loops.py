"""Compiled reads of a large stored kernel matrix, on all cores."""

from functools import cache
from typing import Any

import numpy as np

from svmqp.kernels.compiled.assembler import Array, Code, Routine
from svmqp.kernels.compiled.target import VECTOR_BYTES
from svmqp.kernels.compiled.values import Int
from svmqp.numerics.arrays import Floats, Indices, plain_array
from svmqp.numerics.threads import run_in_slices

_SLICE_ENTRIES = 1 << 18
_ROWS_AT_ONCE = 8  # They share each load and store of the sum.


def gather(values: Any, rows: Indices, columns: Indices, scale: Floats | None, out: Floats) -> None:
    """Write ``values[rows][:, columns]``, or a square that ``scale`` multiplies on both sides."""
    scale = np.ones(max(len(rows), len(columns))) if scale is None else plain_array(scale, float)
    starts, columns = _starts(values, rows), plain_array(columns, np.intp)
    routine, stride = _gather(values.dtype), out.strides[0] // out.itemsize

    def task(top: int, bottom: int) -> None:
        routine(values, starts, top, bottom, columns, len(columns), scale, out, stride)

    run_in_slices(task, len(rows), 1 + _SLICE_ENTRIES // max(len(columns), 1))


def mirror(square: Floats, rows: Indices) -> None:
    """Overwrite some rows with the columns of the same numbers, but for where those cross."""
    is_kept = np.ones(len(square), dtype=bool)
    is_kept[rows] = False
    kept, rows, routine = is_kept.nonzero()[0], plain_array(rows, np.intp), _mirror()

    def task(start: int, stop: int) -> None:
        routine(square, square.strides[0] // 8, rows, len(rows), kept, start, stop)

    run_in_slices(task, len(kept), 1 + _SLICE_ENTRIES // len(rows))


def combine_rows(values: Any, rows: Indices, coefficients: Floats) -> Floats:
    """``values[rows].T @ coefficients``, for a vector or a matrix of them."""
    outputs, width = int(np.prod(coefficients.shape[1:])), values.shape[1]
    starts = np.resize(_starts(values, rows), len(rows) + -len(rows) % _ROWS_AT_ONCE)
    weights, out = np.zeros((outputs, len(starts))), np.zeros((outputs, width))
    weights[:, : len(rows)], routine = coefficients.T, _combine(values.dtype)

    def task(start: int, stop: int) -> None:
        some, sums = values[:, start:], out[:, start:]
        routine(some, starts, len(starts), weights, outputs, stop - start, sums, width)

    # Slices start on whole vectors, and are long enough for memory to stream.
    run_in_slices(task, width, 64 * max(32, _SLICE_ENTRIES // (64 * max(len(rows), 1))))
    return out.T.reshape(width, *coefficients.shape[1:])


def _starts(values: Any, rows: Indices) -> Indices:
    return np.asarray(rows, np.intp) * int(values.strides[0] // values.itemsize)


@cache
def _gather(dtype: Any) -> Routine:
    def write(code: Code, *parameters: Int) -> None:
        values, starts, top, bottom, columns, count, scale, out, stride = parameters
        for i in code.range(top, bottom):
            line = Array(values, dtype) + Array(starts, np.intp)[i]
            row_scale = Array(scale, float).load(i, 1)
            for j in code.range(0, count):
                entry = line.load(Array(columns, np.intp)[j], 1).astype(float)
                factor = row_scale * Array(scale, float).load(j, 1)
                Array(out, float).store(i * stride + j, entry * factor)

    return Routine(write, 9)


@cache
def _mirror() -> Routine:
    def write(code: Code, *parameters: Int) -> None:
        square, stride, rows, count, kept, start, stop = parameters
        for first in code.range(start, stop, 2 * _ROWS_AT_ONCE):  # These stay in cache together.
            for i in code.range(0, count):
                row = Array(rows, np.intp)[i]
                for j in code.range(first, stop.minimum(first + 2 * _ROWS_AT_ONCE)):
                    column, entries = Array(kept, np.intp)[j], Array(square, float)
                    entries.store(row * stride + column, entries.load(column * stride + row, 1))

    return Routine(write, 7)


@cache
def _combine(dtype: Any) -> Routine:
    def write(code: Code, *parameters: Int) -> None:
        values, starts, count, weights, outputs, width, out, stride = parameters
        for i in code.range(0, count, _ROWS_AT_ONCE):
            offsets = Array(starts, np.intp) + i
            lines = [Array(values, dtype) + offsets[r] for r in range(_ROWS_AT_ONCE)]
            for j, lanes in code.vectors(width, VECTOR_BYTES // 8):
                entries = [line.load(j, lanes).astype(float) for line in lines]
                for output in code.range(0, outputs):
                    sums = Array(out, float) + output * stride
                    own, total = Array(weights, float) + (output * count + i), sums.load(j, lanes)
                    for r, entry in enumerate(entries):
                        total += entry * own.repeat(r, lanes)
                    sums.store(j, total)

    return Routine(write, 8)
