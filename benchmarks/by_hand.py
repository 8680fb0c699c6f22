"""Peers for those who state the QP themselves: CVXPY models, and cvxopt on dense matrices."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from benchmarks.contenders import NO_LIMIT
from benchmarks.harness import Contender
from benchmarks.judge import Answer, Trial
from benchmarks.timing import Run


class Model(NamedTuple):
    """A CVXPY problem, and how to read its answer once it is solved."""

    problem: Any
    answer: Callable[[], Answer]


def primal_model(trial: Trial, groups: Any = None) -> Model:
    """Linear classification. ``groups`` are two sets of rows whose mean scores must be close."""
    import cvxpy as cp

    X, y = trial.X, trial.y
    w, b, slack = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y), nonneg=True)
    constraints = [cp.multiply(y, X @ w + b) >= 1 - slack]
    if groups is not None:
        constraints.append((groups[0].mean(axis=0) - groups[1].mean(axis=0)) @ w <= 0.05)
    problem = cp.Problem(
        cp.Minimize(0.5 * cp.sum_squares(w) + trial.C * cp.sum(slack)), constraints
    )
    return Model(problem, lambda: Answer(y * constraints[0].dual_value, float(b.value), w.value))


def dual_model(trial: Trial) -> Model:
    """The dual of any family that has neither ν nor ε."""
    import cvxpy as cp

    target, lower, upper = trial.box
    beta = cp.Variable(len(target))
    if trial.kernel == "linear":
        norm = cp.sum_squares((trial.rows @ trial.X).T @ beta)
    else:
        gram = trial.gram(trial.X, trial.X)
        gram = trial.rows @ gram @ trial.rows.T if trial.family == "ranking" else gram
        norm = cp.quad_form(beta, gram, assume_PSD=True)
    balance = [cp.sum(beta) == trial.total] if trial.intercept == "free" else []
    constraints = [*balance, beta >= lower, beta <= upper]
    problem = cp.Problem(cp.Minimize(0.5 * norm - target @ beta), constraints)
    return Model(problem, lambda: Answer(beta.value, float(sum(c.dual_value for c in balance))))


def cvxpy(trial: Trial, solver: str) -> Contender:
    """CVXPY with ``"OSQP"`` or ``"Clarabel"``, on the better of the models that there are."""
    has_primal = (trial.family, trial.kernel) == ("classification", "linear")
    settings = {"tol": 1e-4 if solver == "OSQP" else 1e-6, "dual": not has_primal}
    prepare = partial(_cvxpy, trial, solver.upper())
    return Contender(f"CVXPY + {solver}", "cvxpy", prepare, settings, [{"dual": True}] * has_primal)


def _cvxpy(trial: Trial, solver: str, tol: float, dual: bool) -> Run:
    import_module("cvxpy")
    if solver == "OSQP":
        options = {"eps_abs": tol, "eps_rel": tol, "max_iter": NO_LIMIT}
    else:
        options = {"tol_gap_abs": tol, "tol_gap_rel": tol, "tol_feas": tol}

    def call() -> Model:
        model = dual_model(trial) if dual else primal_model(trial)
        model.problem.solve(solver=solver, **options)
        return model

    return Run(call, lambda model: model.answer())


def dense_cvxopt(trial: Trial) -> Contender:
    """The classification dual as the tutorials write it: dense P, and two identities for G."""
    return Contender("cvxopt by hand", "cvxopt", partial(_dense_cvxopt, trial), {"tol": 1e-6})


def _dense_cvxopt(trial: Trial, tol: float) -> Run:
    from cvxopt import matrix, solvers

    y, n = trial.y, len(trial.y)

    def call() -> Any:
        P, G = np.outer(y, y) * trial.gram(trial.X, trial.X), np.vstack([-np.eye(n), np.eye(n)])
        data = P, -np.ones(n), G, np.repeat([0.0, trial.C], n), y[None], np.zeros(1)
        options = {"reltol": tol, "feastol": tol, "show_progress": False}
        return solvers.qp(*map(matrix, data), options=options)

    return Run(call, lambda result: Answer(y * np.ravel(result["x"]), result["y"][0]))
