from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, model_selection, svm

import svmqp as sq
from svmqp.estimators import SVC
from tests.data import breast_cancer, diabetes


def dump(X, y, **queries):
    datasets.dump_svmlight_file(X, y, "data", zero_based=False, **queries)


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ("--class-weight 1=2", svm.SVC(class_weight={1: 2})),
        ("--loss hinge", svm.SVC()),  # No estimator takes a loss, so each fit is a plain solve.
        ("--regression", svm.SVR()),
        ("--regression --time-limit 1000", svm.SVR()),
    ],
)
def test_a_search_scores_as_scikit_learn_does(run, options, peer):
    X, y = diabetes(60) if "regression" in options else breast_cancer(60)
    dump(X, y)
    result = run(f"train data model -C 0.3,10 --gamma 0.01,0.3 --folds 3 --json {options}").json
    splitter = model_selection.KFold if "regression" in options else model_selection.StratifiedKFold
    grid, folds = {"C": [0.3, 10], "gamma": [0.01, 0.3]}, splitter(3, shuffle=True, random_state=0)
    peer = model_selection.GridSearchCV(peer.set_params(tol=1e-9), grid, cv=folds).fit(X, y)
    scores = [each["score"] for each in result["search"]["candidates"]]
    np.testing.assert_allclose(scores, peer.cv_results_["mean_test_score"], atol=1e-4)
    np.testing.assert_allclose(sq.load("model").predict(X), peer.predict(X), atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "matern"])
def test_the_usual_grid_follows_the_scale_of_the_data(run, kernel):
    X, y = datasets.make_circles(60, noise=0.05, factor=0.5, random_state=0)
    dump(1000 * X, y)
    assert run("train data model --folds 3 --json").json["search"]["score"] < 0.7
    assert (
        "accuracy 1, the best of 42" in run(f"train data model -k {kernel} --search --folds 3").out
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--search --one-class", "has none"),
        ("--folds 50", "cannot be split into 50 --folds"),
        ("--folds 1", "2 or more"),
        ("--nu 0.99 --folds 2", "nu"),
        ("-C 1,-1", "C must be"),
        ("--regression --probability", "--probability does not apply to regression"),
    ],
)
def test_a_search_that_cannot_work_says_why(run, options, message):
    dump(*breast_cancer(40))
    assert message in run(f"train data model {options}").refusal


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_those_of_the_estimator(run, classes):
    X, y = datasets.make_blobs(45, centers=classes, cluster_std=2, random_state=0)
    dump(X, y)
    run("train data model")
    assert "--probability" in run("predict model data --probability").refusal
    run("train data model --probability")
    assert "accuracy" in run("predict model data out.csv --probability").out
    written = pd.read_csv("out.csv")
    assert list(written) == list("012"[:classes])
    expected = SVC(gamma="auto", probability=True).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(written, expected, atol=1e-5)


def test_rows_are_ranked_within_each_query(run):
    random = np.random.default_rng(0)
    queries, X = random.integers(4, size=30), random.normal(size=(30, 2))
    y = np.round(X[:, 0] + 0.5 * random.normal(size=30)) + 10 * queries
    X[:, 1] += queries  # It orders the queries, and says nothing within one.
    pairs = np.array(
        [(i, j) for i, j in permutations(range(30), 2) if queries[i] == queries[j] and y[i] > y[j]]
    )
    differences = X[pairs[:, 0]] - X[pairs[:, 1]]
    peer = svm.LinearSVC(loss="hinge", C=0.5, fit_intercept=False, tol=1e-10, max_iter=10**6)
    peer.fit(np.vstack([differences, -differences]), np.repeat([1, -1], len(pairs)))
    dump(X, y, query_id=queries)
    pd.DataFrame({"qid": queries, "a": X[:, 0], "b": X[:, 1], "y": y}).to_csv(
        "data.csv", index=False
    )
    for data, options in (("data", ""), ("data.csv", "--task ranking"), ("data.csv", "--qid 1")):
        assert "4 queries" in run(f"train {data} model -k linear {options}").out
        result = run(f"predict model {data} --json").json
        np.testing.assert_allclose(result["predictions"], peer.decision_function(X), atol=1e-4)
        assert result["pairs"] == len(pairs)
        assert result["pairwise_accuracy"] == peer.score(differences, np.ones(len(pairs)))
    assert 0.7 < run("train data model -k linear --folds 2 --json").json["search"]["score"] < 1
    assert "qid values count only" in run("train data model --regression").err
    assert "nothing to rank" in run("train data model", data="1 qid:1 1:1\n2 qid:2 1:2").refusal
