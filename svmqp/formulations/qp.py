"""The neutral sparse QP format."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError
from svmqp.files.atomic import FilePath
from svmqp.numerics.arrays import Floats, compressed_columns
from svmqp.numerics.validation import as_finite, as_floats, as_number, one_per_row

NO_FORMULATION = "plain"
"""The ``formulation`` of a general QP, which did not come from a model. Files store it."""

_INFINITE_BOUND = 1e20 * (1 - 1e-6)
"""1e20, also after it has been through arithmetic or float32."""


@dataclass(frozen=True, init=False, eq=False, repr=False)
class QP:
    """Minimise ``½ xᵀPx + qᵀx + offset`` subject to ``l ≤ Ax ≤ u`` and ``lb ≤ x ≤ ub``.

    ``P`` (full and symmetric) and ``A`` are canonical float64 CSC matrices. A missing bound is
    infinite, and so is one of 1e20 or more. Multipliers ``y`` of the rows and ``z`` of the bounds
    satisfy ``Px + q + Aᵀy + z = 0``, so they are positive at an upper bound.

    Attributes:
        variable_blocks: The slice of ``x`` that each named block takes.
        row_blocks: The slice of the rows that each named block takes.
        formulation: ``"dual"``, ``"primal"`` or ``"slack"``, or ``"plain"`` if not from a model.

    >>> QP(P=[[2.0]], q=[-2.0], ub=[0.5])
    <plain QP: 1 variables, 0 rows, 1 + 0 nonzeros in P and A>
    """

    P: Any
    q: Floats
    A: Any
    l: Floats
    u: Floats
    lb: Floats
    ub: Floats
    offset: float
    variable_blocks: Mapping[str, slice]
    row_blocks: Mapping[str, slice]
    formulation: str

    def __init__(
        self,
        P: Any,
        q: Any,
        A: Any = None,
        l: Any = None,
        u: Any = None,
        lb: Any = None,
        ub: Any = None,
        offset: float = 0.0,
        variable_blocks: Mapping[str, slice] | None = None,
        row_blocks: Mapping[str, slice] | None = None,
        formulation: str = NO_FORMULATION,
    ) -> None:
        q = as_finite(q, "q")
        q = one_per_row(q, "q", q.size)
        if not (size := len(q)):
            raise InputError("q is empty, so the QP has no variables")
        P, A = _as_columns(P, "P", size, size), _as_columns(A, "A", None, size)
        if (P != P.T).nnz:
            if abs(P - P.T).max() > 1e-10 * abs(P).max():
                raise InputError("P is not symmetric; give the whole matrix, not one triangle")
            P = compressed_columns(0.5 * (P + P.T))
        height = A.shape[0]
        self.__dict__.update(
            P=P,
            q=q,
            A=A,
            l=_as_bound(l, "l", height, -np.inf),
            u=_as_bound(u, "u", height, np.inf),
            lb=_as_bound(lb, "lb", size, -np.inf),
            ub=_as_bound(ub, "ub", size, np.inf),
            offset=as_number(offset, "offset"),
            variable_blocks=_as_blocks(variable_blocks, "variable_blocks", size, "x"),
            row_blocks=_as_blocks(row_blocks, "row_blocks", height, "rows"),
            formulation=formulation,
        )

    @classmethod
    def _trusted(cls, **fields: Any) -> Self:
        """A QP from fields that are already in canonical form."""
        qp = object.__new__(cls)
        qp.__dict__.update(fields)
        return qp

    def objective(self, x: Any) -> float:
        """The objective at ``x``."""
        x = one_per_row(as_floats(x, "x"), "x", len(self.q))
        return float(x @ (0.5 * (self.P @ x) + self.q) + self.offset)

    def save(self, file: FilePath) -> None:
        """Write a ``.mps``, ``.qps``, ``.mat`` or ``.npz`` file, whole or not at all."""
        from svmqp.files.qp_formats import write_qp

        write_qp(file, vars(self))

    @staticmethod
    def load(file: FilePath) -> "QP":
        """Read a ``.mps``, ``.qps``, ``.mat`` or ``.npz`` file. No code in it is ever run."""
        from svmqp.files.qp_formats import read_qp

        return read_qp(file, QP)

    def __repr__(self) -> str:
        return (
            f"<{self.formulation} QP: {len(self.q):,} variables, {len(self.l):,} rows, "
            f"{self.P.nnz:,} + {self.A.nnz:,} nonzeros in P and A>"
        )


def _as_columns(value: Any, name: str, height: int | None, width: int) -> Any:
    if value is None:
        return sp.csc_matrix((height or 0, width))
    matrix = value if sp.issparse(value) else as_finite(value, name)
    if matrix.ndim != 2 or matrix.shape[1] != width or height not in (None, matrix.shape[0]):
        raise InputError(f"{name} has shape {matrix.shape}, but q gives {width} variables")
    if matrix.dtype.kind == "c":
        raise InputError(f"{name} must hold real numbers only")
    matrix = compressed_columns(matrix)
    if not np.isfinite(matrix.data).all():
        raise InputError(f"{name} contains NaN or infinity")
    matrix.data = matrix.data.view(np.float64)  # cvxopt refuses a spelled-out byte order.
    return matrix


def _as_bound(value: Any, name: str, length: int, missing: float) -> Floats:
    bound: Floats = as_floats(missing if value is None else value, name)
    bound = np.full(length, bound) if bound.ndim == 0 else one_per_row(bound, name, length)
    if np.isnan(bound).any() or (bound == -missing).any():
        raise InputError(f"{name} contains NaN or {-missing}")
    bound[bound * np.sign(missing) >= _INFINITE_BOUND] = missing
    return bound


def _as_blocks(
    blocks: Mapping[str, slice] | None, name: str, length: int, default: str
) -> dict[str, slice]:
    if not blocks:
        return {default: slice(0, length)} if length else {}
    spans = {}
    for key, at in blocks.items():
        if not (isinstance(key, str) and isinstance(at, slice) and at.step in (None, 1)):
            raise InputError(f"{name} must map names to slices without a step")
        span = range(length)[at]
        spans[key] = slice(span.start, span.start + len(span))
    return spans
