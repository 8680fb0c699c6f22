"""Compiled sparse products that SciPy has no fast form of."""

from typing import Any

import numpy as np

from svmqp.numerics.arrays import Floats
from svmqp.numerics.lanes import compiled


@compiled
def sparse_gram(entries: Any, indices: Any, starts: Any, weights: Any, columns: int) -> Floats:
    """The lower triangle of ``Mᵀ diag(weights) M``, for CSR ``M`` in any index order."""
    gram = np.zeros((columns, columns))
    for row in range(len(weights)):
        first = np.uintp(starts[row])
        for k in range(first, np.uintp(starts[row + 1])):
            i, weighted = np.uintp(indices[k]), weights[row] * entries[k]
            gram[i, i] += weighted * entries[k]
            for m in range(first, k):
                gram[i, np.uintp(indices[m])] += weighted * entries[m]
    for i in range(columns):
        for j in range(i):
            gram[i, j] += gram[j, i]
    return gram
