"""Single rows of a kernel matrix, for a solver that is compiled itself."""

from typing import Any

import numpy as np

from svmqp.kernels.compiled.lanes import inlined
from svmqp.kernels.compiled.tiles import against_batch
from svmqp.numerics.arrays import flat_rows

NO_ROW_SOURCE = (
    (flat_rows(np.zeros((0, 1))), np.zeros(0), np.zeros(0, np.intp), np.zeros(0)),
    (np.zeros(0),) * 4,
    (0, 0.0, 0.0, 0),
)
"""A row source of the right type for compiled code that already has every row."""


@inlined
def compute_row(source: Any, row: int, out: Any, start: int) -> None:
    """Write one row of the block that a ``row_source`` stands for, from ``out[start]`` on."""
    left, batch, kernel = source
    size = len(left[2])
    against_batch(left, row, row + 1, batch, size, kernel, out[start:], size)
