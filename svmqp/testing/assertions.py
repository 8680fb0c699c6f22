"""The agreement assertion."""

from typing import Any

from svmqp.formulations.qp import QP
from svmqp.modelling.problem import Problem
from svmqp.research import Crosscheck, crosscheck


def assert_agreement(problem: Problem | QP, *args: Any, **settings: Any) -> Crosscheck:
    """Cross-check a problem, with the arguments of ``crosscheck``, and return the result.

    Raises:
        AssertionError: Some rows failed or differ. It names each, and says by how much.
    """
    __tracebackhide__ = True
    check = crosscheck(problem, *args, **settings)
    if not check.agree:
        culprits = dict.fromkeys(row.backend for row in check.rows if not row.agrees)
        raise AssertionError(f"no agreement from {', '.join(culprits)}\n\n{check}")
    return check
