"""``path``: one problem at many values of C."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from svmqp.batch import costs
from svmqp.batch.stacks import allows_stacks, call_backend, new_stack, stacked_solution
from svmqp.errors import InputError
from svmqp.formulations.stack import DualStack, Grams
from svmqp.kernels.matrices import GramCache
from svmqp.modelling.problem import Problem
from svmqp.modelling.streamed import StreamedProblem
from svmqp.numerics.arrays import Floats
from svmqp.numerics.validation import as_choice
from svmqp.presolve.chain import Presolved
from svmqp.presolve.kernels import with_shared_kernels
from svmqp.presolve.standard import presolve
from svmqp.proof.certificate import Proof, Values, certify
from svmqp.proof.stack import gram_products
from svmqp.rows.form import Point, RowForm
from svmqp.solving.backend import Backend
from svmqp.solving.options import Options
from svmqp.solving.recovery import recover, starting_point
from svmqp.solving.registry import get_backend
from svmqp.solving.runner import Timings
from svmqp.solving.solution import Solution
from svmqp.solving.solve import run_anywhere, spreading_over, warn_unless_optimal

_SETTINGS = ("tol", "time_limit", "max_iter", "polish", "working_set", "verbose", "callback")


def path(
    problem: Problem | Callable[[float], Problem],
    C: Iterable[float],
    backend: str | Backend = "auto",
    formulation: str = "auto",
    *,
    options: Mapping[str, Any] | None = None,
    warm_start: Solution | None = None,
    client: Any = None,
    **settings: Any,
) -> list[Solution]:
    """A solution for each value of ``C``, in the order given, sharing kernel work and solutions.

    ``problem`` is a ready-made problem, a hand-written one with one loss, or a function from C to
    a problem. The other arguments are those of ``solve``, and limits count for each value.
    """
    if not isinstance(C, Iterable) or not (values := list(C)):
        raise InputError(f"C must be a list of at least one value, not {C!r}")
    for name in settings:
        as_choice(name, "argument", _SETTINGS)
    problems = [problem(value) if callable(problem) else problem.with_C(value) for value in values]
    checked = Options(get_backend(backend), formulation, backend_options=options or {}, **settings)
    order = sorted(range(len(values)), key=values.__getitem__)
    stacked: dict[int, Solution] = {}
    solutions: dict[int, Solution] = {}
    with spreading_over(client) as spread:
        cache = GramCache(len(values), spread)
        is_local = client is None and not isinstance(problem, StreamedProblem)
        if is_local and allows_stacks(checked) and not callable(problem):  # Only C changes.
            stacked = _solve_as_stack([problems[at] for at in order], checked, warm_start, cache)
        for step, at in enumerate(order):
            solution = stacked.get(step) or run_anywhere(
                problems[at], checked, warm_start, cache, client
            )
            solutions[at] = warm_start = _with_warning(solution, checked.tol)
    return [solutions[at] for at in range(len(values))]


def _with_warning(solution: Solution, tol: float) -> Solution:
    warn_unless_optimal(solution.status, solution.backend, solution.certificate.error, tol)
    return solution


def _solve_as_stack(
    problems: Sequence[Problem], options: Options, start: Solution | None, cache: GramCache
) -> dict[int, Solution]:
    """The solutions that are proved, by position; none if the problems do not suit a stack."""
    began, lowered = time.perf_counter(), [problems[0].lower()]
    limits = costs.path_limits(lowered[0].form, len(problems), options)
    if limits is None:
        return {}
    lowered += [problem.lower() for problem in problems[1:]]
    presolved = [presolve(with_shared_kernels(each.form, cache)) for each in lowered]
    if not all(_is_stackable(each.form) for each in presolved):
        return {}
    # Interleaved chains keep several cores equally busy, at the price of longer steps in C.
    chains = [range(at, len(problems), costs.PATH_CHAINS) for at in range(costs.PATH_CHAINS)]
    order, ends = np.concatenate(chains).astype(int), np.cumsum([len(each) for each in chains])
    runs = [range(end - len(chain), end) for chain, end in zip(chains, ends, strict=True) if chain]
    scale = _scale(presolved[0].form)
    stack, firsts = _stack_of([presolved[at].form for at in order], scale), [r.start for r in runs]
    stack.tol[:], stack.parent[firsts] = costs.BACKEND_TOL * options.tol, -1
    if start is not None:
        point = presolved[0].apply(starting_point(start, lowered[0], presolved[0].units))
        stack.alpha[firsts, : len(scale)] = point.alpha * scale
    built = time.perf_counter()
    call_backend(options.backend, stack, runs, limits)
    build, solve = (built - began) / len(order), (time.perf_counter() - built) / len(order)
    timings = Timings(build, 0.0, solve, build + solve)

    solutions, products = {}, gram_products(stack, stack.alpha[None])[0, :, : len(scale)] * scale
    for member, at in enumerate(order.tolist()):
        alpha = stack.alpha[member, : len(scale)] / scale
        proof = _certify(presolved[at], alpha, stack.levels[member], products[member])
        if proof.error <= options.tol:
            unknowns, predictor, alpha = recover(
                problems[at], lowered[at], presolved[at].units, proof
            )
            report = options.backend, proof.certificate, int(stack.steps[member]), timings
            solutions[at] = stacked_solution(*report, alpha, predictor, unknowns)
    return solutions


def _certify(presolved: Presolved, alpha: Floats, levels: Floats, product: Floats) -> Proof:
    """The proof on the original problem. ``product`` is the dual's Hessian times ``alpha``."""
    form = presolved.original
    point = presolved.undo(
        Point(alpha, np.concatenate([presolved.form.weights_for(alpha), levels]))
    )
    linear = form.penalised_design.times(point.x[: form.penalised])
    values = Values(product - linear if form.kernels else np.zeros(form.size), linear)
    return certify(form, presolved.original_units, point, values)


def _is_stackable(form: RowForm) -> bool:
    """Whether all rows are losses, and each is in one of up to two equalities, or none is."""
    if form.hard is not None or form.cost[: form.penalised].any() or form.equalities > 2:
        return False
    return not form.equalities or (form.groups.are_disjoint and bool(form.groups.coefficient.all()))


def _scale(form: RowForm) -> Floats:
    """What turns the multipliers into those of a stack, whose equalities are plain sums."""
    return form.groups.coefficient if form.equalities else np.ones(form.size)


def _stack_of(forms: Sequence[RowForm], scale: Floats) -> DualStack:
    """Forms that have one Hessian, each to start from the one before."""
    first, size, side = forms[0], len(scale), costs.padded(len(scale))
    rows = np.arange(side) % size  # The padding cannot move, so any rows will do.
    hessian = first.take(rows).with_rows_scaled(1 / scale[rows]).dual_hessian()
    stack = new_stack(Grams.stored(hessian[None]), len(forms), side, first.equalities)
    for at, form in enumerate(forms):
        ends = form.lower * scale, form.upper * scale
        stack.lower[at, :size], stack.upper[at, :size] = np.minimum(*ends), np.maximum(*ends)
        stack.target[at, :size] = form.target / scale
        stack.curvature[at, :size] = form.curvature / scale**2
        stack.totals[at], stack.parent[at] = form.cost[form.penalised :], at - 1
    stack.group[:, :size] = first.groups.label if first.equalities else 0
    return stack
