"""What each native method should cost, and the constants that tune it.

A heading names the command whose results set the constants below it.
"""

from enum import StrEnum

import numpy as np

from svmqp.backend import NARROW, DualStack, Shape, interior_point_seconds


class Method(StrEnum):
    """The values of the ``method`` option."""

    SMO = "smo"
    COORDINATE_DESCENT = "coordinate descent"
    PROXIMAL_NEWTON = "proximal newton"
    WEIGHT_DESCENT = "weight descent"
    GROUP_DESCENT = "group descent"
    INTERIOR_POINT = "interior point"


# SMO: python -m benchmarks kernel

SMO_BURST = 32
"""Steps within one equality before the next has its turn."""
SMO_OVERRELAXATION = 1.4
"""It saves about a quarter of the steps."""
SMO_FIRST_GOAL, SMO_LEAST_GOAL = 3.0, 1e-2
"""In tol: the KKT violation at which the gap is first looked at, and a working set's least."""
SMO_WARM_GOAL, SMO_BOLDEST_GOAL = 1e-2, 1e-3
"""As shares of the last violation: the first goal after a warm start, and the least after that."""
SMO_PROGRESS, SMO_CROWDED_PROGRESS, SMO_CROWDED = 0.1, 0.3, 0.7
"""A working set is left at this share of its violation; or that, with so large a share free."""
SMO_LEAST_STEPS = 0.2
"""But not before so many steps a row, since a few rows can make up the worst violation."""
SMO_RUN, SMO_LEAST_RUN = 0.15, 150
"""Steps between extrapolations and looks at the clock: for each row, and at least."""
SMO_FIRST_FORECAST = 1 / 16
"""The share of the affordable steps from which the rate of progress is measured."""
SMO_PLAIN_STEPS = 1.0
"""Steps a row before the first extrapolation. Well-conditioned duals are solved by then."""
SMO_MEMORY, SMO_RIDGE, SMO_LONGEST_STEP = 2, 1e-8, 100.0
"""The runs that an extrapolation spans; its share of their curvature; its most of any one."""
SMO_MAGNIFICATION = 1e7
"""The runs are forgotten before a step could magnify their rounding errors this much."""

# Stacks: python -m benchmarks selection

STACK_ROWS, STACK_FREE_ROWS = 384, 1.3
"""A working set has up to this many rows, or this many for each free one."""
STACK_NEAR = 0.05
"""It takes rows that are within this share of the worst violation of moving."""
STACK_PROGRESS, STACK_SETTLED = 0.1, 0.02
"""It is left at this share of the violation; at its square, if so few rows enter a free one."""
STACK_RESOLUTION = 0.01
"""The largest KKT violation at the end, as a share of the spread of the decision values."""
STACK_TINY = 96
"""With so few rows, no smaller working set would repay the choice of it."""
STACK_CROWDED = 0.4
"""With this share of the rows in a working set, gathering it costs more than it saves."""
STACK_SCALED_SHARE = 0.4
"""With this share of the support on a bound, a start follows the bound."""
STEP_CALL, STEP_ROW = 5e-8, 4e-10
"""The seconds of one step: a fixed part, and a part for each row."""
STACK_NEWTON_STEPS, STACK_LINE_STEPS, STACK_LINE_TOL = 60, 20, 1e-9
"""Newton steps for a member and for each line search, and the relative error of a step's length."""
STACK_PASSES = 200
"""Coordinate passes for a member, after which an ordinary solve has more methods to try."""
STACK_PASS_TOL = 0.5
"""The share of ``tol`` for a gap that is summed during a pass, and so is only an estimate."""
STACK_LEAST_STEP = 1e-12
"""A Newton step this small beside the weights is rounding error."""

# Coordinate descent: python -m benchmarks linear-sparse

INTERCEPT_PENALTY = 50.0
"""An intercept's proximal term makes it this many times weaker than a row's features together."""
IMBALANCE_PRICE = 0.1
UNSHRINK_GOAL, UNSHRINK_GAIN, UNSHRINK_PASSES = 0.7, 1e-2, 4
"""All rows are looked at again near the goal, after such a gain in the gap, or so much work."""
EXTRAPOLATE_FROM = 0.25
"""The active entries for each weight from which a line search repays its pass over the weights."""
LEAST_SWEEP, MOST_PASSES = 0.05, 5000
"""In passes: what the shortest sweep costs, and the most that are made."""

# Descent in the weights and over groups: python -m benchmarks generation

LEAST_NEW_WEIGHTS = 100
NEWTON_FORCING, MOST_MODEL_SWEEPS = 0.1, 200
"""A step's model is solved to this share of the violation, or for this many sweeps."""
PARTIAL_NEWTON_STEPS, PARTIAL_MODEL_SWEEPS = 15, 15
"""All the effort for a QP on which progress is enough."""
ANDERSON_SWEEPS, ANDERSON_RIDGE = 5, 1e-12
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING, DAMPING_FACTOR = 1e-2, 1e-10, 1.0, 4.0
"""The share of a weight's curvature over all rows that is added to the model's."""
SUFFICIENT_FALL = 0.06
"""Armijo's condition of 1%, for the six slopes that Simpson's rule adds up."""
BARE_GRADIENT = 0.1
"""What the gradient of a weight without an L1 norm is relative to, in lengths of its column."""
MOMENTUM_EVERY, MOMENTUM_DELAY = 3, 3
"""Sweeps between extrapolations, and how many of those it takes to reach a momentum of a half."""
GROUP_UNSHRINK_GAIN, GROUP_UNSHRINK_PASSES, LEAST_GROUP_SWEEP = 0.1, 4, 0.01
"""As for coordinate descent. Far fewer rows of a group stay active."""

# Proximal Newton and interior points: python -m benchmarks.stress

PROXIMAL_STEPS = 100
COLD_PROXIMAL, WARM_PROXIMAL, LEAST_PROXIMAL, LEAST_DIAGONAL = 0.25, 0.025, 1e-9, 1e-3
"""The proximal weight: its factors at first, and its least share of the Hessian's diagonal."""
STALLED_TOL = 1e-4
"""The share of ``tol`` at which steps that no longer gain count as solved."""
FALLBACK_TOL = 1e-4
"""The share of ``tol`` for interior points after a stall. On a nearly singular dual, it takes so
many digits to tell which multipliers are on a bound."""
INTERIOR_STEPS, INTERIOR_PROGRESS = 200, 0.9
INTERIOR_TOL, INTERIOR_STEP_TOL = 0.05, 0.002
"""Shares of ``tol``. Two more steps cost less than a wrong guess at the active set."""
IDLE_STEPS, IDLE_STEPS_NEAR, INTERIOR_NEAR = 25, 3, 1e-7
"""Steps without progress that count as a stall; fewer once the error is near rounding."""

# Estimates, in seconds: python -m benchmarks regret

_LARGEST_FACTOR = 8000
_KERNEL_OPERATION = 3e-11
_SMO_CALLS, _SMO_ENTRY, _SMO_CACHED_ROWS = 3e-4, 6e-10, 1500
_SMO_ROWS_PER_POINT = 5
_LEAST_PASSES, _PASSES_PER_CONDITION, _SQUARE_PASSES = 12, 40, 100
_PASS_CALLS, _PASS_ROW, _SPARSE_ENTRY, _DENSE_ENTRY = 4e-5, 2.5e-8, 1e-9, 7e-10
_GROUP_NEWTON_ENTRY, _FILLED_PASSES = 1.5e-8, 400
_GROUP_PASSES, _WEIGHT_PASSES, _WEIGHT_CALLS = 30, 40, 3e-3
_PROXIMAL_CALLS, _PROXIMAL_ENTRY, _PROXIMAL_CUBE = 1.5e-3, 1e-8, 3e-11
_NEWTON_CUBE = 7e-11  # Ten factorisations.


def dual_methods(shape: Shape) -> dict[Method, float]:
    """The seconds of each method, other than interior points, that can solve such a dual."""
    if shape.is_grouped and shape.may_compile and shape.weights:
        return {Method.GROUP_DESCENT: _GROUP_PASSES * _pass_seconds(shape)}
    if shape.equalities > NARROW:
        return {}
    rows, estimates = shape.rows, {}
    gram = rows**2 * (shape.kernel_cost + shape.row_entries) * _KERNEL_OPERATION
    if shape.kernel_cost or shape.weights >= rows:
        steps = _PROXIMAL_CALLS + rows**2 * _PROXIMAL_ENTRY + rows**3 * _PROXIMAL_CUBE
        estimates[Method.PROXIMAL_NEWTON] = gram + steps
    if shape.may_compile and shape.kernel_cost and not shape.shared:
        steps = rows**2 * _SMO_ENTRY * (1 + rows / _SMO_CACHED_ROWS)
        steps *= 1 + (rows / (_SMO_ROWS_PER_POINT * shape.points)) ** 2  # The Hessian is singular.
        estimates[Method.SMO] = _SMO_CALLS + gram + steps
    if shape.may_compile and not shape.kernel_cost and shape.weights:
        # With fewer rows than weights the dual is well conditioned, however large C is.
        by_shape = _SQUARE_PASSES * max(1.0, rows / shape.weights) ** 2
        passes = min(_LEAST_PASSES + _PASSES_PER_CONDITION * shape.condition**0.5, by_shape)
        # The rows of an L1 norm undo most of each step in the others.
        passes *= rows / max(rows - shape.penalty_rows, 1)
        estimates[Method.COORDINATE_DESCENT] = passes * _pass_seconds(shape)
    return estimates


def primal_methods(shape: Shape) -> dict[Method, float]:
    """The same for the primal."""
    if not (shape.is_smooth and shape.may_compile):
        return {}
    # Features that share most of their rows are correlated, and coordinate steps then gain little.
    fill = shape.entries / (max(shape.rows - shape.penalty_rows, 1) * shape.unknowns)
    passes = _WEIGHT_PASSES + _FILLED_PASSES * fill
    return {Method.WEIGHT_DESCENT: _WEIGHT_CALLS + passes * _pass_seconds(shape)}


def _pass_seconds(shape: Shape) -> float:
    entry = _DENSE_ENTRY if shape.is_dense else _SPARSE_ENTRY
    return _PASS_CALLS + _PASS_ROW * shape.rows + entry * shape.entries


def suits_newton(stack: DualStack) -> bool:
    """Whether a stack of features should take Newton steps in the weights, and not coordinates."""
    features = stack.matrices[0]
    if isinstance(features, np.ndarray) or stack.target.shape[1] > features.shape[0]:
        return True
    newton = _NEWTON_CUBE * features.shape[1] ** 3
    return bool(stack.curvature[0].any() and newton < _SQUARE_PASSES * _SPARSE_ENTRY * features.nnz)


def can_factor(shape: Shape) -> bool:
    """Whether interior points can take over from a method that has stalled."""
    side = min(shape.rows - shape.penalty_rows, shape.unknowns - shape.groups)
    return bool(shape.kernel_cost) or side <= _LARGEST_FACTOR


def affordable_passes(shape: Shape) -> float:
    """How many coordinate passes take as long as interior points."""
    if not can_factor(shape):
        return MOST_PASSES
    newton = min(interior_point_seconds(shape, name) for name in ("dual", "slack"))
    if shape.is_grouped:  # Its rows are formed as sparse ones, whose products are far slower.
        newton += _GROUP_NEWTON_ENTRY * shape.entries * shape.row_entries
    return newton / _pass_seconds(shape)


def affordable_smo_steps(rows: int) -> int:
    """How many SMO steps take as long as a Newton method."""
    return rows * max(100, rows // 10)
