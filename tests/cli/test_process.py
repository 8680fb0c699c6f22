import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

PAIR = "-1 1:1\n1 1:3\n"


def test_version(run):
    assert run("--version").out == f"svmqp {metadata.version('svmqp')}\n"


@pytest.mark.parametrize("command", ["train", "predict", "crosscheck", "compare", "export"])
def test_every_command_has_help(run, command):
    assert command in run("").out
    assert "--label" in run(f"{command} --help").out


def test_help_loads_no_large_library_and_needs_no_unicode():
    command = [sys.executable, "-X", "importtime", "-m", "svmqp", "train", "--help"]
    ascii_only = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=ascii_only)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "svmqp.cli" in loaded
    assert not loaded & {"pandas", "sklearn", "numba", "cvxpy", "matplotlib", "joblib"}


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    model = Path(__file__).parents[1] / "files" / "version1" / "linear.svmqp"
    command = [sys.executable, "-m", "svmqp", "predict", model, "-"]
    done = subprocess.run(command, input=b"5,6,7\n", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_ctrl_c_keeps_the_old_model(run, monkeypatch):
    run("train data model", data=PAIR)
    old = Path("model").read_bytes()

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("numpy.lib.format.write_array", interrupt)
    outcome = run("train data model -C 5")
    assert (outcome.status, outcome.err) == (130, "svmqp: interrupted\n")
    assert Path("model").read_bytes() == old
    assert sorted(os.listdir()) == ["data", "model"]
