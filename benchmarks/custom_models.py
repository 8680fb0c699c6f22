"""Draw large hand-written models, and list the slowest kinds beside the plain SVM.

Each model is one choice of kernel, score, loss, further term and constraint. Times are CPU seconds.
"""

import argparse
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

import svmqp as sq
from benchmarks.data import Data
from benchmarks.recipes import gamma, graph_laplacian, groups, raised, rows_of, tasks

_OUTPUTS = 5


class _Model(NamedTuple):
    """The part of a model that the later choices build on."""

    X: Any
    y: Any
    f: sq.Function
    score: sq.Expression
    norms: Any


def _one(X: Any, y: Any, kernel: sq.Kernel) -> _Model:
    f = sq.Function(kernel)
    return _Model(X, y, f, f(X), sq.squared_norm(f))


def _plus_linear(X: Any, y: Any, kernel: sq.Kernel) -> _Model:
    f, g = sq.Function(kernel), sq.Function()
    return _Model(X, y, f, f(X) + g(X[:, :3]), sq.squared_norm(f) + sq.squared_norm(g))


def _plus_offsets(X: Any, y: Any, kernel: sq.Kernel) -> _Model:
    f, offsets = sq.Function(kernel, "none"), sq.Variable(40)
    return _Model(X, y, f, f(X) + offsets[np.arange(len(y)) % 40], sq.squared_norm(f))


def _plus_tasks(X: Any, y: Any, kernel: sq.Kernel) -> _Model:
    f, own = sq.Function(kernel, "none"), sq.Function(kernel, outputs=_OUTPUTS)
    score = f(X) + own(X)[np.arange(len(y)), tasks(X)]
    return _Model(X, y, f, score, sq.squared_norm(f) + sq.squared_norm(own))


def _pairs(m: _Model, count: int) -> sq.Expression:
    random = np.random.default_rng(0)
    higher, lower = (random.choice(np.flatnonzero(m.y == sign), count) for sign in (1, -1))
    return m.score[higher] - m.score[lower]


def _parity(m: _Model, count: int) -> list[sq.Constraint]:
    return [m.score[group].mean() == m.score[~group].mean() for group in groups(m.X, count)]


_CHOICES: dict[str, dict[str, Callable[..., Any]]] = {
    "kernel": {"linear": lambda X: sq.Linear(), "RBF": lambda X: sq.RBF(gamma(X))},
    "score": {
        "one function": _one,
        "plus a linear one": _plus_linear,
        "plus 40 offsets": _plus_offsets,
        "plus one a task": _plus_tasks,
    },
    "loss": {
        "hinge": lambda m: sq.hinge(m.y * m.score),
        "squared hinge": lambda m: sq.squared_hinge(m.y * m.score),
        "tube": lambda m: sq.absolute(m.y - m.score, 0.5),
        "Huber": lambda m: sq.huber(m.y - m.score, 0.5),
        "squared": lambda m: sq.squared(m.y - m.score),
        "pairs": lambda m: sq.hinge(_pairs(m, 5 * len(m.y))) / 5,
        "worst of four": lambda m: sq.row_max((1 - m.y * m.score).reshape(-1, 4)),
    },
    "term": {
        "no term": lambda m: 0,
        "Laplacian": lambda m: 0.1 * sq.quad_form(m.f(m.X), graph_laplacian(m.X)),
        "linear term": lambda m: 0.2 * (m.score[::2].sum() - m.score[1::2].sum()),
        "invariance": lambda m: 0.3 * sq.absolute(m.f(raised(m.X[::4])) - m.f(m.X[::4])),
    },
    "constraint": {
        "no constraint": lambda m: [],
        "parity": lambda m: _parity(m, 3),
        "bounded scores": lambda m: [m.score <= 1.2, m.score >= -1.2],
        "monotone": lambda m: [m.f(raised(m.X[::4])) >= m.f(m.X[::4])],
    },
}


def problem_of(X: Any, y: Any, kinds: Sequence[str]) -> sq.Problem:
    """The model of one kind from each group of choices."""
    kernel, score, loss, term, constraint = (
        group[kind] for group, kind in zip(_CHOICES.values(), kinds, strict=True)
    )
    model = score(X, y, kernel(X))
    return sq.Problem(0.5 * model.norms + loss(model) + term(model), constraint(model))


def _timed(problem: sq.Problem, limit: float) -> tuple[float, sq.Solution]:
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=sq.AccuracyWarning):
        solution = sq.solve(problem, time_limit=limit)
    return time.process_time() - start, solution


def main(arguments: Sequence[str] | None = None) -> None:
    """Print each model's time, and then each kind's mean multiple of the plain SVM's."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.custom_models", description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of svmlight files")
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--models", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=20, help="seconds for each model")
    options = parser.parse_args(arguments)
    _, X, y = rows_of("cod-rna.std", Data(options.data, quick=False), options.rows // 4 * 4)
    plain = {
        name: min(_timed(sq.classification(X, y, kernel=kernel(X)), 60)[0] for _ in range(3))
        for name, kernel in _CHOICES["kernel"].items()
    }
    random, ratios = np.random.default_rng(options.seed), defaultdict(list)
    for _ in range(options.models):
        kinds = [str(random.choice(list(group))) for group in _CHOICES.values()]
        seconds, solution = _timed(problem_of(X, y, kinds), options.limit)
        assert solution.plan is not None
        print(f"{seconds:6.2f} s, {solution.status}, {solution.plan.strategy}: {kinds}", flush=True)
        for kind in kinds:
            ratios[kind].append(seconds / plain[kinds[0]])
    for kind in sorted(ratios, key=lambda kind: -geometric_mean(ratios[kind])):
        print(f"{geometric_mean(ratios[kind]):6.1f}× the plain SVM: {kind}")


if __name__ == "__main__":
    main()
