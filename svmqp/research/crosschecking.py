"""``crosscheck``: every formulation on every backend, judged and held against one another."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from svmqp.formulations.qp import QP
from svmqp.modelling.problem import Problem
from svmqp.research.differences import Difference, Yardstick, qp_differences
from svmqp.research.measuring import Ask, measure
from svmqp.research.planning import Backends, Formulations, plan
from svmqp.research.rows import Report, Row
from svmqp.research.tables import Table, shown


@dataclass(frozen=True, repr=False)
class Crosscheck(Report):
    """The rows of a cross-check. Print it, or show it in a notebook, for a table."""

    rows: tuple[Row, ...]
    _unused = ("problem", "repeat", "solver", "shared_cores", "machine")

    @property
    def agree(self) -> bool:
        """Whether every row is certified within ``tol``, and all are equal in what is unique."""
        return all(row.agrees for row in self.rows)

    def __bool__(self) -> bool:
        return self.agree

    def _table(self) -> Table:
        header = ["backend", "formulation", "status", "objective", "gap", "model diff", "time (s)"]
        cells = [
            [
                row.backend,
                row.formulation,
                "differs" if row.success and not row.agrees else row.status,
                shown(row.objective, ".9g"),
                shown(row.gap, ".1e"),
                shown(row.model_difference, ".1e"),
                shown(row.total_time, ".3f"),
            ]
            for row in self.rows
        ]
        faults = [f"{r.backend} on {r.formulation}: {r.message}" for r in self.rows if not r.agrees]
        verdict = f"They agree: every row is certified within {self.rows[0].tol:g}."
        if faults:
            verdict = f"They disagree: {len(faults)} of {len(self.rows)} rows failed the check."
        return Table(header, cells, 3, [*faults, verdict])


def crosscheck(
    problem: Problem | QP,
    backends: Backends = None,
    formulations: Formulations = None,
    tol: float = 1e-6,
    working_set: bool | Literal["auto"] = False,
    *,
    time_limit: float | None = None,
    max_iter: int | None = None,
) -> Crosscheck:
    """Solve every formulation on every backend, and check that the answers are the same.

    Each backend's own answer is judged, without our polishing; one that falls short is asked
    again at tighter settings. A backend that fails is a row, not an exception.

    Args:
        problem: A ready-made or hand-written problem, or a general QP.
        backends: Names, ``Backend`` objects or ``(backend, options)`` pairs, or a dict of those
            by label. By default cvxopt, CVXPY, OSQP, Clarabel and the native backend.
        formulations: By default all. Primal and slack are one QP, which runs once.
        tol: The certified gap and violation that every row must reach.
        working_set: Whether backends get a series of small QPs, and not the whole one.
        time_limit: Seconds for each row.
        max_iter: The backend's own iterations for each row.

    >>> import svmqp as sq
    >>> check = sq.crosscheck(sq.classification([[1], [3]], [-1, 1]), ["osqp", "native"])
    >>> check.agree, [row.formulation for row in check.rows]
    (True, ['dual', 'slack', 'dual', 'slack'])
    """
    limits = {"time_limit": time_limit, "max_iter": max_iter, "working_set": working_set}
    runs = plan({"problem": problem}, backends, formulations, [tol], 1, polish=False, **limits)
    return judged(problem, [measure(problem, run, Ask(own_polishing=True)) for run in runs])


def judged(problem: Problem | QP, rows: Sequence[Row]) -> Crosscheck:
    """Hold each row against the best-certified one."""
    best = min(rows, key=lambda row: row.error)
    differences: Callable[[Any], Iterable[Difference]] | None = None
    if best.error < 1 and isinstance(problem, Problem):
        differences = Yardstick(problem, best.solution).differences
    elif best.error < 1 and isinstance(problem, QP):
        differences = partial(qp_differences, problem, best.solution)

    def judge(row: Row) -> Row:
        faults = [] if row.success else [row.message or _shortfall(row)]
        if differences is not None and row.error < float("inf"):
            objective, *others = found = list(differences(row.solution))
            row = replace(
                row,
                objective_difference=objective.distance,
                model_difference=max((each.distance for each in others), default=float("nan")),
            )
            if row.success:
                worth_naming = [each for each in found if not each.is_allowed]
            else:
                widest = sorted(others, key=lambda each: each.distance)[-1:]
                worth_naming = [each for each in (objective, *widest) if each.distance > 0]
            faults += [
                f"{each.what} differs from {best.backend} on {best.formulation} by "
                f"{each.distance:.2g}" + f", and the gaps allow {each.allowed:.2g}" * row.success
                for each in worth_naming
            ]
        return replace(row, agrees=not faults, message="; ".join(faults))

    return Crosscheck(tuple(map(judge, rows)))


def _shortfall(row: Row) -> str:
    return f"it claimed {row.claim!r}, and its certified error is {row.error:.1e}"
