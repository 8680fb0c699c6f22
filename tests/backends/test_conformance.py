"""Every built-in backend passes the conformance suite, and broken ones are caught."""

import os
import warnings
from dataclasses import replace

import cvxopt.solvers
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_blobs

import svmqp as sq
from svmqp.backend import Answer, Capabilities, Iterate, Stop
from svmqp.formulations.program import GeneralProgram
from svmqp.testing.conformance import check_backend
from tests.backends.helpers import DIRECT, WRAPPED, Altered, with_point


@pytest.mark.parametrize("backend", [*DIRECT, *WRAPPED, "cvxpy:osqp", "cvxpy:scs"])
def test_built_in_backends_conform(backend):
    assert "solves working sets" in check_backend(backend)


def test_a_missing_capability_is_checked_and_not_skipped():
    limited, unlimited = check_backend("clarabel"), check_backend("piqp")
    assert len(limited) == len(unlimited)
    assert set(unlimited) - set(limited) == {"has no time_limit, and finishes under one"}


def stops_early(solve, program, settings):
    return replace(solve(program, replace(settings, max_iter=2)), stop=Stop.SOLVED)


def one_equality_a_term(solve, program, settings):
    """The tutorial's mistake: αᵢyᵢ = 0 for each i, in place of their sum."""
    qp = program.qp
    rows = sp.diags_array(qp.A.toarray().sum(axis=0))
    answer = solve(GeneralProgram(sq.QP(qp.P, qp.q, rows, 0, 0, qp.lb, qp.ub)), settings)
    return replace(answer, iterate=answer.iterate._replace(y=np.zeros(len(qp.l))))


WRONG = {
    "wrong sign": with_point(lambda point: Iterate(*(-part for part in point))),
    "zero": with_point(lambda point: Iterate(*(0 * part for part in point))),
    "stops early": Altered(stops_early),
    "tutorial": Altered(one_equality_a_term),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_answer_is_never_optimal(fault):
    X, y = make_blobs(n_samples=40, centers=2, n_features=2, random_state=42)
    problem = sq.classification(X, y, C=np.inf)
    with pytest.warns(sq.AccuracyWarning):
        solution = sq.solve(problem, WRONG[fault], "dual", polish=False)
    with pytest.warns(sq.AccuracyWarning):
        result = sq.solve_qp(problem.to_qp("dual"), WRONG[fault], polish=False)
    assert solution.status == result.status == "inaccurate"


def careless(solve, program, settings):
    """Right answers, with every side effect, and without regard for limits."""
    answer = solve(program, replace(settings, max_iter=None, time_limit=None))
    print("done")
    os.write(2, b"from C")
    warnings.warn("hm", stacklevel=1)
    np.seterr(all="warn")
    cvxopt.solvers.options["abstol"] = 1
    if len(program.q) == 150:
        program.q[:], program.qp.P.data[:] = 7, 7
    return answer


def overconfident(solve, program, settings):
    """Multipliers of the wrong sign, and success claimed on everything."""
    if (point := solve(program, settings).iterate) is None:
        return Answer(Stop.SOLVED)
    return Answer(Stop.SOLVED, Iterate(point.x, -point.y, -point.z), 1000)


@pytest.mark.parametrize(
    ("alter", "complaints"),
    [
        (
            careless,
            [
                "it claims 'solved' under max_iter=2",
                "it claims 'solved' after its time is up",
                r"it prints 'done\nfrom C'",
                "it warns 'hm'",
                "it changes the program's q",
                "it changes the program's P",
                "it changes NumPy's error handling",
                "it changes cvxopt's global options",
            ],
        ),
        (
            overconfident,
            [
                "with bounds: z is",
                "with an equality: y is",
                "slack QP of a hard margin: the certified error is",
                "infeasible QP: it claims 'solved'",
            ],
        ),
        (lambda *_: Answer(Stop.STALLED), ["it gives no point"]),
        (lambda *_: 1 / 0, ["it raises ZeroDivisionError"]),
    ],
)
@pytest.mark.filterwarnings("ignore:hm")
def test_the_suite_names_each_fault(alter, complaints, monkeypatch):
    monkeypatch.setattr(cvxopt.solvers, "options", {})
    backend = Altered(alter)
    backend.capabilities = Capabilities(time_limit=True)
    with pytest.raises(AssertionError) as failure:
        check_backend(backend)
    assert not [text for text in complaints if text not in str(failure.value)]
