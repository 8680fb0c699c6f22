import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from threadpoolctl import threadpool_limits

import svmqp as sq
from svmqp.kernels.products import KernelProducts
from svmqp.numerics.arrays import dense
from svmqp.numerics.points import distinct_rows, rows_among
from svmqp.numerics.threads import thread_count

KERNELS = [
    (sq.RBF(0.3), lambda A, B: rbf_kernel(A, B, gamma=0.3)),
    (sq.Polynomial(1, 0.5, 0), lambda A, B: polynomial_kernel(A, B, 1, 0.5, 0)),
    (sq.Polynomial(5, 0.1, 2), lambda A, B: polynomial_kernel(A, B, 5, 0.1, 2)),
]


def points(rows, features, density, seed):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, features)) * (random.random((rows, features)) < density)


@pytest.mark.parametrize(("kernel", "reference"), KERNELS)
@pytest.mark.parametrize("left_type", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("right_type", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("rows", "features", "density"), [(31, 3, 1), (1103, 1, 1), (1103, 7, 0.6), (701, 1200, 0.01)]
)
def test_products_equal_scikit_learns(
    kernel, reference, left_type, right_type, rows, features, density
):
    A, B = points(rows, features, density, 0), points(rows - 6, features, density, 1)
    products, expected = KernelProducts(kernel, left_type(A), right_type(B)), reference(A, B)
    random = np.random.default_rng(2)
    some, others = random.permutation(rows)[:-2], random.permutation(rows - 6)[:-2]
    expected, coefficients = expected[np.ix_(some, others)], random.normal(size=len(others))
    size = np.abs(expected).max()
    assert_allclose(products.block(some, others), expected, rtol=0, atol=1e-13 * size)
    product = products.times(some, others, coefficients)
    assert_allclose(product, expected @ coefficients, rtol=0, atol=1e-11 * size)


def test_the_compiled_exponential_is_accurate_over_its_whole_range():
    X = np.linspace(0, 17, 2000)[:, None]
    values = KernelProducts(sq.RBF(1.0), X, X).block(np.arange(2000), np.array([0]))
    assert_allclose(values, np.exp(-(X**2)), rtol=1e-15)


@pytest.mark.parametrize("rows", [50, 900])
@pytest.mark.parametrize("as_type", [np.asarray, sp.csr_array])
def test_close_points_far_from_the_origin_do_not_cancel(rows, as_type):
    random = np.random.default_rng(0)
    X = 1e8 * random.integers(-3, 4, size=(rows, 2)) + random.normal(size=(rows, 2))
    everything, expected = np.arange(rows), np.exp(-cdist(X, X, "sqeuclidean"))
    products = KernelProducts(sq.RBF(1.0), as_type(X), as_type(X))
    assert_allclose(products.block(everything, everything), expected, rtol=0, atol=1e-14)
    assert_allclose(products.times(everything, everything, np.ones(rows)), expected.sum(axis=1))


def test_thread_limits_are_honoured_and_do_not_change_a_bit():
    X, everything = points(3000, 20, 1, 0), np.arange(3000)
    products = KernelProducts(sq.RBF(0.05), X, X)
    unlimited = products.times(everything, everything, X[:, 0])
    with threadpool_limits(1):
        assert thread_count() == 1
        assert_array_equal(products.times(everything, everything, X[:, 0]), unlimited)


@pytest.mark.parametrize("as_type", [np.asarray, sp.csr_array])
def test_distinct_rows_are_those_of_numpy(as_type):
    X = np.random.default_rng(0).integers(-1, 2, size=(500, 4)).astype(float)
    first, position = distinct_rows(as_type(X))
    assert_array_equal(first, np.sort(np.unique(X, axis=0, return_index=True)[1]))
    assert_array_equal(X[first][position], X)


@pytest.mark.parametrize("colliding", [False, True])
def test_distinct_rows_of_several_matrices_in_any_storage(monkeypatch, colliding):
    X = np.random.default_rng(0).integers(-1, 2, size=(500, 4)).astype(float)
    if colliding:
        monkeypatch.setattr("svmqp.numerics.points._row_hashes", lambda M: np.zeros(M.shape[0]))
    parts = X[:100], sp.csr_array(X[100:300]), X[:0], X[300:]
    first, position = distinct_rows(*parts)
    assert_array_equal(dense(rows_among(parts, first))[position], X)
    assert colliding or len(first) == len(np.unique(X, axis=0))


@pytest.mark.parametrize("as_type", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("outputs", [(), (3,)])
@pytest.mark.parametrize(("single", "error"), [(False, 1e-11), (True, 1e-3)])
def test_a_product_that_uses_symmetry_equals_scikit_learns(as_type, outputs, single, error):
    X, random = points(4700, 9, 0.5, 0), np.random.default_rng(1)
    rows, columns = random.integers(4700, size=(2, 4500))
    coefficients = random.normal(size=(len(columns), *outputs))
    products = KernelProducts(sq.RBF(0.3), stored := as_type(X), stored)
    product = products.times(rows, columns, coefficients, single=single)
    assert_allclose(product, rbf_kernel(X[rows], X[columns], gamma=0.3) @ coefficients, atol=error)
    with threadpool_limits(1):
        assert_array_equal(products.times(rows, columns, coefficients, single=single), product)
