import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

import svmqp as sq
from svmqp.estimators import SVC, OneClassSVM
from svmqp.modelling.fitted import FittedFunction, Predictor
from tests.routes import solved

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(900, 3))


@pytest.mark.parametrize("kernel", ["linear", "rbf", sq.Laplacian(0.5) + sq.Linear()])
@pytest.mark.parametrize("classes", [2, 4])
def test_a_batch_predicts_as_its_rows_do_one_by_one(kernel, classes):
    y = (3 * X[:, 0] + RANDOM.normal(size=900)).astype(int) % classes
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    alone = np.concatenate([model.decision_function(row[None]) for row in X[:30]])
    assert_allclose(model.decision_function(X)[:30], alone, rtol=0, atol=1e-11)
    assert_array_equal(model.predict(X)[:30], [model.predict(row[None])[0] for row in X[:30]])


def test_exact_ties_get_one_label_at_every_batch_size():
    points, mirror = np.abs(X[:400]), np.array([-1, 1, 1])
    function = FittedFunction(
        sq.RBF(0.7), np.repeat([0.3, -0.3], 400), 0.0, np.vstack([points, points * mirror])
    )
    predictor, on_the_mirror = Predictor(function, "classes", np.array([0, 1])), X * [0, 1, 1]
    assert not predictor.decision_function(on_the_mirror).any()
    assert not predictor.decision_function(on_the_mirror[:1]).any()
    assert predictor.predict([[1e-9, 1, 1], [15, 1, 1], [-15, 1, 1]]).tolist() == [1, 1, 0]


def test_small_decision_values_keep_their_sign():
    data = np.c_[1.7e9 + RANDOM.uniform(0, 86400, 900), X]
    model = OneClassSVM(nu=0.1).fit(data)
    assert np.mean(model.predict(data) < 0) == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("family", [sq.one_class, sq.svdd])
def test_rows_on_the_boundary_are_inliers_with_a_decision_value_of_zero(family):
    solution = solved(family(X[:100], 0.2, kernel=sq.RBF(0.3)))
    free = (solution.alpha > 0) & (solution.alpha < solution.alpha.max())
    assert free.any() and not solution.decision_function(X[:100][free]).any()
    assert_array_equal(solution.predict(X) > 0, solution.decision_function(X) >= 0)


@pytest.mark.parametrize(
    ("kernel", "reference"), [(sq.RBF(0.5), rbf_kernel), (sq.Laplacian(0.5), laplacian_kernel)]
)
@pytest.mark.parametrize("rows", [1, 700])
def test_wide_sparse_rows_may_have_features_that_no_support_vector_has(kernel, reference, rows):
    narrow = sp.random_array((1400, 3000), density=0.002, format="csr", rng=0)
    wide = sp.csr_array((narrow.data, narrow.indices * 3000, narrow.indptr), (1400, 9_000_000))
    function = FittedFunction(kernel, X[:700, :2], np.zeros(2), wide[700:])
    expected = reference(narrow[:rows], narrow[700:], gamma=0.5) @ X[:700, :2]
    assert_allclose(function.values(wide[:rows]), expected, atol=1e-12)


def test_what_prediction_prepares_is_not_pickled():
    solution = solved(sq.classification(X, X[:, 0] > 0, kernel=sq.RBF(1) + sq.Linear()))
    before, values = pickle.dumps(solution.predictor), solution.decision_function(X)
    assert pickle.dumps(solution.predictor) == before
    assert_array_equal(pickle.loads(before).decision_function(X), values)
