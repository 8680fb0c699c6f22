"""What the modelling layer costs: stating a QP, a tiny solve, and cvxopt's use of structure."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

from sklearn.datasets import make_blobs

import svmqp as sq
from benchmarks.by_hand import cvxpy, dense_cvxopt, dual_model, primal_model
from benchmarks.contenders import ours, problem_of, race
from benchmarks.data import Shape
from benchmarks.harness import Bench, Contender, Race
from benchmarks.judge import Judge, Trial
from benchmarks.tables import Mean, table
from benchmarks.timing import Run

_LINEAR = Shape(100, 20), Shape(1_000, 20), Shape(30_000, 20), Shape(30_000, 1_000, 20)
_RBF = Shape(100, 20), Shape(2_000, 20)
_NOTE = "CVXPY's time is that of writing the model and calling `get_problem_data` for OSQP."


def run(bench: Bench) -> Iterator[str]:
    """The tables of compilation and of small solves."""
    yield table("From data to a QP", _NOTE, _ready_made_races(bench), Mean(5))
    yield table("From a user-written model to its QP", _NOTE, _user_written_races(bench))

    X, y = make_blobs(n_samples=40, centers=2, n_features=2, random_state=42)
    trial, case = Trial(X, 2.0 * y - 1), "two blobs (40 × 2), linear, C = 1"
    tiny = bench.race(
        case, ours(trial, backend="osqp"), [cvxpy(trial, "OSQP")], Judge(trial), target=3
    )
    yield table("A tiny solve on OSQP", "", [tiny])
    yield table("cvxopt against hand-built dense matrices", "", _cvxopt_races(bench))


def _ready_made_races(bench: Bench) -> Iterator[Race]:
    for kernel, shapes in (("linear", _LINEAR), ("rbf", _RBF)):
        for name, X, y in map(bench.data.generated, shapes):
            trial = Trial(X, y, kernel=kernel, gamma=0.05)
            mine = Contender("svmqp", "svmqp", partial(_ready_made, trial))
            peer = Contender("CVXPY", "cvxpy", partial(_compiled_by_cvxpy, trial))
            yield bench.race(f"{name}, {kernel}, {_formulation(trial)} QP", mine, [peer])


def _user_written_races(bench: Bench) -> Iterator[Race]:
    for name, X, y in map(bench.data.generated, (Shape(100, 20), Shape(30_000, 20))):
        trial, groups = Trial(X, y), (X[X[:, 0] > 0], X[X[:, 0] <= 0])
        for model, fair in (("hinge loss", None), ("hinge loss and a fairness constraint", groups)):
            mine = Contender("svmqp", "svmqp", partial(_user_written, trial, fair))
            peer = Contender("CVXPY", "cvxpy", partial(_compiled_by_cvxpy, trial, fair))
            yield bench.race(f"{name}, {model}", mine, [peer], target=5)
        mine = Contender("svmqp", "svmqp", partial(_user_written, trial, None))
        peer = Contender("ready-made", "svmqp", partial(_ready_made, trial))
        yield bench.race(f"{name}, hinge loss, against ready-made", mine, [peer], target=1 / 1.2)


def _cvxopt_races(bench: Bench) -> Iterator[Race]:
    name, X, y = bench.data.generated(Shape(2_000, 20))
    for kernel, target in (("rbf", 4), ("linear", 20)):
        trial = Trial(X, y, kernel=kernel, gamma=0.05)
        for variant, working_set in (("`working_set=False`", False), ("by default", "auto")):
            yield race(
                bench,
                f"{name}, {kernel}, C = 1",
                trial,
                [dense_cvxopt(trial)],
                {"backend": "cvxopt", "working_set": working_set},
                target=target,
                variant=variant,
            )


def _formulation(trial: Trial) -> str:
    return "slack" if trial.kernel == "linear" else "dual"


def _ready_made(trial: Trial) -> Run:
    return Run(lambda: problem_of(trial).to_qp(_formulation(trial)))


def _user_written(trial: Trial, groups: Any) -> Run:
    def call() -> sq.QP:
        f = sq.Function()
        fair = [] if groups is None else [f(groups[0]).mean() - f(groups[1]).mean() <= 0.05]
        objective = 0.5 * sq.squared_norm(f) + trial.C * sq.hinge(trial.y * f(trial.X))
        return sq.Problem(objective, fair).to_qp("slack")

    return Run(call)


def _compiled_by_cvxpy(trial: Trial, groups: Any = None) -> Run:
    import_module("cvxpy")
    model = partial(primal_model, groups=groups) if trial.kernel == "linear" else dual_model
    return Run(lambda: model(trial).problem.get_problem_data("OSQP"))
