"""Check solvers against one another, and compare their speed."""

from svmqp.research.crosschecking import Crosscheck, crosscheck
from svmqp.research.rows import Row

__all__ = ["Crosscheck", "Row", "crosscheck"]
