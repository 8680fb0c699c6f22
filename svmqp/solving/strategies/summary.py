"""Rows in the quadratic part of their loss, added up to a few squared rows."""

from collections.abc import Sequence

import numpy as np

from svmqp.numerics.arrays import Floats, Indices, dot, join
from svmqp.numerics.factors import cholesky_solver, low_rank_factor
from svmqp.rows.design import Columns, Design
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units


def moments(form: RowForm, residual: Floats, rows: Indices) -> Floats:
    """The lower triangle of ``[A r]ᵀ D⁻¹ [A r]`` over some rows. Those of several blocks add up."""
    weights, slopes = 1 / form.curvature[rows], np.zeros(form.size)
    slopes[rows] = weights * residual[rows]
    bordered = np.zeros((len(form.cost) + 1, len(form.cost) + 1))
    bordered[:-1, :-1] = form.design.gram(weights, rows)
    bordered[-1] = np.append(form.design.transposed_times(slopes), dot(slopes, residual))
    return np.tril(bordered)


def squared_rows(moments: Floats, x: Floats, like: RowForm, units: Units) -> RowForm:
    """Rows of a typical length with the same loss as those whose ``moments`` were taken at ``x``.

    They are expanded about ``x``, so that rounding in their factor acts only on the step from it.
    """
    factor = low_rank_factor(moments + np.tril(moments, -1).T).T
    design, target = factor[:, :-1], factor[:, :-1] @ x + factor[:, -1]
    curvature = units.columns.sum() / (np.square(design).sum(axis=1).mean() or 1.0)
    scale, unbounded = np.sqrt(curvature), np.full(len(target), np.inf)
    curvatures, scaled = np.full(len(target), curvature), Design.of(scale * design)
    return RowForm(
        scale * target, -unbounded, unbounded, curvatures, scaled, like.penalty, like.cost
    )


def dual_unknowns(squares: RowForm, answer: Point) -> Floats:
    """The unknowns at which the summarised rows' slopes add up as the multipliers of ``squares``.

    Slopes taken at the answer's own unknowns would multiply their error by the number of rows.
    """
    if not squares.size:
        return answer.x
    excess = squares.target - squares.design.times(answer.x) - squares.curvature * answer.alpha
    gram = squares.design.gram(np.ones(squares.size))
    solve = cholesky_solver(gram, np.zeros(len(gram)))
    return answer.x + solve(squares.design.transposed_times(excess))


def stacked(forms: Sequence[RowForm]) -> RowForm:
    """The rows of some linear problems in the same unknowns, with the other terms of the first."""
    first, forms = forms[0], [form for form in forms if form.size] or forms[:1]
    sides = (
        join([form.penalised_design.matrix for form in forms], axis=0),
        join([form.equality_columns for form in forms], axis=0),
    )
    return RowForm(
        np.concatenate([form.target for form in forms]),
        np.concatenate([form.lower for form in forms]),
        np.concatenate([form.upper for form in forms]),
        np.concatenate([form.curvature for form in forms]),
        Design([Columns(side) for side in sides], sum(form.size for form in forms)),
        first.penalty,
        first.cost,
        offset=first.offset,
    )
