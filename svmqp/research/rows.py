"""The result of one run, and what cross-checks and comparisons do with a list of them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple

from svmqp.files.atomic import FilePath
from svmqp.research.tables import Table, as_csv, written


class TracePoint(NamedTuple):
    """A solver's certified error after so many iterations and seconds."""

    iterations: int
    time: float
    gap: float


@dataclass(frozen=True)
class Row:
    """One backend's run on one formulation of one problem. What it did not reach is NaN.

    Attributes:
        formulation: The QP that the backend was given, by the name of what it is.
        status: ``"optimal"``, ``"inaccurate"`` or ``"limit"`` for a run that gave a point; else
            ``"infeasible"``, ``"unbounded"``, ``"error"``, ``"out of memory"``, ``"timeout"`` or
            ``"crashed"``, with the cause in ``message``.
        gap, violation: From the certificate. Both are within ``tol`` in an optimal row.
        claim: Why the solver said that it stopped, or None if it never said.
        claim_true: Whether a claim of solved, infeasible or unbounded held; None for others.
        build_time, setup_time, solve_time, total_time: Seconds, as in ``Solution.timings``.
        time: What summaries rank by: build, set-up and solve, without the judging. With
            polishing or working sets, which are then part of the method, it is the total.
        solver: The backend with the formulation that was asked for, by which summaries group.
        shared_cores: The run competed for its cores, so its times are too long.
        machine: The host, processor and core count of a comparison's run.
        objective_difference, model_difference: In a cross-check, the distance from the
            best-certified row, in the objective and in the values that the problem fixes.
        agrees: In a cross-check, whether the row is optimal, and as near as the gaps require.
        solution: In a cross-check, the backend's solution.
        solver_tol: The tolerance that the solver was last asked for, in its own measures.
        trace: With ``trace=True``, the solver's way to this answer.
    """

    problem: str
    backend: str
    formulation: str
    tol: float
    repeat: int = 0
    status: str = "error"
    objective: float = math.nan
    gap: float = math.nan
    violation: float = math.nan
    claim: str | None = None
    claim_true: bool | None = None
    iterations: int = 0
    build_time: float = math.nan
    setup_time: float = math.nan
    solve_time: float = math.nan
    total_time: float = math.nan
    time: float = math.nan
    message: str = ""
    solver: str = ""
    shared_cores: bool = False
    machine: str = ""
    objective_difference: float = math.nan
    model_difference: float = math.nan
    agrees: bool | None = None
    solution: Any = field(default=None, repr=False, compare=False)
    solver_tol: float = math.nan
    trace: tuple[TracePoint, ...] = field(default=(), repr=False)

    @property
    def success(self) -> bool:
        """Whether the answer is certified within ``tol``."""
        return self.status == "optimal"

    @property
    def error(self) -> float:
        """The larger of ``gap`` and ``violation``; infinite if there is no point."""
        return math.inf if math.isnan(self.gap) else max(self.gap, self.violation)


class Report(ABC):
    """Rows, with a table that shows them."""

    rows: tuple[Row, ...]
    _unused: ClassVar[tuple[str, ...]]

    @abstractmethod
    def _table(self) -> Table: ...

    def _records(self) -> tuple[list[str], list[list[Any]]]:
        unused = "solution", "trace", *self._unused
        names = [each.name for each in fields(Row) if each.name not in unused]
        return names, [[getattr(row, name) for name in names] for row in self.rows]

    def to_frame(self) -> Any:
        """A pandas DataFrame with a line for each row."""
        import pandas as pd

        names, lines = self._records()
        return pd.DataFrame(lines, columns=names)

    def to_csv(self, file: FilePath | None = None) -> str:
        """A line of CSV for each row, also saved if ``file`` is given."""
        return written(as_csv(*self._records()), file)

    def to_markdown(self, file: FilePath | None = None) -> str:
        """The printed table as Markdown, also saved if ``file`` is given."""
        return written(self._table().markdown(), file)

    def to_latex(self, file: FilePath | None = None) -> str:
        """The printed table as LaTeX (with booktabs), also saved if ``file`` is given."""
        return written(self._table().latex(), file)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()
