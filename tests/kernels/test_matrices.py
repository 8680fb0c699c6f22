import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

import svmqp as sq
from svmqp.kernels import matrices
from svmqp.kernels.matrices import GramCache, KernelMatrix
from tests.routes import solved

X = np.random.default_rng(0).normal(size=(700, 300))
GRAM = rbf_kernel(X, gamma=0.002)


def assert_acts_as(matrix, expected):
    random, everything = np.random.default_rng(1), np.arange(matrix.size)
    for outputs in [(), (3,), (), ()]:
        some, scale = random.permutation(matrix.size)[:200], random.normal(size=200)
        coefficients = random.normal(size=(150, *outputs))
        product = matrix.times(everything, some[:150], coefficients)
        assert_allclose(product, expected[:, some[:150]] @ coefficients, atol=1e-12)
        block = expected[np.ix_(some, some)]
        assert_allclose(matrix.block(some, scale), block * np.outer(scale, scale), atol=1e-12)
        assert_allclose(matrix.between(some[:7], some), block[:7], atol=1e-12)
        matrix.block(some, out=(room := np.zeros((200, 203)))[:, :200])
        assert_allclose(room, np.pad(block, [(0, 0), (0, 3)]), atol=1e-12)


@pytest.mark.parametrize("cached_rows", [1, 250, 700])
def test_a_cache_of_any_size_gives_the_same_values_to_a_matrix_and_its_subsets(
    monkeypatch, cached_rows
):
    monkeypatch.setattr(matrices, "CACHE_BYTES", 8 * 700 * cached_rows)
    matrix = GramCache().matrix(KernelMatrix(sq.RBF(0.002), X))
    assert matrix.holds_values
    assert_acts_as(matrix, GRAM)
    for size in (250, 650):
        some = np.random.default_rng(size).permutation(700)[:size]
        assert_acts_as(GramCache().matrix(matrix.subset(some)), GRAM[np.ix_(some, some)])


def test_subsets_of_a_precomputed_matrix_nest():
    view = KernelMatrix(sq.Precomputed(), GRAM).subset(np.arange(100, 700)).subset(np.r_[:600:2])
    assert_acts_as(view, GRAM[100::2, 100::2])


def test_subsets_compute_no_value_that_their_parent_holds():
    computed = []

    def kernel(A, B):
        computed.append(len(A) * len(B))
        return A @ B.T

    whole = GramCache().matrix(KernelMatrix(sq.Function(kernel).kernel, X))
    whole.subset(np.arange(400))
    computed.clear()
    assert_allclose(whole.subset(np.arange(300, 700)).block(np.arange(400)), X[300:] @ X[300:].T)
    assert not computed


def test_equal_kernels_on_equal_points_share_one_matrix():
    cache = GramCache()
    first = cache.matrix(KernelMatrix(sq.RBF(0.5), X))
    assert cache.matrix(KernelMatrix(sq.RBF(sigma=1), X.copy())) is first
    assert cache.matrix(KernelMatrix(sq.RBF(0.4), X)) is not first
    assert cache.matrix(KernelMatrix(sq.RBF(0.5), X[::-1])) is not first


@pytest.mark.parametrize("parent", [sq.RBF, sq.Polynomial])
@pytest.mark.parametrize("rows", [60, 700])
def test_a_subclass_with_other_values_gets_them_at_every_size(parent, rows):
    class Doubled(parent):
        def values(self, left, right):
            return 2 * super().values(left, right)

    some, y = X[:rows, :4], X[:rows, 0] + X[:rows, 5] > 0
    doubled = solved(sq.classification(some, y, 1, kernel=Doubled(gamma=0.2)), tol=1e-9)
    # Twice the kernel is the same model as twice the C.
    plain = solved(sq.classification(some, y, 2, kernel=parent(gamma=0.2)), tol=1e-9)
    assert doubled.objective == pytest.approx(plain.objective / 2, rel=1e-8)
    for batch in (X[:1, :4], np.tile(X[:, :4], (4, 1))):
        assert_allclose(doubled.decision_function(batch), plain.decision_function(batch), atol=1e-3)


def test_an_indefinite_subclass_of_a_built_in_kernel_is_refused():
    class Negated(sq.RBF):
        def values(self, left, right):
            return -super().values(left, right)

    with pytest.raises(sq.InputError, match="indefinite"):
        sq.classification(X[:20], X[:20, 0] > 0, kernel=Negated(0.1))
