"""Put a general QP to a backend: scaled, as it was given, or with a proximal term."""

from enum import Enum, auto

import numpy as np
import scipy.sparse as sp

from svmqp.formulations.program import GeneralProgram, Iterate
from svmqp.formulations.qp import QP
from svmqp.general.checks import require_minimum
from svmqp.general.polish import best_rounding, polished
from svmqp.general.residuals import Judge, Residuals
from svmqp.general.scaling import ScaledQP
from svmqp.numerics.arrays import Floats, compressed_columns
from svmqp.proof.certificate import Certificate
from svmqp.solving import costs
from svmqp.solving.backend import Stop
from svmqp.solving.budget import Budget, Stage
from svmqp.solving.refine import Attempts
from svmqp.solving.runner import Runner

_MARGIN = 0.1
"""Backends measure the whole residual against its largest term, and we each entry."""
_PROXIMAL_WEIGHT = 1e-5
"""On a scaled QP. Planted singular QPs are solved about equally often from 1e-7 to 1e-3."""


class Form(Enum):
    """How the QP is put to a backend, in the order of trying."""

    SCALED = auto()
    AS_GIVEN = auto()
    PROXIMAL = auto()
    """Scaled, in the step from the last answer, with a pull towards it.

    On a wide flat optimum, an interior point method otherwise heads for a centre so far out that
    rounding ruins it. And in the step, a huge term that is settled no longer hides the rest.
    """


class Subject:
    """A convex QP with what all attempts on it share: its scaling, its judge and its diagnosis."""

    def __init__(self, qp: QP, budget: Budget) -> None:
        self.qp, self.scaled, self._budget = qp, ScaledQP.of(qp), budget
        self.judge, self._is_diagnosed = Judge(qp, self.scaled.variables), False

    def diagnose(self) -> None:
        """Raise ``InfeasibleError`` or ``UnboundedError`` if a witness can be found."""
        if not self._is_diagnosed:
            self._is_diagnosed = True
            with self._budget.stage(Stage.DIAGNOSE):
                require_minimum(self.scaled.qp, self._budget.time_left)


class QPAttempts(Attempts[Residuals]):
    """One backend's attempts at one form of the QP."""

    def __init__(self, subject: Subject, runner: Runner, form: Form, start: Iterate | None) -> None:
        self._subject, self._runner, self._form, self._start = subject, runner, form, start
        self._scaled, self._failures = subject.scaled, 0
        self._centre = np.zeros(len(subject.qp.q))
        self._last: Residuals | None = None

    def attempt(self, backend_tol: float, is_last: bool) -> Residuals | None:
        is_first_order = self._runner.backend.capabilities.first_order
        # At a tighter tolerance a solver takes the same steps to the same end. A first-order one
        # may allow itself more of them than for a rough answer, and has a last resort.
        if self._failures > is_first_order and not (is_first_order and is_last):
            return None
        runner, (program, start) = self._runner, self._posed()
        observe = None if runner.options.callback is None else self._observe
        if backend_tol < runner.options.tol:  # A rough answer is meant for polishing.
            backend_tol *= _MARGIN
        answer = runner.call(program, backend_tol, start, observe=observe)
        if answer.iterate is None:
            self._last = None
            return None
        point, tol, budget = self._in_scale(answer.iterate), runner.options.tol, runner.budget
        with budget.stage(Stage.CERTIFY):
            found = own = best_rounding(point, self._scaled, self._subject.judge, tol)
        runner.rate_answer(lambda: own.error)
        if runner.options.polish and own.error <= costs.NEAR:
            with budget.stage(Stage.POLISH):
                found = polished(point, own, self._scaled, self._subject.judge, tol, budget)
        self._record(found)
        self._last = found
        return found

    def _posed(self) -> tuple[GeneralProgram, Iterate | None]:
        """What the backend is given, and where it may start."""
        if self._form == Form.AS_GIVEN:
            return GeneralProgram(self._subject.qp, is_scaled=False), self._start
        start = None if self._start is None else self._scaled.apply(self._start)
        if self._form == Form.SCALED:
            return GeneralProgram(self._scaled.qp), start
        return GeneralProgram(_proximal_step(self._scaled.qp, self._centre)), None

    def _in_scale(self, answer: Iterate) -> Iterate:
        """The backend's point as one of the scaled QP."""
        if self._form == Form.PROXIMAL:
            return answer._replace(x=answer.x + self._centre)
        return self._scaled.apply(answer) if self._form == Form.AS_GIVEN else answer

    def _observe(self, iterate: Iterate, iterations: int) -> bool:
        self._record(self._subject.judge(self._scaled.undo(self._in_scale(iterate))), iterations)
        return self._runner.budget.out_of_time()

    def _record(self, found: Residuals, uncounted: int = 0) -> None:
        """Residuals bound nothing, and the gap means something only together with them."""
        certificate = Certificate(found.objective, -np.inf, found.error, found.primal)
        self._runner.history.add(certificate, found.point.y, uncounted=uncounted)

    def diagnose(self) -> None:
        self._subject.diagnose()

    def prepare_retry(self, best: Residuals | None) -> None:
        """Rescale around an answer that the backend stands by, or else start afresh."""
        last, runner = self._last, self._runner
        if self._form == Form.PROXIMAL:
            # Steps from a poor answer would be our own method for repairing it.
            if last is not None and last.overall_gap <= costs.NEAR:
                self._centre = last.point.x / self._scaled.variables
            else:
                self._failures += 1
        elif last is not None and runner.claim == Stop.SOLVED:
            self._scaled, self._start = self._scaled.around(last), last.point
        else:
            self._scaled, self._start = self._subject.scaled, None
            self._failures += 1


def _proximal_step(qp: QP, centre: Floats) -> QP:
    """The QP in ``x − centre``, with a small multiple of that step's squared length added."""
    values = qp.A @ centre
    changes = {
        "P": compressed_columns(qp.P + _PROXIMAL_WEIGHT * sp.identity(len(centre))),
        "q": qp.q + qp.P @ centre,
        "l": qp.l - values,
        "u": qp.u - values,
        "lb": qp.lb - centre,
        "ub": qp.ub - centre,
        "offset": 0.0,
    }
    return QP._trusted(**vars(qp) | changes)
