"""The text file that LIBSVM's ``svm-train`` writes, as a ``Model``."""

import re
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError, TooLargeError
from svmqp.files.svmlight import read_svmlight
from svmqp.files.text import read_text
from svmqp.kernels.definitions import RBF, Kernel, Linear, Polynomial, Precomputed
from svmqp.modelling.coupling import Sigmoids
from svmqp.modelling.fitted import FittedFunction, Output, Predictor
from svmqp.modelling.voting import MulticlassPredictor
from svmqp.numerics.arrays import Floats, Indices, Matrix, compacted, dense
from svmqp.numerics.limits import require_width
from svmqp.storage.model import Model, Source

_OUTPUTS: dict[str, Output] = {
    "c_svc": "classes",
    "nu_svc": "classes",
    "one_class": "inliers",
    "epsilon_svr": "values",
    "nu_svr": "values",
}
_END_OF_HEADER = re.compile(r"^[ \t]*SV[ \t]*\n", re.MULTILINE)


class _Header:
    """The lines above ``SV``: a key, and then its values."""

    def __init__(self, text: str) -> None:
        self._values = {key: rest for key, *rest in filter(None, map(str.split, text.split("\n")))}

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def words(self, key: str, count: int = 1) -> list[str]:
        if len(words := self._values.get(key, [])) != count:
            raise ValueError(f"{key} should have {count} values, and has {len(words)}")
        return words

    def integers(self, key: str, count: int = 1) -> Indices:
        return np.array([int(word) for word in self.words(key, count)], dtype=np.int64)

    def floats(self, key: str, count: int = 1) -> Floats:
        return _finite(self.words(key, count), key)


def read_libsvm(file: str) -> Model:
    """The model in a file. It has no certificate, and may have more features than it uses."""
    text = read_text(file)
    try:
        return _parse(text)
    except TooLargeError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(f"cannot use the LIBSVM model file {file}: {error}") from None


def _parse(text: str) -> Model:
    if not (end := _END_OF_HEADER.search(text)):
        raise ValueError("it has no line 'SV', so it may be truncated")
    if not text.endswith("\n"):
        raise ValueError("its last line has no line end, so it may be truncated; if not, add one")
    header = _Header(text[: end.start()])
    if (output := _OUTPUTS.get(kind := header.words("svm_type")[0])) is None:
        raise ValueError(f"unknown svm_type {kind!r}")
    kernel, count = _kernel(header), int(header.integers("nr_class")[0])
    if count < 2 or (count > 2 and output != "classes"):
        raise ValueError(f"nr_class is {count}")
    rho = header.floats("rho", count * (count - 1) // 2)
    coefficients, vectors = _support_vectors(text, end.end(), count - 1)
    if (total := header.integers("total_sv")[0]) != vectors.shape[0]:
        raise ValueError(f"total_sv is {total}, but it has {vectors.shape[0]}; it may be truncated")

    base = 1 if isinstance(kernel, Precomputed) else int(vectors.indices.all())
    source, report = Source(index_base=base, open_width=True), {"status": "unknown"}
    width, points, support = _basis(kernel, vectors, base)
    if output != "classes":
        function = _function(kernel, coefficients[0], -float(rho[0]), width, points, support)
        return Model(Predictor(function, output), report, source=source)

    labels, counts = header.integers("label", count), header.integers("nr_sv", count)
    if len(set(labels.tolist())) < count or counts.min() < 0 or sum(counts.tolist()) != total:
        raise ValueError("label and nr_sv do not fit the support vectors")
    # A value in the file is positive for the first label of its pair, and ours for the second.
    sign = 1.0 if count == 2 and labels[0] > labels[1] else -1.0
    predictor = MulticlassPredictor(
        kernel,
        np.sort(labels) if count == 2 else labels,
        "ovo",
        width,
        -sign * rho,
        sign * coefficients,
        points=points,
        support=support,
        counts=counts.astype(np.intp) if count > 2 else None,
    )
    sigmoids = None
    if "probA" in header:
        slopes, offsets = -header.floats("probA", len(rho)), header.floats("probB", len(rho))
        sigmoids = Sigmoids(slopes, -sign * offsets)
    return Model(predictor, report, source=source, sigmoids=sigmoids)


def _kernel(header: _Header) -> Kernel:
    match name := header.words("kernel_type")[0]:
        case "linear":
            return Linear()
        case "precomputed":
            return Precomputed()
        case "rbf":
            return RBF(header.floats("gamma")[0])
        case "polynomial":
            degree = int(header.integers("degree")[0])
            return Polynomial(degree, header.floats("gamma")[0], header.floats("coef0")[0])
    raise ValueError(f"svmqp has no {name} kernel")


def _support_vectors(text: str, start: int, opponents: int) -> tuple[Floats, Matrix]:
    """A row of coefficients for each opponent, and the vectors with the file's own indices."""
    lines = [line.split(None, opponents) for line in text[start:].split("\n") if line.strip()]
    if not lines:
        return np.zeros((opponents, 0)), sp.csr_array((0, 1))
    if any(len(line) < opponents for line in lines):
        raise ValueError(f"a support vector has fewer than {opponents} coefficients")
    coefficients = _finite([line[:opponents] for line in lines], "a coefficient")
    rows = "".join(f"0 {''.join(line[opponents:])}\n" for line in lines)
    vectors = read_svmlight("\n" * text.count("\n", 0, start) + rows, "SV").X
    return np.ascontiguousarray(coefficients.T), vectors


def _basis(kernel: Kernel, vectors: Matrix, base: int) -> tuple[int, Any, Any]:
    """The least width, and the support vectors or, for a precomputed kernel, their columns."""
    if not isinstance(kernel, Precomputed):
        points = vectors[:, base:]
        points.resize(points.shape[0], max(points.shape[1], 1))
        return points.shape[1], compacted(points), None
    serials = dense(vectors[:, :1])[:, 0]
    if (serials < 1).any() or (serials % 1).any():
        raise ValueError("a support vector of a precomputed kernel lacks its 0:serial")
    require_width(width := int(serials.max(initial=1)), "the kernel")
    return width, None, serials.astype(np.intp) - 1


def _function(
    kernel: Kernel, coefficients: Floats, intercept: float, width: int, points: Any, support: Any
) -> FittedFunction:
    if support is not None:
        by_column = np.bincount(support, coefficients, width).astype(np.float64)
        return FittedFunction(kernel, by_column, intercept)
    if isinstance(kernel, Linear):
        return FittedFunction(kernel, points.T @ coefficients, intercept)
    centre = kernel.centre(points) if len(coefficients) else None
    return FittedFunction(kernel, coefficients, intercept, points, centre)


def _finite(words: Any, what: str) -> Floats:
    if not np.isfinite(numbers := np.array(words, dtype=np.float64)).all():
        raise ValueError(f"{what} is not finite")
    return numbers
