"""How svmqp and each peer is given a task, and how its answer is read.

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
from benchmarks.judge import CLASSIFIERS, COEF0, DEGREE, QUANTILE, Answer, Judge, Task, dense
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
    task: Task,
    peers: Sequence[Contender] = (),
    arguments: Settings | None = None,
    **rules: Any,
) -> Race:
    """``solve``, with some ``arguments``, against some peers, all judged by their gaps."""
    return bench.race(case, ours(task, **arguments or {}), peers, judge_of(task), **rules)


def judge_of(task: Task) -> Judging:
    """The task's judge. If no answer has brought multipliers, an untimed solve supplies some."""
    judge = Judge(task)

    def gap(answer: Answer) -> float:
        if answer.beta is None and judge.bound == -np.inf:
            judge(answer_of(task, sq.solve(problem_of(task), time_limit=60)))
        return judge(answer)

    return gap


def ours(task: Task, **arguments: Any) -> Contender:
    """From arrays to a solution, with these arguments of ``solve``."""
    return Contender("svmqp", "svmqp", partial(_solve, task, **arguments))


def our_estimator(task: Task) -> Contender:
    """The same through ``svmqp.estimators``."""
    fit = fit_linear_estimator if task.intercept == "penalized" else fit_estimator
    return Contender("svmqp", "svmqp", partial(fit, task, "svmqp.estimators"))


def kernel_of(task: Task) -> sq.Kernel:
    """The task's kernel in svmqp's terms."""
    if task.kernel == "linear":
        return sq.Linear()
    return sq.RBF(task.gamma) if task.kernel == "rbf" else sq.Polynomial(DEGREE, task.gamma, COEF0)


def problem_of(task: Task) -> sq.Problem:
    """The task as a ready-made problem."""
    X, y, C = task.X, task.y, task.C
    arguments = {
        "classification": (X, y, C),
        "nu_classification": (X, y, task.nu),
        "regression": (X, y, C, task.epsilon),
        "nu_regression": (X, y, C, task.nu),
        "quantile_regression": (X, y, QUANTILE, C),
        "one_class": (X, task.nu),
        "svdd": (X, C),
        "ranking": (X, y, C),
    }[task.family]
    intercept = {"intercept": "penalized"} if task.intercept == "penalized" else {}
    problem: sq.Problem = getattr(sq, task.family)(*arguments, kernel=kernel_of(task), **intercept)
    return problem


def answer_of(task: Task, solution: sq.Solution) -> Answer:
    """A solution as the judge takes it."""
    beta = solution.alpha * task.y if task.family in CLASSIFIERS else solution.alpha
    w = solution.w if task.kernel == "linear" else None
    return Answer(beta, solution.b, w, str(solution.status))


def _solve(task: Task, **arguments: Any) -> Run:
    return Run(lambda: sq.solve(problem_of(task), **arguments), partial(answer_of, task))


def libsvm(task: Task) -> Contender:
    """LIBSVM, as scikit-learn ships it."""
    # Shrinking can only cost time where the cache holds the whole kernel matrix.
    cached = 4 * task.X.shape[0] ** 2 <= CACHE_MB * 2**20
    alternatives = other_input(task) + [{"shrinking": False}] * cached
    prepare = partial(fit_estimator, task, "sklearn.svm")
    return Contender("LIBSVM", "sklearn", prepare, {"tol": 1e-4}, alternatives)


def onedal(task: Task) -> Contender:
    """oneDAL, through scikit-learn-intelex. It gets two calls, as its first can be the slower."""
    prepare = partial(fit_estimator, task, "sklearnex.svm", max_iter=NO_LIMIT)
    alternatives = [*other_input(task), {"dtype": "float32"}]
    return Contender("oneDAL", "sklearnex", prepare, {"tol": 1e-4}, alternatives, calls=2)


def kernel_peers(task: Task) -> list[Contender]:
    """oneDAL and LIBSVM, where they have the task's family."""
    if task.family not in ESTIMATORS:
        return []
    return [libsvm(task)] if task.family == "one_class" else [onedal(task), libsvm(task)]


def estimator_for(task: Task, module: str, **options: Any) -> Any:
    """The task's estimator from scikit-learn, or from a module that has the same interface."""
    name, *parameters = ESTIMATORS[task.family]
    options |= {parameter: getattr(task, parameter) for parameter in parameters}
    options |= {"kernel": task.kernel, "gamma": task.gamma, "degree": DEGREE, "coef0": COEF0}
    return getattr(import_module(module), name)(cache_size=CACHE_MB, **options)


def check_onedal(model: Any) -> Any:
    """Refuse a fit in which scikit-learn-intelex fell back on LIBSVM, as it does silently."""
    if type(model).__module__.startswith("sklearnex") and not hasattr(model, "_onedal_estimator"):
        raise RuntimeError("scikit-learn-intelex did not run oneDAL")
    return model


def fit_estimator(
    task: Task, module: str, sparse: bool | None = None, dtype: str = "float64", **options: Any
) -> Run:
    """Fit the estimator of ``estimator_for``, and read its multipliers."""
    X, model = as_input(task.X, sparse).astype(dtype), estimator_for(task, module, **options)

    def read(model: Any) -> Answer:
        check_onedal(model)
        beta = np.zeros(X.shape[0])
        beta[np.asarray(model.support_, dtype=int)] = dense(model.dual_coef_).ravel()
        return Answer(beta, float(model.intercept_[0]))

    return Run(lambda: model.fit(X, task.y), read)


def liblinear(task: Task) -> Contender:
    """LIBLINEAR. It has one solver for these losses, and copies any input to its own rows."""
    prepare = partial(fit_linear_estimator, task, "sklearn.svm", max_iter=NO_LIMIT, random_state=0)
    return Contender("LIBLINEAR", "sklearn", prepare, {"tol": 0.1})


def fit_linear_estimator(task: Task, module: str, **options: Any) -> Run:
    """Fit a module's ``LinearSVC`` or ``LinearSVR``, whose intercept is penalized."""
    classes = import_module(module)
    if task.family == "classification":
        model = classes.LinearSVC(C=task.C, loss="hinge", **options)
    else:
        model = classes.LinearSVR(C=task.C, epsilon=task.epsilon, **options)
    return Run(
        lambda: model.fit(task.X, task.y),
        lambda model: Answer(None, float(model.intercept_[0]), model.coef_.ravel()),
    )


def rehline(task: Task) -> Contender:
    """ReHLine, for a linear task whose intercept is penalized or absent."""
    alternatives = [*other_input(task), {"coordinate_order": "cyclic"}]
    return Contender("ReHLine", "rehline", partial(_rehline, task), {"tol": 1e-6}, alternatives)


def _rehline(task: Task, sparse: bool | None = None, **options: Any) -> Run:
    (target, lower, upper), X = task.box, sp.csr_array(task.rows @ task.X)
    if task.intercept == "penalized":
        X = sp.hstack([X, sp.csr_array(np.ones((len(target), 1)))], format="csr")
    X = as_input(X, sp.issparse(task.X) if sparse is None else sparse)
    # Its loss is Σ max(0, U·f + V), with a row of U and V for each side of the kink.
    slopes = np.array([lower, upper] if (lower * upper).any() else [lower + upper])
    V = slopes * target - np.abs(slopes) * task.epsilon
    model = import_module("rehline").ReHLine(U=-slopes, V=V, max_iter=NO_LIMIT, **options)

    def read(model: Any) -> Answer:
        w, b = np.split(model.coef_, [task.X.shape[1]])
        return Answer((slopes * model._Lambda).sum(axis=0), float(b.sum()), w)

    return Run(lambda: model.fit(X), read)


def python_command(*arguments: Any, **environment: str) -> Run:
    """A whole new Python process, from its start to its exit."""
    words, variables = [sys.executable, *map(str, arguments)], os.environ | environment
    return Run(partial(subprocess.run, words, env=variables, check=True, stdout=subprocess.DEVNULL))


def as_input(X: Any, sparse: bool | None) -> Any:
    """X as a sparse matrix or an array, or as it is."""
    return X if sparse is None else sp.csr_array(X) if sparse else dense(X)


def other_input(task: Task) -> list[Settings]:
    """The change between dense and sparse input, unless it is bound to lose."""
    if sp.issparse(task.X):
        return [{"sparse": False}] if task.X.nnz > 0.01 * np.prod(task.X.shape) else []
    return [{"sparse": True}] if np.count_nonzero(task.X) < 0.7 * task.X.size else []
