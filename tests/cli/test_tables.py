"""Tables with text and missing cells, and other files as people have them."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import svm
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import svmqp as sq
from tests.data import public_file


def shop(rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "colour": random.choice(["red", "dark blue", "green", None], rows),
            "price": random.normal(500, 100, rows).round(1),
            "doors": random.choice(["2", "4", "5more"], rows),
            "age": random.integers(1, 9, rows).astype(float),
        }
    )
    sold = (table["price"] < 520) ^ (table["colour"] == "red")
    table.loc[::7, "price"] = np.nan
    return table.assign(sold=np.where(sold, "yes", "no"))


TRAIN, NEW = shop(80, 0), shop(30, 1)
NEW.loc[3, "colour"], NEW.loc[4, "age"] = "purple", np.nan


def peer_values(numeric_steps):
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), *numeric_steps), ["price", "age"]),
        (OneHotEncoder(handle_unknown="ignore"), ["colour", "doors"]),
    )
    peer = make_pipeline(steps, svm.SVC(gamma="auto", tol=1e-9))
    return peer.fit(TRAIN.fillna({"colour": ""}), TRAIN["sold"]).decision_function(
        NEW.fillna({"colour": ""})
    )


@pytest.mark.parametrize(("options", "steps"), [("", [StandardScaler()]), ("--no-standardise", [])])
def test_a_table_is_encoded_as_a_scikit_learn_pipeline_does_it(run, options, steps):
    trained = run(f"train data.csv model {options}", data_csv=TRAIN.to_csv(index=False))
    (line,) = trained.err.splitlines()
    assert "'colour', 'doors' as 7 features; filled 12 missing cells in 1 column" in line
    expected = peer_values(steps)
    for text in (
        NEW.iloc[:, ::-1].to_csv(index=False, na_rep="NA"),
        NEW.to_csv(index=False, header=False, sep=";", na_rep="?").replace("red", "RED"),
    ):
        outcome = run("predict model new.csv --decision-values --json", new_csv=text)
        np.testing.assert_allclose(outcome.json["decision_values"], expected, atol=1e-4)
        assert "never saw: 'purple'" in outcome.err
    features = NEW.drop(columns="sold")
    for table in (NEW, NEW.convert_dtypes(), features.to_numpy(), features.to_numpy().tolist()):
        np.testing.assert_allclose(sq.load("model").decision_function(table), expected, atol=1e-4)
    with pytest.raises(sq.InputError, match="column 'age' of X must hold numbers"):
        sq.load("model").predict(NEW.assign(age="old"))


@pytest.mark.parametrize("ignore", ["", "--ignore colour,doors"])
def test_the_encoding_goes_into_onnx(run, ignore):
    run(f"train data.csv model --probability {ignore}", data_csv=TRAIN.to_csv(index=False))
    assert run("convert model model.onnx").status == 0
    session = onnxruntime.InferenceSession("model.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    names, table = json.loads(metadata["columns"]), NEW.fillna({"colour": ""})
    kinds = {"colour": object, "doors": object}
    inputs = {name: table[[name]].to_numpy(kinds.get(name, np.float32)) for name in names}
    labels, shares = session.run(None, {"X": np.hstack([*inputs.values()])} if ignore else inputs)
    model = sq.load("model")
    assert labels.tolist() == model.predict(NEW).tolist()
    assert json.loads(metadata["classes"]) == ["no", "yes"]
    np.testing.assert_allclose(shares, model.predict_proba(NEW), atol=5e-3)


def test_spellings_are_one_category_unless_the_column_is_declared(run):
    data = "gene,code,y\n" + "AA,1,p\nAA,2,p\nAa,03,q\naa,1,q\n" * 2
    merged = run("train data.csv model --json", data_csv=data)
    assert merged.json["features"] == 2
    assert "read 'Aa' as 'AA', 'aa' as 'AA'" in merged.err
    assert run("train data.csv model --categorical gene,code --json").json["features"] == 6
    assert sq.load("model").predict(pd.read_csv("data.csv")).tolist() == [*"ppqq"] * 2


def test_a_cell_that_is_missing_only_in_new_data(run):
    run("train data.csv model -k linear", data_csv="a,b,y\n0,1,0\n2,1,1\n9,1,1\n")
    outcome = run("predict model new.csv --decision-values", new_csv="a,b\n,1\n")
    assert (float(outcome.out), "filled 1 missing cell" in outcome.err) == (pytest.approx(1), True)
    assert isinstance(sq.load("model"), sq.Solution)


def test_a_table_of_words_without_a_header_loses_no_row(run):
    data = "x,s,e\nx,y,p\nb,s,e\nb,y,p\n"
    assert run("train data.csv model --json", data_csv=data).json["rows"] == 4


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("AAT 0.4 0.2 cp\nACE 0.1 0.9 im\nACK 0.5 0.1 cp\n", "--no-header --ignore 1"),
        ("0,1,2\n5,6,1\n7,8,2\n", "--no-header"),
        ("a:y\n1:0\n2:1\n3:1\n", "--separator :"),
        ("a;y\n1,250;0\n2,500;1\n3,750;1\n", "--decimal ,"),
        ("1,2,3,4\na,y\n1,0\n2,1\n3,1\n", "--skip-rows 1"),
    ],
)
def test_the_model_remembers_how_its_file_was_read(run, data, options):
    run(f"train data.csv model -C 1000 {options}", data_csv=data)
    assert "100% (3/3)" in run("predict model data.csv").err


def test_whole_numbers_that_look_like_a_regression(run):
    rows = [f"{at},{2700 + 25 * (at * at % 61)}" for at in range(40)]
    data = "\n".join(["length,mass", *rows])
    for text in (data, data + "\n41,NA"):
        assert "looks like a regression" in run("train data.csv model", data_csv=text).refusal
    assert (
        run("train data.csv model --task classification --multiclass ovr", data_csv=data).status
        == 0
    )


@pytest.mark.parametrize("options", ["", "--nu 0.5", "--loss squared-hinge", "--loss squared"])
def test_a_regression_on_a_raw_table_follows_the_units_of_its_target(run, options):
    table = TRAIN.assign(sold=4000 + 300 * TRAIN["age"] + 500 * (TRAIN["colour"] == "red"))
    run(f"train data.csv model --regression {options}", data_csv=table.to_csv(index=False))
    assert run("predict model data.csv --json").json["r2"] > 0.9


def test_row_numbers_draw_a_warning(run):
    data = TRAIN.to_csv(index_label="id")
    assert "column 'id' counts the rows" in run("train data.csv model", data_csv=data).err


def kernel_file(file, y, K, serials):
    lines = (
        f"{label} 0:{serial} " + " ".join(f"{at}:{value:.9g}" for at, value in enumerate(row, 1))
        for label, serial, row in zip(y, serials, K, strict=True)
    )
    Path(file).write_text("\n".join(lines))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rows", [np.arange(30), np.arange(29, 0, -2)], ids=["all", "some"])
def test_a_precomputed_kernel_file_is_read_as_a_kernel(run, classes, rows):
    X = np.random.default_rng(0).normal(size=(40, 2))
    y, K = np.arange(40) // 2 % classes, sq.RBF(1)(X, X[:30])
    kernel_file("data", y[rows], K[rows], rows + 1)
    kernel_file("new", y[30:], K[30:], [0] * 10)
    assert "Precomputed" in run("train data model").out
    expected = svm.SVC(gamma=1, tol=1e-9).fit(X[rows], y[rows]).decision_function(X[30:])
    run("convert model copy")
    for model in ("model", "copy"):
        values = run(f"predict {model} new --decision-values --json").json["decision_values"]
        np.testing.assert_allclose(values, expected, atol=1e-4)
    assert "as a precomputed kernel does" in run("train data model -k rbf").refusal
    assert "is not a precomputed kernel" in run("train new model -k precomputed").refusal


@pytest.mark.parametrize(
    ("name", "options", "least"),
    [
        ("penguins.csv", "--label species", 0.97),
        ("credit.csv", "--label default", 0.72),
        ("horse-colic.csv", "--label 24", 0.78),
        ("ecoli.data", "--no-header --ignore 1 --standardise", 0.84),
    ],
)
def test_public_tables_train_as_they_are_shipped(run, name, options, least):
    file = public_file(f"csv/{name}")
    trained = run(f"train {options} --folds 5 --json -o model", file).json
    assert trained["search"]["score"] > least
    assert run("predict model --json", file).json["rows"] == trained["rows"]
