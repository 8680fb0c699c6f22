"""Linear problems on Dask data reach the optimum of the same data in memory."""

import pickle
from collections import Counter
from functools import partial

import cvxpy as cp
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp.solving import costs
from tests.core.test_attribution import Broken
from tests.scale.helpers import (
    BLOCKS,
    ROWS,
    all_at_once,
    assert_same_optimum,
    hinge_objective,
    lazy,
    make,
)

pytestmark = pytest.mark.usefixtures("one_thread")

X, T, Y = make()
NOISE = np.random.default_rng(1).random(ROWS)
BY_LABEL = Y.argsort(kind="stable")
REPEATS = np.arange(ROWS) % 200

CASES = {
    "hinge": (sq.classification, X, Y),
    "squared hinge": (partial(sq.classification, C=100, loss="squared_hinge"), X, Y),
    "least squares": (partial(sq.classification, loss="squared", intercept="none"), X, Y),
    "penalised intercept": (partial(sq.classification, C=1e-3, intercept="penalized"), X, Y),
    "hard margin": (partial(sq.classification, C=np.inf), X, X[:, 0] > X[:, 1]),
    "tube": (partial(sq.regression, epsilon=0.3), X, T),
    "squared tube": (partial(sq.regression, loss="squared_hinge"), X, T),
    "shifted ridge": (partial(sq.regression, loss="squared"), X + 1e3, T + 1e6),
    "quantile": (partial(sq.quantile_regression, quantile=0.9), X * np.logspace(-2, 2, 5), T),
    "sorted by label": (
        partial(sq.classification, class_weight="balanced"),
        X[BY_LABEL],
        np.where(Y > 0, "yes", "no")[BY_LABEL],
    ),
    "sparse": (sq.classification, sp.csr_array(X * (abs(X) > 1.2)), Y),
    "float32": (sq.classification, X.astype(np.float32), Y > 0),
    "a rare class": (sq.classification, X, np.argsort(np.argsort(T)) >= ROWS - 12),
    "no signal": (sq.classification, X, NOISE < 0.3),
    "repeated rows": (sq.classification, X[REPEATS], np.sign(T[REPEATS] + 4 * NOISE - 2)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_optimum_is_that_of_the_data_in_memory(case):
    family, X, y = CASES[case]
    solution, reference = sq.solve(family(lazy(X), lazy(y))), all_at_once(family(X, y))
    assert_same_optimum(solution, reference, most_passes=6)


def test_three_passes_read_each_block_three_times():
    reads = Counter()

    def read(block, block_id):
        reads[block_id] += 1
        return block

    table = lazy(np.c_[X, Y]).map_blocks(read, meta=np.zeros((0, 0)), name="read")
    problem = sq.classification(table[:, :-1], table[:, -1], class_weight="balanced")
    assert not reads
    solution = sq.solve(problem)
    assert (solution.status, solution.plan.passes, solution.history[-1].passes) == ("optimal", 3, 3)
    assert list(reads.values()) == [3] * BLOCKS


def test_the_certificate_is_that_of_the_returned_model_and_multipliers():
    weights = np.exp(8 * NOISE - 4) * (NOISE > 0.1)
    solution = sq.solve(sq.classification(lazy(X + 50), lazy(Y), 2, sample_weight=lazy(weights)))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(hinge_objective(solution, X + 50, Y, 2, weights))
    alpha = solution.alpha.compute()
    assert ((alpha >= 0) & (alpha <= 2 * weights)).all()
    assert abs(alpha @ Y) < 1e-10 * alpha.sum()
    bound = alpha.sum() - 0.5 * np.sum(np.square(X.T @ (alpha * Y)))
    assert solution.certificate.bound == pytest.approx(bound, rel=1e-9)


def test_constraints_on_the_weights_agree_with_cvxpy():
    X, _, y = make(12_000)
    problem, size = sq.classification(lazy(X + 3), lazy(y)), sq.Variable(5)
    f = problem.f
    budget = size.sum() <= 1.5
    solution = sq.solve(problem.subject_to(f.w <= size, -f.w <= size, budget, f.b >= -1))
    w, b = cp.Variable(5), cp.Variable()
    loss = cp.sum(cp.pos(1 - cp.multiply(y, (X + 3) @ w + b)))
    theirs = cp.Problem(cp.Minimize(0.5 * cp.sum_squares(w) + loss), [cp.norm1(w) <= 1.5, b >= -1])
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(theirs.solve("CLARABEL"), rel=1e-6)
    assert solution.value(f.w) == pytest.approx(w.value, abs=1e-3)
    assert solution.dual(budget) == pytest.approx(theirs.constraints[0].dual_value, rel=1e-2)


def test_contradictions_are_infeasible():
    problem = sq.regression(lazy(X), lazy(T))
    with pytest.raises(sq.InfeasibleError):
        sq.solve(problem.subject_to(problem.f.w >= 1, problem.f.w.sum() <= 1))
    with pytest.raises(sq.InfeasibleError, match="not separable"):
        sq.solve(sq.classification(lazy(X[:2000]), lazy(Y[:2000]), np.inf))


@pytest.mark.parametrize("backend", ["clarabel", "cvxopt", "osqp"])
def test_any_backend_solves_the_band(backend):
    solution = sq.solve(sq.classification(lazy(X), lazy(Y)), backend)
    assert_same_optimum(solution, all_at_once(sq.classification(X, Y)))
    assert solution.backend == backend


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "squared"])
@pytest.mark.parametrize("fault", ["zeros", "noise", "nothing"])
def test_a_broken_backend_is_not_optimal_and_no_worse_than_zero(fault, loss):
    with pytest.warns(sq.AccuracyWarning):
        solution = sq.solve(sq.classification(lazy(X), lazy(Y), loss=loss), Broken(fault))
    assert solution.status != "optimal"
    assert solution.objective <= ROWS


def test_a_sentinel_or_a_huge_weight_does_not_loosen_the_rest():
    far, farther, weights = T.copy(), T.copy(), np.ones(ROWS)
    far[-3], farther[-3], weights[-3] = 100, 1e30, 1e12
    solution = sq.solve(sq.regression(lazy(X), lazy(farther)))
    assert solution.status == "optimal"
    assert solution.w == pytest.approx(all_at_once(sq.regression(X, far)).w, abs=1e-3)

    X_with_zeros = X * (weights == 1)[:, None]  # Its loss is a constant, 1e12.
    family = partial(sq.classification, intercept="none")
    solution = sq.solve(family(lazy(X_with_zeros), lazy(Y), sample_weight=weights))
    assert solution.status == "optimal"
    assert solution.w == pytest.approx(all_at_once(family(X_with_zeros, Y)).w, abs=1e-3)


def test_a_band_that_is_far_too_narrow_still_ends_at_the_optimum(monkeypatch):
    reference = all_at_once(sq.classification(X, Y))
    monkeypatch.setattr(costs, "SCREENED_BYTES", 40_000)
    solution = sq.solve(sq.classification(lazy(X), lazy(Y)))
    assert solution.plan.screened < 400
    assert_same_optimum(solution, reference, most_passes=12)


def test_a_tolerance_that_cannot_be_met_wastes_no_passes():
    with pytest.warns(sq.AccuracyWarning):
        solution = sq.solve(sq.regression(lazy(X), lazy(T)), tol=1e-17)
    assert solution.gap < 1e-9
    assert solution.plan.passes <= 5


def test_wide_sparse_data_streams_until_its_support_is_too_large(monkeypatch):
    X = sp.random_array((1000, 3000), density=3e-3, format="csr", rng=0)
    family, y = partial(sq.classification, loss="squared_hinge"), Y[:1000]
    assert_same_optimum(sq.solve(family(lazy(X), lazy(y))), all_at_once(family(X, y)))
    monkeypatch.setattr(costs, "SCREENED_BYTES", 20_000)
    with pytest.raises(sq.TooLargeError, match="cannot stream"):
        sq.solve(family(lazy(X), lazy(y)))


def _frame():
    return dd.from_pandas(pd.DataFrame(X, columns=list("abcde")).assign(y=Y), npartitions=5)


def _masked():
    kept = lazy(np.r_[np.zeros(ROWS), np.ones(ROWS)]) > 0
    return lazy(np.r_[X, X])[kept], lazy(np.r_[-Y, Y])[kept]


LAYOUTS = {
    "other chunks": lambda: (lazy(X).rechunk((7001, 2)), lazy(Y, 3)),
    "empty blocks": lambda: tuple(lazy(a).rechunk({0: (0, 9000, 0, 31_000)}) for a in (X, Y)),
    "unknown sizes": _masked,
    "y in memory": lambda: (_masked()[0], Y.tolist()),
    "X in memory": lambda: (X, lazy(Y[:, None])),
    "frames": lambda: (_frame().drop(columns="y"), _frame()["y"]),
    "other partitions": lambda: (
        _frame().drop(columns="y"),
        _frame()["y"].repartition(npartitions=3),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_of_the_blocks_does_not_matter(layout):
    solution = sq.solve(sq.classification(*LAYOUTS[layout]()))
    assert_same_optimum(solution, all_at_once(sq.classification(X, Y)))


def test_parquet_fits_and_predicts_lazily_by_column_name(tmp_path):
    _frame().to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    table = table[table["a"] > -1]
    solution = sq.solve(sq.classification(table[list("abcde")], table["y"]))
    assert_same_optimum(solution, all_at_once(sq.classification(X[X[:, 0] > -1], Y[X[:, 0] > -1])))
    predictions = solution.predict(table[list("edcba")])
    assert isinstance(predictions, da.Array)
    assert (predictions.compute() == solution.predict(X[X[:, 0] > -1])).all()


def test_a_path_surveys_the_data_once():
    solutions = sq.path(sq.classification(lazy(X), lazy(Y)), [0.01, 1])
    assert [each.plan.passes for each in solutions] == [3, 2]
    assert_same_optimum(solutions[0], all_at_once(sq.classification(X, Y, 0.01)))


def test_a_solution_prints_saves_and_pickles(tmp_path, capsys):
    problem = sq.quantile_regression(lazy(X), lazy(T))
    solution = sq.solve(pickle.loads(pickle.dumps(problem)), verbose=True)
    assert "3 passes" in capsys.readouterr().out
    assert "pinball" in repr(problem)
    solution.save(tmp_path / "model")
    for copy in (sq.load(tmp_path / "model"), pickle.loads(pickle.dumps(solution))):
        assert copy.predict(lazy(X)).compute() == pytest.approx(X @ solution.w + solution.b)


def test_a_stopped_solve_has_the_true_objective_of_a_sensible_model():
    with pytest.warns(sq.AccuracyWarning):
        solution = sq.solve(sq.classification(lazy(X), lazy(Y)), time_limit=1e-4)
    assert (solution.status, solution.plan.passes) == ("limit", 2)
    assert solution.objective == pytest.approx(hinge_objective(solution, X, Y))
    assert solution.objective <= ROWS
