"""Memory limits and file permissions, which the operating system decides."""

import os
import stat
import sys

import pytest

from svmqp.files.atomic import replacing
from svmqp.numerics import limits

MB = 1 << 20
JOB = "slurm/uid_7/job_42"
CGROUPS = {
    "version 2, in a container": (
        "0::/",
        {"memory.max": 90 * MB, "memory.current": 40 * MB},
    ),
    "version 2, limited above a looser group": (
        f"0::/{JOB}/step_0/task_0",
        {
            f"{JOB}/memory.max": 90 * MB,
            f"{JOB}/memory.current": 70 * MB,
            f"{JOB}/memory.stat": f"anon {40 * MB}\nactive_file {10 * MB}\ninactive_file {20 * MB}",
            f"{JOB}/step_0/memory.max": 80 * MB,
            f"{JOB}/step_0/memory.current": 5 * MB,
            f"{JOB}/step_0/task_0/memory.max": "max",
            "slurm/uid_7/job_43/memory.max": MB,
        },
    ),
    "version 1, nested": (
        f"5:cpu,cpuacct:/other\n4:memory:/{JOB}/step_0\n0::/",
        {
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/other/memory.limit_in_bytes": MB,
            f"memory/{JOB}/memory.limit_in_bytes": 90 * MB,
            f"memory/{JOB}/memory.usage_in_bytes": 70 * MB,
            f"memory/{JOB}/memory.stat": f"inactive_file 0\ntotal_inactive_file {30 * MB}",
        },
    ),
    "version 1, in a container that hides its path": (
        "4:memory:/docker/0123abcd",
        {"memory/memory.limit_in_bytes": 90 * MB, "memory/memory.usage_in_bytes": 40 * MB},
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")
@pytest.mark.parametrize("name", CGROUPS)
def test_the_tightest_cgroup_bounds_the_memory(tmp_path, monkeypatch, name):
    membership, files = CGROUPS[name]
    for file, content in {"own": membership, **files}.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(f"{content}\n")
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_CGROUP_ROOT", tmp_path)
    assert limits.available_memory() == 50 * MB


def test_a_saved_file_gets_the_permissions_of_any_new_file(tmp_path, monkeypatch):
    modes, mkdir = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode: (modes.append(mode), mkdir(path, mode)))
    with replacing(tmp_path / "saved") as draft:
        draft.write_text("new")
    (tmp_path / "plain").write_text("new")
    assert (tmp_path / "saved").stat().st_mode == (tmp_path / "plain").stat().st_mode
    assert modes == [0o777]  # With 0o700, Windows would not inherit the folder's access list.


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_a_private_file_stays_private_while_it_is_replaced(tmp_path):
    (file := tmp_path / "saved").touch(0o600)
    with replacing(file) as draft:
        draft.write_text("new")
        assert stat.S_IMODE(draft.parent.stat().st_mode) == 0o700
    assert (stat.S_IMODE(file.stat().st_mode), file.read_text()) == (0o600, "new")
