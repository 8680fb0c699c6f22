"""The format of ``to_qp``, against matrices that are built by hand."""

import math
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel

import svmqp as sq
from tests.data import breast_cancer
from tests.routes import solved

X, LABELS = breast_cancer(150)
X, Y = 100 * X[:, :4] + 1000, 2.0 * LABELS - 1  # Scaled and shifted, which to_qp must not undo.
RBF = sq.RBF(1e-4)


def test_the_dual_is_the_textbook_one():
    qp = sq.classification(X, Y, 3, kernel=RBF).to_qp("dual")
    assert_allclose(qp.P.toarray(), np.outer(Y, Y) * rbf_kernel(X, gamma=1e-4), atol=1e-12)
    assert_array_equal(qp.A.toarray(), [Y])
    assert_array_equal([qp.q, qp.lb, qp.ub], np.outer([-1, 0, 3], np.ones(150)))
    assert [*qp.l, *qp.u, qp.offset] == [0, 0, 0]
    assert (qp.variable_blocks, qp.row_blocks) == ({"hinge": slice(0, 150)}, {"b": slice(0, 1)})


def test_the_slack_qp_is_the_textbook_one():
    qp = sq.classification(X, Y, 3).to_qp("primal")
    assert qp.formulation == "slack"
    assert_array_equal(qp.P.toarray(), np.diag([1] * 4 + [0] * 151))
    assert_array_equal(qp.A.toarray(), np.column_stack([Y[:, None] * X, Y, np.eye(150)]))
    assert_array_equal([qp.q, qp.lb], [[0] * 5 + [3] * 150, [-np.inf] * 5 + [0] * 150])
    assert_array_equal([qp.l, qp.u], np.outer([1, np.inf], np.ones(150)))
    assert qp.variable_blocks == {"w": slice(0, 4), "b": slice(4, 5), "slack": slice(5, 155)}


def test_the_sizes_of_the_reference_examples():
    hard = sq.classification(*make_blobs(40, centers=2, random_state=42), C=math.inf)
    assert [len(hard.to_qp(name).q) for name in ("dual", "primal", "slack")] == [40, 3, 3]
    assert hard.to_qp("slack").formulation == "primal"
    soft = sq.classification(X[:100, :2], Y[:100], 0.5, intercept="penalized")
    assert len(soft.to_qp("slack").q) == 103


def mixed_model():
    f, g = sq.Function(RBF), sq.Function(name="g")
    slack, twin = sq.Variable(2, name="slack"), sq.Variable(name="slack")
    losses = sq.huber(Y - f(X), 1) + sq.absolute(g(X) - f(X), 0.1) + sq.squared(slack) + twin
    return sq.Problem(sq.squared_norm(f) + losses, [slack >= g.w[:2], twin == f(X).mean()])


PROBLEMS = {
    "weighted": lambda: sq.classification(X, Y, kernel=RBF, sample_weight=np.arange(150) % 3),
    "sparse": lambda: sq.classification(sp.random_array((150, 900), rng=0), Y, loss="squared"),
    "ranking": lambda: sq.ranking(X, [(i, i + 1) for i in range(149)], kernel=sq.Polynomial(2)),
    "mixed": mixed_model,
}


@pytest.mark.parametrize("formulation", ["dual", "primal", "slack"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_matrices_are_canonical_and_blocks_cover_everything_once(name, formulation):
    qp = PROBLEMS[name]().to_qp(formulation)
    assert isinstance(qp, sq.QP)
    for matrix in (qp.P, qp.A):
        assert (matrix.format, matrix.dtype, matrix.shape[1]) == ("csc", np.float64, len(qp.q))
        afresh = sp.csc_array((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
        assert afresh.has_canonical_format
        assert matrix.data.all()
    assert not (qp.P != qp.P.T).nnz
    for blocks, size in ((qp.variable_blocks, len(qp.q)), (qp.row_blocks, len(qp.l))):
        assert [at for block in blocks.values() for at in range(size)[block]] == list(range(size))


def test_blocks_are_named_after_the_model():
    qp = mixed_model().to_qp("dual")
    rows = ["huber", "absolute", "absolute 2", "constraint", "constraint 2"]
    assert list(qp.variable_blocks) == rows
    assert list(qp.row_blocks) == ["f1.b", "g.w", "g.b", "slack2"]


def test_multipliers_have_the_stated_sign():
    problem = sq.classification((X - 1000) / 100, Y, 3)
    solution = solved(problem)
    dual, slack = (sq.solve_qp(problem.to_qp(name), "clarabel") for name in ("dual", "slack"))
    assert_allclose(dual.y, solution.b, rtol=1e-5)
    assert_allclose(slack.y, -solution.alpha, atol=1e-4)
    assert (dual.z[solution.alpha == 3] > 0).all()
    assert (dual.z[solution.alpha == 0] < 0).all()


def test_a_copy_of_a_qp_leaves_the_model_behind():
    qp = sq.classification(X, Y, kernel=lambda a, b: a @ b.T).to_qp("dual")
    twin = pickle.loads(pickle.dumps(qp))
    assert type(twin) is sq.QP
    assert_array_equal(twin.P.toarray(), qp.P.toarray())
    assert twin.variable_blocks == qp.variable_blocks


@pytest.mark.parametrize(
    ("kernel", "formulation"), [(None, "dual"), (RBF, "dual"), (RBF, "slack")], ids=str
)
def test_a_qp_that_cannot_fit_is_refused_before_it_is_allocated(kernel, formulation):
    rows = np.arange(1_000_000)
    problem = sq.classification(rows[:, None], rows % 2, kernel=kernel)
    tracemalloc.start()
    try:
        with pytest.raises(sq.TooLargeError, match=r"1,000,000.*GB"):
            problem.to_qp(formulation)
        assert tracemalloc.get_traced_memory()[1] < 25 * rows.nbytes
    finally:
        tracemalloc.stop()
