"""A compiled ``Mᵀ diag(weights) M`` for sparse rows, which SciPy has no fast form of."""

from typing import Any

import numpy as np

from svmqp.kernels.compiled.lanes import compiled


@compiled
def sparse_gram(flat: Any, rows: Any, weights: Any, gram: Any) -> None:
    """Write the lower triangle for some rows of a ``FlatDesign`` into a matrix of zeros."""
    entries, indices, starts, sample, scale, beside = flat
    first_beside = len(gram) - beside.shape[1]
    for at, row in enumerate(rows):
        first, last = np.uintp(starts[sample[row]]), np.uintp(starts[sample[row] + 1])
        weight = weights[at] * scale[row] ** 2
        for k in range(first, last):
            line, weighted = gram[np.uint32(indices[k])], weight * entries[k]
            for m in range(first, k + np.uintp(1)):
                line[np.uint32(indices[m])] += weighted * entries[m]
        for j in range(beside.shape[1]):
            line, weighted = gram[first_beside + j], weights[at] * beside[row, j]
            for m in range(first, last):
                line[np.uint32(indices[m])] += weighted * scale[row] * entries[m]
            for m in range(j + 1):
                line[first_beside + m] += weighted * beside[row, m]
    for i in range(first_beside):
        for j in range(i):
            gram[i, j] += gram[j, i]
