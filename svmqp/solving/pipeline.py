"""One solve from end to end: lower, presolve, plan, run the strategy, recover."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from svmqp.errors import InfeasibleError, InputError
from svmqp.kernels.matrices import GramCache
from svmqp.modelling.problem import Problem
from svmqp.presolve.chain import Presolved
from svmqp.presolve.kernels import with_shared_kernels
from svmqp.presolve.standard import presolve
from svmqp.proof.certificate import Proof, Values, certify
from svmqp.proof.fallback import best_multiple, zero_model
from svmqp.rows.form import RowForm
from svmqp.solving.budget import Budget, Stage
from svmqp.solving.history import Display
from svmqp.solving.judge import Judge
from svmqp.solving.options import Options
from svmqp.solving.plan import Plan, Strategy, choose_plan
from svmqp.solving.recovery import recover, require_margin, starting_point
from svmqp.solving.runner import Runner
from svmqp.solving.solution import Solution, Status
from svmqp.solving.strategies import STRATEGIES
from svmqp.solving.strategies.job import Job, Outcome


def run(
    problem: Problem,
    options: Options,
    warm_start: Solution | None = None,
    cache: GramCache | None = None,
    plan: Plan | None = None,
) -> Solution:
    """``solve`` on checked options, without warnings.

    ``cache`` keeps kernel values for other solves, and ``plan`` replaces the one that costs least.
    """
    if not isinstance(problem, Problem):
        raise InputError(
            f"solve takes a Problem, not {type(problem).__name__}; for a QP use solve_qp"
        )
    budget, lowered = Budget(options.time_limit, options.max_iter), problem.lower()
    presolved = presolve(with_shared_kernels(lowered.form, cache or GramCache()))
    plan = plan or choose_plan(presolved, options, budget, is_warm=warm_start is not None)
    for reduction in plan.reductions:
        presolved = presolved.then(reduction(presolved.form))
    start = None
    if warm_start is not None:
        start = presolved.apply(starting_point(warm_start, lowered, presolved.units))

    with _reporting(problem, lowered.form, options) as display:
        job = Job(plan, Judge(presolved, budget), Runner(options, budget, display), start)
        outcome = STRATEGIES[plan.strategy](job)
        proof = _final_proof(problem, presolved, job, outcome)

    runner, certificate = job.runner, proof.certificate
    unknowns, predictor, alpha = recover(problem, lowered, presolved.units, proof)
    with budget.stage(Stage.CERTIFY):
        backend_error = runner.backend_error()
    steps = tuple(step.name for step in presolved.steps)
    solution = Solution(
        status_of(certificate.error, runner, is_cut_short=outcome.is_cut_short),
        certificate,
        alpha,
        plan.backend,
        plan.formulation,
        plan.strategy != Strategy.WHOLE,
        runner.claim,
        budget.iterations,
        runner.timings(),
        predictor,
        unknowns,
        replace(plan, presolve=steps, calls=runner.calls, seconds=budget.seconds()),
        backend_error,
        tuple(runner.history.records),
    )
    if options.verbose:
        from svmqp.solving.progress import say

        say(repr(solution)[1:-1])
    return solution


def status_of(error: float, runner: Runner, *, is_cut_short: bool = False) -> Status:
    """Only the certificate's error makes an answer optimal."""
    if error <= runner.options.tol:
        return Status.OPTIMAL
    return Status.LIMIT if is_cut_short or runner.stopped_at_limit() else Status.INACCURATE


def _final_proof(problem: Problem, presolved: Presolved, job: Job, outcome: Outcome) -> Proof:
    """The proof of the model to return. One that is not optimal is made a sensible one."""
    runner, form, units = job.runner, presolved.original, presolved.original_units
    best, tol = outcome.best, runner.options.tol
    if outcome.estimate is not None and runner.budget.out_of_time() and not form.kernels:
        estimate = job.judge(outcome.estimate)
        # Only the backend's own answer may be called optimal.
        if estimate.error > tol and (best is None or estimate.rank < best.rank):
            best = estimate
    if best is not None and problem.task is not None and problem.task.margin is not None:
        require_margin(form, units, best.proof)
    if best is not None and best.error <= tol:
        proof = best.proof
    else:
        with runner.budget.stage(Stage.CERTIFY), np.errstate(all="ignore"):
            zero, nothing = presolved.undo(zero_model(presolved.form)), np.zeros(form.size)
            proof = certify(form, units, zero, Values(nothing, nothing))
            if best is not None:
                proof = best_multiple(form, units, best.proof, proof, tol)
    runner.history.end_with(proof.certificate, proof.point.alpha)
    return proof


@contextmanager
def _reporting(problem: Problem, form: RowForm, options: Options) -> Iterator[Display | None]:
    """Show progress if that is wanted, and explain infeasibility in the problem's own terms."""
    try:
        if options.verbose:
            from svmqp.solving.progress import live_progress

            with live_progress(form, options.backend.name) as display:
                yield display
        else:
            yield None
    except InfeasibleError as error:
        raise InfeasibleError(_why_infeasible(problem, str(error))) from None


def _why_infeasible(problem: Problem, general: str) -> str:
    if not any(factor == float("inf") for factor, _ in problem.objective.losses):
        return general
    if problem.constraints or problem.task is None or problem.task.if_infeasible is None:
        return f"{general}, or the hard margin; use a finite C or fewer constraints"
    return f"{problem.task.if_infeasible}; use a finite C"
