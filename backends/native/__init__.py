"""svmqp's own solvers, in NumPy, SciPy and Numba.

The choice among them depends on the problem alone, so results repeat, and small problems always
take a Newton method, which needs no compiler.
"""

from dataclasses import replace

import numpy as np

from svmqp.backend import Answer, Backend, Capabilities, Iterate, Program, Settings, Stop
from svmqp.formulations.dual import Dual
from svmqp.proof.multipliers import make_feasible
from svmqp.rows.design import NARROW
from svmqp.rows.form import RowForm

from .interior import interior_point
from .proximal import follow_springs

_LARGEST_FACTOR = 8000
_LARGEST_SPRUNG = 1300


class NativeBackend(Backend):
    """Pairs or springs for kernels, coordinates for wide linear data, else interior points."""

    name, package = "native", "svmqp"
    capabilities = Capabilities(time_limit=True, warm_start=True, working_rows=448, tol_ratio=0.5)

    def cheapest_formulation(self, form: RowForm) -> str:
        return "dual" if _suits_coordinates(form) else super().cheapest_formulation(form)

    def wants_working_set(self, form: RowForm) -> bool:
        if form.free > 50:
            return super().wants_working_set(form)
        if form.kernels:
            return form.size > (2500 if _suits_pairs(form) else _LARGEST_SPRUNG)
        return form.is_tall and form.size > 1200 and not _suits_coordinates(form)

    def solve(self, program: Program, settings: Settings) -> Answer:
        answer = None
        if isinstance(program, Dual) and _suits_springs(program.form):
            answer = follow_springs(program, settings)
        elif isinstance(program, Dual):
            answer = _first_order(program.form, settings)
        # Two more steps cost less than a wrong guess at which multipliers are on a bound.
        ratio = 0.002 if settings.partial else 0.05
        return answer or interior_point(program, replace(settings, tol=ratio * settings.tol))


def _first_order(form: RowForm, settings: Settings) -> Answer | None:
    """The compiled method that suits the problem, unless there is none or it makes no headway."""
    by_pairs = _suits_pairs(form)
    if not by_pairs and not _suits_coordinates(form):
        return None
    start = settings.start or Iterate(np.zeros(form.size), np.zeros(form.free), np.zeros(form.size))
    alpha, feasible = make_feasible(form, start.x, 1.0)
    if not feasible:
        return Answer(Stop.INFEASIBLE)
    if by_pairs and form.groups is not None:
        from .pairs import optimise_pairs

        return optimise_pairs(form, form.groups, alpha, settings)
    from .coordinates import ascend_coordinates

    factorable = min(form.size, form.penalised) <= _LARGEST_FACTOR
    answer = ascend_coordinates(
        form,
        start._replace(x=alpha),
        settings,
        _passes_per_newton_solve(form) if factorable else 5000,
    )
    return None if answer.stop == Stop.STALLED and factorable else answer


def _passes_per_newton_solve(form: RowForm) -> float:
    """How many coordinate passes take as long as the factorisations of a Newton method."""
    return min(form.size, form.penalised) ** 3 / (5 * (form.design.stored + 30_000))


def _suits_pairs(form: RowForm) -> bool:
    large = any(block.matrix.is_large for block in form.kernels)
    return large and form.free <= NARROW and form.groups is not None


def _suits_springs(form: RowForm) -> bool:
    has_dense_dual = bool(form.kernels) or form.penalised >= form.size
    compiled = _suits_pairs(form) or _suits_coordinates(form)
    return has_dense_dual and not compiled and form.free <= NARROW and form.size <= _LARGEST_SPRUNG


def _suits_coordinates(form: RowForm) -> bool:
    return (
        not form.kernels
        and form.design.is_large
        and form.free <= NARROW
        and _passes_per_newton_solve(form) > 200
    )
