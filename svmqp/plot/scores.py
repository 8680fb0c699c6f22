"""The picture of a grid search's scores."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from svmqp.errors import InputError
from svmqp.numerics.arrays import Indices
from svmqp.numerics.validation import as_choice
from svmqp.plot.style import COLOURS, INK, LITERAL, axes, finished

_LONGEST_SIDE = 12  # In cells. Beyond it their numbers, or the names of all of them, would overlap.
_SCORES = "mean_test_"


def heatmap(
    search: Any,
    x: str | None = None,
    y: str | None = None,
    *,
    metric: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean test scores of a fitted search over two parameters, with the best one framed.

    By default ``y`` and ``x`` are the first two parameters that vary, and ``metric`` is the one
    that chose the winner. A cell shows the best score over all other parameters.
    """
    results = getattr(search, "cv_results_", search)
    if not isinstance(results, Mapping) or "params" not in results:
        raise InputError("heatmap takes a search that has been fitted, or its cv_results_")
    metric = _metric(results, metric, getattr(search, "refit", None))
    means, candidates = np.asarray(results[_SCORES + metric]), results["params"]
    if np.isnan(means).all():
        raise InputError(f"no candidate has a mean test {metric}")
    x, y = _parameters(candidates, x, y)
    (across, columns), (up, rows) = _positions(candidates, x), _positions(candidates, y)
    scores = np.full((len(up), len(across)), np.nan)
    np.fmax.at(scores, (rows, columns), means)

    ax = axes(ax)
    image = ax.imshow(scores, origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax).set_label(f"mean test {metric}", **LITERAL)
    for axis, labels in ((ax.xaxis, across), (ax.yaxis, up)):
        step = -(-len(labels) // _LONGEST_SIDE)
        axis.set_ticks(range(0, len(labels), step), labels[::step], **LITERAL)
    if max(scores.shape) <= _LONGEST_SIDE:
        for row, column in np.argwhere(np.isfinite(scores)):
            score = scores[row, column]
            ink = INK if score > np.mean(image.get_clim()) else "white"
            ax.text(column, row, f"{score:.3g}", color=ink, ha="center", va="center", size="small")
    best = np.nanargmax(means)
    corner = columns[best] - 0.5, rows[best] - 0.5
    ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=COLOURS[1], lw=2, clip_on=False))
    return finished(ax, (x, y), [])


def _metric(results: Mapping[str, Any], wanted: str | None, refit: Any) -> str:
    metrics = [key.removeprefix(_SCORES) for key in results if key.startswith(_SCORES)]
    return as_choice(wanted or (refit if refit in metrics else metrics[0]), "metric", metrics)


def _parameters(
    candidates: Sequence[Mapping[str, Any]], x: str | None, y: str | None
) -> tuple[str, str]:
    """The names of both axes. One that has no parameter gets an empty name."""
    names = sorted({name for candidate in candidates for name in candidate})
    for given in filter(None, (x, y)):
        as_choice(given, "parameter", names)
    varying = [name for name in names if len(_positions(candidates, name)[0]) > 1]
    spare = [name for name in varying if name not in (x, y)][: (x is None) + (y is None)]
    x = x or (spare.pop() if spare else "")
    return x, y or (spare.pop() if spare else "")


def _positions(candidates: Sequence[Mapping[str, Any]], name: str) -> tuple[list[str], Indices]:
    """A label for each value of a parameter, with numbers first and in order; each one's place."""
    values = [candidate.get(name, "") for candidate in candidates]
    numbers = sorted({float(value) for value in values if _is_number(value)})
    others = list(dict.fromkeys(str(value) for value in values if not _is_number(value)))
    places = {key: at for at, key in enumerate([*numbers, *others])}
    positions = [places[float(value) if _is_number(value) else str(value)] for value in values]
    return [*(f"{number:.4g}" for number in numbers), *others], np.array(positions)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
