"""``train --search``: C and the kernel's width, chosen by cross-validation."""

import inspect
import sys
import warnings
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.metrics import mean_pinball_loss, r2_score
from sklearn.preprocessing import StandardScaler

from svmqp.cli.fitting import Fitter
from svmqp.cli.labels import pairs_in_order
from svmqp.cli.output import note
from svmqp.cli.recipe import Recipe
from svmqp.errors import InputError
from svmqp.estimators import SVC, SVR, GridSearchCV, NuSVC, NuSVR
from svmqp.kernels.definitions import ChiSquared, Kernel, Laplacian, Linear, Polynomial
from svmqp.numerics.arrays import take_rows
from svmqp.numerics.validation import as_number

_FOLDS = 5
_STEPS_OF_C = 4.0 ** np.arange(-1, 6)
_STEPS_OF_LINEAR_C = 4.0 ** np.arange(-4, 3)
_STEPS_OF_GAMMA = 4.0 ** np.arange(-3, 3)
_METRICS = {"classification": "accuracy", "regression": "R²", "ranking": "pairs in order"}
_ESTIMATORS = {
    "classification": SVC,
    "nu_classification": NuSVC,
    "regression": SVR,
    "nu_regression": NuSVR,
}


@dataclass(frozen=True)
class Choice:
    """The recipe that won, and the mean held-out score of every candidate."""

    recipe: Recipe
    metric: str
    folds: int
    score: float
    candidates: list[dict[str, float]]

    def facts(self) -> dict[str, Any]:
        """The search, for JSON."""
        return {name: value for name, value in vars(self).items() if name != "recipe"}

    def line(self) -> str:
        """The search, for people."""
        among = f", the best of {len(self.candidates)} candidates" * (len(self.candidates) > 1)
        return f"{self.folds}-fold cross-validation: {self.metric} {self.score:.4g}{among}"


def search(recipe: Recipe, fitter: Fitter, arguments: Namespace) -> tuple[Choice, Fitter]:
    """The best candidate, and a fitter with its share of any time limit."""
    if recipe.data.y is None:
        raise InputError(f"a search scores by labels, and --task {recipe.data.task} has none")
    splits = _splits(recipe, arguments.folds or _FOLDS)
    name, kernels = _kernels(recipe, arguments)
    grid: dict[str, list[Any]] = {"kernel": kernels}
    if "C" in inspect.signature(recipe.family).parameters:
        grid["C"] = _values_of_C(recipe, arguments)
    if (limit := fitter.settings["time_limit"]) is not None:
        fits = len(splits) * len(model_selection.ParameterGrid(grid)) + 1
        fitter = replace(fitter, settings={**fitter.settings, "time_limit": limit / fits})
    results = _cross_validate(recipe, fitter, grid, splits)

    scores, candidates = results["mean_test_score"], []
    for parameters, score in zip(results["params"], scores.tolist(), strict=True):
        values = {"C": parameters["C"]} if "C" in parameters else {}
        values |= {name: getattr(parameters["kernel"], name)} if name else {}
        candidates.append({**values, "score": score})
    if failed := int(np.isnan(scores).sum()):
        note(f"warning: {failed} of {len(scores)} candidates could not be fitted to every fold")
    best = int(
        np.nanargmax(scores)
    )  # Of equals, the first has the smallest C and smoothest kernel.
    metric = "minus pinball loss" if "quantile" in recipe.settings else _METRICS[recipe.data.task]
    winner = recipe.with_values(**results["params"][best])
    return Choice(winner, metric, len(splits), float(scores[best]), candidates), fitter


def _splits(recipe: Recipe, folds: int) -> list[Any]:
    data, rows = recipe.data, np.arange(len(recipe.data.points))
    try:
        if data.task == "ranking" and data.queries is not None:
            return list(model_selection.GroupKFold(folds).split(rows, groups=data.queries))
        if data.task != "classification":
            return list(model_selection.KFold(folds, shuffle=True, random_state=0).split(rows))
        with warnings.catch_warnings(action="ignore"):  # A small class is absent from some folds.
            splitter = model_selection.StratifiedKFold(folds, shuffle=True, random_state=0)
            return list(splitter.split(rows, _targets(recipe)))
    except ValueError as error:
        raise InputError(f"{data.name} cannot be split into {folds} --folds: {error}") from None


def _targets(recipe: Recipe) -> Any:
    """The labels, with classes by number: scikit-learn takes 0.5 and 1.5 for a quantity."""
    return recipe.data.y if recipe.classes is None else recipe.classes.searchsorted(recipe.data.y)


def _values_of_C(recipe: Recipe, arguments: Namespace) -> list[float]:
    if arguments.C is not None or not arguments.search:
        values = arguments.C or [recipe.settings.get("C", 1.0)]
        return sorted(as_number(C, "C", "(0, inf]") for C in values)
    steps = _STEPS_OF_LINEAR_C if isinstance(recipe.kernel, Linear) else _STEPS_OF_C
    # A regression's multipliers are in the units of its target.
    return _around(recipe.data.y.std() if recipe.data.task == "regression" else 1.0, steps)


def _kernels(recipe: Recipe, arguments: Namespace) -> tuple[str | None, list[Kernel]]:
    """The name of the kernel's width, and a kernel for each value of it, smoothest first."""
    kernel: Any = recipe.kernel
    if (name := next((n for n in ("gamma", "length_scale") if hasattr(kernel, n)), None)) is None:
        return None, [kernel]
    values = getattr(arguments, name) or [getattr(kernel, name)]
    if getattr(arguments, name) is None and arguments.search:
        gammas = _around(1 / (_typical_exponent(recipe) or 1.0), _STEPS_OF_GAMMA)
        values = gammas if name == "gamma" else [(2 * gamma) ** -0.5 for gamma in gammas]
    values = sorted(values, reverse=name == "length_scale")
    return name, [kernel.with_params(**{name: value}) for value in values]


def _typical_exponent(recipe: Recipe) -> float:
    """The size of what γ multiplies in the kernel, from the features' means and variances."""
    moments = StandardScaler(with_mean=False).fit(recipe.data.points.matrix)
    mean, variance = moments.mean_, moments.var_
    if isinstance(recipe.kernel, Polynomial):
        return float((variance + mean**2).sum())
    if isinstance(recipe.kernel, Laplacian):
        return float(np.sqrt(variance).sum())
    if isinstance(recipe.kernel, ChiSquared):
        return float((variance[mean > 0] / mean[mean > 0]).sum())
    return float(variance.sum())


def _around(middle: float, steps: Any) -> list[float]:
    values: list[float] = (2.0 ** np.round(np.log2(middle or 1.0)) * steps).tolist()
    return values


def _cross_validate(recipe: Recipe, fitter: Fitter, grid: dict[str, Any], splits: Any) -> Any:
    estimator, X = _drop_in(recipe, fitter), recipe.data.points.matrix
    if estimator is None:
        quiet = replace(fitter, probabilities=False, progress=False)
        estimator, X = _Trial(_Shared(recipe, quiet)), np.arange(len(recipe.data.points))
    searcher = GridSearchCV(estimator, grid, cv=splits, refit=False, verbose=int(fitter.progress))
    # Only the model that is saved needs its proof, and failures are counted afterwards.
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        try:
            results = searcher.fit(X, _targets(recipe)).cv_results_
            if not np.isnan(results["mean_test_score"]).all():
                return results
        except ValueError:  # Every fit failed. The run below raises the cause.
            pass
        searcher.set_params(error_score="raise").fit(X, _targets(recipe))
    raise InputError(f"the folds of {recipe.data.name} are too small to score; use fewer --folds")


def _drop_in(recipe: Recipe, fitter: Fitter) -> Any:
    """The estimator that is this recipe, if one is. Its fits share their work."""
    kind, settings = _ESTIMATORS.get(recipe.family.__name__), dict(recipe.settings)
    solver = dict(fitter.settings)
    limits = solver.pop("time_limit"), solver.pop("max_iter")
    if kind is None or {"loss", "intercept"} & settings.keys() or limits != (None, None):
        return None
    if recipe.is_multiclass and fitter.strategy != "ovo":
        return None
    if isinstance(weights := settings.get("class_weight"), dict):
        numbers = {label: at for at, label in enumerate(recipe.classes.tolist())}
        settings["class_weight"] = {numbers[label]: w for label, w in weights.items()}
    return kind(kernel=recipe.kernel, **settings, **solver)


@dataclass(frozen=True)
class _Shared:
    """What all trials have in common. ``clone`` leaves it uncopied."""

    recipe: Recipe
    fitter: Fitter

    def __sklearn_clone__(self) -> Self:
        return self


class _Trial(BaseEstimator):  # type: ignore[misc]
    """Any recipe as an estimator whose X is the numbers of its rows."""

    def __init__(self, shared: _Shared, C: float | None = None, kernel: Any = None) -> None:
        self.shared, self.C, self.kernel = shared, C, kernel

    def fit(self, rows: Any, y: Any = None) -> Self:
        recipe = self.shared.recipe.with_values(self.C, self.kernel).on_rows(rows)
        self.model_, self.rows_ = self.shared.fitter.fit(recipe)[0], rows
        return self

    def score(self, rows: Any, y: Any = None) -> float:
        recipe = self.shared.recipe
        data, X = recipe.data, take_rows(recipe.data.points.matrix, rows)
        predicted, y = self.model_.predict(X[:, self.rows_] if data.is_kernel else X), data.y[rows]
        if data.task == "classification":
            return float(np.mean(predicted == y))
        if data.task == "ranking":
            queries = None if data.queries is None else data.queries[rows]
            right, total = pairs_in_order(predicted, y, queries)
            return right / total if total else 0.5
        if (quantile := recipe.settings.get("quantile")) is not None:
            return -float(mean_pinball_loss(y, predicted, alpha=quantile))
        return float(r2_score(y, predicted))
