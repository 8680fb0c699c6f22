"""Arrays and frames as matching blocks of rows, and tasks over those blocks."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError
from svmqp.numerics.lazy import is_lazy

Result = TypeVar("Result")
_MERGED_AT_ONCE = 8


class DaskBlocks:
    """Some named arguments with a row a sample, of which at least one is a Dask collection.

    The first such one sets the blocks. A task is called as ``task(number, argument, *blocks)``,
    and an ``InputError`` from it is given the block's number.
    """

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        columns = {name: _with_whole_rows(value, name) for name, value in arguments.items()}
        leader = next(value for value in columns.values() if is_lazy(value))
        self.count: int = len(_pieces(leader))
        sizes, pieces = _known_sizes(leader), []
        for name, value in columns.items():
            if not is_lazy(value) and np.ndim(value) == 0:
                pieces.append([value] * self.count)
            elif _pairs_by_block(value, sizes, self.count):
                pieces.append(_pieces(value))
            else:
                sizes = sizes or _counted_sizes(leader)
                pieces.append(_divided(value, sizes, name))
        self._blocks = list(zip(*pieces, strict=True))

    def reduce(
        self,
        task: Callable[..., Result | None],
        arguments: Sequence[Any],
        merge: Callable[[Sequence[Result]], Result],
        client: Any = None,
    ) -> Result | None:
        """One pass over the data, with the results that are not None merged in block order."""
        results, merging = self._calls(task, arguments), dask.delayed(partial(_merged, merge))
        while len(results) > 1:
            starts = range(0, len(results), _MERGED_AT_ONCE)
            results = [merging(*results[at : at + _MERGED_AT_ONCE]) for at in starts]
        merged: Result | None = results[0].compute(scheduler=client)
        return merged

    def lazy_vector(
        self, task: Callable[..., Any], arguments: Sequence[Any], sizes: Sequence[int]
    ) -> Any:
        """The task's float results end to end, as a Dask array."""
        calls = zip(self._calls(task, arguments), sizes, strict=True)
        return da.concatenate([da.from_delayed(call, (size,), float) for call, size in calls])

    def _calls(self, task: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
        shared, call = _opaque(task), dask.delayed(_on_block, name="svmqp-block")
        return [
            call(shared, number, _opaque(argument), *blocks)
            for number, (argument, blocks) in enumerate(zip(arguments, self._blocks, strict=True))
        ]


def header(X: Any) -> Any:
    """One row of zeros with the columns of ``X``, made without reading any of it."""
    X = _with_whole_rows(X, "X")
    if hasattr(X, "columns"):
        import pandas as pd

        return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)
    shape = X.shape if hasattr(X, "shape") else np.shape(X)
    if len(shape) != 2:
        raise InputError(f"X must be two-dimensional, one row a sample, but has shape {shape}")
    if math.isnan(shape[1]):
        raise InputError("X has an unknown number of columns; call X.compute_chunk_sizes()")
    return np.zeros((1, shape[1]))


def map_rows(function: Callable[[Any], Any], X: Any) -> Any:
    """A lazy array of what ``function`` gives for each row of a Dask array or frame."""
    example = np.asarray(function(header(X)))
    X, shared = _with_whole_rows(X, "X"), _opaque(partial(_rows_of, function, example[:0]))
    pieces, call = _pieces(X), dask.delayed(_on_block, name="svmqp-rows")
    sizes = _known_sizes(X) or [math.nan] * len(pieces)
    arrays = [
        da.from_delayed(call(shared, at, None, piece), (size, *example.shape[1:]), meta=example[:0])
        for at, (piece, size) in enumerate(zip(pieces, sizes, strict=True))
    ]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)


def _rows_of(function: Callable[[Any], Any], empty: Any, number: int, _: None, block: Any) -> Any:
    return function(block) if block.shape[0] else empty


def _on_block(task: Callable[..., Any], number: int, argument: Any, *blocks: Any) -> Any:
    try:
        return task(number, argument, *map(_plain, blocks))
    except InputError as error:
        raise InputError(f"in block {number}: {error}") from None


def _plain(block: Any) -> Any:
    """Dask's usual sparse blocks are those of the package "sparse"."""
    return block.to_scipy_sparse() if hasattr(block, "to_scipy_sparse") else block


def _merged(merge: Callable[[Sequence[Result]], Result], *results: Result | None) -> Result | None:
    present = [result for result in results if result is not None]
    return merge(present) if present else None


def _opaque(value: Any) -> Any:
    """A value that Dask stores once, and neither hashes nor searches for collections."""
    return dask.delayed(value, traverse=False, pure=False)


def _with_whole_rows(value: Any, name: str) -> Any:
    if isinstance(value, da.Array):
        if not value.ndim:
            raise InputError(f"{name} must have one entry for each row, but is a Dask scalar")
        return value.rechunk(dict.fromkeys(range(1, value.ndim), -1))
    if is_lazy(value) and not hasattr(type(value), "map_partitions"):
        raise InputError(f"{name} must be a Dask array or frame, not {type(value).__name__}")
    return value


def _pieces(value: Any) -> list[Any]:
    # Optimising X and y apart would rename the tasks that they share, and so run those twice.
    pieces = value.to_delayed(optimize_graph=False)
    return list(pieces.flat if isinstance(value, da.Array) else pieces)


def _known_sizes(value: Any) -> tuple[int, ...] | None:
    is_known = isinstance(value, da.Array) and not math.isnan(value.shape[0])
    return value.chunks[0] if is_known else None


def _counted_sizes(value: Any) -> tuple[int, ...]:
    """This costs a pass."""
    shapes = dask.compute(*(piece.shape for piece in _pieces(value)))
    return tuple(shape[0] for shape in shapes)


def _pairs_by_block(value: Any, sizes: tuple[int, ...] | None, count: int) -> bool:
    """Blocks of unknown length are taken to match. A task checks that they do."""
    if not is_lazy(value) or len(_pieces(value)) != count:
        return False
    own = _known_sizes(value)
    return own is None or sizes is None or own == sizes


def _divided(value: Any, sizes: tuple[int, ...], name: str) -> list[Any]:
    """Any argument in blocks of these sizes."""
    if is_lazy(value) and _known_sizes(value) is None:
        lengths = _counted_sizes(value)
    else:
        lengths = _known_sizes(value) or (value.shape[0] if sp.issparse(value) else len(value),)
    if sum(lengths) != sum(sizes):
        raise InputError(f"{name} has length {sum(lengths)}, but there are {sum(sizes)} rows")
    sources = _pieces(value) if is_lazy(value) else [value]
    cut = dask.delayed(_cut) if is_lazy(value) else lambda *part: _opaque(_cut(*part))
    ends = list(pairwise(accumulate(lengths, initial=0)))
    blocks = []
    for start, stop in pairwise(accumulate(sizes, initial=0)):
        parts = [
            cut(source, max(start - first, 0), stop - first)
            for source, (first, last) in zip(sources, ends, strict=True)
            if first < stop and start < last
        ] or [cut(sources[0], 0, 0)]
        blocks.append(parts[0] if len(parts) == 1 else dask.delayed(np.concatenate)(parts))
    return blocks


def _cut(value: Any, start: int, stop: int) -> Any:
    rows = value.tocsr() if sp.issparse(value) else getattr(value, "iloc", value)
    return rows[start:stop]
