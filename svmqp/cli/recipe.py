"""The model options that all commands share, applied to one file's data."""

import inspect
from argparse import Namespace
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from svmqp.cli.columns import UNSUPERVISED
from svmqp.cli.data import Data
from svmqp.cli.labels import as_classes, ranked_pairs
from svmqp.cli.output import listing
from svmqp.errors import InputError
from svmqp.kernels.definitions import (
    RBF,
    ChiSquared,
    Kernel,
    Laplacian,
    Linear,
    Matern,
    Polynomial,
    Precomputed,
)
from svmqp.modelling import families
from svmqp.modelling.leaves import Points
from svmqp.modelling.problem import Problem
from svmqp.multiclass.solve import MulticlassProblem
from svmqp.numerics.arrays import Floats, Indices, dense, is_dense, take_rows
from svmqp.storage.model import Standardisation

_KERNELS: dict[str, Any] = {
    "linear": Linear,
    "poly": Polynomial,
    "rbf": RBF,
    "laplacian": Laplacian,
    "matern": Matern,
    "chi2": ChiSquared,
    "precomputed": Precomputed,
}
_KERNEL_OPTIONS = ("gamma", "degree", "coef0", "length_scale", "matern_nu")
_FAMILY_OPTIONS = ("C", "nu", "epsilon", "quantile", "loss", "intercept", "class_weight")


@dataclass(frozen=True, eq=False)
class Recipe:
    """A family, its kernel and its settings, with the data made ready for them."""

    data: Data
    family: Callable[..., Problem]
    kernel: Kernel
    settings: Mapping[str, Any]
    standardisation: Standardisation | None
    classes: Any

    @classmethod
    def of(cls, data: Data, arguments: Namespace) -> "Recipe":
        """What the options ask for. Of several values to search, it has the first."""
        family, kernel = _family(data.task, arguments), _kernel(data, arguments)
        settings = _given(arguments, _FAMILY_OPTIONS, family)
        y = None if data.task in UNSUPERVISED else data.y
        classes: Any = None
        if data.task == "classification":
            y, classes = as_classes(y, _labels(data))
        if "class_weight" in settings:
            settings["class_weight"] = _class_weight(arguments.class_weight, classes.tolist())
        points, scaling = data.points, _standardisation(data, kernel, arguments.standardise)
        if scaling is not None:
            points = Points(scaling.apply(points.matrix), points.columns)
        if data.task == "regression" and data.is_raw and arguments.standardise is not False:
            settings = _in_units_of(data.y, family, settings.get("loss", "hinge")) | settings
        return cls(replace(data, points=points, y=y), family, kernel, settings, scaling, classes)

    @property
    def is_multiclass(self) -> bool:
        """Whether it takes more than one problem."""
        return self.classes is not None and len(self.classes) > 2

    def with_values(self, C: float | None = None, kernel: Kernel | None = None) -> "Recipe":
        """The same with another C or another kernel."""
        settings = self.settings if C is None else {**self.settings, "C": C}
        return replace(self, settings=settings, kernel=kernel or self.kernel)

    def on_rows(self, rows: Indices) -> "Recipe":
        """The same on some of the rows."""
        data, matrix = self.data, take_rows(self.data.points.matrix, rows)
        points = Points(matrix[:, rows] if data.is_kernel else matrix, None)
        queries = None if data.queries is None else data.queries[rows]
        return replace(self, data=replace(data, points=points, y=data.y[rows], queries=queries))

    def problem(self) -> Problem:
        """The one problem."""
        data = self.data
        if self.is_multiclass:
            raise InputError(
                f"{_labels(data)} has {len(self.classes):,} classes, but one QP separates two; "
                "svmqp train takes more, and --task regression takes a quantity"
            )
        targets = () if data.y is None else (data.y,)
        if data.task == "ranking":
            targets = (ranked_pairs(data.y, data.queries),)
            if not len(targets[0]):
                raise InputError(f"{data.name} has nothing to rank: no query has two labels")
        return self.family(data.points, *targets, kernel=self.kernel, **self.settings)

    def multiclass_problem(self, strategy: Any) -> MulticlassProblem:
        """A problem for each pair of classes, or for each class."""
        settings = dict(self.settings)
        weights = settings.pop("class_weight", None)
        return MulticlassProblem(
            partial(self.family, **settings),
            self.data.points,
            self.data.y,
            kernel=self.kernel,
            strategy=strategy,
            class_weight=weights,
        )

    def facts(self) -> dict[str, Any]:
        """What is being solved, for JSON."""
        data, parameters = self.data, inspect.signature(self.family).parameters
        numbers = {name: parameters[name].default for name in ("C", "nu") if name in parameters}
        has_queries = data.task == "ranking" and data.queries is not None
        return {
            "data": data.name,
            "rows": len(data.points),
            "features": int(data.points.matrix.shape[1]),
            "standardised": self.standardisation is not None,
            "label": data.label_column,
            "classes": None if self.classes is None else self.classes.tolist(),
            "queries": len(set(data.queries)) if has_queries else None,
            "task": self.family.__name__,
            "kernel": repr(self.kernel),
            "settings": {**numbers, **self.settings},
        }

    def lines(self) -> tuple[str, str]:
        """The data and the model, for people."""
        facts = self.facts()
        data = f"{facts['data']}: {facts['rows']:,} rows, {facts['features']:,} features"
        data += ", standardised" * facts["standardised"]
        data += f"; labels from {facts['label']}" if facts["label"] else ""
        data += f"; classes {listing(facts['classes'])}" if facts["classes"] else ""
        data += f"; {facts['queries']:,} queries by qid" if facts["queries"] else ""
        settings = "".join(f", {name} = {value}" for name, value in facts["settings"].items())
        return data, f"{facts['task'].replace('_', ' ')} with {self.kernel}{settings}"


def _labels(data: Data) -> str:
    return f"the label ({data.label_column}) of {data.name}" if data.label_column else data.name


def _family(task: str, arguments: Namespace) -> Callable[..., Problem]:
    name = task.replace("-", "_")
    if task == "regression" and arguments.quantile is not None:
        name = "quantile_regression"
    elif task in ("classification", "regression") and arguments.nu is not None:
        name = f"nu_{name}"
    family: Callable[..., Problem] = getattr(families, name)
    return family


def _kernel(data: Data, arguments: Namespace) -> Kernel:
    implied = {
        "precomputed": data.is_kernel,
        "poly": (arguments.degree, arguments.coef0) != (None, None),
        "matern": (arguments.length_scale, arguments.matern_nu) != (None, None),
        "rbf": arguments.gamma is not None,
    }
    name = arguments.kernel or next(filter(implied.get, implied), arguments.default_kernel)
    kind, width = _KERNELS[name], data.points.matrix.shape[1]
    defaults = {"gamma": 1 / width, "length_scale": float(np.sqrt(width / 2))}
    taken = {key: defaults[key] for key in inspect.signature(kind).parameters if key in defaults}
    kernel: Kernel = kind(**taken | _given(arguments, _KERNEL_OPTIONS, kind))
    return kernel


def _given(arguments: Namespace, options: tuple[str, ...], taker: Any) -> dict[str, Any]:
    """The options that were given, refusing any that would have no effect."""
    given = {}
    for option in options:
        if (value := getattr(arguments, option)) is None:
            continue
        parameter = option.removeprefix("matern_")
        if parameter not in inspect.signature(taker).parameters:
            what = f"the {taker.__name__} kernel" if isinstance(taker, type) else taker.__name__
            raise InputError(f"--{option} does not apply to {what}".replace("_", "-"))
        given[parameter] = value[0] if isinstance(value, list) else value
    return given


def _standardisation(data: Data, kernel: Kernel, is_asked: bool | None) -> Standardisation | None:
    """As asked, and by default for a raw table."""
    matrix, encoding = data.points.matrix, data.encoding
    if is_asked and data.is_kernel:
        raise InputError("--standardise does not apply to a precomputed kernel")
    if not (data.is_raw if is_asked is None else is_asked):
        return None
    indicators = 0 if encoding is None else encoding.features - len(encoding.medians)
    if indicators == matrix.shape[1]:
        return None
    # Indicators stay 0 and 1: scaling would give a rare category a huge value.
    numbers = dense(matrix[:, :-indicators]) if indicators else matrix
    centre = is_dense(numbers) and not isinstance(kernel, ChiSquared)  # It takes no negatives.
    return Standardisation.of(numbers, centre=centre).widened(indicators)


def _in_units_of(target: Floats, family: Any, loss: str) -> dict[str, float]:
    """The defaults that fit ``target`` as C = 1 and ε = 0.1 fit it once it is standardised."""
    spread = float(f"{target.std():.2g}") or 1.0
    has_tube = "epsilon" in inspect.signature(family).parameters and loss != "squared"
    return {"C": spread if loss == "hinge" else 1.0} | (
        {"epsilon": spread / 10} if has_tube else {}
    )


def _class_weight(text: str, classes: list[Any]) -> Any:
    if text == "balanced":
        return text
    label_type = type(classes[0])
    try:
        pairs = [entry.rsplit("=", 1) for entry in text.split(",")]
        weights = {label_type(label.strip()): float(weight) for label, weight in pairs}
    except ValueError:
        raise InputError(
            f"--class-weight takes 'balanced' or pairs such as '{classes[0]}=5', not {text!r}"
        ) from None
    if unknown := [label for label in weights if label not in classes]:
        raise InputError(f"class_weight names {unknown}, but the classes are {listing(classes)}")
    return weights
