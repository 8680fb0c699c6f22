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
from svmqp.numerics.arrays import Floats, Mask, typical
from svmqp.presolve.chain import Presolved
from svmqp.presolve.features import CentreFeatures
from svmqp.presolve.scaling import Scaling
from svmqp.proof.diagnosis import require_feasible, require_solvable
from svmqp.rows.form import Point, RowForm
from svmqp.solving import costs
from svmqp.solving.backend import Answer, Stop
from svmqp.solving.budget import Stage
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
        self._start, self._baseline = request.start, request.baseline
        self._multiplier = request.multiplier or self._expected_multiplier(request.start)
        self._moved_targets: Mask | None = None
        self._may_move_targets, self._centres_kernels = True, False
        self._anchor: Judged | None = None

    def _expected_multiplier(self, start: Point | None) -> float:
        if start is not None:
            return self._judge.units.multiplier_at(start.alpha)
        return min(
            self._judge.units.slope, costs.EXPECTED_MULTIPLIER * self._judge.units.multiplier
        )

    def attempt(self, backend_tol: float, is_last: bool) -> Reply | None:
        runner, request = self._runner, self._request
        point, answer = self._call(backend_tol)
        if point is None:
            return None
        # The next round judges it, and a large kernel's product is too dear to compute twice.
        is_solved_part = request.role == Role.PART and answer.stop == Stop.SOLVED
        if answer.on_bounds and (
            request.role == Role.STEP or (is_solved_part and self._judge.form.kernels)
        ):
            runner.rate_answer(lambda: self._own_error(point, self._judge(point)))
            return Reply(point, None, True)
        judged = self._judge(point)
        error = self._own_error(point, judged)
        runner.rate_answer(lambda: error)
        is_near = error <= min(costs.NEAR, max(costs.NEAR * self._baseline, request.tol))
        # On linear data, a backend that finds exact bounds gains digits faster than polishing.
        beats_retry = bool(self._judge.form.kernels) or is_last
        is_wanted = not answer.on_bounds or (beats_retry and judged.error > request.tol)
        may_polish = request.polish and runner.options.polish
        if is_near and is_wanted and may_polish and not runner.budget.out_of_time():
            judged = self._judge.polish(judged, request.tol)
        if request.role == Role.WHOLE:
            runner.history.add(judged.proof.certificate, judged.point.alpha)
        return Reply(judged.point, judged, is_near)

    def _call(self, backend_tol: float) -> tuple[Point | None, Answer]:
        runner, request, anchor = self._runner, self._request, self._anchor
        with runner.budget.stage(Stage.BUILD):
            form, start = self._judge.form, self._start
            if anchor is not None:
                form = form.around(anchor.point, anchor.residual).changed(offset=anchor.proof.size)
                start = form.origin()
            form = self._within_reach(form) if runner.options.retry else form
            chain = Presolved.unchanged(form, self._judge.units)
            if self._centres_kernels:
                chain = chain.then(CentreFeatures(form))
            is_dual = request.formulation == "dual"
            chain = chain.then(Scaling(chain.form, chain.units, self._multiplier, for_dual=is_dual))
            program, first = formulate(chain.form, request.formulation), None
            if start is not None and runner.backend.capabilities.warm_start:
                first = program.embed(chain.apply(start))

        def point_of(iterate: Iterate) -> Point:
            alpha, x = chain.undo(program.recover(iterate))
            if anchor is None:
                return Point(alpha, x)
            return Point(anchor.point.alpha + alpha, anchor.point.x + x)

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

    def _within_reach(self, form: RowForm) -> RowForm:
        """The form with far bounds and far targets brought nearer, since they ruin accuracy.

        That changes no answer unless one binds. Then the certificate fails, and a retry widens it.
        """
        units, fields = self._judge.units, {}
        if self._anchor is not None or costs.FAR_BOUND * self._multiplier < units.slope < np.inf:
            reach = costs.NEARER_BOUND * self._multiplier
            fields = {"lower": _nearer(form.lower, reach), "upper": _nearer(form.upper, reach)}
        is_far = np.abs(form.target) > costs.FAR_TARGET * units.residual
        if self._may_move_targets and is_far.any():
            # A row that far from its kink has its extreme slope, wherever exactly the kink is.
            reach = costs.NEARER_TARGET * units.residual
            slope = np.abs(np.where(form.target > 0, form.upper, form.lower))
            is_far &= (slope < np.inf) & (
                np.nan_to_num(slope, posinf=0.0) * form.curvature < reach / 2
            )
            fields["target"] = np.where(is_far, _nearer(form.target, reach), form.target)
            self._moved_targets = is_far
        return form.changed(**fields) if fields else form

    def _targets_may_have_bound(self, judged: Judged | None) -> bool:
        """Whether the model has come near a target that was moved, or has shown nothing."""
        if judged is None or self._moved_targets is None:
            return judged is None
        before = self._judge.form.target if self._anchor is None else self._anchor.residual
        covered = np.abs(before - judged.residual)[self._moved_targets].max(initial=0.0)
        return bool(covered > costs.NEARER_TARGET * self._judge.units.residual / 2)

    def _own_error(self, point: Point, judged: Judged) -> float:
        """The answer's error. Multipliers that needed much repair were not near the optimum."""
        repaired = judged.point.alpha
        size = max(float(np.abs(repaired).max()), self._judge.units.multiplier)
        repair = float(np.abs(repaired - point.alpha).max()) / size
        return max(judged.error, repair) if repair > costs.NEAR else judged.error

    def diagnose(self) -> None:
        form, seconds = self._judge.form, self._runner.budget.time_left
        if self._request.role == Role.WHOLE:
            require_solvable(*self._judge.diagnosed(), seconds)
        else:  # Some rows of a problem with feasible multipliers are bounded.
            require_feasible(form, seconds)

    def prepare_retry(self, best: Reply | None) -> None:
        """Rescale by what the multipliers turned out to be, or by C if nothing was learned."""
        form, units, judged = self._judge.form, self._judge.units, best and best.judged
        self._may_move_targets &= not self._targets_may_have_bound(judged)
        self._centres_kernels = units.diagonal < costs.FLAT_KERNEL * units.kernel_size
        if judged is not None and not form.target.any():  # Its residual unit was only a guess.
            units = replace(units, residual=typical(np.abs(judged.residual)) or units.residual)
            self._judge = self._judge.with_units(units)
        self._start = self._anchor = None
        if judged is not None and _is_dominated(judged):
            # Iterative refinement: in the step from this point, the terms that dominate are gone.
            self._anchor, self._baseline = judged, min(judged.error, 1.0)
            self._multiplier = self._expected_multiplier(None)
        elif judged is not None and judged.error < costs.INFORMATIVE_ERROR:
            self._multiplier, self._start = units.multiplier_at(judged.point.alpha), judged.point
        elif self._multiplier < costs.FAR_BELOW_SLOPE * units.slope:
            wider = costs.NEARER_BOUND * self._multiplier
            self._multiplier = units.slope if units.slope < np.inf else wider
        elif judged is not None:
            self._multiplier = units.multiplier_at(judged.point.alpha)
        else:
            self._multiplier = units.multiplier


def _is_dominated(judged: Judged) -> bool:
    """Whether the answer is good for the largest terms, which hide the rest from a solver."""
    dominance = judged.proof.dominance
    return dominance > costs.DOMINANT and judged.error / dominance < costs.NEAR


def _nearer(values: Floats, reach: float) -> Floats:
    return np.where(np.isinf(values), values, values.clip(-reach, reach))
