"""Make multipliers feasible for the dual, so that they give a valid bound."""

import math
import time

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import (
    Floats,
    Indices,
    Mask,
    Matrix,
    column_squares,
    scale_columns,
    scale_rows,
    take_rows,
    times,
    weighted_gram,
)
from svmqp.numerics.factors import cholesky_solver
from svmqp.proof.linear_programs import linear_program
from svmqp.rows.form import RowForm
from svmqp.rows.separable import Separable

# Each is a share of an equality's terms.
_BALANCED = 1e-14  # What a repair aims for.
FEASIBLE = 1e-11  # What a bound accepts, and charges for.

_ON_BOUND = 1e-14  # A multiplier this near a bound, for its size, is put there.
_LEAST_TERM = 1e-3  # In typical multipliers, so that rounding has a scale when all are tiny.
_LARGEST_FACTORED = 1500  # More equalities than this are projected on by conjugate gradients.
_MOST_CG_STEPS = 200
_COSTLY_SHRINKAGE = 1e4  # Scaling that costs this many times the imbalance waits for a projection.
_TIGHT = 10.0  # That projection keeps equalities with less room, in multiples of the imbalance.


def imbalance(form: RowForm, alpha: Floats) -> Floats:
    """``g − Bᵀα``, which is zero for feasible multipliers."""
    return form.cost[form.penalised :] - times(form.equality_columns.T, alpha)


def is_feasible(
    form: RowForm,
    alpha: Floats,
    size: float,
    excess: Floats | None = None,
    others: Floats | float = 0.0,
) -> bool:
    """Whether multipliers are within their bounds, and their imbalance ``excess`` is rounding.

    ``others`` are the ``balance_terms`` of rows whose part has been taken out of the cost.
    """
    if (alpha < form.lower).any() or (alpha > form.upper).any():
        return False
    excess = np.abs(imbalance(form, alpha) if excess is None else excess)
    if not form.equalities:
        return True
    return bool((excess <= FEASIBLE * (balance_terms(form, alpha, size) + others)).all())


def make_feasible(
    form: RowForm,
    alpha: Floats,
    size: float,
    seconds: float = math.inf,
    *,
    keep_bounds: bool = False,
) -> tuple[Floats, bool]:
    """Nearby multipliers within their bounds, and whether they satisfy ``Bᵀα = g`` to rounding.

    Multipliers that sit on a bound stay there if the others can make up the difference. Under an
    L1 norm it is far quicker to scale them all down, which ``keep_bounds`` makes the last resort.
    ``size`` is a typical multiplier. Only the repairs that take long stop after ``seconds``.
    """
    deadline, noise = time.perf_counter() + seconds, _ON_BOUND * np.maximum(np.abs(alpha), size)
    alpha = np.where(alpha <= form.lower + noise, form.lower, alpha)
    np.copyto(alpha, form.upper, where=alpha >= form.upper - noise)
    if not form.equalities:
        return alpha, True
    terms = balance_terms(form, alpha, size)
    if (np.abs(imbalance(form, alpha)) <= _BALANCED * terms).all():
        return alpha, True
    if form.groups.are_disjoint:
        alpha = _balance_groups(form, alpha, _BALANCED * terms)
        return alpha, is_feasible(form, alpha, size)
    repairs = (_projected, _absorbed) if keep_bounds else (_absorbed, _projected)
    for repair in repairs:
        repaired = repair(form, alpha, size, deadline)
        if repaired is not None and is_feasible(form, repaired, size):
            return repaired, True
    return alpha, False


def _projected(form: RowForm, alpha: Floats, size: float, deadline: float) -> Floats | None:
    # Each projection can push some multipliers onto a bound, and the next does without those.
    for repair in (*[_project] * 4, _move_least, *[_project] * 3):
        step = repair(form, alpha, size, deadline - time.perf_counter())
        alpha = (alpha + step).clip(form.lower, form.upper)
        if is_feasible(form, alpha, size):
            return alpha
        if time.perf_counter() > deadline:
            break
    return None


def balance_terms(form: RowForm, alpha: Floats, size: float) -> Floats:
    """How large the terms are that cancel in each equality, which sets its rounding error."""
    terms = times(form.equality_sizes, np.abs(alpha) + _LEAST_TERM * size)
    return terms + np.abs(form.cost[form.penalised :])


def _absorbed(form: RowForm, alpha: Floats, size: float, deadline: float) -> Floats | None:
    """Let the rows of an L1 norm balance their own equalities, as far as their bounds reach.

    Where they do not, all multipliers are scaled down, which needs no linear program.
    """
    if (separable := form.separable) is None:
        return None
    seconds = deadline - time.perf_counter()
    is_equality = (form.penalty == 0) & (separable.ridge == 0)
    is_bare = is_equality & ~separable.kinked
    if np.count_nonzero(is_bare) == form.equalities:
        return None
    if is_bare.any():
        alpha, _ = make_feasible(with_equalities(form, is_bare, form.cost), alpha, size, seconds)
    terms = np.append(np.ones(form.penalised), balance_terms(form, alpha, size))
    gradient = separable.gradient(form, alpha)
    factor, overshoot = _shrinkage(form, separable, gradient, is_equality & ~is_bare, terms)
    if 1 - factor > _COSTLY_SHRINKAGE * overshoot:
        depth = np.minimum(gradient - separable.low, separable.high - gradient)
        is_tight = is_equality & (depth <= _TIGHT * overshoot * terms)
        part = with_equalities(
            form, is_tight, form.cost - gradient.clip(separable.low, separable.high)
        )
        part.lower[separable.rows] = part.upper[separable.rows] = 0.0
        for _ in range(2):
            alpha = alpha.clip(part.lower, part.upper)
            alpha += _project(part, alpha, size, seconds)
        gradient = separable.gradient(form, alpha := alpha.clip(form.lower, form.upper))
        factor, _ = _shrinkage(form, separable, gradient, is_equality & ~is_bare, terms)
    if not factor > 0:
        return None
    return separable.completed(form, factor * alpha, form.cost + factor * (gradient - form.cost))


def with_equalities(form: RowForm, columns: Mask, cost: Floats) -> RowForm:
    """A problem whose dual has only some of the equalities, with new sides."""
    design, ones = form.design.take_columns(columns), np.ones(form.size)
    bounds = form.lower.copy(), form.upper.copy()
    return RowForm(ones, *bounds, form.curvature, design, np.zeros(design.width), cost[columns])


def _shrinkage(
    form: RowForm, separable: Separable, gradient: Floats, among: Mask, terms: Floats
) -> tuple[float, float]:
    """The factor that brings every gradient within its kink, and the worst share that is not."""
    excess = separable.excess(gradient)
    over = (among & (np.abs(excess) > _BALANCED * terms)).nonzero()[0]
    with np.errstate(divide="ignore"):
        shares = np.abs(excess[over] / (gradient - form.cost)[over])
    return 1 - shares.max(initial=0.0), np.abs(excess[over] / terms[over]).max(initial=0.0)


def _balance_groups(form: RowForm, alpha: Floats, tolerance: Floats) -> Floats:
    """Fix disjoint equalities: by free multipliers, else towards zero, else by filling a few."""
    groups, count = form.groups, form.equalities
    leverage = np.abs(groups.coefficient)
    for stage in ("free", "towards zero", "any", "any"):
        excess = imbalance(form, alpha)
        needed = np.where(np.abs(excess) > tolerance, np.abs(excess), 0.0)
        if not needed.any():
            break
        sign, wanted = np.sign(groups.coefficient * excess[groups.label]), needed[groups.label]
        room = np.where(sign > 0, form.upper - alpha, alpha - form.lower)
        if stage == "free":
            room = np.minimum(alpha - form.lower, form.upper - alpha)
        elif stage == "towards zero":
            room = np.minimum(room, np.maximum(-sign * alpha, 0.0))
        # From here on, as shares of what each group needs.
        shares, movable = np.zeros(form.size), (wanted > 0) & (leverage > 0)
        np.divide(wanted, leverage, out=wanted, where=movable)
        np.divide(np.minimum(room, wanted), wanted, out=shares, where=movable)
        if stage == "any":
            shares = _fewest_rows(shares, groups.label)
        else:
            available = groups.sums(shares, count)
            is_used = (available >= 1) | (stage != "free")
            shares *= (is_used / np.maximum(available, 1.0))[groups.label]
        alpha = (alpha + sign * shares * wanted).clip(form.lower, form.upper)
    return alpha


def _fewest_rows(shares: Floats, label: Indices) -> Floats:
    """Take whole shares until each group has 1, in scattered order: data often comes sorted."""
    order = np.random.default_rng(0).permutation(shares.nonzero()[0])
    order = order[label[order].argsort(kind="stable")]
    before = shares[order].cumsum() - shares[order]
    before -= before[label[order].searchsorted(label[order])]
    shares[order] = np.minimum(shares[order], np.maximum(1 - before, 0.0))
    return shares


def _project(form: RowForm, alpha: Floats, size: float, seconds: float) -> Floats:
    """The least-squares repair, moving each multiplier in proportion to the room that it has."""
    room = np.minimum(np.minimum(alpha - form.lower, form.upper - alpha), np.abs(alpha) + size)
    rows, step = (room > _ON_BOUND * room.max()).nonzero()[0], np.zeros(form.size)
    if len(rows):
        columns, weights = take_rows(form.equality_columns, rows), room[rows] / room.max()
        excess = imbalance(form, alpha)
        if form.equalities <= _LARGEST_FACTORED:
            solve = cholesky_solver(weighted_gram(columns, weights), np.zeros(form.equalities))
            step[rows] = weights * times(columns, solve(excess))
        else:
            step[rows] = weights * times(columns, _iterated(columns, weights, excess))
    return step


def _iterated(columns: Matrix, weights: Floats, excess: Floats) -> Floats:
    """Solve ``Bᵀ diag(weights) B v = excess`` roughly, in a bounded number of products."""
    from scipy.sparse.linalg import aslinearoperator, cg

    weighted = scale_rows(columns, np.sqrt(weights))
    diagonal, half = column_squares(weighted), aslinearoperator(weighted)
    jacobi = sp.diags_array(np.divide(1.0, diagonal, 0 * diagonal, where=diagonal > 0))
    solution = cg(half.T @ half, excess, rtol=FEASIBLE, maxiter=_MOST_CG_STEPS, M=jacobi)[0]
    return np.asarray(np.nan_to_num(solution, posinf=0.0, neginf=0.0))


def _move_least(form: RowForm, alpha: Floats, size: float, seconds: float) -> Floats:
    """The repair of least total movement, by linear programming; zeros if there is none."""
    lengths = np.sqrt(column_squares(form.equality_columns))
    scale = 1 / np.where(lengths > 0, lengths, 1.0)
    excess = imbalance(form, alpha) * scale
    unit = np.abs(excess).max()
    room = np.concatenate([form.upper - alpha, alpha - form.lower]) / unit
    moves = room.nonzero()[0]
    rows, signs = moves % form.size, np.where(moves < form.size, 1.0, -1.0)
    columns = scale_rows(scale_columns(sp.csr_array(form.equality_columns), scale)[rows], signs)
    sides, bounds = excess / unit, (0.0, room[moves])
    result = linear_program(np.ones(len(moves)), columns.T, sides, sides, bounds, seconds)
    if result.status != 0:
        return np.zeros(form.size)
    return np.asarray(np.bincount(rows, unit * signs * result.x, form.size), np.float64)
