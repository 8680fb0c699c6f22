"""Data in blocks, and objectives worked out from their definitions."""

import dask.array as da
import numpy as np

import svmqp as sq

ROWS, FEATURES, BLOCKS = 40_000, 5, 8


def make(rows=ROWS, features=FEATURES):
    """Features, targets that are linear in them with noise, and the signs of those."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, features))
    t = X @ np.linspace(1, -0.5, features) + 0.3 + 0.7 * random.normal(size=rows)
    return X, t, np.sign(t)


def lazy(array, blocks=BLOCKS):
    chunks = (-(-array.shape[0] // blocks), *array.shape[1:])
    return da.from_array(array, chunks, asarray=False, name=False)


def hinge_objective(solution, X, y, C=1.0, weights=1.0):
    losses = np.maximum(1 - y * (X @ solution.w + solution.b), 0)
    return 0.5 * solution.w @ solution.w + C * np.sum(weights * losses)


def all_at_once(problem):
    """The solution of a problem in memory, by a route that makes no passes."""
    solution = sq.solve(problem, tol=1e-9)
    assert solution.status == "optimal"
    assert solution.plan.passes == 0
    return solution


def assert_same_optimum(solution, reference, most_passes=4):
    assert solution.status == "optimal"
    assert 0 < solution.plan.passes <= most_passes
    size = abs(reference.objective)
    assert abs(solution.objective - reference.objective) <= 1e-6 * size
    assert solution.certificate.bound <= reference.objective + 1e-9 * size
