"""The two models of ``LinearSVC`` that are not ready-made problems."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.modelling.families import classification
from svmqp.modelling.leaves import Points
from svmqp.modelling.problem import Problem
from svmqp.modelling.terms import absolute, squared_norm
from svmqp.modelling.unknowns import Function, Variable
from svmqp.numerics.arrays import Floats, Matrix, column_squares, compacted, take_rows
from svmqp.numerics.limits import require_memory
from svmqp.solving.multiclass_labels import Labels

_DUST = 1e-10


def l1_classification(X: Any, y: Any, C: float, **arguments: Any) -> Problem:
    """Minimise ``‖w‖₁ + C Σ loss(yᵢ w·xᵢ)``."""
    task = classification(X, y, intercept="none", **arguments).task
    assert task is not None and task.per_C is not None
    return Problem(C * task.per_C + absolute(task.function.w))


def without_dust(weights: Floats, matrix: Matrix) -> Floats:
    """Weights with exact zeros where they move decision values by no more than rounding does."""
    effects = np.abs(weights) * np.sqrt(column_squares(matrix) / matrix.shape[0])
    return np.where(effects > _DUST, weights, 0.0)


def crammer_singer(matrix: Matrix, labels: Labels, C: float) -> Problem:
    """Minimise ``½ Σₘ‖wₘ‖² + C Σᵢ maxₘ([m ≠ yᵢ] − (w_yᵢ − wₘ)·xᵢ)``; ``f.w`` stacks the wₘ."""
    count, rows = len(labels.classes), np.concatenate(labels.members)
    require_memory(100.0 * count * matrix.size, "the Crammer–Singer problem", 'use "ovr"')
    identity = np.eye(count)
    # Each sample meets each class. Meeting its own gives the row that keeps its slack nonnegative.
    blocks = [
        sp.kron(sp.csr_array(take_rows(matrix, members)), sp.csr_array(own - identity), "csr")
        for own, members in zip(identity, labels.members, strict=True)
    ]
    by_class = np.arange(matrix.shape[1] * count).reshape(-1, count).T.ravel()
    differences = compacted(sp.csr_array(sp.vstack(blocks, format="csr"))[:, by_class])
    codes = np.arange(count).repeat([len(members) for members in labels.members])
    prices = C * labels.factors[codes] * (1.0 if labels.weights is None else labels.weights[rows])
    f, slack = Function(intercept="none"), Variable(len(rows), name="ξ")
    lead = f(Points(differences, None)) + slack[np.arange(len(rows)).repeat(count)]
    return Problem(0.5 * squared_norm(f) + prices @ slack, lead >= 1 - identity[codes].ravel())
