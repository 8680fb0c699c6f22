"""What a model file holds: a predictor, and the way to it from raw data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from svmqp.modelling.fitted import Output, Predictor
from svmqp.modelling.leaves import Points
from svmqp.modelling.voting import MulticlassPredictor
from svmqp.numerics.arrays import Floats, Matrix, is_dense, join, scale_columns
from svmqp.numerics.points import centred


@dataclass(frozen=True, eq=False)
class Standardisation:
    """``(x − mean) / scale``. Sparse data has no ``mean``, so that it stays sparse."""

    mean: Floats | None
    scale: Floats

    @classmethod
    def of(cls, matrix: Matrix) -> "Standardisation":
        """The one that gives each column that varies a variance of 1."""
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler(with_mean=is_dense(matrix)).fit(matrix)
        return cls(scaler.mean_ if is_dense(matrix) else None, scaler.scale_)

    def apply(self, matrix: Matrix) -> Matrix:
        """Raw features, standardised."""
        return scale_columns(centred(matrix, self.mean), 1 / self.scale)


@dataclass(frozen=True)
class Source:
    """Where the features were in the training file. Positions count from 0.

    Attributes:
        index_base: The index of the first feature in an svmlight file.
        table_width: The number of columns in a CSV file.
        positions: The features' columns.
        label_position, label_name: The label's column.
    """

    index_base: int | None = None
    table_width: int | None = None
    positions: tuple[int, ...] | None = None
    label_position: int | None = None
    label_name: str | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """A model from ``svmqp train`` that standardises its input or has many classes.

    Attributes:
        predictor: The fitted functions, which take standardised features.
        report: The status, certificate, backend and timings of its training, as plain values.
        alpha: The multipliers of a single kernel function, or None.
    """

    predictor: Predictor | MulticlassPredictor
    report: Mapping[str, Any]
    standardisation: Standardisation | None = None
    source: Source = field(default_factory=Source)
    alpha: Floats | None = None

    @property
    def status(self) -> str:
        """``"optimal"`` if every function was proved to be."""
        return str(self.report["status"])

    @property
    def objective(self) -> float:
        """The primal objective, summed over the functions."""
        return float(self.report["certificate"]["objective"])

    @property
    def gap(self) -> float:
        """The worst certified gap among the functions."""
        return float(self.report["certificate"]["gap"])

    @property
    def classes(self) -> Any:
        """The labels in order, or None unless it is a classifier."""
        return self.predictor.classes

    @property
    def output(self) -> Output:
        """What ``predict`` returns, in the terms of ``Predictor.output``."""
        return self.predictor.output if isinstance(self.predictor, Predictor) else "classes"

    @property
    def width(self) -> int:
        """The number of features."""
        return int(self._functions.width)

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The features' names, if they had any."""
        names: tuple[str, ...] | None = self._functions.columns
        return names

    def decision_function(self, X: Any) -> Floats:
        """The decision values of raw features: with many classes, a score for each."""
        return self.predictor.decision_function(self._prepared(X))

    def predict(self, X: Any) -> Any:
        """The predictions for raw features."""
        return self.predictor.predict(self._prepared(X))

    def with_zero_feature(self) -> "Model":
        """The same model, trained with one more feature that was zero in every row."""
        functions, scaling = self._functions, self.standardisation
        expansion = "coefficients" if functions.points is None else "points"
        changes = {expansion: _extended(getattr(functions, expansion)), "columns": None}
        predictor: Predictor | MulticlassPredictor
        if isinstance(self.predictor, Predictor):
            function = replace(functions, centre=_extended(functions.centre), **changes)
            predictor = replace(self.predictor, function=function)
        else:
            predictor = replace(functions, width=self.width + 1, **changes)
        if scaling is not None:
            scaling = Standardisation(_extended(scaling.mean), np.append(scaling.scale, 1.0))
        return replace(self, predictor=predictor, standardisation=scaling)

    @property
    def _functions(self) -> Any:
        return self.predictor.function if isinstance(self.predictor, Predictor) else self.predictor

    def _prepared(self, X: Any) -> Any:
        if self.standardisation is None:
            return X
        points = Points.of(X, copy=False).aligned(self.width, self.columns)
        return self.standardisation.apply(points.matrix)


def _extended(array: Any) -> Any:
    """A vector or a matrix with a zero after each row."""
    if array is None:
        return None
    if array.ndim == 1:
        return np.append(array, 0.0)
    return join([array, np.zeros((array.shape[0], 1))], axis=1)
