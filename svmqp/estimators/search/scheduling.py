"""Divide a search into jobs, and run them on joblib's current backend."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from svmqp.estimators.search.candidates import Candidate, Results, Search, Split, paths
from svmqp.estimators.search.fitting import score_by_fitting
from svmqp.estimators.search.progress import Report


@dataclass(eq=False)
class Scheduler:
    """Scores candidates on every split, and gathers the ``results``."""

    search: Search
    splits: Sequence[Split]
    n_jobs: int | None
    pre_dispatch: int | str
    report: Report
    results: Results = field(default_factory=dict)

    def score(self, candidates: Sequence[Candidate]) -> None:
        """Score each candidate on each split."""
        self._run(
            delayed(score_by_fitting)(self.search, path, number, split)
            for path in paths(candidates)
            for number, split in enumerate(self.splits)
        )

    def _run(self, jobs: Iterable[Any]) -> None:
        streams = get_active_backend()[0].supports_return_generator
        parallel = Parallel(
            self.n_jobs,
            pre_dispatch=self.pre_dispatch,
            return_as="generator" if streams else "list",
        )
        for results in parallel(jobs):
            self._add(results)

    def _add(self, results: Results) -> None:
        self.results.update(results)
        self.report(results)
