import pickle
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import datasets, svm
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmqp as sq
from svmqp.estimators import SVC, GridSearchCV

X, Y = (part[::3] for part in datasets.load_iris(return_X_y=True))


def run_onnx(file):
    return onnxruntime.InferenceSession(file).run(None, {"X": X.astype(np.float32)})


@pytest.mark.parametrize("zero_based", [False, True])
def test_a_model_goes_through_every_format(run, zero_based):
    datasets.dump_svmlight_file(X, Y, "data", zero_based=zero_based)
    run("train data model")
    expected = run("predict model data --json").json
    assert "LIBSVM" in run("convert model text").out
    assert Path("text").read_text().startswith("svm_type c_svc\n")
    assert run("convert text back --json").json["format"] == "svmqp"
    for model in ("text", "back"):
        assert run(f"predict {model} data --json").json == expected
    run("convert back graph --to onnx")
    assert run_onnx("graph")[0].tolist() == expected["predictions"]


@pytest.mark.parametrize("options", ["--standardise", "--multiclass ovr", "--regression --scale"])
def test_onnx_holds_what_libsvm_cannot(run, options):
    datasets.dump_svmlight_file(X, Y, "data", zero_based=False)
    run(f"train data model {options}")
    assert "LIBSVM model file cannot hold" in run("convert model model.libsvm").refusal
    run("convert model model.onnx")
    np.testing.assert_allclose(
        run_onnx("model.onnx")[0].ravel(), sq.load("model").predict(X), atol=1e-4
    )


def test_several_functions_are_columns(run):
    f, g = sq.Function(sq.RBF(1)), sq.Function(outputs=2)
    fit = sq.absolute(Y - f(X)) + sq.squared(X[:, :2] - g(X))
    sq.solve(sq.Problem(sq.squared_norm(f) + sq.squared_norm(g) + fit)).save("model")
    expected = sq.load("model").decision_function(X)
    np.savetxt("new.csv", X, delimiter=",")
    run("predict model new.csv out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv"), expected)
    run("convert model model.onnx")
    np.testing.assert_allclose(run_onnx("model.onnx")[0], expected, atol=1e-4)
    assert "cannot hold several functions" in run("convert model text").refusal


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


def test_a_pickle_is_loaded_only_when_it_is_declared(run):
    for line in ("convert stored model", "predict stored stored"):
        assert "--pickle" in run(line, stored=pickle.dumps(Trap())).refusal
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    "fit",
    [
        lambda table: sq.solve(sq.classification(table, Y == 1)),
        lambda table: SVC().fit(table, Y),
        lambda table: GridSearchCV(make_pipeline(StandardScaler(), SVC()), {}, cv=2).fit(table, Y),
    ],
)
def test_a_pickle_becomes_a_model_file(run, fit):
    table = pd.DataFrame(X, columns=[*"abcd"])
    joblib.dump(fitted := fit(table), "stored")
    assert run("convert stored model --pickle").status == 0
    values = sq.load("model").decision_function(table.iloc[:, ::-1])
    np.testing.assert_allclose(values, fitted.decision_function(table))


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (svm.SVC().fit(X, Y), "svmqp's own estimators, not sklearn"),
        (make_pipeline(PCA(), SVC()).fit(X, Y), "not PCA"),
        (SVC(), "not fitted"),
    ],
)
def test_a_pickle_that_no_model_file_holds(run, stored, message):
    assert message in run("convert stored model --pickle", stored=pickle.dumps(stored)).refusal
