"""The certificate, the repairs and scaling, each by itself."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import svmqp as sq
from svmqp.presolve.features import CentreFeatures
from svmqp.presolve.repeats import MergeRepeats
from svmqp.presolve.scaling import Scaling
from svmqp.presolve.standard import presolve
from svmqp.proof.certificate import certify
from svmqp.proof.intercepts import best_unpenalised
from svmqp.proof.multipliers import make_feasible
from svmqp.rows.design import Design
from svmqp.rows.form import Point, RowForm
from svmqp.rows.groups import find_groups
from svmqp.rows.units import Units
from svmqp.testing import problems
from tests.core.test_native import RBF, labelled

SEEDS = st.integers(0, 10**6)


def pair():
    """Points 1 and 3, for which w = 1, b = −2, α = (½, ½) and the objective is ½."""
    form = sq.classification([[1.0], [3.0]], [-1, 1]).lower(simplify=False).form
    return form, Units.of(form)


@pytest.mark.parametrize(
    ("alpha", "x", "objective", "bound"),
    [
        ([0.5, 0.5], [1, -2], 0.5, 0.5),
        ([0.25, 0.25], [0.5, -1], 1.125, 0.375),
        ([0.5, 0.5], [2, -4], 2.0, 0.5),
        ([0.5, 0.4], [1, -2], 0.5, 0.0),  # Not balanced, so only zero is proved.
        ([2.0, 2.0], [1, -2], 0.5, 0.0),  # Past the bounds.
    ],
)
def test_the_certificate_of_a_pair_by_hand(alpha, x, objective, bound):
    point = Point(np.array(alpha), np.array(x, dtype=float))
    proof = certify(*pair(), point)
    assert (proof.certificate.objective, proof.certificate.bound) == pytest.approx(
        (objective, bound)
    )
    assert proof.certificate.gap == pytest.approx(1 - bound / objective, abs=1e-14)
    assert (proof.point.alpha.tolist(), proof.point.x.tolist()) == (alpha, x)


def test_a_diverged_point_proves_nothing():
    assert certify(*pair(), Point(np.full(2, np.nan), np.full(2, 1e200))).error == np.inf


def random_point(form, units, random):
    alpha = make_feasible(form, units.multiplier * random.normal(size=form.size), units.multiplier)[
        0
    ]
    return Point(alpha, random.normal(size=len(form.cost)))


@given(problems(difficulty="easy"), SEEDS)
def test_the_rows_shares_add_up_to_the_gap(problem, seed):
    presolved = presolve(problem.lower().form)
    form, units = presolved.form, presolved.units
    point = random_point(form, units, np.random.default_rng(seed))
    proof, implied = certify(form, units, point), form.weights_for(point.alpha)
    shares = form.complementarity(point.alpha, proof.residual).sum()
    shares += 0.5 * form.penalty[: form.penalised] @ (point.x[: form.penalised] - implied) ** 2
    difference = proof.certificate.objective - proof.certificate.bound
    assert shares >= difference * (1 - 1e-9) - 1e-9
    if form.hard is None and proof.certificate.bound != form.offset + form.constant:
        assert shares == pytest.approx(difference)


@given(problems(difficulty="easy"), SEEDS, st.booleans())
def test_scaling_is_undone_exactly_and_keeps_the_gap(problem, seed, for_dual):
    presolved = presolve(problem.lower().form)
    form, units = presolved.form, presolved.units
    point = random_point(form, units, np.random.default_rng(seed))
    scaling = Scaling(form, units, units.multiplier, for_dual=for_dual)
    for before, after in zip(point, scaling.undo(scaled := scaling.apply(point)), strict=True):
        assert_array_equal(before, after)
    plain, other = (
        certify(form, units, point),
        certify(scaling.form, Units.of(scaling.form), scaled),
    )
    before, after = plain.certificate.objective - form.constant, other.certificate.objective
    power_of_two = 2.0 ** round(np.log2(before / after)) if after else 1.0
    assert before == pytest.approx(power_of_two * after, rel=5e-10)


def test_centred_features_leave_the_residuals():
    form = sq.one_class(labelled(30)[0], 0.3, kernel=RBF).lower().form
    units, step = Units.of(form), CentreFeatures(form)
    point = random_point(form, units, np.random.default_rng(0))
    before = certify(form, units, point)
    after = certify(step.form, Units.of(step.form), step.apply(point))
    assert_allclose(after.residual, before.residual, atol=1e-10)
    assert after.certificate.objective == pytest.approx(before.certificate.objective)
    assert_allclose(step.undo(step.apply(point)).x, point.x)


@given(SEEDS)
def test_merged_multipliers_are_shared_out_without_loss(seed):
    random = np.random.default_rng(seed)
    X, weights = random.integers(0, 3, (60, 1)), 10 ** random.uniform(-8, 8, 60)
    form = sq.quantile_regression(X, X[:, 0], 0.3, kernel=RBF, sample_weight=weights).lower().form
    step = MergeRepeats(form)
    merged = step.form.upper * random.choice([1e-12, 1e-5, 0.5, 1.0, -1.0], step.form.size)
    alpha = step.undo(Point(merged, np.zeros(1))).alpha
    assert ((form.lower <= alpha) & (alpha <= form.upper)).all()
    assert_allclose(step.apply(Point(alpha, np.zeros(1))).alpha, merged, rtol=1e-10)


def rows_over(columns, lower, upper, cost, target=None):
    zeros = np.zeros(columns.shape[0])
    target = zeros if target is None else target
    return RowForm(target, lower, upper, zeros, Design.of(columns), 0 * cost, cost)


def equality_columns(kind, random, rows=400):
    count = {"one": 1, "few": 3, "many": 80, "shared": 4, "many and shared": 80}[kind]
    columns = np.zeros((rows, count))
    columns[np.arange(rows), np.arange(rows) % count] = random.choice([-2.0, 0.5, 1.0], rows)
    if "shared" in kind:
        columns[:, 0] = random.normal(size=rows)
    return sp.csr_array(columns) if "many" in kind else columns


KINDS = pytest.mark.parametrize("kind", ["one", "few", "many", "shared", "many and shared"])


@KINDS
@given(seed=SEEDS, noise=st.sampled_from([1e-9, 1e-3, 1.0]), keep_bounds=st.booleans())
def test_repair_finds_feasible_multipliers_nearby(kind, seed, noise, keep_bounds):
    random = np.random.default_rng(seed)
    columns, known = equality_columns(kind, random), random.uniform(-0.5, 1.5, 400).clip(0, 1)
    form = rows_over(columns, np.zeros(400), np.ones(400), columns.T @ known)
    noisy = known + noise * random.normal(size=400)
    alpha, is_feasible = make_feasible(form, noisy, 1.0, keep_bounds=keep_bounds)
    assert is_feasible and 0 <= alpha.min() <= alpha.max() <= 1
    assert_allclose(columns.T @ alpha, form.cost, atol=1e-8)
    moves = np.abs(alpha - known)
    if not keep_bounds and "shared" in kind:  # Rows on one unknown are solved for, not repaired.
        moves = np.delete(moves, form.separable.rows)
    assert moves.mean() <= 5 * noise


@KINDS
def test_repair_says_when_no_multipliers_are_feasible(kind):
    columns = equality_columns(kind, np.random.default_rng(0))
    form = rows_over(columns, np.zeros(400), np.ones(400), np.full(columns.shape[1], 1e4))
    assert not make_feasible(form, np.zeros(400), 1.0)[1]


@KINDS
def test_groups_are_disjoint_columns(kind):
    columns = equality_columns(kind, np.random.default_rng(0))
    groups = find_groups(columns)
    assert groups.shared.tolist() == [0] * ("shared" in kind)
    rebuilt = sp.csr_array((groups.coefficient, (np.arange(400), groups.label)), columns.shape)
    first = len(groups.shared)
    assert_array_equal(rebuilt.toarray()[:, first:], sp.csr_array(columns).toarray()[:, first:])


@pytest.mark.parametrize("rows", [7, 5000])
@pytest.mark.parametrize("error", [0.0, 1.0], ids=["good guess", "bad guess"])
def test_the_best_intercept_is_a_linear_programs(rows, error):
    random = np.random.default_rng(0)
    signs, target = np.resize([1.0, -1.0], rows), random.normal(size=rows)
    weights = random.uniform(0.1, 3, rows)
    form = rows_over(signs[:, None], np.zeros(rows), weights, np.array([0.05]), target)
    rules = -sp.hstack([sp.csr_array(signs[:, None]), sp.eye_array(rows)])
    best = linprog([0.05, *weights], rules, -target, bounds=[(None, None)] + [(0, None)] * rows).x[
        0
    ]
    assert best_unpenalised(form, target, np.array([best + error])) == pytest.approx([best])
