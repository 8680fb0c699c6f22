"""Every family, kernel, backend and interface, small and large, on generated data."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.datasets import dump_svmlight_file

import svmqp as sq
from benchmarks import contenders
from benchmarks.by_hand import cvxpy
from benchmarks.contenders import ESTIMATORS, judge_of, our_estimator, python_command, race
from benchmarks.data import Data, Shape
from benchmarks.harness import Bench, Contender, Race
from benchmarks.judge import FAMILIES, REGRESSORS, Trial
from benchmarks.tables import Mean, table

_KERNELS = ("linear", "poly", "rbf")
_SMALL = Shape(100, 10), Shape(100, 200, 10)
_LARGE = Shape(20_000, 10), Shape(20_000, 200, 10)
_CAP = 3.0
_LIBSVM_SCRIPT = """
import pickle, sys
from sklearn.datasets import load_svmlight_file
from sklearn.svm import SVC, LinearSVC

data, model, kernel, gamma = sys.argv[1:]
X, y = load_svmlight_file(data)
X.indices, X.indptr = X.indices.astype("int32"), X.indptr.astype("int32")
kernel_machine = SVC(gamma=float(gamma), cache_size=2000)
estimator = LinearSVC(loss="hinge") if kernel == "linear" else kernel_machine
with open(model, "wb") as file:
    pickle.dump(estimator.fit(X.toarray() if X.shape[1] < 20 else X, y), file)
"""


def run(bench: Bench) -> Iterator[str]:
    """A table for the families, the backends, the estimators and the command line."""
    note = "Large problems take turns at dense and sparse. Some have no peer of that size."
    yield table("Every family and kernel through `solve`", note, _family_races(bench), Mean())
    yield table("Every backend", "", _backend_races(bench), Mean())
    yield table("Every estimator", "", _estimator_races(bench), Mean())
    note = (
        "Whole processes, from an svmlight file to a model file. The peer is a scikit-learn script "
        "at its default tolerance, which is looser than svmqp's."
    )
    yield table("`svmqp train`", note, _command_races(bench), Mean())


def _family_races(bench: Bench) -> Iterator[Race]:
    for case, trial in _cases(bench.data):
        yield race(bench, case, trial, _peers(trial), cap=_CAP)


def _backend_races(bench: Bench) -> Iterator[Race]:
    backends = [name for name in sq.available_backends() if ":" not in name or "daqp" in name]
    for case, trial in _cases(bench.data):
        if trial.family == "classification":
            for backend in backends:
                peers, how = _peers(trial), {"backend": backend}
                yield race(bench, case, trial, peers, how, cap=_CAP, variant=backend)


def _estimator_races(bench: Bench) -> Iterator[Race]:
    for case, trial in _cases(bench.data):
        if trial.family in ESTIMATORS and (trial.kernel == "rbf" or trial.intercept == "penalized"):
            mine, judge = our_estimator(trial), judge_of(trial)
            yield bench.race(case, mine, _peers(trial), judge, cap=_CAP, variant="estimator")


def _command_races(bench: Bench) -> Iterator[Race]:
    with TemporaryDirectory() as folder:
        data, model, pickled = (Path(folder, name) for name in ("data", "model", "pickled"))
        for shape, kernel in product((*_SMALL, *_LARGE), ("linear", "rbf")):
            name, trial = _case(bench.data, "classification", kernel, shape)
            dump_svmlight_file(trial.X, trial.y, str(data), zero_based=False)
            options = ["--gamma", trial.gamma] if kernel == "rbf" else ["--intercept", "penalized"]
            train = "-m", "svmqp", "train", data, model, "--kernel", kernel, *options
            script = "-c", _LIBSVM_SCRIPT, data, pickled, kernel, trial.gamma
            mine = Contender("svmqp", "svmqp", partial(python_command, *train), fresh=True)
            peer = Contender(
                "scikit-learn", "sklearn", partial(python_command, *script), fresh=True
            )
            yield bench.race(f"train {name}", mine, [peer])


def _cases(data: Data) -> Iterator[tuple[str, Trial]]:
    for turn, (family, kernel) in enumerate(product(FAMILIES, _KERNELS)):
        for shape in (*_SMALL, _LARGE[turn % 2]):
            yield _case(data, family, kernel, shape)


def _case(data: Data, family: str, kernel: str, shape: Shape) -> tuple[str, Trial]:
    has_targets = family in (*REGRESSORS, "ranking")
    name, X, y = data.generated(shape._replace(classes=0 if has_targets else 2))
    trial = Trial(X, y, family, kernel, gamma=0.5 if shape.filled else 0.05, nu=0.1)
    match family:
        case "nu_classification":  # Below the share of margin errors there is no margin.
            trial = replace(trial, nu=0.5)
        case "regression":
            trial = replace(trial, epsilon=0.5)
        case "one_class" if not shape.filled:  # The data must lie apart from the origin.
            trial = replace(trial, X=X + 1)
        case "svdd":
            trial = replace(trial, C=10 / len(y))
        case "ranking":
            pairs = np.column_stack([np.arange(len(y) - 1), np.arange(1, len(y))])
            pairs = np.where((y[:-1] > y[1:])[:, None], pairs, pairs[:, ::-1])
            trial = replace(trial, y=pairs, intercept="none")
    if kernel == "linear" and family in ("classification", "regression", "quantile_regression"):
        trial = replace(trial, intercept="penalized")
    return f"{family}, {kernel}: {name}", trial


def _peers(trial: Trial) -> list[Contender]:
    if trial.kernel == "linear" and trial.intercept != "free":
        has_liblinear = trial.family in ESTIMATORS
        return [contenders.liblinear(trial)] * has_liblinear + [contenders.rehline(trial)]
    if trial.family in ESTIMATORS:
        return contenders.kernel_peers(trial)
    needs_large_gram = trial.kernel != "linear" and trial.X.shape[0] > 2_000
    return [] if needs_large_gram else [cvxpy(trial, "Clarabel")]
