"""How far a row lies from the others."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.neighbors import NearestNeighbors

REFERENCE_ROWS = 5000


class Remoteness(BaseEstimator):
    """The mean distance to the nearest rows of a sample. The very nearest may be the row itself."""

    def __init__(self, neighbours: int = 10, random_state: int = 0) -> None:
        self.neighbours = neighbours
        self.random_state = random_state

    def fit(self, X: Any, y: object = None) -> Self:
        order = np.random.default_rng(self.random_state).permutation(len(X))
        self.reference_ = X[order[:REFERENCE_ROWS]]
        count = min(self.neighbours + 1, len(self.reference_))
        self.index_ = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(self.reference_)
        return self

    def score_samples(self, X: Any) -> Any:
        """Lower is more outlying, as throughout scikit-learn."""
        return -self.index_.kneighbors(X)[0][:, 1:].mean(axis=1)

    def contributions(self, X: Any) -> Any:
        """Each column's part in a row's squared distance to its neighbours."""
        neighbours = self.reference_[self.index_.kneighbors(X)[1][:, 1:]]
        return np.mean((neighbours - X[:, None]) ** 2, axis=1)
