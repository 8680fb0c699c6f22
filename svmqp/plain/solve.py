"""Lets the pickles of version 0.1.0 find their class."""

from svmqp.general.solution import QPSolution

__all__ = ["QPSolution"]
