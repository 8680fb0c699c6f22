"""Compiled reads of a large stored kernel matrix, on all cores."""

from typing import Any

import numpy as np

from svmqp.kernels.compiled.lanes import compiled
from svmqp.numerics.arrays import Floats, Indices
from svmqp.numerics.threads import run_in_slices

_SLICE_ENTRIES = 1 << 18


def gather(values: Floats, rows: Indices, columns: Indices, scale: Floats | None) -> Floats:
    """``values[rows][:, columns]``, a square that ``scale`` multiplies on both sides."""
    scale, out = np.ones(len(rows)) if scale is None else scale, np.empty((len(rows), len(columns)))

    def task(start: int, stop: int) -> None:
        _gather(values, rows[start:stop], columns, scale[start:stop], scale, out[start:stop])

    run_in_slices(task, len(rows), 1 + _SLICE_ENTRIES // max(len(columns), 1))
    return out


def combine_rows(values: Floats, rows: Indices, coefficients: Floats) -> Floats:
    """``coefficients @ values[rows]``."""
    out = np.zeros(values.shape[1])

    def task(start: int, stop: int) -> None:
        _combine(values, rows, coefficients, start, out[start:stop])

    run_in_slices(task, len(out), max(2048, _SLICE_ENTRIES // max(len(rows), 1)))
    return out


@compiled
def _gather(values: Any, rows: Any, columns: Any, row_scale: Any, scale: Any, out: Any) -> None:
    for i in range(len(rows)):
        line = values[rows[i]]
        for j in range(len(columns)):
            out[i, j] = line[np.uintp(columns[j])] * (row_scale[i] * scale[j])


@compiled
def _combine(values: Any, rows: Any, coefficients: Any, start: int, out: Any) -> None:
    for i in range(len(rows)):
        line, coefficient = values[rows[i], start:], coefficients[i]
        for j in range(len(out)):
            out[j] += coefficient * line[j]
