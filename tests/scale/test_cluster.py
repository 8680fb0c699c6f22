"""Solves on two worker processes: what is sent, a worker's death, and Ctrl-C."""

import os
import signal
import time
from contextlib import suppress
from functools import partial

import distributed
import numpy as np
import pytest

import svmqp as sq
from svmqp.cluster import products
from tests.scale.helpers import lazy, make

X, _, Y = make()


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": "CRITICAL"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def kernel_problem():
    return sq.classification(X[:3000], Y[:3000], kernel=sq.RBF(0.2))


def assert_idle(client):
    deadline = time.monotonic() + 20
    while client.cluster.scheduler.tasks and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not client.cluster.scheduler.tasks


def test_both_workers_compute_products_from_little_more_than_coefficients(client, monkeypatch):
    sent, submit = [], client.submit

    def recording(function, *arguments, **settings):
        if function is products._Points.times:
            sent.append((settings["workers"][0], *arguments[2:]))
        return submit(function, *arguments, **settings)

    monkeypatch.setattr(client, "submit", recording)
    solution, alone = sq.solve(kernel_problem(), client=client), sq.solve(kernel_problem())
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(alone.objective, rel=1e-6)
    assert {worker for worker, *_ in sent} == set(client.nthreads())
    for _, mask, columns, coefficients, _ in sent:
        assert mask.nbytes <= 3000 / 8
        assert columns.shape == coefficients.shape
    assert_idle(client)


def test_a_bad_block_is_named_across_processes(client):
    spoiled = np.where(np.arange(len(Y)) == len(Y) - 1, np.nan, Y)
    with pytest.raises(sq.InputError, match="block 7"):
        sq.solve(sq.regression(lazy(X), lazy(spoiled)), client=client)
    assert_idle(client)


def interrupt_driver(driver, marker, block):
    with suppress(FileExistsError):
        marker.touch(exist_ok=False)
        os.kill(driver, signal.SIGINT)
    time.sleep(0.5)
    return block


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send a process Ctrl-C")
def test_ctrl_c_leaves_no_tasks(client, tmp_path, hearing_interrupts):
    interrupt = partial(interrupt_driver, os.getpid(), tmp_path / "sent")
    slow = lazy(X, 200).map_blocks(interrupt, meta=X[:0])
    with pytest.raises(KeyboardInterrupt) as still_held:
        sq.solve(sq.classification(slow, Y), client=client)
    assert_idle(client)
    assert still_held.tb is not None


def die_at_second_read(folder, block, block_id):
    if block_id[0] == 5:
        (folder / str(reads := len(list(folder.iterdir())))).touch()
        if reads == 1:
            os._exit(1)
    return block


def test_a_worker_that_dies_changes_nothing(client, tmp_path):
    fatal = lazy(X).map_blocks(partial(die_at_second_read, tmp_path), meta=X[:0])
    before = set(client.nthreads())
    solution = sq.solve(sq.classification(fatal, lazy(Y)), client=client)
    undisturbed = sq.solve(sq.classification(lazy(X), lazy(Y)), client=client)
    assert not before <= set(client.nthreads())
    assert solution.status == "optimal"
    assert np.array_equal(solution.w, undisturbed.w)

    client.wait_for_workers(2)
    victims = [next(iter(client.run(os.getpid).values()))]

    def kill_one(record):
        while victims:
            os.kill(victims.pop(), signal.SIGTERM)

    solution = sq.solve(kernel_problem(), client=client, callback=kill_one)
    assert solution.status == "optimal"
    assert solution.alpha == pytest.approx(
        sq.solve(kernel_problem(), client=client).alpha, abs=1e-9
    )
