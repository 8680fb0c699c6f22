"""A usable model within a time limit that is too short for any proof.

In a ν model every feasible choice of multipliers has νn support vectors, so even the first
certificate takes a product of n × νn kernel values. A model of a sample takes far fewer.
"""

import math
import time
from collections.abc import Callable

import numpy as np

from svmqp.numerics.arrays import Floats
from svmqp.proof.certificate import Proof, certify
from svmqp.proof.multipliers import make_feasible
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.solving.backend import Stop
from svmqp.solving.runner import Runner

_PROBED_COLUMNS = 128
_SHORTEST_LIMIT = 0.5  # Seconds. Products this brief are simply done.


def sampled_model(
    form: RowForm,
    units: Units,
    runner: Runner,
    alpha: Floats,
    solve: Callable[[RowForm, Units], Proof],
) -> Proof | None:
    """A sample's model with its objective and no bound; None if there is time for ``alpha``."""
    if not form.kernels or runner.time_left == math.inf:
        return None
    seconds, left = _product_time(form, alpha), max(runner.time_left, _SHORTEST_LIMIT)
    if 2 * seconds < left:
        return None
    stride = math.ceil(seconds / (0.4 * left)) | 1
    chosen = np.arange(form.size) % stride == 0
    rows = (chosen if form.hard is None else chosen | form.hard).nonzero()[0]
    part, weight = form.take(rows), form.size / np.count_nonzero(chosen)
    part = part.changed(
        lower=weight * part.lower, upper=weight * part.upper, curvature=part.curvature / weight
    )
    if not make_feasible(part, part.origin().alpha, units.multiplier)[1]:
        return None
    runner.reserved += seconds / stride
    found, coefficients = solve(part, units.take(rows)).point, np.zeros(form.size)
    coefficients[rows], runner.claim = found.alpha, Stop.LIMIT
    return certify(form, units, Point(coefficients, found.x), model_only=True)


def _product_time(form: RowForm, alpha: Floats) -> float:
    """How long ``form.kernel_values(alpha)`` would take, or 0 if that is too brief to estimate."""
    support = alpha.nonzero()[0]
    if len(support) < 8 * _PROBED_COLUMNS:
        return 0.0
    probe = np.zeros(form.size)
    for count in (1, _PROBED_COLUMNS):  # The first product loads the compiled code.
        probe[support[:count]], began = 1.0, time.perf_counter()
        form.kernel_values(probe)
    return (time.perf_counter() - began) * len(support) / _PROBED_COLUMNS
