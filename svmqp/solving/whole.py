"""Hand the backend a whole QP, and tighten and rescale until the certificate holds."""

from dataclasses import replace

import numpy as np

from svmqp.numerics.arrays import typical
from svmqp.proof.certificate import Proof, certify
from svmqp.proof.diagnosis import require_feasible, require_solvable
from svmqp.proof.polish import polish
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units
from svmqp.solving.backend import Stop
from svmqp.solving.runner import Runner


def tolerances(runner: Runner, tol: float, polishing: bool) -> list[float]:
    """What to ask of the backend at each attempt. Its measures are not ours, so ask for more."""
    capabilities = runner.backend.capabilities
    first = capabilities.tol_ratio * tol
    if not runner.options.retry:
        return [first]
    # Polishing, ours or the solver's own, often finishes a first-order method's rough answer.
    rough = (1e-3, 1e-5, 1e-6)[not polishing :] if capabilities.first_order else ()
    return [each for each in rough if each > first] + [
        max(first * by, 1e-14) for by in (1, 1e-2, 1e-4)
    ]


def solve_whole(
    form: RowForm,
    units: Units,
    runner: Runner,
    tol: float,
    start: Point | None = None,
    multiplier: float | None = None,
    *,
    partial: bool = False,
) -> Proof | Point | None:
    """The best certified point that the backend reaches, or None if it gives no point.

    With ``partial``, a point that is already exactly on its bounds is returned unjudged.
    """
    polishing = runner.options.polish
    if multiplier is None:
        # Between the multipliers of separable data and C, which noisy data reaches.
        multiplier = min(units.slope, 30 * units.multiplier)
        if start is not None:
            multiplier = units.multiplier_at(start.alpha)
    best: Proof | None = None
    diagnosed, attempts = False, tolerances(runner, tol, polishing)
    for attempt, backend_tol in enumerate(attempts, start=1):
        point, answer = runner.run(form, units, multiplier, backend_tol, start, partial=partial)
        if point is not None:
            if partial and answer.on_bounds:
                return point
            proof = certify(form, units, point)
            # On linear data, a backend that finds exact bounds gains digits faster than polishing.
            beats_retry = bool(form.kernels) or attempt == len(attempts)
            wanted = not answer.on_bounds or (beats_retry and proof.error > tol)
            if polishing and wanted and not runner.out_of_time():
                proof = polish(form, units, proof, tol)
            if proof.better_than(best):
                best = proof
                if not partial:
                    runner.report(best.error, best.point)
        if (best is not None and best.error <= tol) or runner.exhausted():
            break
        if not diagnosed and (answer.stop != Stop.SOLVED or attempt >= min(2, len(attempts))):
            if partial:  # A working set comes from feasible multipliers, so it is bounded.
                require_feasible(form)
            else:
                require_solvable(form, units)
            diagnosed = True
        if best is not None and not form.target.any():  # Its residual unit was only a guess.
            units = replace(units, residual=typical(np.abs(best.residual)) or units.residual)
        multiplier, start = _next_attempt(units, multiplier, best)
    return best


def _next_attempt(units: Units, tried: float, best: Proof | None) -> tuple[float, Point | None]:
    """Rescale by what the multipliers turned out to be, or by C if nothing was learned."""
    if best is not None and best.error < 0.5:
        return units.multiplier_at(best.point.alpha), best.point
    if tried < 0.1 * units.slope:
        return units.slope if units.slope < np.inf else 1e4 * tried, None
    if best is not None:
        return units.multiplier_at(best.point.alpha), None
    return units.multiplier, None
