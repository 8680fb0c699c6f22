"""Score candidates by fitting real estimators, which suits every model and scorer."""

from collections.abc import Sequence

from sklearn.base import clone
from sklearn.model_selection._validation import _fit_and_score

from svmqp.estimators.base import CertifiedEstimator
from svmqp.estimators.custom import CustomSVM
from svmqp.estimators.search.candidates import Candidate, Results, Search, Split, last_step
from svmqp.kernels.matrices import GramCache
from svmqp.solving.solution import Solution


def score_by_fitting(
    search: Search, path: Sequence[Candidate], number: int, split: Split
) -> Results:
    """Fit the candidates of a path on one split, each from the solution of the one before."""
    results: Results = {}
    starts: Sequence[Solution] = ()
    cache = GramCache(len(path))
    for candidate in path:
        estimator = clone(candidate.estimator)
        model = last_step(estimator)[1]
        if isinstance(model, CertifiedEstimator):
            model.warm_start, model._starts = True, starts
        if isinstance(model, CustomSVM):
            model._cache = cache
        results[candidate.number, number] = _fit_and_score(
            estimator,
            search.X,
            search.y,
            scorer=search.scorer,
            train=split[0],
            test=split[1],
            verbose=0,
            parameters=None,
            fit_params=search.fit_params,
            score_params=search.score_params,
            return_train_score=search.return_train_score,
            return_times=True,
            error_score=search.error_score,
        )
        starts = getattr(model, "_starts", ())
    return results
