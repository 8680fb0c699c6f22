"""Run scikit-learn's scorers on predictions that are already known."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import r2_score
from sklearn.metrics._scorer import _PassthroughScorer, _Scorer
from sklearn.model_selection._validation import _score
from sklearn.utils import get_tags

from svmqp.estimators.search.candidates import Search
from svmqp.numerics.arrays import Floats, Indices


def methods_called(scorer: Any, model: Any) -> set[str] | None:
    """The methods of a model that a scorer calls; None if it could look at anything."""
    methods = set()
    for each in getattr(scorer, "_scorers", {"": scorer}).values():
        if type(each) not in (_Scorer, _PassthroughScorer):
            return None
        wanted = np.atleast_1d(getattr(each, "_response_method", "predict")).tolist()
        methods.add(next((name for name in wanted if hasattr(model, name)), wanted[0]))
    return methods


class Responses(NamedTuple):
    """What a model says of each row: a value or a class's number, and any decision value."""

    predictions: Any
    decisions: Floats | None


class _Echo(BaseEstimator):  # type: ignore[misc]
    """Stands in for a fitted model. In place of X it takes the responses that it is to give."""

    def __init__(self, tags: Any, classes: Any) -> None:
        self.tags, self.classes, self.classes_ = tags, classes, classes

    def __sklearn_tags__(self) -> Any:
        return self.tags

    def predict(self, X: Responses) -> Any:
        return X.predictions if self.classes is None else self.classes[X.predictions]

    def decision_function(self, X: Responses) -> Floats | None:
        return X.decisions

    def score(self, X: Responses, y: Any, sample_weight: Floats | None = None) -> float:
        if self.classes is None:
            return float(r2_score(y, X.predictions, sample_weight=sample_weight))
        return float(np.average(self.predict(X) == y, weights=sample_weight))


class Scoring:
    """Scores responses against ``y``, with the scorer's own ``weights`` if it has any."""

    def __init__(
        self, search: Search, model: Any, classes: Any, y: Any, weights: Floats | None
    ) -> None:
        self._search, self._y, self._weights = search, y, weights
        self._echo = _Echo(get_tags(model), classes)
        self._known: dict[Hashable, Any] | None = None
        if is_classifier(model) and methods_called(search.scorer, model) == {"predict"}:
            self._known = {}

    def __call__(self, responses: Responses, rows: Indices) -> Any:
        """The score, or scores, of some rows."""
        if self._known is None or len(rows) != 1:
            return self._score(responses, rows)
        # A metric's checks cost more than a leave-one-out fit, and few cases can arise.
        weight = None if self._weights is None else self._weights[rows[0]]
        case = self._y[rows[0]], responses.predictions[rows[0]], weight
        if case not in self._known:
            self._known[case] = self._score(responses, rows)
        return self._known[case]

    def _score(self, responses: Responses, rows: Indices) -> Any:
        predictions, decisions = responses
        some = Responses(predictions[rows], None if decisions is None else decisions[rows])
        params = {} if self._weights is None else {"sample_weight": self._weights[rows]}
        search = self._search
        return _score(self._echo, some, self._y[rows], search.scorer, params, search.error_score)
