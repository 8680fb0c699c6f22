"""Pictures of solutions."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from svmqp.errors import InputError
from svmqp.kernels.definitions import Precomputed
from svmqp.modelling.leaves import Points
from svmqp.modelling.objective import Loss
from svmqp.numerics.arrays import Floats, dense
from svmqp.numerics.lazy import refuse_lazy
from svmqp.numerics.validation import (
    as_choice,
    as_count,
    as_finite,
    as_number,
    as_vector,
    one_per_row,
)
from svmqp.plot.style import COLOURS, INK, axes, finished
from svmqp.solving.solution import Solution

_MARKERS = ("o", "^")
_NAMED_WEIGHTS = 10
_MEASURES: dict[str, Callable[[Solution], Any]] = {
    "weights": lambda solution: solution.w,
    "support": lambda solution: len(solution.support),
    "objective": lambda solution: solution.objective,
}


def boundary(
    solution: Solution, X: Any, y: Any = None, *, ax: Axes | None = None, resolution: int = 300
) -> Axes:
    """The training points, the boundary f = 0, the margins f = ±1 and the ringed support vectors.

    ``X`` has two features. A one-class model has no margins, and needs no ``y``.
    """
    points, names = _training_points(solution, X, 2, "boundary")
    groups = _groups(y, len(points))
    across, up = (_span(column, as_count(resolution, "resolution") + 1) for column in points.T)
    grid = np.stack(np.meshgrid(across, up), axis=-1)
    values = solution.decision_function(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    ax = axes(ax)
    reach = np.abs(values).max() + 1
    ax.contourf(across, up, values, [-reach, 0, reach], colors=COLOURS, alpha=0.08)
    for at, (label, rows) in enumerate(groups):
        style: Any = {"color": COLOURS[at], "marker": _MARKERS[at]}
        style = style if len(groups) == 2 else {"color": COLOURS[1]}
        ax.scatter(points[rows, 0], points[rows, 1], 22, lw=0, label=label, zorder=3, **style)
    handles: list[Any] = list(ax.collections[-len(groups) :])
    curves: list[tuple[str, list[float], Any]] = [("boundary", [0.0], "solid")]
    if solution.predictor is not None and solution.predictor.output in ("classes", "none"):
        curves.append(("margins", [-1.0, 1.0], "dashed"))
    for name, levels, dashes in curves:
        if crossed := [level for level in levels if values.min() < level < values.max()]:
            ax.contour(across, up, values, crossed, colors=INK, linestyles=dashes, linewidths=1.2)
            handles.append(Line2D([], [], color=INK, linestyle=dashes, linewidth=1.2, label=name))
    handles += _ring_support(ax, solution, points)
    return finished(ax, names or ("x₁", "x₂"), handles)


def tube(
    solution: Solution, X: Any, y: Any, epsilon: float | None = None, *, ax: Axes | None = None
) -> Axes:
    """A regression on one feature: the points, f, the tube f ± ε and the ringed support vectors.

    By default ε is the problem's own, or for ν-regression the one that was found.
    """
    points, names = _training_points(solution, X, 1, "tube")
    targets = as_vector(y, "y", len(points))
    if epsilon is None:
        epsilon = _tube_width(solution)
    epsilon = as_number(epsilon, "epsilon", "[0, inf)")
    across = _span(points[:, 0], 500)
    fit = solution.decision_function(across[:, None])
    ax = axes(ax)
    handles = [
        ax.scatter(points[:, 0], targets, s=16, color=COLOURS[0], zorder=3, label="samples"),
        *ax.plot(across, fit, color=INK, label="f"),
        ax.fill_between(
            across,
            fit - epsilon,
            fit + epsilon,
            color=COLOURS[1],
            alpha=0.2,
            linewidth=0,
            label=f"tube, ε = {epsilon:.3g}",
        ),
        *_ring_support(ax, solution, np.column_stack([points, targets])),
    ]
    ax.margins(x=0)
    target = getattr(y, "name", None)
    return finished(ax, (names[0] if names else "x", "y" if target is None else target), handles)


def path(
    solutions: Sequence[Solution], C: Iterable[float], show: str = "auto", *, ax: Axes | None = None
) -> Axes:
    """The solutions of ``svmqp.path`` against their values of ``C``.

    ``show`` is ``"weights"``, ``"support"`` or ``"objective"``. By default it is the weights of a
    linear model, and otherwise the number of support vectors.
    """
    as_choice(show, "show", ("auto", *_MEASURES))
    if not len(solutions) or not all(isinstance(solution, Solution) for solution in solutions):
        raise InputError("path takes the solutions that svmqp.path returned, and then their C")
    values = one_per_row(as_finite(list(C), "C"), "C", len(solutions))
    order = np.argsort(values)
    ordered, first = [solutions[at] for at in order], solutions[0]
    if show == "auto":
        show = "weights" if hasattr(first, "w") else "support"
    heights = np.array([_MEASURES[show](solution) for solution in ordered])
    ax, handles = axes(ax), []
    ax.set_xscale("log")
    if show != "weights":
        ax.plot(values[order], heights, marker=".", color=COLOURS[0])
        ax.yaxis.set_major_locator(MaxNLocator(integer=show == "support"))
        return finished(ax, ("C", "support vectors" if show == "support" else show), [])
    names = first.predictor.function.columns if first.predictor else None
    largest = np.argsort(-np.abs(heights).max(axis=0), kind="stable")
    if len(others := largest[_NAMED_WEIGHTS:]):
        # One line with gaps, since a line for each of many weights is very slow.
        gapped = np.column_stack([heights[:, others].T, np.full(len(others), np.nan)])
        along = np.tile(np.append(values[order], np.nan), len(others))
        ax.plot(along, gapped.ravel(), color="0.8", linewidth=0.6)
    for at in np.sort(largest[:_NAMED_WEIGHTS]):
        label = names[at] if names else f"w[{at}]"
        handles += ax.plot(values[order], heights[:, at], marker=".", label=label)
    return finished(ax, ("C", "weight"), handles)


def _training_points(
    solution: Solution, X: Any, width: int, picture: str
) -> tuple[Floats, tuple[str, ...] | None]:
    """The points with their columns in the model's order, and the names of those."""
    if not isinstance(solution, Solution) or solution.predictor is None:
        raise InputError(f"{picture} takes the Solution of a problem with one function, and then X")
    function, points = solution.predictor.function, Points.of(X)
    if function.coefficients.ndim > 1:
        raise InputError("a plot shows one value a row, but the function has several outputs")
    if isinstance(function.kernel, Precomputed):
        raise InputError("a precomputed kernel has no values between the points; use a callable")
    if function.width != width:
        raise InputError(f"the model has {function.width} features, but {picture} draws {width}")
    return dense(function.checked(points)), function.columns or points.columns


def _groups(y: Any, rows: int) -> list[tuple[str, Any]]:
    if y is None:
        return [("samples", slice(None))]
    refuse_lazy(y, "y")
    labels = one_per_row(np.asarray(y), "y", rows)
    if len(classes := np.unique(labels)) > 2:
        raise InputError(f"y has {len(classes)} classes, but a boundary separates two")
    return [(str(label), labels == label) for label in classes]


def _span(values: Floats, count: int) -> Floats:
    room = 0.08 * (np.ptp(values) or abs(values[0]) or 1.0)
    return np.linspace(values.min() - room, values.max() + room, count)


def _tube_width(solution: Solution) -> float:
    if solution.unknowns is None:
        raise InputError("a loaded solution does not know its tube; give epsilon")
    for loss in solution.unknowns.multipliers:
        if isinstance(loss, Loss) and len(loss.excesses) == 2:
            # A sample's distances to the two walls add up to the tube's whole width.
            return max(0.0, float(np.mean(sum(map(solution.unknowns.evaluate, loss.excesses)))) / 2)
    return 0.0


def _ring_support(ax: Axes, solution: Solution, points: Floats) -> list[Any]:
    """Rings, if the solution has a multiplier for each of these points."""
    if len(solution.alpha) != len(points):
        return []
    style: Any = {"s": 90, "facecolors": "none", "edgecolors": INK, "linewidths": 0.8}
    return [ax.scatter(*points[solution.support].T, zorder=4, label="support vectors", **style)]
