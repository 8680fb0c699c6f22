"""The two problems of ``LinearSVC`` that are not ready-made ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.modelling.families import classification
from svmqp.modelling.leaves import Points
from svmqp.modelling.problem import Problem
from svmqp.modelling.terms import absolute, row_max, squared_norm
from svmqp.modelling.unknowns import Function
from svmqp.multiclass.labels import Labels
from svmqp.numerics.arrays import take_rows
from svmqp.numerics.limits import require_memory

_BYTES_PER_WEIGHT = 300.0


def l1_classification(X: Any, y: Any, C: float, **arguments: Any) -> Problem:
    """Minimise ``‖w‖₁ + C Σ loss(yᵢ w·xᵢ)``, with the arguments of ``classification``."""
    task = classification(X, y, intercept="none", **arguments).task
    assert task is not None
    task = replace(task, fixed=absolute(task.function.w))
    return Problem(task.objective(C), task=task)


def crammer_singer(points: Points, labels: Labels, C: float) -> Problem:
    """Minimise ``½ Σₘ‖wₘ‖² + C Σᵢ maxₘ([m ≠ yᵢ] − (w_yᵢ − wₘ)·xᵢ)``."""
    rows, count = np.sort(np.concatenate(labels.members)), len(labels.classes)
    size = _BYTES_PER_WEIGHT * count * (points.matrix.shape[1] + len(rows))
    require_memory(size, "the joint model", 'use multi_class="ovr"')
    if len(rows) < len(points):
        points = Points(take_rows(points.matrix, rows), None)
    own = labels.codes[rows]
    weights = labels.factors[own] * (1.0 if labels.weights is None else labels.weights[rows])
    f = Function(intercept="none", outputs=count)
    scores = f(points)
    lead = scores[np.arange(len(rows)), own][:, None] - scores
    loss = row_max((own[:, None] != np.arange(count)) - lead, weights=weights)
    return Problem(0.5 * squared_norm(f) + C * loss)
