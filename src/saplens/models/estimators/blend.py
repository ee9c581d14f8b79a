"""A choice among candidates that is made within `fit`, so that held-out rows play no part in it."""

from collections.abc import Sequence
from itertools import combinations
from time import monotonic
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier

from saplens.models.estimators.weighted import ClassWeights, row_weights

ENOUGH_TO_JUDGE = 1500  # held-out rows; with fewer, further inner folds are tried


def responses(model: Any, X: Any, classes: Any) -> Any:
    """A regressor's values as one column, or a column per class, also for those it never saw."""
    if not is_classifier(model):
        return np.asarray(model.predict(X), float).reshape(-1, 1)
    if hasattr(model, "predict_proba"):
        known, absent = model.predict_proba(X), 0.0
    else:
        known = model.decision_function(X)
        known = np.column_stack([-known, known]) if known.ndim == 1 else known
        absent = known.min() - 1
    aligned = np.full((len(known), len(classes)), absent, float)
    aligned[:, pd.Index(classes).get_indexer(model.classes_)] = known
    return aligned


class _Blend(BaseEstimator):
    """Averages as many candidates as do no worse together, on inner folds, than the best mix.

    Once `seconds` are half spent, the candidates not yet tried are skipped.
    """

    classes_: Any

    def __init__(
        self,
        candidates: Sequence[tuple[str, Any]],
        cv: Any,
        seconds: float = float("inf"),
        weights: ClassWeights = None,
    ) -> None:
        self.candidates = candidates
        self.cv = cv
        self.seconds = seconds
        self.weights = weights

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        y, deadline = np.asarray(y), monotonic() + self.seconds / 2
        self.classes_ = np.unique(y) if is_classifier(self) else None
        splits = self._splits(y)
        trials: dict[str, Any] = {}
        for name, candidate in self.candidates:
            if not trials or monotonic() < deadline:
                trials[name] = [self._errors(candidate, X, y, split) for split in splits]
        self.members_ = {n: clone(each).fit(X, y) for n, each in self.candidates if n in trials}
        self.skipped_ = [name for name, _ in self.candidates if name not in trials]
        self.chosen_ = list(trials)
        if splits:
            self.chosen_ = _choose({name: np.vstack(errors) for name, errors in trials.items()})
        return self

    def _splits(self, y: Any) -> list[Any]:
        splits: list[Any] = []
        for train, test in self.cv.split(y):
            enough = sum(len(held_out) for _, held_out in splits) >= ENOUGH_TO_JUDGE
            if not enough and len(np.unique(y[train])) > 1:
                splits.append((train, test))
        return splits

    def _errors(self, candidate: Any, X: pd.DataFrame, y: Any, split: Any) -> Any:
        train, test = split
        model = clone(candidate).fit(X.take(train), y[train])
        predicted = responses(model, X.take(test), self.classes_)
        if not is_classifier(self):
            return predicted - y[test, None]
        weights = np.sqrt(row_weights(self.weights, y)[test, None])
        return (predicted - (y[test, None] == self.classes_)) * weights

    def _mean(self, X: pd.DataFrame) -> Any:
        each = (responses(self.members_[name], X, self.classes_) for name in self.chosen_)
        return sum(each) / len(self.chosen_)


class BlendClassifier(ClassifierMixin, _Blend):
    def predict_proba(self, X: pd.DataFrame) -> Any:
        return self._mean(X)

    def predict(self, X: pd.DataFrame) -> Any:
        return self.classes_[self._mean(X).argmax(axis=1)]


class BlendRegressor(RegressorMixin, _Blend):
    def predict(self, X: pd.DataFrame) -> Any:
        return self._mean(X).ravel()


def _choose(errors: dict[str, Any]) -> list[str]:
    """The largest mix whose squared error is within one standard error of the best mix's."""
    mixes = [mix for size in range(len(errors)) for mix in combinations(errors, size + 1)]
    losses = {m: np.sum(np.mean([errors[n] for n in m], axis=0) ** 2, axis=1) for m in mixes}
    best = min(losses.values(), key=np.mean)

    def is_as_good(mix: tuple[str, ...]) -> bool:
        excess = losses[mix] - best
        return bool(excess.mean() <= excess.std() / np.sqrt(len(excess)))

    good = sorted(filter(is_as_good, mixes), key=lambda mix: (-len(mix), losses[mix].mean()))
    return list(good[0])
