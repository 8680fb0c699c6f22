"""Each problem of docs/recipes.md, as that page builds it, against a model in CVXPY."""

from functools import cache
from itertools import pairwise
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest

import svmqp as sq
from benchmarks import recipes, recipes_by_hand
from benchmarks.data import Data
from tests.modelling.oracle import features, hinge, optimum, rbf_function
from tests.pages import ROOT, run_page
from tests.routes import on_every_route, solved

GAMMA = 0.3


@cache
def page():
    return SimpleNamespace(**run_page(ROOT / "docs" / "recipes.md"))


def linear_svm(p):
    w = cp.Variable(3)
    return w, p.C * hinge(cp.multiply(p.y, p.X @ w + cp.Variable()))


def fair(p):
    norm, f = rbf_function(GAMMA, p.X)
    rule = cp.abs(cp.mean(f[p.group]) - cp.mean(f[~p.group])) <= 0.05
    return optimum(norm / 2 + p.C * hinge(cp.multiply(p.y, f)), [rule])


def signed(p):
    w, loss = linear_svm(p)
    return optimum(cp.sum_squares(w) / 2 + loss, [w[:2] >= 0, w[2] == 0])


def monotone(p):
    raised = p.X.copy()
    raised[:, 1] += 0.5
    norm, f, f_raised = rbf_function(GAMMA, p.X, raised)
    return optimum(norm / 2 + p.C * cp.sum(cp.pos(cp.abs(p.target - f) - 0.1)), [f_raised >= f])


def l1(p):
    w, loss = linear_svm(p)
    return optimum(4 * cp.norm1(w) + loss)


def elastic_net(p):
    w, loss = linear_svm(p)
    return optimum(4 * cp.norm1(w) + cp.sum_squares(w) / 2 + loss)


def least_squares(p):
    norm, f = rbf_function(GAMMA, p.X)
    return optimum(norm / 2 + p.C / 2 * cp.sum_squares(1 - cp.multiply(p.y, f)))


def huber(p):
    norm, f = rbf_function(GAMMA, p.X)
    return optimum(norm / 2 + p.C * cp.sum(cp.huber(p.target - f, 0.3)) / 2)


def svm_plus(p):
    (norm, f), (slack_norm, slack) = rbf_function(GAMMA, p.X), rbf_function(1.0, p.privileged)
    rules = [cp.multiply(p.y, f) >= 1 - slack, slack >= 0]
    return optimum(norm / 2 + 0.05 * slack_norm + p.C * cp.sum(slack), rules)


def quantiles(p):
    objective, curves = 0, []
    for tau in (0.1, 0.5, 0.9):
        norm, f = rbf_function(GAMMA, p.X)
        above, below = cp.pos(p.target - f), cp.pos(f - p.target)
        objective += norm / 2 + p.C * cp.sum(tau * above + (1 - tau) * below)
        curves.append(f)
    return optimum(objective, [high - low >= 0.3 for low, high in pairwise(curves)])


def ordinal(p):
    (norm, f), cuts = rbf_function(GAMMA, p.X, intercept=False), cp.Variable(3)
    loss = sum(
        hinge(cuts[k] - f[p.grade == k]) + hinge(f[p.grade == k + 1] - cuts[k]) for k in range(3)
    )
    return optimum(norm / 2 + p.C * loss, [cp.diff(cuts) >= 0])


def crammer_singer(p):
    norms, scores = zip(*(rbf_function(GAMMA, p.X, intercept=False) for _ in range(3)), strict=True)
    best_rival = cp.maximum(*(score + (p.label != k) for k, score in enumerate(scores)))
    own = sum(cp.sum(score[p.label == k]) for k, score in enumerate(scores))
    return optimum(sum(norms) / 2 + p.C * (cp.sum(best_rival) - own))


def universum(p):
    norm, f, between = rbf_function(GAMMA, p.X, p.neither)
    off_boundary = cp.sum(cp.pos(cp.abs(between) - 0.05))
    return optimum(norm / 2 + p.C * hinge(cp.multiply(p.y, f)) + 0.5 * off_boundary)


def multiclass(p):
    return crammer_singer(p)


def semi_supervised(p):
    norm, f = rbf_function(GAMMA, p.X)
    i, j = np.triu(p.L.toarray(), 1).nonzero()
    loss = hinge(cp.multiply(p.y, f)[p.labelled])
    return optimum(norm / 2 + 0.05 * cp.sum_squares(f[i] - f[j]) + p.C * loss)


def multi_task(p):
    norm, shared = rbf_function(GAMMA, p.X, intercept=False)
    objective = norm / 2
    for task in range(3):
        norm, own = rbf_function(GAMMA, p.X)
        objective += 2 * norm + p.C * hinge(cp.multiply(p.y, shared + own)[p.task == task])
    return optimum(objective)


def multiple_kernels(p):
    """In one piece: minimising over θ leaves a mixed norm of the functions."""
    blocks = [features({"kernel": "rbf", "gamma": gamma}, p.X)[0] for gamma in (0.03, 0.3, 3.0)]
    weights = [cp.Variable(block.shape[1]) for block in blocks]
    f = sum(block @ w for block, w in zip(blocks, weights, strict=True)) + cp.Variable()
    lengths = cp.Variable(3)
    rules = [cp.norm(w) <= length for w, length in zip(weights, lengths, strict=True)]
    return optimum(
        cp.pnorm(lengths, 4 / 3) ** 2 / 2 + p.C * hinge(cp.multiply(p.y, f)), rules, 1e-8
    )


def ramp(p):
    """The whole procedure, to its own fixed point."""
    norm, f = rbf_function(GAMMA, p.X)
    margin, wrong = cp.multiply(p.noisy, f), np.zeros(len(p.X))
    while True:
        value = optimum(norm / 2 + p.C * (hinge(margin) + wrong @ margin))
        previous, wrong = wrong, 1.0 * (margin.value < 0)
        if (wrong == previous).all():
            assert wrong.any()
            return value


RECIPES = [fair, signed, monotone, l1, elastic_net, least_squares, huber]
RECIPES += [svm_plus, quantiles, ordinal, crammer_singer, multiclass, universum]
RECIPES += [semi_supervised, multi_task, multiple_kernels, ramp]
each_recipe = pytest.mark.parametrize("recipe", RECIPES)


@cache
def expected(recipe):
    return recipe(page())


@on_every_route
@each_recipe
def test_the_objective_equals_that_of_cvxpy(recipe, route):
    solution = solved(getattr(page(), recipe.__name__), route)
    assert solution.objective == pytest.approx(expected(recipe), rel=1e-6)


@each_recipe
def test_the_emitted_qps_have_that_optimum(recipe):
    problem = getattr(page(), recipe.__name__)
    for formulation, sign in (("dual", -1), ("slack", 1)):
        answer = sq.solve_qp(problem.to_qp(formulation), "clarabel")
        assert sign * answer.objective == pytest.approx(expected(recipe), rel=1e-6)


@pytest.mark.parametrize("name", recipes.RECIPES)
def test_the_benchmark_gives_cvxpy_the_same_model(name):
    _, X, y = recipes.RECIPES[name].data(Data(None, quick=True), 40)
    wanted = recipes_by_hand.optimum(name, X, y, "Clarabel")
    assert recipes.RECIPES[name].fit(X, y).objective == pytest.approx(wanted, rel=1e-6)


def test_the_benchmark_gives_highs_the_same_model():
    _, X, y = recipes.RECIPES["L1"].data(Data(None, quick=True), 40)
    wanted = recipes_by_hand.l1_by_highs(X, y, "highs-ds")
    assert recipes.RECIPES["L1"].fit(X, y).objective == pytest.approx(wanted, rel=1e-6)


def test_no_recipe_of_the_page_goes_unchecked():
    problems = {name for name, value in vars(page()).items() if isinstance(value, sq.Problem)}
    assert problems - {"svm", "svr"} == {recipe.__name__ for recipe in RECIPES}
