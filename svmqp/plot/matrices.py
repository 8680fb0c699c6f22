"""The picture of a QP's matrices."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from svmqp.errors import InputError
from svmqp.formulations.qp import QP
from svmqp.numerics.arrays import Floats, dense
from svmqp.plot.style import COLOURS, axes

_SPARSITY_CELLS = 300


def sparsity(qp: QP, *, ax: Axes | None = None) -> Axes:
    """The nonzeros of ``P`` above those of ``A``, with the named blocks of variables and rows."""
    if not isinstance(qp, QP):
        raise InputError(f"sparsity takes a QP, such as problem.to_qp(), not {type(qp).__name__}")
    width, height = len(qp.q), len(qp.q) + len(qp.l)
    # A picture of fixed size keeps a QP with millions of nonzeros quick to draw.
    down, across = _binning(height), _binning(width)
    picture = np.ones((down.shape[0], across.shape[0], 3))
    ax = axes(ax)

    parts = (qp.P, down[:, :width]), (qp.A, down[:, width:])
    for (matrix, bins), colour in zip(parts, COLOURS, strict=True):
        picture[dense(bins @ matrix.astype(bool) @ across.T) > 0] = to_rgb(colour)
    ax.imshow(picture, extent=(0, width, height, 0), aspect="auto", interpolation="nearest")
    rows = {"P": slice(0, width)} | {
        f"A: {name}": slice(width + block.start, width + block.stop)
        for name, block in qp.row_blocks.items()
    }
    for axis, blocks, rule in (
        (ax.xaxis, qp.variable_blocks, ax.axvline),
        (ax.yaxis, rows, ax.axhline),
    ):
        filled = {name: block for name, block in blocks.items() if block.stop > block.start}
        middles = np.array([(block.start + block.stop) / 2 for block in filled.values()])
        labels = [f"{name} ({block.stop - block.start:,})" for name, block in filled.items()]
        length = max(block.stop for block in filled.values())
        axis.set_ticks(*_merged_ticks(middles, labels, 0.12 * length), parse_math=False)
        for block in list(filled.values())[1:]:
            rule(block.start, color="0.6", linewidth=0.5)
    ax.set_title(f"{qp.formulation} QP: {qp.P.nnz:,} nonzeros in P, {qp.A.nnz:,} in A")
    return ax


def _binning(length: int) -> Any:
    """A matrix that sums neighbouring positions into the cells of the picture."""
    cells, positions = min(length, _SPARSITY_CELLS), np.arange(length)
    return sp.csc_array((np.ones(length), (positions * cells // length, positions)))


def _merged_ticks(places: Floats, labels: list[str], room: float) -> tuple[list[float], list[str]]:
    """Ticks, where those too close to read share one label."""
    kept: dict[float, str] = {}
    last = -np.inf
    for place, label in zip(places, labels, strict=True):
        last = last if place - last < room else place
        kept[last] = f"{kept[last]}\n{label}" if last in kept else label
    return list(kept), list(kept.values())
