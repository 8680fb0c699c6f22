"""Models with few nonzero weights or few active rows, each beside its optimum from CVXPY."""

import cvxpy as cp
import numpy as np

import svmqp as sq
from tests.modelling.oracle import hinge, optimum


def sparse_data(rows, features, classes=2, seed=0):
    """Only the first three features bear on the labels."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features))
    score = X[:, :3] @ [1.0, -0.7, 0.5] + 0.3 * random.normal(size=rows)
    label = np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))
    return X, 2.0 * label - 1 if classes == 2 else label


def unknowns(X):
    f, w = sq.Function(), cp.Variable(X.shape[1])
    return f, w, X @ w + cp.Variable()


def l1(X, y, strength=1.0):
    f, w, values = unknowns(X)
    problem = sq.Problem(strength * sq.absolute(f.w) + sq.hinge(y * f(X)))
    return problem, lambda: optimum(strength * cp.norm1(w) + hinge(cp.multiply(y, values)))


def elastic_net(X, y):
    f, w, values = unknowns(X)
    problem = sq.Problem(2 * sq.absolute(f.w) + 0.5 * sq.squared(f.w) + sq.hinge(y * f(X)))
    objective = 2 * cp.norm1(w) + 0.5 * cp.sum_squares(w) + hinge(cp.multiply(y, values))
    return problem, lambda: optimum(objective)


def lasso(X, y):
    f, w, values = unknowns(X)
    problem = sq.Problem(6 * sq.absolute(f.w) + sq.squared(y - f(X)))
    return problem, lambda: optimum(6 * cp.norm1(w) + cp.sum_squares(y - values))


def weighted_positive(X, y):
    (f, w, values), prices = unknowns(X), np.linspace(1, 3, X.shape[1])
    objective = sq.absolute(f.w, weights=prices) + sq.squared_hinge(y * f(X))
    theirs = prices @ w + cp.sum_squares(cp.pos(1 - cp.multiply(y, values)))
    return sq.Problem(objective, f.w >= 0), lambda: optimum(theirs, [w >= 0])


def signs(X, y):
    f, w, values = unknowns(X)
    problem = sq.Problem(0.5 * sq.squared_norm(f) + sq.hinge(y * f(X)), f.w >= 0)
    objective = 0.5 * cp.sum_squares(w) + hinge(cp.multiply(y, values))
    return problem, lambda: optimum(objective, [w >= 0])


def hard_margin(X, y):
    f, w, values = unknowns(X)
    problem = sq.Problem(sq.absolute(f.w), [y * f(X) >= 1, f.w <= 0.6])
    return problem, lambda: optimum(cp.norm1(w), [cp.multiply(y, values) >= 1, w <= 0.6])


COLUMN_MODELS = (l1, elastic_net, lasso, weighted_positive, signs, hard_margin)


def _joint_optimum(X, label, *, intercepts=False, penalty=lambda W: 0.5 * cp.sum_squares(W)):
    own = np.eye(label.max() + 1)[label]
    W, b = cp.Variable((X.shape[1], own.shape[1])), cp.Variable((1, own.shape[1]))
    scores = X @ W + np.ones((len(label), 1)) @ b * intercepts
    loss = cp.sum(cp.max(scores + 1 - own, axis=1)) - cp.sum(cp.multiply(own, scores))
    return lambda: optimum(penalty(W) + loss)


def _joint_loss(f, X, label):
    lead = f(X)[np.arange(len(label)), label][:, None] - f(X)
    return sq.row_max((label[:, None] != np.arange(label.max() + 1)) - lead)


def crammer_singer(X, label, *, pinned=False):
    """With ``pinned`` it has intercepts, which add up to zero."""
    f = sq.Function(intercept="free" if pinned else "none", outputs=label.max() + 1)
    objective = 0.5 * sq.squared_norm(f) + _joint_loss(f, X, label)
    problem = sq.Problem(objective, [f.b.sum() == 0] if pinned else [])
    return problem, _joint_optimum(X, label, intercepts=pinned)


def with_intercepts(X, label):
    f = sq.Function(outputs=label.max() + 1)
    problem = sq.Problem(0.5 * sq.squared_norm(f) + _joint_loss(f, X, label))
    return problem, _joint_optimum(X, label, intercepts=True)


def by_hand(X, label):
    scores = [sq.Function(intercept="none") for _ in range(label.max() + 1)]
    slack, own = sq.Variable(len(label)), sum((label == k) * f(X) for k, f in enumerate(scores))
    rules = [(k + 1) * (own - f(X) + slack) >= (k + 1) * (label != k) for k, f in enumerate(scores)]
    problem = sq.Problem(0.5 * sum(map(sq.squared_norm, scores)) + slack.sum(), rules)
    return problem, _joint_optimum(X, label)


def joint_l1(X, label):
    f = sq.Function(intercept="none", outputs=label.max() + 1)
    problem = sq.Problem(sq.absolute(f.w) + _joint_loss(f, X, label))
    return problem, _joint_optimum(X, label, penalty=lambda W: cp.sum(cp.abs(W)))


def minimax(X, label):
    """No row of a group is zero, and no weight has a penalty."""
    f, W = sq.Function(intercept="none", outputs=3), cp.Variable((X.shape[1], 3))
    targets = np.column_stack([label, -label, X[:, 0] ** 2])
    problem = sq.Problem(sq.row_max(targets - f(X) + f(X).sum(axis=1)[:, None] / 3))
    values = targets - X @ W @ (np.eye(3) - 1 / 3)
    return problem, lambda: optimum(cp.sum(cp.max(values, axis=1)))


ROW_MODELS = (crammer_singer, with_intercepts, by_hand, joint_l1, minimax)
