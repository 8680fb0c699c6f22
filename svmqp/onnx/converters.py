"""svmqp's estimators in skl2onnx's registry. Its own converters do the work, on stand-ins."""

import copy
from typing import Any

import numpy as np
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx._parse import _apply_zipmap, _parse_sklearn
from skl2onnx.common._registration import get_converter, get_shape_calculator
from skl2onnx.common.data_types import Int64TensorType, guess_proto_type, guess_tensor_type
from sklearn.base import BaseEstimator

from svmqp import estimators
from svmqp.estimators.base import CertifiedEstimator
from svmqp.estimators.saving import model_of
from svmqp.onnx.functions import Graph, decision_values
from svmqp.onnx.stand_ins import Export, plan_export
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
    if model.output in ("classes", "inliers", "sphere"):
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


def _export(operator: Any) -> Export:
    # Estimators such as OneVsRestClassifier declare their parts without our parser.
    return plan_export(
        _model(operator.raw_operator), is_nested=getattr(operator, "is_nested", True)
    )


def _standing_in(operator: Any, stand_in: Any, inputs: list[Any]) -> Any:
    """The operator, with the same outputs, as that of a stand-in."""
    twin = copy.copy(operator)
    twin.__dict__.update(raw_operator=stand_in, type=stand_in.alias, inputs=inputs)
    return twin


def _shapes(operator: Any) -> None:
    functions, stand_in = _export(operator)
    rows = operator.inputs[0].get_first_dimension()
    if stand_in is None:
        columns = sum(np.size(each.function.intercept) for each in functions)
        operator.outputs[0].type.shape = [rows, columns]
        return
    get_shape_calculator(stand_in.alias)(_standing_in(operator, stand_in, operator.inputs))
    by_pairs = getattr(stand_in, "decision_function_shape", None) == "ovo"
    if by_pairs and not len(stand_in.probA_):
        operator.outputs[1].type.shape = [rows, len(stand_in.intercept_)]


def _convert(scope: Any, operator: Any, container: Any) -> None:
    (functions, stand_in), inputs = _export(operator), operator.inputs
    if functions:
        tensor = guess_tensor_type(inputs[0].type)
        graph = Graph(scope, container, guess_proto_type(tensor))
        values = decision_values(graph, functions, inputs[0].onnx_name)
        result = operator.outputs[0]
        if stand_in is not None:
            inputs = [result := scope.declare_local_variable("values", tensor)]
        name = scope.get_unique_operator_name("Identity")
        container.add_node("Identity", values, result.onnx_name, name=name)
    if stand_in is not None:
        _pass_options(container, operator, stand_in)
        get_converter(stand_in.alias)._fct(
            scope, _standing_in(operator, stand_in, inputs), container
        )


def _pass_options(container: Any, operator: Any, stand_in: Any) -> None:
    options = dict(container.get_options(operator.raw_operator))
    if stand_in.alias == "SklearnSVC":
        if options.get("raw_scores"):
            stand_in.probA_ = stand_in.probB_ = np.zeros(0)
        # Without this option, two classes get each other's scores.
        options["raw_scores"] = not len(stand_in.probA_)
    allowed = get_converter(stand_in.alias).get_allowed_options() or ()
    container.add_options(id(stand_in), {key: options[key] for key in allowed if key in options})
    operator.stand_in = stand_in  # Options go by identity, so it must outlive the conversion.
