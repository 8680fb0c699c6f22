import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import svmqp as sq
from svmqp.estimators import SVC, SVR, CustomSVM, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM


@pytest.mark.filterwarnings("ignore:class_weight leaves one class")
@parametrize_with_checks(
    [
        SVC(),
        NuSVC(nu=0.3),
        SVR(),
        NuSVR(),
        OneClassSVM(),
        LinearSVC(),
        LinearSVR(),
        CustomSVM(sq.classification),
    ]
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
