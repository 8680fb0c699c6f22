import numpy as np
import pytest
import scipy.sparse as sp

from svmqp.numerics.factors import rounding_ridge

ROUNDINGS = {
    "%g": np.vectorize(lambda value: float(f"{value:g}")),
    "%f": lambda values: values.round(6),
    "float32": lambda values: values.astype(np.float32).astype(float),
}
X = np.random.default_rng(0).normal(size=(30, 3))


@pytest.mark.parametrize("rounded", ROUNDINGS.values(), ids=ROUNDINGS)
@pytest.mark.parametrize("copies", [1, 12])
def test_the_ridge_is_about_the_least_that_undoes_rounding(rounded, copies):
    gram = np.tile(rounded(X @ X.T), (copies, copies))
    ridge, lengths = rounding_ridge(gram), np.sqrt(gram.diagonal())
    least = -np.linalg.eigvalsh(gram / lengths / lengths[:, None])[0]
    assert (least * gram.diagonal() < ridge).all() and (ridge <= 3 * least * gram.diagonal()).all()


def test_a_sparse_matrix_is_judged_as_a_dense_one():
    blocks = sp.csr_array(sp.block_diag([ROUNDINGS["%g"](X @ X.T)] * 20))
    assert np.linalg.eigvalsh(blocks.toarray() + np.diag(rounding_ridge(blocks)))[0] > 0
    assert rounding_ridge(blocks - 0.01 * sp.eye_array(600)) is None


def test_a_semidefinite_matrix_needs_no_ridge_and_an_indefinite_one_has_none():
    assert not rounding_ridge(X @ X.T).any()
    assert not rounding_ridge(np.zeros((3, 3))).any()
    assert rounding_ridge(X @ X.T - 1e-3 * np.eye(30)) is None
    assert rounding_ridge(-1e-9 * np.eye(3)) is None
