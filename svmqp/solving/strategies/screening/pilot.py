"""Whether one round of passes is likely to be enough, judged on two small samples.

In memory, several rounds cost more than a search of all rows at once.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmqp.numerics.arrays import Floats
from svmqp.presolve.chain import Presolved
from svmqp.rows.form import RowForm
from svmqp.rows.units import Units
from svmqp.solving import costs
from svmqp.solving.budget import Budget, Stage
from svmqp.solving.plan import Plan
from svmqp.solving.strategies.margin import locate_margin, thinned
from svmqp.solving.strategies.screening.passes import distances


def confirmed(plan: Plan, presolved: Presolved, budget: Budget) -> Plan:
    """The plan, without its passes over blocks if its band would not hold."""
    if not plan.screened:
        return plan
    with budget.stage(Stage.MARGIN):
        holds = _band_would_hold(presolved.form, presolved.units, plan.screened, budget.out_of_time)
    return plan if holds else replace(plan, screened=0)


def _band_would_hold(form: RowForm, units: Units, rows: int, give_up: Callable[[], bool]) -> bool:
    """Whether the margin of a sample of ``rows`` should be within that many rows of the true one.

    It is not where many rows tie on a kink, or where long rows move far with small errors.
    """
    stride, band = costs.PILOT_THINNING * form.size // rows | 1, 2 * len(form.penalty)
    pilots = [thinned(form, units, each) for each in (stride, stride + 2)]
    with np.errstate(all="ignore"):
        x, other = (locate_margin(*pilot, None, band, give_up).x for pilot in pilots)
    some, share = pilots[0][0], rows / form.size
    residual = some.target - some.design.times(x)
    apart = distances(some, residual)
    reach = np.quantile(apart, share)
    # The two differ by √2 times a pilot's error, and a sample's error is smaller by their sizes.
    error = some.design.times(other - x) / (2 * costs.PILOT_THINNING) ** 0.5
    has_crossed = _sides(some, residual) != _sides(some, residual - error)
    escaped = np.count_nonzero(has_crossed & (apart > reach))
    is_tied = reach < costs.TIED_REACH * share * units.residual
    return not is_tied and bool(escaped <= costs.ESCAPED_SHARE * np.count_nonzero(has_crossed))


def _sides(form: RowForm, residual: Floats) -> Floats:
    """−1 where a row's slope is on its lower bound, +1 on its upper, and 0 in between."""
    slopes = form.best_multipliers(residual)
    return np.where(slopes == form.upper, 1.0, np.where(slopes == form.lower, -1.0, 0.0))
