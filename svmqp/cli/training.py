"""``svmqp train``."""

import sys
import time
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from svmqp.cli.output import output_file, say, say_json, shows_progress
from svmqp.cli.reading import read_for_training
from svmqp.cli.recipe import Recipe
from svmqp.errors import InputError
from svmqp.files.archive import starts_as_archive
from svmqp.multiclass.solve import solve_multiclass
from svmqp.solving.registry import get_backend
from svmqp.solving.runner import Timings
from svmqp.solving.solve import solve
from svmqp.storage.model import Model
from svmqp.storage.model_file import write_model


def train(arguments: Namespace) -> None:
    """Fit a model, save it, and say how well it is proved."""
    file = _model_file(arguments)
    settings = {name: getattr(arguments, name) for name in ("tol", "time_limit", "max_iter")}
    settings |= {"backend": get_backend(arguments.backend), "formulation": arguments.formulation}
    recipe = Recipe(read_for_training(arguments.data, arguments), arguments)
    for line in () if arguments.json else recipe.lines():
        say(line)
    sys.stdout.flush()

    began = time.perf_counter()
    if recipe.is_multiclass:
        model, support = _fit_many(recipe, arguments, settings)
    else:
        with redirect_stdout(sys.stderr):
            solution = solve(recipe.problem(), verbose=shows_progress(arguments), **settings)
        model, support = solution.to_model(), len(solution.support)
    seconds = time.perf_counter() - began
    model = replace(model, standardisation=recipe.standardisation, source=recipe.data.source)
    write_model(file, model)

    backend, formulation = model.report["backend"], model.report["formulation"]
    if arguments.json:
        result = {"status": model.status, "objective": model.objective, "gap": model.gap}
        result |= {"support_vectors": support, "backend": backend, "formulation": formulation}
        say_json({**recipe.facts(), **result, "seconds": seconds, "model": file})
    else:
        say(
            f"{model.status}: objective {model.objective:.7g}, gap {model.gap:.1e}, {support:,} "
            f"support vectors; {backend} on the {formulation} QP, {seconds:.3g} s"
        )
        say(f"saved {file}")


def _model_file(arguments: Namespace) -> str:
    if (file := output_file(arguments, arguments.data)) is None:
        raise InputError("name the model file to write, as in: svmqp train DATA MODEL")
    if Path(file).exists() and Path(file).stat().st_size and not starts_as_archive(file):
        raise InputError(f"{file} exists and is not a model file; remove it, or give another name")
    return file


def _fit_many(recipe: Recipe, arguments: Namespace, settings: dict[str, Any]) -> tuple[Model, int]:
    problem = recipe.multiclass_problem(arguments.multiclass)
    with Progress(console=Console(stderr=True), disable=not shows_progress(arguments)) as bar:
        task = bar.add_task(f"{len(problem.sides):,} problems", total=len(problem.sides))
        fitted = solve_multiclass(problem, progress=lambda *_: bar.advance(task), **settings)
    each = [asdict(solution.timings) for solution in fitted.solutions]
    joint = replace(
        fitted.worst,
        certificate=fitted.certificate,
        iterations=sum(solution.iterations for solution in fitted.solutions),
        timings=Timings(**{name: sum(times[name] for times in each) for name in each[0]}),
    )
    return Model(fitted.predictor, joint.report()), len(fitted.support)
