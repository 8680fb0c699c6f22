"""A ``Model`` as a header and arrays, and back again with every size checked."""

from dataclasses import asdict
from typing import Any, get_args

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError
from svmqp.files.archive import Archive, write_archive
from svmqp.files.atomic import FilePath
from svmqp.kernels.definitions import RBF, Kernel, Linear, Polynomial, Precomputed
from svmqp.modelling.fitted import FittedFunction, Output, Predictor
from svmqp.modelling.voting import MulticlassPredictor, Strategy
from svmqp.numerics.arrays import Floats, Matrix, is_dense
from svmqp.numerics.limits import require_memory, require_width
from svmqp.numerics.validation import as_choice, as_count, as_number
from svmqp.storage.label_codec import labels_from_json, labels_to_json
from svmqp.storage.model import Model, Source, Standardisation

_KERNELS: dict[str, Any] = {
    "linear": Linear,
    "polynomial": Polynomial,
    "rbf": RBF,
    "precomputed": Precomputed,
}


def write_model(file: FilePath, model: Model) -> None:
    """Write a model file, whole or not at all."""
    predictor = model.predictor
    functions: Any = predictor.function if isinstance(predictor, Predictor) else predictor
    header = {
        "kernel": _kernel_to_json(functions.kernel),
        "width": model.width,
        "columns": model.columns,
        "output": model.output,
        "classes": None if model.classes is None else labels_to_json(model.classes),
        "source": asdict(model.source),
        "report": model.report,
    }
    arrays = {"coefficients": functions.coefficients}
    if isinstance(predictor, Predictor):
        header["intercept"] = functions.intercept
        arrays["centre"] = functions.centre
    else:
        header["strategy"] = predictor.strategy
        arrays |= {"intercepts": predictor.intercepts, "counts": predictor.counts}
    if (points := functions.points) is None or is_dense(points):
        arrays["points"] = points
    else:
        arrays |= {
            f"points_{part}": getattr(points, part) for part in ("data", "indices", "indptr")
        }
    if model.standardisation is not None:
        arrays |= vars(model.standardisation)
    if model.alpha is not None:
        header["samples"], support = len(model.alpha), model.alpha.nonzero()[0]
        arrays |= {"support": support, "alpha": model.alpha[support]}
    write_archive(file, header, {name: a for name, a in arrays.items() if a is not None})


def read_model(archive: Archive) -> Model:
    """The model in an open file."""
    header = archive.header
    require_width(width := as_count(header["width"], "width"), "the model")
    settings = dict(header["kernel"])
    kernel = _KERNELS[settings.pop("name")](**settings)
    columns = None if header["columns"] is None else tuple(map(str, header["columns"]))
    _require(columns is None or len(columns) == width, "the number of names")
    classes = None if header["classes"] is None else labels_from_json(header["classes"])
    points = _read_points(archive, width)
    _require(points is not None or isinstance(kernel, Linear | Precomputed), "the kernel")
    read = _read_many if "strategy" in header else _read_one
    return Model(
        read(archive, kernel, classes, points, columns),
        dict(header["report"]),
        _read_standardisation(archive, width),
        _read_source(header["source"], width),
        _read_alpha(archive),
    )


def _kernel_to_json(kernel: Any) -> dict[str, Any]:
    for name, kind in _KERNELS.items():
        if type(kernel) is kind:
            return {"name": name, **asdict(kernel)}
    raise InputError(
        f"the callable kernel {kernel!r} cannot be saved, because a model file holds no code; "
        "use Linear, Polynomial, RBF or Precomputed, or pickle the solution"
    )


def _read_one(
    archive: Archive, kernel: Kernel, classes: Any, points: Matrix | None, columns: Any
) -> Predictor:
    header, width = archive.header, archive.header["width"]
    output: Any = as_choice(header["output"], "output", get_args(Output))
    _require(len(classes) == 2 if output == "classes" else classes is None, "the classes")
    function = FittedFunction(
        kernel,
        archive.floats("coefficients", width if points is None else points.shape[0]),
        as_number(header["intercept"], "intercept"),
        points,
        archive.floats("centre", width) if "centre" in archive else None,
        columns,
    )
    return Predictor(function, output, classes)


def _read_many(
    archive: Archive, kernel: Kernel, classes: Any, points: Matrix | None, columns: Any
) -> MulticlassPredictor:
    header, count = archive.header, len(classes)
    strategy: Any = as_choice(header["strategy"], "strategy", get_args(Strategy))
    _require(count >= 2, "the classes")
    models = count if strategy == "ovr" and count > 2 else count * (count - 1) // 2
    across = header["width"] if points is None else points.shape[0]
    counts = None
    if "counts" in archive:
        counts = archive.array("counts", "i", (count,)).astype(np.intp)
        _require(counts.min() >= 0 and sum(counts.tolist()) == across, "counts")
        _require(points is not None and (strategy == "ovo" or count == 2), "counts")
    return MulticlassPredictor(
        kernel,
        classes,
        strategy,
        header["width"],
        archive.floats("intercepts", models),
        archive.floats("coefficients", models if counts is None else count - 1, across),
        points=points,
        counts=counts,
        columns=columns,
    )


def _read_points(archive: Archive, width: int) -> Matrix | None:
    if "points_data" not in archive:
        return archive.floats("points", None, width) if "points" in archive else None
    indices, starts = (archive.array(f"points_{n}", "i", (None,)) for n in ("indices", "indptr"))
    parts = archive.floats("points_data", len(indices)), indices, starts
    # Compiled loops trust these, so one index out of range would be a crash.
    _require((np.diff(starts) >= 0).all() and starts.min() >= 0, "points_indptr")
    points = sp.csr_array(parts, shape=(len(starts) - 1, width))
    points.check_format(full_check=True)
    return points


def _read_standardisation(archive: Archive, width: int) -> Standardisation | None:
    if "scale" not in archive:
        return None
    scale = archive.floats("scale", width)
    _require(scale.min() > 0, "scale")
    return Standardisation(archive.floats("mean", width) if "mean" in archive else None, scale)


def _read_source(saved: dict[str, Any], width: int) -> Source:
    positions = None if saved["positions"] is None else tuple(saved["positions"])
    source = Source(**{**saved, "positions": positions})
    _require(source.index_base in (None, 0, 1), "index_base")
    if positions is not None or source.table_width is not None:
        table = range(as_count(source.table_width, "table_width"))
        used = (*(positions or ()), source.label_position or 0)
        _require(
            len(used) == width + 1 and all(type(c) is int and c in table for c in used), "source"
        )
    return source


def _read_alpha(archive: Archive) -> Floats | None:
    if "alpha" not in archive:
        return None
    samples, support = archive.header["samples"], archive.array("support", "i", (None,))
    require_memory(8 * samples, f"a multiplier for each of {samples:,} samples")
    alpha = np.zeros(samples)
    alpha[support] = archive.floats("alpha", len(support))
    return alpha


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} does not fit the rest of the model")
