"""Every way to solve a problem: each built-in backend and formulation, whole and in parts."""

from itertools import product

import pytest

import svmqp as sq
from svmqp.presolve.repeats import MergeRepeats
from svmqp.solving.options import Options
from svmqp.solving.pipeline import run
from svmqp.solving.plan import Plan, Strategy
from svmqp.solving.registry import get_backend

# Primal and slack name one QP. Each backend is asked for it by one of the two names.
_BACKENDS = {
    "native": "slack",
    "cvxopt": "primal",
    "osqp": "slack",
    "cvxpy": "primal",
    "clarabel": "slack",
    "piqp": "primal",
    "qpsolvers:daqp": "slack",
}


def _routes(working_sets):
    for (backend, primal), in_parts in product(_BACKENDS.items(), working_sets):
        for formulation in ("dual", primal):
            route = {"backend": backend, "formulation": formulation, "working_set": in_parts}
            yield pytest.param(
                route, id=f"{backend}-{formulation}-{'parts' if in_parts else 'whole'}"
            )


on_every_route = pytest.mark.parametrize("route", list(_routes([False, True])))
on_every_whole_qp = pytest.mark.parametrize("route", list(_routes([False])))


def solved(problem, route=None, **settings):
    """The solution, which must be proved optimal."""
    solution = sq.solve(problem, **(route or {}), **settings)
    assert solution.status == "optimal"
    return solution


def forced(
    problem, strategy, backend="auto", formulation=None, rows=8, warm_start=None, **settings
):
    """The solution by a strategy of the test's choosing, on working sets of a few rows."""
    options = Options(get_backend(backend), **settings)
    formulation = formulation or ("slack" if strategy == Strategy.BAND else "dual")
    reductions = (MergeRepeats,) if strategy == Strategy.DECOMPOSITION else ()
    plan = Plan(strategy, formulation, options.backend.name, rows, reductions)
    solution = run(problem, options, warm_start, plan=plan)
    assert solution.plan.strategy == strategy
    assert solution.plan.calls or solution.status == "limit"
    return solution


def strategies_for(kernel):
    """The strategies that can solve a model with this kernel; None is the linear one."""
    return [Strategy.WHOLE, Strategy.DECOMPOSITION] + [Strategy.BAND] * (kernel is None)
