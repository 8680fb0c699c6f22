"""The points at which each nonlinear function is used, and the kernel matrices over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from svmqp.kernels.definitions import Precomputed
from svmqp.kernels.matrices import KernelMatrix
from svmqp.modelling.leaves import ArrayKey, FunctionSpace, Values
from svmqp.numerics.arrays import Indices, Matrix
from svmqp.numerics.points import distinct_rows, rows_among

_Uses = Mapping[FunctionSpace, Sequence[Values]]


@dataclass(frozen=True)
class Sample:
    """The points of one or more functions with the same kernel.

    Attributes:
        points: None for a precomputed kernel.
        positions: Where the rows of each ``f(X)`` lie among the points. Empty if every X is the
            same data, which is then the points as they stand; otherwise each point is held once.
    """

    matrix: KernelMatrix
    points: Matrix | None
    positions: dict[Values, Indices]


def samples_of(uses: _Uses) -> dict[FunctionSpace, Sample]:
    """Each function's sample. It shares that of another with its kernel and all its points."""
    groups: list[list[FunctionSpace]] = []
    for function in uses:
        alike = (group for group in groups if _can_share(function, group[0], uses))
        if (group := next(alike, None)) is None:
            groups.append(group := [])
        group.append(function)
    samples: dict[FunctionSpace, Sample] = {}
    for group in groups:
        samples |= _of_one_kernel({function: uses[function] for function in group})
    return {function: samples[function] for function in uses}


def _can_share(function: FunctionSpace, other: FunctionSpace, uses: _Uses) -> bool:
    kernel = function.kernel
    if function.features != other.features or kernel != other.kernel:
        return False
    return not isinstance(kernel, Precomputed) or _key(uses[function][0]) == _key(uses[other][0])


def _key(use: Values) -> ArrayKey:
    return ArrayKey(use.points.matrix)


def _of_one_kernel(uses: _Uses) -> dict[FunctionSpace, Sample]:
    kernel = next(iter(uses)).kernel
    numbers: dict[ArrayKey, int] = {}
    number_of = {
        use: numbers.setdefault(_key(use), len(numbers)) for own in uses.values() for use in own
    }
    arrays = list({number: use.points.matrix for use, number in number_of.items()}.values())
    if len(arrays) == 1:
        points = None if isinstance(kernel, Precomputed) else arrays[0]
        return dict.fromkeys(uses, Sample(KernelMatrix(kernel, arrays[0]), points, {}))

    first, label = distinct_rows(*arrays)
    labels = np.split(label, np.cumsum([array.shape[0] for array in arrays])[:-1])
    needed = {
        function: np.bincount(np.concatenate([labels[number_of[use]] for use in own])).nonzero()[0]
        for function, own in uses.items()
    }
    samples: dict[FunctionSpace, Sample] = {}
    hosts: list[tuple[Indices, Sample]] = []
    for function in sorted(uses, key=lambda function: -len(needed[function])):
        holding = (host for host in hosts if np.isin(needed[function], host[0]).all())
        if (host := next(holding, None)) is None:
            points = rows_among(arrays, first[needed[function]])
            host = needed[function], Sample(KernelMatrix(kernel, points), points, {})
            hosts.append(host)
        held, samples[function] = host
        position = np.cumsum(np.bincount(held)) - 1
        for use in uses[function]:
            samples[function].positions[use] = position[labels[number_of[use]]]
    return samples
