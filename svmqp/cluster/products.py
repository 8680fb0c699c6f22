"""Kernel products on a cluster. The workers keep the points, and each takes a share of the rows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from distributed import Client

from svmqp.errors import InputError
from svmqp.kernels.base import Kernel
from svmqp.kernels.matrices import Spread
from svmqp.kernels.products import KernelProducts
from svmqp.numerics.arrays import Floats, Indices, Matrix

_LOCAL_ROWS = 5000  # As many as a working set has; or half of the points, if that is fewer.
_LEAST_VALUES = 100_000


@contextmanager
def spreading(client: Any) -> Iterator[Spread]:
    """A way to move products to the client's workers, which forget their points afterwards."""
    if not isinstance(client, Client) or client.asynchronous:
        raise InputError(f"client must be a synchronous dask.distributed.Client, not {client!r}")
    spread: list[ClusterProducts] = []

    def on_cluster(local: KernelProducts, points: Matrix) -> KernelProducts:
        spread.append(ClusterProducts(local, points, client))
        return spread[-1]

    try:
        yield on_cluster
    finally:
        for products in spread:
            products.release()


class ClusterProducts(KernelProducts):
    """``local``, with its tall products computed by the workers."""

    def __init__(self, local: KernelProducts, points: Matrix, client: Any) -> None:
        vars(self).update(vars(local))
        self._points, self._client = points, client
        self._source: Any = None
        self._copies: dict[str | None, Any] = {}

    def times(
        self, rows: Indices, columns: Indices, coefficients: Floats, *, single: bool = False
    ) -> Floats:
        size = self.left.size
        if len(rows) <= min(_LOCAL_ROWS, size // 2) or len(rows) * len(columns) < _LEAST_VALUES:
            return super().times(rows, columns, coefficients, single=single)
        is_wanted = np.zeros(size, dtype=bool)
        is_wanted[rows] = True
        wanted, threads = is_wanted.nonzero()[0], self._client.nthreads() or {None: 1}
        workers = [worker for worker, count in threads.items() for _ in range(count)][: len(wanted)]
        futures = []
        try:
            for worker, share in zip(workers, np.array_split(wanted, len(workers)), strict=True):
                first, mask = int(share[0]), np.packbits(is_wanted[share[0] : share[-1] + 1])
                arguments = self._copy_on(worker), first, mask, columns, coefficients, single
                futures.append(self._submit(worker, _Points.times, *arguments))
            shares = self._client.gather(futures)
        finally:
            for future in futures:
                future.release()
        product = np.empty((size, *coefficients.shape[1:]))
        product[wanted] = np.concatenate(shares)
        return product[rows]

    def release(self) -> None:
        """Let the workers forget the points."""
        for future in filter(None, [*self._copies.values(), self._source]):
            future.release()

    def _copy_on(self, worker: str | None) -> Any:
        """Each worker has a result of its own, since Dask drops the idle copies of a shared one."""
        if self._source is None:
            # Unlike scattered data, a task's result can be made again when its worker is lost.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._source = self._submit(
                    worker, _Points.copy, _Points(self.kernel, self._points)
                )
        if worker not in self._copies:
            self._copies[worker] = self._submit(worker, _Points.copy, self._source)
        return self._copies[worker]

    def _submit(self, worker: str | None, *call: Any) -> Any:
        preference = {} if worker is None else {"workers": [worker], "allow_other_workers": True}
        return self._client.submit(*call, pure=False, **preference)


class _Points:
    """What a worker keeps. Only the kernel and the points travel; the rest is made on arrival."""

    def __init__(self, kernel: Kernel, points: Matrix) -> None:
        self._kernel, self._points = kernel, points

    def __reduce__(self) -> tuple[Any, ...]:
        return _Points, (self._kernel, self._points)

    def __sizeof__(self) -> int:
        """Dask goes by this when it decides whether a task is worth moving."""
        return 8 * int(self._points.size)

    def copy(self) -> "_Points":
        return _Points(self._kernel, self._points)

    def times(
        self, first: int, mask: Any, columns: Indices, coefficients: Floats, single: bool
    ) -> Floats:
        rows = first + np.unpackbits(mask).nonzero()[0]
        return self._products.times(rows, np.array(columns), np.array(coefficients), single=single)

    @cached_property
    def _products(self) -> KernelProducts:
        points = self._points.copy()  # Arrays arrive read-only, and compiled loops take one type.
        return KernelProducts(self._kernel, points, points)
