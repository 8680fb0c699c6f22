"""The linear estimators fit on Dask data, and all of them predict and score on it."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.base import clone

from svmqp import estimators
from tests.scale.helpers import lazy, make

pytestmark = pytest.mark.usefixtures("one_thread")

X, T, Y = make(12_000)
THREE = np.array(["low", "mid", "top"])[np.digitize(T, [-0.5, 1])]
WEIGHTS = np.arange(len(T)) % 3.0


@pytest.mark.parametrize(
    ("name", "y", "parameters"),
    [
        ("LinearSVC", Y, {"class_weight": {1: 3}}),
        ("LinearSVC", THREE, {"class_weight": {"mid": 2}, "C": 1e-3, "intercept_scaling": 0.3}),
        ("LinearSVR", T, {"loss": "squared_epsilon_insensitive", "fit_intercept": False}),
    ],
)
def test_a_fit_agrees_with_liblinear(name, y, parameters):
    ours = getattr(estimators, name)(**parameters).fit(lazy(X), lazy(y), lazy(WEIGHTS))
    theirs = getattr(svm, name)(dual=False, tol=1e-10, **parameters).fit(X, y, WEIGHTS)
    assert ours.status_ == "optimal"
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-3)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-3)
    score = ours.score(lazy(X), lazy(y, 3), WEIGHTS)
    assert score == pytest.approx(theirs.score(X, y, WEIGHTS), abs=1e-3)
    assert score == pytest.approx(ours.score(X, y, WEIGHTS), abs=1e-12)


def test_a_frame_gives_feature_names_and_text_labels():
    table = dd.from_pandas(pd.DataFrame(X, columns=list("abcde")).assign(y=THREE), npartitions=3)
    model = estimators.LinearSVC().fit(features := table.drop(columns="y"), table["y"])
    assert (list(model.feature_names_in_), model.n_features_in_) == (list("abcde"), 5)
    assert list(model.classes_) == ["low", "mid", "top"]
    assert (model.predict(features).compute() == model.predict(features.compute())).all()


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (estimators.SVC(), THREE, "predict"),
        (estimators.SVC(probability=True), THREE, "predict_log_proba"),
        (estimators.LinearSVC(), THREE, "decision_function"),
        (estimators.SVR(), T, "predict"),
        (estimators.OneClassSVM(), T, "score_samples"),
    ],
)
def test_a_prediction_is_lazy_and_outlasts_a_refit(model, y, method):
    model = clone(model).fit(X[:200], y[:200])
    new = lazy(X[:300]).rechunk({0: (100, 0, 200)})
    result, expected = getattr(model, method)(new), getattr(model, method)(X[:300])
    model.fit(-X[:200], y[:200])
    assert isinstance(result, da.Array)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert result.compute() == pytest.approx(expected)
