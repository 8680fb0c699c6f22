"""Kernel values between two sets of points, in tiles of bounded size.

Training and prediction share this. Large jobs on built-in kernels run in compiled loops; the
choice depends on the data alone, so that results repeat.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from svmqp.kernels.definitions import RBF, SAFE_EXPONENT, Kernel, Polynomial
from svmqp.numerics.arrays import (
    Floats,
    Indices,
    Matrix,
    dense,
    inner_products,
    is_dense,
    row_squares,
    sample,
    take_rows,
    times,
)
from svmqp.numerics.limits import COMPILE_FROM
from svmqp.numerics.points import only_features, used_features

if TYPE_CHECKING:
    from svmqp.kernels.compiled.tiles import TiledLoops

_TILE_ROWS, _TILE_COLUMNS = 512, 1024
_WIDEST_PANEL = 1 << 17


class KernelProducts:
    """The matrix ``k(left[i], right[j])``, computed a part at a time."""

    def __init__(self, kernel: Kernel, left: Matrix, right: Matrix) -> None:
        self.kernel, self.left, self.right = kernel, left, right
        if kernel.trusted and (used := used_features(left, right)) is not None:
            self.left = only_features(left, used)
            self.right = self.left if right is left else only_features(right, used)

    def block(
        self,
        rows: Indices,
        columns: Indices,
        scale: Floats | None = None,
        out: Floats | None = None,
    ) -> Floats:
        """A dense block; with ``scale``, a square one multiplied by it on both sides."""
        if self._loops is not None:
            direct = out is not None and out.flags.c_contiguous
            values = out if out is not None and direct else np.empty((len(rows), len(columns)))
            self._loops.block(rows, columns, scale, values)
            if out is not None and not direct:
                out[:] = values
            return values if out is None else out
        out = np.empty((len(rows), len(columns))) if out is None else out
        right = take_rows(self.right, columns)
        for top in range(0, len(rows), _TILE_COLUMNS):
            down = slice(top, top + _TILE_COLUMNS)
            out[down] = self.kernel.values(take_rows(self.left, rows[down]), right)
        return scaled_both_sides(out, scale)

    def times(self, rows: Indices, columns: Indices, coefficients: Floats) -> Floats:
        """A block times a vector, or times each column of a matrix."""
        if self._loops is not None and coefficients.ndim == 1:
            return self._loops.times(rows, columns, coefficients)
        product = np.zeros((len(rows), *coefficients.shape[1:]))
        for start in range(0, len(columns), _TILE_COLUMNS):
            across = slice(start, start + _TILE_COLUMNS)
            for top in range(0, len(rows), _TILE_ROWS):
                down = slice(top, top + _TILE_ROWS)
                tile, part = self.block(rows[down], columns[across]), coefficients[across]
                product[down] += (
                    times(tile, part) if part.ndim == 1 else inner_products(tile, part.T)
                )
        return product

    def row_source(self, points: Indices, scale: Floats) -> Any:
        """A way for compiled code to compute single rows of a scaled square block, or None."""
        return None if self._loops is None else self._loops.row_source(points, scale)

    @cached_property
    def cost(self) -> float:
        """Roughly the multiplications that one kernel value takes."""
        if self._loops is None:
            return float(200 + self.left.size / self.left.shape[0])
        return self._loops.cost

    @cached_property
    def _loops(self) -> "TiledLoops | None":
        left, right, kernel = self.left, self.right, self.kernel
        if (
            left.shape[0] * right.shape[0] <= COMPILE_FROM**2
            or not (isinstance(kernel, RBF | Polynomial) and kernel.trusted)
            or (left.shape[1] > _WIDEST_PANEL and not is_dense(left))
        ):
            return None
        squares = (own := row_squares(left)), own if right is left else row_squares(right)
        reach = kernel.gamma * min(squares[0].max(), squares[1].max())
        if subtracting := isinstance(kernel, RBF) and bool(reach > SAFE_EXPONENT):
            if left.shape[0] * left.shape[1] > 20 * left.size:
                return None
            left = dense(left)
        elif is_dense(left) and np.count_nonzero(some := sample(left)) < 0.15 * some.size:
            left = sp.csr_array(left)
        from svmqp.kernels.compiled.tiles import TiledLoops

        return TiledLoops(kernel, left, left if right is self.left else right, squares, subtracting)


def scaled_both_sides(values: Floats, scale: Floats | None) -> Floats:
    """``diag(scale) @ values @ diag(scale)``, in place."""
    if scale is not None:
        values *= scale
        values *= scale[:, None]
    return values
