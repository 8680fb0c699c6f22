"""Extreme scales and degenerate data, judged by an oracle that shares no code with svmqp.

Run ``python -m benchmarks.stress [BACKEND ...]``. It exits non-zero on any false "optimal", false
error or crash. The oracle works in extended precision, from the public fields of a solution.
"""

import argparse
import itertools
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

import svmqp as sq

TOL = 1e-6


@dataclass(frozen=True)
class Case:
    """A C-SVC, ν-SVC or ε-SVR problem with a linear kernel, or an RBF one if it has ``gamma``."""

    name: str
    X: Any
    y: Any
    C: float = 1.0
    gamma: float | None = None
    nu: float | None = None
    epsilon: float | None = None

    def problem(self) -> sq.Problem:
        """The case in svmqp."""
        kernel = sq.Linear() if self.gamma is None else sq.RBF(self.gamma)
        if self.nu is not None:
            return sq.nu_classification(self.X, self.y, self.nu, kernel=kernel)
        if self.epsilon is not None:
            return sq.regression(self.X, self.y, self.C, self.epsilon, kernel=kernel)
        return sq.classification(self.X, self.y, self.C, kernel=kernel)


def true_gap(case: Case, solution: sq.Solution) -> float:
    """The relative gap between the returned model and the returned multipliers."""
    X = np.asarray(case.X.toarray() if sp.issparse(case.X) else case.X, dtype=np.longdouble)
    y, alpha = case.y.astype(np.longdouble), solution.alpha.astype(np.longdouble)
    regression = case.epsilon is not None
    beta, middle = alpha if regression else alpha * y, X.mean(axis=0)
    X -= middle
    rounding = 0.0
    if case.gamma is None:
        w = solution.w.astype(np.longdouble)
        values, norm = X @ w + (solution.b + middle @ w), w @ w
        dual_norm = np.square(beta @ X).sum()
        rounding = 4e-16 * float(np.abs(middle) @ np.abs(w))  # b is a float64 in shifted units.
    else:
        gram = np.exp(-case.gamma * np.square(X[:, None] - X).sum(axis=2))
        values, norm = gram @ beta + solution.b, beta @ gram @ beta
        dual_norm = norm
    # A ν-classifier divided by ρ is the C-SVC whose C makes the multipliers' sum C ν n.
    C = case.C if case.nu is None else alpha.sum() / (case.nu * len(y))
    if np.abs(alpha).max() > C * (1 + 1e-9) or abs(beta.sum()) > 1e-9 * np.abs(beta).sum() + 1e-30:
        return np.inf
    if regression:
        rounding += 4e-16 * float(np.abs(y).max())
        losses = np.abs(y - values) - case.epsilon
        dual = beta @ (y - y.mean()) - case.epsilon * np.abs(beta).sum() - dual_norm / 2
    else:
        losses, dual = 1 - y * values, alpha.sum() - dual_norm / 2
    primal = norm / 2 + C * np.maximum(losses - rounding, 0).sum()
    size = max(primal, abs(dual)) if case.nu is None else norm / 2
    return float((primal - dual) / size) if size > 1e-25 else 0.0


def cases(rows: int) -> Iterator[Case]:
    """The sweep."""
    random = np.random.default_rng(0)
    y = np.resize([-1.0, 1.0], rows)
    noise = random.normal(size=(rows, 4))
    shapes = {"overlapping": noise + 0.6 * y[:, None], "separable": noise + 4 * y[:, None]}
    for (name, X), gamma in itertools.product(shapes.items(), (None, 0.25)):
        base = Case(f"{name} {'linear' if gamma is None else 'rbf'}", X, y, gamma=gamma)

        def varied(change: str, base: Case = base, **fields: Any) -> Case:
            return replace(base, name=f"{base.name}, {change}", **fields)

        for power in (-8, -4, 2, 4, 8):
            yield varied(f"scale 1e{power}", X=X * 10.0**power)
        for power in (4, 8):
            yield varied(f"shift 1e{power}", X=X + 10.0**power)
            yield varied(f"scales 1e±{power}", X=X * np.logspace(-power, power, 4))
        for power in (-6, -3, 3, 5, 8):
            yield varied(f"C 1e{power}", C=10.0**power)
        for nu in (0.6, 0.999, 1.0) if name == "overlapping" else (1e-4, 0.01, 0.6, 1.0):
            yield varied(f"nu {nu}", nu=nu)
        for extreme in (1e-8, 1e-4, 1e4, 1e8) if gamma else ():
            yield varied(f"gamma {extreme:g}", gamma=extreme)
        yield varied("one positive", y=np.where(np.arange(rows) == 1, 1.0, -1.0))
        yield varied("constant and duplicate columns", X=np.c_[X, X, np.full(rows, 7.0)])
        yield varied("opposite twins", X=np.r_[X[::2], X[::2]], y=np.sort(y))
        yield varied("identical rows", X=np.ones_like(X))
        yield varied("empty sparse rows", X=sp.csr_array(X * (np.arange(rows) % 3 == 0)[:, None]))
        yield varied("two samples", X=X[:2], y=y[:2])
        yield varied("wide", X=random.normal(size=(12, 3000)) / 50, y=y[:12])
        target = X[:, 0] + 0.3 * noise[:, 1] ** 2
        for scale, shift in ((1.0, 0.0), (1e-6, 0.0), (1e6, 0.0), (1.0, 1e8)):
            change = f"regression × {scale:g} + {shift:g}"
            yield varied(change, y=scale * target + shift, epsilon=0.1 * scale)


def verdict(case: Case, backend: str, working_set: Any) -> str:
    """``"optimal"``, an honest other status, or a fault in capitals."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sq.AccuracyWarning)
            solution = sq.solve(case.problem(), backend, working_set=working_set, time_limit=20)
    except Exception as error:
        return f"FAULT {type(error).__name__}: {error}"
    if solution.status == "optimal" and not (gap := true_gap(case, solution)) <= 1.05 * TOL:
        return f"FAULT false optimal, gap {gap:.1e}"
    return str(solution.status)


def main() -> int:
    """Print every run that is slow or not optimal, and the totals."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="*", default=["auto", "clarabel", "cvxopt", "osqp"])
    parser.add_argument("--rows", type=int, default=60)
    arguments = parser.parse_args()
    faults = 0
    for backend, working_set in itertools.product(arguments.backends, ("auto", True)):
        counts: Counter[str] = Counter()
        for case in cases(arguments.rows):
            began = time.perf_counter()
            counts[result := verdict(case, backend, working_set)] += 1
            faults += result.startswith("FAULT")
            if (seconds := time.perf_counter() - began) > 3 or result != "optimal":
                print(f"  {case.name}: {result} in {seconds:.1f} s", flush=True)
        print(f"{backend}, working_set={working_set}: {dict(counts)}", flush=True)
    return int(faults > 0)


if __name__ == "__main__":
    raise SystemExit(main())
