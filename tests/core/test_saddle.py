"""The saddle point system on each of its routes, against a dense solve."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import svmqp as sq
from svmqp.rows.saddle import Route, SaddleSystem
from tests.core.sparse_models import crammer_singer, l1, sparse_data


def kernel_svm(rows=40):
    X, y = sparse_data(rows, 5)
    return sq.classification(X, y, kernel=sq.RBF(0.5))


def fused(size):
    x = sq.Variable(size)
    return sq.Problem(sq.absolute(x - np.sin(np.arange(size))) + sq.absolute(x[1:] - x[:-1]))


def text_like(rows, features):
    """Few entries a column, but at random, so that a sparse factor would fill in."""
    X = sp.random_array((rows, features), density=20 / features, rng=0, format="csr")
    return X, np.resize([1.0, -1.0], rows)


def wide_sparse(rows, features):
    return l1(*text_like(rows, features))[0]


SMALL = {
    "tall": lambda: sq.classification(*sparse_data(40, 5)),
    "wide": lambda: sq.classification(*sparse_data(10, 30)),
    "L1": lambda: l1(*sparse_data(15, 40))[0],
    "sparse L1": lambda: wide_sparse(60, 400),
    "groups": lambda: crammer_singer(*sparse_data(30, 4, classes=4))[0],
    "groups and intercepts": lambda: crammer_singer(*sparse_data(30, 4, classes=3), pinned=True)[0],
    "chain": lambda: fused(30),
    "kernel": kernel_svm,
}


def routes(name):
    if name == "kernel":
        return [Route.BY_ROWS]
    general = [Route.BY_ROWS, Route.BY_COLUMNS, Route.SPARSE, Route.SINGLETONS]
    return general + [Route.GROUPS] * (name not in ("L1", "sparse L1"))


@pytest.mark.parametrize(("name", "route"), [(name, r) for name in SMALL for r in routes(name)])
def test_each_route_solves_the_system(name, route):
    form, random = SMALL[name]().lower().form, np.random.default_rng(0)
    theta = 10 ** random.uniform(-2, 2, form.size)
    design = sp.csr_array(form.design.matrix).toarray()
    top = np.diag(theta) + sum(block.gram() for block in form.kernels)
    matrix = np.block([[top, design], [design.T, -np.diag(form.penalty)]])
    side = random.normal(size=len(matrix))
    found = SaddleSystem(form, route).factor(theta)(side[: form.size], side[form.size :])
    expected = np.linalg.solve(matrix, side)
    assert_allclose(np.concatenate(found), expected, atol=1e-7 * np.abs(expected).max())


def test_groups_stay_accurate_when_one_row_of_each_is_far_heavier():
    form, random = SMALL["groups"]().lower().form, np.random.default_rng(0)
    theta = np.where(np.arange(form.size) % 4 == 1, 1e-12, 1e3)
    a, b = random.normal(size=form.size), random.normal(size=form.design.width)
    step, dx = SaddleSystem(form, Route.GROUPS).factor(theta)(a, b)
    assert_allclose(theta * step + form.design.times(dx), a, atol=1e-9)
    assert_allclose(form.design.transposed_times(step) - form.penalty * dx, b, atol=1e-9)


@pytest.mark.parametrize(
    ("problem", "route"),
    [
        (lambda: sq.classification(*sparse_data(3000, 50)), Route.BY_COLUMNS),
        (lambda: sq.classification(*sparse_data(300, 1000)), Route.BY_ROWS),
        (lambda: l1(*sparse_data(3000, 50))[0], Route.BY_COLUMNS),
        (lambda: wide_sparse(2000, 10_000), Route.SINGLETONS),
        (lambda: crammer_singer(*sparse_data(2000, 10, classes=5))[0], Route.GROUPS),
        (lambda: fused(5000), Route.SPARSE),
        (lambda: sq.classification(*text_like(1500, 9000)), Route.BY_ROWS),
    ],
)
def test_the_route_follows_the_structure(problem, route):
    assert SaddleSystem(problem().lower().form).route == route
