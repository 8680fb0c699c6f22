"""A ``Model`` as the text file that LIBSVM's ``svm-predict`` reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.files.atomic import FilePath, replacing
from svmqp.kernels.definitions import Precomputed
from svmqp.numerics.arrays import Floats, Matrix, take_rows
from svmqp.storage.libsvm_layout import KERNEL_NAMES, as_machine, cannot_hold
from svmqp.storage.model import Model

_FORMAT = "a LIBSVM model file"
_TYPES = {
    "classes": "c_svc",
    "inliers": "one_class",
    "values": "epsilon_svr",
    "none": "epsilon_svr",
}


def write_libsvm(file: FilePath, model: Model) -> None:
    """Write the file, whole or not at all, or name what it cannot hold."""
    machine = as_machine(model.predictor, _FORMAT)
    if model.encodes:
        raise cannot_hold(_FORMAT, "the encoding of text and missing cells")
    if model.standardisation is not None:
        raise cannot_hold(_FORMAT, "a standardisation; scale the data first, as with svm-scale")
    if model.break_ties:
        raise cannot_hold(_FORMAT, "break_ties=True")
    kernel, vectors, counts = machine.kernel, machine.vectors, machine.counts
    labels = None if counts is None else _as_labels(model.predictor.classes)
    # A value is positive for the first label of its pair in the file. Two classes are listed in
    # falling order, so that their values keep their sign.
    sign = 1.0 if labels is None or len(labels) == 2 else -1.0
    coefficients = sign * machine.coefficients
    if labels is not None and counts is not None and len(labels) == 2:
        order = np.arange(vectors.shape[0])[::-1]
        labels, counts = labels[::-1], counts[::-1]
        vectors, coefficients = take_rows(vectors, order), coefficients[:, order]
    sigmoids, base = model.sigmoids, 0 if model.source.index_base == 0 else 1
    if isinstance(kernel, Precomputed):
        vectors, base = _serial_numbers(vectors, model), 0
    header = {
        "svm_type": _TYPES[model.output],
        "kernel_type": KERNEL_NAMES[type(kernel)],
        **{name: getattr(kernel, name, None) for name in ("degree", "gamma", "coef0")},
        "nr_class": 2 if labels is None else len(labels),
        "total_sv": vectors.shape[0],
        "rho": -sign * machine.intercepts,
        "label": labels,
        "probA": None if sigmoids is None else -sigmoids.slopes,
        "probB": None if sigmoids is None else -sign * sigmoids.offsets,
        "nr_sv": counts,
    }
    with replacing(file) as draft, draft.open("w", encoding="ascii", newline="\n") as stream:
        for key, values in header.items():
            if values is not None:
                print(key, *np.ravel(values).tolist(), file=stream)
        print("SV", file=stream)
        stream.writelines(_lines(coefficients, vectors, base))


def _as_labels(classes: Any) -> list[int]:
    labels = [each.item() if isinstance(each, np.generic) else each for each in classes]
    for label in labels:
        if type(label) not in (int, float) or label % 1 or abs(label) >= 2**31:
            raise cannot_hold(_FORMAT, f"the label {label!r}: its labels are 32-bit integers")
    return list(map(int, labels))


def _serial_numbers(rows: Matrix, model: Model) -> Any:
    """The training rows by the numbers that their file gave them."""
    rows, source = rows.astype(np.int64), model.source
    if source.index_base is None or source.positions is None:
        return rows
    return np.array(source.positions)[rows - 1] + 1


def _lines(coefficients: Floats, vectors: Matrix, base: int) -> Iterator[str]:
    rows = sp.csr_array(vectors)
    rows.sort_indices()
    for own, start, stop in zip(coefficients.T, rows.indptr, rows.indptr[1:], strict=False):
        indices, values = (rows.indices[start:stop] + base).tolist(), rows.data[start:stop].tolist()
        entries = map("{}:{}".format, indices, values)
        yield " ".join([*map(str, own.tolist()), *entries]) + "\n"
