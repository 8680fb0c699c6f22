"""Small problems with known answers. Each stands for a kind of fault in other tools."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.svm import SVC

import svmqp as sq
from tests.data import breast_cancer, public_set
from tests.pages import ROOT
from tests.routes import on_every_route, solved

X, Y = np.array([[1.0], [3.0]]), np.array([-1, 1])
"""The pair T, for which w = 1, b = −2, the objective is 0.5 and α = (0.5, 0.5)."""


def assert_line(solution, w, b):
    assert_allclose(solution.w, w, rtol=1e-6, atol=1e-7 * np.abs(w).max())
    assert solution.b == pytest.approx(b, rel=1e-6, abs=1e-9)


def blobs():
    return make_blobs(n_samples=40, centers=2, n_features=2, random_state=42)


@on_every_route
def test_the_hard_margin_tutorial(route):
    solution = solved(sq.classification(*blobs(), C=math.inf), route)
    assert solution.objective == pytest.approx(0.05433283, abs=1e-8)
    assert_line(solution, [0.2347433, -0.2314331], 1.172659)
    assert solution.support.tolist() == [7, 39]
    assert_allclose(solution.alpha[[7, 39]], 0.05433283, atol=1e-8)


@on_every_route
@pytest.mark.parametrize(
    ("kernel", "in_libsvm"),
    [
        (sq.Polynomial(), {"kernel": "poly", "degree": 3, "gamma": 1, "coef0": 1}),
        (sq.RBF(sigma=5), {"kernel": "rbf", "gamma": 1 / 50}),
    ],
    ids=["cubic", "gaussian"],
)
def test_the_kernels_of_the_hard_margin_tutorial(kernel, in_libsvm, route):
    data, labels = blobs()
    solution = solved(sq.classification(data, labels, C=math.inf, kernel=kernel), route)
    libsvm = SVC(C=1e10, tol=1e-10, **in_libsvm).fit(data, labels)
    assert_allclose(solution.decision_function(data), libsvm.decision_function(data), rtol=1e-4)
    assert solution.support.tolist() == sorted(libsvm.support_)


@on_every_route
def test_the_soft_margin_example_of_cosmo(route):
    table = pd.read_csv(ROOT / "examples" / "cosmo_example.csv")
    problem = sq.classification(table.iloc[:, :2], table.iloc[:, 2], 0.5, intercept="penalized")
    solution = solved(problem, route)
    assert solution.objective == pytest.approx(7.777411, abs=1e-6)
    assert_allclose([*solution.w, solution.b], [1.034134, 0.520269, -0.153124], atol=1e-6)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def with_int64_indices(array):
    matrix = sp.csr_array(array)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def stored(value):
    if sp.issparse(value):
        return [value.data.tolist(), value.indices.tolist(), value.indptr.tolist()]
    return np.asarray(value).tolist()


PADDED = np.column_stack([X, [0.0, 0.0]])
FORMS_OF_T = [
    (PADDED.tolist(), [0, 1]),
    (PADDED.astype(np.int32), np.array([False, True])),
    (PADDED.astype(np.float32), ["no", "yes"]),
    (np.asfortranarray(PADDED), np.array([0.5, 2.5])),
    (read_only(PADDED), read_only(Y)),
    (pd.DataFrame(PADDED, columns=["a", "b"]), pd.Series(["no", "yes"])),
    (with_int64_indices(PADDED), Y),
    (sp.csr_matrix(([0.0, 1.0, 0.0, 3.0], [1, 0, 1, 0], [0, 2, 4])), Y),  # Unsorted indices.
]


@on_every_route
def test_every_type_of_input_gives_the_same_answer_and_is_left_alone(route):
    for data, labels in FORMS_OF_T:
        before = copy.deepcopy([stored(data), stored(labels)])
        solution = solved(sq.classification(data, labels), route)
        assert_line(solution, [1, 0], -2)
        assert_allclose([solution.objective, *solution.alpha], 0.5, rtol=1e-6)
        assert solution.predict(data).tolist() == list(labels)
        assert [stored(data), stored(labels)] == before


@on_every_route
def test_no_absolute_threshold_picks_the_support(route):
    solution = solved(sq.classification(X * 1e4, Y), route)
    assert_line(solution, [1e-4], -2)
    assert_allclose(solution.alpha, 5e-9, rtol=1e-6)
    assert solution.support.tolist() == [0, 1]


@on_every_route
def test_shifted_data_does_not_cancel(route):
    assert_line(solved(sq.classification(X + 1e5, Y), route), [1], -100002)


@on_every_route
def test_a_singular_gram_matrix(route):
    assert_line(solved(sq.classification(np.tile(X, (150, 1)), np.tile(Y, 150)), route), [1], -2)


@on_every_route
def test_the_bias_when_no_support_vector_is_free(route):
    assert_line(solved(sq.classification([[0], [0], [4], [-1]], [0, 0, 1, 1]), route), [0.5], -1)


@on_every_route
def test_a_bias_that_is_not_unique_is_the_middle_of_its_interval(route):
    assert_line(solved(sq.classification(X, Y, C=0.1), route), [0.2], -0.4)


@on_every_route
def test_a_hard_margin_on_data_that_is_not_separable(route):
    with pytest.raises(sq.InfeasibleError, match=r"not separable.*finite C"):
        sq.solve(sq.classification([[0], [1], [2]], [1, -1, 1], C=math.inf), **route)


@on_every_route
def test_a_single_feasible_point_is_found(route):
    problem = sq.classification(X, Y, C=math.inf)
    assert_line(solved(problem.subject_to(problem.f.w <= 1), route), [1], -2)


def test_an_indefinite_kernel_is_refused_with_its_eigenvalue():
    with pytest.raises(sq.InputError, match=r"indefinite.*eigenvalue -4\b"):
        sq.classification([[1, 5], [5, 1]], Y, kernel=sq.Precomputed())


@on_every_route
def test_a_row_of_weight_zero_keeps_its_place(route):
    problem = sq.classification([[9], [1], [3]], [-1, -1, 1], sample_weight=[0, 1, 1])
    solution = solved(problem, route)
    assert_line(solution, [1], -2)
    assert solution.support.tolist() == [1, 2]


@on_every_route
def test_whole_weights_equal_repeated_rows(route):
    data, labels = breast_cancer(50)
    data, counts = data[:, :2], np.arange(50) % 4
    weighted = solved(sq.classification(data, labels, sample_weight=counts), route)
    repeated = solved(sq.classification(data.repeat(counts, 0), labels.repeat(counts)), route)
    assert_line(weighted, repeated.w, repeated.b)
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-6)


def test_an_impossible_nu_is_refused_before_any_kernel_work():
    def kernel(left, right):
        pytest.fail("the kernel was evaluated")

    with pytest.raises(sq.InputError, match=r"at most 0\.3$"):
        sq.nu_classification(np.arange(20.0)[:, None], [0] * 3 + [1] * 17, 0.4, kernel=kernel)


@on_every_route
def test_regression_with_nothing_outside_the_tube(route):
    solution = solved(sq.regression([[0], [1], [2]], [2, 2.05, 2.1], epsilon=0.1), route)
    assert_allclose([*solution.w, solution.b], [0, 2.05], atol=1e-9)
    assert not len(solution.support)


@on_every_route
def test_a_constraint_is_not_a_clip(route):
    problem = sq.classification([[1, -1], [-1, 1]], [1, -1], C=10)
    assert_allclose(solved(problem.subject_to(problem.f.w >= 0), route).w, [1, 0], atol=1e-7)


@on_every_route
def test_a_constraint_is_not_a_row_of_the_dual(route):
    problem = sq.classification([[1, 1], [-1, -1]], [1, -1], C=10)
    assert_allclose(solved(problem.subject_to(problem.f.w[1] == 0), route).w, [1, 0], atol=1e-7)


@on_every_route
def test_a_model_with_no_quadratic_part(route):
    f = sq.Function()
    problem = sq.Problem(sq.absolute(f.w) + 2 * sq.hinge(Y * f(X)))
    assert solved(problem, route).objective == pytest.approx(1, rel=1e-6)


@pytest.fixture(scope="module", params=["heart_scale", "bundled"])
def overlapping(request):
    """Classes that no plane comes near to separating."""
    if request.param == "heart_scale":
        return public_set("heart_scale")
    data, labels = breast_cancer(100)
    return data[:, [1, 4, 8]], labels


@on_every_route
def test_a_nu_that_leaves_no_margin_is_named(overlapping, route):
    with pytest.raises(sq.InputError, match="nu is too small"):
        sq.solve(sq.nu_classification(*overlapping, nu=0.1), **route)


@on_every_route
def test_a_limit_gives_the_best_point_with_its_true_gap(overlapping, route):
    data, labels = overlapping
    problem = sq.classification(data, labels)
    with pytest.warns(sq.AccuracyWarning, match="limit"):
        stopped = sq.solve(problem, **route, max_iter=1, polish=False)
    assert stopped.status == "limit"
    margins = np.where(labels > 0, 1, -1) * (data @ stopped.w + stopped.b)
    objective = 0.5 * stopped.w @ stopped.w + np.maximum(0, 1 - margins).sum()
    assert stopped.objective == pytest.approx(objective, rel=1e-9)
    assert stopped.gap >= (objective - solved(problem).objective) / objective > 1e-6


def test_the_default_solve_repeats_exactly_under_load():
    problem = sq.classification(*breast_cancer(80), kernel=sq.RBF(0.05))
    with ThreadPoolExecutor(4) as threads:
        first, *others = threads.map(solved, [problem] * 50)
    for other in others:
        assert_array_equal(other.alpha, first.alpha)
        assert (other.b, other.objective) == (first.b, first.objective)


@on_every_route
def test_every_route_repeats_exactly(route):
    problem = sq.classification(*breast_cancer(50), kernel=sq.RBF(0.05))
    with ThreadPoolExecutor(3) as threads:
        first, *others = threads.map(solved, [problem] * 3, [route] * 3)
    for other in others:
        assert_array_equal([*other.alpha, other.b], [*first.alpha, first.b])


@on_every_route
@pytest.mark.filterwarnings("ignore::svmqp.AccuracyWarning")
@pytest.mark.parametrize("degree", [1, 2], ids=["linear", "polynomial"])
@pytest.mark.parametrize("name", ["australian", "cpusmall", "svmguide1"])
def test_unscaled_real_data_is_optimal_only_if_it_is(name, degree, route):
    data, y = unscaled_rows(name)
    kernel = sq.Linear() if degree == 1 else sq.Polynomial(degree)
    family = sq.regression if name == "cpusmall" else sq.classification
    # Float64 cannot resolve a kernel, or a dual, whose values are products of such features.
    is_beyond = name != "svmguide1" and degree == 2
    is_beyond |= name == "cpusmall" and route["formulation"] == "dual"
    limit = 0.5 if is_beyond else None
    solution = sq.solve(family(data, y, kernel=kernel), **route, time_limit=limit)
    if solution.status != "optimal":
        assert is_beyond and solution.certificate.error > 1e-6
        return
    # Weak duality, in extended precision and with none of the library's code.
    wide, alpha = data.astype(np.longdouble), solution.alpha.astype(np.longdouble)
    gram = wide @ wide.T if degree == 1 else (wide @ wide.T + 1) ** degree
    values = solution.decision_function(data)
    if name == "cpusmall":
        coefficients, gain = alpha, y @ alpha - 0.1 * np.abs(alpha).sum()
        loss = np.maximum(0, np.abs(y - values) - 0.1).sum()
    else:
        coefficients, gain, loss = y * alpha, alpha.sum(), np.maximum(0, 1 - y * values).sum()
    norm = coefficients @ gram @ coefficients
    primal = 0.5 * (solution.w @ solution.w if degree == 1 else norm) + loss
    assert np.abs(alpha).max() <= 1 + 1e-9
    assert abs(coefficients.sum()) <= 1e-9 * np.abs(alpha).sum()
    assert primal - (gain - 0.5 * norm) <= 2e-6 * primal


@cache
def unscaled_rows(name):
    data, y = public_set(name)
    step = len(y) // 60
    return data[::step].toarray(), y[::step] if name == "cpusmall" else np.where(
        y[::step] > 0, 1, -1
    )


@on_every_route
def test_heart_scale_gives_the_figures_of_libsvm(route):
    solution = solved(sq.classification(*public_set("heart_scale"), kernel=sq.RBF(1 / 13)), route)
    assert solution.objective == pytest.approx(100.8773, abs=1e-4)
    assert solution.b == pytest.approx(-0.4245, abs=1e-4)
    assert (len(solution.support), np.count_nonzero(solution.alpha == 1)) == (132, 107)
