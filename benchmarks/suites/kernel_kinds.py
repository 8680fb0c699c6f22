"""Kernels that LIBSVM lacks, against scikit-learn's Gram matrix with LIBSVM; and a user's class."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import pairwise
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

import svmqp as sq
from benchmarks.contenders import CACHE_MB, answer_of, judge_of
from benchmarks.data import Shape
from benchmarks.harness import Bench, Contender, Race
from benchmarks.judge import Answer, Floats, Trial
from benchmarks.tables import Mean, table
from benchmarks.timing import Run

_ROWS, _C = 6_000, 10.0
_NOTE = "The peer's time includes its Gram matrix. The features are scaled to between 0 and 1."
_OWN_NOTE = "svmqp is the class that a user writes, and its peer the built-in kernel."

Gram = Callable[[Any], Floats]


@dataclass(frozen=True)
class _OwnRBF(sq.DistanceKernel):
    gamma: float

    def profile(self, distance: Any) -> Any:
        return np.exp(-self.gamma * distance)


class _OwnLaplacian(_OwnRBF):
    metric = "cityblock"


@dataclass(frozen=True)
class _OwnCubic(sq.InnerProductKernel):
    gamma: float

    def profile(self, product: Any) -> Any:
        return (self.gamma * product + 1) ** 3


@dataclass(frozen=True, eq=False)
class _GramTrial(Trial):
    """A trial that is judged on scikit-learn's matrix of its kernel."""

    matrix: Gram = field(kw_only=True)

    def expand(self, coefficients: Floats, at: Any) -> Floats:
        return self.matrix(at) @ coefficients


def run(bench: Bench) -> Iterator[str]:
    """The tables of the other kernels, and of users' own."""
    races, own = [], []
    for features in (20, 200):
        name, X, y = bench.data.generated(Shape(_ROWS, features))
        X = minmax_scale(X)
        gamma = 1 / (features * X.var())
        for label, kernel, gram in _kinds(features, gamma):
            trial = _GramTrial(X, y, kernel="given", C=_C, matrix=gram)
            peer = Contender("Gram + LIBSVM", "sklearn", partial(_libsvm, trial), {"tol": 1e-4})
            races.append(_race(bench, f"{label}: {name}", trial, kernel, peer, target=3))
        for label, users, built_in, gram in _twins(gamma):
            trial = _GramTrial(X, y, kernel="given", C=_C, matrix=gram)
            peer = Contender("built in", "svmqp", partial(_solve, trial, built_in))
            own.append(_race(bench, f"own {label}: {name}", trial, users, peer, target=0.8))
    yield table("Other kernels", _NOTE, races, Mean(10))
    yield table("A user's kernel", _OWN_NOTE, own, Mean(0.8))


def _kinds(features: int, gamma: float) -> Iterator[tuple[str, sq.Kernel, Gram]]:
    weak, length, half = gamma / 10, gamma**-0.5, features // 2
    gammas = gamma * np.linspace(0.1, 2, features)
    yield "Laplacian", sq.Laplacian(weak), partial(pairwise.laplacian_kernel, gamma=weak)
    yield "χ²", sq.ChiSquared(gamma), partial(pairwise.chi2_kernel, gamma=gamma)
    for nu in (0.5, 2.5, 1.2):
        yield f"Matérn, ν = {nu}", sq.Matern(length, nu), Matern(length, nu=nu)
    yield "one γ a feature", sq.RBF(gammas), partial(_weighted, gammas)
    yield "RBF + linear", sq.RBF(gamma) + 0.1 * sq.Linear(), partial(_sum, gamma)
    halves = sq.RBF(gamma).on(slice(half)) * sq.Laplacian(weak).on(slice(half, None))
    yield "RBF × Laplacian, on halves", halves, partial(_product, gamma, weak, half)


def _twins(gamma: float) -> Iterator[tuple[str, sq.Kernel, sq.Kernel, Gram]]:
    weak, weaker = gamma / 10, gamma / 30
    yield "RBF", _OwnRBF(gamma), sq.RBF(gamma), partial(pairwise.rbf_kernel, gamma=gamma)
    laplacian = partial(pairwise.laplacian_kernel, gamma=weak)
    yield "Laplacian", _OwnLaplacian(weak), sq.Laplacian(weak), laplacian
    cubic = partial(pairwise.polynomial_kernel, gamma=weaker)
    yield "cubic", _OwnCubic(weaker), sq.Polynomial(3, weaker), cubic


def _weighted(gammas: Floats, X: Any) -> Any:
    return pairwise.rbf_kernel(X * np.sqrt(gammas), gamma=1)


def _sum(gamma: float, X: Any) -> Any:
    return pairwise.rbf_kernel(X, gamma=gamma) + 0.1 * pairwise.linear_kernel(X)


def _product(gamma: float, weak: float, half: int, X: Any) -> Any:
    first = pairwise.rbf_kernel(X[:, :half], gamma=gamma)
    return first * pairwise.laplacian_kernel(X[:, half:], gamma=weak)


def _race(
    bench: Bench, case: str, trial: Trial, kernel: sq.Kernel, peer: Contender, target: float
) -> Race:
    ours = Contender("svmqp", "svmqp", partial(_solve, trial, kernel))
    return bench.race(case, ours, [peer], judge_of(trial), target=target)


def _solve(trial: Trial, kernel: sq.Kernel) -> Run:
    def solve() -> sq.Solution:
        return sq.solve(sq.classification(trial.X, trial.y, trial.C, kernel=kernel))

    return Run(solve, partial(answer_of, trial))


def _libsvm(trial: _GramTrial, tol: float) -> Run:
    model = SVC(C=trial.C, kernel="precomputed", tol=tol, cache_size=CACHE_MB)

    def read(model: Any) -> Answer:
        beta = np.zeros(len(trial.y))
        beta[model.support_] = model.dual_coef_[0]
        return Answer(beta, float(model.intercept_[0]))

    return Run(lambda: model.fit(trial.matrix(trial.X), trial.y), read)
