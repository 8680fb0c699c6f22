import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.gaussian_process import kernels as gp
from sklearn.model_selection import GridSearchCV

import svmqp as sq
from svmqp.estimators import SVC, CustomSVM
from svmqp.kernels.products import KernelProducts
from svmqp.kernels.storage import kernel_from_json, kernel_to_json
from tests.kernels.references import BUILT_IN, KERNELS, RationalQuadratic, Spherical, histograms
from tests.routes import solved

X = histograms(700)
Y = np.sin(3 * X[:, 0]) + X[:, 2] + np.random.default_rng(1).normal(0, 0.3, 700) > 0.8
FRAME = pd.DataFrame(X[:80], columns=list("abcdef"))


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("rows", [40, 700])
def test_values_equal_the_reference_in_numpy_and_compiled(name, storage, rows):
    kernel, reference = KERNELS[name]
    A, B, everything = X[:rows], np.vstack([X[:3], histograms(rows - 3, 1)]), np.arange(rows)
    products = KernelProducts(kernel.for_data(A), storage(A), storage(B))
    expected = reference(A, B)
    assert products.is_compiled == (rows == 700 and name not in ("matern 0.8", "cosh"))
    assert_allclose(products.block(everything, everything), expected, rtol=1e-12, atol=1e-12)
    assert_allclose(products.times(everything, everything, B), expected @ B, rtol=1e-12, atol=1e-12)
    assert_allclose(kernel(storage(A[:9]), B), expected[:9], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("name", KERNELS)
def test_models_equal_libsvms_on_the_reference_matrix(name):
    kernel, reference = KERNELS[name]
    new, ours = histograms(50, 2), solved(sq.classification(X, Y, 0.5, kernel=kernel), tol=1e-9)
    libsvm = svm.SVC(C=0.5, kernel="precomputed", tol=1e-7).fit(reference(X, X), Y)
    expected = libsvm.decision_function(reference(new, X))
    assert_allclose(ours.decision_function(new), expected, atol=2e-3)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_kernel_survives_json_and_prints_as_it_is_written(name):
    kernel = BUILT_IN[name][0]
    text = json.dumps(kernel_to_json(kernel.for_data(X)), allow_nan=False)
    assert_allclose(kernel_from_json(json.loads(text))(X[:9], X[:9]), kernel(X[:9], X[:9]), rtol=0)
    assert eval(repr(kernel), vars(sq) | {"inf": np.inf}) == kernel
    assert repr(kernel) in str(sq.classification(X, Y, kernel=kernel))


@pytest.mark.parametrize(
    "columns", [["c", "f"], [2, -1], slice(2, None, 3), np.arange(6) % 3 == 2, FRAME.columns[2::3]]
)
def test_columns_go_by_name_position_slice_or_mask(columns):
    expected = solved(sq.classification(X[:80, [2, 5]], Y[:80], kernel=sq.RBF(1)))
    kernel, values = sq.RBF(1).on(columns), expected.decision_function(X[:80, [2, 5]])
    found = solved(sq.classification(FRAME, Y[:80], kernel=kernel))
    assert_allclose(found.decision_function(FRAME.iloc[:, ::-1]), values, atol=1e-6)
    assert_allclose(
        SVC(kernel=kernel).fit(FRAME, Y[:80]).decision_function(FRAME), values, atol=1e-2
    )


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: -2 * sq.RBF(1), "factor must be a positive"),
        (lambda: sq.RBF(1) - sq.Linear(), "factor must be a positive"),
        (lambda: sq.RBF(1) + sq.Precomputed(), "precomputed kernel cannot be combined"),
        (lambda: sq.RBF([1, -1]), "gamma must be positive"),
        (lambda: sq.Matern([1, 0]), "length_scale must be positive"),
        (lambda: sq.RBF([1, 2]), "each of 2 features, but X has 6"),
        (lambda: sq.RBF(1).on([]), "at least one column"),
        (lambda: sq.RBF(1).on([6]), "column 6, but X has 6"),
        (lambda: sq.RBF(1).on([2]).on([0, 1]), "column 2, but X has 2"),
        (lambda: sq.RBF(1).on("g"), "column 'g', but X has only"),
        (lambda: sq.Linear() + sq.ChiSquared().on([0]), "not negative.*contains -1"),
    ],
)
def test_bad_kernels_are_refused_where_they_are_written(make, cause):
    with pytest.raises(sq.InputError, match=cause):
        sq.svdd(FRAME - 1, kernel=make())


def test_chi_squared_refuses_negative_rows_in_prediction_too():
    solution = solved(sq.classification(X[:50], Y[:50], kernel=sq.ChiSquared()))
    with pytest.raises(sq.InputError, match="not negative"):
        solution.predict(-X)


def distance_kernel(profile):
    return type("Own", (sq.DistanceKernel,), {"profile": staticmethod(profile)})()


def product_kernel(profile):
    return type("Own", (sq.InnerProductKernel,), {"profile": staticmethod(profile)})()


@pytest.mark.parametrize(
    "kernel",
    [
        RationalQuadratic(0.7),
        distance_kernel(lambda d: np.exp(-1e-7 * d)),
        distance_kernel(lambda d: (1 + np.sqrt(d)) * np.exp(-np.sqrt(d))),
        product_kernel(lambda p: np.exp(p / 2) + (p + 1) ** 2),
    ],
)
def test_profiles_that_give_a_kernel_on_any_data_need_no_check(kernel):
    assert kernel.trusted


@pytest.mark.parametrize(
    "kernel",
    [
        distance_kernel(lambda d: np.exp(-(d**1.05))),
        distance_kernel(lambda d: 1 / (1 + d * d)),
        distance_kernel(lambda d: np.sqrt(1 + d)),
        distance_kernel(lambda d: np.maximum(1 - d, 0)),
        product_kernel(lambda p: (p - 1) ** 3),
        product_kernel(np.sqrt),
        product_kernel(np.tanh),
    ],
)
def test_indefinite_profiles_are_refused(kernel):
    with pytest.raises(sq.InputError, match="indefinite"):
        sq.classification(X, Y, kernel=kernel)
    assert not Spherical().trusted


def test_a_subclass_of_linear_with_other_values_has_no_weights():
    class Squared(sq.Linear):
        def profile(self, product):
            return product**2

    solution = solved(sq.classification(X[:60], Y[:60], kernel=Squared()))
    expected = solved(sq.classification(X[:60], Y[:60], kernel=sq.Polynomial(2, 1, 0)))
    assert solution.objective == pytest.approx(expected.objective)
    assert not hasattr(solution, "w")


@pytest.mark.parametrize(
    "kernel", [sq.Laplacian(1e-4), sq.RBF(1e-4).on([0]) * sq.Matern(50).on([1])]
)
def test_a_hard_margin_is_infeasible_only_for_equal_points(kernel):
    with pytest.raises(sq.InfeasibleError):
        sq.solve(sq.classification([[0, 0], [0, 0], [1, 0]], [0, 1, 1], np.inf, kernel=kernel))
    assert np.linalg.matrix_rank(sp.csr_array(kernel.span(1 + X[:9] + np.c_[:9])).toarray()) == 9


@pytest.mark.parametrize("estimator", [SVC, lambda **k: CustomSVM(sq.classification, **k)])
def test_a_search_sets_the_parameters_of_a_kernel_without_changing_it(estimator):
    kernel = sq.RBF(1e4) + 0.01 * sq.Linear()
    grid = {"kernel__k1__gamma": [1e-4, 1.0, 1e4], "kernel__k2__factor": [1e-3]}
    assert grid.keys() <= estimator(kernel=kernel).get_params().keys()
    search = GridSearchCV(estimator(kernel=kernel), grid, cv=2).fit(X[:200], Y[:200])
    assert search.best_estimator_.get_params()["kernel"] == sq.RBF(1) + 1e-3 * sq.Linear()
    estimator(kernel=kernel).set_params(kernel__k1__gamma=2)
    assert kernel.k1.gamma == 1e4
    with pytest.raises(ValueError, match="sigma"):
        estimator(kernel=kernel).set_params(kernel__sigma=2)


@pytest.mark.parametrize("nu", [0.1, 1.0, 7.3, 49.5, 50])
def test_matern_is_right_at_every_distance(nu):
    radii = np.geomspace(1e-14 if nu < 10 else 1e-4, 1e3, 3001)[:, None]
    expected = gp.Matern(nu=nu)(radii, [[0.0]])
    assert_allclose(sq.Matern(nu=nu)(radii, [[0.0]]), expected, rtol=0, atol=1e-12)
