"""Problems whose natural sizes are far from what their data suggests."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import svmqp as sq
from tests.routes import solved

pytestmark = pytest.mark.filterwarnings("ignore::svmqp.AccuracyWarning")
NAMES = ["native", "cvxopt", "clarabel", "osqp"]
BACKENDS = pytest.mark.parametrize("backend", NAMES)


def data(noise):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 4))
    return X, np.sign(X @ [1, -1, 1, -1] + noise * random.normal(size=60))


def sparse_model(X, y, C):
    f = sq.Function()
    return sq.Problem(sq.absolute(f.w) + C * sq.hinge(y * f(X)))


def test_a_small_optimum_is_not_taken_for_zero():
    X, y = data(0)
    unit, proved = solved(sparse_model(X, y, 1e4)).objective, 0
    for backend, (scale, C) in product(NAMES, [(1e4, 1e8), (1e8, 1e3)]):
        solution = sq.solve(sparse_model(scale * X, y, C), backend)
        if solution.status == "optimal":
            assert solution.objective == pytest.approx(unit / scale, rel=2e-6)
            proved += 1
    assert proved >= 6


@BACKENDS
def test_one_long_column_does_not_loosen_the_gap(backend):
    X, _ = data(0)
    solution = sq.solve(sq.one_class(X * [1e6, 1, 1, 1] + [0, 3, 0, 0], 0.3), backend)
    assert solution.gap >= 0.99 * (1 - solution.objective / solution.certificate.bound)


def test_a_narrow_nu_margin_is_not_taken_for_none():
    X, y = data(0)
    hard = solved(sq.classification(X, y, np.inf))
    assert_allclose(solved(sq.nu_classification(X, y, 1e-6)).w, hard.w, rtol=1e-4)
    longer, long = (solved(sq.nu_classification(X * [s, 1, 1, 1], y, 0.3)) for s in (1e6, 1e4))
    assert longer.objective == pytest.approx(long.objective, rel=1e-4)


@BACKENDS
def test_constraints_on_tiny_weights_are_not_waved_through(backend):
    X, y = data(0)
    problem = sq.classification(1e-6 * X, y, 10)
    w = problem.f.w
    with pytest.raises(sq.InfeasibleError):
        sq.solve(problem.subject_to(w[1] >= 0.1, w[1] <= 0), backend)
    solution = solved(problem.subject_to(w >= 0), backend=backend, polish=False)
    assert solution.w.min() >= -1e-5 * solution.w.max()


@pytest.mark.parametrize("scale", [1e4, 1e8])
def test_one_wild_row_is_solved(scale):
    X, y = data(1)
    X[0] *= scale
    solution = solved(sq.classification(X, y))
    loss = np.maximum(1 - y * (X @ solution.w + solution.b), 0).sum()
    assert solution.objective == pytest.approx(solution.w @ solution.w / 2 + loss, rel=1e-6)


@pytest.mark.parametrize("rows", [200, 3000])
def test_a_nu_below_the_noise_is_named(rows):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(rows, 2)), random.random(rows) > 0.5
    with pytest.raises(sq.InputError, match="nu is too small"):
        sq.solve(sq.nu_classification(X, y, 0.3, kernel=sq.RBF(0.1)))


def test_a_hard_margin_beyond_float64_is_not_proved_and_not_garbage():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 2)), random.random(300) > 0.5
    solution = sq.solve(sq.classification(X, y, np.inf, kernel=sq.RBF(0.1)))
    assert solution.status == "inaccurate"
    assert 0 <= solution.objective < np.inf
