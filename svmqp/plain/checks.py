"""Whether a QP is convex, feasible and bounded, decided from its data and not by a backend."""

import math
import time

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from svmqp.errors import InfeasibleError, InputError, UnboundedError
from svmqp.formulations.qp import QP
from svmqp.numerics.arrays import Floats, better_dense
from svmqp.numerics.factors import negative_eigenvalue
from svmqp.plain.scaling import scaled_matrix
from svmqp.proof.diagnosis import CONTRADICTION
from svmqp.proof.farkas import LinearSystem

_ROUNDING_IN_P = 1e-10


def require_convex(qp: QP) -> None:
    """Raise ``InputError`` unless P is positive semidefinite, in whatever units."""
    diagonal, used = qp.P.diagonal(), np.diff(qp.P.indptr) > 0
    if (wrong := used & (diagonal <= 0)).any():
        at = int(wrong.argmax())
        cause = f"P[{at}, {at}] is {diagonal[at]:g}" + " in a nonzero row" * (not diagonal[at])
    elif qp.P.nnz == used.sum() or _is_semidefinite(qp, diagonal):
        return
    else:
        cause = "it has a negative eigenvalue"
    raise InputError(f"the QP is not convex: P must be positive semidefinite, but {cause}")


def _is_semidefinite(qp: QP, diagonal: Floats) -> bool:
    shrink = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
    unit = scaled_matrix(qp.P, shrink, shrink)
    if np.abs(unit.data).max() > 2:
        return False
    if better_dense(unit.shape, 4 * unit.nnz):
        return negative_eigenvalue(unit.toarray(order="C"), _ROUNDING_IN_P) is None
    shifted = unit + _ROUNDING_IN_P * np.linalg.norm(unit.data) * sp.identity(len(diagonal))
    try:  # With pivots on the diagonal, their signs are those of the eigenvalues.
        factor = splu(shifted.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError:
        return False
    return bool((factor.U.diagonal() > 0).all() and (factor.perm_r == factor.perm_c).all())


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
    """Raise ``InfeasibleError`` or ``UnboundedError`` if a witness is found within ``seconds``."""
    deadline = time.perf_counter() + seconds
    terms = abs(qp.A) @ _pulled_to(qp)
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
