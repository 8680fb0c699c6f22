import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection, svm
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, LeaveOneOut, ShuffleSplit, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import svmqp as sq
from svmqp import estimators
from svmqp.estimators import SVC, SVR, CustomSVM, GridSearchCV, LinearSVC, NuSVC, OneClassSVM
from svmqp.estimators.search import folds, scheduling

X, LABELS = make_blobs(90, 4, centers=3, cluster_std=1.0, center_box=(-1, 1), random_state=0)
TWO, VALUES = np.where(LABELS == 1, "yes", "no"), np.sin(X).sum(axis=1)
WEIGHTS = np.arange(90) % 4
GRID = {"C": [10, 0.3, 1], "gamma": [0.1, "scale"]}


def assert_same_results(ours, theirs, atol=1e-4):
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for key, expected in theirs.cv_results_.items():
        if key.startswith("param"):
            assert list(map(str, ours.cv_results_[key])) == list(map(str, expected))
        elif not key.endswith("_time"):
            assert_allclose(ours.cv_results_[key], expected, atol=atol, err_msg=key)
    public = {name for name in vars(theirs) if name.endswith("_") and not name.startswith("_")}
    assert public == {name for name in vars(ours) if name.endswith("_") and name[0] != "_"}
    assert getattr(ours, "best_index_", None) == getattr(theirs, "best_index_", None)


def both(estimator, grid, X, y, fit=None, **settings):
    """Our search, after checking it against scikit-learn's search of the same estimator."""
    ours, theirs = (
        kind(estimator, grid, **{"cv": 3, **settings}).fit(X, y, **(fit or {}))
        for kind in (GridSearchCV, model_selection.GridSearchCV)
    )
    assert_same_results(ours, theirs)
    return ours


@pytest.mark.parametrize(
    ("name", "y", "grid"),
    [
        ("SVC", TWO, GRID),
        ("SVC", LABELS, [GRID, {"kernel": ["linear", "poly"], "C": [1, 2]}]),
        ("NuSVC", LABELS, {"nu": [0.6, 0.8], "gamma": [0.5, "auto"]}),
        ("SVR", VALUES, {**GRID, "epsilon": [0.1, 0.5]}),
        ("NuSVR", VALUES, {"nu": [0.31, 0.63], "C": [1, 3]}),
        ("LinearSVC", LABELS, {"C": [0.01, 1], "intercept_scaling": [1, 3]}),
        ("LinearSVC", TWO, {"C": [0.1, 1], "penalty": ["l1", "l2"]}),
        ("LinearSVR", VALUES, {"C": [0.01, 0.1], "fit_intercept": [True, False]}),
    ],
)
def test_scores_are_those_of_libsvm_and_liblinear(name, y, grid):
    exact = {"tol": 1e-9, "max_iter": 1_000_000}
    settings = {"cv": 3, "return_train_score": True}
    ours = GridSearchCV(getattr(estimators, name)(), grid, **settings).fit(X, y)
    theirs = model_selection.GridSearchCV(getattr(svm, name)(**exact), grid, **settings).fit(X, y)
    assert_same_results(ours, theirs)
    assert ours.best_estimator_.status_ == "optimal"
    assert pickle.loads(pickle.dumps(ours)).score(X, y) == pytest.approx(theirs.score(X, y), 1e-4)


@pytest.mark.parametrize(
    ("y", "settings"),
    [
        (TWO, {"scoring": "roc_auc"}),
        (TWO, {"scoring": make_scorer(f1_score, pos_label="no")}),
        (TWO, {"scoring": ["accuracy", "roc_auc"], "refit": "roc_auc"}),
        (LABELS, {"scoring": {"f": "f1_macro", "top": "top_k_accuracy"}, "refit": False}),
        (LABELS, {"scoring": lambda model, X, y: len(model.support_) + model.score(X, y)}),
        (LABELS, {"scoring": lambda model, X, y: {"a": model.score(X, y)}, "refit": "a"}),
        (LABELS, {"refit": lambda results: 2}),
        (LABELS, {"cv": ShuffleSplit(2, test_size=20, train_size=50, random_state=0)}),
        (LABELS, {"cv": [(np.arange(90) // 2, np.arange(30, 90))]}),
        (LABELS, {"cv": [(np.flatnonzero(LABELS), np.arange(90))]}),
        (TWO, {"cv": [(np.arange(90) < 60, np.arange(90) >= 60)]}),
    ],
)
def test_scorers_splitters_and_refits(y, settings):
    both(SVC(), GRID, X, y, **settings)


@pytest.mark.parametrize("model", [SVC(), LinearSVC()])
@pytest.mark.parametrize("y", [TWO, LABELS])
def test_weights_and_groups(model, y):
    grid = {"C": [0.1, 1], "class_weight": [None, "balanced", {y[0]: 3}]}
    fit = {"sample_weight": WEIGHTS, "groups": np.arange(90) // 7}
    both(model, grid, X, y, fit, cv=GroupKFold(3))


def test_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVR().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        both(model, GRID, X, VALUES, {"sample_weight": WEIGHTS})


@pytest.mark.parametrize("storage", [sp.csr_array, pd.DataFrame, np.float32, np.ndarray.tolist])
def test_kinds_of_data(storage):
    both(SVC(), GRID, storage(X), pd.Series(TWO, index=range(90, 0, -1)))


def test_precomputed_kernels_probabilities_outliers_and_other_backends():
    both(SVC(kernel="precomputed"), {"C": [1, 10]}, rbf_kernel(X), LABELS)
    both(SVC(probability=True), {"C": [1, 10]}, X, LABELS, scoring="neg_log_loss")
    both(OneClassSVM(), {"nu": [0.11, 0.33]}, X, np.where(LABELS, 1, -1), scoring="accuracy")
    both(OneClassSVM(), {"nu": [0.11]}, X, None, scoring=lambda m, X: m.score_samples(X).mean())
    both(SVC(backend="clarabel"), {"C": [1, 10]}, X, TWO)


def test_pipelines():
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC())])
    grid = [
        {"scale": [MinMaxScaler(), "passthrough"], "model__C": [1, 10], "model__gamma": [0.1, 1]},
        {"model": [LogisticRegression(), LinearSVC()], "model__C": [0.01, 1]},
    ]
    search = both(pipeline, grid, pd.DataFrame(X, columns=list("abcd")), LABELS)
    assert search.feature_names_in_.tolist() == list("abcd")
    fit = {"svr__sample_weight": WEIGHTS}
    both(make_pipeline(StandardScaler(), SVR()), {"svr__C": [1, 3]}, X, VALUES, fit)
    both(make_pipeline(SVC()), {"svc__C": [1, 3]}, X, TWO, return_train_score=True)


def test_a_custom_model_with_its_own_data():
    def fair(X, y, group, C=1.0, slack=0.1):
        problem = sq.classification(X, y, C, kernel=sq.RBF(0.3))
        return problem.subject_to(problem.f(X)[group].mean() <= slack)

    both(CustomSVM(fair), {"C": [1, 5], "slack": [-2, 0]}, X, TWO, {"group": X[:, 0] > 0})


@pytest.mark.parametrize(("model", "y"), [(SVC(), TWO), (SVC(), LABELS), (SVR(), VALUES)])
def test_leave_one_out(model, y):
    scoring = "neg_mean_absolute_error" if y is VALUES else None
    grid = {"C": [0.01, 3], "gamma": [0.3]}
    both(model, grid, X[:25], y[:25], cv=LeaveOneOut(), scoring=scoring)


def test_failed_fits_get_the_error_score():
    grid = {"nu": [0.5, 0.9, -1]}
    with pytest.warns(FitFailedWarning, match="infeasible"):
        search = both(NuSVC(), grid, X, TWO, error_score=-1)
    assert search.cv_results_["mean_test_score"][1:].tolist() == [-1, -1]
    with pytest.raises(sq.InputError, match="infeasible"):
        GridSearchCV(NuSVC(), {"nu": [0.5, 0.9]}, error_score="raise").fit(X, TWO)
    with pytest.raises(ValueError, match="All the 30 fits failed"):
        GridSearchCV(SVC(), GRID).fit(np.where(X > 0, np.nan, X), TWO)
    with pytest.raises(ValueError, match="Invalid parameter 'c'"):
        GridSearchCV(SVC(), {"c": [1]}).fit(X, TWO)


def test_other_estimators_and_nesting():
    both(LogisticRegression(), {"C": [0.01, 1]}, X, LABELS)
    inner = GridSearchCV(SVC(), GRID, cv=2), model_selection.GridSearchCV(SVC(), GRID, cv=2)
    assert_array_equal(*(cross_val_score(clone(search), X, TWO, cv=2) for search in inner))


def test_progress(capsys):
    GridSearchCV(SVC(), GRID, cv=2).fit(X, TWO)
    assert capsys.readouterr() == ("", "")
    GridSearchCV(SVC(), GRID, cv=2, verbose=2).fit(X, TWO)
    shown = capsys.readouterr().out
    assert "12/12" in shown
    assert shown.count("END C=0.3, gamma=scale; score=0.") == 2


@pytest.mark.parametrize("backend", ["threading", "dask"])
def test_joblib_backends(backend, request):
    if backend == "dask":
        distributed = pytest.importorskip("distributed")
        scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        client = distributed.Client(processes=False, n_workers=2, scheduler_kwargs=scheduler)
        request.addfinalizer(client.close)
    grid = {"C": [0.1, 1], "penalty": ["l1", "l2"]}
    for model, each in ((SVC(), GRID), (LinearSVC(), grid)):
        alone = GridSearchCV(model, each, cv=2).fit(X, TWO)
        with joblib.parallel_config(backend):
            assert_same_results(GridSearchCV(model, each, cv=2, n_jobs=2).fit(X, TWO), alone, 0)


@pytest.fixture
def batches(monkeypatch):
    """The tolerance and the folds of each batch, with real fits forbidden."""
    seen, solve = [], folds.FoldModels.solve

    def recording(self, options, gram, **rest):
        seen.append((options.tol, gram is not None, self._shape[:2]))
        solve(self, options, gram, **rest)

    monkeypatch.setattr(folds.FoldModels, "solve", recording)
    monkeypatch.setattr(scheduling, "score_by_fitting", None)
    return seen


def test_a_large_grid_is_rough_only_away_from_the_best(batches):
    data, y = make_classification(2000, 8, random_state=0)
    grid = {"C": [0.01, 0.1, 1, 10], "gamma": [0.001, 0.1]}
    ours = GridSearchCV(SVC(), grid, cv=2).fit(data, y)
    theirs = model_selection.GridSearchCV(svm.SVC(), grid, cv=2).fit(data, y)
    means = [each.cv_results_["mean_test_score"] for each in (ours, theirs)]
    assert_allclose(*means, atol=0.005)
    assert ours.best_score_ == cross_val_score(SVC(**ours.best_params_), data, y, cv=2).mean()
    assert batches[:2] == [(1e-3, False, (2, 4))] * 2
    assert {tol for tol, *_ in batches[2:]} == {1e-6}


@pytest.mark.parametrize("y", [TWO, LABELS])
def test_wide_data_shares_its_distances(y, batches):
    wide = 1e3 + np.hstack([X, 0.1 * np.random.default_rng(0).normal(size=(90, 200))])
    both(SVC(), {"C": [1, 10], "gamma": [0.1, 1e4]}, wide, y, scoring="f1_macro")
    assert sorted(is_shared for _, is_shared, _ in batches) == [False, True]


def test_leave_one_out_with_the_default_gamma_takes_few_batches(batches):
    data, y = make_classification(300, 20, random_state=0)
    ours = GridSearchCV(SVC(), {"C": [1]}, cv=LeaveOneOut()).fit(data, y)
    assert ours.best_score_ == cross_val_score(svm.SVC(), data, y, cv=LeaveOneOut()).mean()
    assert len(batches) < 20


def test_nothing_is_shared_beyond_the_working_memory(monkeypatch):
    monkeypatch.setattr(folds.FoldModels, "solve", lambda *_, **__: pytest.fail("a batch ran"))
    with sklearn.config_context(working_memory=0.1):
        both(SVC(), GRID, X, TWO)


def test_the_best_estimator_is_saved(tmp_path):
    search = GridSearchCV(SVC(), GRID).fit(X, LABELS)
    search.save(tmp_path / "model")
    assert_array_equal(sq.load(tmp_path / "model").predict(X), search.predict(X))
