"""Compiled work on a stack of Gram matrices, whose sides are whole vectors of lanes."""

from typing import Any

import numpy as np

from svmqp.kernels.compiled.lanes import WIDTH, compiled, load, store
from svmqp.kernels.compiled.row_source import hessian_row

_COLUMNS = 16 * WIDTH  # So many columns of all the sums stay in cache while the rows go by.


@compiled
def gather_blocks(values: Any, points: Any, grams: Any) -> None:
    """Write the principal block of ``values`` for each line of unsigned ``points``."""
    for at in range(len(grams)):
        own = points[at]
        for i in range(len(own)):
            line, out = values[own[i]], grams[at, i]
            for j in range(len(own)):
                out[j] = line[own[j]]


@compiled
def stack_products(grams: Any, coefficients: Any, sums: Any) -> None:
    """``sums += coefficients @ K`` for each of the ``Grams``."""
    values, slots, sources, diagonals = grams
    for at in range(len(values)):
        add_products(
            (values[at], slots[at], sources[at]), diagonals[at], coefficients[at], sums[at]
        )


@compiled
def add_products(gram: Any, diagonal: Any, coefficients: Any, sums: Any) -> None:
    """``sums += coefficients @ gram``, reading each row that has any coefficient only once."""
    (lines, side), values, count = coefficients.shape, gram[0], 0
    starts, factors = np.zeros(side + 3, np.intp), np.zeros((side + 3, lines))
    for row in range(side):
        is_used = False
        for line in range(lines):
            factors[count, line] = coefficients[line, row]
            is_used |= coefficients[line, row] != 0
        if is_used:
            starts[count], count = hessian_row(gram, diagonal, row), count + 1
    columns = side if lines == 1 else _COLUMNS
    for first in range(0, side, columns):
        for k in range(0, count, 4):  # Factors of zero pad the last four.
            for j in range(first, min(first + columns, side), WIDTH):
                a, b = load(values, starts[k] + j), load(values, starts[k + 1] + j)
                c, d = load(values, starts[k + 2] + j), load(values, starts[k + 3] + j)
                for line in range(lines):
                    total = load(sums, line * side + j) + a * factors[k, line]
                    total = total + b * factors[k + 1, line] + c * factors[k + 2, line]
                    store(sums, line * side + j, total + d * factors[k + 3, line])
