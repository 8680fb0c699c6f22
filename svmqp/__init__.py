"""State any support vector machine once; solve it on any QP solver, with a proof."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from svmqp.batch.path import path
from svmqp.errors import (
    AccuracyWarning,
    BackendError,
    InfeasibleError,
    InputError,
    SvmqpError,
    TooLargeError,
    UnboundedError,
)
from svmqp.formulations.qp import QP
from svmqp.general.solve import solve_qp
from svmqp.kernels.definitions import (
    RBF,
    ChiSquared,
    Kernel,
    Laplacian,
    Linear,
    Matern,
    Polynomial,
    Precomputed,
)
from svmqp.kernels.profiles import DistanceKernel, InnerProductKernel
from svmqp.modelling.expressions import Constraint, Expression
from svmqp.modelling.families import (
    classification,
    nu_classification,
    nu_regression,
    one_class,
    quantile_regression,
    ranking,
    regression,
    svdd,
)
from svmqp.modelling.problem import Problem
from svmqp.modelling.terms import (
    absolute,
    hinge,
    huber,
    pinball,
    quad_form,
    row_max,
    squared,
    squared_hinge,
    squared_norm,
)
from svmqp.modelling.unknowns import Function, Variable
from svmqp.proof.certificate import Certificate
from svmqp.solving.registry import available_backends
from svmqp.solving.solution import Solution, Status, load
from svmqp.solving.solve import solve

if TYPE_CHECKING:
    from svmqp.research import compare, crosscheck

__all__ = [
    "QP",
    "RBF",
    "AccuracyWarning",
    "BackendError",
    "Certificate",
    "ChiSquared",
    "Constraint",
    "DistanceKernel",
    "Expression",
    "Function",
    "InfeasibleError",
    "InnerProductKernel",
    "InputError",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Polynomial",
    "Precomputed",
    "Problem",
    "Solution",
    "Status",
    "SvmqpError",
    "TooLargeError",
    "UnboundedError",
    "Variable",
    "absolute",
    "available_backends",
    "classification",
    "compare",
    "crosscheck",
    "hinge",
    "huber",
    "load",
    "nu_classification",
    "nu_regression",
    "one_class",
    "path",
    "pinball",
    "quad_form",
    "quantile_regression",
    "ranking",
    "regression",
    "row_max",
    "solve",
    "solve_qp",
    "squared",
    "squared_hinge",
    "squared_norm",
    "svdd",
]


def __getattr__(name: str) -> Any:
    # These load large libraries, so they wait until they are used.
    if name in ("estimators", "onnx", "plot", "testing"):
        return import_module(f"svmqp.{name}")
    if name in ("compare", "crosscheck"):
        return globals().setdefault(name, getattr(import_module("svmqp.research"), name))
    raise AttributeError(f"module 'svmqp' has no attribute {name!r}")
