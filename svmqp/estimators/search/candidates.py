"""What a search is asked for, and its candidates in the order that lets them share work."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from svmqp.estimators.base import CertifiedEstimator
from svmqp.numerics.arrays import Indices

Split = tuple[Indices, Indices]
Results = dict[tuple[int, int], dict[str, Any]]
"""For a candidate's and a split's number, the scores and times in scikit-learn's layout."""


@dataclass(frozen=True, eq=False)
class Search:
    """The data, and how a fit on it is scored. The names are scikit-learn's."""

    X: Any
    y: Any
    scorer: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    return_train_score: bool
    error_score: Any
    memory: float
    """The bytes that one process may spend on kernel values."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """One point of the grid, and an unfitted estimator with those parameters."""

    number: int
    parameters: dict[str, Any]
    estimator: Any

    @classmethod
    def of(cls, number: int, parameters: dict[str, Any], base: Any) -> "Candidate":
        """Set the parameters on a copy. They may be estimators themselves."""
        return cls(number, parameters, clone(base).set_params(**clone(parameters, safe=False)))

    @property
    def model(self) -> Any:
        """The estimator at the end of any pipeline."""
        return last_step(self.estimator)[1]

    def fixed(self, names: Iterable[str]) -> frozenset[tuple[str, int]]:
        """A key for the parameters other than the model's ``names``.

        A grid hands the same object to every candidate, so values need not be comparable.
        """
        prefix = last_step(self.estimator)[0]
        free = {prefix + name for name in names}
        return frozenset((name, id(at)) for name, at in self.parameters.items() if name not in free)


def last_step(estimator: Any) -> tuple[str, Any]:
    """The prefix of the parameters of the estimator at the end of any pipeline, and that one."""
    if not isinstance(estimator, Pipeline) or not estimator.steps:
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, model = last_step(step)
    return f"{name}__{prefix}", model


def paths(candidates: Iterable[Candidate]) -> list[list[Candidate]]:
    """Groups in which each candidate's solution is a good start for the next."""
    groups: dict[Any, list[Candidate]] = {}
    for candidate in candidates:
        model = candidate.model
        names = model._path_parameters() if isinstance(model, CertifiedEstimator) else ()
        groups.setdefault(candidate.fixed(names), []).append(candidate)
    return [_by_growing_C(group) for group in groups.values()]


def _by_growing_C(path: Sequence[Candidate]) -> list[Candidate]:
    """Runs in which only C changes, each from its smallest C, whose problem is the easiest."""
    runs: dict[Any, list[tuple[float, int, Candidate]]] = {}
    for candidate in path:
        C = candidate.parameters.get(last_step(candidate.estimator)[0] + "C")
        entry = float(C) if isinstance(C, Real) else 0.0, candidate.number, candidate
        runs.setdefault(candidate.fixed(["C"]), []).append(entry)
    return [candidate for run in runs.values() for _, _, candidate in sorted(run)]
