from dataclasses import dataclass

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import svmqp as sq
from svmqp.estimators import SVC, SVR, CustomSVM, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM


# A function's repr holds its address, which would give each pytest worker different test names.
@dataclass(frozen=True)
class Classifier:
    def __call__(self, X, y, C=1.0, sample_weight=None):
        f = sq.Function(sq.RBF(0.5))
        return sq.Problem(sq.squared_norm(f) + C * sq.hinge(y * f(X), weights=sample_weight))


@dataclass(frozen=True)
class Regressor:
    def __call__(self, X, y, C=1.0, sample_weight=None):
        f = sq.Function()
        return sq.Problem(sq.squared_norm(f) + C * sq.huber(y - f(X), 1.0, weights=sample_weight))


@dataclass(frozen=True)
class Ball:
    def __call__(self, X, nu=0.3, sample_weight=None):
        return sq.one_class(X, nu, kernel=sq.RBF(0.5), sample_weight=sample_weight)


@pytest.mark.filterwarnings("ignore:class . against class")
@parametrize_with_checks(
    [
        SVC(),
        NuSVC(nu=0.3),
        SVR(),
        NuSVR(),
        OneClassSVM(),
        LinearSVC(),
        LinearSVR(),
        CustomSVM(Classifier()),
        CustomSVM(Regressor(), task="regression"),
        CustomSVM(Ball(), task="outliers"),
    ]
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
