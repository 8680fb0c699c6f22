"""Fitted functions in ONNX's standard operators, for what its SVM operators cannot express."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from svmqp.kernels.formulas import Argument, select_columns
from svmqp.kernels.measures import DISTANCES, INNER_PRODUCT
from svmqp.kernels.tracing import trace
from svmqp.modelling.fitted import FittedFunction, Predictor
from svmqp.numerics.arrays import Floats, dense
from svmqp.numerics.points import centred
from svmqp.storage.libsvm_layout import cannot_hold

FORMAT = "an ONNX export"

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "equal": "Equal",
    "where": "Where",
}


class Graph:
    """Adds nodes to skl2onnx's container. It has NumPy's elementwise functions, on names."""

    def __init__(self, scope: Any, container: Any, element_type: int) -> None:
        self.scope, self._container, self.element_type = scope, container, element_type

    def __getattr__(self, name: str) -> Callable[..., str]:
        return partial(self.node, _OPERATORS[name])

    def node(self, kind: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        """The name of a new node's last output."""
        names = [self.scope.get_unique_variable_name(kind) for _ in range(outputs)]
        name = self.scope.get_unique_operator_name(kind)
        self._container.add_node(kind, list(inputs), names, name=name, **attributes)
        return str(names[-1])

    def constant(self, value: Any, element_type: int | None = None) -> str:
        """The name of a new constant."""
        element_type = element_type or self.element_type
        array = np.asarray(value, helper.tensor_dtype_to_np_dtype(element_type))
        name: str = self.scope.get_unique_variable_name("constant")
        self._container.add_initializer(name, element_type, array.shape, array.ravel())
        return name


def decision_values(graph: Graph, predictors: Sequence[Predictor], X: str) -> str:
    """A column for each output of each predictor."""
    X = graph.node("Cast", X, to=graph.element_type)
    return graph.node("Concat", *(_decision_values(graph, each, X) for each in predictors), axis=1)


def _decision_values(graph: Graph, predictor: Predictor, X: str) -> str:
    function = predictor.function
    if function.centre is not None:
        X = graph.subtract(X, graph.constant(function.centre))
    terms, coefficients = X, np.atleast_2d(function.coefficients.T).T
    if function.points is not None and not len(coefficients):
        coefficients = np.zeros((function.width, coefficients.shape[1]))
    elif function.points is not None:
        terms = _kernel(graph, function, X, dense(centred(function.points, function.centre)))
    sums = graph.node("MatMul", terms, graph.constant(coefficients))
    values = graph.add(sums, graph.constant(function.intercept))
    if predictor.output != "sphere":
        return values
    return graph.subtract(graph.add(values, values), _kernel(graph, function, X, None))


def _kernel(graph: Graph, function: FittedFunction, X: str, points: Floats | None) -> str:
    """The kernel between each row and each point; without points, of each row with itself."""
    arguments, elementwise = function.kernel.formula()
    steps = trace(elementwise, len(arguments))
    known = (INNER_PRODUCT, *DISTANCES.values())
    if steps is None or any(argument.measure not in known for argument in arguments):
        raise cannot_hold(FORMAT, f"the kernel {function.kernel!r}")
    measures = [_measure(graph, argument, X, points, function.width) for argument in arguments]
    return str(steps.evaluate(graph, measures, map(graph.constant, steps.constants)))


def _measure(graph: Graph, argument: Argument, X: str, points: Floats | None, width: int) -> str:
    if argument.columns is not None:
        X = graph.node("Gather", X, graph.constant(argument.columns, TensorProto.INT64), axis=1)
        points = None if points is None else select_columns(points, argument.columns)
        width = len(argument.columns)
    weights = np.ones(width) if argument.weights is None else np.array(argument.weights)
    is_product = argument.measure == INNER_PRODUCT
    if points is None:
        return graph.node(
            "MatMul", graph.multiply(X, X), graph.constant(weights[:, None] * is_product)
        )
    if is_product:
        return graph.node("MatMul", X, graph.constant((points * weights).T))
    # A loop over the points needs no array of rows × points × features.
    body = _distances_to_one_point(graph, argument, weights)
    by_point = graph.node(
        "Scan", X, graph.constant(points), outputs=2, body=body, num_scan_inputs=1
    )
    return graph.node("Transpose", by_point, perm=[1, 0])


def _distances_to_one_point(graph: Graph, argument: Argument, weights: Floats) -> Any:
    """The body of a ``Scan``, which hands the rows on and gives their distances to a point."""
    nodes, constants, new_name = [], [], graph.scope.get_unique_variable_name

    def node(kind: str, *inputs: str) -> str:
        nodes.append(helper.make_node(kind, inputs, [name := new_name(kind)]))
        return str(name)

    def constant(value: Any) -> str:
        array = np.asarray(value, helper.tensor_dtype_to_np_dtype(graph.element_type))
        constants.append(numpy_helper.from_array(array, name := new_name("constant")))
        return str(name)

    def described(*shapes: tuple[str, int]) -> list[Any]:
        describe = helper.make_tensor_value_info
        return [describe(name, graph.element_type, [None] * rank) for name, rank in shapes]

    rows, point = new_name("rows"), new_name("point")
    difference = node("Sub", rows, point)
    if argument.measure == DISTANCES["cityblock"]:
        terms = node("Abs", difference)
    else:
        terms = node("Mul", difference, difference)
    if argument.measure == DISTANCES["chi2"]:
        total = node("Max", node("Add", rows, point), constant(np.finfo(np.float32).tiny))
        terms = node("Div", terms, total)
    outputs = described((node("Identity", rows), 2), (node("MatMul", terms, constant(weights)), 1))
    inputs = described((rows, 2), (point, 1))
    return helper.make_graph(nodes, new_name("distances"), inputs, outputs, constants)
