"""Recognise Dask arrays and frames without importing Dask, so that none is loaded by accident."""

from typing import Any

from svmqp.errors import InputError

WHAT_STREAMS = (
    "only linear classification, regression and quantile_regression, LinearSVC and LinearSVR "
    "fit on Dask data"
)


def is_lazy(value: Any) -> bool:
    """Whether it is a Dask collection."""
    return type(value).__module__.startswith("dask.")


def refuse_lazy(value: Any, name: str) -> None:
    """Raise ``InputError`` where a Dask collection would have to be loaded whole."""
    if is_lazy(value):
        raise InputError(
            f"{name} is a Dask collection, which cannot stream here: {WHAT_STREAMS}. "
            "If it fits in memory, load it yourself with .compute()"
        )
