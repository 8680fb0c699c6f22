"""A kernel as an elementwise function of measures, and points made ready for one."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError
from svmqp.kernels.measures import Distance, FeatureSum, Measure, Rows
from svmqp.numerics.arrays import EPSILON, Floats, Indices, Matrix, scale_columns
from svmqp.numerics.points import centred, used_features

_ACCURACY = 2e4 * EPSILON  # The relative error in a value at which distances are not expanded.


class Argument(NamedTuple):
    """A measure over all or some of the columns, optionally with a weight for each."""

    measure: Measure
    columns: tuple[int, ...] | None = None
    weights: tuple[float, ...] | None = None


class Formula(NamedTuple):
    """``function(*values of the arguments)``, which may overwrite them."""

    arguments: tuple[Argument, ...]
    function: Callable[..., Any]

    def combined(self, other: "Formula", operation: Callable[[Any, Any], Any]) -> "Formula":
        """The sum or product with another formula. An argument of both is computed once."""
        arguments = tuple(dict.fromkeys(self.arguments + other.arguments))

        def function(*values: Any) -> Any:
            value_of = dict(zip(arguments, values, strict=True))
            own = (+value_of[a] if a in other.arguments else value_of[a] for a in self.arguments)
            first = self.function(*own)
            return operation(first, other.function(*(value_of[a] for a in other.arguments)))

        return Formula(arguments, function)

    def on(self, columns: tuple[int, ...]) -> "Formula":
        """The formula over some columns of wider data."""
        arguments = []
        for argument in self.arguments:
            own = (
                columns if argument.columns is None else tuple(columns[c] for c in argument.columns)
            )
            arguments.append(argument._replace(columns=own))
        return self._replace(arguments=tuple(arguments))


class _Reader:
    """Selects, centres and weights points for one argument, as suits the first that it is given."""

    def __init__(self, argument: Argument, points: Matrix) -> None:
        self._measure, self._columns, self._factors = argument.measure, argument.columns, None
        points = self._selected(points)
        self._centre, self._used = self._measure.centre(points), None
        if isinstance(self._measure, FeatureSum):
            self._used = used_features(points)
            if argument.weights is not None:
                self._factors = np.power(argument.weights, 1 / self._measure.degree)

    def read(self, points: Matrix) -> Rows:
        self._measure.check(points := self._selected(points))
        points = centred(points, self._centre)
        if self._factors is not None:
            points = scale_columns(points, self._factors)
        if self._used is not None and isinstance(self._measure, FeatureSum):
            points = _narrowed(sp.csr_array(points), self._used, self._measure.degree)
        return Rows(points, self._measure.sizes(points))

    def _selected(self, points: Matrix) -> Matrix:
        return points if self._columns is None else select_columns(points, self._columns)


def select_columns(points: Matrix, columns: Sequence[int]) -> Matrix:
    """A copy of some columns, stored as checked data is."""
    if max(columns) >= points.shape[1]:
        raise InputError(f"the kernel uses column {max(columns)}, but X has {points.shape[1]}")
    if not sp.issparse(points):
        return points.take(columns, axis=1)
    selected = points[:, list(columns)]
    selected.sort_indices()
    return selected


def _narrowed(points: Matrix, used: Indices, degree: int) -> Matrix:
    """The ``used`` columns, and one that is as large as all the others together."""
    at = used.searchsorted(points.indices).clip(max=len(used) - 1)
    is_used, count = used[at] == points.indices, points.shape[0]
    narrow = sp.csr_array((points.data * is_used, at, points.indptr.copy()), (count, len(used)))
    narrow.eliminate_zeros()
    rows = np.arange(count).repeat(np.diff(points.indptr))
    rest = np.bincount(rows[~is_used], np.abs(points.data[~is_used]) ** degree, count)
    return sp.hstack([narrow, sp.csr_array(rest[:, None] ** (1 / degree))], format="csr")


class Prepared:
    """Points as each argument of a formula reads them, from the origin that ``like`` has.

    Attributes:
        sides: The rows for each argument.
    """

    def __init__(self, formula: Formula, points: Matrix, like: "Prepared | None" = None) -> None:
        self.formula, self.size = formula, int(points.shape[0])
        self._readers: list[_Reader]
        self._readers = like._readers if like else [_Reader(a, points) for a in formula.arguments]
        self.sides = [reader.read(points) for reader in self._readers]

    def alike(self, points: Matrix) -> "Prepared":
        """Other points, made ready to meet these."""
        return Prepared(self.formula, points, self)

    def diagonal(self) -> Floats:
        """``k(x, x)`` for each point."""
        pairs = zip(self.formula.arguments, self.sides, strict=True)
        with np.errstate(over="ignore"):
            return self._evaluate([argument.measure.diagonal(side) for argument, side in pairs])

    def values(self, left: Sequence[Rows], right: Sequence[Rows]) -> Floats:
        """The kernel between any rows and some of these points, in NumPy."""
        parts = zip(self.formula.arguments, left, right, self.exact, strict=True)
        return self._evaluate([a.measure.between(x, z, exact=flag) for a, x, z, flag in parts])

    @cached_property
    def exact(self) -> list[bool]:
        """For each argument, whether the rounding of an expanded distance would show in values.

        It is judged at distance zero, where a kernel is steepest, for the largest of these points.
        """
        is_distance = [isinstance(a.measure, Distance) for a in self.formula.arguments]
        if not any(is_distance):
            return is_distance
        reach = np.array([[side.sizes.max(initial=0.0)] for side in self.sides])
        errors = np.eye(len(reach), len(reach) + 1) * (2 * EPSILON * reach)
        trials = np.where(np.array(is_distance)[:, None], errors, reach + 1.0)
        with np.errstate(all="ignore"):
            *moved, still = self._evaluate(list(trials)).tolist()
        return [not abs(value - still) <= _ACCURACY * abs(still) for value in moved]

    def _evaluate(self, arguments: Sequence[Floats]) -> Floats:
        values = np.asarray(self.formula.function(*arguments), dtype=np.float64)
        if values.shape != arguments[0].shape:
            raise InputError(
                f"a kernel's profile must keep the shape {arguments[0].shape} of its argument, "
                f"but gives {values.shape}"
            )
        return values
