"""svmqp's own solvers, in NumPy, SciPy and Numba.

Each QP goes to the method that should be fastest on its shape, so results repeat.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from svmqp.backend import (
    Answer,
    Backend,
    Capabilities,
    Dual,
    DualStack,
    Formulation,
    InputError,
    Iterate,
    Program,
    Settings,
    Shape,
    StackLimits,
    Stop,
    interior_point_seconds,
    make_feasible,
)

from . import costs
from .costs import Method
from .interior_point import interior_point
from .proximal_newton import proximal_newton


class NativeBackend(Backend):
    """SMO, three kinds of coordinate descent, and two Newton methods. ``method`` picks one."""

    name, package = "native", "svmqp"
    capabilities = Capabilities(
        time_limit=True, warm_start=True, working_rows=448, tol_ratio=0.5, threads=True, stacks=True
    )

    def option_names(self) -> Collection[str]:
        return ("method",)

    def seconds(self, shape: Shape, formulation: str) -> float:
        return min(self._estimates(shape, formulation).values())

    def _estimates(self, shape: Shape, formulation: str) -> dict[Method, float]:
        estimates = {Method.INTERIOR_POINT: interior_point_seconds(shape, formulation)}
        return estimates | _other_methods(shape, formulation)

    def solve_stack(self, stack: DualStack, members: range, limits: StackLimits) -> None:
        if not stack.are_features:
            from .stack_smo import solve_by_smo as method
        elif costs.suits_newton(stack):
            from .stack_newton import solve_by_newton as method
        else:
            from .stack_descent import solve_by_descent as method
        method(stack, members, limits)

    def solve(self, program: Program, settings: Settings) -> Answer:
        named = settings.options.get("method")
        if not isinstance(program, Formulation):
            _chosen([Method.INTERIOR_POINT], named)
            return interior_point(program, settings)
        shape = Shape.of(program.form)
        if named is not None:
            possible = _other_methods(replace(shape, may_compile=True), program.name)
            method = _chosen([Method.INTERIOR_POINT, *possible], named)
            return _run(method, program, settings, costs.MOST_PASSES)
        estimates = self._estimates(shape, program.name)
        method = min(estimates, key=estimates.__getitem__)
        answer = _run(method, program, settings, costs.affordable_passes(shape))
        if (
            answer.stop == Stop.STALLED
            and method != Method.INTERIOR_POINT
            and costs.can_factor(shape)
        ):
            return interior_point(program, replace(settings, tol=costs.FALLBACK_TOL * settings.tol))
        return answer


def _other_methods(shape: Shape, formulation: str) -> dict[Method, float]:
    return (costs.dual_methods if formulation == "dual" else costs.primal_methods)(shape)


def _chosen(possible: list[Method], named: str | None) -> Method:
    if named is not None and named not in possible:
        choices = ", ".join(repr(method.value) for method in possible)
        raise InputError(f"native cannot solve this QP by {named!r}; choose from {choices}")
    return Method(named or possible[0])


def _run(method: Method, program: Formulation, settings: Settings, passes: float) -> Answer:
    if method == Method.INTERIOR_POINT:
        return interior_point(program, settings)
    if method == Method.WEIGHT_DESCENT:
        from .weight_descent import weight_descent

        return weight_descent(program, settings, passes)
    assert isinstance(program, Dual)
    dual = program
    if method == Method.GROUP_DESCENT:
        from .group_descent import group_descent

        return group_descent(dual, settings, passes)
    if method == Method.PROXIMAL_NEWTON:
        return proximal_newton(dual, settings)
    zeros = np.zeros(len(dual.q))
    start = settings.start or Iterate(zeros, np.zeros(len(dual.l)), zeros)
    alpha, is_feasible = make_feasible(dual.form, start.x, 1.0)
    if not is_feasible:
        return Answer(Stop.INFEASIBLE)
    if method == Method.SMO:
        from .smo import smo

        return smo(dual, alpha, settings)
    from .coordinate_descent import coordinate_descent

    return coordinate_descent(dual, start._replace(x=alpha), settings, passes)
