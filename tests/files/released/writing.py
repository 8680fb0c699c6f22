"""Writes ``0.1.0.zip``: what users stored with that release, and what it said about each file.

Only svmqp 0.1.0 can run this, as ``python -m tests.files.released.writing`` with that version
first on the path. The archive is never written again by a later one.
"""

import json
import pickle
import shutil
import tempfile
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

import svmqp as sq
from svmqp import estimators as e
from svmqp.cli import main
from tests.files.released import observing
from tests.files.released.observing import NEW, RBF, X, observe

SIGNS = np.where(X[:, 0] * X[:, 1] + X[:, 0] > 0, 1, -1)
TWO = np.where(SIGNS > 0, "up", "down")
THREE = np.array(["low", "mid", "top"])[np.digitize(X[:, 0] + X[:, 1], [-1, 1])]
TARGET = X[:, 0] + np.cos(X[:, 1])
DATA = {
    "dense": (X, NEW),
    "far": (X + 1e6, NEW + 1e6),
    "sparse": (sp.csr_array(X * (X > 0)), sp.csr_array(NEW * (NEW > 0))),
    "wide": tuple(sp.hstack([sp.csr_array(A), sp.csr_array((len(A), 40))]) for A in (X, NEW)),
    "gram": (RBF(X, X), RBF(NEW, X)),
    "text": ([f"{row[0]:.3f}" for row in X], [f"{row[0]:.3f}" for row in NEW]),
}
ESTIMATORS = {
    "svc": (e.SVC(), "dense", TWO),
    "svc-far": (e.SVC(), "far", TWO),
    "svc-many": (e.SVC(C=5, class_weight="balanced"), "dense", THREE),
    "svc-ovo": (e.SVC(kernel="poly", decision_function_shape="ovo"), "dense", THREE),
    "svc-linear": (e.SVC(kernel="linear"), "dense", TWO),
    "svc-linear-many": (e.SVC(kernel="linear", break_ties=True), "dense", THREE),
    "svc-linear-sparse": (e.SVC(kernel="linear"), "wide", THREE),
    "svc-sparse": (e.SVC(), "sparse", THREE),
    "svc-precomputed": (e.SVC(kernel="precomputed"), "gram", TWO),
    "svc-precomputed-many": (e.SVC(kernel="precomputed"), "gram", THREE),
    "svc-kernel-object": (e.SVC(kernel=sq.RBF(sigma=2)), "dense", TWO),
    "svc-callable": (e.SVC(kernel=observing.quadratic), "dense", THREE),
    "svc-text": (e.SVC(kernel=observing.shared_letters), "text", TWO),
    "svc-gamma-0": (e.SVC(gamma=0), "dense", TWO),
    "svc-probability": (e.SVC(probability=True), "dense", TWO),
    "svc-probability-many": (e.SVC(probability=True), "dense", THREE),
    "svc-warm": (e.SVC(warm_start=True, backend="osqp"), "dense", THREE),
    "nusvc": (e.NuSVC(nu=0.4), "dense", TWO),
    "nusvc-probability-many": (e.NuSVC(nu=0.3, probability=True), "dense", THREE),
    "svr": (e.SVR(warm_start=True), "dense", TARGET),
    "svr-linear": (e.SVR(kernel="linear"), "far", TARGET),
    "svr-sparse": (e.SVR(), "sparse", TARGET),
    "svr-precomputed": (e.SVR(kernel="precomputed"), "gram", TARGET),
    "nusvr": (e.NuSVR(), "dense", TARGET),
    "one-class": (e.OneClassSVM(nu=0.2), "dense", None),
    "linearsvc": (e.LinearSVC(), "dense", TWO),
    "linearsvc-many": (e.LinearSVC(warm_start=True), "sparse", THREE),
    "linearsvc-l1": (e.LinearSVC(penalty="l1"), "dense", THREE),
    "linearsvc-crammer-singer": (e.LinearSVC(multi_class="crammer_singer"), "dense", THREE),
    "linearsvr": (e.LinearSVR(fit_intercept=False), "dense", TARGET),
    "custom": (e.CustomSVM(observing.nonnegative, C=3), "dense", TWO),
    "custom-many": (e.CustomSVM(observing.nonnegative), "dense", THREE),
    "custom-regression": (e.CustomSVM(observing.huber, task="regression"), "dense", TARGET),
    "custom-outliers": (e.CustomSVM(observing.novelty, task="outliers"), "dense", None),
}
FAMILIES = {
    "linear": ("dense", lambda A: sq.classification(A, TWO)),
    "linear-far": ("far", lambda A: sq.classification(A, TWO, loss="squared_hinge")),
    "named": ("dense", lambda A: sq.classification(pd.DataFrame(A, columns=[*"abc"]), SIGNS)),
    "rbf": ("dense", lambda A: sq.classification(A, TWO, 5, kernel=RBF)),
    "rbf-far": ("far", lambda A: sq.classification(A, SIGNS > 0, kernel=RBF)),
    "sparse": ("wide", lambda A: sq.classification(A, TWO, kernel=RBF)),
    "precomputed": ("gram", lambda A: sq.classification(A, TWO, kernel=sq.Precomputed())),
    "callable": ("dense", lambda A: sq.classification(A, TWO, kernel=observing.quadratic)),
    "nu": ("dense", lambda A: sq.nu_classification(A, TWO, 0.4, kernel=RBF)),
    "polynomial": ("dense", lambda A: sq.regression(A, TARGET, kernel=sq.Polynomial(2, 0.5, 1))),
    "nu-regression": ("dense", lambda A: sq.nu_regression(A, TARGET, kernel=RBF)),
    "quantile": ("dense", lambda A: sq.quantile_regression(A, TARGET, 0.8)),
    "one-class": ("dense", lambda A: sq.one_class(A, 0.3, kernel=RBF)),
    "svdd": ("far", lambda A: sq.svdd(A, 0.1)),
    "svdd-rbf": ("dense", lambda A: sq.svdd(A, 0.1, kernel=RBF)),
    "ranking": ("dense", lambda A: sq.ranking(A, [(0, 1), (2, 3), (5, 4)], kernel=RBF)),
    "hand-written": ("dense", lambda A: observing.huber(A, TARGET)),
}
TRAININGS = {
    "csv": "two.csv",
    "csv-many": "three.csv --standardise",
    "csv-ovr": "three.csv --multiclass ovr --features c,a",
    "csv-linear-many": "three.csv --kernel linear",
    "csv-no-header": "bare.csv --no-header --ignore 1 --task regression --standardise",
    "svmlight": "data.svm --standardise",
    "svmlight-one-class": "data.svm --task one-class",
}


def keep(name, stored, new=None, *, expressions=(), constraints=(), **others):
    """Pickle an object with all that a user would keep beside it."""
    parts = {"stored": stored, "new": new, "expressions": expressions, "constraints": constraints}
    Path(f"{name}.pickle").write_bytes(pickle.dumps(parts | others))
    expect(f"{name}.pickle", observe(**parts))


def expect(file, seen):
    Path(f"{file}.json").write_text(json.dumps(seen))


def estimators():
    for name, (estimator, data, y) in ESTIMATORS.items():
        train, new = DATA[data]
        keep(f"estimator-{name}", estimator.fit(train, y), new, training=(train, y))


def solutions():
    for name, (data, family) in FAMILIES.items():
        train, new = DATA[data]
        solution = sq.solve(problem := family(train))
        keep(f"solution-{name}", solution, new, expressions=[problem.f.b], problem=problem)
        if name != "callable":
            solution.save(file := f"saved-{name}.model")
            expect(file, {"new": observing.plain(new), "seen": observe(sq.load(file), new)})
    keep("loaded-solution", sq.load("saved-rbf.model"), NEW)

    f, g, shift = sq.Function(RBF), sq.Function(), sq.Variable(2)
    loss, ordered = sq.pinball(TARGET - f(X), 0.2), f(X) <= g(X) + shift[0]
    mixed = np.ones((2, 30)) @ f(X) / 30 + shift <= 1
    objective = sq.squared_norm(f) + sq.absolute(g.w) + loss + sq.squared(TARGET - g(X))
    problem = sq.Problem(objective + sq.squared(shift), [ordered, mixed, f(X).mean() == 0.2])
    keep(
        "solution-several",
        sq.solve(problem, backend="clarabel"),
        expressions=[f(NEW), g(NEW), g.w, f.b, shift],
        constraints=[ordered, mixed, loss],
        problem=problem,
        functions=[f, g],
    )


def trained_models():
    table = pd.DataFrame(X, columns=[*"abc"])
    table.assign(label=TWO).to_csv("two.csv", index=False)
    table.assign(label=THREE).to_csv("three.csv", index=False)
    table.assign(label=TARGET).to_csv("bare.csv", header=False)
    dump_svmlight_file(X * (X > -1), SIGNS, "data.svm", zero_based=False)
    for name, options in TRAININGS.items():
        data, file = options.split()[0], f"trained-{name}.model"
        assert main(["train", *options.split(), "-o", file]) == 0
        with redirect_stdout(printed := StringIO()):
            assert main(["predict", file, data, "--json"]) == 0
        new = NEW[:, :2] if name == "csv-ovr" else NEW
        seen = {"new": new.tolist(), "seen": observe(sq.load(file), new)}
        expect(file, seen | {"data": data, "printed": json.loads(printed.getvalue())})
    keep("loaded-model", sq.load("trained-csv-many.model"), NEW)


def qps():
    for formulation in ("dual", "slack"):
        qp = sq.classification(X[:12], TWO[:12]).to_qp(formulation)
        for suffix in ("npz", "mat", "mps", "qps"):
            qp.save(file := f"qp-{formulation}.{suffix}")
            expect(file, observe(sq.QP.load(file)))
    keep("general-qp", qp)
    keep("general-qp-solution", sq.solve_qp(qp))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with chdir(folder):
            for write in (estimators, solutions, trained_models, qps):
                write()
        shutil.make_archive(str(Path(__file__).resolve().with_name("0.1.0")), "zip", folder)
