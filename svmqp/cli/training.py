"""``svmqp train``."""

import sys
import time
from argparse import Namespace
from dataclasses import replace
from typing import Any

from svmqp.cli.arguments import wants_search
from svmqp.cli.fitting import Fitter
from svmqp.cli.output import model_output, say, say_json, shows_progress
from svmqp.cli.reading import read_for_training
from svmqp.cli.recipe import Recipe
from svmqp.errors import InputError
from svmqp.solving.registry import get_backend
from svmqp.storage.model_file import write_model


def train(arguments: Namespace) -> None:
    """Fit a model, save it, and say how well it is proved."""
    file, fitter = model_output(arguments, arguments.data), _fitter(arguments)
    recipe = Recipe.of(read_for_training(arguments.data, arguments), arguments)
    if arguments.probability and recipe.classes is None:
        raise InputError(f"--probability does not apply to {recipe.data.task}")
    if arguments.probability and recipe.is_multiclass and fitter.strategy != "ovo":
        raise InputError("--probability couples pairs of classes, so it needs --multiclass ovo")

    def tell(line: str) -> None:
        if not arguments.json:
            say(line)
            sys.stdout.flush()

    began = time.perf_counter()
    result: dict[str, Any] = {}
    tell(recipe.lines()[0])
    if wants_search(arguments):
        from svmqp.cli.search import search

        choice, fitter = search(recipe, fitter, arguments)
        recipe, result["search"] = choice.recipe, choice.facts()
        tell(choice.line())
    tell(recipe.lines()[1])
    model, support = fitter.fit(recipe)
    seconds, data = time.perf_counter() - began, recipe.data
    model = replace(
        model, standardisation=recipe.standardisation, source=data.source, encoding=data.encoding
    )
    write_model(file, model)

    backend, formulation = model.report["backend"], model.report["formulation"]
    tell(
        f"{model.status}: objective {model.objective:.7g}, gap {model.gap:.1e}, {support:,} "
        f"support vectors; {backend} on the {formulation} QP, {seconds:.3g} s"
    )
    tell(f"saved {file}")
    if arguments.json:
        result |= {"status": model.status, "objective": model.objective, "gap": model.gap}
        result |= {"support_vectors": support, "backend": backend, "formulation": formulation}
        say_json({**recipe.facts(), **result, "seconds": seconds, "model": file})


def _fitter(arguments: Namespace) -> Fitter:
    settings = {name: getattr(arguments, name) for name in ("tol", "time_limit", "max_iter")}
    settings |= {"backend": get_backend(arguments.backend), "formulation": arguments.formulation}
    return Fitter(settings, arguments.multiclass, arguments.probability, shows_progress(arguments))
