"""Each method of the native backend on one QP, with no retry, polishing or fallback around it."""

import numpy as np
import pytest

import svmqp as sq
from svmqp.backend import Dual, Settings, Stop
from svmqp.presolve.standard import presolve
from svmqp.proof.certificate import certify
from svmqp.proof.multipliers import make_feasible
from svmqp.solving.registry import get_backend
from tests.core.test_native import MODELS, RBF, labelled, text_like
from tests.routes import solved

SEPARATE = [name for name in MODELS if name != "two quantiles"]


def assert_solves(method, problem):
    presolved = presolve(problem.lower().form)
    form, units, dual = presolved.form, presolved.units, Dual(presolved.form)
    answer = get_backend("native").solve(dual, Settings(1e-8, options={"method": method}))
    assert answer.stop == Stop.SOLVED
    alpha = dual.recover(answer.iterate).alpha
    repaired, _ = make_feasible(form, alpha, units.multiplier)
    assert np.abs(repaired - alpha).max() <= 1e-5
    certificate = certify(
        form, units, dual.recover(answer.iterate._replace(x=repaired))
    ).certificate
    assert certificate.error <= 1e-5
    expected = solved(problem, backend="clarabel", tol=1e-9).objective
    assert certificate.bound == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("model", SEPARATE)
@pytest.mark.parametrize("method", ["smo", "proximal newton", "interior point"])
def test_a_kernel_method(method, model):
    assert_solves(method, MODELS[model](*labelled(120), kernel=RBF))


@pytest.mark.parametrize("model", SEPARATE)
@pytest.mark.parametrize("method", ["coordinate descent", "proximal newton", "interior point"])
def test_a_linear_method(method, model):
    assert_solves(method, MODELS[model](*text_like(120, 1000)))


def test_a_method_that_does_not_suit_is_refused():
    with pytest.raises(sq.InputError, match=r"cannot solve this QP by 'smo'.*'interior point'"):
        sq.solve(sq.classification(*labelled(50)), options={"method": "smo"})
