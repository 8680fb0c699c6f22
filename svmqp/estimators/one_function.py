"""``SVR``, ``NuSVR`` and ``OneClassSVM``: the kernel machines that are one solve."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin, RegressorMixin

from svmqp.batch.members import Family
from svmqp.estimators.kernel_machine import KernelChoice, KernelMachine
from svmqp.estimators.streamed import ScoredInBlocks
from svmqp.modelling.blockwise import blockwise
from svmqp.modelling.families import nu_regression, one_class, regression
from svmqp.numerics.arrays import Floats, Matrix
from svmqp.solving.backend import Backend
from svmqp.solving.solution import Solution


class _OneFunction(KernelMachine):
    def _family(self) -> Family:
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Solution:
        solution = self._solve_single(self._family(), self._points(X), y, sample_weight)
        assert solution.predictor is not None
        self._predictor, support = solution.predictor, solution.support
        self._describe(X, support, solution.alpha[None, support], self._predictor.function.points)
        self.intercept_ = np.array([solution.b])
        self.n_support_ = np.array([len(support)], dtype=np.int32)
        self.n_iter_ = solution.iterations
        return solution

    def _weights(self) -> Matrix:
        return self._predictor.function.coefficients[None, :].copy()


class _Regressor(ScoredInBlocks, RegressorMixin, _OneFunction):  # type: ignore[misc]
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the regression problem."""
        X, y = self._training_data(self._gram_if_objects(X), y)
        self._report([self._fit(X, y, sample_weight)])
        return self

    @blockwise
    def predict(self, X: Any) -> Floats:
        """The fitted function at each row."""
        X = self._new_data(X)
        return self._predictor.decision_function(X)


class SVR(_Regressor):
    """ε-support vector regression, with the parameters of ``sklearn.svm.SVR``.

    The added parameters are those of ``SVC``.
    """

    C: float
    epsilon: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-6,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        backend: str | Backend = "auto",
        formulation: str = "auto",
        warm_start: bool = False,
    ) -> None:
        self._store(locals())

    def _family(self) -> Family:
        return partial(regression, C=self.C, epsilon=self.epsilon)


class NuSVR(_Regressor):
    """ν-support vector regression, with the parameters of ``sklearn.svm.NuSVR``.

    The added parameters are those of ``SVC``.
    """

    nu: float
    C: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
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
        backend: str | Backend = "auto",
        formulation: str = "auto",
        warm_start: bool = False,
    ) -> None:
        self._store(locals())

    def _family(self) -> Family:
        return partial(nu_regression, C=self.C, nu=self.nu)


class OneClassSVM(OutlierMixin, _OneFunction):  # type: ignore[misc]
    """Novelty detection, with the parameters of ``sklearn.svm.OneClassSVM``.

    The added parameters are those of ``SVC``.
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
        backend: str | Backend = "auto",
        formulation: str = "auto",
        warm_start: bool = False,
    ) -> None:
        self._store(locals())

    def _family(self) -> Family:
        return partial(one_class, nu=self.nu)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the region that holds all but a share ν of the data. ``y`` is ignored."""
        X = self._unlabelled_data(self._gram_if_objects(X), reset=True)
        self._report([self._fit(X, None, sample_weight)])
        self.offset_ = -self.intercept_
        return self

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """A value for each row that is negative for an outlier."""
        X = self._new_data(X)
        return self._predictor.decision_function(X)

    @blockwise
    def score_samples(self, X: Any) -> Floats:
        """``decision_function`` without its offset."""
        scores: Floats = self.decision_function(X) + self.offset_
        return scores

    @blockwise
    def predict(self, X: Any) -> Any:
        """+1 for an inlier or a row on the boundary, and −1 for an outlier."""
        return np.where(self.decision_function(X) >= 0, 1, -1)
