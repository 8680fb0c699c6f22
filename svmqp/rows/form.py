"""The one problem that every model becomes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import (
    Floats,
    Indices,
    Mask,
    Matrix,
    dense,
    dot,
    inner_products,
    is_dense,
    scale_columns,
)
from svmqp.numerics.limits import require_memory
from svmqp.rows.blocks import KernelBlock
from svmqp.rows.design import NARROW, Columns, Design
from svmqp.rows.groups import Groups, find_groups
from svmqp.rows.separable import Separable

WHOLE_QP_ADVICE = "solve(problem) with its default working set never forms it"


class Point(NamedTuple):
    """A multiplier for each row, which also fixes the kernel functions, and the unknowns ``x``."""

    alpha: Floats
    x: Floats


@dataclass(frozen=True, eq=False)
class RowForm:
    """Minimise ``½ Σ λₖ‖fₖ‖² + ½ xᵀ diag(penalty) x + costᵀx + Σ ℓᵢ(rᵢ) + offset``.

    The residuals are ``r = target − Σ AₖFₖ − design @ x``, with ``Fₖ`` the values of the
    nonlinear function ``fₖ``, and ``ℓᵢ(r)`` is the largest ``α r − ½ curvatureᵢ α²`` for α
    between ``lowerᵢ`` and ``upperᵢ``. In ``x`` the penalised unknowns (linear weights) come
    first, then the unpenalised ones (intercepts, ρ, ε), whose columns are called ``B``. Each of
    those is an equality of the dual, and a row is "free" while α is strictly inside its bounds.

    ``constant`` is added to the objective too, but accuracy is never relative to it.
    """

    target: Floats
    lower: Floats
    upper: Floats
    curvature: Floats
    design: Design
    penalty: Floats
    cost: Floats
    kernels: tuple[KernelBlock, ...] = ()
    offset: float = 0.0
    constant: float = 0.0

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.target)

    @cached_property
    def penalised(self) -> int:
        """The number of penalised unknowns."""
        return int(np.count_nonzero(self.penalty))

    @property
    def equalities(self) -> int:
        """The number of unpenalised unknowns, and so of equality constraints in the dual."""
        return len(self.penalty) - self.penalised

    @cached_property
    def _sides(self) -> tuple[Design, Design]:
        return self.design.split(self.penalised)

    @property
    def penalised_design(self) -> Design:
        """The columns of the penalised unknowns."""
        return self._sides[0]

    @property
    def equality_columns(self) -> Matrix:
        """``B``."""
        return self._sides[1].matrix

    @cached_property
    def equality_sizes(self) -> Matrix:
        """``|B|ᵀ``."""
        return abs(self.equality_columns).T

    @cached_property
    def groups(self) -> Groups:
        """How the rows divide among the dual's equalities."""
        columns = self.equality_columns
        is_crowded = self.equalities > NARROW and columns.size > self.size and self.hard is None
        if is_crowded and not is_dense(columns) and self.separable is not None:
            # Under an L1 norm nearly every column shares its rows, and no method needs the others.
            return Groups(
                np.zeros(self.size, np.intp), np.zeros(self.size), np.arange(self.equalities)
            )
        return find_groups(columns)

    @cached_property
    def separable(self) -> Separable | None:
        """The rows that penalise or constrain single unknowns, if any has a kink at zero."""
        return Separable.of(self)

    @cached_property
    def curved(self) -> bool:
        """Whether any loss has a quadratic part."""
        return bool(self.curvature.any())

    @cached_property
    def hard(self) -> Mask | None:
        """Which rows are constraints; None if no row is."""
        hard = (self.upper == np.inf) & (self.curvature == 0)
        return hard if hard.any() else None

    def origin(self) -> Point:
        """The point where everything is zero."""
        return Point(np.zeros(self.size), np.zeros(len(self.penalty)))

    def kernel_values(self, alpha: Floats) -> Floats:
        """``Σ AₖFₖ`` for the functions that ``alpha`` stands for."""
        values = self.kernels[0].times(alpha) if self.kernels else np.zeros(self.size)
        for block in self.kernels[1:]:
            values += block.times(alpha)
        return values

    def kernel_terms(self, alpha: Floats) -> float:
        """How large the terms are that cancel in ``αᵀQα``, which sets its rounding error."""
        return sum(abs(block.term_size(alpha)) for block in self.kernels)

    def kernel_work(self, alpha: Floats) -> int:
        """How many kernel values ``kernel_values(alpha)`` goes through."""
        return sum(block.work(alpha) for block in self.kernels)

    def weights_for(self, alpha: Floats) -> Floats:
        """The penalised unknowns that ``alpha`` stands for."""
        count = self.penalised
        sums = self.penalised_design.transposed_times(alpha) - self.cost[:count]
        return sums / self.penalty[:count]

    def best_multipliers(self, residual: Floats) -> Floats:
        """A slope of each loss at its residual; the least one for a constraint."""
        if self.curved:
            with np.errstate(divide="ignore", invalid="ignore"):
                wanted = np.where(residual == 0, 0.0, residual / self.curvature)
            slopes = np.minimum(np.maximum(wanted, self.lower), self.upper)
        else:
            slopes = np.where(residual > 0, self.upper, self.lower)
        if self.hard is not None:
            np.copyto(slopes, self.least_slopes(), where=self.hard)
        return slopes

    def least_slopes(self) -> Floats:
        """Each row's lower bound, or 0 where it has none."""
        return np.where(self.lower > -np.inf, self.lower, 0.0)

    def row_value(self, alpha: Floats, residual: Floats) -> float:
        """``Σ αᵢrᵢ − ½ dᵢαᵢ²``, which is the total loss at the best multipliers."""
        return dot(alpha, residual - 0.5 * self.curvature * alpha if self.curved else residual)

    def losses(self, slopes: Floats, residual: Floats) -> Floats:
        """Each row's term of ``row_value``."""
        return slopes * (residual - 0.5 * self.curvature * slopes if self.curved else residual)

    def complementarity(
        self, alpha: Floats, residual: Floats, slopes: Floats | None = None
    ) -> Floats:
        """Each row's share of the duality gap: its loss less what ``alpha`` credits it with.

        A broken constraint counts at the price that its multiplier states. ``slopes`` are the
        best multipliers, if they are known.
        """
        slopes = self.best_multipliers(residual) if slopes is None else slopes
        if self.curved:
            residual = residual - 0.5 * self.curvature * (slopes + alpha)
        shares = slopes - alpha
        shares *= residual
        return np.abs(shares, out=shares)

    def violations(self, residual: Floats) -> Floats:
        """By how much each constraint row is broken."""
        lower, residual = self.lower[self.hard], residual[self.hard]
        return np.where(lower > -np.inf, np.maximum(residual, 0.0), np.abs(residual))

    def take(self, rows: Indices) -> "RowForm":
        """The sub-problem with the multipliers of all other rows held at zero."""
        return RowForm(
            self.target[rows],
            self.lower[rows],
            self.upper[rows],
            self.curvature[rows],
            self.design.take(rows),
            self.penalty,
            self.cost,
            tuple(block.take(rows) for block in self.kernels),
            self.offset,
        )

    def around(self, point: Point, residual: Floats | None = None) -> "RowForm":
        """The same problem in the step from ``point``, whose residual may be passed if known.

        Its target is the dual's gradient at the point, and its offset the Lagrangian there.
        """
        alpha, x = point
        linear_values = self.design.times(x)
        if residual is None:
            residual = self.target - linear_values - self.kernel_values(alpha)
        value = dot(x, self.cost + 0.5 * self.penalty * x) + self.row_value(alpha, residual)
        if self.kernels:
            value += 0.5 * dot(alpha, self.target - linear_values - residual)
        return self.changed(
            target=residual - self.curvature * alpha if self.curved else residual,
            lower=self.lower - alpha,
            upper=self.upper - alpha,
            cost=self.cost + self.penalty * x - self.design.transposed_times(alpha),
            offset=self.offset + value,
        )

    def with_rows_scaled(self, factors: Floats) -> "RowForm":
        """The same problem with residuals multiplied, and so multipliers divided, by ``factors``.

        A negative factor leaves a row's two bounds in the wrong order.
        """
        return RowForm(
            self.target * factors,
            self.lower / factors,
            self.upper / factors,
            self.curvature * factors**2 if self.curved else self.curvature,
            self.design.scaled(factors),
            self.penalty,
            self.cost,
            tuple(replace(block, rows=block.rows.scaled(factors)) for block in self.kernels),
            self.offset,
        )

    def changed(self, **fields: Floats | float | tuple[KernelBlock, ...]) -> "RowForm":
        """A copy with the same design and kinds of row, which keeps what is known of those."""
        copy = object.__new__(RowForm)
        copy.__dict__.update(self.__dict__, **fields)
        if fields.keys() & {"target", "lower", "upper"}:
            copy.__dict__.pop("separable", None)
        return copy

    def dual_hessian(self) -> Floats:
        """``Σ AₖKₖAₖᵀ/λₖ`` over the nonlinear and the linear functions, as a new array."""
        require_memory(
            8 * self.size**2 * (1 + len(self.kernels) + bool(self.penalised)),
            f"the dense {self.size:,} × {self.size:,} matrix of the dual QP",
            WHOLE_QP_ADVICE,
        )
        terms = [block.gram() for block in self.kernels]
        if self.penalised:
            scale = self.penalty[: self.penalised] ** -0.5
            features = scale_columns(self.penalised_design.matrix, scale)
            if not is_dense(features) and features.shape[1] < 20 * features.size / self.size:
                features = dense(features)
            terms.append(inner_products(features, features))
        for term in terms[1:]:
            terms[0] += term
        return terms[0] if terms else np.zeros((self.size, self.size))

    def with_explicit_features(self) -> "RowForm":
        """The same problem with each kernel replaced by a factor of it, placed first in ``x``."""
        if not self.kernels:
            return self
        points = max(len(block.points) for block in self.kernels)
        require_memory(
            32 * points * max(points, self.size),
            f"factoring the kernel on {points:,} points",
            WHOLE_QP_ADVICE,
        )
        factors = [block.factor() for block in self.kernels]
        weights = [
            np.full(z.shape[1], b.weight) for z, b in zip(factors, self.kernels, strict=True)
        ]
        return replace(
            self,
            design=Design([*map(Columns, factors), *self.design.groups], self.size),
            penalty=np.concatenate([*weights, self.penalty]),
            cost=np.concatenate([*map(np.zeros_like, weights), self.cost]),
            kernels=(),
        )
