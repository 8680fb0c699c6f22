"""The plots of a comparison."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from svmqp.numerics.arrays import Floats
from svmqp.numerics.validation import as_choice
from svmqp.research.rows import Row
from svmqp.research.tables import printable

try:
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError('plots need matplotlib: pip install ".[plot]" in svmqp\'s folder') from error

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#222222", "#E69F00", "#56B4E9")
_DASHES = ("-", "--", ":", "-.")
_MARKERS = ("o", "^", "s", "D")
_SMALLEST_ERROR = 1e-16
_MOST_MARKS = 20


def profile(ratios: Mapping[str, Floats], ax: Axes | None) -> Axes:
    """A step for each problem that a solver solved, at its ratio to the best time."""
    ax = _axes(ax)
    solved = {name: np.sort(own[np.isfinite(own)]) for name, own in ratios.items()}
    end = 1.5 * max(own.max(initial=1.5) for own in solved.values())
    lines = []
    for (name, own), (colour, variant) in zip(solved.items(), _styles(list(solved)), strict=True):
        shares = np.append(np.arange(len(own) + 1), len(own)) / len(ratios[name])
        style: Any = {"color": colour, "linestyle": _DASHES[variant]}
        lines += ax.step([1, *own, end], shares, where="post", **style)
    ax.set(xscale="log", xlim=(0.97, end), ylim=(-0.02, 1.02))
    ax.set(xlabel="time, as a multiple of the fastest solver's", ylabel="share of problems solved")
    ax.xaxis.set_major_formatter("{x:g}")
    return _finished(ax, lines, list(solved))


def accuracy(rows: Sequence[Row], problem: str | None, ax: Axes | None) -> Axes:
    """A faint mark for each run that gave a point, and a line through each solver's means."""
    rows = _of_problem(rows, problem)
    ax, names, lines = _axes(ax), list(dict.fromkeys(row.solver for row in rows)), []
    for name, (colour, variant) in zip(names, _styles(names), strict=True):
        own = [row for row in rows if row.solver == name and row.error < np.inf]
        points = np.reshape([(row.time, max(row.error, _SMALLEST_ERROR)) for row in own], (-1, 2))
        asked = np.array([row.tol for row in own])
        means = [np.exp(np.log(points[asked == tol]).mean(axis=0)) for tol in np.unique(asked)]
        style: Any = {"color": colour, "marker": _MARKERS[variant]}
        ax.scatter(points[:, 0], points[:, 1], s=10, alpha=0.25, linewidths=0, **style)
        lines += ax.plot(*np.reshape(means, (-1, 2)).T, linestyle=_DASHES[variant], **style)
    if not ax.dataLim.x1 > 0:  # No run gave a point.
        ax.set(xlim=(1e-3, 1), ylim=(_SMALLEST_ERROR, 1))
    ax.set(xscale="log", yscale="log", xlabel="time (s)", ylabel="certified error")
    if problem is not None:
        ax.set_title(printable(str(problem)), parse_math=False)
    return _finished(ax, lines, names)


def convergence(rows: Sequence[Row], problem: str | None, x: str, ax: Axes | None) -> Axes:
    """A line for each traced run, over a band of the errors that are within tolerance."""
    rows = _of_problem(rows, problem)
    ax, names, lines = _axes(ax), list(dict.fromkeys(row.solver for row in rows)), {}
    styles = dict(zip(names, _styles(names), strict=True))
    for row in rows:
        colour, variant = styles[row.solver]
        (lines[row.solver],) = ax.plot(
            [getattr(point, x) for point in row.trace],
            [max(point.gap, _SMALLEST_ERROR) for point in row.trace],
            color=colour,
            linestyle=_DASHES[variant],
            marker=_MARKERS[variant],
            markersize=3,
            markevery=max(len(row.trace) // _MOST_MARKS, 1),
        )
    ax.set(xscale="log", yscale="log", ylabel="certified error")
    ax.set_xlabel("time (s)" if x == "time" else x)
    ax.axhspan(ax.get_ylim()[0], rows[0].tol, color="0.93", zorder=0, linewidth=0)
    if len({row.problem for row in rows}) == 1:
        ax.set_title(printable(rows[0].problem), parse_math=False)
    return _finished(ax, list(lines.values()), names)


def _of_problem(rows: Sequence[Row], problem: str | None) -> Sequence[Row]:
    if problem is None:
        return rows
    as_choice(str(problem), "problem", dict.fromkeys(row.problem for row in rows))
    return [row for row in rows if row.problem == str(problem)]


def _styles(names: Sequence[str]) -> list[tuple[str, int]]:
    """A colour and a variant for each solver. Those of one backend share a colour if they can."""
    families = [name.split()[0] if name.strip() else name for name in names]
    distinct = list(dict.fromkeys(families))
    if len(distinct) > len(_COLOURS) or max(map(families.count, distinct)) > len(_DASHES):
        count = len(_COLOURS)
        return [(_COLOURS[at % count], at // count % len(_DASHES)) for at in range(len(names))]
    return [(_COLOURS[distinct.index(x)], families[:at].count(x)) for at, x in enumerate(families)]


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(8, 4.4), layout="constrained")[1]
    return ax


def _finished(ax: Axes, lines: Sequence[Any], names: Sequence[str]) -> Axes:
    ax.grid(alpha=0.25)
    legend = ax.legend(lines, ["-"] * len(lines), loc="upper left", bbox_to_anchor=(1, 1))
    legend.set_frame_on(False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=printable(name), parse_math=False, usetex=False)
    return ax
