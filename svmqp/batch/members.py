"""What a batch is, and what solving it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from svmqp.errors import SvmqpError
from svmqp.kernels.definitions import Kernel
from svmqp.kernels.matrices import KernelMatrix
from svmqp.modelling.leaves import Points
from svmqp.modelling.problem import Problem
from svmqp.numerics.arrays import Floats, Indices
from svmqp.solving.solution import Solution

Family = Callable[..., Problem]
"""``family(X, y, kernel=, sample_weight=)``, or the same without ``y``."""


class Subset(NamedTuple):
    """Some rows of the data, and the variants of a problem on them, such as folds.

    Attributes:
        y: A line of targets for each variant, −1 and +1 for classes; None if there are no targets.
        weights: A line for each variant. A weight of zero holds that row out.
        parents: For each variant, an earlier one whose solution is a good start, or −1.
        starts: For each of the first variants, an earlier solution to start from.
        gram: The kernel matrix of the rows, if it shares values with other subsets.
    """

    rows: Indices
    y: Any
    weights: Floats
    parents: Indices
    starts: Sequence[Solution] = ()
    gram: KernelMatrix | None = None


@dataclass(frozen=True, eq=False)
class Batch:
    """One problem, a member, for each variant of each subset under each family.

    Attributes:
        families: Each starts from the solution of the one before, so list them by growing C.
        sizes: The number of rows of each subset.
        variants: The number of variants of each subset.
        subset: Builds a subset from its number, so that few are in memory at a time.
    """

    points: Points
    kernel: Kernel
    families: Sequence[Family]
    sizes: Indices
    variants: int
    subset: Callable[[int], Subset]


@dataclass(eq=False)
class Fits:
    """The models of one subset. Every array is indexed first by variant, and then by family.

    Attributes:
        coefficients: Each row's multiplier times its sign.
        values: The decision value of each row that is held out; for a parent, of every row.
        solved: The outcome of each member.
    """

    coefficients: Floats
    intercepts: Floats
    values: Floats
    solved: dict[tuple[int, int], Solution | SvmqpError]

    @classmethod
    def empty(cls, batch: Batch, subset: Subset) -> "Fits":
        """Room for the models of a subset."""
        shape = batch.variants, len(batch.families), len(subset.rows)
        return cls(np.zeros(shape), np.zeros(shape[:2]), np.zeros(shape), {})

    def outcome(self, variant: int, family: int = 0) -> Solution | SvmqpError:
        """A member's solution, or the error that says why it has none."""
        return self.solved[variant, family]

    def errors(self) -> list[tuple[int, int]]:
        """The members that have no solution."""
        return [at for at, outcome in self.solved.items() if isinstance(outcome, SvmqpError)]


def without_data(solution: Solution, *, as_start: bool) -> Solution:
    """A solution's report and, if it is to be a warm start, its point; but none of its problem."""
    unknowns = None
    if as_start and solution.unknowns is not None:
        unknowns = replace(solution.unknowns, functions={}, variables={}, multipliers={})
    return replace(solution, predictor=None, unknowns=unknowns)
