"""Make a stack, hand it to a backend, and report on its members."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from svmqp.batch import costs
from svmqp.formulations.stack import DualStack, Grams, StackLimits
from svmqp.modelling.fitted import Predictor
from svmqp.numerics.arrays import Floats
from svmqp.numerics.threads import run_in_slices, stop_if_abandoned
from svmqp.proof.certificate import Certificate
from svmqp.solving.backend import Backend, Stop
from svmqp.solving.history import Record
from svmqp.solving.options import Options
from svmqp.solving.plan import Plan, Strategy
from svmqp.solving.runner import Timings
from svmqp.solving.solution import Solution, Status, Unknowns


def allows_stacks(options: Options) -> bool:
    """Whether the backend takes stacks, and no option asks for more than they offer."""
    return (
        options.backend.capabilities.stacks
        and options.formulation in ("auto", "dual")
        and options.working_set == "auto"
        and options.time_limit is None
        and not (options.verbose or options.backend_options or options.callback)
    )


def new_stack(matrices: Any, members: int, rows: int, equalities: int) -> DualStack:
    """A stack of zeros, on ``Grams`` or a list of features."""
    side = matrices.diagonals.shape[1] if isinstance(matrices, Grams) else matrices[0].shape[0]
    target, lower, upper, curvature, alpha = np.zeros((5, members, rows))
    totals, levels = np.zeros((2, members, equalities))
    parent, steps = np.zeros((2, members), np.intp)
    return DualStack(
        matrices,
        target,
        lower,
        upper,
        curvature,
        np.zeros((members, rows), np.int8),
        totals,
        parent,
        np.zeros(members),
        alpha,
        np.zeros((members, side)),
        levels,
        steps,
    )


def call_backend(
    backend: Backend, stack: DualStack, runs: Sequence[range], limits: StackLimits
) -> None:
    """Solve runs of members, each in order. The runs are adjacent and independent."""
    per_call = costs.members_per_call(stack)

    def solve(first: int, stop: int) -> None:
        members = range(runs[first].start, runs[stop - 1].stop)
        for start in range(0, len(members), per_call):  # Ctrl-C is seen between calls.
            stop_if_abandoned()
            backend.solve_stack(stack, members[start : start + per_call], limits)

    if runs:
        run_in_slices(solve, len(runs), max(1, per_call // len(runs[0])))


def stacked_solution(
    backend: Backend,
    certificate: Certificate,
    iterations: int,
    timings: Timings,
    alpha: Floats,
    predictor: Predictor | None = None,
    unknowns: Unknowns | None = None,
) -> Solution:
    """The solution of a member whose certificate is within ``tol``."""
    numbers = certificate.objective, certificate.bound, certificate.gap
    return Solution(
        Status.OPTIMAL,
        certificate,
        alpha,
        backend.name,
        formulation="dual",
        working_set=False,
        claim=Stop.SOLVED,
        iterations=iterations,
        timings=timings,
        predictor=predictor,
        unknowns=unknowns,
        plan=_plan(backend.name),
        backend_error=certificate.error,
        history=(Record(timings.total, iterations, *numbers),),
    )


@cache
def _plan(backend: str) -> Plan:
    return Plan(Strategy.STACK, "dual", backend, calls=1)
