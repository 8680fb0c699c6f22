"""What a batch is, and what solving it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from svmqp.errors import SvmqpError
from svmqp.kernels.definitions import Kernel
from svmqp.kernels.matrices import GramCache, KernelMatrix
from svmqp.modelling.leaves import Points
from svmqp.modelling.problem import Problem
from svmqp.numerics.arrays import Floats, Indices
from svmqp.solving.solution import Solution

Family = Callable[..., Problem]
"""``family(X, y, kernel=, sample_weight=)``, or the same without ``y``."""

Member = tuple[int, int]
"""Within a subset, the number of a variant and that of a family."""


class Subset(NamedTuple):
    """Some rows of the data, and the variants of a problem on them, such as folds.

    Attributes:
        y: A line of targets for each variant, −1 and +1 for classes; None if there are no targets.
        weights: A line for each variant. A weight of zero holds that row out.
        starts: For each of the first variants, an earlier solution to start from.
    """

    rows: Indices
    y: Any
    weights: Floats
    starts: Sequence[Solution] = ()


@dataclass(eq=False)
class Batch:
    """One problem, a member, for each variant of each subset under each family.

    Attributes:
        families: Each starts from the solution of the one before, so list them by growing C.
        sizes: The number of rows of each subset.
        variants: The number of variants of each subset.
        subset: Builds a subset from its number, so that few are in memory at a time.
        from_first: Whether the other variants start from the first, as folds do from all rows.
        with_values: Whether the decision values of each subset's rows are wanted.
        gram: The kernel's values among all the points, if they are stored.
    """

    points: Points
    kernel: Kernel
    families: Sequence[Family]
    sizes: Indices
    variants: int
    subset: Callable[[int], Subset]
    from_first: bool = False
    with_values: bool = False
    gram: Floats | None = None

    @classmethod
    def of(
        cls, points: Points, kernel: Kernel, families: Sequence[Family], subset: Subset
    ) -> "Batch":
        """A batch of one subset."""
        sizes = np.array([len(subset.rows)])
        return cls(points, kernel, families, sizes, len(subset.weights), lambda _: subset)

    @cached_property
    def matrix(self) -> KernelMatrix:
        """The kernel matrix of all the points, which computes its values when asked."""
        return KernelMatrix(self.kernel, self.points.matrix)

    @cached_property
    def shared_matrix(self) -> KernelMatrix:
        """The same for the ordinary solves of many subsets, remembering values that are dear."""
        return GramCache().matrix(self.matrix)

    def kernel_rows(self, rows: Indices) -> Floats:
        """The kernel between some points (down) and all of them."""
        if self.gram is not None:
            return self.gram[rows]
        return self.matrix.between(rows, np.arange(len(self.points)))


@dataclass(eq=False)
class Fits:
    """The models of one subset. Every array is indexed first by variant, and then by family.

    Attributes:
        coefficients: Each row's multiplier times its sign.
        values: The decision value of each row, if the batch asks for them.
        separate: The outcome of each member that had an ordinary solve.
        stacked: Makes the report of any other member, which has no predictor.
    """

    coefficients: Floats
    intercepts: Floats
    values: Floats
    separate: dict[Member, Solution | SvmqpError] = field(default_factory=dict)
    stacked: Callable[[Member], Solution] | None = None

    @classmethod
    def empty(cls, batch: Batch, subset: Subset) -> "Fits":
        """Room for the models of a subset."""
        shape = batch.variants, len(batch.families), len(subset.rows)
        return cls(np.zeros(shape), np.zeros(shape[:2]), np.zeros(shape))

    def outcome(self, variant: int, family: int = 0) -> Solution | SvmqpError:
        """A member's solution, or the error that says why it has none."""
        if self.stacked is None or (variant, family) in self.separate:
            return self.separate[variant, family]
        return self.stacked((variant, family))

    def errors(self) -> list[Member]:
        """The members that have no solution."""
        return [at for at, outcome in self.separate.items() if isinstance(outcome, SvmqpError)]


def without_data(solution: Solution, *, as_start: bool) -> Solution:
    """A solution's report and, if it is to be a warm start, its point; but none of its problem."""
    if solution.predictor is None and solution.unknowns is None:
        return solution
    unknowns = None
    if as_start and solution.unknowns is not None:
        unknowns = replace(solution.unknowns, functions={}, variables={}, multipliers={})
    return replace(solution, predictor=None, unknowns=unknowns)
