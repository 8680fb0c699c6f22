"""A ``Model`` in the attributes of the scikit-learn estimator that skl2onnx would convert."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.svm import LinearSVC

from svmqp.kernels.definitions import Linear, Precomputed
from svmqp.modelling.fitted import FittedFunction, Predictor
from svmqp.modelling.voting import MulticlassPredictor
from svmqp.numerics.arrays import dense
from svmqp.numerics.limits import require_memory
from svmqp.storage.libsvm_layout import KERNEL_NAMES, Machine, as_machine, cannot_hold
from svmqp.storage.model import Model, SeveralFunctions

FORMAT = "an ONNX export"
COLUMNS = "SvmqpColumns"
"""The alias of functions side by side, which scikit-learn has no SVM for."""

_FLOAT32_BOUNDARY = 2e-6  # Of the intercept: rounding must not push a support vector outside.
_LARGEST_FILE = 2**31  # Of protobuf.


def stand_in(model: Model, *, is_nested: bool) -> Any:
    """An object with what the converter that its ``alias`` names will read.

    A binary ``LinearSVC`` has one column of scores, but an estimator around it expects two.
    """
    predictor = model.predictor
    if model.break_ties:
        raise cannot_hold(FORMAT, "break_ties=True")
    classes = None if predictor.classes is None else _as_labels(predictor.classes)
    is_pair = classes is not None and len(classes) == 2
    if not (is_pair and is_nested) and (functions := _columns(model)) is not None:
        if classes is not None and all(_is_weights(function) for function in functions):
            return _linear_classifier(functions, classes)
        columns = [_one_function(Predictor(function)) for function in functions]
        return SimpleNamespace(alias=COLUMNS, columns=columns, classes_=classes)
    if classes is None:
        assert isinstance(predictor, Predictor)
        return _one_function(predictor)
    machine = as_machine(predictor, FORMAT)
    # With more than two classes, scikit-learn's values are positive for the first of a pair.
    sign, sigmoids = 1.0 if len(classes) == 2 else -1.0, model.sigmoids
    return _kernel_machine(
        replace(machine, coefficients=sign * machine.coefficients),
        alias="SklearnSVC",
        intercept_=sign * machine.intercepts,
        classes_=classes,
        n_support_=machine.counts,
        decision_function_shape="ovo" if model.by_pairs else "ovr",
        probA_=np.zeros(0) if sigmoids is None else -sigmoids.slopes,
        probB_=np.zeros(0) if sigmoids is None else sigmoids.offsets,
    )


def _columns(model: Model) -> list[FittedFunction] | None:
    """The functions of a model that has one for each class or output, and no votes."""
    predictor = model.predictor
    if isinstance(predictor, SeveralFunctions):
        if len({function.width for function in predictor.functions.values()}) > 1:
            raise cannot_hold(FORMAT, "several functions of different features")
        return [each for function in predictor.functions.values() for each in _outputs(function)]
    if isinstance(predictor, Predictor):
        return _outputs(predictor.function) if predictor.function.coefficients.ndim > 1 else None
    assert isinstance(predictor, MulticlassPredictor)
    is_pair = len(predictor.classes) == 2 and (predictor.points is not None or model.sigmoids)
    if predictor.strategy == "ovo" or is_pair:
        return None
    rows = zip(predictor.coefficients, predictor.intercepts.tolist(), strict=True)
    return [FittedFunction(predictor.kernel, *row, predictor.points) for row in rows]


def _outputs(function: FittedFunction) -> list[FittedFunction]:
    if function.coefficients.ndim == 1:
        return [function]
    each = zip(function.coefficients.T, function.intercept.tolist(), strict=True)
    return [replace(function, coefficients=own, intercept=intercept) for own, intercept in each]


def _is_weights(function: FittedFunction) -> bool:
    return isinstance(function.kernel, Linear) and function.points is None


def _linear_classifier(functions: list[FittedFunction], classes: Any) -> Any:
    linear = LinearSVC()  # Its converter asks for the class.
    linear.alias, linear.classes_ = "SklearnLinearSVC", classes
    linear.coef_ = np.array([function.coefficients for function in functions])
    linear.intercept_ = np.array([function.b for function in functions])
    return linear


def _one_function(predictor: Predictor) -> Any:
    machine = as_machine(predictor, FORMAT, _FLOAT32_BOUNDARY)
    if predictor.output == "inliers":
        return _kernel_machine(machine, alias="SklearnOneClassSVM", intercept_=machine.intercepts)
    if _is_weights(predictor.function):
        weights = predictor.function.coefficients
        return SimpleNamespace(
            alias="SklearnLinearSVR", coef_=weights, intercept_=machine.intercepts
        )
    return _kernel_machine(machine, alias="SklearnSVR", intercept_=machine.intercepts)


def _kernel_machine(machine: Machine, **attributes: Any) -> Any:
    kernel, vectors, coefficients = machine.kernel, machine.vectors, machine.coefficients
    if isinstance(kernel, Precomputed):
        raise cannot_hold(FORMAT, "a precomputed kernel")
    entries = vectors.shape[0] * vectors.shape[1]
    if 5 * entries > _LARGEST_FILE:
        raise cannot_hold(FORMAT, f"{entries:,} entries of support vectors, which it stores dense")
    require_memory(50 * entries, "the support vectors in ONNX, which stores them dense")
    if not entries:  # Without any, a runtime would take the coefficients for weights.
        vectors, coefficients = np.zeros((1, vectors.shape[1])), np.zeros((len(coefficients), 1))
    return SimpleNamespace(
        kernel=KERNEL_NAMES[type(kernel)].replace("polynomial", "poly"),
        _gamma=getattr(kernel, "gamma", 0.0),
        coef0=getattr(kernel, "coef0", 0.0),
        degree=getattr(kernel, "degree", 0),
        support_vectors_=dense(vectors),
        support_=range(vectors.shape[0]),
        dual_coef_=coefficients,
        **attributes,
    )


def _as_labels(classes: Any) -> Any:
    labels = [each.item() if isinstance(each, np.number | np.bool) else each for each in classes]
    if all(isinstance(label, str) for label in labels):
        return np.array(labels)
    for label in labels:
        if not isinstance(label, int | float) or label % 1 or abs(label) >= 2**63:
            raise cannot_hold(FORMAT, f"the label {label!r}: its labels are integers or text")
    return np.array(labels, dtype=np.int64)
