"""Compiled work on a stack of Gram matrices, whose sides are whole vectors of lanes."""

from typing import Any

import numpy as np

from svmqp.kernels.compiled.lanes import WIDTH, compiled, load, store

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
def add_products(grams: Any, coefficients: Any, sums: Any) -> None:
    """``sums += coefficients @ grams``, reading each row that has any coefficient only once."""
    _, lines, side = coefficients.shape
    rows, factors = np.zeros(side + 3, np.intp), np.zeros((side + 3, lines))
    columns = side if lines == 1 else _COLUMNS
    for at in range(len(grams)):
        gram, out, count = grams[at], sums[at], 0
        for row in range(side + 3):  # The last three pad the rows to whole fours.
            is_used = False
            for line in range(lines):
                factors[count, line] = coefficients[at, line, row] if row < side else 0.0
                is_used |= factors[count, line] != 0
            rows[count] = row * side if row < side else 0
            count += is_used or row >= side
        for first in range(0, side, columns):
            for k in range(0, count - 3, 4):
                for j in range(first, min(first + columns, side), WIDTH):
                    a, b = load(gram, rows[k] + j), load(gram, rows[k + 1] + j)
                    c, d = load(gram, rows[k + 2] + j), load(gram, rows[k + 3] + j)
                    for line in range(lines):
                        total = load(out, line * side + j) + a * factors[k, line]
                        total = total + b * factors[k + 1, line] + c * factors[k + 2, line]
                        store(out, line * side + j, total + d * factors[k + 3, line])
