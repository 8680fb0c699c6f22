"""svmqp's estimators in skl2onnx's registry. Its own converters do the work, on stand-ins."""

import copy
from typing import Any

import numpy as np
from onnx import TensorProto
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx._parse import _apply_zipmap, _parse_sklearn
from skl2onnx.common._registration import get_converter, get_shape_calculator
from skl2onnx.common.data_types import Int64TensorType, StringTensorType, guess_tensor_type
from sklearn.base import BaseEstimator

from svmqp import estimators
from svmqp.estimators.base import CertifiedEstimator
from svmqp.estimators.saving import model_of
from svmqp.onnx.stand_ins import COLUMNS, stand_in
from svmqp.storage.model import Model

_OPTIONS = {"zipmap": [True, False, "columns"], "nocl": [True, False], "raw_scores": [True, False]}


class SavedModel(BaseEstimator):  # type: ignore[misc]
    """A ``Model`` as the last step of a pipeline, whose other steps prepare its features."""

    def __init__(self, model: Model) -> None:
        self.model = model


def register() -> None:
    """Register every estimator."""
    exported = (getattr(estimators, name) for name in estimators.__all__)
    for kind in (SavedModel, *(each for each in exported if issubclass(each, CertifiedEstimator))):
        alias = f"Svmqp{kind.__name__}"
        update_registered_converter(kind, alias, _shapes, _convert, parser=_parse, options=_OPTIONS)
    update_registered_converter(
        estimators.GridSearchCV,
        "SvmqpGridSearchCV",
        get_shape_calculator("SklearnGridSearchCV"),
        get_converter("SklearnGridSearchCV")._fct,
        parser=_parse_search,
        options=_OPTIONS,
    )


def _model(estimator: Any) -> Model:
    return estimator.model if isinstance(estimator, SavedModel) else model_of(estimator)


def _parse(scope: Any, estimator: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    """Declare the outputs that scikit-learn's estimator of the same kind has."""
    model = _model(estimator)
    operator = scope.declare_local_operator(get_model_alias(type(estimator)), estimator)
    operator.inputs, operator.is_nested = inputs, False
    name = "variable"
    if model.output in ("classes", "inliers"):
        operator.outputs.append(scope.declare_local_variable("label", Int64TensorType()))
        name = "probabilities" if model.output == "classes" else "scores"
    operator.outputs.append(scope.declare_local_variable(name, guess_tensor_type(inputs[0].type)))
    zipmap = scope.get_options(estimator, {"zipmap": True})["zipmap"]
    if model.sigmoids is None or not zipmap:
        return operator.outputs
    return _apply_zipmap(zipmap, scope, estimator, inputs[0].type, operator.outputs)


def _parse_search(scope: Any, search: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    scope.add_options(id(search.best_estimator_), scope.get_options(search))
    return _parse_sklearn(scope, search.best_estimator_, inputs, custom_parsers=custom_parsers)


def _stand_in(operator: Any) -> Any:
    # Estimators such as OneVsRestClassifier declare their parts without our parser.
    return stand_in(_model(operator.raw_operator), is_nested=getattr(operator, "is_nested", True))


def _standing_in(operator: Any, other: Any) -> Any:
    """The operator, with the same inputs and outputs, as that of a stand-in."""
    twin = copy.copy(operator)
    twin.__dict__.update(raw_operator=other, type=other.alias)
    return twin


def _shapes(operator: Any) -> None:
    other, rows = _stand_in(operator), operator.inputs[0].get_first_dimension()
    if other.alias != COLUMNS:
        get_shape_calculator(other.alias)(_standing_in(operator, other))
        if getattr(other, "decision_function_shape", "") == "ovo" and not len(other.probA_):
            operator.outputs[1].type.shape = [rows, len(other.intercept_)]
        return
    operator.outputs[-1].type.shape = [rows, len(other.columns)]
    if other.classes_ is not None:
        is_text = other.classes_.dtype.kind == "U"
        operator.outputs[0].type = (StringTensorType if is_text else Int64TensorType)([rows])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    other = _stand_in(operator)
    if other.alias == COLUMNS:
        _convert_columns(scope, operator, container, other)
        return
    converter = get_converter(other.alias)
    options = dict(container.get_options(operator.raw_operator))
    if other.alias == "SklearnSVC":
        if options.get("raw_scores"):
            other.probA_ = other.probB_ = np.zeros(0)
        # Otherwise two classes get each other's scores.
        options["raw_scores"] = not len(other.probA_)
    allowed = converter.get_allowed_options() or ()
    container.add_options(id(other), {name: options[name] for name in allowed if name in options})
    operator.stand_in = other  # Options go by identity, so it must outlive the conversion.
    converter._fct(scope, _standing_in(operator, other), container)


def _convert_columns(scope: Any, operator: Any, container: Any, other: Any) -> None:
    """Each function's values side by side; for a classifier, also the class of the highest."""
    columns = []
    for function in other.columns:
        part = scope.declare_local_operator(function.alias, function)
        part.inputs = operator.inputs
        part.outputs.append(
            scope.declare_local_variable("values", guess_tensor_type(operator.inputs[0].type))
        )
        columns.append(part.outputs[0].onnx_name)

    def node(kind: str, inputs: list[str], output: str, **attributes: Any) -> str:
        name = scope.get_unique_operator_name(kind)
        container.add_node(kind, inputs, [output], name=name, **attributes)
        return output

    values = node("Concat", columns, operator.outputs[-1].onnx_name, axis=1)
    if (classes := other.classes_) is not None:
        labels, best = map(scope.get_unique_variable_name, ("classes", "best"))
        if classes.dtype.kind == "U":
            container.add_initializer(
                labels, TensorProto.STRING, classes.shape, np.char.encode(classes, "utf-8")
            )
        else:
            container.add_initializer(labels, TensorProto.INT64, classes.shape, classes)
        node("ArgMax", [values], best, axis=1, keepdims=0)
        node("Gather", [labels, best], operator.outputs[0].onnx_name)
