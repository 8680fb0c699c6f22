"""Solve all the members of some subsets as one stack of duals, and certify each."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.batch import costs
from svmqp.batch.duals import DualFamily, Rows
from svmqp.batch.members import Batch, Fits, Member, Subset
from svmqp.batch.separate import points_of
from svmqp.batch.stacks import call_backend, new_stack, stacked_solution
from svmqp.formulations.stack import DualStack, Grams, StackLimits
from svmqp.numerics.arrays import Floats, Indices, Matrix, is_dense, typical
from svmqp.proof.certificate import Certificate
from svmqp.proof.stack import StackProof, StackUnits, certify_stack
from svmqp.solving.options import Options
from svmqp.solving.runner import Timings
from svmqp.solving.solution import Solution


class JointSolver:
    """Solves subsets of about one size together. Arrays go by subset, variant, family and row."""

    def __init__(
        self,
        batch: Batch,
        families: Sequence[DualFamily],
        subsets: Sequence[Subset],
        options: Options,
        *,
        as_features: bool,
    ) -> None:
        self._began = time.perf_counter()
        self._batch, self._families, self._subsets = batch, families, subsets
        self._options, self._kind, self._as_features = options, families[0], as_features
        self._shape = len(subsets), batch.variants, len(families)
        self._side = costs.padded(max(len(subset.rows) for subset in subsets))
        self._sources: list[Any] = []
        self._stack, self._units = self._formulate()

    def solve(self, limits: StackLimits) -> list[tuple[Fits, list[Member]]]:
        """For each subset, its fits and the members that were not proved."""
        stack, tol, began = self._stack, self._options.tol, time.perf_counter()
        self._run_backend(limits)
        proof = certify_stack(stack, self._units)
        # A backend measures its gap against the whole objective, which a few rows may dominate.
        if (dominated := (proof.gap > tol) & (proof.dominance > 1)).any():
            stack.tol[:] = np.where(dominated, stack.tol / proof.dominance, np.inf)
            stack.parent[:] = -1
            self._run_backend(limits)
            proof = certify_stack(stack, self._units)
        ended, count = time.perf_counter(), len(stack.alpha)
        build, solve = (began - self._began) / count, (ended - began) / count
        return self._recover(proof, Timings(build, 0.0, solve, build + solve))

    def _formulate(self) -> tuple[DualStack, StackUnits]:
        y, weights = np.zeros((2, *self._shape[:2], self._side))
        residual, shift = np.zeros((2, *self._shape))
        residual[:] = not self._kind.has_margin
        for at, subset in enumerate(self._subsets):
            real = at, slice(None), slice(len(subset.rows))
            weights[real], y[real] = subset.weights, 0.0 if subset.y is None else subset.y
            if subset.y is None:
                residual[at] = 0.0
            elif self._kind.is_regression:  # An intercept takes up any constant in the targets.
                targets = subset.y[0, subset.weights.any(axis=0)]
                centre = np.median(targets) if self._kind.intercept == "free" else 0.0
                y[real] -= centre
                residual[at], shift[at] = typical(np.abs(targets - centre)), centre
        duals = [family.rows(y, weights) for family in self._families]
        matrices = self._features() if self._as_features else self._grams()
        first = duals[0]
        stack = new_stack(matrices, residual.size, first.target.shape[-1], first.totals.shape[-1])
        for name in Rows._fields:
            lines = getattr(stack, name)
            for at, dual in enumerate(duals):
                lines.reshape(*self._shape, lines.shape[1])[:, :, at] = getattr(dual, name)
        stack.parent[:], stack.tol[:] = self._parents(), costs.BACKEND_TOL * self._options.tol
        self._set_starts(stack)
        slope = _median_weight(weights) * [float(family.C) for family in self._families]
        return stack, StackUnits(residual.ravel(), slope.ravel(), shift.ravel())

    def _grams(self) -> Grams:
        from svmqp.kernels.compiled.stack_loops import gather_blocks

        batch, count, side = self._batch, len(self._subsets), self._side
        matrices, points = np.empty((count, side, side)), np.empty((count, side), np.intp)
        for subset, own in zip(self._subsets, points, strict=True):
            own[:] = subset.rows[0]  # The padding has no weight, so any point will do.
            own[: len(subset.rows)] = subset.rows
        if batch.gram is not None:
            gather_blocks(batch.gram, points.astype(np.uint32), matrices)
        elif sources := self._row_sources(points):
            slots = np.full((count, side + 1), -1)
            slots[:, side] = 0
            diagonals = batch.matrix.diagonal[points]
            return Grams(matrices.reshape(count, -1), slots, np.array(sources), diagonals)
        else:
            for own, matrix in zip(points, matrices, strict=True):
                batch.matrix.block(own, out=matrix)
        if self._kind.intercept == "penalized":  # It is the weight of a constant feature.
            matrices += 1.0
        return Grams.stored(matrices)

    def _row_sources(self, points: Indices) -> list[Any]:
        """What computes single rows of each Gram matrix; nothing if whole ones are better."""
        if self._kind.intercept != "penalized" and costs.single_rows_pay(self._batch):
            ones = np.ones(self._side)
            sources = [self._batch.matrix.row_source(own, ones) for own in points]
            # They own the memory that their tables point to, and so must outlive the stack.
            self._sources = [] if any(source is None for source in sources) else sources
        return self._sources

    def _features(self) -> list[Matrix]:
        has_constant = self._kind.intercept == "penalized"
        matrices = (points_of(self._batch, subset).matrix for subset in self._subsets)
        return [_padded_features(matrix, self._side, has_constant) for matrix in matrices]

    def _parents(self) -> np.ndarray:
        numbers = np.arange(np.prod(self._shape)).reshape(self._shape)
        parents = numbers - 1
        parents[:, :, 0] = -1
        if self._batch.from_first:
            parents[:, 1:] = numbers[:, :1]
        return parents.ravel()

    def _set_starts(self, stack: DualStack) -> None:
        for at, subset in enumerate(self._subsets):
            for variant, start in enumerate(subset.starts):
                if len(start.alpha) != len(subset.rows):
                    continue
                member = np.ravel_multi_index((at, variant, 0), self._shape)
                coefficients = start.alpha * self._signs(subset, variant)
                if self._kind.has_margin and coefficients.any():
                    coefficients *= np.abs(stack.totals[member]).sum() / np.abs(coefficients).sum()
                # In regression each side's bounds keep only the coefficients of its own sign.
                stack.alpha[member].reshape(-1, self._side)[:, : len(coefficients)] = coefficients

    def _signs(self, subset: Subset, variant: int) -> Floats | float:
        """What turns ``Solution.alpha`` into coefficients, and back."""
        return 1.0 if self._kind.is_regression or subset.y is None else subset.y[variant]

    def _run_backend(self, limits: StackLimits) -> None:
        subsets, _, families = self._shape
        members, backend = len(self._stack.tol), self._options.backend
        if subsets > 1 or self._sources:  # Then the other cores have stacks of their own.
            call_backend(backend, self._stack, [range(members)], limits)
            return
        runs = [range(start, start + families) for start in range(0, members, families)]
        alone = int(self._batch.from_first)
        call_backend(backend, self._stack, runs[:alone], limits)
        call_backend(backend, self._stack, runs[alone:], limits)

    def _recover(self, proof: StackProof, timings: Timings) -> list[tuple[Fits, list[Member]]]:
        coefficients, values, levels = proof.coefficients, proof.values, self._stack.levels
        intercepts = self._units.shift + levels.sum(axis=1) / max(levels.shape[1], 1)
        values += intercepts[:, None]
        if self._kind.intercept == "penalized":
            intercepts = coefficients.sum(axis=1)
        is_proved = proof.gap <= self._options.tol
        if self._kind.has_margin:
            margins = 0.5 * (levels[:, 0] - levels[:, 1])
            is_proved &= margins > 0
            factors = 1 / np.where(is_proved, margins, np.inf)
            coefficients, values = coefficients * factors[:, None], values * factors[:, None]
            intercepts *= factors
        coefficients, values = (each.reshape(*self._shape, -1) for each in (coefficients, values))
        intercepts = intercepts.reshape(self._shape)
        fields = proof.objective, proof.bound, proof.gap, self._stack.steps
        objectives, bounds, gaps, steps = (field.tolist() for field in fields)
        _, variants, families = self._shape

        def report(at: int, member: Member) -> Solution:
            subset, (variant, family) = self._subsets[at], member
            k = (at * variants + variant) * families + family
            signs = self._signs(subset, variant)
            alpha = coefficients[at, variant, family, : len(subset.rows)] * signs
            certificate = Certificate(objectives[k], bounds[k], gaps[k], 0.0)
            return stacked_solution(self._options.backend, certificate, steps[k], timings, alpha)

        results: list[tuple[Fits, list[Member]]] = []
        for at, subset in enumerate(self._subsets):
            real = at, ..., slice(len(subset.rows))
            fits = Fits(coefficients[real], intercepts[at], values[real], {}, partial(report, at))
            results.append((fits, []))
        for at, variant, family in np.argwhere(~is_proved.reshape(self._shape)).tolist():
            results[at][1].append((variant, family))
        return results


def _padded_features(matrix: Matrix, side: int, has_constant: bool) -> Matrix:
    """A copy with empty rows up to ``side``, and perhaps a column of ones."""
    rows, width = matrix.shape
    if is_dense(matrix):
        features = np.zeros((side, width + has_constant))
        features[:rows, :width], features[:rows, width:] = matrix, 1.0
        return features
    entries, columns, starts = matrix.data, matrix.indices, matrix.indptr
    if has_constant:
        entries, columns = (
            np.insert(entries, starts[1:], 1.0),
            np.insert(columns, starts[1:], width),
        )
        starts = starts + np.arange(rows + 1, dtype=starts.dtype)
    starts = np.append(starts, starts[-1].repeat(side - rows))
    return sp.csr_array((entries, columns, starts), shape=(side, width + has_constant))


def _median_weight(weights: Floats) -> Floats:
    """The median of the positive weights along the last axis, which is kept."""
    positive = np.count_nonzero(weights, axis=-1, keepdims=True)
    return np.take_along_axis(np.sort(weights, axis=-1), -1 - positive // 2, axis=-1)
