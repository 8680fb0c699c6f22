"""How svmqp and each peer is given a trial, and how its answer is read.

Imports and conversion to a peer's input type are not timed.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse as sp

import svmqp as sq
from benchmarks.harness import Bench, Contender, Judging, Race
from benchmarks.judge import CLASSIFIERS, COEF0, DEGREE, QUANTILE, Answer, Judge, Trial, dense
from benchmarks.search import Settings
from benchmarks.timing import Run

CACHE_MB = 2000
ESTIMATORS = {
    "classification": ("SVC", "C"),
    "nu_classification": ("NuSVC", "nu"),
    "regression": ("SVR", "C", "epsilon"),
    "nu_regression": ("NuSVR", "C", "nu"),
    "one_class": ("OneClassSVM", "nu"),
}
"""Each family's class in scikit-learn, and the parameters that it takes."""

NO_LIMIT = 10**9


def race(
    bench: Bench,
    case: str,
    trial: Trial,
    peers: Sequence[Contender] = (),
    arguments: Settings | None = None,
    **rules: Any,
) -> Race:
    """``solve``, with some ``arguments``, against some peers, all judged by their gaps."""
    return bench.race(case, ours(trial, **arguments or {}), peers, judge_of(trial), **rules)


def judge_of(trial: Trial) -> Judging:
    """The trial's judge. If no answer has brought multipliers, an untimed solve supplies some."""
    judge = Judge(trial)

    def gap(answer: Answer) -> float:
        if answer.beta is None and judge.bound == -np.inf:
            judge(answer_of(trial, sq.solve(problem_of(trial), time_limit=60)))
        return judge(answer)

    return gap


def ours(trial: Trial, **arguments: Any) -> Contender:
    """From arrays to a solution, with these arguments of ``solve``."""
    return Contender("svmqp", "svmqp", partial(_solve, trial, **arguments))


def our_estimator(trial: Trial) -> Contender:
    """The same through ``svmqp.estimators``."""
    fit = fit_linear_estimator if trial.intercept == "penalized" else fit_estimator
    return Contender("svmqp", "svmqp", partial(fit, trial, "svmqp.estimators"))


def kernel_of(trial: Trial) -> sq.Kernel:
    """The trial's kernel in svmqp's terms."""
    if trial.kernel == "linear":
        return sq.Linear()
    return (
        sq.RBF(trial.gamma) if trial.kernel == "rbf" else sq.Polynomial(DEGREE, trial.gamma, COEF0)
    )


def problem_of(trial: Trial) -> sq.Problem:
    """The trial as a ready-made problem."""
    X, y, C = trial.X, trial.y, trial.C
    arguments = {
        "classification": (X, y, C),
        "nu_classification": (X, y, trial.nu),
        "regression": (X, y, C, trial.epsilon),
        "nu_regression": (X, y, C, trial.nu),
        "quantile_regression": (X, y, QUANTILE, C),
        "one_class": (X, trial.nu),
        "svdd": (X, C),
        "ranking": (X, y, C),
    }[trial.family]
    intercept = {"intercept": "penalized"} if trial.intercept == "penalized" else {}
    problem: sq.Problem = getattr(sq, trial.family)(
        *arguments, kernel=kernel_of(trial), **intercept
    )
    return problem


def answer_of(trial: Trial, solution: sq.Solution) -> Answer:
    """A solution as the judge takes it."""
    beta = solution.alpha * trial.y if trial.family in CLASSIFIERS else solution.alpha
    w = solution.w if trial.kernel == "linear" else None
    return Answer(beta, solution.b, w, str(solution.status))


def _solve(trial: Trial, **arguments: Any) -> Run:
    return Run(lambda: sq.solve(problem_of(trial), **arguments), partial(answer_of, trial))


def libsvm(trial: Trial) -> Contender:
    """LIBSVM, as scikit-learn ships it."""
    # Shrinking can only cost time where the cache holds the whole kernel matrix.
    cached = 4 * trial.X.shape[0] ** 2 <= CACHE_MB * 2**20
    alternatives = other_input(trial) + [{"shrinking": False}] * cached
    prepare = partial(fit_estimator, trial, "sklearn.svm")
    return Contender("LIBSVM", "sklearn", prepare, {"tol": 1e-4}, alternatives)


def onedal(trial: Trial) -> Contender:
    """oneDAL, through scikit-learn-intelex. It gets two calls, as its first can be the slower."""
    prepare = partial(fit_estimator, trial, "sklearnex.svm", max_iter=NO_LIMIT)
    alternatives = [*other_input(trial), {"dtype": "float32"}]
    return Contender("oneDAL", "sklearnex", prepare, {"tol": 1e-4}, alternatives, calls=2)


def kernel_peers(trial: Trial) -> list[Contender]:
    """oneDAL and LIBSVM, where they have the trial's family."""
    if trial.family not in ESTIMATORS:
        return []
    return [libsvm(trial)] if trial.family == "one_class" else [onedal(trial), libsvm(trial)]


def estimator_for(trial: Trial, module: str, **options: Any) -> Any:
    """The trial's estimator from scikit-learn, or from a module that has the same interface."""
    name, *parameters = ESTIMATORS[trial.family]
    options |= {parameter: getattr(trial, parameter) for parameter in parameters}
    options |= {"kernel": trial.kernel, "gamma": trial.gamma, "degree": DEGREE, "coef0": COEF0}
    return getattr(import_module(module), name)(cache_size=CACHE_MB, **options)


def check_onedal(model: Any) -> Any:
    """Refuse a fit in which scikit-learn-intelex fell back on LIBSVM, as it does silently."""
    if type(model).__module__.startswith("sklearnex") and not hasattr(model, "_onedal_estimator"):
        raise RuntimeError("scikit-learn-intelex did not run oneDAL")
    return model


def fit_estimator(
    trial: Trial, module: str, sparse: bool | None = None, dtype: str = "float64", **options: Any
) -> Run:
    """Fit the estimator of ``estimator_for``, and read its multipliers."""
    X, model = as_input(trial.X, sparse).astype(dtype), estimator_for(trial, module, **options)

    def read(model: Any) -> Answer:
        check_onedal(model)
        beta = np.zeros(X.shape[0])
        beta[np.asarray(model.support_, dtype=int)] = dense(model.dual_coef_).ravel()
        return Answer(beta, float(model.intercept_[0]))

    return Run(lambda: model.fit(X, trial.y), read)


def liblinear(trial: Trial) -> Contender:
    """LIBLINEAR. It has one solver for these losses, and copies any input to its own rows."""
    prepare = partial(fit_linear_estimator, trial, "sklearn.svm", max_iter=NO_LIMIT, random_state=0)
    return Contender("LIBLINEAR", "sklearn", prepare, {"tol": 0.1})


def fit_linear_estimator(trial: Trial, module: str, **options: Any) -> Run:
    """Fit a module's ``LinearSVC`` or ``LinearSVR``, whose intercept is penalized."""
    classes = import_module(module)
    if trial.family == "classification":
        model = classes.LinearSVC(C=trial.C, loss="hinge", **options)
    else:
        model = classes.LinearSVR(C=trial.C, epsilon=trial.epsilon, **options)
    return Run(
        lambda: model.fit(trial.X, trial.y),
        lambda model: Answer(None, float(model.intercept_[0]), model.coef_.ravel()),
    )


def rehline(trial: Trial) -> Contender:
    """ReHLine, for a linear trial whose intercept is penalized or absent."""
    alternatives = [*other_input(trial), {"coordinate_order": "cyclic"}]
    return Contender("ReHLine", "rehline", partial(_rehline, trial), {"tol": 1e-6}, alternatives)


def _rehline(trial: Trial, sparse: bool | None = None, **options: Any) -> Run:
    (target, lower, upper), X = trial.box, sp.csr_array(trial.rows @ trial.X)
    if trial.intercept == "penalized":
        X = sp.hstack([X, sp.csr_array(np.ones((len(target), 1)))], format="csr")
    X = as_input(X, sp.issparse(trial.X) if sparse is None else sparse)
    # Its loss is Σ max(0, U·f + V), with a row of U and V for each side of the kink.
    slopes = np.array([lower, upper] if (lower * upper).any() else [lower + upper])
    V = slopes * target - np.abs(slopes) * trial.epsilon
    model = import_module("rehline").ReHLine(U=-slopes, V=V, max_iter=NO_LIMIT, **options)

    def read(model: Any) -> Answer:
        w, b = np.split(model.coef_, [trial.X.shape[1]])
        return Answer((slopes * model._Lambda).sum(axis=0), float(b.sum()), w)

    return Run(lambda: model.fit(X), read)


def python_command(*arguments: Any, **environment: str) -> Run:
    """A whole new Python process, from its start to its exit."""
    words, variables = [sys.executable, *map(str, arguments)], os.environ | environment
    return Run(partial(subprocess.run, words, env=variables, check=True, stdout=subprocess.DEVNULL))


def as_input(X: Any, sparse: bool | None) -> Any:
    """X as a sparse matrix or an array, or as it is."""
    return X if sparse is None else sp.csr_array(X) if sparse else dense(X)


def other_input(trial: Trial) -> list[Settings]:
    """The change between dense and sparse input, unless it is bound to lose."""
    if sp.issparse(trial.X):
        return [{"sparse": False}] if trial.X.nnz > 0.01 * np.prod(trial.X.shape) else []
    return [{"sparse": True}] if np.count_nonzero(trial.X) < 0.7 * trial.X.size else []
