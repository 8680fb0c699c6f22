"""``solve`` and ``path``: lower, simplify, run a backend, prove, recover."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, Literal

from svmqp.errors import AccuracyWarning, InfeasibleError, InputError
from svmqp.formulations.primal import primal_name
from svmqp.kernels.matrices import GramCache
from svmqp.modelling.problem import Problem
from svmqp.numerics.validation import as_choice
from svmqp.proof.certificate import NOTHING_PROVED, Certificate, Proof, certify
from svmqp.rows.form import Point, RowForm
from svmqp.rows.reductions import Merged, Narrowed, Rebased
from svmqp.rows.units import Units
from svmqp.solving.backend import Backend, Stop
from svmqp.solving.options import Options
from svmqp.solving.recovery import recover, require_margin, starting_point
from svmqp.solving.registry import get_backend
from svmqp.solving.runner import Runner
from svmqp.solving.solution import Solution, Status
from svmqp.solving.whole import solve_whole
from svmqp.solving.working_set import solve_by_working_sets


def solve(
    problem: Problem,
    backend: str | Backend = "auto",
    formulation: str = "auto",
    *,
    tol: float = 1e-6,
    time_limit: float | None = None,
    max_iter: int | None = None,
    warm_start: Solution | None = None,
    polish: bool = True,
    working_set: bool | Literal["auto"] = "auto",
    verbose: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Solution:
    """Solve a problem, and prove how good the answer is.

    Args:
        problem: A ready-made or hand-written problem.
        backend: A name from ``available_backends()``, a ``Backend``, or ``"auto"``.
        formulation: ``"dual"``, ``"primal"``, ``"slack"``, or ``"auto"`` for the cheapest.
        tol: The relative gap and constraint violation that count as optimal.
        time_limit: Seconds for the whole call.
        max_iter: The backend's own iterations, over all its solves.
        warm_start: A solution of a problem with the same rows, from any backend.
        polish: Whether to refine the backend's answer to exact zeros and full precision.
        working_set: Whether the backend gets a series of small QPs, and not the whole one.
        verbose: Whether to show the problem's size, live progress and a summary.
        options: Settings in the backend's own names.

    Returns:
        The best model found. If it is not ``"optimal"``, an ``AccuracyWarning`` says so too.

    Raises:
        InputError: An argument is not valid.
        InfeasibleError: No model satisfies the constraints.
        UnboundedError: The objective has no minimum.
        TooLargeError: The QP would not fit in memory.
        BackendError: The backend is missing, or its solver raised an exception.
    """
    settings = Options(
        get_backend(backend),
        formulation,
        tol=tol,
        time_limit=time_limit,
        max_iter=max_iter,
        polish=polish,
        working_set=working_set,
        verbose=verbose,
        backend_options={} if options is None else options,
    )
    return _with_warning(run(problem, settings, warm_start), tol)


def path(
    problem: Problem | Callable[[float], Problem],
    C: Iterable[float],
    backend: str | Backend = "auto",
    formulation: str = "auto",
    *,
    options: Mapping[str, Any] | None = None,
    warm_start: Solution | None = None,
    **settings: Any,
) -> list[Solution]:
    """A solution for each value of ``C``, in the order given, sharing kernel work and solutions.

    ``problem`` is a ready-made problem, a hand-written one with one loss, or a function from C to
    a problem. The other arguments are those of ``solve``, and limits count for each value.
    """
    if not isinstance(C, Iterable) or not (values := list(C)):
        raise InputError(f"C must be a list of at least one value, not {C!r}")
    for name in settings:
        as_choice(
            name, "argument", ("tol", "time_limit", "max_iter", "polish", "working_set", "verbose")
        )
    problems = [problem(value) if callable(problem) else problem.with_C(value) for value in values]
    checked = Options(get_backend(backend), formulation, backend_options=options or {}, **settings)
    solutions: dict[int, Solution] = {}
    cache = GramCache(len(values))
    for at in sorted(range(len(values)), key=values.__getitem__):
        warm_start = run(problems[at], checked, warm_start, cache)
        solutions[at] = _with_warning(warm_start, checked.tol)
    return [solutions[at] for at in range(len(values))]


def run(
    problem: Problem,
    options: Options,
    warm_start: Solution | None = None,
    cache: GramCache | None = None,
) -> Solution:
    """``solve`` on checked options, without warnings. ``cache`` keeps kernel values for reuse."""
    if not isinstance(problem, Problem):
        raise InputError(
            f"solve takes a Problem, not {type(problem).__name__}; for a QP use solve_qp"
        )
    runner, lowered = Runner(options), problem.lower()
    narrowed = Narrowed(_remembering(lowered.form, cache or GramCache()))
    rebased = Rebased(narrowed.form)
    form, units = rebased.form, rebased.units
    start = (
        None
        if warm_start is None
        else rebased.apply(narrowed.apply(starting_point(warm_start, lowered, units)))
    )
    in_parts = options.working_set
    if in_parts == "auto":
        in_parts = options.backend.wants_working_set(form)
    runner.build_time = runner.elapsed
    try:
        with _progress(form, runner):
            point, certificate = (_in_parts if in_parts else _whole)(form, units, runner, start)
    except InfeasibleError as error:
        raise InfeasibleError(_why_infeasible(problem, str(error))) from None
    if problem.task is not None and problem.task.margin is not None:
        require_margin(form, units, point, certificate)
    unknowns, predictor, alpha = recover(
        problem, lowered, units, narrowed.undo(rebased.undo(point))
    )
    solution = Solution(
        status_of(certificate.error, runner),
        certificate,
        alpha,
        options.backend.name,
        "dual"
        if (runner.formulation or runner.formulation_for(form)) == "dual"
        else primal_name(form),
        bool(in_parts),
        runner.claim,
        runner.iterations,
        runner.timings(),
        predictor,
        unknowns,
    )
    if options.verbose:
        from svmqp.solving.progress import say

        say(repr(solution)[1:-1])
    return solution


def status_of(error: float, runner: Runner) -> Status:
    """Only the certificate's error makes an answer optimal."""
    if error <= runner.options.tol:
        return Status.OPTIMAL
    return Status.LIMIT if runner.exhausted() or runner.claim == Stop.LIMIT else Status.INACCURATE


def warn_unless_optimal(status: Status, backend: str, error: float, tol: float) -> None:
    """Warn the caller of a public function that its answer is not proved."""
    if status != Status.OPTIMAL:
        cause = "stopped at a limit" if status == Status.LIMIT else "could get no closer"
        message = f"{backend} {cause}: the certified error is {error:.1e}, and tol is {tol:g}"
        warnings.warn(message, AccuracyWarning, stacklevel=4)


def _with_warning(solution: Solution, tol: float) -> Solution:
    warn_unless_optimal(solution.status, solution.backend, solution.certificate.error, tol)
    return solution


def _whole(
    form: RowForm, units: Units, runner: Runner, start: Point | None
) -> tuple[Point, Certificate]:
    tol = runner.options.tol
    known = None if start is None else certify(form, units, start)
    if known is not None and known.error <= tol:
        runner.claim = Stop.SOLVED
        return known.point, known.certificate
    proof = solve_whole(form, units, runner, tol, start)
    if (
        not isinstance(proof, Proof)
        or proof.certificate is NOTHING_PROVED
        or not proof.better_than(known)
    ):
        proof = known or certify(form, units, form.origin())
    return proof.point, proof.certificate


def _in_parts(
    form: RowForm, units: Units, runner: Runner, start: Point | None
) -> tuple[Point, Certificate]:
    merged = Merged(form)
    start = None if start is None else merged.apply(start)
    proof = solve_by_working_sets(merged.form, merged.units(units), runner, start)
    return merged.undo(proof.point), proof.certificate


def _remembering(form: RowForm, cache: GramCache) -> RowForm:
    blocks = (replace(block, matrix=cache.matrix(block.matrix)) for block in form.kernels)
    return form.changed(kernels=tuple(blocks))


def _progress(form: RowForm, runner: Runner) -> AbstractContextManager[None]:
    if not runner.options.verbose:
        return nullcontext()
    from svmqp.solving.progress import live_progress

    return live_progress(form, runner)


def _why_infeasible(problem: Problem, general: str) -> str:
    if not any(factor == float("inf") for factor, _ in problem.objective.losses):
        return general
    if problem.constraints or problem.task is None or problem.task.if_infeasible is None:
        return f"{general}, or the hard margin; use a finite C or fewer constraints"
    return f"{problem.task.if_infeasible}; use a finite C"
