"""Models in CVXPY, over explicit features from scikit-learn's kernels. Nothing here is ours."""

import cvxpy as cp
import numpy as np
from sklearn.metrics import pairwise_kernels


def features(kernel, *point_sets):
    """A matrix for each set of points, such that inner products of rows are kernel values."""
    parameters = dict(kernel)
    gram = pairwise_kernels(np.vstack(point_sets), metric=parameters.pop("kernel"), **parameters)
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-13 * values.max()
    ends = np.cumsum([len(points) for points in point_sets])
    return np.split(vectors[:, kept] * np.sqrt(values[kept]), ends[:-1])


def rbf_function(gamma, *point_sets, intercept=True):
    """The squared norm of an unknown function, and its values at each set of points."""
    blocks = features({"kernel": "rbf", "gamma": gamma}, *point_sets)
    w, b = cp.Variable(blocks[0].shape[1]), cp.Variable() if intercept else 0
    return cp.sum_squares(w), *(block @ w + b for block in blocks)


def hinge(margins):
    return cp.sum(cp.pos(1 - margins))


def optimum(objective, constraints=(), tolerance=1e-10):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    problem.solve(cp.CLARABEL, tol_gap_abs=tolerance, tol_gap_rel=tolerance, tol_feas=tolerance)
    assert problem.status == cp.OPTIMAL
    return problem.value
