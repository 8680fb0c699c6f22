"""Whether a QP is convex, feasible and bounded, decided from its data and not by a backend."""

import math
import time
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InfeasibleError, InputError, UnboundedError
from svmqp.formulations.qp import QP
from svmqp.numerics.arrays import Floats, Indices, Matrix, compressed_columns
from svmqp.numerics.factors import rounding_ridge
from svmqp.numerics.waiting import wait_for
from svmqp.proof.diagnosis import CONTRADICTION
from svmqp.proof.farkas import LinearSystem

_NOT_CONVEX = "the QP is not convex: P must be positive semidefinite"
_CHECKED_AT_ONCE = 10_000
"""A P with no more entries is factored in milliseconds, whatever time is left."""


def require_convex(qp: QP, seconds: float = math.inf) -> QP:
    """The QP, with a ridge on P if rounding has made that indefinite; else ``InputError``.

    Raises ``TimeoutError`` if it takes more than ``seconds`` to tell.
    """
    diagonal = qp.P.diagonal()
    if (2 * diagonal >= abs(qp.P) @ np.ones(len(diagonal))).all():  # Diagonally dominant.
        return qp
    if diagonal[at := diagonal.argmin()] < 0:
        raise InputError(f"{_NOT_CONVEX}, but P[{at}, {at}] is {diagonal[at]:g}")
    used = np.diff(qp.P.indptr).nonzero()[0]
    find = partial(rounding_ridge, _principal_part(qp.P, used))
    if (ridge := find() if qp.P.nnz <= _CHECKED_AT_ONCE else wait_for(find, seconds)) is None:
        raise InputError(f"{_NOT_CONVEX}, but it has a negative eigenvalue")
    if not ridge.any():
        return qp
    P = compressed_columns(qp.P + sp.csc_array((ridge, (used, used)), qp.P.shape))
    return QP._trusted(**vars(qp) | {"P": P})


def _principal_part(P: Any, used: Indices) -> Matrix:
    """A symmetric CSC matrix without its empty rows and columns."""
    starts = np.append(P.indptr[used], P.nnz)
    columns = P.indices if len(used) == P.shape[0] else used.searchsorted(P.indices)
    return sp.csr_array((P.data, columns, starts), (len(used), len(used)))


def require_ordered_sides(qp: QP) -> None:
    """Raise ``InfeasibleError`` for a lower side above its upper one, which solvers refuse."""
    for low, high in (("l", "u"), ("lb", "ub")):
        lower, upper = getattr(qp, low), getattr(qp, high)
        if (crossed := lower > upper).any():
            at = crossed.argmax()
            raise InfeasibleError(
                f"{CONTRADICTION}: {low}[{at}] = {lower[at]:g} > {high}[{at}] = {upper[at]:g}"
            )


def require_minimum(qp: QP, seconds: float = math.inf) -> None:
    """Raise ``InfeasibleError`` or ``UnboundedError`` if a witness is found within ``seconds``.

    The QP is scaled, by powers of two, so that its variables are expected to be near 1.
    """
    deadline = time.perf_counter() + seconds
    terms = abs(qp.A) @ np.maximum(_pulled_to(qp), 1.0)
    constraints = LinearSystem(sp.csr_array(qp.A), qp.l, qp.u, qp.lb, qp.ub, terms)
    if constraints.contradicts_itself(seconds):
        raise InfeasibleError(CONTRADICTION)
    if _stationarity(qp).contradicts_itself(deadline - time.perf_counter()):
        raise UnboundedError(
            "the objective has no minimum: it falls for ever along a ray that the constraints allow"
        )


def _pulled_to(qp: QP) -> Floats:
    """How far from zero the objective would take each variable alone; 0 if without end."""
    with np.errstate(divide="ignore", invalid="ignore"):
        alone = (-qp.q / qp.P.diagonal()).clip(qp.lb, qp.ub)
    return np.asarray(np.abs(np.where(np.isfinite(alone), alone, 0.0)))


def _stationarity(qp: QP) -> LinearSystem:
    """``Px + q + Aᵀy + z = 0`` in x and y, where no multiplier pushes on an infinite side."""
    unlimited = np.full(len(qp.q), np.inf)
    return LinearSystem(
        sp.csr_array(sp.hstack([qp.P, qp.A.T])),
        np.where(np.isinf(qp.ub), -qp.q, -np.inf),
        np.where(np.isinf(qp.lb), -qp.q, np.inf),
        np.append(-unlimited, np.where(np.isinf(qp.l), 0.0, -np.inf)),
        np.append(unlimited, np.where(np.isinf(qp.u), 0.0, np.inf)),
    )
