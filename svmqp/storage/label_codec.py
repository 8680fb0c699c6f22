"""Class labels as JSON, so that they come back with the same values and types."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from svmqp.errors import InputError

_Codec = tuple[type, Callable[[Any], Any], Callable[[Any], Any]]
_PLAIN_KINDS = "biufSUMm"


def _array_to_json(array: Any) -> dict[str, str]:
    return {"dtype": array.dtype.str, "hex": array.tobytes().hex()}


def _array_from_json(saved: dict[str, str]) -> Any:
    if (dtype := np.dtype(saved["dtype"])).kind not in _PLAIN_KINDS:
        raise ValueError(f"labels cannot have the type {dtype}")
    return np.frombuffer(bytes.fromhex(saved["hex"]), dtype).copy()


def _by_iso_format(kind: Any) -> _Codec:
    return kind, kind.isoformat, kind.fromisoformat


_OBJECTS: dict[str, _Codec] = {
    "str": (str, str, str),
    "bool": (bool, bool, bool),
    "int": (int, int, int),
    "float": (float, float.hex, float.fromhex),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, Fraction.as_integer_ratio, lambda ratio: Fraction(*ratio)),
    "date": _by_iso_format(datetime.date),
    "time": _by_iso_format(datetime.time),
    "datetime": _by_iso_format(datetime.datetime),
}


def labels_to_json(labels: Any) -> Any:
    """A vector of labels: the bytes of a plain array, or else each object with its type."""
    if labels.dtype.kind in _PLAIN_KINDS:
        return _array_to_json(labels)
    if labels.dtype.kind == "T":
        return {"dtype": "T", "text": labels.tolist()}
    return [_object_to_json(label) for label in labels]


def labels_from_json(saved: Any) -> Any:
    """The inverse of ``labels_to_json``."""
    if isinstance(saved, dict):
        return np.array(list(saved["text"]), "T") if "text" in saved else _array_from_json(saved)
    return np.fromiter(map(_object_from_json, saved), object)


def _object_to_json(label: Any) -> list[Any]:
    if isinstance(label, np.generic) and label.dtype.kind in _PLAIN_KINDS:
        return ["numpy", _array_to_json(np.array([label]))]
    if type(label) is tuple:
        return ["tuple", [_object_to_json(part) for part in label]]
    for name, (kind, write, _) in _OBJECTS.items():
        if type(label) is kind:
            return [name, write(label)]
    raise InputError(
        f"labels of type {type(label).__name__} cannot be saved; use numbers, text or dates"
    )


def _object_from_json(saved: list[Any]) -> Any:
    name, value = saved
    if name == "numpy":
        return _array_from_json(value)[0]
    if name == "tuple":
        return tuple(map(_object_from_json, value))
    return _OBJECTS[name][2](value)
