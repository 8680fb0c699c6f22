"""Changes to the data that must leave a model unchanged, or change it in a known way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import svmqp as sq
from svmqp.numerics.arrays import dense
from svmqp.testing import FAMILIES, cases

BY_SAMPLE = [family for family in FAMILIES if family not in ("custom", "ranking")]
OF_POINTS = ["linear", "rbf", "polynomial", "callable"]
BACKENDS = st.sampled_from(["native", "clarabel", "cvxopt", "osqp"])


def fit(case, backend, **changes):
    """The objective, and the values on the data without the intercept, which may not be unique."""
    arguments = case.arguments() | changes
    problem = getattr(sq, case.family)(**arguments)
    solution = sq.solve(problem, backend, tol=1e-8)
    assert solution.status == "optimal"
    return solution.objective, solution.value(problem.f(arguments["X"]) - problem.f.b)


def assert_same(found, expected):
    assert found[0] == pytest.approx(expected[0], rel=1e-7, abs=1e-10)
    # A gap of ε leaves the function within about √ε of the optimal one.
    assert found[1] == pytest.approx(expected[1], abs=1e-3 * np.sqrt(abs(expected[0])) + 1e-5)


def picked(arguments, rows):
    return {
        name: arguments[name][rows] for name in ("X", "y", "sample_weight") if name in arguments
    }


@given(cases(BY_SAMPLE, OF_POINTS), BACKENDS)
def test_row_order_does_not_matter(case, backend):
    order = np.random.default_rng(case.seed).permutation(case.rows)
    objective, values = fit(case, backend)
    assert_same(fit(case, backend, **picked(case.arguments(), order)), (objective, values[order]))


@given(cases(["classification", "nu_classification", "regression", "nu_regression"]), BACKENDS)
def test_swapping_the_labels_negates_the_function(case, backend):
    objective, values = fit(case, backend)
    assert_same(fit(case, backend, y=-case.arguments()["y"]), (objective, -values))


@given(
    cases([family for family in BY_SAMPLE if family != "one_class"], ["linear", "rbf"]),
    BACKENDS,
    st.sampled_from([1.0, -64.0, 4096.0]),
)
def test_translation_does_not_matter_with_a_free_intercept(case, backend, shift):
    free = {} if case.family == "svdd" else {"intercept": "free"}
    objective, values = fit(case, backend, **free)
    moved = fit(case, backend, X=dense(case.arguments()["X"]) + shift, **free)
    assert moved[0] == pytest.approx(objective, rel=1e-7, abs=1e-10)
    if case.family != "svdd":  # A ball's centre moves with the data.
        assert_same((objective, moved[1] - moved[1][0]), (objective, values - values[0]))


@given(
    cases(["classification", "regression", "quantile_regression", "ranking"], "linear"),
    BACKENDS,
    st.sampled_from([1e-5, 0.1, 30.0, 1e5]),
)
def test_a_change_of_units_is_a_change_of_C(case, backend, unit):
    arguments = case.arguments()
    free = {"intercept": "free"} if arguments.get("intercept") == "penalized" else {}
    objective, values = fit(
        case, backend, X=unit * arguments["X"], C=arguments["C"] / unit**2, **free
    )
    assert_same((objective * unit**2, values), fit(case, backend, **free))


@given(cases(BY_SAMPLE, OF_POINTS), BACKENDS)
def test_whole_weights_equal_repeated_rows(case, backend):
    arguments = case.arguments()
    # Doubling keeps ν and SVDD's C in range, and makes sure that some rows repeat.
    weights = 2 * arguments["sample_weight"]
    rows = np.repeat(np.arange(case.rows), weights.astype(int))
    objective, values = fit(case, backend, sample_weight=weights)
    repeated = fit(case, backend, **picked(arguments, rows) | {"sample_weight": None})
    assert_same(repeated, (objective, values[rows]))
