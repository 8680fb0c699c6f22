"""``SVC`` and ``NuSVC``."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from svmqp.batch.members import Family
from svmqp.errors import InputError
from svmqp.estimators.base import as_points
from svmqp.estimators.kernel_machine import KernelChoice, KernelMachine
from svmqp.estimators.nu_pairs import NuPairs
from svmqp.estimators.streamed import ScoredInBlocks
from svmqp.modelling.blockwise import blockwise
from svmqp.modelling.coupling import Sigmoids
from svmqp.modelling.families import classification, nu_classification
from svmqp.multiclass.solve import MulticlassProblem, linear_weights
from svmqp.numerics.arrays import Floats, Matrix
from svmqp.numerics.validation import as_choice, as_number
from svmqp.solving.backend import Backend


def _has_probabilities(estimator: "_PairwiseClassifier") -> bool:
    if not estimator._wants_probabilities():
        raise AttributeError("probabilities need probability=True, or CalibratedClassifierCV")
    return True


class _PairwiseClassifier(ScoredInBlocks, ClassifierMixin, KernelMachine):  # type: ignore[misc]
    class_weight: Any
    probability: bool | str
    decision_function_shape: str
    break_ties: bool
    random_state: Any
    _strategy = "ovo"
    _sigmoids: Sigmoids | None = None
    _calibrated: Any = None  # In pickles of version 0.1.0, this gives the probabilities.

    def _wants_probabilities(self) -> bool:
        return bool(self.probability) and self.probability != "deprecated"

    def _family(self) -> Family:
        raise NotImplementedError

    def _problem(self, X: Any, y: Any, **arguments: Any) -> MulticlassProblem:
        return MulticlassProblem(self._family(), X, y, **arguments)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve one problem for each pair of classes."""
        as_choice(self.decision_function_shape, "decision_function_shape", ("ovr", "ovo"))
        data, y = self._training_data(self._gram_if_objects(X), y, labels=True)
        points = as_points(data)
        problem = self._problem(
            points,
            y,
            kernel=self._kernel_for(points.matrix, sample_weight),
            sample_weight=sample_weight,
            class_weight=self.class_weight,
        )
        solution = self._solve_multiclass(problem, probabilities=self._wants_probabilities())
        self._predictor = solution.predictor
        self.classes_, self.class_weight_ = problem.labels.classes, problem.labels.factors
        # With more than two classes, scikit-learn's values are positive for the first of a pair.
        self._sign = 1.0 if len(self.classes_) == 2 else -1.0
        self._describe(data, solution.support, self._sign * solution.dual, self._predictor.points)
        self.intercept_ = self._sign * self._predictor.intercepts
        self.n_support_ = solution.counts.astype(np.int32)
        self.n_iter_ = np.array([each.iterations for each in solution.solutions])
        self._sigmoids, self._calibrated = solution.sigmoids, None
        self._report(solution.solutions)
        return self

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """A value for each row; with more classes, for each class (``"ovr"``) or pair of them."""
        X = self._new_data(X)
        if self.decision_function_shape == "ovo" and len(self.classes_) > 2:
            return -self._predictor.model_values(X)
        return self._predictor.decision_function(X)

    @blockwise
    def predict(self, X: Any) -> Any:
        """The class with most votes for each row."""
        X = self._new_data(X)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'")
        return self._predictor.predict(X, break_ties=self.break_ties)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    @blockwise
    def predict_proba(self, X: Any) -> Any:
        """Each class's probability, by Platt scaling of each pair and pairwise coupling."""
        if self._calibrated is not None:
            return self._calibrated.predict_proba(X)
        X = self._new_data(X)
        if self._sigmoids is None:
            raise NotFittedError("predict_proba needs a fit with probability=True")
        return self._sigmoids.probabilities(self._predictor.model_values(X))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of ``predict_proba``."""
        return np.log(self.predict_proba(X))

    @property
    def probA_(self) -> Floats:
        """LIBSVM's first parameter of each pair's sigmoid; empty without probabilities."""
        check_is_fitted(self)
        return np.empty(0) if self._sigmoids is None else -self._sigmoids.slopes

    @property
    def probB_(self) -> Floats:
        """LIBSVM's second parameter of each pair's sigmoid; empty without probabilities."""
        check_is_fitted(self)
        return np.empty(0) if self._sigmoids is None else self._sigmoids.offsets.copy()

    def _weights(self) -> Matrix:
        predictor = self._predictor
        if predictor.points is None:
            return self._sign * predictor.coefficients
        return self._sign * linear_weights(
            predictor.coefficients, predictor.counts, predictor.points
        )


class SVC(_PairwiseClassifier):
    """C-support vector classification, with the parameters of ``sklearn.svm.SVC``.

    ``tol`` is the certified gap, ``backend`` and ``formulation`` are those of ``svmqp.solve``, and
    with ``warm_start`` each fit starts from the last. ``certificate_`` holds what was proved.
    """

    C: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-6,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        class_weight: Any = None,
        probability: bool | str = "deprecated",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        backend: str | Backend = "auto",
        formulation: str = "auto",
        warm_start: bool = False,
    ) -> None:
        self._store(locals())

    def _family(self) -> Family:
        return partial(classification, C=as_number(self.C, "C", "(0, inf]"))


class NuSVC(_PairwiseClassifier):
    """ν-support vector classification, with the parameters of ``sklearn.svm.NuSVC``.

    ν is a share of each pair's total weight. The added parameters are those of ``SVC``.
    """

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-6,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        class_weight: Any = None,
        probability: bool | str = "deprecated",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        backend: str | Backend = "auto",
        formulation: str = "auto",
        warm_start: bool = False,
    ) -> None:
        self._store(locals())

    def _family(self) -> Family:
        return partial(nu_classification, nu=as_number(self.nu, "nu", "(0, 1]"))

    def _problem(self, X: Any, y: Any, **arguments: Any) -> MulticlassProblem:
        return NuPairs(self._family(), self.nu, X, y, **arguments)
