"""Class weights for any classifier that takes weights by row."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if

ClassWeights = Mapping[str, float] | str | None


def row_weights(weights: ClassWeights, y: Any) -> Any:
    """Classes are named by their text, as on a command line. One that isn't named weighs 1."""
    classes, numbered = np.unique(y, return_inverse=True)
    if isinstance(weights, Mapping):
        return np.array([weights.get(str(each), 1.0) for each in classes])[numbered]
    return compute_sample_weight(weights, numbered)


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda wrapper: hasattr(wrapper.estimator, method)


class Weighted(ClassifierMixin, BaseEstimator):
    """Also numbers the classes from 0, which XGBoost insists on."""

    def __init__(self, estimator: Any, weights: ClassWeights = None) -> None:
        self.estimator = estimator
        self.weights = weights

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, numbered = np.unique(y, return_inverse=True)
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(X, numbered, sample_weight=row_weights(self.weights, y))
        return self

    def predict(self, X: Any) -> Any:
        return self.classes_[self.estimator_.predict(X)]

    @available_if(_inner_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self.estimator_.predict_proba(X)

    @available_if(_inner_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        return self.estimator_.decision_function(X)
