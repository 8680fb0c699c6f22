"""Make one run, and turn whatever happens into its row."""

import time
from dataclasses import replace
from typing import Any, NamedTuple, cast

from svmqp.errors import InfeasibleError, SvmqpError, TooLargeError, UnboundedError
from svmqp.formulations.program import Program
from svmqp.formulations.qp import QP
from svmqp.general.attempts import Form
from svmqp.general.solution import QPSolution
from svmqp.general.solve import run_qp
from svmqp.modelling.problem import Problem
from svmqp.research.planning import Run
from svmqp.research.rows import Row
from svmqp.solving.backend import Answer, Backend, Settings, Stop
from svmqp.solving.pipeline import run as run_problem
from svmqp.solving.solution import Solution

_FAILURES = {
    InfeasibleError: "infeasible",
    UnboundedError: "unbounded",
    TooLargeError: "out of memory",
    MemoryError: "out of memory",
}
_STATUS_IF_TRUE = {
    Stop.SOLVED: "optimal",
    Stop.INFEASIBLE: "infeasible",
    Stop.UNBOUNDED: "unbounded",
}


class Ask(NamedTuple):
    """How to put a run to its backend, where that differs from what ``solve`` would do.

    Attributes:
        solver_tol: The tolerance in the solver's own measures.
        form: That in which a general QP is given, if it is given only once.
        own_polishing: Whether the solver may polish its own answer even if svmqp does not.
    """

    solver_tol: float | None = None
    form: Form = Form.SCALED
    own_polishing: bool = False


class _Recorder:
    """Stands before a backend, and remembers what it said, which an error would otherwise lose."""

    def __init__(self, backend: Backend, ask: Ask) -> None:
        self._backend, self._ask = backend, ask
        self.claim: Stop | None = None
        self.iterations, self.solver_tol = 0, 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def solve(self, program: Program, settings: Settings) -> Answer:
        self.solver_tol = self._ask.solver_tol or settings.tol
        polish = settings.polish or self._ask.own_polishing
        answer = self._backend.solve(program, replace(settings, tol=self.solver_tol, polish=polish))
        self.claim = Stop(answer.stop)
        self.iterations += int(answer.iterations)
        return answer


def measure(problem: Problem | QP, run: Run, ask: Ask) -> Row:
    """The row of one solve, with its solution. No failure of the backend escapes."""
    recorder = _Recorder(run.options.backend, ask)
    options = replace(run.options, backend=cast(Backend, recorder))
    began = time.perf_counter()
    try:
        if isinstance(problem, QP):
            point = run_qp(problem, options, first_form=ask.form)
            row = _solved(run, point, max(point.primal_residual, point.dual_residual))
        else:
            solution = run_problem(problem, options)
            row = _solved(run, solution, solution.certificate.violation)
    except (Exception, SystemExit) as error:
        status = next((_FAILURES[kind] for kind in _FAILURES if isinstance(error, kind)), "error")
        message = str(error) if isinstance(error, SvmqpError) else repr(error)
        seconds = time.perf_counter() - began
        row = replace(run.blank, status=status, message=message, total_time=seconds)
    if recorder.claim is None:
        return row
    promised = _STATUS_IF_TRUE.get(recorder.claim)
    return replace(
        row,
        claim=recorder.claim.value,
        claim_true=None if promised is None else row.status == promised,
        iterations=recorder.iterations,
        solver_tol=recorder.solver_tol,
    )


def _solved(run: Run, solution: Solution | QPSolution, violation: float) -> Row:
    timings, blank = solution.timings, run.blank
    whole_method = run.options.polish or run.options.working_set
    return replace(
        blank,
        formulation=solution.formulation if blank.formulation == "auto" else blank.formulation,
        status=solution.status.value,
        objective=solution.objective,
        gap=solution.gap,
        violation=violation,
        build_time=timings.build,
        setup_time=timings.setup,
        solve_time=timings.solve,
        total_time=timings.total,
        time=timings.total if whole_method else timings.build + timings.setup + timings.solve,
        solution=solution,
    )
