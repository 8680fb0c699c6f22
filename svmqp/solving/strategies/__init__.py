"""The ways to choose which rows a backend sees. Each takes a ``Job`` and gives an ``Outcome``."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from svmqp.numerics.arrays import Floats
from svmqp.presolve.standard import presolve
from svmqp.proof.certificate import Proof
from svmqp.rows.form import Point, RowForm
from svmqp.solving.judge import Judge
from svmqp.solving.plan import Plan, Strategy, choose_plan
from svmqp.solving.runner import Runner
from svmqp.solving.strategies.band import Band
from svmqp.solving.strategies.decomposition import Decomposition
from svmqp.solving.strategies.generation import Generation
from svmqp.solving.strategies.job import Job, Outcome
from svmqp.solving.strategies.sample import solve_sample
from svmqp.solving.strategies.screening.in_memory import screen_in_memory
from svmqp.solving.strategies.whole import solve_whole


def solve_band(job: Job) -> Outcome:
    """Passes over blocks first, if the plan has them. What they leave open is searched at once."""
    if not job.plan.screened:
        return Band(job).solve()
    screened = screen_in_memory(job, solve_part)
    best, runner = screened.best, job.runner
    if (best is not None and best.error <= runner.options.tol) or runner.budget.exhausted():
        return screened
    return Band(job._replace(start=screened.estimate)).solve()


def solve_part(form: RowForm, runner: Runner, near: Floats | None) -> tuple[Plan, Proof | None]:
    """Presolve, plan and solve a linear problem that stands for a larger one."""
    presolved = presolve(form)
    plan = replace(choose_plan(presolved, runner.options, runner.budget, is_warm=True), screened=0)
    start = None
    if near is not None and plan.strategy == Strategy.BAND:  # The others start from multipliers.
        start = presolved.apply(Point(np.zeros(form.size), near))
    best = STRATEGIES[plan.strategy](Job(plan, Judge(presolved, runner.budget), runner, start)).best
    return plan, None if best is None else best.proof


STRATEGIES: Mapping[Strategy, Callable[[Job], Outcome]] = {
    Strategy.WHOLE: solve_whole,
    Strategy.DECOMPOSITION: lambda job: Decomposition(job).solve(),
    Strategy.BAND: solve_band,
    Strategy.GENERATION: lambda job: Generation(job).solve(),
    Strategy.SAMPLE: solve_sample,
}
