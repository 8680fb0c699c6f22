"""Every recipe beside CVXPY and beside the plain model, in time and memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import svmqp as sq
from benchmarks.data import Dataset
from benchmarks.harness import Bench, Contender, Race
from benchmarks.recipes import RANKING, RECIPES, rows_of
from benchmarks.tables import Mean, cell, table, verdict
from benchmarks.timing import Run

_SIZES = (2_000, 20_000)
_SPEED_UP, _MEMORY = 10, 2e9
_LEAST_CAP, _MOST_CAP = 1.0, 120.0
_AGAINST_PLAIN = (
    ("fairness", 16_000, 3),
    ("fairness in ten groups", 16_000, 3),
    ("fairness in ten groups", 50_000, 3),
    ("quantiles", 2_000, 10),
    ("quantiles", 10_000, 10),
    ("Crammer–Singer", 3_000, 3),
    ("Crammer–Singer", 10_000, 3),
    ("Crammer–Singer by row_max", 3_000, 3),
    ("Crammer–Singer by row_max", 10_000, 3),
    ("Laplacian", 2_000, 2),
    ("Laplacian", 5_000, 2),
    ("ranking", 1_000, 10),
)
"""A recipe, its rows, and how many times the plain model's time it may take."""
_SOLVERS = {
    "signs": ("PIQP", "Clarabel"),
    "L1": ("PIQP", "HiGHS"),
    "elastic net": ("PIQP", "Clarabel"),
    "multiple kernels": ("SCS", "Clarabel"),
}
"""CVXPY's two quickest solvers, where those are not SCS and PIQP."""
_WIDE = (("elastic net", ["Clarabel"], 10), ("L1", ["highs-ds", "highs-ipm"], 2))
"""Those in lower case are HiGHS's methods, called directly."""

_NOTE = (
    "The models are those of `benchmarks/recipes.py`. In brackets is svmqp's certified error, and "
    "a peer's distance from svmqp's objective. CVXPY is stopped once it has missed the target. "
    "The peak is the resident memory of a new process, with the libraries and the data."
)
_PLAIN_NOTE = (
    "The plain model is the unconstrained one, the separate quantiles, the one-against-rest fits, "
    "the Laplacian SVM's closed form, or the linear ranking."
)


class _Outcome(NamedTuple):
    objective: float
    error: float | None = None


def run(bench: Bench) -> Iterator[str]:
    """The tables of all recipes, of the targets against the plain model, and of wide data."""
    for rows in _SIZES[: 1 if bench.data.quick else None]:
        races = [_against_cvxpy(bench, name, rows) for name in RECIPES]
        yield table(f"Recipes on {bench.data.rows(rows):,} rows", _NOTE, races, Mean(_SPEED_UP))
    yield table("Recipes against the plain model", _PLAIN_NOTE, _plain_races(bench))
    yield table("Sparse weights on wide data", _NOTE, _wide_races(bench))


def _against_cvxpy(bench: Bench, name: str, rows: int) -> Race:
    recipe = RECIPES[name]
    dataset = recipe.data(bench.data, rows)
    solvers = _SOLVERS.get(name, ("SCS", "PIQP"))[: 1 if bench.data.quick else None]
    race = _race(bench, name, dataset, solvers, _SPEED_UP)
    if race.ours is not None and name != "Laplacian":  # Its closed form needs 10 GB at this size.
        timed = bench.race(f"{race.case}, plain", _ours(recipe.plain, dataset))
        race.extras["plain"] = cell(timed.ours)
    return race


def _wide_races(bench: Bench) -> Iterator[Race]:
    for name, solvers, target in _WIDE:
        for source in ("leu", "cocoa_small_train"):
            yield _race(bench, name, rows_of(source, bench.data, 2_000), solvers, target)


def _race(bench: Bench, name: str, dataset: Dataset, solvers: Sequence[str], target: float) -> Race:
    """A first solve in a new process gives the peak memory, the optimum and the peers' cap."""
    case, fit = f"{name}: {dataset.name}", RECIPES[name].fit
    is_full = not bench.data.quick  # Starting processes would take most of a quick run.
    first = bench.race(case, _ours(fit, dataset, fresh=is_full), judge=_error, target=target)
    if first.ours is None or not first.ours.finished:
        return first
    judge = partial(_error, optimum=first.ours.timing.answer.objective)
    peers = [_peer(name, dataset, solver) for solver in solvers]
    cap = min(
        max(target * first.ours.timing.seconds, _LEAST_CAP),
        _LEAST_CAP if bench.data.quick else _MOST_CAP,
    )
    race = bench.race(case, _ours(fit, dataset), peers, judge, cap=cap, target=target)
    if is_full:
        peak = first.ours.timing.peak_bytes
        race.extras["peak"] = f"{peak / 1e6:,.0f} MB: {verdict(peak < _MEMORY)}"
    return race


def _plain_races(bench: Bench) -> Iterator[Race]:
    cases = {(name, bench.data.rows(rows)): most for name, rows, most in _AGAINST_PLAIN}
    for (name, rows), most in cases.items():
        recipe = RANKING if name == "ranking" else RECIPES[name]
        dataset = recipe.data(bench.data, rows)
        case, plain = f"{name}: {dataset.name}", _ours(recipe.plain, dataset, "plain")
        race = bench.race(f"{case}, against plain", _ours(recipe.fit, dataset), [plain], _error)
        race.target = 1 / most
        if name.startswith("fairness") and race.ours is not None and not bench.data.quick:
            ours, theirs = (
                _peak(bench, race.case, job, dataset) for job in (recipe.fit, recipe.plain)
            )
            race.extras["memory"] = f"{ours / theirs:.2f}× of 1.5×: {verdict(ours < 1.5 * theirs)}"
        yield race


def _peak(bench: Bench, case: str, job: Callable[[Any, Any], Any], dataset: Dataset) -> float:
    result = bench.race(case, _ours(job, dataset, fresh=True)).ours
    return result.timing.peak_bytes if result and result.finished else float("nan")


def _error(outcome: _Outcome | None, optimum: float = 0.0) -> float:
    if outcome is None:
        return 0.0
    return abs(outcome.objective / optimum - 1) if outcome.error is None else outcome.error


def _ours(
    job: Callable[[Any, Any], Any], dataset: Dataset, name: str = "svmqp", fresh: bool = False
) -> Contender:
    prepare = partial(Run, partial(job, dataset.X, dataset.y), _outcome)
    return Contender(name, "svmqp", prepare, fresh=fresh)


def _outcome(solution: sq.Solution | None) -> _Outcome | None:
    return None if solution is None else _Outcome(solution.objective, solution.certificate.error)


def _peer(name: str, dataset: Dataset, solver: str) -> Contender:
    if solver.islower():
        return Contender(solver, "scipy", partial(_highs, dataset, solver))
    return Contender(f"CVXPY + {solver}", "cvxpy", partial(_cvxpy, name, dataset, solver))


def _highs(dataset: Dataset, method: str) -> Run:
    optimum = import_module("benchmarks.recipes_by_hand").l1_by_highs
    return Run(partial(optimum, dataset.X, dataset.y, method), _Outcome)


def _cvxpy(name: str, dataset: Dataset, solver: str) -> Run:
    optimum = import_module("benchmarks.recipes_by_hand").optimum
    return Run(partial(optimum, name, dataset.X, dataset.y, solver), _Outcome)
