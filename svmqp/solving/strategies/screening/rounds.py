"""Solve a sample, copy the rows near its margin, stand in for the rest, and certify on them all.

Each round solves one reduced problem and makes one pass. That pass certifies the answer, and
screens the rows about it in case the certificate fails.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmqp.errors import TooLargeError
from svmqp.numerics.arrays import Floats, Indices, dot
from svmqp.proof.certificate import Proof, certify
from svmqp.proof.multipliers import make_feasible
from svmqp.rows.form import Point, RowForm
from svmqp.solving import costs
from svmqp.solving.budget import Stage
from svmqp.solving.plan import Plan
from svmqp.solving.runner import Runner
from svmqp.solving.strategies.rounds import Growth
from svmqp.solving.strategies.screening.blocks import Blocks, Rows
from svmqp.solving.strategies.screening.passes import (
    GROUPS,
    Copied,
    Findings,
    Model,
    Pass,
    Screen,
    Screened,
    distances,
    is_quadratic,
)
from svmqp.solving.strategies.screening.reduced import Reduced
from svmqp.solving.strategies.summary import stacked

PartSolver = Callable[[RowForm, Runner, Floats | None], tuple[Plan, Proof | None]]
"""Solves a problem that fits in memory, perhaps knowing unknowns near the answer."""


class Certified(NamedTuple):
    """A model with the whole problem's certificate. The proof's rows are only the ``held`` ones.

    Attributes:
        rows: For blocks in memory, their multipliers and residuals.
    """

    proof: Proof
    held: Rows
    model: Model
    rows: list[tuple[Floats, Floats]]


class Screening:
    """The rounds of one solve. A pass copies about ``rows`` rows, and more if the gap stalls.

    Attributes:
        centre: Where the margin is thought to be; None until the backend has solved the sample.
        part_plan: How the last problem in memory was solved.
    """

    def __init__(self, blocks: Blocks, runner: Runner, solve_part: PartSolver, rows: int) -> None:
        self._blocks, self._runner, self._solve_part = blocks, runner, solve_part
        self._budget, self._tol, self._units = runner.budget, runner.options.tol, blocks.units
        self._growth = Growth(rows, max(rows, blocks.most_rows), costs.SCREENING_IDLE_ROUNDS)
        self._held, self._cuts = blocks.pinned, list[Floats]()
        self._part_error = math.inf
        self.centre: Floats | None = None
        self.part_plan: Plan | None = None

    def solve(self, start: Floats | None = None, most_rounds: float = math.inf) -> Certified | None:
        """The best model that was certified, if any was."""
        blocks, best, rounds = self._blocks, None, 0
        if (first := self._solved(blocks.estimate(), start, costs.SAMPLE_TOL)) is None:
            return None
        self.centre = first.x
        if self._is_over():
            return None
        screen = self._screen_about(first.x)
        screened, may_steady = self._visit(None, (screen, self._held)).screened, True
        while screened is not None and not self._is_over():
            rounds += 1
            self._held = Rows.joined([self._held, screened.near])
            if (answer := self._answer(screened, screen, may_steady)) is None:
                break
            alpha, model, is_steadied = answer
            # In memory another pass is cheap, so it is made only if the certificate fails.
            following = None if blocks.are_in_memory and not is_steadied else self._following(model)
            findings = self._visit(model, following)
            found = self._certified(alpha, model, findings)
            objective = found.proof.certificate.objective
            may_steady = best is None or objective < best.proof.certificate.objective
            best = found if best is None or found.proof.rank < best.proof.rank else best
            self._growth.note(found.proof.error, has_moved=True)
            # No pass can mend the error that the backend leaves in the reduced problem itself.
            is_done = best.proof.error <= max(self._tol, costs.OWN_ERRORS * self._part_error)
            if is_done or rounds >= most_rounds or self._is_over():
                break
            if following is None:
                findings = self._visit(model, following := self._following(model))
            (screen, self._held), screened = following, findings.screened
        return best

    def evaluate(self, x: Floats) -> Certified:
        """The certificate of some unknowns by themselves, with multipliers of zero."""
        self._held, model = self._blocks.pinned, Model(x, None, np.zeros(GROUPS), x)
        return self._certified(np.zeros(self._held.form.size), model, self._visit(model, None))

    def _is_over(self) -> bool:
        """A poor answer says nothing of the margin, so it is not worth another pass."""
        is_poor = self._part_error > max(costs.NEAR, self._tol)
        return is_poor or self._growth.has_given_up or self._budget.exhausted()

    def _solved(self, form: RowForm, start: Floats | None, tol: float) -> Point | None:
        with self._runner.on_part(tol):
            self.part_plan, proof = self._solve_part(form, self._runner, start)
        self._part_error = math.inf if proof is None else proof.error
        return None if proof is None else proof.point

    def _answer(
        self, screened: Screened, screen: Screen, may_steady: bool
    ) -> tuple[Floats, Model, bool] | None:
        """Solve the reduced problem. If that takes the margin out of the band, steady it."""
        reduced = Reduced(self._held.form, screened, screen, self._units)
        tol = costs.PART_TOL * self._tol
        if (answer := self._solved(reduced.form, screen.centre, tol)) is None:
            return None
        x, error = answer.x, self._part_error
        if may_steady and not self._is_over():
            crossing = self._crossing_rows(screen, x, self._tol * screened.size)
            if crossing is not None:
                self._cuts.append(x)
                steadied = self._solved(stacked([reduced.form, crossing]), screen.centre, tol)
                x = steadied.x if steadied is not None and self._part_error <= costs.NEAR else x
                self._part_error = error
        return *reduced.undo(answer, x), x is not answer.x

    def _crossing_rows(self, screen: Screen, x: Floats, tolerated: float) -> RowForm | None:
        """The sample's estimate of the loss that stand-ins leave out, if that is too much at x.

        These rows cost nothing until they change side. Without them, a band that is too narrow
        lets the margin run far past the optimum.
        """
        form, residual = self._blocks.sample.weighted(), self._sample_residual(screen.centre)
        is_left = distances(form, residual) > max(screen.reach, self._tie(screen.centre))
        rows = (is_left & ~is_quadratic(form, residual)).nonzero()[0]
        slopes = form.best_multipliers(residual)
        if form.complementarity(slopes, self._sample_residual(x))[rows].sum() <= tolerated:
            return None
        target = form.target - form.curvature * slopes
        moved = form.changed(target=target, lower=form.lower - slopes, upper=form.upper - slopes)
        return moved.take(rows)

    def _following(self, model: Model) -> tuple[Screen, Rows]:
        """The screen about a model, and the held rows that stay."""
        return self._screen_about(model.x), self._kept(model.x)

    def _screen_about(self, centre: Floats) -> Screen:
        """The screen that copies as many rows as are wanted, going by the sample."""
        (form, counts), wanted = self._blocks.sample, self._growth.new_rows
        residual = self._sample_residual(centre)
        may_summarise = len(centre) <= costs.WIDEST_SUMMARY
        if not may_summarise:
            self._require_room(dot(counts, is_quadratic(form, residual).astype(np.float64)))
        apart = distances(form, residual)
        order = apart.argsort()
        within = counts[order].cumsum().searchsorted(wanted)
        # Rows that tie for the last place may be far too many, so they all stay behind.
        reach = apart[order[within]] - self._tie(centre) if within < len(order) else np.inf
        self._cuts = [*self._cuts, centre][-costs.MOST_CUTS :]
        most_crossed = math.ceil(wanted / self._blocks.count)
        return Screen(tuple(self._cuts), float(reach), may_summarise, most_crossed)

    def _require_room(self, support: float) -> None:
        if support > (most := costs.KEPT_SCREENINGS * self._blocks.most_rows):
            raise TooLargeError(
                f"a squared loss on more than {costs.WIDEST_SUMMARY:,} features cannot stream: "
                f"its {support:,.0f} support vectors would be copied into this process, and the "
                f"limit for rows of this length is {most:,}"
            )

    def _tie(self, x: Floats) -> float:
        """Residuals that differ by less than this may be equal but for the solver's error."""
        rounding = self._units.rounding(self._blocks.sample.form, Point(x[:0], x))
        return costs.TIED_RESIDUAL * self._units.residual + rounding

    def _sample_residual(self, x: Floats) -> Floats:
        form = self._blocks.sample.form
        return form.target - form.design.times(x)

    def _kept(self, x: Floats) -> Rows:
        """The held rows, which rule out cycles; only the nearest when memory runs short."""
        held, pinned = self._held, self._blocks.pinned.form.size
        most = pinned + costs.KEPT_SCREENINGS * self._blocks.most_rows
        if held.form.size <= most:
            return held
        apart = distances(held.form, held.form.target - held.form.design.times(x))
        apart[:pinned] = -np.inf
        rows: Indices = np.sort(apart.argpartition(most)[:most])
        return held.take(rows)

    def _visit(self, model: Model | None, following: tuple[Screen, Rows] | None) -> Findings:
        blocks, (screen, kept) = self._blocks, following or (None, self._held)
        places = (rows.by_block(rows.place, blocks.count) for rows in (self._held, kept))
        copied = list(map(Copied, *places))
        task = Pass(self._units, model, screen, wants_rows=blocks.are_in_memory)
        with self._budget.passing():
            return blocks.visit(task, copied, Findings.merged)

    def _certified(self, alpha: Floats, model: Model, findings: Findings) -> Certified:
        """Let the held rows' multipliers make up any imbalance, and add their terms to the rest."""
        rest = findings.sums
        assert rest is not None
        pinned = self._blocks.pinned.form
        form = self._held.form.changed(constant=pinned.constant)
        units = self._units.with_more_losses(form.size - pinned.size)
        with self._budget.stage(Stage.CERTIFY), np.errstate(all="ignore"):
            balance = form.changed(cost=form.cost - rest.gradient)
            alpha, _ = make_feasible(balance, alpha, units.multiplier, self._budget.time_left)
            proof = certify(form, units, Point(alpha, model.x), rest=rest)
        self._runner.history.add(proof.certificate, alpha)
        return Certified(proof, self._held, model, findings.rows)
