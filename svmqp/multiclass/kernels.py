"""Kernel values that the binary problems of one multiclass problem have in common."""

from collections.abc import Sequence

import numpy as np

from svmqp.kernels.definitions import Kernel
from svmqp.kernels.matrices import CACHE_BYTES, KernelMatrix, StoredMatrix
from svmqp.kernels.products import KernelProducts
from svmqp.numerics.arrays import Floats, Indices, Matrix
from svmqp.numerics.limits import COMPILE_FROM
from svmqp.numerics.points import centred

_LARGEST_PAIR = 3000  # Beyond this a solve computes only some of its matrix.
_WORTH_SHARING = 100  # Entries in a row, above which a value costs more than copying it.


class SharedBlocks:
    """Each class's own block is computed once, and each block between two classes once.

    That is about a quarter of the values in all the pairs' matrices.
    """

    def __init__(self, kernel: Kernel, matrix: Matrix, members: Sequence[Indices]) -> None:
        moved = centred(matrix, kernel.centre(matrix))
        self._products, self._members = KernelProducts(kernel, moved, moved), members
        self._own = [self._products.block(rows, rows) for rows in members]

    @staticmethod
    def pay_off(kernel: Kernel, matrix: Matrix, members: Sequence[Indices]) -> bool:
        """Whether values are dear enough to copy, and few enough to keep."""
        sizes = sorted(map(len, members))
        # On their own, small pairs of large data would do without compiled code.
        has_small_pairs = 2 * sizes[len(sizes) // 2] <= COMPILE_FROM < matrix.shape[0]
        return (
            (
                not kernel.trusted
                or has_small_pairs
                or matrix.size > _WORTH_SHARING * matrix.shape[0]
            )
            and len(sizes) > 2
            and sizes[-1] + sizes[-2] <= _LARGEST_PAIR
            and 8 * sum(size * size for size in sizes) <= CACHE_BYTES
        )

    def gram(self, first: int, second: int) -> Floats:
        """The kernel matrix over the rows of one class and then of another."""
        between = self._products.block(self._members[first], self._members[second])
        return np.block([[self._own[first], between], [between.T, self._own[second]]])


class KnownMatrix(StoredMatrix):
    """A problem's own kernel matrix, with its values supplied from data of ``samples`` rows."""

    def __init__(self, source: KernelMatrix, values: Floats, samples: int) -> None:
        super().__init__(values)
        self._source, self._samples = source, samples

    @property
    def is_large(self) -> bool:
        return self._samples > COMPILE_FROM

    def span(self, points: Indices) -> Matrix:
        return self._source.span(points)
