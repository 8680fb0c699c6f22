"""What a backend written in Numba imports. Importing this loads the compiler."""

from typing import Any

import numpy as np

from svmqp.kernels.compiled.lanes import (
    WIDTH,
    compiled,
    inlined,
    largest,
    load,
    splat,
    store,
    summing,
    where_greater,
)
from svmqp.kernels.compiled.row_source import NO_ROW_SOURCE, hessian_row
from svmqp.kernels.compiled.stack_loops import add_products
from svmqp.numerics.arrays import Floats
from svmqp.numerics.limits import require_memory
from svmqp.rows.form import WHOLE_QP_ADVICE, RowForm

__all__ = [
    "WIDTH",
    "add_products",
    "compiled",
    "hessian_row",
    "hessian_rows",
    "inlined",
    "largest",
    "load",
    "splat",
    "store",
    "summing",
    "where_greater",
]


def hessian_rows(form: RowForm) -> tuple[Any, Floats]:
    """The dual's Hessian for ``hessian_row``, and its diagonal. Its first item holds the values.

    A method such as SMO never uses most rows, so each is computed when it is first asked for.
    """
    size, source = form.size, None
    if len(form.kernels) == 1 and not form.penalised:
        source = form.kernels[0].row_source()
    if source is None:
        values, source = form.dual_hessian(), NO_ROW_SOURCE
        diagonal, slots = values.diagonal() + form.curvature, np.arange(size + 1)
        values.ravel()[:: size + 1] = diagonal
    else:
        require_memory(8 * size**2, f"the kernel matrix of {size:,} rows", WHOLE_QP_ADVICE)
        values, slots = np.empty((size, size)), np.append(np.full(size, -1), 0)
        diagonal = np.square(form.kernels[0].row_lengths()) + form.curvature
    return (values.ravel(), slots, source), diagonal
