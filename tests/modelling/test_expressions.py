"""Expressions must behave as the NumPy arrays of their values do."""

import operator
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import svmqp as sq
from tests.routes import solved

RNG = np.random.default_rng(0)
X, M = RNG.normal(size=(5, 3)), RNG.normal(size=(4, 5))
C = np.array([2.0, -1.0, 3.0, 0.5, 4.0])
MASK = C > 1

VECTORS = {
    "array": np.array,
    "float32": np.float32,
    "list": list,
    "tuple": tuple,
    "series": lambda c: pd.Series(c, index=[9, 7, 5, 3, 1]),
    "index": pd.Index,
    "sparse": sp.coo_array,
}
NUMBERS = [2, 2.5, True, np.float32(2), np.int64(3), np.array(2.0)]
MATRICES = [np.array, np.ndarray.tolist, sp.csr_array, sp.csc_matrix, sp.coo_array, sp.lil_matrix]


@pytest.fixture(scope="module", params=["linear", "rbf", "variable"])
def known(request):
    """An expression of five entries, its values, and the way to evaluate others."""
    if request.param == "variable":
        e = sq.Variable(5)
        norm = sq.squared(e)
    else:
        f = sq.Function(sq.RBF(0.3) if request.param == "rbf" else None)
        e, norm = f(X), sq.squared_norm(f)
    solution = solved(sq.Problem(norm + sq.squared(e - [1, 4, -2, 3, 7])))
    return e, solution.value(e), solution.value


def assert_same(found, expected):
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def constants():
    return [(make(C), C) for make in VECTORS.values()] + [(c, float(c)) for c in NUMBERS]


@pytest.mark.parametrize("combine", [operator.add, operator.sub, operator.mul])
def test_constants_of_every_type_stand_on_either_side(known, combine):
    e, values, value = known
    for constant, plain in constants():
        for operand, numbers in ((e, values), (e[2], values[2])):
            assert_same(value(combine(operand, constant)), combine(numbers, plain))
            assert_same(value(combine(constant, operand)), combine(plain, numbers))


def test_division_by_constants_of_every_type(known):
    e, values, value = known
    for constant, plain in constants():
        assert_same(value(e / constant), values / plain)


@pytest.mark.parametrize("compare", [operator.le, operator.ge, operator.eq])
def test_constants_of_every_type_stand_on_either_side_of_a_comparison(known, compare):
    e, values, value = known
    for constant, plain in constants():
        gap = values - plain if compare is operator.ge else plain - values
        assert_same(value(compare(e, constant).excess), gap)
        assert_same(value(compare(constant, e).excess), gap if compare is operator.eq else -gap)


def test_matrices_and_vectors_stand_on_either_side_of_matmul(known):
    e, values, value = known
    for make in MATRICES:
        assert_same(value(make(M) @ e), M @ values)
        assert_same(value(e @ make(M.T.copy())), M @ values)
    for name, make in VECTORS.items():
        assert_same(value(e @ make(C)), C @ values)
        if name != "series":  # pandas does not hand @ over.
            assert_same(value(make(C) @ e), C @ values)
    assert_same(value(e @ pd.DataFrame(M.T)), M @ values)


@pytest.mark.parametrize(
    "write",
    [
        lambda e: -e + (+e) / 4,
        lambda e: e[0] - e[-1],
        lambda e: e[np.int32(3)] * C,
        lambda e: e[::-2],
        lambda e: e[3:1],
        lambda e: e[[4, 0, 0, -2]],
        lambda e: e[[]].sum(),
        lambda e: e[MASK],
        lambda e: e[MASK.tolist()].mean() - e[~MASK].mean(),
        lambda e: e[pd.Series(MASK)],
        lambda e: e[np.where(MASK)],
        lambda e: e[1:] - e[:-1],
        lambda e: e[:1] + e,
        lambda e: e - e.mean(),
        lambda e: C * (e.sum() + 1),
        lambda e: (M @ (C * e + 1))[[0, 0, 1, 2, 3]] - e,
        lambda e: M.T @ (M @ e) + np.eye(5) @ e,
        lambda e: (M @ e)[1:3].sum(),
        lambda e: e[0].sum() + e[1].mean(),
        lambda e: sum(e) + sum(k * entry for k, entry in enumerate(e)),
        lambda e: np.sum(e) + np.mean(e) + np.dot(M, e) + np.dot(e, C) + np.diff(e),
    ],
)
def test_a_formula_gives_what_numpy_gives(known, write):
    e, values, value = known
    assert_same(value(write(e)), write(values))


def test_numpy_functions_that_do_not_apply_fail_loudly():
    with pytest.raises(TypeError):
        np.cumsum(sq.Variable(3))


def test_later_changes_to_an_array_do_not_reach_the_model():
    f, data, signs, bound = sq.Function(), np.array([[1.0], [3.0]]), np.array([-1, 1]), np.ones(1)
    weights, rows = np.ones(2), np.array([0, 1])
    early = f.w <= bound
    objective = 0.5 * sq.squared_norm(f) + sq.hinge(signs * f(data)[rows], weights=weights)
    for array in (data, signs, bound, weights, rows):
        array *= 0
    assert solved(sq.Problem(objective, early)).w == pytest.approx([1])


def test_weights_can_be_used_before_the_function_meets_data():
    def optimum(data_first):
        f = sq.Function()
        values = f(X) if data_first else None
        penalty = sq.absolute(f.w - [1, 0, 0], weights=[1, 2, 3]) + sq.squared(f.w) + f.w.mean()
        rules = [f.w[:2] >= 0, sum(f.w[k % 3] for k in range(1500)) <= 500, f.b + f.w <= 9]
        return solved(sq.Problem(penalty + sq.squared(C - (values if data_first else f(X))), rules))

    assert_same(optimum(False).w, optimum(True).w)


@pytest.mark.parametrize("product", [lambda f: X @ f.w, lambda f: f.w @ X.T])
def test_a_product_with_the_weights_stands_for_the_function(product):
    f = sq.Function()
    by_hand = solved(sq.Problem(sq.squared_norm(f) + sq.squared(C - product(f) - f.b)))
    ridge = solved(sq.regression(X, C, 0.5, loss="squared"))
    assert_same(by_hand.decision_function(X), ridge.predict(X))


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kernel", [sq.Linear(), sq.RBF(0.1)], ids=str)
def test_a_million_rows_take_one_copy_of_the_data_and_a_few_vectors(kernel):
    data, signs = np.ones((1_000_000, 10)), np.resize([-1.0, 1.0], 1_000_000)

    def write():
        f = sq.Function(kernel)
        problem = sq.Problem(sq.squared_norm(f) + sq.hinge(signs * f(data)))
        assert "1,000,000 rows" in str(problem)
        assert "1,000,000 multipliers" in problem.dual()._repr_latex_()

    assert peak_bytes(write) < data.nbytes + 10 * signs.nbytes


def test_subtracting_the_mean_of_a_linear_function_stays_linear_in_size():
    data, f = RNG.normal(size=(20_000, 2)), sq.Function()
    assert peak_bytes(lambda: f(data) - f(data).mean()) < 20 * data.nbytes


def test_wide_sparse_data_stays_sparse_beside_constraints_and_a_centred_column():
    words = sp.random_array((5000, 20_000), density=2e-4, rng=0)
    data, f = sp.hstack([words, np.full((5000, 1), 5.0)]).tocsr(), sq.Function()
    rules = [f(data).mean() <= 1, f.w >= -1]
    problem = sq.Problem(sq.squared_norm(f) + sq.hinge(f(data) - f.b), rules)
    assert peak_bytes(problem.lower) < 200 * data.nnz


def test_using_the_same_points_again_adds_no_kernel_work():
    def entries_computed(uses):
        sizes = []

        def kernel(left, right):
            sizes.append(len(left) * len(right))
            return sq.RBF(0.3)(left, right)

        f = sq.Function(kernel)
        losses = sum(sq.squared(f(rows) - 1) for rows in uses)
        sq.Problem(sq.squared_norm(f) + losses).to_qp("slack")
        return sum(sizes)

    assert entries_computed([X, X.copy(), X[MASK], X[::-1]]) == entries_computed([X])
