"""Prediction on Dask data."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

from svmqp.numerics.lazy import is_lazy

Method = TypeVar("Method", bound=Callable[..., Any])


def blockwise(method: Method) -> Method:
    """Make a method with one result for each row of ``X`` give a lazy array for Dask data."""

    @wraps(method)
    def on_any_rows(self: Any, X: Any, **settings: Any) -> Any:
        if not is_lazy(X):
            return method(self, X, **settings)
        from svmqp.cluster.blocks import map_rows

        # The copy keeps a later fit from changing an array that has not been computed yet.
        return map_rows(partial(_call, copy.copy(self), method.__name__, settings), X)

    return cast(Method, on_any_rows)


def _call(model: Any, name: str, settings: dict[str, Any], X: Any) -> Any:
    return getattr(model, name)(X, **settings)
