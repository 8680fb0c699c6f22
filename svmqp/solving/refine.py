"""The one loop that asks a backend again, tighter and rescaled, for models and general QPs."""

from abc import ABC, abstractmethod
from typing import Any, Generic, Protocol, TypeVar

from svmqp.errors import BackendError
from svmqp.solving import costs
from svmqp.solving.backend import Stop
from svmqp.solving.budget import Stage
from svmqp.solving.runner import Runner


class Ranked(Protocol):
    """An answer that has been judged."""

    @property
    def error(self) -> float:
        """What ``tol`` is compared with."""

    @property
    def rank(self) -> Any:
        """Least for the best answer."""


Result = TypeVar("Result", bound=Ranked)


class Attempts(ABC, Generic[Result]):
    """One QP, as it is put to the backend again and again."""

    @abstractmethod
    def attempt(self, backend_tol: float, is_last: bool) -> Result | None:
        """Call the backend once, and judge its answer; None if it gives no point."""

    @abstractmethod
    def diagnose(self) -> None:
        """Raise ``InfeasibleError`` or ``UnboundedError`` if a witness can be found."""

    @abstractmethod
    def prepare_retry(self, best: Result | None) -> None:
        """Rescale, and choose a start, by what the attempts so far have shown."""


def refine(attempts: Attempts[Result], runner: Runner, tol: float) -> Result | None:
    """The best answer of as many attempts as it takes to reach ``tol``, or as could help."""
    best: Result | None = None
    ladder, is_diagnosed = backend_tolerances(runner, tol), False
    for count, backend_tol in enumerate(ladder, start=1):
        found = attempts.attempt(backend_tol, is_last=count == len(ladder))
        if found is not None and (best is None or found.rank < best.rank):
            best = found
        if (best is not None and best.error <= tol) or runner.budget.exhausted():
            break
        is_suspect = runner.claim != Stop.SOLVED or count >= min(2, len(ladder))
        if is_suspect and not is_diagnosed:
            with runner.budget.stage(Stage.DIAGNOSE):
                attempts.diagnose()
            is_diagnosed = True
        attempts.prepare_retry(best)
    if runner.refusal:
        raise BackendError(f"{runner.backend.name} gave no point: {runner.refusal}")
    return best


def backend_tolerances(runner: Runner, tol: float) -> list[float]:
    """What to ask of the backend at each attempt. Its measures are not ours, so ask for more."""
    capabilities, options = runner.backend.capabilities, runner.options
    first = capabilities.tol_ratio * tol
    if not options.retry:
        return [first]
    # Polishing, ours or the solver's own, often finishes a first-order method's rough answer.
    rough = costs.ROUGH_TOLERANCES[not options.polish :] if capabilities.first_order else ()
    tight = [max(first * factor, costs.TIGHTEST_TOLERANCE) for factor in costs.TIGHTENINGS]
    return [each for each in rough if each > first] + tight
