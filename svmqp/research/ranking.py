"""Find each solver's cheapest certified run, by one rule for all.

Solvers measure their tolerance in different ways. Asking all for the same figure, or each for a
figure of our choice, would charge some for digits that nobody wanted.
"""

import math
from collections.abc import Callable

from svmqp.research.rows import Row

_LOOSEST, _TIGHTEST = 0.5, 1e-14
_WIDEST = 1e6
"""No solver's own measures differ from the certificate's by more than this factor."""
_FINEST = 2.0
"""The factor between two tolerances at which the search is content."""


def cheapest_certified(attempt: Callable[[float], Row], tol: float) -> Row:
    """The run at the loosest solver tolerance that is certified; else the most accurate one.

    ``attempt`` makes a run at a tolerance in the solver's own measures. That moves from ``tol`` by
    factors of ten until certification begins or ends, and then by bisection.
    """
    rows = {tol: attempt(tol)}
    while (asked := _next_tolerance(rows, tol)) is not None:
        rows[asked] = attempt(asked)
    if certified := [asked for asked, row in rows.items() if row.success]:
        return rows[max(certified)]
    return min(rows.values(), key=lambda row: row.error)


def _next_tolerance(rows: dict[float, Row], tol: float) -> float | None:
    if not (certified := [asked for asked, row in rows.items() if row.success]):
        tighter = min(rows) / 10
        # A solver that stopped at a limit, or raised an error, would do so again.
        could_help = rows[min(rows)].status == "inaccurate"
        return tighter if could_help and tighter >= max(tol / _WIDEST, _TIGHTEST) else None
    enough = max(certified)
    if enough == max(rows):
        return 10 * enough if 10 * enough <= min(tol * _WIDEST, _LOOSEST) else None
    too_loose = min(asked for asked in rows if asked > enough)
    saving = rows[enough].iterations - rows[too_loose].iterations
    return math.sqrt(enough * too_loose) if too_loose > _FINEST * enough and saving > 1 else None
