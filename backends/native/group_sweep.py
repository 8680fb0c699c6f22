"""The compiled pass of block coordinate descent over groups of rows."""

from typing import Any, NamedTuple

import numpy as np

from svmqp.backend import Floats, Indices
from svmqp.backend.compiled import inlined, summing

NO_MOMENTUM = -1.0
_WHOLE_STEP = 0.6  # Any share above a half still gains, and a whole step leaves exact zeros.


class Groups(NamedTuple):
    """Group g's rows begin at ``starts[g]``. The first ``sizes[g]`` have not been set aside.

    Its multipliers add up to ``prices[g]``, and a step is the gradient over ``curvatures[g]``.
    """

    members: Indices
    starts: Indices
    sizes: Indices
    prices: Floats
    curvatures: Floats


class Rows(NamedTuple):
    """A row's terms begin at ``starts[row]``. Each is a factor of one sample's score."""

    target: Floats
    alpha: Floats
    earlier: Floats
    starts: Indices
    factors: Floats
    samples: Any
    outputs: Any
    most_terms: int


class Functions(NamedTuple):
    """Flat data with its rows' lengths, and the weights ``w`` of all the outputs.

    ``inverse`` is one over their penalty. Sparse data has each feature's weights side by side.
    """

    entries: Floats
    features: Any
    starts: Indices
    lengths: Floats
    outputs: int
    inverse: float
    w: Floats


class Intercepts(NamedTuple):
    """Their columns as flat rows, one over each one's penalty, and their values."""

    entries: Floats
    columns: Any
    starts: Indices
    inverses: Floats
    values: Floats


@summing
def sweep(
    groups: Any, rows: Any, functions: Any, intercepts: Any, active: Any, momentum: float
) -> tuple[int, float, float]:
    """One step in each active group. Rows below all those with a multiplier are set aside.

    With a ``momentum`` that is not negative, the step instead repeats that share of the move since
    the last such pass. Returns how many groups stay active, the sum of the groups' gaps, and
    the least that the dual has gained.
    """
    members, starts, sizes, prices, curvatures = groups
    target, alpha, earlier, term_starts, factors, samples, outputs, longest = rows
    entries, features, sample_starts, lengths, count, inverse, w = functions
    beside, beside_columns, beside_starts, inverses, others = intercepts
    values, trial = np.empty(sizes.max()), np.empty(sizes.max())
    # Each output's last score, and the sample that it is of.
    scores, scored = np.empty(count), np.full(count, -1)
    # A step adds multiples of samples to outputs. ``latest`` finds an output's last such piece.
    most = len(values) * longest
    pieces, moves, latest = np.empty(most, np.intp), np.empty(most), np.full(count, -1)
    reach, shifts = np.zeros(count), np.zeros(len(others))

    def score(sample: Any, output: Any) -> float:
        first, last = np.uintp(sample_starts[sample]), np.uintp(sample_starts[sample + 1])
        total, offset = 0.0, np.uintp(output) * (last - first)
        if len(features):
            for k in range(first, last):
                total += entries[k] * w[np.uintp(np.uint32(features[k]) * count + output)]
        else:
            for k in range(last - first):
                total += entries[first + k] * w[offset + k]
        return total

    def add(sample: Any, output: Any, factor: float) -> None:
        first, last = np.uintp(sample_starts[sample]), np.uintp(sample_starts[sample + 1])
        offset = np.uintp(output) * (last - first)
        if len(features):
            for k in range(first, last):
                w[np.uintp(np.uint32(features[k]) * count + output)] += factor * entries[k]
        else:
            for k in range(last - first):
                w[offset + k] += factor * entries[first + k]

    def residual(row: Any) -> float:
        value: float = target[row]
        for k in range(np.uintp(term_starts[row]), np.uintp(term_starts[row + 1])):
            if scored[outputs[k]] != samples[k]:
                scored[outputs[k]], scores[outputs[k]] = samples[k], score(samples[k], outputs[k])
            value -= factors[k] * scores[outputs[k]]
        if len(others):
            for m in range(beside_starts[row], beside_starts[row + 1]):
                value -= beside[m] * others[beside_columns[m]]
        return value

    def gather(row: Any, step: float, used: int) -> int:
        """Add a step in one multiplier to the ``used`` pieces, and count them again."""
        for k in range(term_starts[row], term_starts[row + 1]):
            at = latest[outputs[k]]
            if at < 0 or samples[pieces[at]] != samples[k]:
                latest[outputs[k]], pieces[used], moves[used] = used, k, 0.0
                used += 1
            moves[latest[outputs[k]]] += step * factors[k]
        if len(others):
            for m in range(beside_starts[row], beside_starts[row + 1]):
                shifts[beside_columns[m]] += step * beside[m]
        return used

    def curvature(used: int) -> float:
        """Along the pieces: exact if each output moves by one sample, and else a bound."""
        second = 0.0
        for at in range(used):
            output, length = outputs[pieces[at]], abs(moves[at]) * lengths[samples[pieces[at]]]
            second += inverse * length * (length + 2 * reach[output])
            reach[output] += length
        for j in range(len(others)):
            second += inverses[j] * shifts[j] ** 2
        return second

    def move(used: int, share: float) -> None:
        for at in range(used):
            output = outputs[pieces[at]]
            latest[output], reach[output] = -1, 0.0
            add(samples[pieces[at]], output, share * inverse * moves[at])
        for j in range(len(others)):
            others[j] += share * inverses[j] * shifts[j]
            shifts[j] = 0.0

    kept, gap, gain = 0, 0.0, 0.0
    for group in active:
        start, top, floor = starts[group], -np.inf, np.inf
        scored[:] = -1
        for at in range(sizes[group]):
            values[at] = residual(members[start + at])
            top = max(top, values[at])
            if alpha[members[start + at]] > 0:
                floor = min(floor, values[at])
        if momentum < 0:
            sizes[group] = _set_aside(members, values, start, sizes[group], floor)
        size = sizes[group]
        if size > 1 or momentum >= 0:
            active[kept] = group
            kept += 1
        if top == floor:
            continue

        for at in range(size):
            row, values[at] = members[start + at], values[at] - top
            gap -= alpha[row] * values[at]
            if momentum < 0:
                trial[at] = alpha[row] + values[at] / curvatures[group]
            else:
                trial[at] = alpha[row] + momentum * (alpha[row] - earlier[row])
                earlier[row] = alpha[row]
        _project_on_simplex(trial, size, prices[group])
        slope, used = 0.0, 0
        for at in range(size):
            step = trial[at] - alpha[members[start + at]]
            if step != 0:
                slope += step * values[at]
                used = gather(members[start + at], step, used)
        second = curvature(used)
        is_whole = momentum >= 0 or slope >= _WHOLE_STEP * second
        share = 1.0 if is_whole else max(slope / second, 0.0)
        gain += share * (slope - 0.5 * share * second)
        for at in range(size):
            row = members[start + at]
            alpha[row] = share * trial[at] + (1 - share) * alpha[row]
        move(used, share)
    return kept, gap, gain


@inlined
def _set_aside(members: Any, values: Any, start: int, size: int, least: float) -> int:
    """Move the rows with values below ``least`` to the end of their group, and count the rest."""
    for at in range(size - 1, -1, -1):
        if values[at] < least:
            size -= 1
            values[at], last = values[size], members[start + size]
            members[start + size], members[start + at] = members[start + at], last
    return size


@inlined
def _project_on_simplex(values: Any, size: int, total: float) -> None:
    """Lower the values until their positive parts add up to ``total``, by Michelot's method."""
    level, above = -np.inf, size + 1
    while True:
        mass, found = 0.0, 0
        for at in range(size):
            if values[at] > level:
                mass, found = mass + values[at], found + 1
        if found >= above or not found:
            break
        level, above = (mass - total) / found, found
    for at in range(size):
        values[at] = max(values[at] - level, 0.0)
