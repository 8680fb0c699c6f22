"""What a model file holds: a predictor, and the way to it from raw data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError
from svmqp.files.atomic import FilePath
from svmqp.modelling.blockwise import blockwise
from svmqp.modelling.coupling import Sigmoids
from svmqp.modelling.fitted import FittedFunction, Output, Predictor
from svmqp.modelling.leaves import FunctionSpace, Points, Unknown
from svmqp.modelling.voting import MulticlassPredictor
from svmqp.numerics.arrays import Floats, Matrix, join, scale_columns
from svmqp.numerics.points import centred
from svmqp.storage.encoding import Encoding


@dataclass(frozen=True, eq=False)
class Standardisation:
    """``(x − mean) / scale``. Sparse data has no ``mean``, so that it stays sparse."""

    mean: Floats | None
    scale: Floats

    @classmethod
    def of(cls, matrix: Matrix, *, centre: bool) -> "Standardisation":
        """The one that gives each column that varies a variance of 1."""
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler(with_mean=centre).fit(matrix)
        return cls(scaler.mean_ if centre else None, scaler.scale_)

    def apply(self, matrix: Matrix) -> Matrix:
        """Raw features, standardised."""
        return scale_columns(centred(matrix, self.mean), 1 / self.scale)

    def widened(self, count: int) -> "Standardisation":
        """The same, leaving ``count`` more features as they are."""
        return Standardisation(_widened(self.mean, count), np.append(self.scale, np.ones(count)))


@dataclass(frozen=True)
class Source:
    """Where the features were in the training file. Positions count from 0.

    Attributes:
        index_base: The index of the first feature in an svmlight file.
        table_width: The number of columns in a CSV file, or in the file of a precomputed kernel.
        positions: The features' columns.
        label_position, label_name: The label's column.
        query_position, query_name: The column of a ranking's queries.
        separator, decimal, header: What the user said about the CSV file, if anything.
        is_ranking: Whether the labels ranked the rows, so that predictions are only scores.
        open_width: Whether the number of features is unknown, as in LIBSVM's model files.
    """

    index_base: int | None = None
    table_width: int | None = None
    positions: tuple[int, ...] | None = None
    label_position: int | None = None
    label_name: str | None = None
    query_position: int | None = None
    query_name: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    is_ranking: bool = False
    open_width: bool = False


@dataclass(frozen=True, eq=False)
class SeveralFunctions:
    """The functions of one problem, or one for each of ``classes``, with its variables."""

    functions: Mapping[str, FittedFunction]
    variables: Mapping[str, Floats]
    classes: Any = None

    @classmethod
    def of(
        cls, functions: Mapping[FunctionSpace, FittedFunction], variables: Mapping[Unknown, Floats]
    ) -> "SeveralFunctions":
        """A solution's unknowns by name. Those without one are f1, f2, … and v1, v2, …."""
        if not functions:
            raise InputError("a problem without a function has no model to save")
        own = {v: at.reshape(v.shape) for v, at in variables.items() if v.function is None}
        return cls(_by_name(functions, "f"), _by_name(own, "v"))

    @property
    def output(self) -> Output:
        """What ``predict`` returns, in the terms of ``Predictor.output``."""
        return "none" if self.classes is None else "classes"

    def decision_function(self, X: Any) -> Floats:
        """A column for each function, or for each of its outputs."""
        each = self.functions.values()
        return np.column_stack([function.values(function.checked(X)) for function in each])

    def predict(self, X: Any) -> Any:
        """The class whose function is highest."""
        if self.classes is None:
            raise InputError("a hand-written problem has no labels; use decision_function(X)")
        return self.classes[self.decision_function(X).argmax(axis=1)]


AnyPredictor = Predictor | MulticlassPredictor | SeveralFunctions


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model that takes raw features, without the problem that it solves.

    Attributes:
        predictor: The fitted functions, which take encoded and standardised features.
        report: The status, certificate and backend of its training, as plain values.
        alpha: The multipliers of a single kernel function, or None.
        sigmoids: What turns decision values into probabilities, or None.
        break_ties, by_pairs: ``SVC``'s ``break_ties`` and ``decision_function_shape="ovo"``.
    """

    predictor: AnyPredictor
    report: Mapping[str, Any]
    standardisation: Standardisation | None = None
    source: Source = field(default_factory=Source)
    alpha: Floats | None = None
    encoding: Encoding | None = None
    sigmoids: Sigmoids | None = None
    break_ties: bool = False
    by_pairs: bool = False

    @property
    def status(self) -> str:
        """``"optimal"`` if every function was proved to be; ``"unknown"`` if read from LIBSVM."""
        return str(self.report["status"])

    @property
    def objective(self) -> float:
        """The primal objective, summed over the functions."""
        return float(self.report.get("certificate", {}).get("objective", math.nan))

    @property
    def gap(self) -> float:
        """The worst certified gap among the functions."""
        return float(self.report.get("certificate", {}).get("gap", math.inf))

    @property
    def classes(self) -> Any:
        """The labels in rising order, or None unless it is a classifier."""
        classes = self.predictor.classes
        return None if classes is None else np.sort(classes)

    @property
    def functions(self) -> dict[str, Predictor]:
        """Each of several functions by name, with ``decision_function``, ``b`` and ``w``."""
        several = self.predictor.functions if isinstance(self.predictor, SeveralFunctions) else {}
        return {name: Predictor(function) for name, function in several.items()}

    @property
    def variables(self) -> Mapping[str, Floats]:
        """The value of each variable that stood beside several functions, by name."""
        return self.predictor.variables if isinstance(self.predictor, SeveralFunctions) else {}

    @property
    def output(self) -> Output:
        """What ``predict`` returns, in the terms of ``Predictor.output``."""
        if isinstance(self.predictor, MulticlassPredictor):
            return "classes"
        return self.predictor.output

    @property
    def basis(self) -> FittedFunction | MulticlassPredictor:
        """The kernel, support vectors and coefficients; of several functions, the first one's."""
        if isinstance(self.predictor, SeveralFunctions):
            return next(iter(self.predictor.functions.values()))
        return self.predictor.function if isinstance(self.predictor, Predictor) else self.predictor

    @property
    def width(self) -> int:
        """The number of columns that it takes."""
        return int((self.encoding or self.basis).width)

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The columns' names, if they had any."""
        return self.basis.columns if self.encoding is None else self.encoding.names

    @property
    def encodes(self) -> bool:
        """Whether it was trained on a table with text or missing cells, and so takes one."""
        return self.encoding is not None and self.encoding.is_needed

    @property
    def is_solution(self) -> bool:
        """Whether it is the one function of a solve, with nothing before or after it."""
        is_bare = self.standardisation is None and not self.encodes
        return is_bare and isinstance(self.predictor, Predictor) and "timings" in self.report

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """The decision values of raw features: with many classes, a score for each."""
        predictor, X = self._prepared(X)
        if self.by_pairs:
            values: Floats = predictor.model_values(X)
            return -values
        return self._by_class(predictor.decision_function(X))

    @blockwise
    def predict(self, X: Any) -> Any:
        """The predictions for raw features."""
        predictor, X = self._prepared(X)
        return predictor.predict(X, break_ties=True) if self.break_ties else predictor.predict(X)

    @blockwise
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of ``classes`` (across) for each row (down)."""
        if self.sigmoids is None:
            raise InputError(
                "the model has no probabilities; train it with --probability or probability=True"
            )
        predictor, X = self._prepared(X)
        return self._by_class(self.sigmoids.probabilities(predictor.model_values(X)))

    def save(self, file: FilePath, format: str = "svmqp") -> None:
        """Write it again, as ``"svmqp"`` or ``"libsvm"``."""
        from svmqp.storage.formats import save_model  # The formats are built on this class.

        save_model(file, self, format)

    def with_any_width(self, matrix: Matrix) -> tuple["Model", Matrix]:
        """A model and data of one width. A feature that either lacks is zero there."""
        width, model = self.width, replace(self, source=replace(self.source, open_width=False))
        if matrix.shape[1] <= width:
            return model, _widened(matrix, width - matrix.shape[1])
        extra, basis = sp.csr_array(matrix[:, width:]), self.basis
        used = np.unique(extra.indices)
        if basis.points is None or not len(used):  # Weights and given kernels ignore them.
            return model, matrix[:, :width]
        points = _widened(basis.points, len(used))
        predictor: Predictor | MulticlassPredictor
        if isinstance(basis, MulticlassPredictor):
            predictor = replace(basis, points=points, width=points.shape[1])
        else:
            centre = _widened(basis.centre, len(used))
            function = replace(basis, points=points, centre=centre)
            predictor = Predictor(function, self.output, self.predictor.classes)
        scaling = self.standardisation and self.standardisation.widened(len(used))
        model = replace(model, predictor=predictor, standardisation=scaling)
        return model, join([matrix[:, :width], extra[:, used]], axis=1)

    def _prepared(self, X: Any) -> tuple[Any, Any]:
        """The predictor, and raw features as it takes them."""
        if self.source.open_width:
            matrix = Points.of(X, copy=False).matrix
            if sp.issparse(X) or matrix.shape[1] > self.width:
                model, matrix = self.with_any_width(matrix)
                return model.predictor, matrix
        if self.encoding is not None and self.encodes:
            X = self.encoding.apply_to_table(X)
        elif self.standardisation is not None:
            X = Points.of(X, copy=False).aligned(self.width, self.columns).matrix
        return self.predictor, X if self.standardisation is None else self.standardisation.apply(X)

    def _by_class(self, values: Floats) -> Floats:
        # LIBSVM's classes keep their file's order in the predictor, since it settles tied votes.
        classes = self.predictor.classes
        return values if classes is None or values.ndim == 1 else values[:, np.argsort(classes)]

    def __repr__(self) -> str:
        classes = "" if self.classes is None else f", {len(self.classes):,} classes"
        what = f"{len(self.functions)} functions" if self.functions else self.basis.kernel
        return f"<Model {self.status}: {what}, {self.width:,} features{classes}>"


def _by_name(values: Mapping[Any, Any], letter: str) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for number, (unknown, value) in enumerate(values.items(), 1):
        name = unknown.name or f"{letter}{number}"
        while name in named:
            name += "'"
        named[name] = value
    return named


def _widened(array: Any, count: int) -> Any:
    """A vector or a matrix with ``count`` zeros after each row."""
    if array is None or not count:
        return array
    if array.ndim == 1:
        return np.append(array, np.zeros(count))
    return join([array, sp.csr_array((array.shape[0], count))], axis=1)
