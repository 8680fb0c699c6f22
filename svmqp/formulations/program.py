"""What a backend receives: a QP whose structure can be used, and whose matrices are lazy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.formulations.qp import QP
from svmqp.numerics.arrays import Floats
from svmqp.rows.form import Point, RowForm
from svmqp.rows.saddle import SaddleSolver, sparse_saddle_solver

Blocks = Mapping[str, slice]

LEAST_OBJECTIVE = 1e-4
"""In a scaled QP, a solver's gap is relative to this if the objective is smaller."""


class Iterate(NamedTuple):
    """Variables ``x`` with multipliers ``y`` (rows) and ``z`` (bounds): Px + q + Aᵀy + z = 0."""

    x: Floats
    y: Floats
    z: Floats


class Program(ABC):
    """A convex QP: ``qp`` has its sparse matrices, and the products and ``factor`` avoid them.

    The vectors are named as in ``QP``. Nothing here may be modified.
    """

    name: str
    q: Floats
    l: Floats
    u: Floats
    lb: Floats
    ub: Floats
    offset: float
    is_scaled: bool = True
    """False for a user's QP as it was given, whose numbers need not be near 1."""

    @property
    @abstractmethod
    def qp(self) -> QP:
        """The neutral sparse form."""

    @abstractmethod
    def hessian_times(self, x: Floats) -> Floats:
        """``P @ x``."""

    @abstractmethod
    def rows_times(self, x: Floats) -> Floats:
        """``A @ x``."""

    @abstractmethod
    def rows_transposed_times(self, y: Floats) -> Floats:
        """``A.T @ y``."""

    @abstractmethod
    def factor(self, diagonal: Floats, theta: Floats) -> SaddleSolver:
        """A solver for ``[[P + diag(diagonal), Aᵀ], [A, −diag(theta)]]``.

        It takes and returns the two halves of a vector. ``diagonal`` is zero for unbounded
        variables, and ``theta`` for equality rows. Raises ``ArithmeticError`` on failure.
        """


class GeneralProgram(Program):
    """A QP with no structure beyond its sparsity."""

    def __init__(self, qp: QP, is_scaled: bool = True) -> None:
        self._qp, self.name, self.offset, self.is_scaled = qp, qp.formulation, qp.offset, is_scaled
        self.q, self.l, self.u, self.lb, self.ub = qp.q, qp.l, qp.u, qp.lb, qp.ub

    @property
    def qp(self) -> QP:
        return self._qp

    def hessian_times(self, x: Floats) -> Floats:
        return np.asarray(self._qp.P @ x)

    def rows_times(self, x: Floats) -> Floats:
        return np.asarray(self._qp.A @ x)

    def rows_transposed_times(self, y: Floats) -> Floats:
        return np.asarray(self._qp.A.T @ y)

    def factor(self, diagonal: Floats, theta: Floats) -> SaddleSolver:
        return sparse_saddle_solver(self._qp.P + sp.diags_array(diagonal), self._qp.A.T, theta)


class Formulation(Program):
    """A QP that was derived from the row form ``form``."""

    form: RowForm

    @cached_property
    def qp(self) -> QP:
        form = self.form
        return self.named_qp({"x": slice(0, len(form.penalty))}, {"rows": slice(0, form.size)})

    def named_qp(self, unknowns: Blocks, rows: Blocks) -> QP:
        """The sparse form, with its blocks named after the model's unknowns and rows."""
        P, A = self._matrices()
        variable_blocks, row_blocks = self._blocks(unknowns, rows)
        return QP._trusted(
            P=P,
            A=A,
            **{name: getattr(self, name) for name in ("q", "l", "u", "lb", "ub", "offset")},
            variable_blocks={
                name: at for name, at in variable_blocks.items() if at.stop > at.start
            },
            row_blocks={name: at for name, at in row_blocks.items() if at.stop > at.start},
            formulation=self.name,
        )

    @abstractmethod
    def recover(self, iterate: Iterate) -> Point:
        """The row form's point for a point of this QP."""

    @abstractmethod
    def embed(self, point: Point) -> Iterate:
        """This QP's point for a point of the row form."""

    @abstractmethod
    def _matrices(self) -> tuple[Any, Any]: ...

    @abstractmethod
    def _blocks(self, unknowns: Blocks, rows: Blocks) -> tuple[Blocks, Blocks]: ...
