"""Kernel rows as explicit features ``A Z``, where ``Z Zᵀ = K``, with the product left unformed."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.kernels.cholesky import PartialCholesky
from svmqp.numerics.arrays import (
    Floats,
    Indices,
    Matrix,
    compacted,
    dense,
    inner_products,
    is_dense,
    scale_rows,
)
from svmqp.numerics.factors import cholesky_solver
from svmqp.numerics.limits import COMPILE_FROM, require_memory
from svmqp.rows.blocks import KernelBlock
from svmqp.rows.design import Columns, Design, Group

_NEGLIGIBLE = 0.3
"""A column that adds less than this share of its penalty hardly changes a Newton step."""


class Features(NamedTuple):
    """One function's columns, ``rows @ factor``. ``rows`` is CSR, in the factor's order."""

    rows: Matrix
    factor: PartialCholesky


def features_of(blocks: Sequence[KernelBlock], tolerances: Sequence[Floats]) -> list[Features]:
    """Each block's features, to a tolerance at each point. Those of one sample share a factor."""
    samples = [(id(block.matrix), block.points.tobytes()) for block in blocks]
    factors: dict[tuple[int, bytes], PartialCholesky] = {}
    for sample, block in zip(samples, blocks, strict=True):
        if sample not in factors:
            own = [each for key, each in zip(samples, tolerances, strict=True) if key == sample]
            factors[sample] = PartialCholesky(block.matrix, block.points, np.min(own, axis=0))
    features = []
    for sample, block in zip(samples, blocks, strict=True):
        rows, factor = block.rows.sparse(), factors[sample]
        entries = rows.data.copy(), factor.order.argsort()[rows.indices], rows.indptr
        features.append(Features(sp.csr_array(entries, shape=rows.shape), factor))
    return features


class FeatureDesign(Design):
    """The features of some functions, and then the columns of ``rest``.

    Its products cost what the sparse rows and the factors do. It is formed only if ``groups`` is
    asked for, as it is for the few rows that a backend sees.
    """

    is_dense = True

    def __init__(self, features: Sequence[Features], rest: Design) -> None:
        self._features, self._rest, self.height = features, rest, rest.height
        ends = np.cumsum([0, *(each.factor.rank for each in features)]).tolist()
        self._columns = [slice(start, stop) for start, stop in pairwise(ends)]
        self._first_of_rest: int = ends[-1]
        self.width = self._first_of_rest + rest.width
        self.stored = self.height * self._first_of_rest + rest.stored

    @cached_property
    def groups(self) -> tuple[Group, ...]:  # type: ignore[override]
        return (Columns(self.rows()),)

    @property
    def is_large(self) -> bool:
        return any(len(each.factor.order) > COMPILE_FROM for each in self._features)

    def rows(self, rows: Indices | None = None) -> Floats:
        height = self.height if rows is None else len(rows)
        require_memory(16 * height * self.width, f"the kernel features of {height:,} rows")
        parts = [factor.combined(A if rows is None else A[rows]) for A, factor in self._features]
        return np.hstack([*parts, dense(self._rest.rows(rows))])

    def take(self, rows: Indices) -> "FeatureDesign":
        features = [Features(A[rows], factor) for A, factor in self._features]
        return FeatureDesign(features, self._rest.take(rows))

    def split(self, column: int) -> tuple[Design, Design]:
        if column < self._first_of_rest:
            return super().split(column)
        before, after = self._rest.split(column - self._first_of_rest)
        return FeatureDesign(self._features, before), after

    def times(self, x: Floats) -> Floats:
        product = self._rest.times(x[self._first_of_rest :])
        for (A, factor), columns in zip(self._features, self._columns, strict=True):
            product += A @ factor.times(x[columns])
        return product

    def transposed_times(self, alpha: Floats) -> Floats:
        parts = [factor.transposed_times(alpha @ A) for A, factor in self._features]
        return np.concatenate([*parts, self._rest.transposed_times(alpha)])

    def row_squares(self) -> Floats:
        """An upper bound where rows combine points, as for the kernels themselves."""
        parts = (np.square(abs(A) @ factor.lengths) for A, factor in self._features)
        return sum(parts, self._rest.row_squares())

    @cached_property
    def row_counts(self) -> Indices:
        parts = (factor.rank * (np.diff(A.indptr) > 0) for A, factor in self._features)
        return sum(parts, self._rest.row_counts)

    def gram(self, weights: Floats, rows: Indices | None = None) -> Floats:
        if rows is not None:
            return self.take(rows).gram(weights)
        gram, last = np.zeros((self.width, self.width)), slice(self._first_of_rest, None)
        for at, ((A, factor), across) in enumerate(zip(self._features, self._columns, strict=True)):
            weighted = compacted(scale_rows(A, weights))
            factor.symmetric_congruence(_inner(compacted(A), weighted), gram[across, across])
            later = zip(self._features[at + 1 :], self._columns[at + 1 :], strict=True)
            for (other, left), down in later:
                left.congruence(_inner(compacted(other), weighted), factor, gram[down, across])
            if self._rest.width:
                gram[last, across] = factor.combined(_inner(self._rest.matrix, weighted))
        if self._rest.width and self.height:
            gram[last, last] = self._rest.gram(weights)
        return gram

    def newton_step(self, weights: Floats, diagonal: Floats, gradient: Floats) -> Floats:
        """Nearly ``−(gram(weights) + diag(diagonal))⁻¹ gradient``.

        A factor's last columns are so short that the diagonal alone stands for them.
        """
        features, kept = [], []
        for (A, factor), columns in zip(self._features, self._columns, strict=True):
            curvature = (weights @ A.power(2)).max(initial=0.0) or 1.0
            factor = factor.leading(_NEGLIGIBLE * diagonal[columns].min(initial=np.inf) / curvature)
            features.append(Features(A, factor))
            kept.append(columns.start + np.arange(factor.rank))
        at = np.concatenate([*kept, np.arange(self._first_of_rest, self.width)])
        hessian = FeatureDesign(features, self._rest).gram(weights)
        step = np.divide(-gradient, diagonal, np.zeros(self.width), where=diagonal > 0)
        step[at] = cholesky_solver(hessian, diagonal[at])(-gradient[at])
        return step


def _inner(left: Matrix, right: Matrix) -> Matrix:
    """``left.T @ right``, as CSR if both are sparse."""
    if is_dense(left) or is_dense(right):
        return inner_products(left.T, right.T)
    return sp.csr_array(left.T @ right)
