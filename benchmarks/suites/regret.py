"""Regret: the time of the plan that is chosen, over that of the best plan that can be forced."""

import re
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from statistics import geometric_mean

from svmqp_backends.native.costs import Method

import svmqp as sq
from benchmarks.data import Shape
from benchmarks.harness import Bench
from benchmarks.recipes import RECIPES
from benchmarks.tables import duration, markdown
from svmqp.kernels.matrices import GramCache
from svmqp.presolve.kernels import with_shared_kernels
from svmqp.presolve.standard import presolve
from svmqp.solving.options import Options
from svmqp.solving.pipeline import run as solve
from svmqp.solving.plan import Plan, Strategy, candidate_plans
from svmqp.solving.registry import get_backend

_KERNEL_SHAPES = [Shape(rows, 20) for rows in (200, 500, 1000, 2000, 4000, 8000)]
_KERNEL_SHAPES += [Shape(3000, 300), Shape(3000, 5000, 40)]
_LINEAR_SHAPES = [Shape(rows, 20) for rows in (300, 1500, 10_000, 100_000)]
_LINEAR_SHAPES += [Shape(300, 3000), Shape(1500, 300), Shape(1500, 1500), Shape(10_000, 300)]
_LINEAR_SHAPES += [Shape(2000, 500, 20), Shape(2000, 20_000, 50), Shape(20_000, 500, 20)]
_LINEAR_SHAPES += [Shape(20_000, 5000, 40)]
_RECIPE_ROWS = (500, 3000)
_HOPELESS = 100  # A plan whose estimate is this many times the least is not tried.
_NOTE = (
    "The default backend on generated data and on the recipes. Every strategy, formulation and "
    "native method is forced in turn, and stopped once it has taken as long as the chosen plan."
)


def run(bench: Bench) -> Iterator[str]:
    """One row for each problem of the grid, and the geometric mean."""
    rows, regrets = [], []
    for case, problem in _grid(bench):
        options = Options(get_backend("auto"))
        plan, chosen = solve(problem, options).plan, _seconds(problem, options, None)
        best_name, best = "the same", chosen
        for name, forced, settings in _alternatives(problem, options):
            seconds = _seconds(problem, replace(settings, time_limit=chosen), forced)
            print(f"{case}: {name} {seconds:.3g} s, {forced.estimate:.3g} s", file=sys.stderr)
            best_name, best = (name, seconds) if seconds < best else (best_name, best)
        regrets.append(chosen / best)
        cells = f"{plan.strategy}, {plan.formulation}", duration(chosen), best_name
        rows.append([case, *cells, f"{regrets[-1]:.2f}"])
    if rows:
        summary = f"Geometric mean **{geometric_mean(regrets):.2f}**, worst **{max(regrets):.2f}**."
        grid = markdown(["case", "chosen", "time", "best", "regret"], rows)
        yield f"### Regret\n\n{_NOTE}\n\n{grid}\n\n{summary}\n"


def _grid(bench: Bench) -> Iterator[tuple[str, sq.Problem]]:
    for kernel, shapes in ("rbf", _KERNEL_SHAPES), ("linear", _LINEAR_SHAPES):
        for shape in shapes[: 1 if bench.data.quick else None]:
            name, X, y = bench.data.generated(shape)
            rbf = sq.RBF(1.0 if shape.filled else 1 / shape.features) if kernel == "rbf" else None
            for loss, C in product(("hinge", "squared_hinge"), (0.1, 10)):
                if re.search(bench.only, case := f"{name}, {kernel}, {loss}, C = {C:g}"):
                    yield case, sq.classification(X, y, C, kernel=rbf, loss=loss)
    for (name, recipe), rows in product(RECIPES.items(), () if bench.data.quick else _RECIPE_ROWS):
        if re.search(bench.only, case := f"recipe: {name}, {rows:,} rows"):
            yield case, recipe.problem(*recipe.data(bench.data, rows)[1:])


def _alternatives(problem: sq.Problem, options: Options) -> Iterator[tuple[str, Plan, Options]]:
    form = presolve(with_shared_kernels(problem.lower().form, GramCache())).form
    plans = list(candidate_plans(form, options))
    least = min(plan.estimate for plan in plans)
    for plan in (plan for plan in plans if plan.estimate < _HOPELESS * least):
        name = f"{plan.strategy}, {plan.formulation}"
        if plan.strategy == Strategy.WHOLE and plan.formulation == "dual":
            for method in Method:
                yield (
                    f"{name}, {method}",
                    plan,
                    replace(options, backend_options={"method": method}),
                )
        else:
            yield name, plan, options


def _seconds(problem: sq.Problem, options: Options, plan: Plan | None) -> float:
    """The best of a few runs; infinite unless they are optimal."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 5 and sum(times) < 0.1):
        began = time.perf_counter()
        try:
            status = solve(problem, options, plan=plan).status
        except (sq.InputError, sq.TooLargeError):  # The method does not suit the problem.
            return float("inf")
        times.append(time.perf_counter() - began)
        if status != "optimal":
            return float("inf")
    return min(times)
