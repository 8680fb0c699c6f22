"""The dual's Hessian for compiled solvers, a row at a time. Importing this loads the compiler."""

from typing import Any

import numpy as np

from svmqp.kernels.compiled.congruence import congruence_source
from svmqp.kernels.compiled.row_source import NO_ROW_SOURCE
from svmqp.kernels.gram_rows import GramRows
from svmqp.numerics.arrays import Floats, compressed_rows, row_squares, scale_columns
from svmqp.numerics.limits import require_memory
from svmqp.numerics.points import only_features
from svmqp.rows.blocks import has_short_rows
from svmqp.rows.form import WHOLE_QP_ADVICE, RowForm


def hessian_rows(form: RowForm) -> tuple[Any, Floats]:
    """The dual's Hessian for ``hessian_row``, and its diagonal. Its first item holds the values.

    A method such as SMO never uses most rows, so each is computed when it is first asked for.
    Until then, the diagonal entry of a row that combines several points is an estimate.
    """
    size = form.size
    if (lazy := _single_points(form) or _combined_points(form)) is None:
        values, source = form.dual_hessian(), NO_ROW_SOURCE
        diagonal, slots = values.diagonal() + form.curvature, np.arange(size + 1)
        values.ravel()[:: size + 1] = diagonal
    else:
        require_memory(8 * size**2, f"the kernel matrix of {size:,} rows", WHOLE_QP_ADVICE)
        (source, diagonal), values = lazy, np.empty((size, size))
        slots = np.append(np.full(size, -1), 0)
    return (values.ravel(), slots, source), diagonal


def _single_points(form: RowForm) -> tuple[Any, Floats] | None:
    """A row source and the diagonal, if the Hessian is just a scaled block of one kernel."""
    if len(form.kernels) != 1 or form.penalised:
        return None
    if (source := form.kernels[0].row_source()) is None:
        return None
    return source, np.square(form.kernels[0].row_lengths()) + form.curvature


def _combined_points(form: RowForm) -> tuple[Any, Floats] | None:
    """The same for any rows that are short. Weights are points whose Gram matrix is I."""
    maps = [block.rows.scaled(block.weight**-0.5).sparse() for block in form.kernels]
    if not maps or not all(map(has_short_rows, maps)):
        return None
    stretch = form.penalty[: form.penalised] ** -0.5
    features = compressed_rows(scale_columns(form.penalised_design.matrix, stretch))
    used = np.unique(features.indices)
    if len(used) > form.size or not has_short_rows(features):
        return None
    terms, diagonal = [], form.curvature + row_squares(features)
    for rows, block in zip(maps, form.kernels, strict=True):
        terms.append((rows, block.matrix.gram_rows(block.points)))
        diagonal += rows.power(2) @ block.matrix.diagonal[block.points]
    if len(used):
        terms.append((only_features(features, used), GramRows.of(np.eye(len(used)))))
    return congruence_source(terms, form.curvature, diagonal), diagonal
