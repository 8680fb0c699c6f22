"""The certificate of every member of a stack, from the same terms as that of one problem.

It has none of the special cases of ``certify``, such as an optimum of zero. A member that needs one
is not proved here, and is left to an ordinary solve.
"""

from typing import NamedTuple

import numpy as np

from svmqp.formulations.stack import DualStack
from svmqp.numerics.arrays import EPSILON, Floats, Matrix, inner_products, is_dense, row_squares
from svmqp.numerics.threads import run_in_slices
from svmqp.proof.multipliers import FEASIBLE
from svmqp.rows.design import Design
from svmqp.rows.form import RowForm
from svmqp.rows.units import LARGEST_ROW_SHARE

_CACHED_LINES = 48  # Of one product, so that its sums stay in a core's own cache.


class StackUnits(NamedTuple):
    """For each member, what ``Units`` holds under the same names; a ν model's residual is 0."""

    residual: Floats
    slope: Floats
    shift: Floats


class StackProof(NamedTuple):
    """For each member, the coefficient and value at each point, and its certificate's numbers.

    ``dominance`` is that of ``Proof``.
    """

    coefficients: Floats
    values: Floats
    objective: Floats
    bound: Floats
    gap: Floats
    dominance: Floats


def certify_stack(stack: DualStack, units: StackUnits) -> StackProof:
    """Judge each member's ``alpha`` and ``levels``, by our own product with its Gram matrix."""
    alpha, levels = stack.alpha, stack.levels
    count, side = stack.matrix_count, stack.values.shape[1]
    by_point = len(alpha), -1, side
    with np.errstate(all="ignore"):
        coefficients = alpha.reshape(by_point).sum(axis=1)
        by_gram = coefficients.reshape(count, -1, side)
        values = gram_products(stack, by_gram).reshape(-1, side)
        residual = (stack.target.reshape(by_point) - values[:, None]).reshape(alpha.shape)
        imbalance, mass = -stack.totals, np.abs(alpha).sum(axis=1)
        for group in range(levels.shape[1]):
            is_member = stack.group == group
            residual -= levels[:, group, None] * is_member
            imbalance[:, group] += _sums(alpha, is_member)
        losses, shares = _row_terms(stack, residual)

        norm, prices = 0.5 * _sums(coefficients, values), levels * stack.totals
        unbalanced = _sums(np.abs(imbalance), np.abs(levels))
        objective = norm + prices.sum(axis=1) + losses.sum(axis=1)
        bound = _sums(alpha, stack.target - 0.5 * stack.curvature * alpha) - norm - unbalanced

        diagonal, varying = _kernel_sizes(stack)
        terms = _sums(by_gram * by_gram, diagonal[:, None]).ravel()
        kernel_size, varying = np.repeat([diagonal.mean(axis=1), varying], by_gram.shape[1], axis=1)
        unit = np.where(units.residual > 0, units.residual, units.slope * varying)
        rounding = (
            unit + np.abs(units.shift) + np.abs(levels).sum(axis=1) + np.sqrt(terms * kernel_size)
        )
        allowance = EPSILON * terms + _cost_at_kinks(stack, residual, EPSILON * rounding)

        share = LARGEST_ROW_SHARE * units.slope * unit
        rest = np.minimum(norm + np.abs(prices).sum(axis=1), mass**2 * varying + share * side)
        capped = rest + np.minimum(losses, share[:, None]).sum(axis=1) + share
        whole = np.maximum(np.abs(objective), np.abs(bound))
        size = np.minimum(whole, capped)
        gap = (shares.sum(axis=1) + unbalanced + allowance) / size
        is_proved = ((stack.lower <= alpha) & (alpha <= stack.upper)).all(axis=1) & (norm >= 0)
        is_proved &= (np.abs(imbalance) <= FEASIBLE * mass[:, None]).all(axis=1) & (gap >= 0)
        gap[~is_proved] = np.inf
        return StackProof(coefficients, values, objective, bound, gap, whole / size)


def gram_products(stack: DualStack, coefficients: Floats) -> Floats:
    """Each Gram matrix times its lines of coefficients."""
    if stack.are_features:
        pairs = zip(stack.matrices, coefficients, strict=True)
        return np.array([_through_features(features, own) for features, own in pairs])
    from svmqp.kernels.compiled.stack_loops import stack_products

    grams, values = tuple(stack.matrices), np.zeros(coefficients.shape)

    def add(start: int, stop: int) -> None:
        stack_products(grams, coefficients[:, start:stop], values[:, start:stop])

    # Threads can share one matrix if it has all of its rows.
    is_shared = stack.matrix_count == 1 and not stack.matrices.sources.size
    lines = coefficients.shape[1]
    run_in_slices(add, lines, _CACHED_LINES if is_shared else lines)
    return values


def _through_features(features: Matrix, coefficients: Floats) -> Floats:
    if is_dense(features):
        return inner_products(inner_products(coefficients, features.T), features)
    values: Floats = features @ (features.T @ coefficients.T)
    return values.T


def _row_terms(stack: DualStack, residual: Floats) -> tuple[Floats, Floats]:
    """Each row's loss and its share of the gap. Side by side, the members are one row form."""
    fields = stack.target, stack.lower, stack.upper, stack.curvature
    target, lower, upper, curvature = (field.ravel() for field in fields)
    form = RowForm(target, lower, upper, curvature, Design([], len(target)), *np.zeros((2, 0)))
    flat = residual.ravel()
    losses = form.losses(form.best_multipliers(flat), flat)
    shares = form.complementarity(stack.alpha.ravel(), flat)
    return losses.reshape(residual.shape), shares.reshape(residual.shape)


def _cost_at_kinks(stack: DualStack, residual: Floats, rounding: Floats) -> Floats:
    """What the rows on a kink would cost if they fell on its steep side, as with a huge C."""
    members, rows = (np.abs(residual) < rounding[:, None]).nonzero()
    slopes = stack.upper[members, rows] - stack.lower[members, rows]
    slopes[stack.curvature[members, rows] > 0] = 0.0
    return np.bincount(members, slopes, len(residual)) * rounding


def _kernel_sizes(stack: DualStack) -> tuple[Floats, Floats]:
    """Each Gram matrix's diagonal, and the mean of the part that no constant accounts for."""
    matrices = stack.matrices
    if stack.are_features:  # No equality could take up a constant.
        diagonal = np.array([row_squares(features) for features in matrices])
        return diagonal, diagonal.mean(axis=1)
    # Half the squared distances from a point whose row is known.
    diagonal, point = matrices.diagonals, (matrices.slots[:, :-1] == 0).argmax(axis=1)
    own, row = diagonal[np.arange(len(point)), point], matrices.values[:, : diagonal.shape[1]]
    return diagonal, 0.5 * own + (0.5 * diagonal - row).mean(axis=1)


def _sums(left: Floats, right: np.ndarray) -> Floats:
    """The inner product of each line."""
    sums: Floats = np.vecdot(left, right)
    return sums
