"""The derived QPs are one another's duals, by the word of a solver that is called directly."""

import clarabel
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given

import svmqp as sq
from svmqp.testing import FAMILIES, planted_problems, problems


def optimum(qp):
    rows = sp.vstack([qp.A, sp.identity(len(qp.q))], format="csr")
    low, high = np.concatenate([qp.l, qp.lb]), np.concatenate([qp.u, qp.ub])
    fixed = low == high
    below, above = np.isfinite(high) & ~fixed, np.isfinite(low) & ~fixed
    A = sp.csc_matrix(sp.vstack([rows[fixed], rows[below], -rows[above]]))
    b = np.concatenate([high[fixed], high[below], -low[above]])
    cones = [clarabel.ZeroConeT(fixed.sum()), clarabel.NonnegativeConeT(len(b) - fixed.sum())]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    result = clarabel.DefaultSolver(
        sp.triu(qp.P, format="csc"), qp.q, A, b, cones, settings
    ).solve()
    assert str(result.status) in ("Solved", "AlmostSolved")
    return result.obj_val + qp.offset


def assert_strong_duality(problem):
    expected = pytest.approx(optimum(problem.to_qp("slack")), rel=2e-6, abs=1e-8)
    assert -optimum(problem.to_qp("dual")) == expected
    assert sq.solve(problem).objective == expected


@given(problems("custom"))
def test_random_models_have_strong_duality(problem):
    assert_strong_duality(problem)


@given(problems([family for family in FAMILIES if family != "custom"]))
def test_ready_made_families_have_strong_duality(problem):
    assert_strong_duality(problem)


@given(planted_problems())
def test_a_planted_objective_is_the_optimum_of_the_qp(planted):
    assert optimum(planted.problem.to_qp("slack")) == pytest.approx(planted.objective, rel=1e-6)
