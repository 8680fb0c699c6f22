"""Hypothesis strategies. They draw a few numbers, so that failures shrink and are easy to rerun."""

from collections.abc import Collection, Iterable
from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias

from svmqp.errors import InputError
from svmqp.modelling.problem import Problem
from svmqp.numerics.validation import as_choice, as_count
from svmqp.research.planning import listed
from svmqp.testing.generation import FAMILIES, Case
from svmqp.testing.planting import PLANTED_FAMILIES, Planted, planted_problem
from svmqp.testing.samples import DIFFICULTIES, KERNELS

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Names: TypeAlias = str | Iterable[str] | None
Size: TypeAlias = int | tuple[int, int]


def problems(
    family: Names = None,
    kernel: Names = None,
    size: Size = 30,
    difficulty: Names = ("easy", "degenerate"),
    *,
    features: Size = 5,
) -> "SearchStrategy[Problem]":
    """Problems that have a solution, by construction.

    Args:
        family: One or several of ``FAMILIES``; None for all.
        kernel: One or several of ``KERNELS``; None for all.
        size: The most samples, or the least and the most.
        difficulty: One or several of ``"easy"``, ``"degenerate"`` (duplicates, ties, every
            multiplier on a bound) and ``"hard"`` (bad scaling, huge C); None for all. Solvers
            may honestly fall short of a tight tolerance on hard problems.
        features: The most features, or the least and the most.
    """
    return cases(family, kernel, size, difficulty, features=features).map(Case.problem)


def cases(
    family: Names = None,
    kernel: Names = None,
    size: Size = 30,
    difficulty: Names = ("easy", "degenerate"),
    *,
    features: Size = 5,
) -> "SearchStrategy[Case]":
    """The recipes behind ``problems``, for tests that vary a problem's arguments."""
    st, kernels = _strategies(), _one_of(kernel, "kernel", KERNELS)
    levels = _names(difficulty, "difficulty", DIFFICULTIES)
    shared = {
        "kernel": kernels,
        "trait": st.sampled_from([trait for level in levels for trait in DIFFICULTIES[level]]),
        **_shapes(size, features),
    }
    further = {"more_kernels": st.lists(kernels, max_size=2).map(tuple)}
    strategy: SearchStrategy[Case] = st.one_of(
        st.builds(Case, family=st.just(name), **shared, **(further if name == "custom" else {}))
        for name in _names(family, "family", FAMILIES)
    )
    return strategy


def planted_problems(
    family: Names = None, kernel: Names = None, size: Size = 30, *, features: Size = 5
) -> "SearchStrategy[Planted]":
    """Problems of classification, regression and quantile regression with their exact optima."""
    strategy: SearchStrategy[Planted] = _strategies().builds(
        planted_problem,
        family=_one_of(family, "family to plant", PLANTED_FAMILIES),
        kernel=_one_of(kernel, "kernel", KERNELS),
        **_shapes(size, features),
    )
    return strategy


def _strategies() -> ModuleType:
    try:
        from hypothesis import strategies
    except ImportError as error:
        raise ImportError("svmqp's strategies need Hypothesis: pip install hypothesis") from error
    return strategies


def _names(given: Names, what: str, choices: Collection[str]) -> list[str]:
    names = listed(choices if given is None else given, what)
    return [as_choice(name, what, choices) for name in names]


def _one_of(given: Names, what: str, choices: Collection[str]) -> object:
    return _strategies().sampled_from(_names(given, what, choices))


def _shapes(size: Size, features: Size) -> dict[str, object]:
    return {
        "rows": _between(size, "size", 2),
        "features": _between(features, "features", 1),
        "seed": _strategies().integers(0, 2**32 - 1),
    }


def _between(given: Size, what: str, least: int) -> object:
    ends = [as_count(end, what) for end in listed(given, what)]
    ends = [least, *ends] if len(ends) == 1 else ends
    if len(ends) != 2 or not least <= ends[0] <= ends[1]:
        raise InputError(f"{what} must be a number or a range from {least} up, not {given!r}")
    return _strategies().integers(*ends)
