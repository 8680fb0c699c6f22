"""Cheaper operators for the same kernel rows. No row, unknown or value changes."""

from dataclasses import replace

from svmqp.kernels.matrices import GramCache
from svmqp.rows.form import RowForm


def with_shared_kernels(form: RowForm, cache: GramCache) -> RowForm:
    """The form over the cache's matrices, with equal points of large data counted once."""
    blocks = [replace(block, matrix=cache.matrix(block.matrix)) for block in form.kernels]
    blocks = [block.without_repeats() if block.matrix.is_large else block for block in blocks]
    return form.changed(kernels=tuple(blocks))
