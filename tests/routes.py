"""Every way to solve a problem: each built-in backend and formulation, whole and in parts."""

from itertools import product

import pytest

import svmqp as sq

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
