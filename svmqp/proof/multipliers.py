"""Make multipliers feasible for the dual, so that they give a valid bound."""

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.arrays import (
    Floats,
    Matrix,
    column_squares,
    dot,
    scale_columns,
    take_rows,
    times,
)
from svmqp.proof.linear_programs import linear_program
from svmqp.rows.design import Design
from svmqp.rows.form import Groups, RowForm
from svmqp.rows.saddle import SaddleSystem

_ROUNDING = 1e-12


def imbalance(form: RowForm, alpha: Floats) -> Floats:
    """``g − Bᵀα``, which is zero for feasible multipliers."""
    return form.cost[form.penalised :] - times(form.free_columns.T, alpha)


def make_feasible(form: RowForm, alpha: Floats, size: float) -> tuple[Floats, bool]:
    """Nearby multipliers within their bounds, and whether they satisfy ``Bᵀα = g`` to rounding.

    Multipliers that sit on a bound stay there if the others can make up the difference.
    ``size`` is a typical multiplier, by which rounding is judged when they are all tiny.
    """
    noise = 1e-14 * np.maximum(np.abs(alpha), size)
    alpha = np.where(alpha <= form.lower + noise, form.lower, alpha)
    np.copyto(alpha, form.upper, where=alpha >= form.upper - noise)
    if not form.free:
        return alpha, True
    magnitudes = np.abs(alpha)
    terms = times(abs(form.free_columns).T, magnitudes + 1e-3 * size)
    tolerance = _ROUNDING * (terms + np.abs(form.cost[form.penalised :]))

    def balanced() -> bool:
        return bool((np.abs(imbalance(form, alpha)) <= tolerance).all())

    if balanced():
        return alpha, True
    if form.groups is not None:
        for group, excess in enumerate(imbalance(form, alpha)):
            _balance_group(form, form.groups, group, alpha, excess, tolerance[group])
        return alpha, balanced()
    for repair in (*[_project] * 4, _move_least, *[_project] * 3):
        alpha = (alpha + repair(form, alpha, size)).clip(form.lower, form.upper)
        if balanced():
            return alpha, True
    return alpha, False


def _balance_group(
    form: RowForm, groups: Groups, group: int, alpha: Floats, excess: float, tolerance: float
) -> None:
    """Fix one equality in place: by free multipliers, else towards zero, else by filling a few."""
    rows = ((groups.label == group) & (groups.coefficient != 0)).nonzero()[0]
    if not len(rows):
        return
    coefficient, low, high, moved = (
        v[rows] for v in (groups.coefficient, form.lower, form.upper, alpha)
    )
    rising, leverage = coefficient * excess > 0, np.abs(coefficient)
    needed, far_end = abs(excess), np.where(rising, high, low)
    for stage in ("free", "towards zero", "any"):
        if needed <= tolerance:
            break
        room = np.abs(far_end - moved)
        if stage == "free":
            room = np.minimum(moved - low, high - moved)
            if dot(np.minimum(room, needed / leverage), leverage) < needed:
                continue
        elif stage == "towards zero":
            room = np.minimum(room, np.where(rising, -moved, moved).clip(0.0))
        capacity = np.minimum(room, needed / leverage) * leverage
        if stage == "any":  # In scattered order, since data often comes sorted.
            order = np.random.default_rng(0).permutation(len(rows))
            before = np.cumsum(capacity[order]) - capacity[order]
            capacity[order] = np.minimum(capacity[order], (needed - before).clip(0.0))
        elif (available := capacity.sum()) > needed:
            capacity *= needed / available
        moved = (moved + np.where(rising, capacity, -capacity) / leverage).clip(low, high)
        needed -= capacity.sum()
    alpha[rows] = moved


def _project(form: RowForm, alpha: Floats, size: float) -> Floats:
    """The least-squares repair, moving each multiplier in proportion to the room that it has."""
    room = np.minimum(np.minimum(alpha - form.lower, form.upper - alpha), np.abs(alpha) + size)
    rows = (room > 1e-14 * room.max()).nonzero()[0]
    step = np.zeros(form.size)
    if len(rows):
        zeros, none = np.zeros(len(rows)), np.zeros(form.free)
        design = Design.of(take_rows(form.free_columns, rows))
        system = SaddleSystem(RowForm(zeros, zeros, zeros, zeros, design, none, none))
        step[rows], _ = system.factor(room.max() / room[rows])(zeros, imbalance(form, alpha))
    return step


def _move_least(form: RowForm, alpha: Floats, size: float) -> Floats:
    """The repair of least total movement, by linear programming; zeros if there is none."""
    lengths = np.sqrt(column_squares(form.free_columns))
    scale = 1 / np.where(lengths > 0, lengths, 1.0)
    excess = imbalance(form, alpha) * scale
    unit = np.abs(excess).max()
    columns: Matrix = sp.csr_array(scale_columns(form.free_columns, scale)).T
    room = np.concatenate([form.upper - alpha, alpha - form.lower]) / unit
    rows = sp.hstack([columns, -columns])
    result = linear_program(np.ones(len(room)), rows, excess / unit, excess / unit, (0.0, room))
    if result.status != 0:
        return np.zeros(form.size)
    return np.asarray(unit * (result.x[: form.size] - result.x[form.size :]))
