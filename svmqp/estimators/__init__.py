"""scikit-learn estimators. Changing the import is enough for ordinary code.

>>> from svmqp.estimators import SVC
>>> model = SVC(kernel="linear").fit([[1], [3]], ["no", "yes"])
>>> model.predict([[0], [5]]).tolist(), model.certificate_.gap < 1e-6
(['no', 'yes'], True)
"""

from svmqp.estimators.classifiers import SVC, NuSVC
from svmqp.estimators.custom import CustomSVM
from svmqp.estimators.linear import LinearSVC, LinearSVR
from svmqp.estimators.one_function import SVR, NuSVR, OneClassSVM
from svmqp.estimators.search.grid import GridSearchCV

__all__ = [
    "SVC",
    "SVR",
    "CustomSVM",
    "GridSearchCV",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
]
