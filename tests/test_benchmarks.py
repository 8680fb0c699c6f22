"""The benchmarks' judge against LIBSVM and CVXPY, and their harness. No time is asserted."""

import json
import math
import sys
import time
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics.pairwise import pairwise_kernels

from tests.data import breast_cancer, diabetes, public_set

if sys.platform == "win32":
    pytest.skip("the benchmarks use POSIX timers", allow_module_level=True)

from benchmarks import by_hand, contenders
from benchmarks.__main__ import main
from benchmarks.data import Data
from benchmarks.harness import Bench, Contender, Race
from benchmarks.judge import FAMILIES, REGRESSORS, Answer, Judge, Trial, evaluate
from benchmarks.search import Result, best_result
from benchmarks.tables import Mean, table
from benchmarks.timing import Run, Timing


def small_task(family, kernel):
    X, y = diabetes(60) if family in (*REGRESSORS, "ranking") else breast_cancer(60)
    y = y if family in (*REGRESSORS, "ranking") else 2.0 * y - 1
    trial = Trial(X + (family == "one_class"), y, family, kernel, gamma=0.03, C=0.5, nu=0.3)
    if family == "ranking":
        return replace(trial, y=np.argsort(-y).reshape(2, -1).T, intercept="none")
    return replace(trial, epsilon=0.2 * (family == "regression"))


def answer_from(contender, **settings):
    run = contender.prepare(**contender.settings | settings)
    return run.read(run.call())


def peer_answer(trial, tol):
    if trial.family in contenders.ESTIMATORS:
        return answer_from(contenders.libsvm(trial), tol=tol)
    return answer_from(by_hand.cvxpy(trial, "Clarabel"), tol=tol)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_judge_proves_the_peer_and_svmqp_optimal_with_one_objective(family, kernel):
    trial = small_task(family, kernel)
    theirs, bound = evaluate(trial, peer_answer(trial, 1e-9))
    ours, our_bound = evaluate(trial, answer_from(contenders.ours(trial)))
    assert theirs == pytest.approx(bound, rel=1e-5)  # LIBSVM caches kernel values in float32.
    assert [ours, our_bound] == pytest.approx([bound, bound], rel=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_no_answer_has_a_bound_above_the_optimum_or_an_objective_below_it(family):
    trial, random = small_task(family, "rbf"), np.random.default_rng(0)
    best = peer_answer(trial, 1e-9)
    above, below = evaluate(trial, best)
    for size in (1e-3, 0.1, 10):
        noise = size * random.standard_normal(len(best.beta))
        wrong = Answer(best.beta + noise, best.b)
        objective, bound = evaluate(trial, wrong)
        assert bound < above and objective > below
        assert Judge(trial)(wrong) > 1e-6


def test_the_judge_gives_libsvms_published_objective():
    X, y = public_set("heart_scale")
    trial = Trial(X.toarray(), y, kernel="rbf", gamma=1 / 13)
    assert evaluate(trial, peer_answer(trial, 1e-6)) == pytest.approx((100.8773,) * 2, rel=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_the_judges_kernel_products_are_scikit_learns(kernel):
    random = np.random.default_rng(0)
    X = sp.random_array((1100, 1200), density=0.01, format="csr", rng=random)
    beta = random.standard_normal((1100, 1))
    gram = pairwise_kernels(X[:300], X, kernel, filter_params=True, gamma=0.3)
    assert Trial(X, None, kernel=kernel, gamma=0.3).expand(beta, X[:300]) == pytest.approx(
        gram @ beta
    )


def test_liblinear_is_judged_by_the_bound_of_another_answer():
    trial = replace(small_task("classification", "linear"), intercept="penalized")
    judge, peer = contenders.judge_of(trial), contenders.liblinear(trial)
    assert 0 <= judge(answer_from(peer, tol=1e-8)) < 1e-6 < judge(answer_from(peer, tol=1.0))


@pytest.mark.parametrize("make", [by_hand.dense_cvxopt, partial(by_hand.cvxpy, solver="OSQP")])
def test_hand_built_peers_solve_the_same_problem(make):
    trial = small_task("classification", "linear")
    assert Judge(trial)(answer_from(make(trial), tol=1e-8)) < 1e-6


@pytest.mark.parametrize(
    ("first", "floor", "found"),
    [
        (1e-2, 0, {"tol": 3e-5, "quick": True}),
        (1e-8, 0, {"tol": 3e-5, "quick": True}),
        (1e-2, 2e-5, {"tol": 1e-3, "quick": True}),
    ],
)
def test_the_search_finds_the_loosest_tolerance_and_the_quicker_option(first, floor, found):
    def attempt(settings, cap):
        gap = 1.0 if settings.get("wrong") else max(0.02 * settings["tol"], floor)
        return Result(Timing(0.5 / len(settings)), settings, gap)

    result = best_result(attempt, {"tol": first}, [{"quick": True}, {"wrong": True}], cap=1)
    assert (result.settings, result.accurate) == (found, not floor)


def test_the_search_prefers_a_slow_right_option_to_a_quick_wrong_one():
    def attempt(settings, cap):
        seconds, gap = (5.0, 0.02 * settings["tol"]) if settings.get("dense") else (2.0, 0.9)
        return Result(Timing(min(seconds, cap), capped=seconds > cap), settings, gap)

    result = best_result(attempt, {"tol": 1e-4}, [{"dense": True}], cap=10)
    assert result.settings == {"tol": 3e-5, "dense": True}


def test_a_table_gives_bounds_for_unfinished_peers_and_misses_our_inaccurate_answers():
    def result(seconds, gap=0.0, **state):
        return Result(Timing(seconds, **state), {}, gap)

    races = [
        Race("a|b", result(1), {"P": result(2), "Q": result(8)}, target=3),
        Race("capped", result(1), {"P": result(8, None, capped=True), "Q": None}, target=3),
        Race("wrong", result(1, 1e-3), {"P": result(9)}, target=3),
    ]
    assert table("T", "", races, Mean(3)).splitlines()[4:] == [
        r"| a\|b | 1 s (0e+00) | 2 s (0e+00) | 8 s (0e+00) | 2.00× | 3×: **MISS** |",
        "| capped | 1 s (0e+00) | > 8 s | not run | ≥ 8.00× | 3×: met |",
        "| wrong | 1 s (1e-03, inaccurate) | 9 s (0e+00) |  |  | 3×: **MISS** |",
        "",
        "- Geometric mean of 2 of 3 cases against the fastest peer: **≥ 4.00×**; "
        "target 3×: **MISS**",
    ]


def test_peers_that_hang_fail_or_are_missing_keep_their_cells():
    def doing(name, library, *call):
        return Contender(name, library, partial(Run, partial(*call), str))

    peers = [
        doing("hangs", "time", time.sleep, 1000),
        doing("fails", "time", math.sqrt, -1),
        doing("missing", "no_such_library", int),
    ]
    with closing(Bench(Data(None, quick=True))) as bench:
        race = bench.race("case", doing("svmqp", "svmqp", abs, -7), peers, cap=0.5)
    assert race.ours.timing.answer == "7"
    assert race.peers["hangs"].timing.capped
    assert race.peers["fails"].timing.failure.startswith("ValueError")
    assert race.peers["missing"] is None


def test_the_command_reads_a_folder_and_reuses_the_peers_settings(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearnex", None)
    dump_svmlight_file(*breast_cancer(80), str(tmp_path / "spambase"), zero_based=False)
    settings = tmp_path / "settings.json"
    arguments = ["kernel", "--quick", "--only", "spambase", "--data", str(tmp_path)]
    main([*arguments, "--settings", str(settings)])
    report = capsys.readouterr().out
    (row,) = [line for line in report.splitlines() if line.startswith("| spambase")]
    assert "(80 × 30)" in row and "| not run |" in row and "inaccurate" not in row
    assert "stands in for a9a" in report and "BLAS" in report
    (chosen,) = json.loads(settings.read_text()).values()
    assert set(chosen) <= {"tol", "shrinking"}

    main([*arguments, "--settings", str(settings), "--who", "peers"])
    (attempt,) = capsys.readouterr().err.splitlines()
    assert f"LIBSVM {chosen}" in attempt
