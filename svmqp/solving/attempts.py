"""Put one row form to the backend: scale it, formulate it, judge the answer, perhaps polish it.

The backend's answer stays its own. It is polished only once it is near the optimum by itself.
"""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from svmqp.formulations import formulate
from svmqp.formulations.program import Iterate
from svmqp.numerics.arrays import typical
from svmqp.proof.diagnosis import require_feasible, require_solvable
from svmqp.rows.form import Point
from svmqp.solving import costs
from svmqp.solving.backend import Answer, Stop
from svmqp.solving.budget import Stage
from svmqp.solving.framing import Framing
from svmqp.solving.judge import Judge, Judged
from svmqp.solving.refine import Attempts, refine
from svmqp.solving.runner import Runner


class Role(Enum):
    """What a QP is to the problem that is being solved."""

    WHOLE = auto()
    PART = auto()
    """Some rows, to be solved to the end."""
    STEP = auto()
    """Some rows that will be revisited, so that progress is enough."""


class Request(NamedTuple):
    """What to ask of the backend.

    Attributes:
        multiplier: The size that the multipliers are expected to have, if it is known.
        baseline: The error of an answer of zeros, if it may be far below 1. An answer earns its
            polishing by being much better than that.
        polish: False if the answer only shows what to solve next.
    """

    formulation: str
    tol: float
    role: Role = Role.WHOLE
    start: Point | None = None
    multiplier: float | None = None
    baseline: float = 1.0
    polish: bool = True


class Reply(NamedTuple):
    """The backend's answer, repaired and perhaps polished.

    Attributes:
        judged: None for a step that came exactly on its bounds, which the next round judges.
        is_near: Whether the backend came near the optimum by itself.
    """

    point: Point
    judged: Judged | None
    is_near: bool

    @property
    def error(self) -> float:
        """The certificate's error; 0 for a step that needs none."""
        return 0.0 if self.judged is None else self.judged.error

    @property
    def rank(self) -> tuple[float, ...]:
        """Least for the best reply."""
        return () if self.judged is None else self.judged.rank


def ask_backend(judge: Judge, runner: Runner, request: Request) -> Reply | None:
    """The best that the backend does on the judge's problem; None if it gives no point."""
    return refine(_FormAttempts(judge, runner, request), runner, request.tol)


class _FormAttempts(Attempts[Reply]):
    def __init__(self, judge: Judge, runner: Runner, request: Request) -> None:
        self._judge, self._runner, self._request = judge, runner, request
        self._framing = Framing.first(judge.units, request.start, request.multiplier)
        self._latest: Judged | None = None

    def attempt(self, backend_tol: float, is_last: bool) -> Reply | None:
        runner, request = self._runner, self._request
        point, answer = self._call(backend_tol)
        if point is None:
            return None
        # The next round judges it, and a large kernel's product is too dear to compute twice.
        is_solved_part = request.role == Role.PART and answer.stop == Stop.SOLVED
        is_solved_part &= answer.iterations > 0
        form = self._judge.form
        can_wait = request.role == Role.STEP or (is_solved_part and bool(form.kernels))
        if answer.on_bounds and can_wait and not self._framing.has_misled(form, point.alpha):
            runner.rate_answer(lambda: self._own_error(point, self._judge(point)))
            return Reply(point, None, True)
        self._latest = judged = self._judge(point)
        error = self._own_error(point, judged)
        runner.rate_answer(lambda: error)
        anchor = self._framing.anchor
        baseline = request.baseline if anchor is None else anchor.error
        is_near = error <= min(costs.NEAR, max(costs.NEAR * baseline, request.tol))
        # On linear data, a backend that finds exact bounds gains digits faster than polishing.
        beats_retry = bool(form.kernels) or is_last
        is_wanted = not answer.on_bounds or (beats_retry and judged.error > request.tol)
        is_wanted |= request.role == Role.WHOLE and self._judge.polishes_cheaply
        may_polish = request.polish and runner.options.polish
        if is_near and is_wanted and may_polish and not runner.budget.out_of_time():
            judged = self._judge.polish(judged, request.tol)
        if request.role == Role.WHOLE:
            runner.history.add(judged.proof.certificate, judged.point.alpha)
        return Reply(judged.point, judged, is_near)

    def _call(self, backend_tol: float) -> tuple[Point | None, Answer]:
        runner, request, framing = self._runner, self._request, self._framing
        with runner.budget.stage(Stage.BUILD):
            is_dual = request.formulation == "dual"
            chain = framing.chain(
                self._judge.form, for_dual=is_dual, may_retry=runner.options.retry
            )
            program, first = formulate(chain.form, request.formulation), None
            start = framing.start if framing.anchor is None else framing.anchor.point
            if start is not None and runner.backend.capabilities.warm_start:
                first = program.embed(chain.apply(start))

        def point_of(iterate: Iterate) -> Point:
            return chain.undo(program.recover(iterate))

        is_watched = request.role == Role.WHOLE and runner.options.callback is not None
        answer = runner.call(
            program,
            backend_tol,
            first,
            partial=request.role == Role.STEP,
            observe=self._observer(point_of) if is_watched else None,
        )
        return None if answer.iterate is None else point_of(answer.iterate), answer

    def _observer(self, point_of: Callable[[Iterate], Point]) -> Callable[[Iterate, int], bool]:
        def observe(iterate: Iterate, iterations: int) -> bool:
            proof = self._judge(point_of(iterate)).proof
            self._runner.history.add(proof.certificate, proof.point.alpha, uncounted=iterations)
            return self._runner.budget.out_of_time()

        return observe

    def _own_error(self, point: Point, judged: Judged) -> float:
        """The answer's error. Multipliers that needed much repair were not near the optimum."""
        repaired, error, units = judged.point.alpha, judged.error, self._judge.units
        may_be_eased = error > costs.NEAR and self._runner.options.retry
        if may_be_eased and (eased := self._framing.eased(self._judge.form, repaired)) is not None:
            error = min(error, Judge.of(eased, units, self._runner.budget)(judged.point).error)
        size = max(float(np.abs(repaired).max()), units.multiplier)
        repair = float(np.abs(repaired - point.alpha).max()) / size
        return max(error, repair) if repair > costs.NEAR else error

    def diagnose(self) -> None:
        form, seconds = self._judge.form, self._runner.budget.time_left
        if self._request.role == Role.WHOLE:
            require_solvable(*self._judge.diagnosed(), seconds)
        else:  # Some rows of a problem with feasible multipliers are bounded.
            require_feasible(form, seconds)

    def prepare_retry(self, best: Reply | None) -> None:
        form, units, judged = self._judge.form, self._judge.units, best and best.judged
        if (
            judged is not None
            and self._latest is not None
            and judged.error > costs.INFORMATIVE_ERROR
        ):
            # Of two poor answers, the higher bound says more about the multipliers.
            judged = max(judged, self._latest, key=lambda each: each.proof.certificate.bound)
        if judged is not None and not form.target.any():  # Its residual unit was only a guess.
            units = replace(units, residual=typical(np.abs(judged.residual)) or units.residual)
            self._judge = self._judge.with_units(units)
        self._framing = self._framing.next(form, units, judged)
