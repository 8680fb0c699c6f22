"""What every strategy is given, and what it gives back."""

from typing import NamedTuple

from svmqp.rows.form import Point
from svmqp.solving.judge import Judge, Judged
from svmqp.solving.plan import Plan
from svmqp.solving.runner import Runner


class Job(NamedTuple):
    """A plan, the judge of the presolved problem, the way to the backend, and any warm start."""

    plan: Plan
    judge: Judge
    runner: Runner
    start: Point | None


class Outcome(NamedTuple):
    """Where a strategy ended.

    Attributes:
        best: The best point that came from the backend's answers, if any did.
        estimate: A point that did not come from them, for when time runs out first.
        is_cut_short: Whether the strategy gave up on the optimum to keep a time limit.
    """

    best: Judged | None
    estimate: Point | None = None
    is_cut_short: bool = False
