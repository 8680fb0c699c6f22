"""A model as LIBSVM lays it out, which ONNX's SVM operators do too."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels.definitions import RBF, Kernel, Linear, Polynomial, Precomputed
from svmqp.modelling.fitted import FittedFunction, Predictor
from svmqp.modelling.voting import MulticlassPredictor
from svmqp.numerics.arrays import Floats, Indices, Matrix, take_rows
from svmqp.storage.model import AnyPredictor, SeveralFunctions

KERNEL_NAMES: dict[type[Kernel], str] = {
    Linear: "linear",
    Polynomial: "polynomial",
    RBF: "rbf",
    Precomputed: "precomputed",
}


@dataclass(frozen=True, eq=False)
class Machine:
    """Support vectors, class by class, with a row of coefficients for each opponent.

    Each model's value is its sum plus its intercept, positive for the second class of its pair.

    Attributes:
        vectors: For a precomputed kernel, one column: the numbers of the training rows, from 1.
        counts: The number of support vectors of each class; None unless it is a classifier.
    """

    kernel: Any
    vectors: Matrix
    coefficients: Floats
    intercepts: Floats
    counts: Indices | None


def as_machine(predictor: AnyPredictor, format: str, boundary: float = 1e-9) -> Machine:
    """A predictor's layout, or an error that names what ``format`` cannot hold.

    Other programs put a row on a one-class boundary outside it, or on either side. So the
    intercept grows by the share ``boundary``, which keeps such a row an inlier.
    """
    if (what := obstacle(predictor)) is not None:
        raise cannot_hold(format, what)
    if isinstance(predictor, MulticlassPredictor):
        return _of_classes(predictor)
    assert isinstance(predictor, Predictor)
    vectors, coefficients = _terms(predictor.function)
    intercept = predictor.function.b
    if predictor.output == "classes":
        return _of_two_classes(predictor.function.kernel, vectors, coefficients, intercept)
    if predictor.output == "inliers":
        intercept += boundary * abs(intercept)
    return Machine(
        predictor.function.kernel, vectors, coefficients[None], np.array([intercept]), None
    )


def cannot_hold(format: str, what: str) -> InputError:
    """The error for something that a format has no place for."""
    return InputError(f"{format} cannot hold {what}")


def obstacle(predictor: AnyPredictor) -> str | None:
    """What keeps a predictor from having this layout, or None."""
    if isinstance(predictor, SeveralFunctions):
        return "several functions"
    if isinstance(predictor, MulticlassPredictor):
        if predictor.strategy == "ovr" and len(predictor.classes) > 2:
            return "a one-vs-rest model"
    elif predictor.function.coefficients.ndim > 1:
        return "a function with several outputs"
    elif predictor.output == "sphere":
        return "an SVDD model"
    kernel = predictor.function.kernel if isinstance(predictor, Predictor) else predictor.kernel
    if type(kernel) not in KERNEL_NAMES:
        return f"the kernel {kernel!r}"
    return "a gamma for each feature" if np.ndim(getattr(kernel, "gamma", 0)) else None


def _terms(function: FittedFunction) -> tuple[Matrix, Floats]:
    """Support vectors and their coefficients. Weights are one vector with the coefficient 1."""
    if function.points is not None:
        return function.points, function.coefficients
    if isinstance(function.kernel, Linear):
        return function.coefficients[None], np.ones(1)
    rows = np.flatnonzero(function.coefficients)
    return rows[:, None] + 1.0, function.coefficients[rows]


def _of_two_classes(kernel: Kernel, vectors: Matrix, signed: Floats, intercept: float) -> Machine:
    order = np.argsort(signed > 0, kind="stable")
    counts = np.bincount(signed > 0, minlength=2)
    return Machine(
        kernel, take_rows(vectors, order), signed[None, order], np.array([intercept]), counts
    )


def _of_classes(predictor: MulticlassPredictor) -> Machine:
    kernel, count = predictor.kernel, len(predictor.classes)
    if predictor.points is None and predictor.support is None:
        # The weights of the pair (i, j) are a support vector of class i that meets only j.
        first, second = np.triu_indices(count, 1)
        coefficients = np.zeros((count - 1, len(first)))
        coefficients[second - 1, np.arange(len(first))] = 1.0
        counts = np.bincount(first, minlength=count)
        return Machine(kernel, predictor.coefficients, coefficients, predictor.intercepts, counts)
    vectors = predictor.points if predictor.support is None else predictor.support[:, None] + 1.0
    if predictor.counts is None:
        return _of_two_classes(kernel, vectors, predictor.coefficients[0], predictor.intercepts[0])
    return Machine(kernel, vectors, predictor.coefficients, predictor.intercepts, predictor.counts)
