"""What ``solve`` returns."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.files.atomic import FilePath
from svmqp.modelling.affine import Affine
from svmqp.modelling.evaluation import Evaluator
from svmqp.modelling.expressions import Constraint, Expression
from svmqp.modelling.fitted import FittedFunction, Predictor
from svmqp.modelling.leaves import FunctionSpace, Unknown
from svmqp.modelling.objective import Loss, Objective
from svmqp.numerics.arrays import Floats, Indices
from svmqp.numerics.lazy import is_lazy
from svmqp.proof.certificate import Certificate
from svmqp.rows.form import Point
from svmqp.solving.backend import Stop
from svmqp.solving.history import Record
from svmqp.solving.plan import Plan
from svmqp.solving.runner import Timings
from svmqp.storage.formats import opened_model, save_model
from svmqp.storage.model import Model, SeveralFunctions


class Status(StrEnum):
    """``"optimal"`` if the certificate is within ``tol``; if not, whether a limit was the cause."""

    OPTIMAL = "optimal"
    INACCURATE = "inaccurate"
    LIMIT = "limit"


class _Unavailable(InputError, AttributeError):
    """A property that this solution does not have, so that ``hasattr`` is false too."""


@dataclass(frozen=True, eq=False)
class Unknowns:
    """The value of everything in a problem, and the point of the row form behind them."""

    functions: Mapping[FunctionSpace, FittedFunction]
    variables: Mapping[Unknown, Floats]
    multipliers: Mapping[Loss | Constraint, Floats]
    point: Point
    row_counts: tuple[int, ...]
    slope: float

    def evaluate(self, expression: Expression | Affine) -> Floats:
        """An expression's entries."""
        return self.evaluator().entries(expression)

    def evaluator(self) -> Evaluator:
        """The values in the terms of the language."""
        return Evaluator(self.functions, self.variables, self.multipliers)


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A fitted model with its certificate.

    Attributes:
        status: ``"optimal"``, ``"inaccurate"`` or ``"limit"``.
        certificate: The objective, the dual bound, their gap and the worst violation.
        alpha: One multiplier a sample, in row order: 0 ≤ α ≤ C for classification, and signed
            for regression. For a hand-written model, those of its first loss on a function.
            Empty for a linear model that was loaded from a file, and a lazy array for Dask data.
        backend: The backend that solved it.
        formulation: The QP that the backend was given.
        working_set: Whether that was a series of small QPs, and not the whole one.
        claim: Why the backend said that it stopped, the last time; None if time ran out before
            it was called.
        iterations: The backend's own iterations, over all its solves.
        timings: Where the time went.
        predictor: All that prediction needs; None unless the problem has one function.
        plan: What ran, and where the time went. Print it.
        backend_error: How far the backend got alone: the certified error of its last answer, on
            the QP that it was given. Infinite if that had no point.
        history: A ``Record`` for each certificate and round.
    """

    status: Status
    certificate: Certificate
    alpha: Floats
    backend: str
    formulation: str
    working_set: bool
    claim: Stop | None
    iterations: int
    timings: Timings
    predictor: Predictor | None
    unknowns: Unknowns | None = None
    plan: Plan | None = None
    backend_error: float = math.nan
    history: tuple[Record, ...] = ()

    @property
    def objective(self) -> float:
        """The primal objective of the returned model."""
        return self.certificate.objective

    @property
    def gap(self) -> float:
        """The certified relative distance of ``objective`` from the optimum."""
        return self.certificate.gap

    @property
    def support(self) -> Indices:
        """The rows whose ``alpha`` is not zero."""
        if self.unknowns is None and not len(self.alpha):
            raise _Unavailable("the file of a linear model keeps nothing about its training rows")
        return self.alpha.nonzero()[0]

    @property
    def w(self) -> Floats:
        """The weights of a linear model."""
        function = self._predictor().function
        if not function.kernel.is_linear:
            raise _Unavailable(f"w exists only for a linear kernel, not {function.kernel}")
        return self._predictor().w

    @property
    def b(self) -> Any:
        """The intercept; an array if the function has several outputs."""
        return self._predictor().b

    def decision_function(self, X: Any) -> Floats:
        """``f(x)`` for each row. Positive means the larger label, or an inlier."""
        return self._predictor().decision_function(X)

    def predict(self, X: Any) -> Any:
        """For each row a label, a value or a score, or +1 for an inlier and −1 for an outlier."""
        return self._predictor().predict(X)

    def value(self, expression: Expression | Objective) -> Any:
        """An expression or an objective term, as a float or an array. It may use new data."""
        return self._unknowns().evaluator().value(expression)

    def dual(self, constraint: Constraint | Objective) -> Any:
        """The multipliers of a constraint or of one loss term, as a float or an array.

        An inequality's are nonnegative. An equality's multiply its left side minus its right.
        """
        return self._unknowns().evaluator().dual(constraint)

    def report(self) -> dict[str, Any]:
        """How the solve went, as plain values that JSON can hold."""
        return {
            "status": str(self.status),
            "certificate": {name: float(value) for name, value in asdict(self.certificate).items()},
            "backend": self.backend,
            "formulation": self.formulation,
            "working_set": self.working_set,
            "claim": self.claim and str(self.claim),
            "iterations": int(self.iterations),
            "timings": asdict(self.timings),
        }

    def save(self, file: FilePath, format: str = "svmqp") -> None:
        """Write what prediction needs, for ``load``. A failed write leaves an old file whole.

        Of the training data, a kernel model keeps its support vectors and a linear one nothing.

        Args:
            file: The path.
            format: ``"svmqp"``, or ``"libsvm"`` for the text file that LIBSVM reads.

        Raises:
            InputError: The format cannot hold the model, or the file cannot be written.
        """
        save_model(file, self.to_model(), format)

    def to_model(self) -> Model:
        """The part of the solution that a model file holds."""
        if self.predictor is None:
            unknowns = self._unknowns()
            return Model(SeveralFunctions.of(unknowns.functions, unknowns.variables), self.report())
        alpha = None if self.predictor.function.kernel.is_linear else self.alpha
        return Model(self.predictor, self.report(), alpha=alpha)

    def _predictor(self) -> Predictor:
        if self.predictor is None:
            raise _Unavailable(
                "the problem has several functions, or none; use value(f(X)), value(f.w) and so on"
            )
        return self.predictor

    def _unknowns(self) -> Unknowns:
        if self.unknowns is None:
            raise InputError("a loaded solution predicts, but has no problem to evaluate")
        return self.unknowns

    def __repr__(self) -> str:
        is_at_hand = len(self.alpha) and not is_lazy(self.alpha)
        support = f", {len(self.support):,} support vectors" if is_at_hand else ""
        violation = self.certificate.violation
        is_shown = violation > 0 and self.status != Status.OPTIMAL
        return (
            f"<Solution {self.status}: objective {self.objective:.7g}, gap {self.gap:.1e}"
            f"{f', violation {violation:.1e}' * is_shown}{support}; "
            f"{self.backend} on the {self.formulation} QP"
            f"{' by working sets' * self.working_set}, {self.timings.total:.3g} s>"
        )


def load(file: FilePath) -> Any:
    """Read a model file, svmqp's or LIBSVM's. No code in it can run.

    Returns:
        A ``Solution`` if the file holds one function of one solve and nothing else; otherwise a
        ``Model``. Both have ``predict`` and ``decision_function``, which take raw features.

    Raises:
        InputError: The file is missing, damaged, not a model, or from a newer svmqp.
    """
    with opened_model(file) as model:
        if not model.is_solution:
            return model
        report = model.report
        return Solution(
            Status(report["status"]),
            Certificate(**{name: float(value) for name, value in report["certificate"].items()}),
            np.zeros(0) if model.alpha is None else model.alpha,
            report["backend"],
            report["formulation"],
            bool(report["working_set"]),
            report["claim"] and Stop(report["claim"]),
            report["iterations"],
            Timings(**report["timings"]),
            model.predictor if isinstance(model.predictor, Predictor) else None,
        )
