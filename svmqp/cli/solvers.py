"""The commands about solvers: ``crosscheck``, ``compare``, ``export`` and ``backends``."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from svmqp import research
from svmqp.cli.data import Data
from svmqp.cli.output import output_file, say, say_json, shows_progress
from svmqp.cli.reading import read_for_training
from svmqp.cli.recipe import Recipe
from svmqp.errors import BackendError, InputError
from svmqp.files.qp_formats import QP_SUFFIXES
from svmqp.files.text import plain_suffix
from svmqp.formulations.qp import QP
from svmqp.modelling.leaves import Points
from svmqp.modelling.problem import Problem
from svmqp.research.tables import Table
from svmqp.solving.registry import get_backend, registered_backends
from svmqp.storage.model import Source

_REPORT_WRITERS = {".csv": "to_csv", ".md": "to_markdown", ".tex": "to_latex"}


def crosscheck(arguments: Namespace) -> int:
    """Run every formulation on every backend. The status is 1 unless they agree."""
    recipe: Recipe | None
    if arguments.data is None:
        arguments.standardise = True
        problem: Problem | QP = (
            recipe := Recipe.of(_breast_cancer(arguments.task), arguments)
        ).problem()
    else:
        problem, recipe = _problem(arguments.data, arguments)
    if not arguments.json:
        for line in [f"{arguments.data}: {problem!r}"] if recipe is None else recipe.lines():
            say(line)
        print(flush=True)
    check = research.crosscheck(problem, **_solver_settings(arguments))
    if arguments.json:
        facts = {"data": arguments.data} if recipe is None else recipe.facts()
        say_json({"agree": check.agree, "problem": facts, "rows": _records(check)})
    else:
        print(check)
    return 0 if check.agree else 1


def compare(arguments: Namespace) -> None:
    """Time backends on some files."""
    file = output_file(arguments, *arguments.files)
    if file is not None and Path(file).suffix.lower() not in _REPORT_WRITERS:
        raise InputError(f"the name of {file} must end in {', '.join(_REPORT_WRITERS)}")
    files = list(dict.fromkeys(arguments.files))
    names = [Path(each).name for each in files]
    names = names if len(set(names)) == len(names) else files
    problems = {name: _problem(each, arguments)[0] for name, each in zip(names, files, strict=True)}
    with redirect_stdout(sys.stderr):
        comparison = research.compare(
            problems,
            repeats=arguments.repeats,
            n_jobs=arguments.jobs,
            store=arguments.store,
            progress=shows_progress(arguments),
            **_solver_settings(arguments),
        )
    if file is not None:
        getattr(comparison, _REPORT_WRITERS[Path(file).suffix.lower()])(file)
    if arguments.json:
        say_json({"rows": _records(comparison)})
    else:
        print(comparison)


def export(arguments: Namespace) -> None:
    """Write a QP in the format that the output's suffix names."""
    name = Path(arguments.data).name
    usual = None if name == "-" else f"{name.partition('.')[0] or 'qp'}.mps"
    if (file := output_file(arguments, arguments.data, default=usual)) is None:
        raise InputError("name the QP file to write, as in: svmqp export FILE -o dual.mps")
    if not (arguments.target or arguments.output) and Path(file).exists():
        raise InputError(f"{file} exists; to replace it, name it with -o")
    problem, recipe = _problem(arguments.data, arguments)
    qp = problem if isinstance(problem, QP) else problem.to_qp(arguments.formulation)
    qp.save(file)
    if arguments.json:
        sizes = {"variables": len(qp.q), "constraints": len(qp.l), "formulation": qp.formulation}
        say_json({**(recipe.facts() if recipe else {}), **sizes, "output": file})
    else:
        for line in [*(recipe.lines() if recipe else ()), f"wrote {file}, a {repr(qp)[1:-1]}"]:
            say(line)


def backends(arguments: Namespace) -> None:
    """List each backend with its solver's version, or with why it cannot be used."""
    found: list[dict[str, Any]] = []
    for name in registered_backends():
        try:
            backend = get_backend(name)
            variants = {f"{name}:{each}": backend.variant(each) for each in backend.variants()}
        except BackendError as error:
            found.append({"name": name, "installed": False, "version": None, "note": str(error)})
            continue
        for label, each in (variants or {name: backend}).items():
            found.append({"name": label, "installed": True, "version": each.version()})
    if arguments.json:
        say_json(found)
        return
    cells = [[each["name"], each["version"] or "not installed"] for each in found]
    notes = [each["note"] for each in found if "note" in each]
    print(Table(["backend", "version"], cells, 2, notes).text())


def _problem(file: str, arguments: Namespace) -> tuple[Problem | QP, Recipe | None]:
    if plain_suffix(file) in QP_SUFFIXES:
        return QP.load(file), None
    recipe = Recipe.of(read_for_training(file, arguments), arguments)
    return recipe.problem(), recipe


def _breast_cancer(task: str | None) -> Data:
    from sklearn.datasets import load_breast_cancer

    X, y = load_breast_cancer(return_X_y=True)
    name = "scikit-learn's breast cancer data"
    return Data(name, Points.of(X), y.astype(float), Source(), task or "classification")


def _solver_settings(arguments: Namespace) -> dict[str, Any]:
    names = ("backends", "formulations", "tol", "time_limit", "max_iter", "working_set")
    return {name: getattr(arguments, name) for name in names}


def _records(report: Any) -> Any:
    return report.to_frame().to_dict("records")
