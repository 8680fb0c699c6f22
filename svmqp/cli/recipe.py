"""The model options that all commands share, applied to one file's data."""

import inspect
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from svmqp.cli.output import listing
from svmqp.cli.reading import UNSUPERVISED, Data
from svmqp.errors import InputError
from svmqp.files.text import excerpt, loosely
from svmqp.kernels.definitions import RBF, Kernel, Linear, Polynomial
from svmqp.modelling import families
from svmqp.modelling.leaves import Points
from svmqp.modelling.problem import Problem
from svmqp.multiclass.solve import MulticlassProblem
from svmqp.storage.model import Standardisation

_FAMILY_OPTIONS = ("C", "nu", "epsilon", "quantile", "loss", "intercept", "class_weight")
_EXACT_INTEGERS = 2**53


class Recipe:
    """A family, its kernel and its settings, with the data made ready for them."""

    def __init__(self, data: Data, arguments: Namespace) -> None:
        self.data, self.points, self.y = data, data.points, data.y
        self.width = int(data.points.matrix.shape[1])
        self.kernel, self.family = _kernel(arguments, self.width), _family(arguments)
        self.settings = _given(arguments, _FAMILY_OPTIONS, self.family)
        self.classes: Any = None
        self.standardisation: Standardisation | None = None
        if arguments.task in UNSUPERVISED:
            self.y = None
        elif arguments.task == "classification":
            self.y, self.classes = self._as_classes(data.y)
        if "class_weight" in self.settings:
            self.settings["class_weight"] = _class_weight(arguments.class_weight, self.y)
        if arguments.standardise:
            self.standardisation = Standardisation.of(self.points.matrix)
            self.points = Points(
                self.standardisation.apply(self.points.matrix), self.points.columns
            )

    @property
    def is_multiclass(self) -> bool:
        """Whether it takes more than one problem."""
        return self.classes is not None and len(self.classes) > 2

    def problem(self) -> Problem:
        """The one problem."""
        if self.is_multiclass:
            raise InputError(
                f"{self._labels()} has {len(self.classes):,} classes, but one QP separates two; "
                "svmqp train takes more, and --task regression takes a quantity"
            )
        labels = () if self.y is None else (self.y,)
        return self.family(self.points, *labels, kernel=self.kernel, **self.settings)

    def multiclass_problem(self, strategy: Any) -> MulticlassProblem:
        """A problem for each pair of classes, or for each class."""
        settings = dict(self.settings)
        weights = settings.pop("class_weight", None)
        family = partial(self.family, **settings)
        return MulticlassProblem(
            family, self.points, self.y, kernel=self.kernel, strategy=strategy, class_weight=weights
        )

    def facts(self) -> dict[str, Any]:
        """What is being solved, for JSON."""
        parameters = inspect.signature(self.family).parameters
        numbers = {name: parameters[name].default for name in ("C", "nu") if name in parameters}
        return {
            "data": self.data.name,
            "rows": len(self.points),
            "features": self.width,
            "standardised": self.standardisation is not None,
            "label": self._label_column(),
            "classes": None if self.classes is None else self.classes.tolist(),
            "task": self.family.__name__,
            "kernel": repr(self.kernel),
            "settings": numbers | self.settings,
        }

    def lines(self) -> list[str]:
        """What is being solved, for people."""
        facts = self.facts()
        data = f"{self.data.name}: {len(self.points):,} rows, {self.width:,} features"
        data += ", standardised" * facts["standardised"]
        data += f"; labels from {facts['label']}" if facts["label"] else ""
        data += f"; classes {listing(facts['classes'])}" if facts["classes"] else ""
        settings = "".join(f", {name} = {value}" for name, value in facts["settings"].items())
        return [data, f"{facts['task'].replace('_', ' ')} with {self.kernel}{settings}"]

    def _label_column(self) -> str | None:
        source = self.data.source
        if source.label_position is None or self.y is None:
            return None
        return source.label_name or f"column {source.label_position + 1}"

    def _labels(self) -> str:
        column = self._label_column()
        return f"the label ({column}) of {self.data.name}" if column else self.data.name

    def _as_classes(self, y: Any) -> tuple[Any, Any]:
        classes = np.unique(y)
        if len(classes) == 1:
            raise InputError(
                f"{self._labels()} has only one class ({classes[0]}); classification needs two, "
                "and --task one-class needs none"
            )
        if y.dtype.kind != "f":
            self._refuse_respellings(classes)
        elif (classes % 1 == 0).all() and np.abs(classes).max() <= _EXACT_INTEGERS:
            return y.astype(np.int64), classes.astype(np.int64)
        elif len(classes) > 2:
            raise InputError(
                f"{self._labels()} has {len(classes):,} different values that are not all whole "
                "numbers; use --task regression, or choose another column with --label"
            )
        return y, classes

    def _refuse_respellings(self, classes: Any) -> None:
        spellings: dict[str, str] = {}
        for label in classes:
            # Single letters may well be classes in both cases.
            if len(label) > 1 and (other := spellings.setdefault(loosely(label), label)) != label:
                raise InputError(
                    f"{self._labels()} has both {excerpt(other)} and {excerpt(label)}; spell them "
                    "alike if they are one class, or further apart if they are two"
                )


def _family(arguments: Namespace) -> Callable[..., Problem]:
    name = arguments.task.replace("-", "_")
    if name == "regression" and arguments.quantile is not None:
        name = "quantile_regression"
    elif arguments.task not in UNSUPERVISED and arguments.nu is not None:
        name = f"nu_{name}"
    family: Callable[..., Problem] = getattr(families, name)
    return family


def _kernel(arguments: Namespace, width: int) -> Kernel:
    name = arguments.kernel
    if name is None and (arguments.degree, arguments.coef0) != (None, None):
        name = "poly"
    name = name or (arguments.default_kernel if arguments.gamma is None else "rbf")
    kind: Any = {"linear": Linear, "rbf": RBF}.get(name, Polynomial)
    defaults = {} if kind is Linear else {"gamma": 1 / width}
    kernel: Kernel = kind(**defaults | _given(arguments, ("gamma", "degree", "coef0"), kind))
    return kernel


def _given(arguments: Namespace, names: tuple[str, ...], taker: Any) -> dict[str, Any]:
    """The options that were given, refusing any that would have no effect."""
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    for name in given:
        if name not in inspect.signature(taker).parameters:
            what = f"the {taker.__name__} kernel" if isinstance(taker, type) else taker.__name__
            raise InputError(f"--{name} does not apply to {what}".replace("_", "-"))
    return given


def _class_weight(text: str, y: Any) -> Any:
    if text == "balanced":
        return text
    label_type = type(y.item(0))
    try:
        pairs = [entry.rsplit("=", 1) for entry in text.split(",")]
        return {label_type(label.strip()): float(weight) for label, weight in pairs}
    except ValueError:
        raise InputError(
            f"--class-weight takes 'balanced' or pairs such as '{y[0]}=5', not {text!r}"
        ) from None
