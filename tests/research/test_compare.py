"""Planning, timing and resuming. These run in this process; test_isolation.py has the rest."""

import importlib
import sys
import time

import numpy as np
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp.research.cores import Visit, overcrowded
from svmqp.research.fingerprints import backend_fingerprint, problem_fingerprint
from tests.research import fakes


def compare(problems, backends, formulations="dual", **settings):
    return sq.compare(problems, backends, formulations, isolate=False, **settings)


def test_there_is_a_row_for_each_combination():
    problems = {"a": fakes.blobs(), "b": fakes.blobs(seed=1), "qp": fakes.blobs().to_qp("dual")}
    backends = ["clarabel", ("osqp", {"max_iter": 1})]
    result = compare(problems, backends, None, tol=[1e-3, 1e-6], repeats=2)
    frame = result.to_frame()
    assert len(frame) == (2 * 2 + 1) * 2 * 2 * 2
    assert not frame.duplicated(["problem", "backend", "formulation", "tol", "repeat"]).any()
    assert set(frame[frame.backend == "osqp(max_iter=1)"].status) == {"limit"}
    good = frame[frame.backend == "clarabel"]
    assert good.claim_true.all() and (good.gap <= good.tol).all()
    assert good.time.tolist() == pytest.approx(good.build_time + good.setup_time + good.solve_time)
    objectives = good[good.tol == 1e-6].groupby("problem").objective.mean()
    assert objectives["qp"] == pytest.approx(-objectives["a"], rel=1e-6)
    assert result.environment["numpy"] == np.__version__
    assert result.environment["backends"]["clarabel"] == importlib.metadata.version("clarabel")


@pytest.mark.parametrize(
    ("backends", "labels"),
    [
        (("osqp", {"rho": 0.5}), ["osqp(rho=0.5)"]),
        ({"osqp": {"rho": 0.5}, "clarabel": {}}, ["osqp(rho=0.5)", "clarabel"]),
        ({"stiff": ("osqp", {"rho": 5.0}), "mine": fakes.Honest()}, ["stiff", "mine"]),
        ([fakes.Honest(), fakes.Honest()], ["honest", "honest (2)"]),
    ],
)
def test_backends_get_labels_of_their_own(backends, labels):
    assert [row.backend for row in compare([fakes.blobs()], backends).rows] == labels


def test_untuned_the_solver_gets_the_whole_qp_once_after_a_small_warm_up(tmp_path):
    class Rough(fakes.Logged, fakes.Hasty):
        pass

    compare(fakes.blobs(700), Rough(tmp_path / "imports"))
    (row,) = compare(fakes.blobs(700), backend := Rough(tmp_path / "log"), tune=False).rows
    assert backend.calls() == ["4", "700"]
    assert (row.status, row.claim, row.claim_true) == ("inaccurate", "solved", False)


def test_a_run_that_imports_a_module_is_made_again(tmp_path, monkeypatch):
    class Lazy(fakes.Logged):
        def solve(self, program, settings):
            if len(program.q) > 4:
                importlib.import_module("svmqp_test_lazy_part")
            return super().solve(program, settings)

    (tmp_path / "svmqp_test_lazy_part.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    compare(fakes.blobs(), backend := Lazy(tmp_path / "log"))
    del sys.modules["svmqp_test_lazy_part"]
    assert backend.calls()[-2:] == ["30", "30"]


def test_the_progress_bar_counts_runs(capsys):
    compare(fakes.blobs(), "clarabel", repeats=3, progress=True)
    assert "3/3" in capsys.readouterr().err
    compare(fakes.blobs(), "clarabel")
    assert capsys.readouterr().out == ""


def test_an_interrupted_comparison_resumes(tmp_path):
    problems, backend = {n: fakes.blobs(n) for n in (10, 11, 12)}, fakes.Logged(tmp_path / "log")
    settings = {"store": tmp_path / "runs", "warm_up": False, "tune": False}
    (tmp_path / "stop").touch()
    with pytest.raises(KeyboardInterrupt):
        compare(problems, backend, **settings)
    (tmp_path / "stop").unlink()
    first = compare(problems, backend, **settings)
    assert backend.calls() == ["10", "11", "12"]

    again = compare({n: fakes.blobs(n) for n in problems}, [backend, "clarabel"], **settings)
    assert len(backend.calls()) == 3
    assert [row.time for row in again.rows[::2]] == [row.time for row in first.rows]

    for file in settings["store"].iterdir():
        file.write_text(file.read_text()[:50])
    assert all(row.success for row in compare(problems, backend, **settings).rows)
    assert len(backend.calls()) == 6


@pytest.mark.parametrize(
    "change",
    [
        {"problem": fakes.blobs(seed=1)},
        {"options": {"style": "new"}},
        {"formulations": "slack"},
        {"tol": 1e-5},
        {"polish": True},
        {"retry": True},
        {"max_iter": 90},
        {"time_limit": 50},
        {"threads": 2},
        {"tune": True},
        {"trace": True},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_resume_reuses_nothing_from_other_data_or_settings(tmp_path, change):
    backend, problem = fakes.Logged(tmp_path / "log"), fakes.blobs()

    def calls_after(problem=problem, options=(), **settings):
        backends = {"same label": (backend, dict(options))}
        compare(
            {"same name": problem},
            backends,
            store=tmp_path,
            warm_up=False,
            **{"tune": False} | settings,
        )
        return len(backend.calls())

    assert [calls_after(), calls_after()] == [1, 1]
    assert calls_after(**change) > 1


def test_every_part_of_a_problem_is_in_its_fingerprint():
    def variants():
        X, y = np.random.default_rng(0).normal(size=(12, 6)), np.arange(12) % 2
        nudged = X.copy()
        nudged[7, 1] += 1e-9
        kernels = [None, sq.RBF(1.0), sq.RBF(1 + 1e-12), sq.Polynomial()]
        kernels += [lambda A, B, power=power: (A @ B.T) ** power for power in (2, 3)]
        for data in (X, nudged):
            yield from (sq.classification(data, y, kernel=kernel) for kernel in kernels)
            yield sq.classification(data @ data.T, y, kernel=sq.Precomputed())
            yield sq.classification(
                sp.csr_array(data * (data < -0.1) + data * np.eye(12, 6, -6)), y
            )
            yield sq.classification(data, y).to_qp("slack")
        yield (plain := sq.classification(X, 1 - y))
        yield plain.with_C(2.0)
        yield plain.subject_to(plain.f.w >= 0)
        yield sq.classification(X, y, sample_weight=np.arange(12))

    first = [problem_fingerprint(problem) for problem in variants()]
    assert len(set(first)) == len(first)
    assert [problem_fingerprint(problem) for problem in variants()] == first


def test_the_code_and_state_of_a_users_backend_are_in_its_fingerprint():
    def fingerprint(constant=1, closed=1, attribute=1):
        source = f"""
from svmqp.backend import Backend
def make(closed):
    class Mine(Backend):
        name = "mine"
        def solve(self, program, settings):
            return super().solve(helper(), closed)
    return Mine()
def helper():
    return {constant}
"""
        exec(source, script := {"__name__": "__main__"})
        backend = script["make"](closed)
        backend.attribute = attribute
        return backend_fingerprint(backend, {})

    changed = [fingerprint(**{what: 2}) for what in ("constant", "closed", "attribute")]
    assert len({fingerprint(), fingerprint(), *changed}) == 4


def test_runs_are_crowded_only_while_a_machine_has_more_than_its_places():
    spans = [("a", 0, 4), ("a", 1, 2), ("a", 2, 5), ("a", 3, 6), ("b", 3, 6), ("a", 6, 7)]
    visits = {at: Visit(host, 2, start, end) for at, (host, start, end) in enumerate(spans)}
    assert overcrowded(visits) == {0, 2, 3}


@pytest.mark.parametrize(("busy_cores", "shared"), [(0, False), (4, True)])
def test_load_from_other_processes_is_noticed(monkeypatch, busy_cores, shared):
    class Slow(fakes.Honest):
        def solve(self, program, settings):
            time.sleep(0.15)
            return super().solve(program, settings)

    class Times:
        def __init__(self):
            self.user, self.system = busy_cores * time.perf_counter(), time.process_time()

    monkeypatch.setattr("psutil.cpu_count", lambda: 4)
    monkeypatch.setattr("psutil.cpu_times", Times)
    result = compare(fakes.blobs(), Slow(), warm_up=False)
    assert result.rows[0].shared_cores == shared == ("shared cores" in str(result))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"problems": {}}, "problems is empty"),
        ({"problems": {"iris": np.eye(2)}}, "iris must be a Problem or a QP"),
        ({"problems": {1: fakes.blobs(), "1": fakes.blobs()}}, "read the same"),
        ({"repeats": 0}, "repeats"),
        ({"tol": [1e-3, -1]}, "tol"),
        ({"time_limit": 0}, "time_limit"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"n_jobs": 2, "isolate": False}, "need isolate=True"),
        ({"client": "localhost"}, "Client"),
        ({"store": __file__}, "cannot keep runs"),
        ({"backends": fakes.WorkerKiller(x for x in ())}, "cannot be sent.*isolate=False"),
    ],
)
def test_bad_arguments_are_refused(arguments, cause):
    with pytest.raises(sq.InputError, match=cause):
        sq.compare(**{"problems": fakes.blobs(), "backends": "clarabel", **arguments})
