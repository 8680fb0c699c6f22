"""The answer to a general QP."""

import math
from dataclasses import dataclass

from svmqp.numerics.arrays import Floats
from svmqp.solving.backend import Stop
from svmqp.solving.history import Record
from svmqp.solving.runner import Timings
from svmqp.solving.solution import Status


@dataclass(frozen=True, eq=False, repr=False)
class QPSolution:
    """What ``solve_qp`` returns. The three errors are relative, and the same in any units.

    Attributes:
        status: ``"optimal"`` if all three errors are within ``tol``, else ``"inaccurate"`` or
            ``"limit"``.
        x: The variables, within their bounds.
        y: The multipliers of the rows, with ``Px + q + Aᵀy + z = 0``.
        z: The multipliers of the bounds.
        objective: The objective at ``x``, offset included.
        primal_residual: The worst violation of a row.
        dual_residual: The worst entry of ``Px + q + Aᵀy + z``.
        gap: The duality gap, plus what the residuals could add to it.
        backend: The backend that gave this answer.
        formulation: That of the QP.
        claim: Why the backend said that it stopped, the last time.
        iterations: The backend's own iterations, over all its solves.
        timings: Where the time went.
        backend_error: The error of the backend's own last answer, before any polishing.
        history: A record for each answer and each observed iterate, with ``error`` as its gap.
    """

    status: Status
    x: Floats
    y: Floats
    z: Floats
    objective: float
    primal_residual: float
    dual_residual: float
    gap: float
    backend: str
    formulation: str
    claim: Stop | None
    iterations: int
    timings: Timings
    backend_error: float = math.nan
    history: tuple[Record, ...] = ()

    @property
    def error(self) -> float:
        """The largest of the residuals and the gap, which ``tol`` is compared with."""
        return max(self.primal_residual, self.dual_residual, self.gap)

    def __repr__(self) -> str:
        return (
            f"<QPSolution {self.status}: objective {self.objective:.7g}, gap {self.gap:.1e}, "
            f"residuals {self.primal_residual:.1e} and {self.dual_residual:.1e}; "
            f"{self.backend}, {self.timings.total:.3g} s>"
        )
