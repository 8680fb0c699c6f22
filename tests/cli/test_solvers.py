from importlib import metadata
from pathlib import Path

import highspy
import pandas as pd
import pytest

import svmqp as sq
from tests.data import breast_cancer

PAIR = "-1 1:1\n1 1:3\n"


def test_crosscheck_without_a_file(run):
    outcome = run("crosscheck --backends cvxopt,native")
    assert outcome.status == 0
    assert "breast cancer data: 569 rows, 30 features, standardised" in outcome.out
    expected = sq.solve(sq.classification(*breast_cancer())).objective
    found = [float(row.split()[3]) for row in outcome.out.splitlines() if " optimal " in row]
    assert found == pytest.approx([expected] * 4)


def test_crosscheck_of_a_file_runs_every_backend(run):
    result = run("crosscheck data --json", data=PAIR).json
    assert result["agree"] is True
    assert {"cvxopt", "cvxpy", "osqp"} <= {row["backend"] for row in result["rows"]}
    assert [row["objective"] for row in result["rows"]] == pytest.approx(
        [0.5] * len(result["rows"])
    )


def test_disagreement_is_a_failure(run):
    outcome = run("crosscheck -b osqp --max-iter 1")
    assert outcome.status == 1
    assert "disagree" in outcome.out


def test_one_qp_takes_two_classes(run):
    assert "has 3 classes" in run("crosscheck data", data=PAIR + "2 1:5\n").refusal


def test_highs_solves_an_exported_qp(run):
    assert "wrote data.mps" in run("export data --formulation slack -C 0.1", data=PAIR).out
    highs = highspy.Highs()
    highs.silent()
    highs.readModel("data.mps")
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(0.18)
    assert "name it with -o" in run("export data").refusal
    assert ".npz" in run("export data -o data.docx").refusal


def test_compare_takes_data_and_qps(run):
    run("export data -o dual.npz", data=PAIR)
    outcome = run("compare data dual.npz -b osqp --formulations dual --tol 1e-4 -o runs.csv --json")
    objectives = {row["problem"]: row["objective"] for row in outcome.json["rows"]}
    assert objectives == pytest.approx({"data": 0.5, "dual.npz": -0.5}, abs=1e-3)
    assert pd.read_csv("runs.csv")["problem"].tolist() == ["data", "dual.npz"]


def test_compare_names_a_damaged_qp_file(run):
    Path("broken.mat").write_text("not a matrix")
    assert "broken.mat" in run("compare broken.mat").refusal


def test_backends_are_listed_with_versions(run):
    listed = {each["name"]: each["version"] for each in run("backends --json").json}
    assert set(sq.available_backends()) <= set(listed)
    assert listed["osqp"] == metadata.version("osqp")
    assert ["osqp", listed["osqp"]] in [line.split() for line in run("backends").out.splitlines()]
