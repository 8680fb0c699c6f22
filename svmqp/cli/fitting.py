"""A recipe solved, as the model that ``train`` saves."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, replace
from typing import Any

from rich.console import Console
from rich.progress import Progress

from svmqp.cli.recipe import Recipe
from svmqp.multiclass.solve import solve_multiclass
from svmqp.solving.runner import Timings
from svmqp.solving.solve import solve
from svmqp.storage.model import Model


@dataclass(frozen=True)
class Fitter:
    """How to solve. ``settings`` are arguments of ``solve``."""

    settings: Mapping[str, Any]
    strategy: str
    probabilities: bool = False
    progress: bool = False

    def fit(self, recipe: Recipe) -> tuple[Model, int]:
        """A model that takes the recipe's prepared features, and its number of support vectors."""
        if recipe.is_multiclass or self.probabilities:
            return self._fit_classes(recipe)
        with redirect_stdout(sys.stderr):
            solution = solve(recipe.problem(), verbose=self.progress, **self.settings)
        return solution.to_model(), len(solution.support)

    def _fit_classes(self, recipe: Recipe) -> tuple[Model, int]:
        problem = recipe.multiclass_problem(self.strategy)
        with Progress(console=Console(stderr=True), disable=not self.progress) as bar:
            task = bar.add_task(f"{len(problem.sides):,} problems", total=len(problem.sides))
            fitted = solve_multiclass(
                problem,
                progress=lambda done, total: bar.update(task, completed=done, total=total),
                probabilities=self.probabilities,
                **self.settings,
            )
        each = [asdict(solution.timings) for solution in fitted.solutions]
        joint = replace(
            fitted.worst,
            certificate=fitted.certificate,
            iterations=sum(solution.iterations for solution in fitted.solutions),
            timings=Timings(**{name: sum(times[name] for times in each) for name in each[0]}),
        )
        model = Model(fitted.predictor, joint.report(), sigmoids=fitted.sigmoids)
        return model, len(fitted.support)
