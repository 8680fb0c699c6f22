import datetime
import enum
import errno
import io
import json
import pickle
import zipfile
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmqp as sq

VERSION_1 = Path(__file__).with_name("version1")
"""Files of the first format, trained on X below. They are never written again."""

X = np.sin(np.arange(120.0) ** 2).reshape(40, 3) * [1, 2, 3] + [0, 0, 50]
NEW = X[::-1] + 0.25
Y = np.where(X[:, 0] * X[:, 1] + X[:, 0] > 0, "up", "down")
THREE = np.digitize(X[:, 0] + X[:, 1], [-1, 1])
WIDE = sp.hstack([sp.csr_array(X), sp.csr_array((40, 9000))], format="csr")
RBF = sq.RBF(gamma=0.5)
COMBINED = 2 * sq.Matern([1, 2, 3], np.inf) + sq.Laplacian(1).on([0, 1]) * sq.ChiSquared(1).on([2])


def hand_written():
    f = sq.Function(RBF)
    return sq.Problem(sq.squared_norm(f) + sq.huber(X[:, 0] - f(X), 1), [f(X).mean() >= 0.5])


PROBLEMS = {
    "linear": (lambda: sq.classification(X, Y), NEW),
    "rbf": (lambda: sq.classification(X, Y, kernel=RBF), NEW),
    "sparse": (lambda: sq.classification(WIDE, Y, kernel=RBF), WIDE),
    "precomputed": (lambda: sq.classification(RBF(X, X), Y, kernel=sq.Precomputed()), RBF(NEW, X)),
    "polynomial": (lambda: sq.regression(X / 50, X[:, 0], kernel=sq.Polynomial(2, 3, 4)), NEW),
    "combined": (lambda: sq.classification(X, Y, kernel=COMBINED), NEW),
    "no support": (lambda: sq.regression(X, X[:, 0], epsilon=9, kernel=RBF), NEW),
    "nu": (lambda: sq.nu_classification(X, Y, 0.4, kernel=RBF), NEW),
    "one class": (lambda: sq.one_class(X, kernel=RBF), NEW),
    "ball": (lambda: sq.svdd(X, 0.1), NEW),
    "hand-written": (hand_written, NEW),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "saved.model"


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_loaded_solution_decides_exactly_as_before(file, name):
    build, new = PROBLEMS[name]
    solution = sq.solve(build())
    solution.save(file)
    loaded = sq.load(str(file))
    np.testing.assert_array_equal(loaded.decision_function(new), solution.decision_function(new))
    for field in ("status", "certificate", "backend", "formulation", "timings", "b"):
        assert getattr(loaded, field) == getattr(solution, field)
    if name != "hand-written":
        np.testing.assert_array_equal(loaded.predict(new), solution.predict(new), strict=True)
    if hasattr(solution, "w"):
        np.testing.assert_array_equal(loaded.w, solution.w)
    else:
        np.testing.assert_array_equal(loaded.alpha, solution.alpha)
    saved = file.read_bytes()
    loaded.save(file)
    assert file.read_bytes() == saved


@pytest.mark.parametrize("name", PROBLEMS)
def test_problems_and_solutions_pickle(name):
    build, new = PROBLEMS[name]
    solution = sq.solve(problem := build())
    before = solution.value(problem.f.b)
    problem, copy = pickle.loads(pickle.dumps((problem, solution)))
    np.testing.assert_array_equal(copy.decision_function(new), solution.decision_function(new))
    assert copy.value(problem.f.b) == before
    assert sq.solve(problem, warm_start=copy).objective == pytest.approx(solution.objective)


def test_several_functions_come_back_by_name(file):
    f, g, shift = (
        sq.Function(RBF, name="low"),
        sq.Function(outputs=2),
        sq.Variable((1, 2), name="c"),
    )
    fit = (
        sq.pinball(X[:, 0] - f(X), 0.2)
        + sq.squared(X[:, :2] - g(X) - shift)
        + sq.squared(shift - 1)
    )
    solution = sq.solve(sq.Problem(sq.squared_norm(f) + sq.squared_norm(g) + fit))
    solution.save(file)
    model = sq.load(file)
    expected = np.column_stack([solution.value(f(NEW)), solution.value(g(NEW))])
    np.testing.assert_allclose(model.decision_function(NEW), expected, atol=1e-12)
    np.testing.assert_allclose(model.functions["low"].decision_function(NEW), expected[:, 0])
    np.testing.assert_array_equal(model.functions["f2"].w, solution.value(g.w))
    np.testing.assert_array_equal(model.variables["c"], solution.value(shift), strict=True)
    assert (model.status, model.objective) == ("optimal", solution.objective)


@pytest.mark.parametrize("kernel", [None, RBF])
def test_a_function_with_several_outputs_comes_back(file, kernel):
    f = sq.Function(kernel, outputs=2)
    solution = sq.solve(sq.Problem(sq.squared_norm(f) + sq.absolute(X[:, :2] - f(X))))
    solution.save(file)
    np.testing.assert_array_equal(
        sq.load(file).decision_function(NEW), solution.decision_function(NEW)
    )


def test_only_support_vectors_are_kept(file):
    solution = sq.solve(sq.classification(X, Y, C=100, kernel=RBF))
    solution.save(file)
    kept = [at for at, row in enumerate(X) if row[0].tobytes() in file.read_bytes() and row[0]]
    assert kept == [at for at in solution.support if X[at, 0]]
    assert len(solution.support) < len(X)


def test_a_linear_model_keeps_nothing_of_its_rows(file):
    sq.solve(sq.classification(X, Y)).save(file)
    assert {array.shape for name, array in np.load(file).items() if name != "header.json"} == {(3,)}
    with pytest.raises(sq.InputError, match="training rows"):
        sq.load(file).support  # noqa: B018


def test_column_names_are_kept(file):
    solution = sq.solve(sq.classification(pd.DataFrame(X, columns=["a", "é", "c"]), Y))
    solution.save(file)
    shuffled = pd.DataFrame(NEW[:, ::-1], columns=["c", "é", "a"])
    np.testing.assert_array_equal(sq.load(file).predict(shuffled), solution.predict(NEW))


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [0.1, 1 / 3],
        ["", "né\n"],
        [b"a", b"\xff"],
        np.array([1, 2], np.int8),
        np.array([0.1, 0.2], np.float32),
        np.array([2**64 - 2, 2**64 - 1], np.uint64),
        np.array(["2020-01", "2021-02"], "datetime64[M]"),
        np.array(["a", "b"], np.dtypes.StringDType()),
        [2**70, 2**70 + 1],
        np.array([True, 2.5], object),
        np.array([np.int16(1), np.float32(2)], object),
        pd.Series(["1", "b"]),
        pd.Series(["x", "y"], dtype="category"),
        pd.Series([(1, "a"), (2, "b")]),
        [Decimal("0.10"), Decimal("2")],
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
    ],
    ids=repr,
)
def test_labels_come_back_exactly(file, labels):
    solution = sq.solve(sq.classification([[1], [3]], labels))
    solution.save(file)
    before, after = solution.predict([[0], [5]]), sq.load(file).predict([[0], [5]])
    assert after.dtype == before.dtype
    assert [(type(x), repr(x)) for x in after] == [(type(x), repr(x)) for x in before]


def test_what_cannot_be_saved_is_named(file):
    v = sq.Variable()
    colour = enum.IntEnum("Colour", "red green")
    problems = {
        "callable kernel": sq.classification(X, Y, kernel=lambda A, B: A @ B.T),
        "without a function": sq.Problem(sq.squared(v - 1)),
        "type Colour": sq.classification([[1], [3]], np.array(list(colour), object)),
    }
    for message, problem in problems.items():
        with pytest.raises(sq.InputError, match=message):
            sq.solve(problem).save(file)
    assert not file.exists()


def test_a_failed_write_leaves_the_old_file_whole(file, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    file.write_bytes(b"old")
    monkeypatch.setattr("numpy.lib.format.write_array", full)
    with pytest.raises(sq.InputError, match=r"saved\.model: No space left"):
        sq.solve(sq.classification(X, Y)).save(file)
    assert [each.read_bytes() for each in file.parent.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("name", "peer", "data", "labels"),
    [
        ("linear", svm.SVC(kernel="linear", tol=1e-9), X, Y),
        ("sparse", svm.SVC(gamma=0.5, tol=1e-9), WIDE, Y),
        ("multiclass", make_pipeline(StandardScaler(), svm.SVC(gamma="auto", tol=1e-9)), X, THREE),
    ],
)
def test_version_1_files_decide_as_libsvm_does(name, peer, data, labels):
    model, peer = sq.load(VERSION_1 / f"{name}.svmqp"), peer.fit(data, labels)
    assert model.status == "optimal"
    np.testing.assert_allclose(
        model.decision_function(data), peer.decision_function(data), atol=1e-3
    )
    assert model.predict(data).tolist() == peer.predict(data).tolist()


def rewritten(file, name, header=(), compression=zipfile.ZIP_STORED, **arrays):
    """A copy of a version 1 file with some parts replaced."""
    with zipfile.ZipFile(VERSION_1 / f"{name}.svmqp") as source:
        members = {member: source.read(member) for member in source.namelist()}
    members["header.json"] = json.dumps(json.loads(members["header.json"]) | dict(header))
    for member, array in arrays.items():
        stream = io.BytesIO()
        if isinstance(array, dict):
            np.lib.format.write_array_header_1_0(stream, array)
        else:
            np.save(stream, array)
        members[f"{member}.npy"] = stream.getvalue()
    with zipfile.ZipFile(file, "w", compression) as target:
        for member, content in members.items():
            target.writestr(member, content)
    return file


def test_missing_foreign_and_newer_files_are_refused_by_name(file):
    with pytest.raises(sq.InputError, match=r"cannot read .*saved\.model"):
        sq.load(file)
    np.savez(other := io.BytesIO(), a=X)
    for content in (b"", b"solver_type L2R_LR\n", pickle.dumps(X), other.getvalue()):
        file.write_bytes(content)
        with pytest.raises(sq.InputError, match=r"saved\.model is not an svmqp model"):
            sq.load(file)
    with pytest.raises(sq.InputError, match=r"saved\.model has version 3 .*newer svmqp"):
        sq.load(rewritten(file, "linear", {"version": 3}))


def test_a_file_cut_anywhere_is_refused_by_name(file):
    whole = (VERSION_1 / "linear.svmqp").read_bytes()
    for length in range(4, len(whole), 7):
        file.write_bytes(whole[:length])
        with pytest.raises(sq.InputError, match=r"saved\.model is a truncated or damaged"):
            sq.load(file)


@pytest.mark.parametrize(
    "change",
    [
        {"points_data": {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}},
        {"points_indices": {"descr": "<i8", "fortran_order": False, "shape": (10**12,)}},
        {"compression": zipfile.ZIP_DEFLATED},
        {"header": {"width": 2**40}},
        {"header": {"samples": 2**50}},
        {"header": {"width": 2}},
        {"header": {"classes": {"dtype": "O", "hex": "00" * 16}}},
        {"header": {"intercept": float("nan")}},
        {"coefficients": np.array([print], object)},
        {"coefficients": np.ones(2)},
    ],
    ids=lambda change: str(change)[:40],
)
def test_claims_that_the_file_cannot_back_are_refused(file, change):
    assert sq.load(rewritten(file, "sparse")).status == "optimal"
    with pytest.raises(sq.InputError, match=r"saved\.model is a truncated or damaged"):
        sq.load(rewritten(file, "sparse", **change))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "model"


@settings(max_examples=8 * settings().max_examples)
@given(st.integers(0, 10**6), st.integers(1, 255))
def test_a_changed_byte_never_changes_a_prediction(scratch, place, bits):
    source = VERSION_1 / "multiclass.svmqp"
    content = bytearray(source.read_bytes())
    content[place % len(content)] ^= bits
    scratch.write_bytes(content)
    with suppress(sq.InputError):
        values = sq.load(scratch).decision_function(NEW)
        np.testing.assert_array_equal(values, sq.load(source).decision_function(NEW))


def test_no_array_can_go_missing_unnoticed(file):
    whole = (VERSION_1 / "multiclass.svmqp").read_bytes()
    for name in (b"mean.npy", b"scale.npy", b"points.npy", b"counts.npy"):
        start, _, end = whole.rpartition(name)  # The archive's list of names has no checksum.
        file.write_bytes(start + name.upper() + end)
        with pytest.raises(sq.InputError, match="damaged"):
            sq.load(file)
