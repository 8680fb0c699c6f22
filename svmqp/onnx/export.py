"""A saved model, with its encoding and standardisation, as an ONNX file."""

import json
from typing import Any

import numpy as np
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from svmqp.files.atomic import FilePath, replacing
from svmqp.onnx.converters import SavedModel
from svmqp.storage.encoding import Encoding
from svmqp.storage.model import Model, Standardisation


def write_onnx(file: FilePath, model: Model) -> None:
    """Write a graph that takes raw features: one matrix ``X``, or with text an input a column."""
    steps, inputs = [], [("X", FloatTensorType([None, model.width]))]
    if (encoding := model.encoding) is not None and model.encodes:
        steps.append(_encoder(encoding))
        if encoding.categories:
            inputs = _column_inputs(encoding)
    if model.standardisation is not None:
        steps.append(_scaler(model.standardisation))
    last = SavedModel(model)
    graph = convert_sklearn(
        make_pipeline(*steps, last), "svmqp", inputs, options={id(last): {"zipmap": False}}
    )
    for key, names in (("classes", model.predictor.classes), ("columns", model.columns)):
        if names is not None:
            graph.metadata_props.add(key=key, value=json.dumps(np.asarray(names).tolist()))
    with replacing(file) as draft:
        draft.write_bytes(graph.SerializeToString())


def _column_inputs(encoding: Encoding) -> list[tuple[str, Any]]:
    names = encoding.names or [f"column{at + 1}" for at in range(encoding.width)]
    return [
        (name, (StringTensorType if at in encoding.categories else FloatTensorType)([None, 1]))
        for at, name in enumerate(names)
    ]


def _encoder(encoding: Encoding) -> Any:
    """scikit-learn's transformers, fitted to one row that gives them the stored values."""
    if not encoding.categories:
        return SimpleImputer().fit(encoding.medians[None])
    row = np.empty((1, encoding.width), dtype=object)
    row[0, encoding.numeric] = encoding.medians
    parts = [(f"number{at}", SimpleImputer(), [at]) for at in encoding.numeric]
    for at, known in encoding.categories.items():
        row[0, at] = known[0]
        encoder = OneHotEncoder(categories=[list(known)], handle_unknown="ignore")
        parts.append((f"text{at}", encoder, [at]))
    return ColumnTransformer(parts, sparse_threshold=0).fit(row)


def _scaler(standardisation: Standardisation) -> Any:
    scaler = StandardScaler(with_mean=standardisation.mean is not None)
    scaler.mean_, scaler.scale_ = standardisation.mean, standardisation.scale
    scaler.n_features_in_ = len(standardisation.scale)
    return scaler
