"""What users stored with svmqp 0.1.0 opens, whole. ``released/writing.py`` made the files."""

import json
import pickle
import zipfile
from contextlib import nullcontext
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import svmqp as sq
from svmqp.cli import main
from tests.files.released.observing import NEW, observe

ARCHIVE = Path(__file__).with_name("released") / "0.1.0.zip"
UNSAVABLE = {
    "callable": "callable kernel",
    "text": "callable kernel",
    "gamma-0": "kernel",
    "probability-many": "probabilities of svmqp 0.1.0",
}

# The pickles hold objects of the NumPy, SciPy and scikit-learn of their day.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def each_file(pattern):
    with zipfile.ZipFile(ARCHIVE) as archive:
        names = sorted(name for name in archive.namelist() if fnmatch(name, pattern))
    return pytest.mark.parametrize("file", names, indirect=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("released"))
    return folder


@pytest.fixture
def file(request, folder):
    return folder / request.param


def expected(file):
    return json.loads(Path(f"{file}.json").read_text())


def assert_holds(today, released, place="the result"):
    """Today may say more than the release did, but nothing else."""
    if isinstance(released, dict):
        for name, value in released.items():
            assert name in today, f"{place} lacks {name}"
            assert_holds(today[name], value, name)
    elif isinstance(released, list):
        assert len(today) == len(released), place
        for now, then in zip(today, released, strict=True):
            assert_holds(now, then, place)
    elif isinstance(released, float):
        assert today == pytest.approx(released, rel=1e-8, abs=1e-8), place
    else:
        assert today == released, place


@each_file("*.pickle")
def test_a_pickle_answers_as_it_did(file):
    parts = pickle.loads(file.read_bytes())
    for kept in (parts, pickle.loads(pickle.dumps(parts))):
        seen = observe(kept["stored"], kept["new"], kept["expressions"], kept["constraints"])
        assert_holds(seen, expected(file))


@each_file("estimator-*.pickle")
def test_a_pickled_estimator_fits_again(file):
    parts = pickle.loads(file.read_bytes())
    estimator = parts["stored"]
    objective = estimator.certificate_.objective
    for again in (clone(estimator), estimator):
        assert again.fit(*parts["training"]).certificate_.objective == pytest.approx(
            objective, rel=1e-5
        )


@each_file("estimator-*.pickle")
def test_a_pickled_estimator_becomes_a_model_file(file, tmp_path):
    parts, released = pickle.loads(file.read_bytes()), expected(file)
    cause = next((cause for name, cause in UNSAVABLE.items() if name in file.name), None)
    with pytest.raises(sq.InputError, match=cause) if cause else nullcontext():
        parts["stored"].save(tmp_path / "model")
    if cause is None:
        methods = released.keys() & {"predict", "decision_function", "predict_proba"}
        today = observe(sq.load(tmp_path / "model"), parts["new"])
        assert_holds(today, {name: released[name] for name in methods})


@each_file("solution-*.pickle")
def test_a_pickled_solution_is_a_warm_start_for_its_problem(file):
    parts = pickle.loads(file.read_bytes())
    problem, start = parts["problem"], parts["stored"]
    assert "minimise" in str(problem) and "minimise" in str(problem.dual())
    solution = sq.solve(problem, warm_start=start)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(start.objective, rel=1e-5)


@each_file("solution-several.pickle")
def test_pickled_functions_take_new_data(file):
    parts = pickle.loads(file.read_bytes())
    values = [parts["stored"].value(f(NEW)).tolist() for f in parts["functions"]]
    assert_holds(values, expected(file)["values"][:2])


@each_file("*.model")
def test_a_model_file_answers_as_it_did(file):
    released = expected(file)
    assert_holds(observe(sq.load(file), np.array(released["new"])), released["seen"])


@each_file("trained-*.model")
def test_the_command_line_predicts_as_it_did(file, capsys):
    released = expected(file)
    assert main(["predict", str(file), str(file.with_name(released["data"])), "--json"]) == 0
    assert_holds(json.loads(capsys.readouterr().out), released["printed"])


@each_file("qp-*.???")
def test_a_qp_file_holds_what_it_did(file):
    assert_holds(observe(sq.QP.load(file)), expected(file))
