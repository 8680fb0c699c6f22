"""A usable model within a time limit that is too short for any bound: that of a sample."""

import math
from dataclasses import replace

import numpy as np

from svmqp.rows.form import Point
from svmqp.solving import costs
from svmqp.solving.budget import Stage
from svmqp.solving.judge import Judge
from svmqp.solving.strategies.decomposition import Decomposition
from svmqp.solving.strategies.job import Job, Outcome


def solve_sample(job: Job) -> Outcome:
    """Solve every so-manyth row, with the costs in proportion, and evaluate that on all rows."""
    form, runner, budget = job.judge.form, job.runner, job.runner.budget
    # An odd stride takes both walls of a tube, and both classes where they alternate.
    is_chosen = np.arange(form.size) % (math.ceil(form.size / job.plan.rows) | 1) == 0
    rows = (is_chosen if form.hard is None else is_chosen | form.hard).nonzero()[0]
    spans = np.nan_to_num(form.upper - form.lower, posinf=0.0)
    share = spans[rows].sum() / spans.sum() if spans.any() else is_chosen.mean()
    part = form.take(rows).changed(cost=share * form.cost)
    judge = Judge.of(part, job.judge.units.take(rows), budget)
    descent = Decomposition(
        Job(replace(job.plan, rows=runner.backend.capabilities.working_rows), judge, runner, None),
        reserved=costs.SAMPLE_TIME * budget.time_left,
        is_whole=False,
    )
    if (found := descent.solve().best) is None:
        return Outcome(None, is_cut_short=True)
    alpha = np.zeros(form.size)
    alpha[rows] = found.point.alpha
    with budget.stage(Stage.CERTIFY):
        return Outcome(job.judge.as_model(Point(alpha, found.point.x)), is_cut_short=True)
