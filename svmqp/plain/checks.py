"""Whether a QP is convex, feasible and bounded, decided from its data and not by a backend."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from svmqp.errors import InfeasibleError, InputError, UnboundedError
from svmqp.formulations.qp import QP
from svmqp.numerics.arrays import Floats, better_dense, dot
from svmqp.numerics.factors import negative_eigenvalue
from svmqp.plain.scaling import scaled_matrix
from svmqp.proof.diagnosis import CONTRADICTION, contradictory
from svmqp.proof.linear_programs import linear_program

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


def require_minimum(qp: QP) -> None:
    """Raise ``InfeasibleError`` or ``UnboundedError`` if a scaled QP is shown to be either."""
    rows = sp.csr_array(sp.vstack([qp.A, sp.identity(len(qp.q))]))
    lower, upper = np.concatenate([qp.l, qp.lb]), np.concatenate([qp.u, qp.ub])
    if len(qp.l) and contradictory(rows, lower, upper):
        raise InfeasibleError(CONTRADICTION)
    if _has_descending_ray(qp):
        raise UnboundedError(
            "the objective has no minimum: it falls for ever along a ray that the constraints allow"
        )


def _has_descending_ray(qp: QP) -> bool:
    """Find a direction without curvature or obstacle, and check it to rounding."""
    diagonal = qp.P.diagonal()
    # Only a variable without bound that P does not hold by itself can be part of one.
    movable = np.diff(qp.P.indptr) != 1
    least, most = -1.0 * (movable & np.isinf(qp.lb)), 1.0 * (movable & np.isinf(qp.ub))
    if not (steepest := np.abs(qp.q[least < most]).max(initial=0.0)):
        return False
    low, high = (np.where(np.isinf(side), side, 0.0) for side in (qp.l, qp.u))
    flat, zeros = sp.diags_array(1 / np.where(diagonal > 0, diagonal, 1.0)) @ qp.P, 0 * diagonal
    rows, sides = sp.vstack([qp.A, flat]), (np.append(low, zeros), np.append(high, zeros))
    result = linear_program(qp.q / steepest, rows, *sides, (least, most))
    if result.status != 0:
        return False
    ray = np.where(np.abs(result.x) > 1e-12, result.x, 0.0).clip(least, most)
    length, moved = np.abs(ray), qp.A @ ray
    return bool(
        dot(qp.q, ray) < -1e-9 * dot(np.abs(qp.q), length)
        and dot(ray, qp.P @ ray) <= 1e-15 * dot(length, abs(qp.P) @ length)
        and (np.abs(moved - moved.clip(low, high)) <= 1e-11 * (abs(qp.A) @ length)).all()
    )
