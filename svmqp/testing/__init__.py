"""Tools for testing solvers and models. Only the strategies need Hypothesis."""

from svmqp.testing.assertions import assert_agreement
from svmqp.testing.conformance import check_backend
from svmqp.testing.generation import FAMILIES, Case
from svmqp.testing.planting import Planted, planted_problem
from svmqp.testing.samples import DIFFICULTIES, KERNELS
from svmqp.testing.strategies import cases, planted_problems, problems

__all__ = [
    "DIFFICULTIES",
    "FAMILIES",
    "KERNELS",
    "Case",
    "Planted",
    "assert_agreement",
    "cases",
    "check_backend",
    "planted_problem",
    "planted_problems",
    "problems",
]
