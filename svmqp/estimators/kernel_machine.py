"""What the estimators with a ``kernel`` parameter share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.utils import _safe_indexing

from svmqp.estimators.base import CertifiedEstimator
from svmqp.kernels.definitions import RBF, Kernel, Linear, Polynomial, Precomputed, as_kernel
from svmqp.modelling.targets import row_weights
from svmqp.numerics.arrays import Floats, Indices, Matrix, dense, row_squares, times
from svmqp.numerics.lazy import refuse_lazy
from svmqp.numerics.limits import require_memory
from svmqp.numerics.validation import as_choice, as_number
from svmqp.solving.solution import Status

KernelChoice = str | Kernel | Callable[[Any, Any], Any]
_KERNELS = ("linear", "poly", "rbf", "precomputed")


class KernelMachine(CertifiedEstimator):
    """Turns scikit-learn's kernel parameters into a ``Kernel``, and a model into its attributes."""

    kernel: KernelChoice
    degree: int
    gamma: float | str
    coef0: float
    _objects: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel in ("precomputed", Precomputed())
        return tags

    @property
    def coef_(self) -> Any:
        """The weights of each binary model, for a linear kernel."""
        if self.kernel not in ("linear", Linear()):
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = self._weights()
        if self._sparse:
            return _sparse(weights)
        weights.flags.writeable = False  # Changing it would not change predictions.
        return weights

    def _weights(self) -> Matrix:
        raise NotImplementedError

    def _scales_gamma(self) -> bool:
        return self.kernel in ("rbf", "poly") and self.gamma == "scale"

    def _takes_objects(self, X: Any) -> bool:
        return callable(self.kernel) and not isinstance(self.kernel, Kernel) and not _is_numeric(X)

    def _gram_if_objects(self, X: Any) -> Any:
        """A callable kernel gets anything but an array of numbers as it is, such as text."""
        refuse_lazy(X, "X")
        self._objects = None
        if not (callable(self.kernel) and self._takes_objects(X)):
            return X
        require_memory(
            24.0 * _shape(X)[0] ** 2, "the kernel matrix", "pass X as an array of numbers"
        )
        self._objects = X.tocsr() if sp.issparse(X) else X
        return self.kernel(X, X)

    def _new_data(self, X: Any) -> Any:
        if self.__sklearn_is_fitted__() and self._objects is not None and callable(self.kernel):
            gram = np.zeros((_shape(X)[0], self.shape_fit_[0]))
            if len(self.support_):
                values: Any = self.kernel(X, self._objects)
                gram[:, self.support_] = values.toarray() if sp.issparse(values) else values
            return gram
        return self._unlabelled_data(X, reset=False)

    def _kernel_for(self, matrix: Matrix, sample_weight: Any) -> Kernel:
        if self._objects is not None:
            return Precomputed()
        if callable(self.kernel) or self.kernel == "sigmoid":  # as_kernel says why not sigmoid.
            names = getattr(self, "feature_names_in_", None)
            kernel = as_kernel(self.kernel)  # type: ignore[arg-type]
            return kernel.for_data(matrix, None if names is None else names.tolist())
        if as_choice(self.kernel, "kernel", _KERNELS) in ("linear", "precomputed"):
            return Linear() if self.kernel == "linear" else Precomputed()
        if not isinstance(self.gamma, str):
            self._gamma = as_number(self.gamma, "gamma", "[0, inf)")
        elif as_choice(self.gamma, "gamma", ("scale", "auto")) == "auto":
            self._gamma = 1 / matrix.shape[1]
        else:
            weights = row_weights(sample_weight, matrix.shape[0])
            variance = float(
                variances(matrix, np.ones(matrix.shape[0]) if weights is None else weights)
            )
            self._gamma = 1 / (matrix.shape[1] * variance) if variance > 0 else 1.0
        if self.kernel == "rbf":
            return RBF(self._gamma) if self._gamma else _Constant(1.0)
        if self._gamma and self.degree != 0:
            return Polynomial(self.degree, self._gamma, self.coef0)
        return _Constant(as_number(self.coef0, "coef0") ** self.degree)

    def _describe(self, X: Any, support: Indices, dual: Floats, kept: Matrix | None) -> None:
        """Set the attributes about support vectors, sharing the predictor's copy if it has one."""
        self.shape_fit_: tuple[int, ...] = _shape(X if self._objects is None else self._objects)
        self.support_: Any = support.astype(np.int32)
        given = self.kernel in ("precomputed", Precomputed()) or (
            callable(self.kernel) and not isinstance(self.kernel, Kernel)
        )
        self._sparse = sp.issparse(X) and not given
        self.dual_coef_ = _sparse(dual) if self._sparse else dual
        if given:
            self.support_vectors_ = np.empty((0, 0))
        else:
            vectors = X[support].astype(np.float64, copy=False) if kept is None else kept
            self.support_vectors_ = _sparse(vectors) if self._sparse else dense(vectors)
        if self._objects is not None:
            self._objects = _safe_indexing(self._objects, support)
            del self.n_features_in_

    @property
    def fit_status_(self) -> int:
        """0 if the fit is proved optimal, and otherwise 1."""
        return int(self.status_ != Status.OPTIMAL)


@dataclass(frozen=True)
class _Constant(Kernel):
    """What ``gamma=0`` and ``degree=0`` leave of a kernel; search grids often start there."""

    value: float

    def values(self, left: Matrix, right: Matrix) -> Floats:
        return np.full((left.shape[0], right.shape[0]), self.value)


def variances(matrix: Matrix, weights: Floats) -> Any:
    """The variance of all entries, with each row counted as often as a line of weights says."""
    shares = weights / (weights.sum(axis=-1, keepdims=True) * matrix.shape[1])

    def moments(entries: Matrix) -> tuple[Floats, Floats]:
        sums = times(entries, np.ones(entries.shape[1]))
        return np.einsum("...i,i", shares, sums), np.einsum("...i,i", shares, row_squares(entries))

    mean, squares = moments(matrix)
    if (mean * mean > 0.99 * squares).any():
        # The difference below would cancel. Data so far from zero is dense, however it is stored.
        entries = dense(matrix)
        mean, squares = moments(entries - entries[shares.argmax() % len(entries), 0])
    return squares - mean * mean


def _sparse(matrix: Matrix) -> Any:
    as_array = get_config().get("sparse_interface") == "sparray"
    return sp.csr_array(matrix) if as_array else sp.csr_matrix(matrix)


def _shape(X: Any) -> tuple[int, ...]:
    return tuple(X.shape) if hasattr(X, "shape") else (len(X),)


def _is_numeric(X: Any) -> bool:
    if not isinstance(X, np.ndarray | list | tuple):
        return False
    try:
        array = np.asarray(X)
    except ValueError:  # Sequences of different lengths.
        return False
    return array.ndim == 2 and array.dtype.kind in "biuf"
