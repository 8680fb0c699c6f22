"""Slack variables written by hand are solved as hinge losses, and come back as written."""

import operator

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import svmqp as sq
from tests.data import diabetes
from tests.modelling.oracle import optimum, rbf_function
from tests.routes import on_every_route, solved

X, TARGET = diabetes(30)
SIGNS = np.sign(TARGET)
PRICE, REACH, FLOOR = np.random.default_rng(0).uniform(0.1, 1.5, (3, len(X)))


def tube(values, above, below, multiply):
    """A regression with two slacks, each with its own prices, factors and floor."""
    rules = [
        2 * above >= FLOOR,
        values - TARGET <= 0.1 + below,
        TARGET - values <= 0.1 + multiply(REACH, above),
        below >= 0,
    ]
    return PRICE @ above + 3 * below.sum(), rules


@on_every_route
def test_slacks_and_multipliers_are_those_of_cvxpy(route):
    norm, values = rbf_function(0.3, X)
    wanted_slacks = cp.Variable(len(X)), cp.Variable(len(X))
    cost, wanted_rules = tube(values, *wanted_slacks, cp.multiply)
    wanted = optimum(0.5 * norm + cost, wanted_rules)

    f, slacks = sq.Function(sq.RBF(0.3)), (sq.Variable(len(X)), sq.Variable(len(X)))
    cost, rules = tube(f(X), *slacks, operator.mul)
    problem = sq.Problem(0.5 * sq.squared_norm(f) + cost, rules)
    solution = solved(problem, route, tol=1e-9)

    assert problem.lower().form.equalities == 1
    assert_allclose(solution.objective, wanted, rtol=1e-7)
    for slack, other in zip(slacks, wanted_slacks, strict=True):
        assert_allclose(solution.value(slack), other.value, atol=1e-4)
    for rule, other in zip(rules, wanted_rules, strict=True):
        assert_allclose(solution.dual(rule), other.dual_value, atol=1e-3)


def test_the_textbook_primal_is_the_ready_made_problem():
    f, slack = sq.Function(), sq.Variable(len(X), name="ξ")
    problem = sq.Problem(
        0.5 * sq.squared_norm(f) + 2 * slack.sum(), [SIGNS * f(X) >= 1 - slack, slack >= 0]
    )
    by_hand, ready_made = solved(problem), solved(sq.classification(X, SIGNS, 2))
    assert_allclose(by_hand.alpha, ready_made.alpha, atol=1e-9)
    assert_allclose(by_hand.w, ready_made.w, atol=1e-9)
    assert problem.lower().form.size == len(X)
    assert "ξ" in problem.to_qp("primal").variable_blocks


NOT_ONLY_SLACKS = {
    "a third constraint": lambda margins, v: [margins >= 1 - v, v >= 0, v.sum() >= 40],
    "an equality": lambda margins, v: [margins == 1 - v, v >= -1],
    "a fixed value": lambda margins, v: [margins >= 1 - v, v == 2],
    "a tightening": lambda margins, v: [margins >= v, v >= -2],
    "another order": lambda margins, v: [margins >= 1 - v[::-1], v >= FLOOR],
    "one entry in every row": lambda margins, v: [margins >= 1 - v[0], v >= 0],
    "two bounds": lambda margins, v: [v >= 1, v >= FLOOR],
    "no bound": lambda margins, v: [margins >= 1 - v, margins <= 1 + v],
}


@pytest.mark.parametrize("rules", NOT_ONLY_SLACKS.values(), ids=NOT_ONLY_SLACKS)
def test_other_variables_stay(rules):
    w, b, v = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(X))
    wanted = optimum(cp.sum_squares(w) + PRICE @ v, rules(cp.multiply(SIGNS, X @ w + b), v))
    f, v = sq.Function(), sq.Variable(len(X))
    problem = sq.Problem(sq.squared_norm(f) + PRICE @ v, rules(SIGNS * f(X), v))
    assert_allclose(solved(problem).objective, wanted, rtol=1e-6)


def test_a_slack_with_a_negative_price_is_unbounded():
    f, v = sq.Function(), sq.Variable(len(X))
    with pytest.raises(sq.UnboundedError):
        sq.solve(sq.Problem(sq.squared_norm(f) - v.sum(), [SIGNS * f(X) >= 1 - v, v >= 0]))
