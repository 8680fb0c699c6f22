import csv
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import datasets, metrics, svm
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import pairwise
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmqp as sq
from tests.data import breast_cancer, diabetes, public_file

PAIR = "x,kind\n1,no\n3,yes\n"


def dump(X, y, file, *, zero_based=False):
    datasets.dump_svmlight_file(X, y, file, zero_based=zero_based)


def iris():
    data = datasets.load_iris(as_frame=True)
    return data.data[::2], data.target_names[data.target[::2]]


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ("", svm.SVC(gamma="auto")),
        ("--kernel linear -C 0.3", svm.SVC(kernel="linear", C=0.3)),
        ("--degree 2 --gamma 0.1", svm.SVC(kernel="poly", degree=2, gamma=0.1, coef0=1)),
        ("--nu 0.2", svm.NuSVC(nu=0.2, gamma="auto")),
        ("--class-weight 1=5", svm.SVC(class_weight={1: 5}, gamma="auto")),
        ("--task regression --epsilon 0.3", svm.SVR(epsilon=0.3, gamma="auto")),
        ("--regression --nu 0.4 -C 2", svm.NuSVR(nu=0.4, C=2, gamma="auto")),
        ("--one-class --nu 0.2", svm.OneClassSVM(nu=0.2, gamma="auto")),
    ],
)
def test_decision_values_are_libsvms(run, options, peer):
    X, y = diabetes(80) if "regression" in options else breast_cancer(80)
    dump(X, y, "data")
    assert run(f"train data {options} model --json").json["status"] == "optimal"
    values = run("predict model data --decision-values --json").json["decision_values"]
    peer.set_params(tol=1e-9).fit(X, y)
    expected = peer.predict(X) if "regression" in options else peer.decision_function(X)
    np.testing.assert_allclose(values, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "kernel"),
    [
        ("-k laplacian", partial(pairwise.laplacian_kernel, gamma=0.25)),
        ("-k chi-squared -g 0.5", partial(pairwise.chi2_kernel, gamma=0.5)),
        ("--length-scale 2 --matern-nu 2.5", Matern(2, nu=2.5)),
    ],
)
def test_other_kernels_are_scikit_learns(run, options, kernel):
    X, y = (part[::2] for part in datasets.load_iris(return_X_y=True))
    dump(X := X.copy(), y, "data")
    run(f"train data model {options}")
    expected = svm.SVC(kernel=kernel, tol=1e-9).fit(X, y).decision_function(X)
    np.testing.assert_allclose(sq.load("model").decision_function(X), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_many_standardised_classes_are_matched_by_name(run, kernel):
    X, y = iris()
    X.assign(species=y).to_csv("train.csv", index=False)
    new = (X + 0.3).assign(species=y, remark="none").iloc[:, ::-1]
    new.rename(columns=str.upper).to_csv("new.csv", index=False, sep=";")
    trained = run(f"train train.csv -o model --standardise --kernel {kernel} --progress")
    assert "labels from species; classes setosa, versicolor, virginica" in trained.out
    assert "3 problems" in trained.err
    peer = make_pipeline(StandardScaler(), svm.SVC(kernel=kernel, gamma="auto")).fit(X, y)
    expected = peer.predict(X + 0.3)
    result = run("predict model new.csv --json").json
    assert result["predictions"] == expected.tolist()
    assert result["accuracy"] == metrics.accuracy_score(y, expected) < 1
    for raw in (new[X.columns[::-1]], X.to_numpy() + 0.3, sp.csr_array(X.to_numpy() + 0.3)):
        assert sq.load("model").predict(raw).tolist() == expected.tolist()


def test_one_against_the_rest(run):
    X, y = iris()
    X.assign(species=y).to_csv("data.csv", index=False)
    run("train data.csv model --multiclass ovr")
    run("predict model data.csv values.csv --decision-values")
    expected = svm.SVC(gamma="auto", tol=1e-9).fit(X, y == "virginica").decision_function(X)
    np.testing.assert_allclose(pd.read_csv("values.csv")["virginica"], expected, atol=1e-4)


def test_standardised_sparse_data_stays_sparse(run):
    X = sp.random_array((60, 3000), density=0.01, format="csr", rng=0) * 50
    y = np.arange(60) % 2
    dump(sp.csr_matrix(X), y, "data")
    run("train data model --scale --gamma 1e-3")
    model = sq.load("model")
    assert sp.issparse(model.predictor.function.points)
    peer = make_pipeline(StandardScaler(), svm.SVC(gamma=1e-3, tol=1e-9)).fit(X.toarray(), y)
    values = run("predict model data --decision-values --json").json["decision_values"]
    np.testing.assert_allclose(values, peer.decision_function(X.toarray()), atol=1e-4)


def test_regression_is_scored(run):
    X, y = diabetes(50)
    dump(X, y, "data")
    assert "--task regression" in run("train data model").refusal
    run("train data model --regression")
    result = run("predict model data --json").json
    predicted = result["predictions"]
    assert result["mean_squared_error"] == pytest.approx(metrics.mean_squared_error(y, predicted))
    assert result["r2"] == pytest.approx(metrics.r2_score(y, predicted))


def test_svmlight_columns_follow_the_training_base_and_width(run):
    run("train data model -k linear", data="-1 0:1 1:1 2:1\n1 0:1 1:3 2:1\n")
    assert float(run("predict model new --decision-values", new="1 1:7\n").out) == pytest.approx(5)
    run("train data model -k linear", data="-1 1:1\n1 1:3\n")
    assert "--index-base 0" in run("predict model new", new="1 0:7\n").refusal
    assert float(run("predict model new --index-base 0 --decision-values").out) == pytest.approx(5)


@pytest.mark.parametrize(
    "options",
    [
        "-g 0.1",
        "-k linear",
        "--degree 2 -g 0.01",
        "--task svdd -g 0.1",
        "--scale -k laplacian -g 1",
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_features_that_training_never_saw_were_zero_there(run, options, classes):
    rows = [f"{at % classes} 1:{at + 100} 2:{at * at % 5}" for at in range(9)]
    new = "0 1:103 2:1 3:0.5 4:-1\n1 1:106 4:0.3\n"
    values = []
    for tail in ("", " 4:0"):
        run(f"train data model {options}", data="\n".join(rows) + tail)
        values.append(run("predict model new --decision-values --json", new=new).json)
    np.testing.assert_allclose(*(each["decision_values"] for each in values), atol=1e-5)


@pytest.mark.parametrize(
    ("new", "labelled"),
    [
        ("b,a\n0,0\n0,9\n", False),
        ("kind,b,a\n?,0,0\n?,0,9\n", False),
        ("0,0\n9,0\n", False),
        ("no,0,p,0\nyes,9,p,0\n", True),
    ],
)
def test_tables_without_labels_or_names(run, new, labelled):
    data = "kind,a,id,b\nno,1,p,5\nyes,3,q,5\n"
    run("train data.csv model -k linear --label kind --features b,a", data_csv=data)
    outcome = run("predict model new.csv", new_csv=new)
    assert outcome.out == "no\nyes\n"
    assert outcome.err == ("accuracy 100% (2/2)\n" if labelled else "")


def test_columns_that_cannot_be_matched(run):
    run("train data.csv model", data_csv=PAIR)
    assert "lacks the model's columns 'x'" in run("predict model new", new="z,kind\n1,no\n").refusal
    assert "takes 1 features" in run("predict model new", new="1,2,3\n4,5,6\n").refusal


def test_a_solution_saved_from_python(run):
    sq.solve(sq.classification([[1, 0], [3, 0]], [False, True])).save("model")
    assert "--index-base" in run("predict model new", new="1 1:7\n").refusal
    assert run("predict model new", new="1 1:7 2:0\n").out == "True\n"
    assert run("predict model new.csv --json", new_csv="a,b,y\n7,0,True\n").json["accuracy"] == 1


def test_labels_stay_text_in_spreadsheets_and_terminals(run):
    data = 'x,kind\n1,"=SUM(1,2)"\n3,\x1b[31m[red]\n'
    assert "\x1b" not in run("train data.csv model", data_csv=data).out
    assert run("predict model data.csv").out == "=SUM(1,2)\n\\x1b[31m[red]\n"
    run("predict model data.csv -o out.csv")
    rows = list(csv.reader(Path("out.csv").read_text().splitlines()))
    assert rows[:2] == [["prediction"], ["'=SUM(1,2)"]]


def test_a_limit_gives_a_model_and_a_warning(run):
    dump(*breast_cancer(100), "data")
    outcome = run("train data model --backend osqp --time-limit 1e-9 --json --progress")
    assert outcome.json["status"] == sq.load("model").status == "limit"
    assert "warning: osqp stopped at a limit" in outcome.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train data.csv", "name the model file"),
        ("train absent model", "cannot read absent: No such file"),
        ("train . model", "cannot read ."),
        ("train data.csv data.csv", "is an input"),
        ("train data.csv other", "other exists and is not a model file"),
        ("train data.csv nowhere/model", "there is no folder nowhere"),
        ("train data.csv .", "not a file"),
        ("train data.csv one -o two", "keep one"),
        ("train data.csv model -C 0", "C must be a positive number"),
        ("train data.csv model -C much", "invalid float value"),
        ("train data.csv model --backend gurobi", "unknown backend 'gurobi'"),
        ("train data.csv model --kernel linear --gamma 1", "--gamma does not apply"),
        ("train data.csv model --epsilon 1", "--epsilon does not apply to classification"),
        ("train data.csv model --class-weight yes", "--class-weight takes"),
        ("train data.csv model --class-weight maybe=2", "class_weight names"),
        ("train data.csv model --label colour", "no column 'colour'; it has 'x', 'kind'"),
        ("train data.csv model --regression", "column 'kind', row 2: 'no' is text"),
        ("train data.csv model --encoding klingon", "unknown --encoding"),
        ("train other model -k linear -C inf", "not separable"),
        ("train other model --label 1", "--label is for CSV files"),
        ("train spelt model", "both 'Yes' and 'yes'"),
        ("predict data.csv data.csv", "data.csv is not an svmqp model file"),
    ],
)
def test_a_mistake_is_named_and_costs_nothing(run, line, message):
    files = {"data_csv": PAIR, "other": "1 1:0\n-1 1:1\n1 1:2\n", "spelt": PAIR + "4,Yes\n"}
    assert message in run(line, **files).refusal
    found = {file.name.replace(".", "_"): file.read_text() for file in Path().iterdir()}
    assert found == files


def test_raw_svmguide1_gives_libsvms_accuracy(run):
    trained = run("train --json -o model", public_file("svmguide1")).json
    assert trained["objective"] == pytest.approx(1061.529, abs=2e-3)
    assert "66.925% (2677/4000)" in run("predict -o out model", public_file("svmguide1.t")).out
