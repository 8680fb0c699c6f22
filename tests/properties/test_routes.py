"""Properties of the returned model, on every strategy, forced on small problems."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import svmqp as sq
from tests.routes import Strategy, forced, strategies_for

KERNELS = {"linear": None, "rbf": sq.RBF(0.3), "cubic": sq.Polynomial(3, 0.1)}
ROUTES = pytest.mark.parametrize(
    ("kernel", "strategy"),
    [
        pytest.param(kernel, strategy, id=f"{name}-{strategy.name}")
        for name, kernel in KERNELS.items()
        for strategy in strategies_for(kernel)
    ],
)
BACKENDS = ["native", "clarabel", "cvxopt", "osqp"]
DRAWN = given(seed=st.integers(0, 10**6), backend=st.sampled_from(BACKENDS))
FEW = settings(max_examples=max(settings().max_examples // 4, 1))


def repeated_rows(seed, rows=60):
    random = np.random.default_rng(seed)
    X = random.integers(-2, 3, (rows, 2)).astype(float)
    return random, X, X @ [1.0, -0.5] + 0.3 * X[:, 0] ** 2


@ROUTES
def test_the_objective_is_that_of_the_returned_model(kernel, strategy):
    """Weights span sixteen orders of magnitude, so not every solve can be proved."""
    proved = 0
    for seed in range(12):
        random, X, score = repeated_rows(seed)
        y, weights = np.where(score > 0.5, 1.0, -1.0), 10 ** random.uniform(-8, 8, len(X))
        problem = sq.classification(X, y, kernel=kernel, sample_weight=weights)
        solution = forced(problem, strategy, BACKENDS[seed % 3])
        if strategy == Strategy.DECOMPOSITION and kernel is not None:
            assert "merge repeated rows" in solution.plan.presolve
        beta = (solution.alpha * y).astype(np.longdouble)
        norm = solution.w @ solution.w if kernel is None else beta @ kernel(X, X) @ beta
        losses = weights * np.maximum(1 - y * solution.decision_function(X), 0)
        assert (solution.alpha >= 0).all() and (solution.alpha <= weights).all()
        if solution.status == "optimal":
            assert solution.objective == pytest.approx(norm / 2 + losses.sum(), rel=1e-6)
            proved += 1
        assert norm / 2 + losses.sum() >= solution.certificate.bound * (1 - 1e-9)
    assert proved >= 10


@ROUTES
@FEW
@DRAWN
def test_constants_and_further_outliers_leave_the_model(kernel, strategy, seed, backend):
    random, X, score = repeated_rows(seed)
    X, y = X + random.normal(0, 0.3, X.shape), score + random.normal(0, 0.3, len(X))

    def values(outlier, constant):
        problem = sq.regression(X, np.append(outlier, y[1:]), kernel=kernel)
        solution = forced(sq.Problem(problem.objective + constant), strategy, backend)
        assert solution.status == "optimal"
        return solution.decision_function(X) - solution.b

    assert_allclose(values(10 ** random.uniform(3, 12), 1e12), values(50, 0), atol=0.03)


@ROUTES
@FEW
@DRAWN
def test_a_batch_predicts_as_its_rows_do(kernel, strategy, seed, backend):
    random, X, score = repeated_rows(seed)
    solution = forced(sq.classification(X, score > 0.5, kernel=kernel), strategy, backend)
    new = random.normal(0, 2, (40_000, 2))  # Enough for the compiled products.
    batch, some = solution.decision_function(new), slice(None, None, 4000)
    assert_allclose(
        batch[some], [solution.decision_function([row])[0] for row in new[some]], atol=1e-11
    )
    assert ((batch > 0) == solution.predict(new)).all()
