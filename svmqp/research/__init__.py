"""Check solvers against one another, and compare their speed."""

from svmqp.research.comparing import compare
from svmqp.research.comparison import Comparison
from svmqp.research.cores import SharedCoresWarning
from svmqp.research.crosschecking import Crosscheck, crosscheck
from svmqp.research.rows import Row

__all__ = ["Comparison", "Crosscheck", "Row", "SharedCoresWarning", "compare", "crosscheck"]
