"""What every estimator shares: checked inputs, the solve, and its report."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from svmqp.batch.members import Family, without_data
from svmqp.batch.single import solve_single
from svmqp.errors import AccuracyWarning
from svmqp.estimators.saving import model_of
from svmqp.files.atomic import FilePath
from svmqp.kernels.definitions import Kernel, Linear
from svmqp.modelling.leaves import Points
from svmqp.modelling.targets import row_weights
from svmqp.modelling.voting import Strategy
from svmqp.multiclass.solve import (
    MulticlassProblem,
    MulticlassSolution,
    joint_certificate,
    run_multiclass,
)
from svmqp.numerics.arrays import Matrix
from svmqp.numerics.lazy import is_lazy, refuse_lazy
from svmqp.numerics.validation import as_vector
from svmqp.solving.backend import Backend
from svmqp.solving.options import Options
from svmqp.solving.registry import get_backend
from svmqp.solving.solution import Solution, Status
from svmqp.storage.formats import save_model

_CONVERSION = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": False}


class NotProvedWarning(AccuracyWarning, ConvergenceWarning):  # type: ignore[misc]
    """A fit ended without a proof. Filters for either library's warning catch it."""


class CertifiedEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose fit is one or more certified solves.

    Attributes:
        status_: ``"optimal"`` only if every binary model is proved to be within ``tol``.
        certificates_: One ``Certificate`` for each binary model.
        certificate_: Their summed objective and bound, with their worst gap and violation.
        backend_, formulation_: What solved the model with the worst gap.
    """

    backend: str | Backend
    formulation: str
    tol: float
    max_iter: int
    verbose: bool | int
    warm_start: bool
    _starts: Sequence[Solution] = ()
    _strategy: ClassVar[Strategy | None] = None  # How a classifier deals with many classes.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "certificate_")

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. One such as ``kernel__gamma`` replaces the kernel by a changed copy."""
        super().set_params(**self._with_kernels_changed(parameters))
        return self

    def _with_kernels_changed(self, parameters: dict[str, Any]) -> dict[str, Any]:
        owners = {name.partition("__")[0] for name in parameters if "__" in name}
        current = {**self.get_params(deep=False), **parameters} if owners else {}
        for owner in owners:
            if isinstance(kernel := current.get(owner), Kernel):
                own = [name for name in parameters if name.startswith(f"{owner}__")]
                changes = {name.partition("__")[2]: parameters.pop(name) for name in own}
                parameters[owner] = kernel.with_params(**changes)
        return parameters

    def save(self, file: FilePath, format: str = "svmqp") -> None:
        """Write a model file for ``svmqp.load``, or with ``format="libsvm"`` for LIBSVM too."""
        save_model(file, model_of(self), format)

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's ``locals()`` unchanged, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _training_data(self, X: Any, y: Any, *, labels: bool = False) -> tuple[Any, Any]:
        """X as an array or CSR matrix, and y as a vector. ``Points`` checks the values of X."""
        self.__dict__.pop("certificate_", None)  # A fit that fails must not leave half a model.
        refuse_lazy(X, "X")
        refuse_lazy(y, "y")
        plain = _is_plain(X, 2, "f") and _is_plain(y, 1, "biufU") and X.shape[0] == len(y)
        if plain and (y.dtype.kind != "f" or np.isfinite(y).all()):
            self._note_plain_features(X)
        else:
            X, y = validate_data(self, X, y, y_numeric=not labels, **_CONVERSION)
        if labels and not _is_discrete(y):
            check_classification_targets(y)
        return X, y

    def _unlabelled_data(self, X: Any, *, reset: bool) -> Any:
        """X as an array or CSR matrix: new data, or with ``reset`` training data."""
        if reset:
            self.__dict__.pop("certificate_", None)
        elif not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if not _is_plain(X, 2, "f"):
            refuse_lazy(X, "X")
            return validate_data(self, X, reset=reset, **_CONVERSION)
        if reset:
            self._note_plain_features(X)
        elif X.shape[1] != self.n_features_in_ or hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)  # For its error or warning.
        return X

    def _note_plain_features(self, X: Any) -> None:
        self.n_features_in_ = X.shape[1]
        self.__dict__.pop("feature_names_in_", None)

    def _family(self) -> Family | None:
        """The family of its binary problems, after checking its parameters; None if it has none."""
        return None

    def _points(self, X: Any) -> Points:
        """The data as the family takes it."""
        return as_points(X)

    def _kernel_for(self, matrix: Matrix, sample_weight: Any) -> Kernel:
        return Linear()

    def _scales_gamma(self) -> bool:
        """Whether the kernel depends on the training data."""
        return False

    def _takes_objects(self, X: Any) -> bool:
        """Whether X goes to a callable kernel as it is."""
        return False

    def _path_parameters(self) -> Collection[str]:
        """The parameters that change neither the rows of the problem nor its kernel."""
        return ("C", "nu", "epsilon")

    def _iteration_limit(self) -> int | None:
        return None if self.max_iter == -1 else self.max_iter

    def _options(self) -> Options:
        return Options(
            get_backend(self.backend),
            self.formulation,
            tol=self.tol,
            max_iter=self._iteration_limit(),
            verbose=bool(self.verbose),
        )

    def _solve_single(self, family: Family, points: Points, y: Any, sample_weight: Any) -> Solution:
        return solve_single(
            family,
            points,
            None if y is None else as_vector(y, "y", len(points)),
            self._kernel_for(points.matrix, sample_weight),
            row_weights(sample_weight, len(points)),
            self._options(),
            self._starts[:1] if self.warm_start else (),
        )

    def _solve_multiclass(
        self, problem: MulticlassProblem, *, probabilities: bool = False
    ) -> MulticlassSolution:
        starts = self._starts if self.warm_start else None
        return run_multiclass(problem, self._options(), starts, probabilities=probabilities)

    def _report(self, solutions: Sequence[Solution]) -> None:
        """Finish a fit by recording what was proved."""
        worst = max(solutions, key=lambda solution: solution.certificate.error)
        self.status_, self.backend_, self.formulation_ = (
            worst.status,
            worst.backend,
            worst.formulation,
        )
        self.certificates_ = tuple(solution.certificate for solution in solutions)
        self.certificate_ = joint_certificate(solutions)
        is_kept = self.warm_start and not is_lazy(worst.alpha)
        self._starts = [without_data(each, as_start=True) for each in solutions if is_kept]
        self._warn_unless_optimal(worst)

    def _warn_unless_optimal(self, worst: Solution) -> None:
        if worst.status != Status.OPTIMAL:
            advice = "raise max_iter" if worst.status == Status.LIMIT else "scale the features"
            warnings.warn(
                f"{type(self).__name__} did not converge on {worst.backend}: the certified error "
                f"is {worst.certificate.error:.1e}, and tol is {self.tol:g}; {advice}",
                NotProvedWarning,
                stacklevel=4,
            )


def as_points(X: Any) -> Points:
    """Checked data that no problem needs to copy, since no problem outlives its fit."""
    return Points.of(X, copy=False)


def _is_plain(array: Any, dimensions: int, kinds: str) -> bool:
    """Whether scikit-learn's conversions, which cost as much as a small solve, can be skipped."""
    kinds_of_array = (np.ndarray, sp.csr_array, sp.csr_matrix) if dimensions == 2 else (np.ndarray,)
    return (
        type(array) in kinds_of_array
        and array.ndim == dimensions
        and array.size > 0
        and array.dtype.kind in kinds
    )


def _is_discrete(y: Any) -> bool:
    if y.dtype.kind == "f":
        return bool((y == y.round()).all())
    return y.dtype.kind in "biuU"
