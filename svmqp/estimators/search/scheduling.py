"""Divide a search into jobs, and run them on joblib's current backend."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from svmqp.estimators.search.candidates import Candidate, Results, Search, Split, paths
from svmqp.estimators.search.fitting import score_by_fitting
from svmqp.estimators.search.progress import Report
from svmqp.estimators.search.sharing import Path, can_share, has_transformers, score_by_sharing

ROUGH_TOL = 1e-3
"""The gap at which a fit may stop, if it is only there to show that its candidate is no leader."""

_ROUGH_CANDIDATES, _ROUGH_ROWS = 8, 2000  # With fewer, a single row moves a mean score too far.
_LEADING = 1e-3  # A mean score within this share of the best might overtake it at the full tol.


@dataclass(eq=False)
class Scheduler:
    """Scores candidates on every split, and gathers the ``results``."""

    search: Search
    splits: Sequence[Split]
    n_jobs: int | None
    pre_dispatch: int | str
    report: Report
    results: Results = field(default_factory=dict)

    def score(self, candidates: Sequence[Candidate], *, may_be_rough: bool) -> None:
        """Score each candidate on each split, the leading ones at their own ``tol``."""
        tested = sum(len(test) for _, test in self.splits)
        is_large = len(candidates) >= _ROUGH_CANDIDATES and tested >= _ROUGH_ROWS
        is_rough = may_be_rough and is_large and tested > len(self.splits)
        shareable = [candidate for candidate in candidates if can_share(self.search, candidate)]
        self._share(shareable, ROUGH_TOL if is_rough else 0.0)
        rough = {number for number, _ in self.results} if is_rough else set()
        self._fit(candidates)
        while rough and (leaders := [candidates[at] for at in sorted(rough & self._leaders())]):
            rough -= {leader.number for leader in leaders}
            for leader in leaders:
                for split in range(len(self.splits)):
                    del self.results[leader.number, split]
            self._share(leaders, 0.0)
            self._fit(leaders)

    def _leaders(self) -> set[int]:
        """The candidates that are at or near the top by any metric."""
        scores = [self.results[at]["test_scores"] for at in sorted(self.results)]
        lines = [list(each.values()) if isinstance(each, dict) else [each] for each in scores]
        means = np.reshape(lines, (-1, len(self.splits), len(lines[0]))).mean(axis=1)
        best = np.fmax.reduce(means, axis=0)
        return set(np.flatnonzero((means >= best - _LEADING * abs(best)).any(axis=1)).tolist())

    def _share(self, candidates: Sequence[Candidate], least_tol: float) -> None:
        # A batch fills this machine's cores by itself, so only other machines or processes that
        # the user has set up get jobs.
        if getattr(get_active_backend(prefer="threads")[0], "supports_sharedmem", False):
            for some, splits in self._shared_jobs(candidates, 1):
                self.results |= score_by_sharing(self.search, some, splits, least_tol, self.report)
        else:
            self._run(
                delayed(score_by_sharing)(self.search, some, splits, least_tol)
                for some, splits in self._shared_jobs(candidates, effective_n_jobs(self.n_jobs))
            )

    def _shared_jobs(
        self, candidates: Sequence[Candidate], workers: int
    ) -> Iterator[tuple[Sequence[Path], dict[int, Split]]]:
        groups: dict[Any, list[Path]] = {}
        for path in reversed(paths(candidates)):  # Grids tend to end with their slowest kernels.
            groups.setdefault(path[0].fixed(path[0].model.get_params()), []).append(path)
        for group in groups.values():
            if has_transformers(group[0][0].estimator):
                yield from ((group, {at: split}) for at, split in enumerate(self.splits))
                continue
            # Spare workers divide the splits, at the price of a Gram matrix each.
            parts = min(-(-workers // len(group)), len(self.splits))
            for first in range(min(workers, len(group))):
                for part in range(parts):
                    yield group[first::workers], dict(list(enumerate(self.splits))[part::parts])

    def _fit(self, candidates: Sequence[Candidate]) -> None:
        """Fit whatever has no result yet."""
        jobs = [
            delayed(score_by_fitting)(self.search, left, number, split)
            for path in paths(candidates)
            for number, split in enumerate(self.splits)
            if (left := [each for each in path if (each.number, number) not in self.results])
        ]
        if jobs:
            self._run(jobs)

    def _run(self, jobs: Iterable[Any]) -> None:
        streams = get_active_backend()[0].supports_return_generator
        return_as = "generator" if streams else "list"
        parallel = Parallel(self.n_jobs, pre_dispatch=self.pre_dispatch, return_as=return_as)
        for results in parallel(jobs):
            self.results |= results
            self.report(results)
