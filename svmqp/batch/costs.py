"""Which subsets are solved in stacks, and every tuned constant of a batch.

``python -m benchmarks drop-in selection`` set them. Times are in the terms of ``solving/costs.py``.
"""

import sys
from typing import NamedTuple

import numpy as np

from svmqp.batch.duals import DualFamily
from svmqp.batch.members import Batch
from svmqp.formulations.stack import STACK_ALIGNMENT, DualStack, StackLimits
from svmqp.kernels.matrices import CACHE_BYTES
from svmqp.numerics.arrays import is_dense
from svmqp.rows.form import RowForm
from svmqp.solving.costs import FLOP, KERNEL_OPERATION
from svmqp.solving.options import Options

BACKEND_TOL = 0.9
"""The share of ``tol`` that a backend is asked for, which leaves room for rounding."""
STACKS_BYTES = 1 << 30
"""The most memory for all the stacks that are in use at one time."""
STACK_BYTES = 1 << 23
"""Small subsets are stacked up to this size, which a processor's last cache holds."""
LEAST_FILLED = 0.7
"""A subset joins a stack if it fills this share of the side."""
PATH_CHAINS = 2
"""A path is solved as so many chains. It is not the number of cores, so that results repeat."""

_FEATURES_BYTES = 1 << 28  # A stack copies linear data, and an ordinary solve does not.
_THREADED_ROWS, _THREADED_ENTRIES = 4000, 5e6  # A larger ordinary solve fills the cores by itself.
_LINES_PER_MEMBER = 16  # Arrays as long as a member's rows, in the stack and its certificate.
_ENTRIES_PER_CALL, _SPARSE_ENTRIES_PER_CALL = 4e6, 2e5  # A few milliseconds of steps.
_LONGEST_MEMBER = 2.0  # Ctrl-C waits for a member in a stack, but not for an ordinary solve.
# A few tiny members are solved to full precision: seconds each, up to so many rows in all.
_SPARE_SECONDS, _SPARE_ROWS = 4e-4, 192
_SOLVE_CALLS, _BLOCK_CALLS = 3e-3, 7e-5  # The Python around an ordinary solve, and around a block.
_STORE_ENTRY, _GATHER_ENTRY, _STEPS_ENTRY = 1e-9, 4e-10, 1e-7
# An ordinary solve computes few rows of its matrix. A whole one pays up to this side for one
# member, and further where values are so dear that symmetry and large tiles make up for the rest.
_BREAK_EVEN_SIDE, _DEAR_VALUE = 2000, 100
# SMO crawls on a Gram matrix of low rank, unless the classes are nearly separable. It is tried
# with up to this many rows a feature, or for classes this many rows in all.
_ROWS_PER_FEATURE, _SEPARABLE_ROWS = 3, 1200
_FEW_MEMBERS, _USED_ROWS = 6, 0.4  # So many members use about this share of their matrix's rows.
_THREADED_FEATURES = 256  # A narrower Hessian is formed and factored in about a millisecond.
_WIDE_SPARSE = 1000  # From so many features, passes over sparse rows beat factorisations.
_INTERIOR_FLOPS = 30  # Of all the steps of an interior point method, a row and squared feature.


class Route(NamedTuple):
    """How a subset is stacked, the memory that it takes there, and its members' limits."""

    as_features: bool
    bytes: int
    limits: StackLimits


def padded(rows: int) -> int:
    """The side of a stack's matrices."""
    return -(-rows // STACK_ALIGNMENT) * STACK_ALIGNMENT


def members_per_call(stack: DualStack) -> int:
    """How many members a backend is given at a time."""
    if not stack.are_features:
        return max(1, int(_ENTRIES_PER_CALL / stack.values.shape[1] ** 2))
    if is_dense(features := stack.matrices[0]):  # Its members share factorisations.
        return len(stack.tol)
    return max(1, int(_SPARSE_ENTRIES_PER_CALL / max(features.size, 1)))


def stack_route(batch: Batch, family: DualFamily, options: Options, side: int) -> Route | None:
    """How to stack subsets of this side; None if ordinary solves should be faster."""
    members, data = batch.variants * len(batch.families), batch.points.matrix
    entries = data.size / data.shape[0]
    as_features = _suits_features(batch, family, side)
    size = int(8 * side * ((entries if as_features else side) + _LINES_PER_MEMBER * members))
    if size > (_FEATURES_BYTES if as_features else STACKS_BYTES):
        return None
    if not (as_features or _suits_gram(batch, family, side, members)):
        return None
    rank = min(side, data.shape[1]) if batch.kernel.is_linear else None
    return Route(as_features, size, _limits(side, rank, len(batch.sizes) * members, options))


def path_limits(form: RowForm, members: int, options: Options) -> StackLimits | None:
    """The limits of a path's members in a stack; None if ordinary solves should be faster."""
    side = padded(form.size)
    is_tall = not form.kernels and side > _ROWS_PER_FEATURE * form.penalised
    is_least_squares = (form.upper - form.lower == np.inf).all() and (form.lower < 0).all()
    is_large = side**2 > members * _BREAK_EVEN_SIDE**2 or 8 * side**2 > CACHE_BYTES
    if members < PATH_CHAINS or is_tall or is_least_squares or is_large:
        return None
    return _limits(side, None if form.kernels else min(side, form.penalised), members, options)


def _limits(side: int, rank: int | None, members: int, options: Options) -> StackLimits:
    """``rank`` is that of a linear model, whose ordinary solve is not slowed down by a large C."""
    ordinary = _STEPS_ENTRY * side**2 if rank is None else _INTERIOR_FLOPS * FLOP * side * rank**2
    max_iter = int(options.max_iter or sys.maxsize)
    seconds = min(_SOLVE_CALLS + ordinary, _LONGEST_MEMBER)
    return StackLimits(max_iter, seconds, _SPARE_SECONDS * (members * side <= _SPARE_ROWS))


def _suits_features(batch: Batch, family: DualFamily, side: int) -> bool:
    """Whether to keep linear data as it is: for Newton's method if tall, or else if sparse."""
    if not batch.kernel.is_linear or family.intercept == "free":
        return False
    data = batch.points.matrix
    if data.shape[1] < (side if is_dense(data) else min(side, _WIDE_SPARSE)):
        return family.loss == "squared_hinge"
    return not is_dense(data) and not family.is_regression


def _suits_gram(batch: Batch, family: DualFamily, side: int, members: int) -> bool:
    data = batch.points.matrix
    if batch.kernel.is_linear:
        is_tall = side > _ROWS_PER_FEATURE * data.shape[1]
        if is_tall and (family.is_regression or side > _SEPARABLE_ROWS):
            return False
        if not is_dense(data) and family.intercept != "free":  # Coordinate descent is quicker.
            return False
    return side**2 <= members * _BREAK_EVEN_SIDE**2 * max(1, batch.matrix.cost / _DEAR_VALUE)


def _value_seconds(batch: Batch) -> float:
    return batch.matrix.cost * KERNEL_OPERATION


def single_rows_pay(batch: Batch) -> bool:
    """Whether to compute only the rows that are used. One thread must then do a whole subset."""
    members = batch.variants * len(batch.families)
    is_alone = members == 1 or len(batch.sizes) > 1
    return is_alone and members <= _FEW_MEMBERS and batch.matrix.cost <= _DEAR_VALUE


def has_small_products(batch: Batch, route: Route) -> bool:
    """Whether a stack makes many calls to BLAS that are too small to gain from its threads."""
    data = batch.points.matrix
    return route.as_features and is_dense(data) and data.shape[1] < _THREADED_FEATURES


def threads_pay(batch: Batch) -> bool:
    """Whether ordinary solves should run side by side. Dense linear ones have BLAS's threads."""
    data = batch.points.matrix
    if batch.kernel.is_linear:
        return not is_dense(data) and data.size <= _THREADED_ENTRIES
    return bool(batch.sizes.max() <= _THREADED_ROWS)


def whole_matrix_pays(batch: Batch, sides: list[int]) -> bool:
    """Whether to gather the Gram matrices of these sides from that of all the points."""
    whole, parts = len(batch.points) ** 2, sum(side * side for side in sides)
    used = _USED_ROWS if single_rows_pay(batch) else 1.0
    direct = used * parts * _value_seconds(batch) + len(sides) * _BLOCK_CALLS
    gathered = whole * (_value_seconds(batch) + _STORE_ENTRY) + parts * _GATHER_ENTRY
    return 8 * whole <= CACHE_BYTES and gathered < direct
