import numpy as np
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp.numerics.factors import rounding_ridge
from tests.routes import on_every_route, solved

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


@on_every_route
@pytest.mark.parametrize("style", ["%g", "float32"])
def test_a_rounded_gram_matrix_gives_the_model_of_the_exact_one(route, style):
    y, gram = X[:, 0] + X[::-1, 1] > 0, ROUNDINGS[style](X @ X.T)
    exact = solved(sq.classification(X, y))
    rounded = solved(sq.classification(gram, y, kernel=sq.Precomputed()), route)
    assert rounded.objective == pytest.approx(exact.objective, rel=1e-4)
    assert rounded.decision_function(gram) == pytest.approx(exact.decision_function(X), abs=1e-2)


@pytest.mark.parametrize("rows", [200, 3100])
def test_a_callable_may_compute_in_single_precision(rows):
    data = np.random.default_rng(1).normal(size=(rows, 4))
    points, y = data[:, :3], data[:, 0] + data[:, 3] > 0
    problem = sq.classification(points, y, kernel=lambda A, B: np.float32(A) @ np.float32(B).T)
    exact = solved(sq.classification(points, y))
    assert solved(problem).objective == pytest.approx(exact.objective, rel=1e-4)
