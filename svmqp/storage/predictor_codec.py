"""Fitted functions as part of a model file, and back again with every size checked."""

from typing import Any, get_args

import numpy as np
import scipy.sparse as sp

from svmqp.files.archive import Archive, require_fit
from svmqp.kernels.definitions import Kernel, Linear, Precomputed
from svmqp.kernels.storage import kernel_from_json, kernel_to_json
from svmqp.modelling.fitted import FittedFunction, Output, Predictor
from svmqp.modelling.voting import MulticlassPredictor, Strategy
from svmqp.numerics.arrays import Matrix, is_dense
from svmqp.numerics.limits import require_width
from svmqp.numerics.validation import as_choice, as_count, as_finite, as_number
from svmqp.storage.label_codec import labels_from_json, labels_to_json
from svmqp.storage.model import AnyPredictor, SeveralFunctions

Contents = tuple[dict[str, Any], dict[str, Any]]
"""Entries of the header, and arrays by name. An array that is None is left out."""


def predictor_contents(predictor: AnyPredictor) -> Contents:
    """What a file holds of a predictor."""
    classes = None if predictor.classes is None else labels_to_json(predictor.classes)
    if isinstance(predictor, MulticlassPredictor):
        header, arrays = _basis_contents(predictor)
        header |= {"output": "classes", "strategy": predictor.strategy}
        arrays |= {"intercepts": predictor.intercepts, "counts": predictor.counts}
        arrays["kernel_columns"] = predictor.support
    elif isinstance(predictor, Predictor):
        header, arrays = _function_contents(predictor.function)
        header["output"] = predictor.output
    else:
        header, arrays = {"output": predictor.output, "functions": []}, {}
        for number, (name, function) in enumerate(predictor.functions.items()):
            own_header, own_arrays = _function_contents(function)
            header["functions"].append({"name": name, **own_header})
            arrays |= {f"function{number}/{key}": array for key, array in own_arrays.items()}
        header["variables"] = {name: at.tolist() for name, at in predictor.variables.items()}
    return header | {"classes": classes}, arrays


def read_predictor(archive: Archive) -> AnyPredictor:
    """The inverse of ``predictor_contents``."""
    header = archive.header
    classes: Any = None if header["classes"] is None else labels_from_json(header["classes"])
    if "strategy" in header:
        return _read_multiclass(archive, classes)
    if "functions" in header:
        functions = {
            str(own["name"]): _read_function(archive.part(f"function{number}/", own))
            for number, own in enumerate(header["functions"])
        }
        outputs = sum(np.size(function.intercept) for function in functions.values())
        require_fit(outputs and (classes is None or len(classes) == outputs), "the classes")
        variables = {name: as_finite(at, name) for name, at in header["variables"].items()}
        return SeveralFunctions(functions, variables, classes)
    output: Any = as_choice(header["output"], "output", get_args(Output))
    require_fit(len(classes) == 2 if output == "classes" else classes is None, "the classes")
    return Predictor(_read_function(archive), output, classes)


def _function_contents(function: FittedFunction) -> Contents:
    header, arrays = _basis_contents(function)
    header["intercept"] = np.asarray(function.intercept).tolist()
    return header, arrays | {"centre": function.centre}


def _basis_contents(basis: FittedFunction | MulticlassPredictor) -> Contents:
    header = {
        "kernel": kernel_to_json(basis.kernel),
        "width": int(basis.width),
        "columns": basis.columns,
    }
    arrays: dict[str, Any] = {"coefficients": basis.coefficients}
    if (points := basis.points) is None or is_dense(points):
        return header, arrays | {"points": points}
    parts = ("data", "indices", "indptr")
    return header, arrays | {f"points_{part}": getattr(points, part) for part in parts}


def _read_basis(archive: Archive) -> tuple[Kernel, int, Matrix | None, Any]:
    """The kernel, the number of features, the support vectors and the features' names."""
    header = archive.header
    require_width(width := as_count(header["width"], "width"), "the model")
    kernel = kernel_from_json(header["kernel"])
    columns = None if header["columns"] is None else tuple(map(str, header["columns"]))
    require_fit(columns is None or len(columns) == width, "the number of names")
    points = _read_points(archive, width)
    require_fit(points is not None or isinstance(kernel, Linear | Precomputed), "the kernel")
    if points is not None and points.shape[0]:
        kernel = kernel.for_data(points)  # Its columns and weights must fit them.
    return kernel, width, points, columns


def _read_function(archive: Archive) -> FittedFunction:
    kernel, width, points, columns = _read_basis(archive)
    read: Any = as_finite if isinstance(archive.header["intercept"], list) else as_number
    intercept = read(archive.header["intercept"], "intercept")
    terms = width if points is None else points.shape[0]
    return FittedFunction(
        kernel,
        archive.floats("coefficients", terms, *np.shape(intercept)),
        intercept,
        points,
        archive.floats("centre", width) if "centre" in archive else None,
        columns,
    )


def _read_multiclass(archive: Archive, classes: Any) -> MulticlassPredictor:
    kernel, width, points, columns = _read_basis(archive)
    strategy: Any = as_choice(archive.header["strategy"], "strategy", get_args(Strategy))
    require_fit((count := len(classes)) >= 2, "the classes")
    models = count if strategy == "ovr" and count > 2 else count * (count - 1) // 2
    terms = width if points is None else points.shape[0]
    support = counts = None
    if "kernel_columns" in archive:
        support = archive.array("kernel_columns", "i", (None,)).astype(np.intp)
        require_fit(points is None and ((support >= 0) & (support < width)).all(), "kernel_columns")
        terms = len(support)
    if "counts" in archive:
        counts = archive.array("counts", "i", (count,)).astype(np.intp)
        require_fit(counts.min() >= 0 and sum(counts.tolist()) == terms, "counts")
        require_fit(points is not None or support is not None, "counts")
        require_fit(strategy == "ovo" or count == 2, "counts")
    return MulticlassPredictor(
        kernel,
        classes,
        strategy,
        width,
        archive.floats("intercepts", models),
        archive.floats("coefficients", models if counts is None else count - 1, terms),
        points=points,
        support=support,
        counts=counts,
        columns=columns,
    )


def _read_points(archive: Archive, width: int) -> Matrix | None:
    if "points_data" not in archive:
        return archive.floats("points", None, width) if "points" in archive else None
    indices, starts = (archive.array(f"points_{n}", "i", (None,)) for n in ("indices", "indptr"))
    parts = archive.floats("points_data", len(indices)), indices, starts
    # Compiled loops trust these, so one index out of range would be a crash.
    require_fit((np.diff(starts) >= 0).all() and starts.min() >= 0, "points_indptr")
    points = sp.csr_array(parts, shape=(len(starts) - 1, width))
    points.check_format(full_check=True)
    return points
