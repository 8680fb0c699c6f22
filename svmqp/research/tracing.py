"""A solver's certified error along its way to a run's answer."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from svmqp.research.measuring import Ask
from svmqp.research.planning import Run
from svmqp.research.rows import Row, TracePoint

_GROWTH = 1.4
"""Of the iteration limit. All the runs together then take 3.5 times as long as the last."""
_FEWEST_OWN = 5
"""A solver that shows fewer iterates than this shows too few for a curve."""
_MOST_UNCOUNTED = 100_000
_LOOSEST = 0.1

Attempt = Callable[[Run, Ask], Row]


def trace(attempt: Attempt, run: Run, ask: Ask, last: Row) -> tuple[TracePoint, ...]:
    """The points that lead to ``last``, the row of ``run``. No judging is in their times."""
    if last.error == math.inf:
        return ()
    points = _own_iterates(attempt, run, ask, last)
    if len(points) < min(_FEWEST_OWN, last.iterations - 1) or not points:
        limited = run.options.backend.capabilities.max_iter
        points = list((_by_iterations if limited else _by_tolerances)(attempt, run, ask, last))
    if not points or points[-1].iterations < last.iterations:
        points.append(TracePoint(last.iterations, last.time, last.error))
    # More iterations never take less time, so a later run that was quicker shows noise in this one.
    for at in reversed(range(len(points) - 1)):
        points[at] = points[at]._replace(time=min(points[at].time, points[at + 1].time))
    return tuple(points)


def _own_iterates(attempt: Attempt, run: Run, ask: Ask, last: Row) -> list[TracePoint]:
    watched = replace(run, options=replace(run.options, callback=_go_on))
    if (row := attempt(watched, ask)).solution is None:
        return []
    # Judging between its steps empties the solver's caches, so the unwatched run sets the pace.
    pace, end = last.time / row.time, min(last.iterations, row.iterations)
    points = {
        record.iterations: TracePoint(record.iterations, pace * record.time, record.gap)
        for record in row.solution.history
        if record.certified and 0 < record.iterations < end
    }
    return list(points.values())


def _go_on(record: object) -> bool:
    return False


def _by_iterations(attempt: Attempt, run: Run, ask: Ask, last: Row) -> Iterator[TracePoint]:
    """Run again with growing limits. A solver that keeps no count of its own reports 1 or 0."""
    limit, most = 1, last.iterations if last.iterations > 1 else _MOST_UNCOUNTED
    while limit < min(most, run.options.max_iter or math.inf):
        row = attempt(replace(run, options=replace(run.options, max_iter=limit)), ask)
        if row.error < math.inf:
            yield TracePoint(limit, row.time, row.error)
        is_over = row.claim == "solved" or row.total_time >= (run.options.time_limit or math.inf)
        if is_over or (last.iterations <= 1 and row.claim != "limit"):
            return
        limit = math.ceil(_GROWTH * limit)


def _by_tolerances(attempt: Attempt, run: Run, ask: Ask, last: Row) -> Iterator[TracePoint]:
    """For a solver without an iteration limit, run again with tolerances that shrink."""
    asked, reached = _LOOSEST, 0
    while asked > last.solver_tol:
        row = attempt(run, ask._replace(solver_tol=asked))
        if reached < row.iterations < last.iterations and row.error < math.inf:
            yield TracePoint(reached := row.iterations, row.time, row.error)
        asked /= 10
