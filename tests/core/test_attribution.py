"""A named backend's answer is its own, so a broken one is never optimal."""

import numpy as np
import pytest

import svmqp as sq
from svmqp.backend import Answer, Backend, Capabilities, Iterate, Stop
from tests.core.test_native import RBF, labelled
from tests.routes import forced, solved, strategies_for

pytestmark = pytest.mark.filterwarnings("ignore::svmqp.AccuracyWarning")


class Broken(Backend):
    """Claims to have solved every QP."""

    name = "broken"
    capabilities = Capabilities(warm_start=True)

    def __init__(self, fault, on_bounds=False):
        self.fault, self.on_bounds, self.random = fault, on_bounds, np.random.default_rng(0)

    def solve(self, program, settings):
        sizes = len(program.q), len(program.l), len(program.q)
        iterate = {
            "zeros": Iterate(*map(np.zeros, sizes)),
            "noise": Iterate(*map(self.random.standard_normal, sizes)),
            "nothing": None,
            "echo": settings.start,
        }[self.fault]
        return Answer(Stop.SOLVED, iterate, 1, on_bounds=self.on_bounds)


FAULTS = pytest.mark.parametrize("fault", ["zeros", "noise", "nothing", "echo"])
MODELS = {
    "hinge": lambda X, y, k: sq.classification(X, y, kernel=k),
    "small C": lambda X, y, k: sq.classification(X, y, 1e-3, kernel=k),
    "squared hinge": lambda X, y, k: sq.classification(X, y, kernel=k, loss="squared_hinge"),
    "ridge": lambda X, y, k: sq.regression(X, y, kernel=k, loss="squared"),
    "one class": lambda X, y, k: sq.one_class(X + 5, 0.5, kernel=k and sq.RBF(1e-3)),
}


@FAULTS
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("kernel", [None, RBF], ids=["linear", "rbf"])
def test_a_broken_backend_is_optimal_on_no_route(fault, model, kernel):
    problem = MODELS[model](*labelled(200), kernel)
    for strategy in strategies_for(kernel):
        for formulation, on_bounds in ("dual", False), ("dual", True), ("slack", False):
            solution = forced(problem, strategy, Broken(fault, on_bounds), formulation, rows=60)
            assert (solution.status, solution.claim) == ("inaccurate", "solved")


@FAULTS
@pytest.mark.parametrize(("model", "kernel"), [("squared hinge", None), ("hinge", RBF)])
def test_a_broken_backend_fails_on_large_problems(fault, model, kernel):
    solution = sq.solve(
        MODELS[model](*labelled(3000 if kernel is None else 1500), kernel), Broken(fault)
    )
    assert solution.working_set
    assert solution.status == "inaccurate"
    assert solution.backend_error > 1e-2


@pytest.mark.parametrize("fault", ["zeros", "noise", "nothing"])
@pytest.mark.parametrize(("rows", "kernel"), [(100, RBF), (3000, None)])
def test_a_warm_start_does_not_stand_in_for_the_backend(fault, rows, kernel):
    problem = sq.classification(*labelled(rows), kernel=kernel)
    assert sq.solve(problem, Broken(fault), warm_start=solved(problem)).status == "inaccurate"


@pytest.mark.parametrize("backend", ["native", "osqp", "cvxopt", "clarabel"])
@pytest.mark.parametrize(("rows", "kernel"), [(100, RBF), (1500, RBF), (5000, None)])
def test_a_sound_backend_gets_near_by_itself(backend, rows, kernel):
    solution = solved(sq.classification(*labelled(rows), kernel=kernel), backend=backend)
    assert 0 <= solution.backend_error <= 1e-2


def test_without_polishing_the_backends_error_is_the_certificates():
    solution = solved(sq.classification(*labelled(100)), backend="cvxopt", polish=False)
    assert solution.backend_error == solution.certificate.error


def test_a_backend_that_is_never_called_claims_nothing():
    solution = sq.solve(sq.classification(*labelled(5000)), "osqp", time_limit=1e-9)
    assert (solution.status, solution.claim, solution.plan.calls) == ("limit", None, 0)
