"""Feasible starting points for the members of a stack, in compiled code."""

from typing import Any

from svmqp.backend.compiled import inlined

from .costs import STACK_SCALED_SHARE

_ROUNDING = 1e-15


@inlined
def follow(dual: Any, old_lower: Any, old_upper: Any, old: Any, alpha: Any) -> float:
    """Start from another member's multipliers, and return the factor that they were scaled by.

    If many are on a bound, those follow the bound, and the others keep their proportion.
    """
    _, lower, upper, _, _ = dual
    support, bounded, before, after = 0, 0, 0.0, 0.0
    for k in range(len(old)):
        if old[k] != 0 and lower[k] < upper[k]:
            support += 1
            if old[k] == old_upper[k] or old[k] == old_lower[k]:
                bounded += 1
                before, after = before + abs(old[k]), after + upper[k] - lower[k]
    follows = bounded > STACK_SCALED_SHARE * support
    scale = after / before if follows else 1.0
    for k in range(len(old)):
        alpha[k] = scale * old[k]
        if follows and old[k] > 0 and old[k] == old_upper[k]:
            alpha[k] = upper[k]
        elif follows and old[k] < 0 and old[k] == old_lower[k]:
            alpha[k] = lower[k]
    return scale


@inlined
def meet_constraints(dual: Any, totals: Any, alpha: Any) -> None:
    """Clip to the bounds, and then meet each equality, with free rows before any others."""
    _, lower, upper, _, group = dual
    missing, mass = totals.copy(), 0.0
    for k in range(len(alpha)):
        alpha[k] = min(max(alpha[k], lower[k]), upper[k])
        mass += abs(alpha[k])
        if len(totals):
            missing[group[k]] -= alpha[k]
    for free_only in (True, False):
        for k in range(len(alpha) if len(totals) else 0):
            is_free = lower[k] < alpha[k] < upper[k]
            if abs(missing[group[k]]) > _ROUNDING * mass and (is_free or not free_only):
                moved = min(max(alpha[k] + missing[group[k]], lower[k]), upper[k])
                missing[group[k]] -= moved - alpha[k]
                mass += abs(moved) - abs(alpha[k])
                alpha[k] = moved
