"""Bad input is refused where it is written, with its cause."""

import math
import operator

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import svmqp as sq
from tests.routes import on_every_route

X, Y = np.arange(8.0).reshape(4, 2), np.array([-1, -1, 1, 1])


def spoiled(value):
    data = X.copy()
    data[2, 1] = value
    return data


FAMILIES = {
    "classification": lambda X, **k: sq.classification(X, Y, **k),
    "nu_classification": lambda X, **k: sq.nu_classification(X, Y, **k),
    "regression": lambda X, **k: sq.regression(X, Y, **k),
    "nu_regression": lambda X, **k: sq.nu_regression(X, Y, **k),
    "quantile_regression": lambda X, **k: sq.quantile_regression(X, Y, **k),
    "one_class": sq.one_class,
    "svdd": sq.svdd,
    "ranking": lambda X, **k: sq.ranking(X, [(0, 1), (1, 2), (2, 3), (0, 3)], **k),
}


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_every_family_checks_what_they_share(family):
    for data, keywords, cause in [
        (spoiled(np.nan), {}, "X contains NaN at row 2, column 1"),
        (sp.csr_array(spoiled(np.inf)), {}, "X contains infinity at row 2, column 1"),
        (X[:0], {}, "X has no rows"),
        (X[:, 0], {}, "X must be two-dimensional"),
        (X + 1j, {}, "X must hold real numbers"),
        (pd.DataFrame({"size": X[:, 0], "colour": list("rgbk")}), {}, "X .*'colour'"),
        (X, {"sample_weight": [1, -1, 1, 1]}, "sample_weight has a negative weight"),
        (X, {"sample_weight": [1, np.nan, 1, 1]}, "sample_weight contains NaN"),
        (X, {"sample_weight": [1, 1]}, "sample_weight has length 2"),
        (X, {"sample_weight": np.zeros(4)}, "sample_weight is zero"),
        (X, {"kernel": "sigmoid"}, "indefinite"),
        (X, {"kernel": lambda a, b: -(a @ b.T)}, "indefinite"),
        (X, {"kernel": sq.Precomputed()}, "square"),
    ]:
        with pytest.raises(sq.InputError, match=cause):
            family(data, **keywords)


@pytest.mark.parametrize("C", [0, -1, math.nan, -math.inf, "1", None, [1.0]])
def test_a_C_that_is_not_a_positive_number(C):
    for name, family in FAMILIES.items():
        if name not in ("nu_classification", "one_class"):
            with pytest.raises(sq.InputError, match="C must be a positive number"):
                family(X, C=C)


@pytest.mark.parametrize("nu", [0, -0.1, 1.01, math.nan])
def test_a_nu_out_of_range_is_refused_with_the_range(nu):
    for name in ("nu_classification", "nu_regression", "one_class"):
        with pytest.raises(sq.InputError, match=r"nu .*(\(0, 1\]|above 0 and at most 1)"):
            FAMILIES[name](X, nu=nu)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([1, 1, 1, 1], "only one class"),
        ([0, 1, 2, 1], "3 classes"),
        ([0, 1, 1], "y has length 3"),
        (np.eye(4)[:, :2], "one-dimensional"),
        ([[0], [1, 1], [0], [1]], "one label for each row"),
        ([0, 1, np.nan, 1], "NaN"),
        ([0, np.inf, np.inf, 0], "infinity"),
        (["a", np.nan, np.nan, "a"], "missing"),
        (["a", None, None, "a"], "missing"),
        (["a", 1, 1, "a"], "different types"),
        (pd.array([True, None, False, True]), "missing"),
        (pd.Series(["a", None, None, "a"], dtype="string"), "missing"),
        (pd.Categorical(["a", None, None, "a"]), "missing"),
        (np.ma.masked_array(Y, [0, 1, 0, 0]), "missing"),
    ],
)
def test_bad_labels(labels, cause):
    for family in (sq.classification, sq.nu_classification):
        with pytest.raises(sq.InputError, match=cause):
            family(X, labels)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda: sq.classification(X, Y, loss="log"), "loss 'log'.*'squared_hinge'"),
        (lambda: sq.classification(X, Y, intercept=True), "intercept.*'penalized'"),
        (lambda: sq.classification(X, Y, class_weight={2: 1}), r"class_weight names \[2\]"),
        (lambda: sq.classification(X, Y, class_weight={1: -1}), "class_weight"),
        (lambda: sq.classification(X, Y, class_weight="auto"), "balanced"),
        (lambda: sq.classification(X, Y, sample_weight=[0, 0, 1, 1]), "leaving one class"),
        (lambda: sq.regression(X, [1, 2, np.nan, 4]), "y contains NaN"),
        (lambda: sq.regression(X, Y[:3]), "y has length 3"),
        (lambda: sq.regression(X, Y, epsilon=-1), "epsilon"),
        (lambda: sq.nu_regression(X, Y, math.inf), r"C must be .* \(0, inf\)"),
        (lambda: sq.quantile_regression(X, Y, 1), r"quantile .* \(0, 1\)"),
        (lambda: sq.svdd(X, 0.2), r"at least 0\.25"),
        (lambda: sq.ranking(X, [(0, 4)]), "not a row from 0 to 3"),
        (lambda: sq.ranking(X, [(1, 1)]), "above itself"),
        (lambda: sq.ranking(X, []), "pairs must list"),
        (lambda: sq.one_class(X).with_C(2), "no C"),
        (lambda: sq.classification(X, Y).to_qp("both"), "formulation 'both'.*'slack'"),
        (lambda: sq.solve(sq.classification(X, Y), "gurobi"), "backend 'gurobi'.*'osqp'"),
        (lambda: sq.solve(sq.classification(X, Y), "osqp", options={"eps": 1}), "'eps_abs'"),
    ],
)
def test_bad_arguments(write, cause):
    with pytest.raises(sq.InputError, match=cause):
        write()


MODELS = {
    "not convex": [
        lambda f, e: -1 * sq.hinge(e),
        lambda f, e: -sq.squared_norm(f),
        lambda f, e: sq.squared_norm(f) - sq.hinge(e),
        lambda f, e: e.sum() - sq.hinge(e),
        lambda f, e: sq.hinge(e) / -2,
        lambda f, e: 1 / e,
        lambda f, e: e / e,
    ],
    "negative weight": [lambda f, e: sq.hinge(e, weights=[1, -1, 1, 1])],
    "product of unknowns": [
        lambda f, e: e * e,
        lambda f, e: e**2,
        lambda f, e: f.w @ f.w,
        lambda f, e: sq.Function().w * f.b,
        lambda f, e: f.b * sq.hinge(e),
        lambda f, e: sq.hinge(e) * f.b,
        lambda f, e: sq.hinge(e) * sq.hinge(e),
    ],
    "inside a constraint": [
        lambda f, e: sq.hinge(e) <= 1,
        lambda f, e: operator.ge(np.float64(1), sq.squared_norm(f)),
        lambda f, e: f.b >= sq.absolute(e),
        lambda f, e: f.b + sq.squared(e) == 0,
    ],
    "mismatched shapes": [
        lambda f, e: e + f.w,
        lambda f, e: [1, 2, 3] * e,
        lambda f, e: Y[:, None] * e,
        lambda f, e: X @ e,
        lambda f, e: e @ X.T,
        lambda f, e: e <= [1, 2],
        lambda f, e: e[[True, False]],
        lambda f, e: sq.hinge(e, margin=[1, 2]),
        lambda f, e: sq.absolute(e, epsilon=f.w),
    ],
    "chained comparison": [lambda f, e: 0 <= e <= 1, lambda f, e: 0 <= f.b <= 1],
    "only for a linear kernel": [lambda f, e: sq.Function(sq.RBF(1)).w],
    "no norm term": [
        lambda f, e: sq.Problem(sq.hinge(sq.Function(sq.RBF(1))(X))),
        lambda f, e: sq.Problem(0 * sq.squared_norm(g := sq.Function(sq.RBF(1))) + sq.hinge(g(X))),
        lambda f, e: sq.Problem(sq.hinge(e)).subject_to(sq.Function(sq.RBF(1))(X) >= e),
    ],
    "never applied to data": [
        lambda f, e: sq.Problem(sq.squared_norm(sq.Function()) + sq.hinge(e)),
        lambda f, e: sq.Problem(sq.absolute(sq.Function().w)),
    ],
    "not with <, > or !=": [lambda f, e: e < 1, lambda f, e: e != 1, lambda f, e: max(0, e)],
    "must be a scalar": [lambda f, e: sq.Problem(e), lambda f, e: sq.hinge(e) + e],
    "must be a sum of": [lambda f, e: sq.Problem(e >= 0), lambda f, e: sq.Problem(f)],
    "takes comparisons": [
        lambda f, e: sq.Problem(sq.hinge(e), [True]),
        lambda f, e: sq.Problem(sq.hinge(e), e),
    ],
    "NaN": [lambda f, e: e + np.nan, lambda f, e: sq.hinge(e, np.nan), lambda f, e: e >= np.nan],
    "not the function": [lambda f, e: sq.hinge(f), lambda f, e: e + f],
    "not another loss": [lambda f, e: sq.squared(sq.hinge(e))],
    "needs an expression": [lambda f, e: sq.hinge(Y), lambda f, e: sq.absolute(Y, 1)],
    "weights has length 2": [lambda f, e: sq.hinge(e, weights=[1, 1])],
    "pass weights=": [lambda f, e: np.ones(4) * sq.hinge(e)],
    "only a loss can have an infinite weight": [lambda f, e: math.inf * sq.squared_norm(f)],
    "through @ only": [lambda f, e: sp.identity(4, format="csr") * e],
    "divided by zero": [lambda f, e: e / [1, 0, 1, 1], lambda f, e: sq.hinge(e) / 0],
    "group empty": [lambda f, e: e[Y > 1].mean()],
    "index": [lambda f, e: e[4], lambda f, e: e[0.5], lambda f, e: e[:, 0], lambda f, e: e[::0]],
    "real numbers only": [lambda f, e: [[1], [1, 2]] @ e, lambda f, e: e + "a"],
    "3 columns": [lambda f, e: f(np.ones((2, 3)))],
    "whole number": [lambda f, e: sq.Variable(0), lambda f, e: sq.Variable(2.5)],
    "no unknowns": [lambda f, e: sq.Problem(3)],
}


@pytest.mark.parametrize("cause", MODELS)
def test_a_bad_model_is_refused_where_it_is_written(cause):
    f = sq.Function()
    e = f(X)
    for write in MODELS[cause]:
        with pytest.raises(sq.InputError, match=cause):
            write(f, e)


def test_shapes_that_waited_for_the_data_are_checked_by_the_problem():
    f = sq.Function()
    early = f.w >= [0, 0, 0]
    with pytest.raises(sq.InputError, match="mismatched shapes"):
        sq.Problem(sq.hinge(f(X)), early)


@on_every_route
def test_contradictory_constraints(route):
    for kernel in (sq.Linear(), sq.RBF(0.5)):
        problem = sq.classification(X, Y, kernel=kernel)
        f = problem.f
        for rules in ([f(X[:1]) >= 1, f(X[:1]) <= 0], [f.b == 1, f.b == 2], [0 * f.b >= 1]):
            with pytest.raises(sq.InfeasibleError):
                sq.solve(problem.subject_to(rules), **route)


@on_every_route
def test_unbounded_models(route):
    f, g, v = sq.Function(), sq.Function(sq.RBF(0.5)), sq.Variable(2)
    for problem in (
        sq.Problem(sq.hinge(Y * f(X)) - f.w[0]),
        sq.Problem(sq.squared_norm(g) + sq.hinge(g(X)) - g.b),
        sq.Problem(v.sum(), v[0] >= 0),
        sq.Problem(v.sum()),
    ):
        with pytest.raises(sq.UnboundedError):
            sq.solve(problem, **route)
