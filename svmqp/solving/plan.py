"""The one place where a route is chosen: from a problem's shape and what each would cost."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial

import numpy as np

from svmqp.formulations.primal import primal_name
from svmqp.presolve.chain import Presolved, Step
from svmqp.presolve.repeats import MergeRepeats
from svmqp.proof.multipliers import make_feasible
from svmqp.rows.aggregation import has_plain_columns, unlike_rows
from svmqp.rows.form import RowForm
from svmqp.solving import costs, factoring
from svmqp.solving.budget import Budget, Stage
from svmqp.solving.options import Options
from svmqp.solving.shape import Shape


class Strategy(StrEnum):
    """Which rows the backend sees."""

    WHOLE = "whole QP"
    DECOMPOSITION = "decomposition"
    BAND = "linear band"
    GENERATION = "row and column generation"
    SAMPLE = "sample"
    STACK = "stack"  # All rows, beside related problems. Only a batch chooses it.


@dataclass(frozen=True)
class Plan:
    """How a problem is to be solved. On a solution, it also tells how that went.

    Attributes:
        strategy: Which rows the backend sees.
        formulation: The QP that they are put to it as.
        backend: Its name.
        rows: How many new rows a working set brings at first, or a sample has; 0 for a whole QP.
        reductions: The presolve steps that are taken for this plan's sake.
        estimate: The seconds that it should take, in the cost model's terms.
        start_up: The part of that which its reductions take, and a limit cannot cut short.
        screened: How many rows a band's passes over blocks keep; 0 if it sees all rows at once.
        presolve: The names of all the steps that changed the problem.
        calls: How many QPs the backend was given.
        passes: How many passes over blocks were made.
        seconds: The time of each stage.
        is_guided: Whether generation starts from the backend's answer to the smoothed problem.
    """

    strategy: Strategy
    formulation: str
    backend: str
    rows: int = 0
    reductions: tuple[Callable[[RowForm], Step], ...] = ()
    estimate: float = math.nan
    start_up: float = 0.0
    screened: int = 0
    presolve: tuple[str, ...] = ()
    calls: int = 0
    passes: int = 0
    seconds: Mapping[Stage, float] = field(default_factory=dict)
    is_guided: bool = False

    def __str__(self) -> str:
        def spent(by_backend: bool) -> str:
            return ", ".join(
                f"{stage} {seconds:.2g} s"
                for stage, seconds in self.seconds.items()
                if seconds > 0 and (stage in (Stage.SETUP, Stage.SOLVE)) == by_backend
            )

        rows = f", {self.rows:,} rows at a time" if self.rows else ""
        passes = f", {self.passes} passes" if self.passes else ""
        lines = {
            "presolve": ", ".join(self.presolve) or "nothing",
            "screening": f"about {self.screened:,} rows kept{passes}" if self.screened else "",
            "strategy": f"{self.strategy}{rows}",
            "backend": f"{self.backend} on the {self.formulation} QP"
            + (f", {self.calls:,} call{'s' * (self.calls != 1)}" if self.seconds else ""),
            f"by {self.backend}": spent(by_backend=True),
            "by svmqp": spent(by_backend=False),
        }
        width = max(map(len, lines)) + 2
        return "\n".join(f"{name + ':':{width}}{text}" for name, text in lines.items() if text)


def choose_plan(presolved: Presolved, options: Options, budget: Budget, is_warm: bool) -> Plan:
    """The cheapest plan that the options allow, or a sample's if time is too short for a bound."""
    shape = Shape.of(presolved.form)
    plans = _whole_plans(shape, presolved.form, options)
    whole = min((plan.estimate for plan in plans), default=math.inf)
    if whole + factoring.squared_rows_seconds(presolved.form) > costs.LEAST_SECONDS_IN_PARTS:
        plans = list(candidate_plans(presolved.form, options, shape))
    plan = min(plans, key=lambda plan: (plan.start_up > max(budget.time_left, 0.0), plan.estimate))
    if plan.strategy == Strategy.DECOMPOSITION and budget.is_timed and not is_warm:
        seconds = _first_certificate_seconds(presolved)
        if seconds > max(budget.time_left / 2, costs.BRIEF_PRODUCT):
            affordable = max(costs.SAMPLE_TIME * budget.time_left, costs.BRIEF_PRODUCT)
            rows = math.ceil(presolved.form.size * affordable / seconds)
            return Plan(Strategy.SAMPLE, plan.formulation, plan.backend, rows, plan.reductions)
    return plan


def candidate_plans(form: RowForm, options: Options, shape: Shape | None = None) -> Iterator[Plan]:
    """A plan for each strategy and formulation that can solve the problem under the options."""
    shape = shape or Shape.of(form)
    plans = list(_plans_for(shape, form, options))
    if options.working_set is False or not form.kernels:
        yield from plans
        return
    extra = factoring.squared_rows_seconds(form)
    yield from (replace(plan, estimate=plan.estimate + extra) for plan in plans)
    rival = extra + min(plan.estimate for plan in plans)
    if (eliminated := factoring.elimination(form, shape, options.tol, rival)) is not None:
        yield from (
            _after(eliminated, plan) for plan in _plans_for(eliminated.shape, form, options)
        )
    if (factored := factoring.features(form, shape, rival)) is not None:
        yield from (
            _after(factored, plan) for plan in _factored_bands(factored.shape, form, options)
        )


def _after(step: factoring.Factoring, plan: Plan) -> Plan:
    reductions, estimate = (step.step, *plan.reductions), step.seconds + plan.estimate
    return replace(plan, reductions=reductions, estimate=estimate, start_up=step.seconds)


def _factored_bands(shape: Shape, form: RowForm, options: Options) -> Iterator[Plan]:
    backend, rows = options.backend, costs.factored_band_rows(shape)
    for formulation in _formulations(form, options):
        estimate = partial(backend.seconds, formulation=formulation)
        seconds = costs.factored_band_seconds(shape, rows, estimate)
        yield Plan(Strategy.BAND, formulation, backend.name, rows, estimate=seconds)


def _whole_plans(shape: Shape, form: RowForm, options: Options) -> list[Plan]:
    backend, names = options.backend, _formulations(form, options)
    reductions = (MergeRepeats,) if shape.kernel_cost and shape.may_compile else ()
    return [
        Plan(
            Strategy.WHOLE, name, backend.name, 0, reductions, estimate=backend.seconds(shape, name)
        )
        for name in names
        if options.working_set is not True
    ]


def _plans_for(shape: Shape, form: RowForm, options: Options) -> Iterator[Plan]:
    yield from _whole_plans(shape, form, options)
    if options.working_set is False:
        return
    backend = options.backend
    preferred = backend.capabilities.working_rows
    for formulation in _formulations(form, options):
        estimate = partial(backend.seconds, formulation=formulation)
        plan = partial(Plan, formulation=formulation, backend=backend.name)
        yield from _generation_plans(shape, formulation, options)
        rows = costs.band_rows(shape, preferred)
        if (seconds := costs.band_seconds(shape, rows, estimate)) < math.inf:
            yield plan(Strategy.BAND, rows=rows, estimate=seconds)
            kept, seconds = costs.screening(shape, rows, estimate)
            if seconds < math.inf and _can_be_screened(form, kept):
                yield plan(Strategy.BAND, rows=rows, estimate=seconds, screened=kept)
        else:
            rows = costs.decomposition_rows(shape.rows, preferred)
            seconds = costs.decomposition_seconds(shape, rows, estimate)
            yield plan(
                Strategy.DECOMPOSITION, rows=rows, reductions=(MergeRepeats,), estimate=seconds
            )


def _can_be_screened(form: RowForm, kept: int) -> bool:
    """Whether means can stand for nearly all rows."""
    return has_plain_columns(form) and len(unlike_rows(form)) < costs.UNLIKE_SHARE * kept


def _generation_plans(shape: Shape, formulation: str, options: Options) -> Iterator[Plan]:
    if shape.kernel_cost or not (shape.kinked or shape.groups):
        return
    backend, rows = options.backend, costs.generation_rows(shape)
    plan = Plan(Strategy.GENERATION, formulation, backend.name, rows)
    each = costs.generation_round_seconds(shape, partial(backend.seconds, formulation=formulation))
    yield replace(plan, estimate=costs.GENERATION_ROUNDS * each)
    if shape.can_be_smoothed and not shape.is_smooth and options.formulation != "dual":
        guide = backend.seconds(replace(shape, is_smooth=True), "slack")
        yield replace(plan, estimate=guide + costs.GUIDED_ROUNDS * each, is_guided=True)


def _formulations(form: RowForm, options: Options) -> tuple[str, ...]:
    if options.formulation == "dual":
        return ("dual",)
    return ("dual", primal_name(form)) if options.formulation == "auto" else (primal_name(form),)


def _first_certificate_seconds(presolved: Presolved) -> float:
    """How long the product behind the first bound takes, measured on a few of its columns.

    Any feasible multipliers of a ν model have νn support vectors, so that can be very long.
    """
    form = presolved.form
    if not form.kernels or not form.cost.any() or not form.groups.are_disjoint:
        return 0.0
    support = make_feasible(form, np.zeros(form.size), presolved.units.multiplier)[0].nonzero()[0]
    if len(support) < costs.LEAST_PROBED_SUPPORT:
        return 0.0
    probe = np.zeros(form.size)
    for count in (1, costs.PROBED_COLUMNS):  # The first product loads the compiled code.
        probe[support[:count]], began = 1.0, time.perf_counter()
        form.kernel_values(probe)
    return (time.perf_counter() - began) * len(support) / costs.PROBED_COLUMNS
