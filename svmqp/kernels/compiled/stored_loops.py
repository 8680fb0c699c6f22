"""Compiled reads of a large stored kernel matrix, on all cores."""

from typing import Any

import numpy as np

from svmqp.kernels.compiled.lanes import compiled
from svmqp.numerics.arrays import Floats, Indices
from svmqp.numerics.threads import run_in_slices

_SLICE_ENTRIES = 1 << 18


def gather(
    values: Floats, rows: Indices, columns: Indices, scale: Floats | None, out: Floats
) -> None:
    """Write ``values[rows][:, columns]``, or a square that ``scale`` multiplies on both sides."""
    scale = np.ones(max(len(rows), len(columns))) if scale is None else scale

    def task(start: int, stop: int) -> None:
        _gather(values, rows[start:stop], columns, scale[start:stop], scale, out[start:stop])

    run_in_slices(task, len(rows), 1 + _SLICE_ENTRIES // max(len(columns), 1))


def combine_rows(values: Floats, rows: Indices, coefficients: Floats) -> Floats:
    """``values[rows].T @ coefficients``."""
    if coefficients.ndim == 2:
        return np.column_stack([combine_rows(values, rows, c.copy()) for c in coefficients.T])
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
