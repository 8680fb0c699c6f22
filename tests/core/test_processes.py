"""Interrupts, threads, process pools, memory, and when the compiler is loaded."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import svmqp as sq
from tests.core.test_native import RBF, labelled
from tests.routes import solved


def python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def fit(rows, backend="auto"):
    return solved(sq.classification(*labelled(rows), kernel=RBF), backend=backend).alpha


@pytest.mark.parametrize("backend", ["native", "osqp", "cvxopt", "clarabel"])
def test_an_interrupt_is_raised_and_leaves_the_library_usable(backend, hearing_interrupts):
    before = fit(700, backend)
    endless = sq.classification(*labelled(60_000), 100.0, kernel=RBF)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        sq.solve(endless, backend, time_limit=20)
    assert_array_equal(fit(700, backend), before)


def test_solves_in_threads_do_not_disturb_one_another():
    jobs = [(2500, "native"), (700, "osqp"), (300, "cvxopt"), (900, "native"), (100, "cvxpy")]
    alone = [fit(*job) for job in jobs]
    with ThreadPoolExecutor(5) as pool:
        together = list(pool.map(lambda job: fit(*job), jobs * 2))
    for expected, found in zip(alone * 2, together, strict=True):
        assert_array_equal(found, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_pool_works_after_the_parent_has_used_threads():
    expected = fit(2500)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for found in pool.map_async(fit, [2500, 2500]).get(timeout=120):
            assert_array_equal(found, expected)


@pytest.mark.parametrize("backend", ["native", "osqp"])
def test_repeated_solves_keep_no_memory(backend):
    X, y = labelled(20)

    def held_after(count):
        for _ in range(count):
            sq.solve(sq.classification(X, y, kernel=RBF), backend)
        gc.collect()
        return sys.getallocatedblocks()

    settled = held_after(600)  # The interpreter's own caches fill first.
    assert held_after(300) - settled < 300


def test_small_problems_never_load_the_compiler():
    code = """
        import sys, scipy.sparse, svmqp as sq
        from sklearn.datasets import load_breast_cancer
        X, y = load_breast_cancer(return_X_y=True)
        X, y = ((X - X.mean(axis=0)) / X.std(axis=0))[:150], y[:150]
        for backend in "auto", "osqp", "cvxopt":
            for kernel in None, sq.RBF(0.03):
                sq.solve(sq.classification(X, y, kernel=kernel), backend).predict(X)
        wide = scipy.sparse.random_array((150, 2000), density=0.01, rng=0)
        sq.solve(sq.regression(wide, X[:, 0]))
        print("numba" in sys.modules)
    """
    assert python(code) == "False"


def test_compiled_code_runs_where_no_cache_can_be_written():
    code = """
        import numpy as np
        from numba.core import caching

        def read_only(self):
            raise PermissionError

        caching._CacheLocator.ensure_cache_path = read_only
        import scipy.sparse
        from svmqp.rows.design import Design

        print(Design.of(scipy.sparse.csr_array(np.tile([0.0, 1], (700, 1)))).gram(np.ones(700))[1])
    """
    assert python(code) == "[  0. 700.]"


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address space limit")
def test_a_qp_past_a_memory_cap_is_refused_before_it_is_formed():
    code = """
        import resource, numpy as np, svmqp as sq
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        X = np.random.default_rng(0).normal(size=(25_000, 2))
        problem = sq.classification(X, X[:, 0] > 0, kernel=sq.RBF(1))
        try:
            sq.solve(problem, "cvxopt", working_set=False)
        except sq.TooLargeError as error:
            print(error)
    """
    assert "25,000 × 25,000" in python(code, OPENBLAS_NUM_THREADS="1")
