"""One solve of a problem on Dask data: survey, screen and certify in passes, recover."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.modelling.streamed import StreamedProblem
from svmqp.numerics.arrays import Floats
from svmqp.proof.certificate import Proof, certify
from svmqp.proof.fallback import zero_model
from svmqp.rows.form import Point
from svmqp.solving import costs
from svmqp.solving.budget import Budget, Stage
from svmqp.solving.options import Options
from svmqp.solving.pipeline import explaining_infeasibility, showing_progress, solution_of
from svmqp.solving.plan import Plan, Strategy
from svmqp.solving.recovery import recover
from svmqp.solving.runner import Runner
from svmqp.solving.solution import Solution
from svmqp.solving.strategies import solve_part
from svmqp.solving.strategies.screening.rounds import Certified, Screening
from svmqp.solving.strategies.screening.streamed import StreamedBlocks


def run_streamed(problem: StreamedProblem, options: Options, client: Any = None) -> Solution:
    """``run`` for a problem on Dask data. Without a client, Dask's own settings choose one."""
    if options.working_set is False:
        raise InputError("working_set=False gives the backend every row, so it cannot stream")
    budget, stream = Budget(options.time_limit, options.max_iter), problem.stream
    size = f"{stream.blocks.count:,} Dask blocks, {problem.f.space.features:,} features"
    with showing_progress(size, options) as display:
        runner = Runner(options, budget, display)
        with budget.passing() if stream.known is None else nullcontext():
            survey = stream.survey(costs.screened_rows, client)
        blocks = StreamedBlocks.of(problem, survey, client)
        screening = Screening(blocks, runner, solve_part, blocks.rows)
        with explaining_infeasibility(blocks.small), budget.stage(Stage.SELECT):
            found = _sensible(screening, blocks, screening.solve(), options.tol)
        runner.history.end_with(found.proof.certificate, found.proof.point.alpha)
    small_proof = _on_small_problem(found.proof, blocks)
    unknowns, predictor, _ = recover(blocks.small, blocks.lowered, blocks.units, small_proof)
    part = screening.part_plan or Plan(Strategy.BAND, options.formulation, options.backend.name)
    plan = replace(part, strategy=Strategy.BAND, screened=blocks.rows)
    return solution_of(found.proof, (unknowns, predictor, blocks.multipliers(found)), plan, runner)


def _sensible(
    screening: Screening, blocks: StreamedBlocks, best: Certified | None, tol: float
) -> Certified:
    """The best model, or else the sample's or the zero model, for which one more pass is made."""
    if best is not None and best.proof.error <= tol:
        return best
    estimate = blocks.estimate()
    units = blocks.units.with_more_losses(blocks.sample.form.size)

    def rank(x: Floats) -> tuple[float, float]:
        certificate = certify(estimate, units, Point(np.zeros(estimate.size), x)).certificate
        return max(certificate.violation, tol), certificate.objective

    with np.errstate(all="ignore"):
        zero = zero_model(estimate).x
    latest = screening.centre if best is None else best.model.x
    if latest is not None and rank(latest) <= rank(zero):
        return best or screening.evaluate(latest)
    return screening.evaluate(zero)


def _on_small_problem(proof: Proof, blocks: StreamedBlocks) -> Proof:
    """The unknowns, and the constraints' multipliers and residuals, in the small problem."""
    rows, (alpha, residual) = blocks.pinned.place, np.zeros((2, blocks.lowered.form.size))
    alpha[rows], residual[rows] = proof.point.alpha[: len(rows)], proof.residual[: len(rows)]
    return replace(proof, point=Point(alpha, proof.point.x), residual=residual)
