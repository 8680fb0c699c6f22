import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmqp as sq
from svmqp.estimators import CustomSVM
from tests.data import breast_cancer

X, y = breast_cancer(90)
GROUP = X[:, 1] > 0


def plain(X, y, C=1.0, gamma=0.1):
    f = sq.Function(sq.RBF(gamma))
    return sq.Problem(0.5 * sq.squared_norm(f) + C * sq.hinge(y * f(X)))


def fair(X, y, group, gap=0.1):
    problem = sq.classification(X, y)
    return problem.subject_to(problem.f(X[~group]).mean() - problem.f(X[group]).mean() <= gap)


def test_a_search_in_a_pipeline_equals_scikit_learns():
    def search(model, step):
        grid = {f"{step}__C": [0.1, 10], f"{step}__gamma": [0.01, 0.3]}
        pipeline = make_pipeline(StandardScaler(), model)
        return GridSearchCV(pipeline, grid, cv=2).fit(X, y).cv_results_["mean_test_score"]

    assert_allclose(search(CustomSVM(plain), "customsvm"), search(svm.SVC(), "svc"))


def test_data_given_to_fit_is_split_with_the_folds():
    search = GridSearchCV(CustomSVM(fair), {"gap": [0.05]}, cv=2, error_score="raise")
    values = search.fit(X, y, group=GROUP).decision_function(X)
    assert values[~GROUP].mean() - values[GROUP].mean() == pytest.approx(0.05)


def test_parameters_clone_and_typos_are_refused():
    model = clone(CustomSVM(plain, C=3)).set_params(gamma=2, tol=1e-4)
    assert {"C": 3, "gamma": 2, "tol": 1e-4}.items() <= model.get_params().items()
    with pytest.raises(sq.InputError, match="unknown parameter 'gama'"):
        model.set_params(gama=1)


def test_the_first_of_several_functions_predicts():
    def with_teacher(X, y):
        f, slack = sq.Function(), sq.Function()
        objective = sq.squared_norm(f) + sq.squared_norm(slack) + slack(X).sum()
        return sq.Problem(objective, [y * f(X) >= 1 - slack(X), slack(X) >= 0])

    problem = with_teacher(X, 2.0 * y - 1)
    expected = sq.solve(problem).value(problem.functions[0](X))
    assert_allclose(CustomSVM(with_teacher).fit(X, y).decision_function(X), expected, atol=1e-6)


def test_a_pickle_holds_no_training_rows():
    stored = pickle.dumps(CustomSVM(fair, warm_start=True).fit(X, y, group=GROUP))
    assert not any(row[:1].tobytes() in stored for row in X)
    assert np.mean(pickle.loads(stored).predict(X) == y) > 0.7


def test_build_must_return_a_problem():
    with pytest.raises(sq.InputError, match="must return a Problem"):
        CustomSVM(lambda X, y: None).fit(X, y)
