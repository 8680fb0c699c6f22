"""The result of ``compare``, and the summaries that a paper needs."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from svmqp.errors import InputError
from svmqp.numerics.arrays import Floats
from svmqp.numerics.validation import as_choice, as_number
from svmqp.research.planning import listed
from svmqp.research.rows import Report, Row, TracePoint
from svmqp.research.tables import Table, shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHIFT = 0.01
"""Seconds added inside the geometric mean, so that the quickest problems do not decide it."""
_KEYS = ("problem", "backend", "formulation", "solver", "tol")


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    """The rows of a comparison. Printing it shows a summary for each solver.

    A solver is a backend on a formulation, at one tolerance. Its time on a problem is the median
    over the repeats, and a run that is not certified counts as ``failure_time``. It is ranked
    against the others at the same tolerance.

    Attributes:
        rows: One for each run, in the order planned.
        settings: What all runs had in common.
        environment: The versions of the libraries and solvers, and the hardware.
    """

    rows: tuple[Row, ...]
    settings: Mapping[str, Any]
    environment: Mapping[str, Any]
    _unused = ("objective_difference", "model_difference", "agrees")

    @property
    def failure_time(self) -> float:
        """The time limit, or ten times the slowest run if there is none. No success took longer."""
        slowest = max(row.time if row.success else 0.0 for row in self.rows)
        if (limit := self.settings["time_limit"]) < math.inf:
            return float(max(limit, slowest))
        return 10 * max(slowest, *(np.nan_to_num(row.total_time) for row in self.rows))

    def select(self, **columns: Any) -> "Comparison":
        """The rows with the given values, or any in a list, as in ``select(tol=1e-6)``.

        The columns are ``tol``, ``problem``, ``backend``, ``formulation`` and ``solver``.
        """
        rows = self.rows
        for column, given in columns.items():
            wanted, present = listed(given, column), list(self.groupby(column))
            if missing := [value for value in wanted if value not in present]:
                raise InputError(f"no row has {column}={missing[0]!r}; choose from {present}")
            rows = tuple(row for row in rows if getattr(row, column) in wanted)
        if not rows:
            raise InputError(f"no row has all of {columns}")
        return replace(self, rows=rows)

    def groupby(self, column: str) -> dict[Any, "Comparison"]:
        """A comparison for each value of a column that ``select`` takes."""
        as_choice(column, "column", _KEYS)
        groups = defaultdict(list)
        for row in self.rows:
            groups[getattr(row, column)].append(row)
        return {value: replace(self, rows=tuple(rows)) for value, rows in groups.items()}

    def success_rate(self) -> dict[str, float]:
        """The share of each solver's runs that were certified."""
        return {name: fmean(row.success for row in rows) for name, rows in self._solvers().items()}

    def shifted_geometric_mean(self, shift: float = SHIFT) -> dict[str, float]:
        """``exp(mean(log(time + shift))) − shift`` over the problems, in seconds, by solver."""
        shift, penalty = as_number(shift, "shift", "[0, inf)"), self.failure_time
        return {
            name: math.exp(fmean(math.log(x + shift) for x in _times(rows, penalty).values()))
            - shift
            for name, rows in self._solvers().items()
        }

    def performance_ratios(self) -> dict[str, Floats]:
        """Each solver's time on each problem, over the best one; infinite where it failed.

        These are what a Dolan–Moré profile counts.
        """
        times = {name: _times(rows, math.inf) for name, rows in self._solvers().items()}
        best: defaultdict[tuple[str, float], float] = defaultdict(lambda: math.inf)
        for own in times.values():
            for case, seconds in own.items():
                best[case] = min(best[case], seconds)
        return {
            name: np.array([x / best[case] if x < math.inf else x for case, x in own.items()])
            for name, own in times.items()
        }

    def summary(self, shift: float = SHIFT) -> Any:
        """The printed table as a pandas DataFrame, indexed by solver."""
        import pandas as pd

        return pd.DataFrame.from_dict(self._summary(shift), orient="index").rename_axis("solver")

    def plot_profile(self, ax: "Axes | None" = None) -> "Axes":
        """The Dolan–Moré performance profile: the share solved within a factor of the best time."""
        from svmqp.research.pictures import profile

        return profile(self.performance_ratios(), ax)

    def plot_accuracy(self, ax: "Axes | None" = None, *, problem: str | None = None) -> "Axes":
        """The certified error against time, for one problem or for all.

        A line follows each solver through the tolerances, by its geometric means.
        """
        from svmqp.research.pictures import accuracy

        return accuracy(self.rows, problem, ax)

    def traces(self) -> Any:
        """A pandas DataFrame with the certified ``gap`` at each ``iterations`` and ``time``.

        For a general QP, or where constraints are broken, that is the row's whole ``error``.
        """
        import pandas as pd

        lines = [
            (*(getattr(row, key) for key in _KEYS), *point)
            for row in self._traced()
            for point in row.trace
        ]
        return pd.DataFrame(lines, columns=[*_KEYS, *TracePoint._fields])

    def plot_convergence(
        self,
        ax: "Axes | None" = None,
        *,
        problem: str | None = None,
        x: Literal["time", "iterations"] = "time",
    ) -> "Axes":
        """Each solver's certified error on its way to the answer, for one problem or for all."""
        from svmqp.research.pictures import convergence

        return convergence(self._traced(), problem, as_choice(x, "x", ("time", "iterations")), ax)

    def _traced(self) -> list[Row]:
        if not (rows := [row for row in self.rows if row.trace]):
            raise InputError(
                "no row has a trace; compare(..., trace=True) gives one to each run that "
                "reaches a point at the tightest tol"
            )
        return rows

    def _solvers(self) -> dict[str, list[Row]]:
        several, groups = len({row.tol for row in self.rows}) > 1, defaultdict(list)
        for row in self.rows:
            groups[row.solver + f", tol {row.tol:g}" * several].append(row)
        return groups

    def _summary(self, shift: float) -> dict[str, dict[str, float]]:
        means, rates = self.shifted_geometric_mean(shift), self.success_rate()
        tolerances = {name: rows[0].tol for name, rows in self._solvers().items()}
        best = {
            tol: min(means[name] for name in means if tolerances[name] == tol)
            for tol in tolerances.values()
        }
        return {
            name: {
                "runs": len(rows),
                "success_rate": rates[name],
                "false_claims": sum(row.claim_true is False for row in rows),
                "shifted_geometric_mean": means[name],
                "relative": means[name] / best[tolerances[name]],
            }
            for name, rows in self._solvers().items()
        }

    def _table(self) -> Table:
        header = ["solver", "runs", "solved", "false claims", "mean time (s)", "relative"]
        forms = ",", ".0%", ",", ".3g", ",.1f"
        cells = [
            [name, *map(shown, figures.values(), forms)]
            for name, figures in self._summary(SHIFT).items()
        ]
        problems = {row.problem for row in self.rows}
        notes = [
            f"Geometric mean over {len(problems)} problem{'s' * (len(problems) > 1)}, shifted by "
            f"{SHIFT:g} s; a failure counts as {self.failure_time:.4g} s."
        ]
        for name, rows in self._solvers().items():
            failures = Counter(row.status for row in rows if not row.success)
            for status, count in failures.items():
                first = next(row for row in rows if row.status == status)
                where = first.problem + f" and {count - 1} more" * (count > 1)
                cause = f" ({first.message})" * bool(first.message)
                notes.append(f"{name}: {status} on {where}{cause}.")
        if shared := sum(row.shared_cores for row in self.rows):
            notes.append(f"{shared} of {len(self.rows)} runs shared cores, which slowed them.")
        return Table(header, cells, 1, notes)


def _times(rows: list[Row], failure: float) -> dict[tuple[str, float], float]:
    repeats = defaultdict(list)
    for row in rows:
        repeats[row.problem, row.tol].append(row.time if row.success else failure)
    return {case: median(seconds) for case, seconds in repeats.items()}
