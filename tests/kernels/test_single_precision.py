import numpy as np
import pytest

import svmqp as sq
from svmqp.kernels.matrices import KernelMatrix
from tests.routes import solved

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2500, 4))
Y = X[:, 0] * X[:, 1] + RANDOM.normal(0, 0.3, 2500) > 0
FAR_APART = X + 1e5 * RANDOM.integers(2, size=(2500, 1))


@pytest.fixture
def products(monkeypatch):
    """Whether each product with a kernel matrix was allowed float32."""
    allowed, times = [], KernelMatrix.times

    def recording(*arguments, single=False):
        allowed.append(single)
        return times(*arguments, single=single)

    monkeypatch.setattr(KernelMatrix, "times", recording)
    return allowed


@pytest.mark.parametrize("kernel", [sq.RBF(0.3), sq.Laplacian(0.3), sq.Polynomial(3, 0.2)])
def test_the_stated_error_is_that_of_a_product(kernel):
    matrix, everything = KernelMatrix(kernel, X), np.arange(2500)
    signs = np.random.default_rng(1).choice([-1.0, 1.0], 2500)
    rough = matrix.times(everything, everything, signs, single=True)
    errors = (rough - matrix.times(everything, everything, signs)) / np.sqrt(matrix.diagonal)
    assert 0.2 < errors.std() / (matrix.single_error * np.sqrt(matrix.diagonal.sum())) < 5


@pytest.mark.parametrize("tol", [1e-6, 1e-10])
def test_the_search_uses_float32_and_the_certificate_does_not(products, tol):
    solved(sq.classification(X, Y, 10, kernel=sq.RBF(0.3)), working_set=True, tol=tol)
    assert np.mean(products) > 0.5 and not products[-1]


@pytest.mark.parametrize(
    ("points", "kernel", "C"),
    [
        (FAR_APART, sq.RBF(0.3), 10),
        (X * 1e25, sq.RBF(0.3e-50), 10),
        (X, 1e60 * sq.RBF(0.3), 1e-59),
        (X, 1e-60 * sq.RBF(0.3), 1e61),
    ],
)
def test_what_float32_cannot_resolve_is_solved_in_float64(products, points, kernel, C):
    solved(sq.classification(points, Y, C, kernel=kernel), working_set=True)
    assert np.mean(products) < 0.2
