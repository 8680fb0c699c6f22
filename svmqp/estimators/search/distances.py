"""Squared distances, computed once for the RBF kernels of a grid."""

import threading

import numpy as np

from svmqp.kernels.definitions import RBF, Kernel, Linear
from svmqp.kernels.matrices import KernelMatrix
from svmqp.numerics.arrays import EPSILON, Floats, Matrix, row_squares
from svmqp.numerics.points import centred
from svmqp.numerics.threads import run_in_slices

_WIDE = 150  # With fewer entries a row, computing a distance again is as quick as reading it.
_LEAST_EXPONENT = -300.0  # Keeps slow subnormal numbers out of later products.
_ACCURACY = 1e-12  # Of a kernel value, after ‖x − z‖² is expanded.
_SLICE_ROWS = 32


class SharedDistances:
    """The Gram matrices of one data set. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._distances: Floats | None = None
        self._largest_square = 0.0

    def gram(self, kernel: Kernel, points: Matrix) -> Floats | None:
        """All the kernel's values; None where computing them anew is as quick, or more exact."""
        is_wide = points.size >= _WIDE * points.shape[0]
        if type(kernel) is not RBF or not isinstance(gamma := kernel.gamma, float) or not is_wide:
            return None
        with self._lock:
            if self._distances is None:
                self._distances = self._compute(centred(points, kernel.centre(points)))
        if EPSILON * gamma * self._largest_square > _ACCURACY:
            return None
        distances, values = self._distances, np.empty(self._distances.shape)

        def fill(start: int, stop: int) -> None:
            part = np.multiply(distances[start:stop], -gamma, out=values[start:stop])
            np.exp(np.clip(part, _LEAST_EXPONENT, 0.0, out=part), out=part)

        run_in_slices(fill, len(values), _SLICE_ROWS)
        return values

    def _compute(self, points: Matrix) -> Floats:
        squares = row_squares(points)
        self._largest_square = float(squares.max())
        distances = KernelMatrix(Linear(), points).block(np.arange(len(squares)))
        for line, square in zip(distances, squares, strict=True):
            line[:] = (square + squares) - 2 * line
        return distances
