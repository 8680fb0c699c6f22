"""Hand-written problems: their values and multipliers, copies, and edge cases."""

import copy
import pickle
import subprocess
import sys
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

import svmqp as sq
from tests.data import diabetes
from tests.modelling.oracle import optimum, rbf_function
from tests.routes import on_every_route, solved

X, TARGET = diabetes(30)
X, SIGNS = X[:, :4], np.sign(TARGET)
SHIFTED = X + 50


def rules(smooth, line, w, b, v):
    """The same constraints for both libraries, with every relation and each kind of side."""
    return [
        smooth[:3] <= -0.5,
        w[:2] >= 0.3,
        b <= -40,
        smooth[5] + 1 == v[0],
        v[1] == line[7] - 2,
        line[8:10] - smooth[8:10] == np.array([1, -1]),
        v[0] >= v[1] + 3,
    ]


@cache
def by_cvxpy():
    (norm, smooth), w, b, v = rbf_function(0.3, X), cp.Variable(4), cp.Variable(), cp.Variable(2)
    line = SHIFTED @ w + b
    losses = cp.sum_squares(TARGET - smooth - line) + cp.sum_squares(v) + cp.sum(line) / 30
    constraints = rules(smooth, line, w, b, v)
    objective = optimum(norm + 2 * cp.sum_squares(w) + losses + 7, constraints)
    return (
        objective,
        [e.value for e in (smooth, line, w, b, v)],
        [c.dual_value for c in constraints],
    )


@on_every_route
def test_values_and_multipliers_equal_those_of_cvxpy(route):
    f, g, v = sq.Function(sq.RBF(0.3)), sq.Function(), sq.Variable(2)
    unknowns = f(X), g(SHIFTED), g.w, g.b, v
    losses = sq.squared(TARGET - f(X) - g(SHIFTED)) + sq.squared(v) + g(SHIFTED).mean()
    constraints = rules(*unknowns)
    problem = sq.Problem(sq.squared_norm(f) + 2 * sq.squared_norm(g) + losses + 7, constraints)
    solution, (objective, values, duals) = solved(problem, route), by_cvxpy()
    assert solution.objective == pytest.approx(objective, rel=1e-6)
    for unknown, value in zip(unknowns, values, strict=True):
        assert_allclose(solution.value(unknown), value, atol=1e-5)
    for constraint, dual in zip(constraints, duals, strict=True):
        assert np.shape(solution.dual(constraint)) == np.shape(dual)
        assert_allclose(solution.dual(constraint), dual, atol=1e-4)


def test_the_sign_of_a_multiplier_follows_the_order_of_the_sides():
    u, v = sq.Variable(), sq.Variable()
    for rule, sign in ((u + 2 == v, 1), (v == u + 2, -1)):
        solution = solved(sq.Problem(sq.squared(u) + sq.squared(v), rule))
        assert solution.dual(rule) == pytest.approx(2 * sign)


def test_terms_without_rows_change_nothing_and_have_zero_multipliers():
    f = sq.Function(sq.RBF(0.3))
    base = sq.squared_norm(f) + sq.hinge(SIGNS * f(X))
    off, weightless, empty = sq.squared(f(X)), sq.hinge(f(X), weights=np.zeros(30)), f(X)[:0] >= 1
    solution = solved(sq.Problem(base + 0 * off + weightless, empty))
    assert solution.objective == pytest.approx(solved(sq.Problem(base)).objective)
    assert solution.dual(off).tolist() == solution.dual(weightless).tolist() == [0] * 30
    assert solution.dual(empty).shape == (0,)


@on_every_route
def test_a_problem_with_no_rows_at_all(route):
    f, v = sq.Function(sq.RBF(0.3)), sq.Variable(2)
    flat = solved(sq.Problem(sq.squared_norm(f) + 0 * sq.hinge(f(X)) + 3), route)
    assert flat.objective == pytest.approx(3)
    bowl = solved(sq.Problem(sq.squared(v) + v @ [2, -4]), route)
    assert bowl.objective == pytest.approx(-5, rel=1e-6)


def test_every_way_to_write_the_norm_of_a_linear_function():
    def objective(norm, intercept="free"):
        f = sq.Function(intercept=intercept)
        return solved(sq.Problem(norm(f) + sq.hinge(SIGNS * f(X + 2)))).objective

    expected = pytest.approx(objective(sq.squared_norm))
    assert objective(lambda f: sq.squared(f.w)) == expected
    assert objective(lambda f: sq.squared_norm(f.w) / 2 + sq.squared_norm(f) / 2) == expected
    assert objective(lambda f: sq.squared(2 * f.w, weights=0.25)) == expected
    with_intercept = objective(lambda f: sq.squared(f.w) + sq.squared(f.b))
    assert objective(sq.squared_norm, "penalized") == pytest.approx(with_intercept)
    assert with_intercept != expected


def test_rows_of_a_precomputed_kernel_are_picked_by_indexing():
    def objective(kernel, data):
        f = sq.Function(kernel)
        loss = sq.hinge(SIGNS[:20] * f(data)[:20])
        return solved(sq.Problem(sq.squared_norm(f) + loss, f(data)[20:].mean() >= 1)).objective

    gram = rbf_kernel(X, gamma=0.3)
    assert objective(sq.Precomputed(), gram) == pytest.approx(objective(sq.RBF(0.3), X))


def test_a_hand_written_problem_has_no_labels():
    f, g = sq.Function(), sq.Function()
    one = sq.Problem(sq.squared(TARGET - f(X)))
    with pytest.raises(sq.InputError, match="decision_function"):
        solved(one).predict(X)
    two = one.subject_to(g(X) == f(X))
    assert two.functions == (f, g)
    with pytest.raises(sq.InputError, match=r"value\(f\(X\)\)"):
        solved(two).decision_function(X)


def test_a_problem_is_immutable_and_new_ones_keep_its_labels():
    problem = sq.classification([[1], [3]], ["no", "yes"])
    for change in (lambda: setattr(problem, "constraints", ()), lambda: delattr(problem, "task")):
        with pytest.raises(AttributeError, match="immutable"):
            change()
    qp = problem.to_qp("dual")
    for array in (qp.q, qp.lb, qp.ub, qp.P.data, qp.A.data):
        array.setflags(write=True)
        array *= 0
    for other, w in ((problem.subject_to(problem.f.w <= 0.5), 0.5), (problem.with_C(0.1), 0.2)):
        solution = solved(other)
        assert solution.w == pytest.approx([w])
        assert solution.predict([[-9], [9]]).tolist() == ["no", "yes"]
    assert solved(problem).w == pytest.approx([1])


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))],
    ids=["deep", "pickle"],
)
def test_a_copy_solves_and_prints_alike_with_the_expressions_copied_beside_it(duplicate):
    f, g = sq.Function(), sq.Function(sq.RBF(0.3))
    early = duplicate((f, f.w[0] >= 1))  # Copied before its size is known.
    f, rule = early
    written = sq.Problem(sq.squared_norm(g) + sq.absolute(TARGET - f(X) - g(X), 0.1), rule)
    ready = sq.nu_classification(X, SIGNS, 0.6, kernel=sq.RBF(0.3))
    ball = sq.svdd(SHIFTED, 0.1)
    for problem, expression in ((written, f(X)), (ready, ready.f(X)), (ball, ball.f.w)):
        twin, twin_expression = duplicate((problem, expression))
        assert str(twin) == str(problem)
        expected = solved(problem).value(expression)
        assert_allclose(solved(twin).value(twin_expression), expected)
        solution, expression = duplicate((solved(problem), expression))
        assert_allclose(solution.value(expression), expected)


def test_importing_and_modelling_load_no_heavy_library():
    script = """
import sys, svmqp as sq
print(sq.classification([[1], [3]], [0, 1], kernel=sq.RBF(1)).to_qp("dual"), file=sys.stderr)
print(*{name.partition(".")[0] for name in sys.modules})
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    solvers = {"cvxopt", "cvxpy", "osqp", "clarabel", "piqp", "qpsolvers", "highspy"}
    heavy = solvers | {"svmqp_backends", "numba", "sklearn", "pandas", "matplotlib"}
    loaded = set(result.stdout.decode().split())
    assert "svmqp" in loaded
    assert not heavy & loaded
