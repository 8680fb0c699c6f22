"""``LinearSVC`` and ``LinearSVR``, which penalise the intercept as LIBLINEAR does."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.linear_model._base import LinearClassifierMixin, SparseCoefMixin
from sklearn.utils.validation import validate_data

from svmqp.batch.members import Family
from svmqp.batch.separate import run_from
from svmqp.errors import InputError
from svmqp.estimators.base import CertifiedEstimator, as_points
from svmqp.estimators.linear_families import crammer_singer, l1_classification
from svmqp.estimators.streamed import ScoredInBlocks, one_vs_rest, with_scaled_intercept
from svmqp.kernels.definitions import Linear
from svmqp.modelling.blockwise import blockwise
from svmqp.modelling.families import classification, regression
from svmqp.modelling.fitted import FittedFunction
from svmqp.modelling.leaves import Points
from svmqp.modelling.streamed import StreamedProblem
from svmqp.multiclass.solve import MulticlassProblem
from svmqp.numerics.arrays import Floats, inner_products, is_dense, join
from svmqp.numerics.lazy import is_lazy
from svmqp.numerics.validation import as_choice, as_count, as_number
from svmqp.solving.backend import Backend
from svmqp.solving.solution import Solution
from svmqp.solving.streaming import run_streamed

_LIBLINEAR_PASSES = 1000
_REGRESSION_LOSSES = {
    "epsilon_insensitive": "hinge",
    "squared_epsilon_insensitive": "squared_hinge",
}


class _LinearModel(CertifiedEstimator):
    C: float
    loss: str
    fit_intercept: bool
    intercept_scaling: float

    def _iteration_limit(self) -> int | None:
        # The default, and the larger values that people set, ask LIBLINEAR to run to the end. As a
        # count of a backend's much smaller steps they would stop it early.
        if self.max_iter == -1 or as_count(self.max_iter, "max_iter") >= _LIBLINEAR_PASSES:
            return None
        return self.max_iter

    def _has_plain_norm(self) -> bool:
        return True

    def _intercept(self) -> str:
        """The family's kind of intercept. Unless ½b² is its penalty, it becomes a feature."""
        if not self.fit_intercept:
            return "none"
        scaling = as_number(self.intercept_scaling, "intercept_scaling", "(0, inf)")
        return "penalized" if scaling == 1 and self._has_plain_norm() else "none"

    def _points(self, X: Any) -> Points:
        points = as_points(X)
        if not self.fit_intercept or self._intercept() == "penalized":
            return points
        constant = np.full((len(points), 1), float(self.intercept_scaling))
        return Points(join([points.matrix, constant], axis=1), None)

    def _streamed(self, family: Family, X: Any, y: Any, sample_weight: Any) -> StreamedProblem:
        """The problem of a ``family`` on Dask data, with the intercept that the parameters ask."""
        self.__dict__.pop("certificate_", None)
        intercept = "free" if self.fit_intercept else "none"
        problem = family(X, y, intercept=intercept, sample_weight=sample_weight)
        assert isinstance(problem, StreamedProblem)
        validate_data(self, problem.stream.example, skip_check_array=True, y=np.zeros(1))
        if not self.fit_intercept:
            return problem
        scaling = as_number(self.intercept_scaling, "intercept_scaling", "(0, inf)")
        return with_scaled_intercept(problem, scaling)

    def _keep(self, weights: Floats, intercepts: Floats, solutions: Sequence[Solution]) -> None:
        if weights.shape[-1] > self.n_features_in_:
            intercepts = self.intercept_scaling * weights[..., -1].reshape(-1)
        self.coef_ = np.ascontiguousarray(weights[..., : self.n_features_in_])
        self.intercept_ = intercepts if self.fit_intercept else 0.0
        self.n_iter_ = max(solution.iterations for solution in solutions)


class LinearSVC(ScoredInBlocks, LinearClassifierMixin, SparseCoefMixin, _LinearModel):  # type: ignore[misc]
    """Linear classification, with the parameters of ``sklearn.svm.LinearSVC``.

    Every combination of ``penalty``, ``loss`` and ``dual`` works. The added parameters are those
    of ``SVC``.
    """

    penalty: str
    multi_class: str
    class_weight: Any
    _strategy = "ovr"

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-6,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = _LIBLINEAR_PASSES,
        backend: str | Backend = "auto",
        formulation: str = "auto",
        warm_start: bool = False,
    ) -> None:
        self._store(locals())

    def _has_plain_norm(self) -> bool:
        return self.penalty == "l2" and self.multi_class == "ovr"

    def _family(self) -> Family | None:
        C = as_number(self.C, "C", "(0, inf)")
        loss = as_choice(self.loss, "loss", ("hinge", "squared_hinge"))
        if not self._has_plain_norm():
            return None
        return partial(classification, C=C, loss=loss, intercept=self._intercept())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve one problem for each class, or with ``"crammer_singer"`` one for them all."""
        C = as_number(self.C, "C", "(0, inf)")
        loss = as_choice(self.loss, "loss", ("hinge", "squared_hinge"))
        joint = as_choice(self.multi_class, "multi_class", ("ovr", "crammer_singer")) != "ovr"
        l1 = as_choice(self.penalty, "penalty", ("l1", "l2")) == "l1" and not joint
        if any(map(is_lazy, (X, y, sample_weight))):
            if (family := self._family()) is None:
                raise InputError(
                    'penalty="l1" and multi_class="crammer_singer" cannot stream. If the Dask data '
                    "fits in memory, load it yourself with .compute()"
                )
            self._fit_streamed(self._streamed(family, X, y, sample_weight))
            return self
        X, y = self._training_data(X, y, labels=True)
        points = self._points(X)
        arguments: dict[str, Any] = {
            "strategy": "ovr",
            "sample_weight": sample_weight,
            "class_weight": self.class_weight,
        }
        # For two classes the joint model is the hinge SVM with twice the C.
        family = self._family() or partial(classification, C=2 * C, intercept="none")
        width, used = points.matrix.shape[1], None
        if l1 and not is_dense(points.matrix) and points.matrix.nnz:
            # The norm has a row for each feature, and most hashed features are empty.
            used = np.flatnonzero(np.bincount(points.matrix.indices))
            points = Points(points.matrix[:, used], None)
        if l1:
            family = partial(l1_classification, C=C, loss=loss)
        problem = MulticlassProblem(family, points, y, **arguments)
        self.classes_ = problem.labels.classes
        solutions: Sequence[Solution]
        if joint and len(self.classes_) > 2:
            start = self._starts[0] if self.warm_start and self._starts else None
            whole = crammer_singer(points, problem.labels, C)
            solutions = [run_from(whole, self._options(), start)]
            weights, intercepts = solutions[0].w.T, np.zeros(len(self.classes_))
        else:
            solved = self._solve_multiclass(problem)
            weights, intercepts = solved.predictor.coefficients, solved.predictor.intercepts
            solutions = solved.solutions
        if used is not None:
            weights, narrow = np.zeros((len(weights), width)), weights
            weights[:, used] = narrow
        self._keep(weights, intercepts, solutions)
        self._report(solutions)
        return self

    def _fit_streamed(self, problem: StreamedProblem) -> None:
        self.classes_, solutions = one_vs_rest(problem, self.class_weight, self._options())
        weights, intercepts = zip(*((each.w, each.b) for each in solutions), strict=True)
        self._keep(np.array(weights), np.array(intercepts), solutions)
        self._report(solutions)

    @blockwise
    def decision_function(self, X: Any) -> Any:
        """The function at each row; for more than two classes, a column for each."""
        matrix = as_points(self._unlabelled_data(X, reset=False)).matrix
        scores = inner_products(matrix, self.coef_) + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @blockwise
    def predict(self, X: Any) -> Any:
        """The class of each row."""
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0) * 1]


class LinearSVR(ScoredInBlocks, RegressorMixin, _LinearModel):  # type: ignore[misc]
    """Linear regression, with the parameters of ``sklearn.svm.LinearSVR``.

    The added parameters are those of ``SVC``.
    """

    epsilon: float

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-6,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = _LIBLINEAR_PASSES,
        backend: str | Backend = "auto",
        formulation: str = "auto",
        warm_start: bool = False,
    ) -> None:
        self._store(locals())

    def _family(self) -> Family:
        loss = _REGRESSION_LOSSES[as_choice(self.loss, "loss", _REGRESSION_LOSSES)]
        return partial(
            regression, C=self.C, epsilon=self.epsilon, loss=loss, intercept=self._intercept()
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the regression problem."""
        if any(map(is_lazy, (X, y, sample_weight))):
            problem = self._streamed(self._family(), X, y, sample_weight)
            solution = run_streamed(problem, self._options())
        else:
            X, y = self._training_data(X, y)
            solution = self._solve_single(self._family(), self._points(X), y, sample_weight)
        self._keep(solution.w, np.array([solution.b]), [solution])
        self._report([solution])
        return self

    @blockwise
    def predict(self, X: Any) -> Floats:
        """The fitted function at each row."""
        matrix = as_points(self._unlabelled_data(X, reset=False)).matrix
        return FittedFunction(Linear(), self.coef_, self.intercept_).values(matrix)
