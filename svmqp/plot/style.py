"""What all the pictures have in common."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

COLOURS = ("#0072B2", "#D55E00")
INK = "#222222"
LITERAL: Any = {"parse_math": False, "usetex": False}
"""Properties that keep a user's text from being read as mathematics."""


def axes(ax: Axes | None) -> Axes:
    """The Axes given, or new ones."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    return ax


def finished(ax: Axes, names: Sequence[Any], handles: Sequence[Any]) -> Axes:
    """Add names and a legend, with no text read as mathematics or hidden by a leading ``_``."""
    ax.set_xlabel(str(names[0]), **LITERAL)
    ax.set_ylabel(str(names[1]), **LITERAL)
    if handles:
        legend = ax.legend(handles, ["-"] * len(handles), fontsize="small")
        for text, handle in zip(legend.get_texts(), handles, strict=True):
            text.set(text=handle.get_label(), **LITERAL)
    return ax
