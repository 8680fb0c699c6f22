"""What each route should cost, and every tuned constant of the solving layer.

A heading names the command whose results set the constants below it. Times are in seconds on
two cores; only their ratios matter, so a plan is the same on every machine.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from svmqp.rows.design import NARROW
from svmqp.solving.shape import Shape

# What a backend is asked for: python -m benchmarks.agreement, python -m benchmarks.stress

NEAR = 1e-2
"""The error within which an answer is the backend's own, so that it may be polished."""
TIGHTENINGS = (1.0, 1e-2, 1e-4, 1e-4)
"""What each attempt multiplies the first tolerance by."""
TIGHTEST_TOLERANCE = 1e-14
ROUGH_TOLERANCES = (1e-3, 1e-5, 1e-6)
"""What a first-order method is asked for before that. The first is of use only with polishing."""
ALWAYS_POLISHED = 600
"""Up to this many rows, the digits beyond ``tol`` take about a millisecond."""
SNAPPED_TOL = 0.1
"""The share of ``tol`` that exact bounds may cost."""
EXPECTED_MULTIPLIER = 30.0
"""In multipliers that one row would need alone: between separable data's and noisy data's."""
FAR_BOUND, NEARER_BOUND = 1e6, 1e4
"""A bound this many expected multipliers away is first replaced by one that many away."""
FEW_HEAVY_ROWS = 0.05
"""If a smaller share of the rows reaches a nearer bound, the scale is right for the rest."""
FAR_TARGET, NEARER_TARGET = 1e3, 30.0
"""The same for targets, in typical residuals."""
FAR_BELOW_SLOPE = 0.1
"""After a failure, multipliers that were expected below this share of C are expected at C."""
INFORMATIVE_ERROR = 0.5
"""An answer with less error shows how large the multipliers are."""
FLAT_KERNEL = 1e-4
"""A retry centres a kernel that varies by less than this share of its size."""
RETRIES_BEFORE_ZOOM = 2
ZOOM, CLOSEST_ZOOM = 0.1, 1e-8
"""A step of less than this many units is magnified to that size, by at most one over the second."""
DOMINANT = 1e2
"""An objective this many times the gap's size hides the rest from a solver's own measures."""

# Kernel decomposition: python -m benchmarks kernel scaling

LARGEST_WORKING_SET = 5000
"""The most rows in a kernel sub-problem, whose dense matrix then takes 200 MB."""
LEAST_ROUNDS = 3
"""A working set brings at most one in this many of the rows."""
KEPT_ROWS = 3
"""How many rows a working set keeps from before, in multiples of those that it brings."""
CANDIDATES = 6
"""New rows are spread over this many times as many violators, since the very worst are alike."""
CONSTRAINT_SHARE = 0.1
"""Of the new rows, those that are set aside for broken constraints."""
SHRINK_EVERY, SHRINK_BELOW, SHRINK_FLOOR = 2, 0.8, 4
"""Rounds between shrinkings; the share of rows that makes one worth a copy; sets that remain."""
STEP_LEAVES, SINGLE_NOISE = 0.2, 0.3
"""The share of the gradient that a step is expected to leave; the share of that for float32."""
FAR_FROM_DONE, ENTERING_SHARE, MOST_ENTERING = 0.1, 1 / 3, 4
"""Above this gap, a set may bring this share of the violators, up to so many times its usual."""
LOOK_AHEAD_EVERY = 4
"""Rounds between checks that float64 can still prove the answer."""
HOPELESS_GAP = 1e-6
"""Rounds go on, whatever ``tol`` is, while rounding would still allow this gap."""
STEP_SHARE, PART_TOL, ESTIMATE_TOL = 1e-2, 0.25, 0.7
"""A step leaves this share of the gap; these shares of ``tol`` end a part and a descent."""
IDLE_ROUNDS, IDLE_PASSES = 6, 4
"""The gap must halve within this many rounds plus this many passes over the rows."""
STALLED = 0.9
"""A certificate that keeps this share of the last one's error shows no progress."""
MOST_FAILURES = 2
"""How often the largest working sets may fail to help."""
THOROUGH_ROWS = 11
"""The most rows of a set that is solved to the end, in new rows."""
FREED_SHARE = 0.7
"""The share of the violators that such a set must leave room for, as they become free."""
THOROUGH_MARGIN = 1 / 3
"""Such a set brings up to this many rows on a bound for each free one."""
BRIEF_STEP, SMALL_MULTIPLIER, SURE_MARGIN = 0.7, 10.0, 0.2
"""Signs of a well-conditioned kernel: iterations a row, free multipliers in units, a ν gap."""
LONG_STEP = 5.0
"""The iterations a row that show a nearly singular one."""
IMBALANCE_RESPONSE = 3.0
"""The curvature that a penalised equality adds to a row, in multiples of its own."""
SLOW_IMBALANCE, LONE_IMBALANCE = 0.25, 100.0
"""An imbalance is slow if a round leaves this share, and all that is left if its square is so many
times the gap."""
STIFFENING, STIFFEST = 4.0, 1e3
"""What such a round multiplies the penalties by, and the most that all rounds do."""
PRICED_STRIDE = 7
"""One in this many constraints starts with a share of a penalised equality's price."""
TIMED_WORK = 1e6
"""A product of fewer kernel values is too brief to tell how long a certificate will take."""

# The linear band: python -m benchmarks linear-dense linear-sparse

BAND_ROWS, BAND_ROWS_PER_UNKNOWN = 256, 3
BAND_KEPT_ROWS, BAND_IDLE_ROUNDS, LARGEST_BAND = 8, 2, 80_000
BAND_GROWTH = 4
"""A round brings at most this many rows for each that the band had."""
KINKS_PER_UNKNOWN = 1.5
"""The search may always end at this many: fewer cost more Newton steps than they save."""
SUMMARISED_ROWS_PER_UNKNOWN = 2
"""More rows than this in the quadratic part of their loss are replaced by their QR factor."""
CURVED_BAND = 0.125
"""The share of its new rows that a band takes if no loss has a kink."""
COLD_WIDTH, WARM_WIDTH, NARROWING, NARROWEST = 3.0, 0.1, 0.25, 1e-6
"""The smoothing zone, in typical residuals: at first, its factor each time, and at last."""
THINNING, LEAST_SAMPLE, SAMPLE_ROWS_PER_UNKNOWN = 8, 500, 25
"""Wide zones are solved on samples, each this many times smaller, down to these sizes."""
SAMPLE_BAND_PER_UNKNOWN, SAMPLE_BAND_SHARE = 15, 0.1
"""A sample is left when its zone has only this many rows."""
STUCK_KINKS, STUCK_BAND = 0.8, 3
"""If narrowing keeps this share of the rows, as with repeats, the band may be this much wider."""
UNBOUNDED_SPAN = 100.0
"""The range of slopes that a constraint is smoothed over, in typical multipliers."""
CONSTRAINT_SPAN = 800.0
"""Or the constraints share this multiple of the ranges of the losses that they move, if more."""
NEWTON_STEPS, LONGEST_STEP, SHORT_STEP, FULL_STEP = 40, 1e3, 0.3, 0.8
LEAST_DAMPING, MOST_DAMPING, DAMPING_FACTOR = 1e-5, 0.1, 10.0
SETTLED_ZONE, SETTLED_RESIDUAL = 0.1, 1e-7
"""Newton steps end when residuals move by this share of the zone or, if curved, of their unit."""
REST_FROM, REST_DISTANCE, REST_SHARE, REST_SHARE_LARGE, LARGE_DESIGN = 2000, 4.0, 0.4, 0.15, 1e7
"""Rows this many steps from their zone rest, if the share that is left is worth a copy."""
WAKINGS, FEW_WOKEN = 3, 5
"""How often resting rows are checked at the end, and how many may be left to the band."""

# The band's passes over blocks: python -m benchmarks scale

SCREENED_FACTOR, LEAST_SCREENED = 1.0, 5000
"""The sample and the band each have this multiple of (rows × unknowns)^⅔ rows, or at least so many.

The sample's margin is then off by about the band's width (Portnoy and Koenker, 1997).
"""
SCREENED_BYTES, ROW_OVERHEAD, KEPT_SCREENINGS = 1e8, 64, 2
"""The most that one pass copies; what a row takes beside its data; how many such copies stay."""
BLOCK_ROWS = 1 << 15
"""In memory, a block's vectors stay in cache, and its data nearly."""
TYPICAL_ROWS = 1000
"""How many rows of a streamed problem set its units."""
SAMPLE_TOL = 1e-5
"""The sample only locates the margin."""
OWN_ERRORS = 4.0
"""An error within this multiple of the reduced problem's is not the screening's fault."""
MOST_CUTS = 10
"""Rows are grouped by their side at this many of the latest models."""
TIED_RESIDUAL = 1e-9
"""Residuals that differ by this share of a typical one may be equal."""
WIDEST_SUMMARY = 2000
"""Each block sends a dense matrix of this side, 32 MB, for the quadratic part of its losses."""
SCREENING_IDLE_ROUNDS, ROUNDS_IN_MEMORY = 2, 3
"""Rounds before the band doubles; and before rows that are in memory are all searched at once."""
PILOT_THINNING, ESCAPED_SHARE, TIED_REACH = 8, 0.03, 0.02
"""A pilot is this many times smaller than the sample. It fails if this share of the rows that
change side are outside the band, or if the band has this share of the width that is usual."""
UNLIKE_SHARE = 0.1
"""Rows that no mean can stand for may take this share of the band."""

# Row and column generation: python -m benchmarks generation

FIRST_COLUMNS, COLUMNS_PER_ENTRY = 100, 2.5
"""A round's least new unknowns; and more for each entry of a column, as dense ones are alike."""
GENERATION_IDLE_ROUNDS = 4
GENERATION_STEP = 0.03
"""A round leaves this share of the gap, or of the share that its working set lacked."""
NEARLY_COMPLETE = 0.1
"""A working set that lacked less than this share is solved to the end."""
GUIDE_WIDTHS, GUIDE_TOL = (1.0, 0.2), 3e-2
"""The smoothing zones of the guiding solves, in typical residuals, and their tolerance."""
NEW_PER_NONZERO = 2
"""The most unknowns that join a working set for each that is nonzero."""
NEAR_PER_VIOLATOR, NEW_PER_GROUP = 2, 2
"""What joins a working set for each violator, and the least that a group has room for."""

# A time limit too short for any bound: tests/core/test_limits.py

PROBED_COLUMNS, LEAST_PROBED_SUPPORT = 128, 1024
BRIEF_PRODUCT = 0.25
"""Seconds. A product this brief is done whatever the limit."""
SAMPLE_TIME = 0.4
"""The share of the time that a sample's model may take to be evaluated on all rows."""

# Estimates: python -m benchmarks regret

LEAST_SECONDS_IN_PARTS = 5e-3
"""No other strategy takes less, so a quicker whole QP is spared the time of estimating them."""
FLOP = 2e-11
"""One operation inside a dense factorisation or matrix product."""
KERNEL_OPERATION = 2e-11
"""One of the multiplications that ``Shape.kernel_cost`` counts."""
ENTRY = 1e-9
"""One stored entry in a pass over a matrix."""
SPARSE_SLOWNESS = 6.0
"""How much slower than LAPACK a general solver is on the dense matrices of an SVM."""
_INTERIOR_STEPS, _STEP_CALLS, _STEP_ROW, _STEP_PASSES = 15, 1.5e-4, 1.5e-7, 8
_ROUND_CALLS, _ROUND_ROW, _ROUNDS_PER_PASS, _PART_ROWS = 1e-3, 1e-7, 1.3, 1.1
_ROWS_PER_POINT, _LOOSE_ROUNDS = 20, 2.5
_MARGIN_STEPS, _MARGIN_CALLS, _MARGIN_PASSES, _BAND_ROUNDS = 25, 4e-5, 6, 1.1
GENERATION_ROUNDS, GUIDED_ROUNDS = 6, 2.5
_GENERATION_CALLS, _PRICING_PASSES, _NONZERO_PER_ROW, _ROWS_PER_GROUP = 3e-3, 15, 0.2, 2

_SCREENING_ROW, _SCREENING_PASSES, _SCREENING_BANDS = 7e-8, 3.5, 4.0

Estimate = Callable[[Shape], float]
"""The seconds that a backend takes on a QP of some shape."""


def interior_point_seconds(shape: Shape, formulation: str, slowness: float = 1.0) -> float:
    """A solver that factors a dense matrix over the rows in the dual, else over the weights.

    Its algebra takes ``slowness`` times as long as LAPACK's.
    """
    rows = shape.rows
    if shape.kernel_cost:  # In the primal, the kernel's factor is a design as wide as it is tall.
        gram = rows**2 * shape.kernel_cost * KERNEL_OPERATION
        flops, entries = (
            rows**3 * (1 / 3 if formulation == "dual" else 4 / 3),
            rows**2 / _STEP_PASSES,
        )
    else:
        gram, entries = 0.0, shape.entries
        side = rows if formulation == "dual" else shape.weights
        flops = side**3 / 3 + entries * min(side, shape.row_entries)
    algebra = _STEP_PASSES * entries * ENTRY + (flops + shape.shared**3 / 3) * FLOP
    return gram + _INTERIOR_STEPS * (_STEP_CALLS + rows * _STEP_ROW + slowness * algebra)


def decomposition_rows(rows: int, preferred: int) -> int:
    """How many new rows a working set brings at first."""
    return min(preferred, max(rows // LEAST_ROUNDS, 2), rows)


def round_seconds(shape: Shape, new_rows: int) -> float:
    """What a round costs beside its QP: choosing it, and updating every row."""
    update = shape.rows * new_rows * shape.kernel_cost * KERNEL_OPERATION / 2
    update += _STEP_PASSES * shape.entries * ENTRY
    return _ROUND_CALLS + shape.rows * _ROUND_ROW + update


def decomposition_seconds(shape: Shape, new_rows: int, backend: Estimate) -> float:
    """Rounds that each solve a small QP, and update every row for the multipliers that moved."""
    rounds = 1 + _ROUNDS_PER_PASS * shape.rows / new_rows
    if shape.kernel_cost:  # Far more rows than points leave the Hessian singular, and steps creep.
        rounds *= 1 + (shape.rows / (_ROWS_PER_POINT * shape.points)) ** 2
    return rounds * (round_seconds(shape, new_rows) + backend(part_shape(shape, new_rows)))


def part_shape(shape: Shape, new_rows: int) -> Shape:
    """That of a working set."""
    if shape.kernel_cost and (shape.shared or shape.equalities > NARROW):  # It gets a box.
        shape = replace(shape, equalities=0, shared=0)
    # It must have more rows than equalities, and ends with about one free row a weight.
    rows = new_rows + shape.shared + (not shape.kernel_cost) * shape.weights
    return shape.with_rows(int(_PART_ROWS * rows))


def band_rows(shape: Shape, preferred: int) -> int:
    """How many rows the band starts with."""
    rows = max(min(preferred, BAND_ROWS), BAND_ROWS_PER_UNKNOWN * shape.unknowns)
    return decomposition_rows(shape.rows, rows)


def most_screened_rows(row_bytes: float) -> int:
    """How many rows there is room to copy in one pass."""
    return math.ceil(SCREENED_BYTES / (row_bytes + ROW_OVERHEAD))


def screened_rows(rows: float, unknowns: int, row_bytes: float) -> int:
    """How many rows the sample of streamed data has, and how many a pass keeps."""
    return min(_wanted_rows(rows, unknowns), most_screened_rows(row_bytes))


def _wanted_rows(rows: float, unknowns: int) -> int:
    return max(math.ceil(SCREENED_FACTOR * (rows * unknowns) ** (2 / 3)), LEAST_SCREENED)


def screening(shape: Shape, new_rows: int, backend: Estimate) -> tuple[int, float]:
    """The rows that passes would keep, and the seconds for those passes and two small bands."""
    kept = _wanted_rows(shape.rows, shape.unknowns)
    if shape.rows <= 2 * kept or shape.equalities > NARROW or shape.unknowns > WIDEST_SUMMARY:
        return kept, math.inf
    passes = shape.rows * _SCREENING_ROW + _SCREENING_PASSES * shape.entries * ENTRY
    return kept, passes + _SCREENING_BANDS * band_seconds(shape.with_rows(kept), new_rows, backend)


def band_seconds(shape: Shape, new_rows: int, backend: Estimate) -> float:
    """Newton steps in the unknowns on ever fewer rows, then the QP of a band."""
    if shape.kernel_cost or shape.rows <= 2 * shape.unknowns:
        return math.inf
    flops = (
        _MARGIN_STEPS * shape.unknowns**3 / 3 + _MARGIN_PASSES * shape.entries * shape.row_entries
    )
    passes = shape.rows * _STEP_ROW + _MARGIN_PASSES * shape.entries * ENTRY
    search = _MARGIN_STEPS * _MARGIN_CALLS + flops * FLOP + passes
    # An L1 norm alone holds rare features so loosely that the first bands miss their rows.
    rounds = _BAND_ROUNDS + _LOOSE_ROUNDS * min(shape.kinked, shape.equalities) / shape.unknowns
    return search + rounds * (_ROUND_CALLS + backend(shape.with_rows(int(_PART_ROWS * new_rows))))


# Factored kernels: python -m benchmarks recipes --only 'Laplacian|LS-SVM|ranking'

_PROBE_SHARE, _PROBED_POINTS = 0.02, (1000, 2000)
"""The share of a solve's time that measuring a kernel's rank may take; the samples worth trying."""
_SQUARED_ROW, _SQUARED_SET, _SQUARED_OPERATION, _STIFF = 2e-8, 2000, 6e-11, 50.0
_MOST_COMBINED = 3.0
"""Rows over more values than this are no slower to converge."""
_FACTOR_CALLS, _FACTORED_STEPS, _FACTORED_ROW = 3e-3, 50, 5e-7


def probed_points(seconds: float) -> int:
    """How many points a kernel's rank is measured on, in a solve of about this length; or 0."""
    affordable = int((_PROBE_SHARE * seconds / FLOP) ** (1 / 3))
    return min(affordable, _PROBED_POINTS[1]) if affordable >= _PROBED_POINTS[0] else 0


def squared_rows_seconds(count: int, stiffness: float, values: float, column_cost: float) -> float:
    """Squared rows are all free, so each is visited again and again, the more the heavier it is.

    ``stiffness`` is a row's diagonal entry of the kernels' Hessian, over its curvature. A row
    combines so many ``values``, each of whose kernel columns takes ``column_cost`` multiplications.
    """
    visits = (1 + stiffness / _STIFF) ** 0.5 * min(values, _MOST_COMBINED)
    in_set = _SQUARED_ROW * min(count, _SQUARED_SET)
    return float(visits * count * (in_set + _SQUARED_OPERATION * column_cost))


def cholesky_seconds(points: int, rank: int, kernel_cost: float) -> float:
    """A partial Cholesky factor of a kernel matrix. Its product with itself takes as long."""
    flops = rank**2 * max(points - 2 * rank / 3, rank / 3)
    return _FACTOR_CALLS + flops * FLOP + points * rank * (kernel_cost * KERNEL_OPERATION + ENTRY)


def elimination_seconds(points: int, width: int, others: int, kernel_cost: float) -> float:
    """The kernel's factor, the squared rows' Hessian and its factor, and the new kernel."""
    flops = width**3 / 3 + others * width * (width + others)
    return 2 * cholesky_seconds(points, width, kernel_cost) + flops * FLOP


def factored_band_rows(shape: Shape) -> int:
    """How many rows a band starts with. Far fewer rows lie on a kink than a kernel has features."""
    return decomposition_rows(shape.rows, max(BAND_ROWS, shape.unknowns // 2))


def factored_band_seconds(shape: Shape, new_rows: int, backend: Estimate) -> float:
    """As ``band_seconds``, where a Hessian is a product over the points and not over the rows."""
    step = cholesky_seconds(shape.points, shape.unknowns, 0.0) + shape.unknowns**3 / 3 * FLOP
    search = _FACTORED_STEPS * step + shape.rows * _FACTORED_ROW
    return search + _BAND_ROUNDS * (_ROUND_CALLS + backend(shape.with_rows(2 * new_rows)))


def generation_rows(shape: Shape) -> int:
    """The least number of unknowns or rows that a round of generation adds."""
    if shape.kinked or not shape.groups:
        return FIRST_COLUMNS + int(COLUMNS_PER_ENTRY * shape.entries / shape.unknowns)
    return BAND_ROWS_PER_UNKNOWN * min(shape.unknowns - shape.groups, shape.groups)


def generation_round_seconds(shape: Shape, backend: Estimate) -> float:
    """Solving a restricted problem, and pricing the rest in a few passes."""
    part, others = shape, shape.rows - shape.penalty_rows
    if shape.kinked:  # At most one unknown for each row is nonzero, and usually far fewer.
        kept = min(shape.kinked, FIRST_COLUMNS + int(_NONZERO_PER_ROW * others))
        dropped, share = shape.kinked - kept, kept / shape.kinked
        weights = max(shape.weights - dropped, 0)
        equalities = shape.unknowns - dropped - weights
        penalty_rows = int(share * shape.penalty_rows)
        part = replace(
            part,
            rows=others + penalty_rows,
            weights=weights,
            equalities=equalities,
            shared=min(shape.shared, equalities),
            row_entries=shape.entries * share / (others + penalty_rows),
            kinked=kept,
            penalty_rows=penalty_rows,
        )
    if shape.groups:
        part = part.with_rows(part.rows - shape.grouped_rows + _ROWS_PER_GROUP * shape.groups)
    pricing = _GENERATION_CALLS + shape.rows * _STEP_ROW + _PRICING_PASSES * shape.entries * ENTRY
    return pricing + backend(part)
