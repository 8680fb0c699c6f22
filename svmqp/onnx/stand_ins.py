"""A ``Model`` in the attributes of the scikit-learn estimator that skl2onnx would convert."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from sklearn.svm import LinearSVC

from svmqp.kernels.definitions import Linear, Precomputed
from svmqp.modelling.fitted import FittedFunction, Predictor
from svmqp.modelling.voting import MulticlassPredictor, Strategy, models_of_classes
from svmqp.numerics.arrays import dense
from svmqp.numerics.limits import require_memory
from svmqp.onnx.functions import FORMAT
from svmqp.storage.libsvm_layout import KERNEL_NAMES, Machine, as_machine, cannot_hold, obstacle
from svmqp.storage.model import AnyPredictor, Model, SeveralFunctions

_FLOAT32_BOUNDARY = 2e-6  # Of the intercept: rounding must not push a support vector outside.
_MOST_ENTRIES = 2**31 // 5  # A protobuf file holds 2 GB, and an entry takes five bytes.


class Export(NamedTuple):
    """How a model becomes a graph.

    Attributes:
        functions: What standard operators must compute first, if the stand-in cannot.
        stand_in: What the converter that its ``alias`` names will read. It takes the features, or
            else the values of ``functions``. None if those values are the result.
    """

    functions: list[Predictor]
    stand_in: Any


def plan_export(model: Model, *, is_nested: bool) -> Export:
    """The parts of a model's graph, or an error that names what it cannot hold."""
    predictor, basis = model.predictor, model.basis
    if model.break_ties:
        raise cannot_hold(FORMAT, "break_ties=True")
    if isinstance(basis.kernel, Precomputed):
        raise cannot_hold(FORMAT, "a precomputed kernel")
    if basis.points is not None:
        _require_room(basis.points.shape[0] * basis.points.shape[1])
    if obstacle(predictor) is None or _is_linear_classifier(predictor):
        return Export([], _stand_in(model, is_nested))
    functions = _functions(predictor)
    if (reading := _reading(predictor)) is None:
        return Export(functions, None)
    return Export(functions, _stand_in(replace(model, predictor=reading), is_nested))


def _functions(predictor: AnyPredictor) -> list[Predictor]:
    if isinstance(predictor, Predictor):
        return [predictor]
    if isinstance(predictor, SeveralFunctions):
        each = predictor.functions.values()
        if len({(f.width, f.columns) for f in each}) > 1 or Precomputed() in [
            f.kernel for f in each
        ]:
            raise cannot_hold(FORMAT, "several functions of different features")
        return list(map(Predictor, each))
    coefficients = predictor.coefficients.T
    if predictor.counts is not None:
        _require_room(len(coefficients) * len(predictor.intercepts))
        pairs = models_of_classes(len(predictor.classes)).repeat(predictor.counts, axis=0)
        coefficients = np.zeros((len(pairs), len(predictor.intercepts)))
        np.put_along_axis(coefficients, pairs, predictor.coefficients.T, axis=1)
    parts = predictor.kernel, coefficients, predictor.intercepts, predictor.points
    return [Predictor(FittedFunction(*parts))]


def _reading(predictor: AnyPredictor) -> AnyPredictor | None:
    """The linear model that predicts from the functions' values as ``predictor`` does."""
    if isinstance(predictor, Predictor) and predictor.output in ("inliers", "sphere"):
        allowance = 2 * _FLOAT32_BOUNDARY * abs(predictor.function.intercept)
        return Predictor(FittedFunction(Linear(), np.ones(1), allowance), "inliers")
    if (classes := predictor.classes) is None:
        return None
    strategy: Strategy
    if isinstance(predictor, SeveralFunctions):
        strategy, models = "ovr", len(classes)
    elif isinstance(predictor, MulticlassPredictor) and len(classes) > 2:
        strategy, models = predictor.strategy, len(predictor.intercepts)
    else:
        strategy, models = "ovo", 1
    _require_room(models * models)
    return MulticlassPredictor(
        Linear(), classes, strategy, models, np.zeros(models), np.eye(models)
    )


def _is_linear_classifier(predictor: AnyPredictor) -> bool:
    is_ovr = isinstance(predictor, MulticlassPredictor) and predictor.strategy == "ovr"
    return is_ovr and getattr(predictor, "points", None) is None


def _stand_in(model: Model, is_nested: bool) -> Any:
    predictor: Any = model.predictor
    if predictor.classes is None:
        return _one_function(predictor)
    classes = _as_labels(predictor.classes)
    # A binary LinearSVC has one column of scores, but an estimator around it expects two.
    wants_two = len(classes) == 2 and (is_nested or model.sigmoids is not None)
    if _is_linear_classifier(predictor) and not wants_two:
        linear = LinearSVC()  # Its converter asks for the class.
        linear.alias, linear.classes_ = "SklearnLinearSVC", classes
        linear.coef_, linear.intercept_ = predictor.coefficients, predictor.intercepts
        return linear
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


def _one_function(predictor: Predictor) -> Any:
    machine = as_machine(predictor, FORMAT, _FLOAT32_BOUNDARY)
    if predictor.output == "inliers":
        return _kernel_machine(machine, alias="SklearnOneClassSVM", intercept_=machine.intercepts)
    if predictor.function.points is None:
        weights = predictor.function.coefficients
        return SimpleNamespace(
            alias="SklearnLinearSVR", coef_=weights, intercept_=machine.intercepts
        )
    return _kernel_machine(machine, alias="SklearnSVR", intercept_=machine.intercepts)


def _kernel_machine(machine: Machine, **attributes: Any) -> Any:
    kernel, vectors, coefficients = machine.kernel, machine.vectors, machine.coefficients
    if not vectors.shape[0]:  # Without any, a runtime would take the coefficients for weights.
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


def _require_room(entries: int) -> None:
    if entries > _MOST_ENTRIES:
        raise cannot_hold(FORMAT, f"a matrix of {entries:,} entries, which it stores dense")
    require_memory(50 * entries, "the model in ONNX, which stores it dense")


def _as_labels(classes: Any) -> Any:
    labels = [each.item() if isinstance(each, np.number | np.bool) else each for each in classes]
    if all(isinstance(label, str) for label in labels):
        return np.array(labels)
    for label in labels:
        if not isinstance(label, int | float) or label % 1 or abs(label) >= 2**63:
            raise cannot_hold(FORMAT, f"the label {label!r}: its labels are integers or text")
    return np.array(labels, dtype=np.int64)
