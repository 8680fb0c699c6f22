"""Runs in child processes, through joblib and Dask."""

import importlib.util
import os
import sys
import warnings

import joblib
import psutil
import pytest

import svmqp as sq
from svmqp.research import SharedCoresWarning
from tests.research import fakes
from tests.research.fakes import Troubled

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the fakes use POSIX calls")


def statuses(comparison):
    return {row.problem: row.status for row in comparison.rows}


def test_a_crash_or_a_flood_of_memory_costs_only_its_row():
    before = psutil.Process().children()
    sizes = {
        "first": 30,
        "crash": Troubled.CRASH,
        "flood": Troubled.FLOOD,
        "last": Troubled.CHATTER,
    }
    problems = {name: fakes.blobs(rows) for name, rows in sizes.items()}
    result = sq.compare(problems, Troubled(), "dual", memory_limit=5e8)
    assert list(statuses(result).values()) == ["optimal", "crashed", "out of memory", "optimal"]
    assert "Killed" in result.rows[1].message
    assert set(psutil.Process().children()) <= set(before)


def test_memory_is_that_of_the_interpreter_behind_a_launcher(tmp_path, monkeypatch):
    """As in a virtual environment on Windows."""
    launcher = tmp_path / "python"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(launcher))
    result = sq.compare(
        fakes.blobs(Troubled.FLOOD), Troubled(), "dual", memory_limit=5e8, timeout=20
    )
    assert result.rows[0].status == "out of memory"


def test_a_joblib_backend_that_cannot_stream_rows_works():
    with joblib.parallel_config("multiprocessing", n_jobs=2), warnings.catch_warnings():
        warnings.simplefilter("ignore", SharedCoresWarning)
        assert sq.compare(fakes.blobs(), "clarabel", "dual").rows[0].success


def test_a_hang_costs_only_its_row():
    problems = {"hang": fakes.blobs(Troubled.HANG), "next": fakes.blobs()}
    result = sq.compare(problems, Troubled(), "dual", timeout=4)
    assert statuses(result) == {"hang": "timeout", "next": "optimal"}


def test_code_that_no_other_process_could_import_goes_along(tmp_path, monkeypatch):
    file = tmp_path / "unlisted.py"
    file.write_text("from tests.research.fakes import Honest\nclass Unlisted(Honest): pass")
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("un", file))
    monkeypatch.setitem(sys.modules, "un", module)
    module.__spec__.loader.exec_module(module)

    class Local(fakes.Honest):
        pass

    problem = fakes.blobs(kernel=lambda A, B: (1 + A @ B.T) ** 2)
    expected = sq.solve(problem, "clarabel").objective
    result = sq.compare(problem, [module.Unlisted(), Local()], "dual")
    assert [row.objective for row in result.rows] == pytest.approx([expected] * 2)


def test_more_jobs_than_cores_are_noticed_and_remembered(tmp_path):
    settings = {"repeats": 2, "threads": psutil.cpu_count(), "store": tmp_path}
    with pytest.warns(SharedCoresWarning, match="2 of 2 runs"):
        sq.compare(fakes.blobs(), "clarabel", "dual", n_jobs=2, **settings)
    resumed = sq.compare(fakes.blobs(), "clarabel", "dual", **settings)
    assert [(row.status, row.shared_cores) for row in resumed.rows] == [("optimal", True)] * 2


@pytest.mark.filterwarnings("ignore::svmqp.research.SharedCoresWarning")
def test_a_dask_cluster_outlives_its_workers():
    distributed = pytest.importorskip("distributed")
    import dask

    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    problems = {"fatal": fakes.blobs(32), "harmless": fakes.blobs(30)}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        first_worker = list(client.run(os.getpid).values())
        moved = sq.compare(problems, fakes.WorkerKiller(first_worker), "dual", client=client)
        assert statuses(moved) == {"fatal": "optimal", "harmless": "optimal"}
        assert list(client.run(os.getpid).values()) != first_worker

        cluster.scheduler.allowed_failures = 0
        killer = fakes.WorkerKiller(list(client.run(os.getpid).values()))
        (lost,) = sq.compare(problems["fatal"], killer, "dual", client=client).rows
        assert (lost.status, "Dask worker died" in lost.message) == ("crashed", True)
