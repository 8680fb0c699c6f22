"""What a backend written in Numba imports. Importing this loads the compiler."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.kernels.compiled.congruence import congruence_source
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
from svmqp.kernels.gram_rows import GramRows
from svmqp.numerics.arrays import Floats, row_squares, scale_columns
from svmqp.numerics.limits import require_memory
from svmqp.numerics.points import only_features
from svmqp.rows.blocks import has_short_rows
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
    size = form.size
    if (lazy := _row_source(form)) is None:
        values, source = form.dual_hessian(), NO_ROW_SOURCE
        diagonal, slots = values.diagonal() + form.curvature, np.arange(size + 1)
        values.ravel()[:: size + 1] = diagonal
    else:
        require_memory(8 * size**2, f"the kernel matrix of {size:,} rows", WHOLE_QP_ADVICE)
        (source, diagonal), values = lazy, np.empty((size, size))
        slots = np.append(np.full(size, -1), 0)
    return (values.ravel(), slots, source), diagonal


def _row_source(form: RowForm) -> tuple[Any, Floats] | None:
    """A source of the Hessian's rows, with its diagonal; None if it is quicker formed whole."""
    (first, *others), count = form.kernels or [None], form.penalised
    if first is not None and not (others or count) and (source := first.row_source()) is not None:
        return source, np.square(first.row_lengths()) + form.curvature
    maps = [block.rows.scaled(block.weight**-0.5).sparse() for block in form.kernels]
    features = sp.csr_array(
        scale_columns(form.penalised_design.matrix, form.penalty[:count] ** -0.5)
    )
    if not (maps and all(map(has_short_rows, [*maps, features]))):
        return None
    terms, diagonal = [], form.curvature + row_squares(features)
    for rows, block in zip(maps, form.kernels, strict=True):
        terms.append((rows, block.matrix.gram_rows(block.points)))
        diagonal += rows.power(2) @ block.matrix.diagonal[block.points]
    if features.size:
        used = np.unique(features.indices)
        terms.append((only_features(features, used), GramRows.of(np.eye(len(used)))))
    return congruence_source(terms, form.curvature, diagonal), diagonal
