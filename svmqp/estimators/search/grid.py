"""``GridSearchCV``: scikit-learn's interface around our own way to score the candidates."""

import time
from typing import Any, Self

import numpy as np
from sklearn import get_config, model_selection
from sklearn.base import clone, is_classifier
from sklearn.model_selection._validation import (
    _insert_error_scores,
    _warn_or_raise_about_fit_failures,
)
from sklearn.utils.validation import _check_method_params, _num_samples, check_is_fitted, indexable

from svmqp.errors import InputError
from svmqp.estimators.base import CertifiedEstimator
from svmqp.estimators.saving import model_of
from svmqp.estimators.search.candidates import Candidate, Search, Split
from svmqp.estimators.search.progress import showing_progress
from svmqp.estimators.search.scheduling import Scheduler
from svmqp.files.atomic import FilePath
from svmqp.numerics.lazy import refuse_lazy
from svmqp.storage.formats import save_model


class GridSearchCV(model_selection.GridSearchCV):  # type: ignore[misc]
    """scikit-learn's ``GridSearchCV``, with its arguments and attributes, but sharing work.

    For svmqp's estimators, and pipelines that end in one, fits share kernel values and start from
    one another's solutions. Any other estimator is searched by scikit-learn's own code.

    >>> from sklearn.datasets import load_iris
    >>> from svmqp.estimators import SVC
    >>> GridSearchCV(SVC(), {"C": [0.01, 10]}).fit(*load_iris(return_X_y=True)).best_params_
    {'C': 10}
    """

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """The best estimator's score. On Dask data, only its own ``score`` can stream."""
        if self.scoring is not None:
            for name, value in {"X": X, "y": y, **params}.items():
                refuse_lazy(value, name)
        return super().score(X, y, **params)

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, and refit the best one."""
        self._validate_params()
        for name, value in {"X": X, "y": y, **params}.items():
            refuse_lazy(value, name)
        grid = list(model_selection.ParameterGrid(self.param_grid))
        candidates = [Candidate.of(*numbered, self.estimator) for numbered in enumerate(grid)]
        ours = any(isinstance(candidate.model, CertifiedEstimator) for candidate in candidates)
        if not ours or getattr(self, "_skl_callbacks", None):  # Callbacks expect to see each fit.
            super().fit(X, y, **params)
            return self

        scorer, metric = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params=params))
        splits = self._splits(X, y, routed.splitter.split)
        search = Search(
            X,
            y,
            scorer,
            dict(routed.estimator.fit),
            dict(routed.scorer.score),
            self.return_train_score,
            self.error_score,
            2**20 * get_config()["working_memory"],
        )
        with showing_progress(self.verbose, candidates, len(splits)) as report:
            scheduler = Scheduler(search, splits, self.n_jobs, self.pre_dispatch, report)
            # A callable may choose any candidate, so then none can be ruled out.
            scheduler.score(candidates, may_be_rough=not callable(self.refit))
        fits = [scheduler.results[at] for at in sorted(scheduler.results)]
        _warn_or_raise_about_fit_failures(fits, self.error_score)
        if callable(self.scoring):
            _insert_error_scores(fits, self.error_score)

        self.n_splits_ = len(splits)
        self.multimetric_ = isinstance(fits[0]["test_scores"], dict)
        if callable(self.scoring) and self.multimetric_:
            self._check_refit_for_multimetric(fits[0]["test_scores"])
            metric = self.refit
        self.scorer_ = getattr(scorer, "_scorers", scorer)
        results = self._format_results(grid, len(splits), fits)
        if self.refit or not self.multimetric_:
            self._choose(results, metric)
        if self.refit:
            self._refit(search)
        self.cv_results_ = results
        return self

    def save(self, file: FilePath, format: str = "svmqp") -> None:
        """Write the best estimator to a model file, as its own ``save`` does."""
        check_is_fitted(self, "best_estimator_", msg="save needs a fit with refit=True")
        save_model(file, model_of(self), format)

    def _splits(self, X: Any, y: Any, params: dict[str, Any]) -> list[Split]:
        splitter = model_selection.check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        rows = np.arange(_num_samples(X))  # Splits may be masks, or count from the end.
        splits = [(rows[train], rows[test]) for train, test in splitter.split(X, y, **params)]
        if not splits:
            raise InputError("No fits were performed: cv gave no splits")
        if len(splits) != (expected := splitter.get_n_splits(X, y, **params)):
            raise InputError(
                "cv.split and cv.get_n_splits return inconsistent results. "
                f"Expected {expected} splits, got {len(splits)}"
            )
        return splits

    def _choose(self, results: dict[str, Any], metric: Any) -> None:
        self.best_index_ = self._select_best_index(self.refit, metric, results)
        self.best_params_ = results["params"][self.best_index_]
        if not callable(self.refit):
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]

    def _refit(self, search: Search) -> None:
        best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        data = (search.X,) if search.y is None else (search.X, search.y)
        began = time.perf_counter()
        best.fit(*data, **search.fit_params)
        self.best_estimator_, self.refit_time_ = best, time.perf_counter() - began
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_
