"""An estimator around a user's own model."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from svmqp.batch.separate import run_from
from svmqp.errors import InputError
from svmqp.estimators.base import CertifiedEstimator, as_points
from svmqp.estimators.streamed import ScoredInBlocks
from svmqp.kernels.definitions import Kernel, Precomputed
from svmqp.kernels.matrices import GramCache
from svmqp.modelling.blockwise import blockwise
from svmqp.modelling.fitted import Predictor
from svmqp.modelling.problem import Problem
from svmqp.modelling.targets import row_weights
from svmqp.multiclass.labels import Labels
from svmqp.numerics.arrays import Floats
from svmqp.numerics.validation import as_choice, as_vector
from svmqp.solving.backend import Backend
from svmqp.solving.solution import Solution

_TYPES = {"classification": "classifier", "regression": "regressor", "outliers": "outlier_detector"}


class CustomSVM(ScoredInBlocks, CertifiedEstimator):
    """Fit whatever problem ``build(X, y, **parameters)`` returns, and predict with its function.

    Every keyword of ``build`` that has a default or is given here is a parameter of the estimator,
    which a search can set. Further arguments of ``fit`` go to ``build`` as they are.

    Args:
        build: Returns a ``Problem``. Where that has several functions, the first one predicts.
        task: For ``"classification"``, y arrives as −1 and +1, with one problem for each class
            against the rest where there are more than two. For ``"regression"`` it arrives as
            numbers. For ``"outliers"`` there is no y, and negative values mark outliers.

    >>> import svmqp as sq
    >>> def nonnegative(X, y, C=1.0):
    ...     problem = sq.classification(X, y, C)
    ...     return problem.subject_to(problem.f.w >= 0)
    >>> CustomSVM(nonnegative, C=10).fit([[1], [3]], ["no", "yes"]).predict([[5]]).tolist()
    ['yes']
    """

    build: Callable[..., Problem]
    task: str
    _cache: GramCache | None = None  # A search lends its kernel values for one fit.

    def __init__(
        self,
        build: Callable[..., Problem],
        *,
        task: str = "classification",
        tol: float = 1e-6,
        max_iter: int = -1,
        verbose: bool | int = False,
        backend: str | Backend = "auto",
        formulation: str = "auto",
        warm_start: bool = False,
        **parameters: Any,
    ) -> None:
        self._store(locals())
        self._given: dict[str, Any] = self.__dict__.pop("parameters")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The estimator's own parameters, and those of ``build``."""
        parameters = {**self._build_parameters(), **super().get_params(deep)}
        for owner, kernel in list(parameters.items()) if deep else ():
            if isinstance(kernel, Kernel):
                parameters |= {f"{owner}__{k}": v for k, v in kernel.get_params().items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set the estimator's own parameters, and those of ``build``."""
        parameters = self._with_kernels_changed(parameters)
        own = {name: parameters.pop(name) for name in self._get_param_names() if name in parameters}
        super().set_params(**own)
        known = self._keywords()
        open_ended = any(each.kind == each.VAR_KEYWORD for each in known.values())
        for name in () if open_ended else parameters.keys() - self._given.keys():
            as_choice(name, "parameter", [*known, *self._get_param_names()])
        self._given = {**self._given, **parameters}
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = _TYPES.get(self.task)
        tags.target_tags.required = self.task != "outliers"
        tags.classifier_tags = ClassifierTags() if self.task == "classification" else None
        tags.regressor_tags = RegressorTags() if self.task == "regression" else None
        tags.input_tags.pairwise = isinstance(self._build_parameters().get("kernel"), Precomputed)
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **data: Any) -> Self:
        """Build and solve. ``sample_weight``, if given, and ``data`` go to ``build`` by name."""
        targets: list[tuple[Any, ...]] = [()]
        if as_choice(self.task, "task", _TYPES) == "outliers":
            X = self._unlabelled_data(X, reset=True)
        else:
            X, y = self._training_data(X, y, labels=self.task == "classification")
        matrix = as_points(X).matrix
        if self.task == "regression":
            targets = [(as_vector(y, "y", len(y)),)]
        elif self.task == "classification":
            self.classes_ = Labels.of(y, len(y), sample_weight).classes
            positives = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
            targets = [(np.where(y == label, 1.0, -1.0),) for label in positives]
        if sample_weight is not None:
            data["sample_weight"] = row_weights(sample_weight, matrix.shape[0])
        arguments = {**self._given, **data}
        solutions, self._predictors = [], []
        cache, self._cache = self._cache or GramCache(len(targets)), None
        for model, target in enumerate(targets):
            problem = self.build(matrix, *target, **arguments)
            if not isinstance(problem, Problem) or not problem.functions:
                raise InputError(f"build must return a Problem with a Function, not {problem!r}")
            if problem.functions[0].space.outputs is not None:
                raise InputError(
                    "CustomSVM needs a first Function with one value a row, not outputs="
                )
            solutions.append(run_from(problem, self._options(), self._start(model), cache))
            self._predictors.append(_predictor(problem, solutions[-1]))
        if self.task == "outliers":
            self.offset_ = -float(self._predictors[0].function.b)
        self.n_iter_ = max(solution.iterations for solution in solutions)
        self._report(solutions)
        return self

    @available_if(lambda self: self.task != "regression")  # type: ignore[untyped-decorator]
    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """The function at each row; for more than two classes, a column for each."""
        return self._values(X)

    @available_if(lambda self: self.task == "outliers")  # type: ignore[untyped-decorator]
    @blockwise
    def score_samples(self, X: Any) -> Floats:
        """``decision_function`` without its offset."""
        return self._values(X) + self.offset_

    @blockwise
    def predict(self, X: Any) -> Any:
        """For each row a label, a value, or +1 for an inlier and −1 for an outlier."""
        values = self._values(X)
        if self.task != "classification":
            return values if self.task == "regression" else np.where(values >= 0, 1, -1)
        return self.classes_[values.argmax(axis=1) if values.ndim > 1 else (values > 0) * 1]

    @available_if(lambda self: self.task != "outliers")  # type: ignore[untyped-decorator]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for classification, and R² for regression."""
        return super().score(X, y, sample_weight)

    def _start(self, model: int) -> Solution | None:
        return self._starts[model] if self.warm_start and model < len(self._starts) else None

    def _values(self, X: Any) -> Floats:
        points = as_points(self._unlabelled_data(X, reset=False))
        if self.task == "outliers":
            predictor = self._predictors[0]
            if predictor.output != "sphere":  # Then rows on the boundary get exactly zero.
                predictor = replace(predictor, output="inliers")
            return predictor.decision_function(points)
        columns = [predictor.decision_function(points) for predictor in self._predictors]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def _path_parameters(self) -> Collection[str]:
        # Any of them might. A start that does not fit is dropped, and a poor one costs little.
        return self._build_parameters().keys()

    def _keywords(self) -> dict[str, inspect.Parameter]:
        """The arguments of ``build`` after the data."""
        if not callable(self.build):
            return {}
        found = inspect.signature(self.build).parameters
        own = {"sample_weight", *self._get_param_names()}
        after_data = list(found.items())[1 if self.task == "outliers" else 2 :]
        return {name: each for name, each in after_data if name not in own}

    def _build_parameters(self) -> dict[str, Any]:
        defaults = {name: each.default for name, each in self._keywords().items()}
        known = {name: at for name, at in defaults.items() if at is not inspect.Parameter.empty}
        return {**known, **self._given}


def _predictor(problem: Problem, solution: Solution) -> Predictor:
    assert solution.unknowns is not None
    return solution.predictor or Predictor(solution.unknowns.functions[problem.functions[0].space])
