"""``solve_qp``: any convex QP on any backend, judged by residuals that are computed here."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.errors import BackendError, InputError
from svmqp.formulations.program import Iterate
from svmqp.formulations.qp import QP
from svmqp.general.attempts import Form, QPAttempts, Subject
from svmqp.general.checks import require_convex, require_ordered_sides
from svmqp.general.residuals import Residuals
from svmqp.general.solution import QPSolution
from svmqp.numerics.arrays import Floats
from svmqp.numerics.validation import as_finite
from svmqp.solving.backend import Backend
from svmqp.solving.budget import Budget
from svmqp.solving.history import Callback
from svmqp.solving.options import Options
from svmqp.solving.pipeline import status_of
from svmqp.solving.refine import refine
from svmqp.solving.registry import get_backend
from svmqp.solving.runner import Runner
from svmqp.solving.solution import Status
from svmqp.solving.solve import warn_unless_optimal

_AUTO = ("piqp", "clarabel", "native")
"""In order of speed on the Maros–Mészáros QPs, which have none of a model's structure."""
_AUTO_WITH_OPTIONS = ("clarabel",)


def solve_qp(
    qp: QP,
    backend: str | Backend = "auto",
    *,
    tol: float = 1e-6,
    time_limit: float | None = None,
    max_iter: int | None = None,
    warm_start: Any = None,
    polish: bool = True,
    options: Mapping[str, Any] | None = None,
    callback: Callback | None = None,
) -> QPSolution:
    """Solve any convex QP, and check the answer against its data.

    ``"auto"`` tries PIQP, Clarabel and the native solver until one succeeds; with ``options`` it
    is Clarabel. ``warm_start`` is an earlier result or a vector ``x``. The other arguments, the
    errors and the warning are those of ``solve``. A ``P`` that is not semidefinite, beyond what
    rounding explains, is an ``InputError``.

    >>> result = solve_qp(QP(P=[[2.0]], q=[-2.0], ub=[0.5]))
    >>> result.status.value, result.x, result.z, result.objective
    ('optimal', array([0.5]), array([1.]), -0.75)
    """
    backends = _installed(_AUTO_WITH_OPTIONS if options else _AUTO)
    settings = Options(
        next(backends) if backend == "auto" else get_backend(backend),
        tol=tol,
        time_limit=time_limit,
        max_iter=max_iter,
        polish=polish,
        backend_options={} if options is None else options,
        callback=callback,
    )
    return _with_warning(
        run_qp(qp, settings, warm_start, backends if backend == "auto" else ()), tol
    )


def _installed(names: Sequence[str]) -> Iterator[Backend]:
    """Each solver is imported only when its turn comes."""
    for name in names[:-1]:
        with suppress(BackendError):
            yield get_backend(name)
    yield get_backend(names[-1])


def _with_warning(solution: QPSolution, tol: float) -> QPSolution:
    warn_unless_optimal(solution.status, solution.backend, solution.error, tol)
    return solution


def run_qp(
    qp: QP,
    options: Options,
    warm_start: Any = None,
    reserves: Iterable[Backend] = (),
    first_form: Form = Form.SCALED,
) -> QPSolution:
    """``solve_qp`` on checked options, without warnings. ``reserves`` follow a failed backend."""
    if not isinstance(qp, QP):
        raise InputError(
            f"solve_qp takes a QP, not {type(qp).__name__}; for a Problem use solve, or to_qp first"
        )
    budget, start = Budget(options.time_limit, options.max_iter), _starting_point(qp, warm_start)
    require_ordered_sides(qp)
    try:
        convex, is_convex = require_convex(qp, budget.time_left), True
    except TimeoutError:
        convex, is_convex = qp, False
    with np.errstate(all="ignore"):  # A diverged point may overflow; it then proves nothing.
        if convex is not qp:  # The ridge would give a minimum to a QP that has none.
            Subject(qp, budget).diagnose()
        search = _Search(Subject(convex, budget), Runner(options, budget), start)
        if is_convex:
            search.run(reserves, first_form)
        best = search.best or search.subject.judge(start or _at(qp, np.zeros(len(qp.q))))
    runner = search.winner
    return QPSolution(
        # Only an answer that a backend gave can be optimal.
        Status.LIMIT if search.best is None else status_of(best.error, runner),
        *best.point,
        best.objective if convex is qp else qp.objective(best.point.x),
        best.primal,
        best.dual,
        best.gap,
        runner.backend.name,
        qp.formulation,
        runner.claim,
        budget.iterations,
        runner.timings(),
        runner.backend_error(),
        tuple(record for each in search.runners for record in each.history.records),
    )


class _Search:
    """Tries each form of a QP on each backend in turn, and keeps the best answer."""

    def __init__(self, subject: Subject, runner: Runner, start: Iterate | None) -> None:
        self.subject, self.winner, self.runners, self._start = subject, runner, [runner], start
        self.best: Residuals | None = None
        self._failure: BackendError | None = None

    def run(self, reserves: Iterable[Backend], first_form: Form) -> None:
        """Go on until an answer is within ``tol``, a limit is reached, or nothing is left."""
        first, reserves = self.runners[0], iter(reserves)
        while not self._settles(self.runners[-1], first_form):
            if (backend := next(reserves, None)) is None:
                break
            self.runners.append(Runner(replace(first.options, backend=backend), first.budget))
        if self.best is None and not first.stopped_at_limit():
            raise self._failure or BackendError(
                f"{first.backend.name} gave no point and claimed '{first.claim}', "
                "which the QP's data do not bear out; try another backend"
            )
        if self.best is not None and self.subject.scaled.is_far_out(self.best.point):
            self.subject.diagnose()

    def _settles(self, runner: Runner, first_form: Form) -> bool:
        tol = runner.options.tol
        for form in Form if runner.options.retry else [first_form]:
            # A first-order method is proximal already, and a solver's refusal of the QP stands.
            is_first_order = runner.backend.capabilities.first_order
            if form == Form.PROXIMAL and (is_first_order or (self._failure and not self.best)):
                continue
            try:
                found = refine(QPAttempts(self.subject, runner, form, self._start), runner, tol)
            except BackendError as error:
                found, self._failure = None, self._failure or error
            if found is not None and (self.best is None or found.rank < self.best.rank):
                self.best, self.winner = found, runner
            if (self.best is not None and self.best.error <= tol) or runner.budget.exhausted():
                return True
        return False


def _starting_point(qp: QP, warm_start: Any) -> Iterate | None:
    if warm_start is None:
        return None
    if isinstance(warm_start, QPSolution):
        start = Iterate(warm_start.x, warm_start.y, warm_start.z)
    else:
        start = _at(qp, as_finite(warm_start, "warm_start"))
    if start.x.shape != qp.q.shape or start.y.shape != qp.l.shape:
        raise InputError(
            f"warm_start does not fit a QP of {len(qp.q):,} variables and {len(qp.l):,} rows"
        )
    return start


def _at(qp: QP, x: Floats) -> Iterate:
    return Iterate(x, np.zeros(len(qp.l)), np.zeros(len(qp.q)))
