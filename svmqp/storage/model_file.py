"""A ``Model`` as a header and arrays, and back again with every size checked."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from svmqp.files.archive import Archive, require_fit, write_archive
from svmqp.files.atomic import FilePath
from svmqp.modelling.coupling import Sigmoids
from svmqp.modelling.voting import MulticlassPredictor
from svmqp.numerics.arrays import Floats
from svmqp.numerics.limits import require_memory
from svmqp.numerics.validation import as_count
from svmqp.storage.encoding import Encoding
from svmqp.storage.model import Model, Source, Standardisation
from svmqp.storage.predictor_codec import predictor_contents, read_predictor


def write_model(file: FilePath, model: Model) -> None:
    """Write a model file, whole or not at all."""
    header, arrays = predictor_contents(model.predictor)
    header |= {"source": asdict(model.source), "report": model.report}
    header |= {name: True for name in ("break_ties", "by_pairs") if getattr(model, name)}
    if (encoding := model.encoding) is not None:
        header["encoding"] = {
            "names": encoding.names,
            "categories": dict(encoding.categories),
            "is_needed": encoding.is_needed,
        }
        arrays["medians"] = encoding.medians
    for part in (model.standardisation, model.sigmoids):
        arrays |= {} if part is None else vars(part)
    if model.alpha is not None:
        header["samples"], support = len(model.alpha), model.alpha.nonzero()[0]
        arrays |= {"support": support, "alpha": model.alpha[support]}
    write_archive(file, header, {name: a for name, a in arrays.items() if a is not None})


def read_model(archive: Archive) -> Model:
    """The model in an open file."""
    header = archive.header
    model = Model(read_predictor(archive), dict(header["report"]))
    features = model.width
    encoding = _read_encoding(archive, features)
    model = replace(
        model,
        standardisation=_read_standardisation(archive, features),
        source=_read_source(header["source"], features if encoding is None else encoding.width),
        alpha=_read_alpha(archive),
        encoding=encoding,
    )
    if not isinstance(predictor := model.predictor, MulticlassPredictor):
        return model
    sigmoids = None
    if "slopes" in archive:
        pairs = len(predictor.classes) * (len(predictor.classes) - 1) // 2
        sigmoids = Sigmoids(archive.floats("slopes", pairs), archive.floats("offsets", pairs))
    break_ties, by_pairs = bool(header.get("break_ties")), bool(header.get("by_pairs"))
    return replace(model, sigmoids=sigmoids, break_ties=break_ties, by_pairs=by_pairs)


def _read_encoding(archive: Archive, features: int) -> Encoding | None:
    if (saved := archive.header.get("encoding")) is None:
        return None
    encoding = Encoding(
        None if saved["names"] is None else tuple(map(str, saved["names"])),
        archive.floats("medians", None),
        {int(at): tuple(map(str, each)) for at, each in saved["categories"].items()},
        bool(saved["is_needed"]),
    )
    fits = encoding.features == features and len(encoding.numeric) == len(encoding.medians)
    require_fit(
        fits and (encoding.names is None or len(encoding.names) == encoding.width), "encoding"
    )
    return encoding


def _read_standardisation(archive: Archive, width: int) -> Standardisation | None:
    if "scale" not in archive:
        return None
    scale = archive.floats("scale", width)
    require_fit(scale.min() > 0, "scale")
    return Standardisation(archive.floats("mean", width) if "mean" in archive else None, scale)


def _read_source(saved: dict[str, Any], width: int) -> Source:
    positions = None if saved["positions"] is None else tuple(saved["positions"])
    source = Source(**{**saved, "positions": positions})
    require_fit(source.index_base in (None, 0, 1), "index_base")
    require_fit(len(source.separator or ",") == 1 and source.decimal in (None, ".", ","), "source")
    if positions is not None or source.table_width is not None:
        table = range(as_count(source.table_width, "table_width"))
        used = (*(positions or ()), source.label_position or 0, source.query_position or 0)
        fits = len(used) == width + 2 and all(type(at) is int and at in table for at in used)
        require_fit(fits, "source")
    return source


def _read_alpha(archive: Archive) -> Floats | None:
    if "alpha" not in archive:
        return None
    samples, support = archive.header["samples"], archive.array("support", "i", (None,))
    require_memory(8 * samples, f"a multiplier for each of {samples:,} samples")
    alpha = np.zeros(samples)
    alpha[support] = archive.floats("alpha", len(support))
    return alpha
