"""One solve from end to end: lower, presolve, plan, run the strategy, recover."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from svmqp.errors import InfeasibleError, InputError
from svmqp.kernels.matrices import GramCache
from svmqp.modelling.fitted import Predictor
from svmqp.modelling.problem import Problem
from svmqp.numerics.arrays import Floats
from svmqp.presolve.chain import Presolved
from svmqp.presolve.kernels import with_shared_kernels
from svmqp.presolve.standard import presolve
from svmqp.proof.certificate import Proof
from svmqp.rows.form import RowForm
from svmqp.solving.budget import Budget, Stage
from svmqp.solving.history import Display
from svmqp.solving.judge import Judge
from svmqp.solving.options import Options
from svmqp.solving.plan import Plan, Strategy, choose_plan
from svmqp.solving.recovery import recover, require_margin, starting_point
from svmqp.solving.runner import Runner
from svmqp.solving.solution import Solution, Status, Unknowns
from svmqp.solving.strategies import STRATEGIES
from svmqp.solving.strategies.job import Job, Outcome
from svmqp.solving.strategies.screening.pilot import confirmed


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
    if plan is None:
        cheapest = choose_plan(presolved, options, budget, is_warm=warm_start is not None)
        plan = confirmed(cheapest, presolved, budget)
    for reduction in plan.reductions:
        presolved = presolved.then(reduction(presolved.form))
    start = None
    if warm_start is not None:
        start = presolved.apply(starting_point(warm_start, lowered, presolved.units))

    progress = showing_progress(_size_of(lowered.form), options)
    with progress as display, explaining_infeasibility(problem):
        job = Job(plan, Judge(presolved, budget), Runner(options, budget, display), start)
        outcome = STRATEGIES[plan.strategy](job)
        proof = _final_proof(problem, presolved, job, outcome)

    plan = replace(plan, presolve=tuple(step.name for step in presolved.steps))
    recovered = recover(problem, lowered, presolved.units, proof)
    return solution_of(proof, recovered, plan, job.runner, is_cut_short=outcome.is_cut_short)


def solution_of(
    proof: Proof,
    recovered: tuple[Unknowns, Predictor | None, Floats],
    plan: Plan,
    runner: Runner,
    *,
    is_cut_short: bool = False,
) -> Solution:
    """What the user gets: the model, its certificate, and how the solve went."""
    (unknowns, predictor, alpha), certificate, budget = recovered, proof.certificate, runner.budget
    with budget.stage(Stage.CERTIFY):
        backend_error = runner.backend_error()
    solution = Solution(
        status_of(certificate.error, runner, is_cut_short=is_cut_short),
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
        replace(plan, calls=runner.calls, passes=budget.passes, seconds=budget.seconds()),
        backend_error,
        tuple(runner.history.records),
    )
    if runner.options.verbose:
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
    proof = job.judge.zero if best is None else best.proof
    if best is not None and best.error > tol:
        proof = job.judge.best_multiple(proof, tol)
    runner.history.end_with(proof.certificate, proof.point.alpha)
    return proof


def showing_progress(size: str, options: Options) -> AbstractContextManager[Display | None]:
    """The live display, if it is wanted, under a line that states the problem's size."""
    if not options.verbose:
        return nullcontext()
    from svmqp.solving.progress import live_progress

    return live_progress(size, options.backend.name)


def _size_of(form: RowForm) -> str:
    points = "".join(f", a kernel on {len(block.points):,} points" for block in form.kernels)
    return f"{form.size:,} rows, {len(form.penalty):,} unknowns{points}"


@contextmanager
def explaining_infeasibility(problem: Problem) -> Iterator[None]:
    """Say what infeasibility means in the problem's own terms."""
    try:
        yield
    except InfeasibleError as error:
        raise InfeasibleError(_why_infeasible(problem, str(error))) from None


def _why_infeasible(problem: Problem, general: str) -> str:
    if not any(factor == float("inf") for factor, _ in problem.objective.losses):
        return general
    if problem.constraints or problem.task is None or problem.task.if_infeasible is None:
        return f"{general}, or the hard margin; use a finite C or fewer constraints"
    return f"{problem.task.if_infeasible}; use a finite C"
