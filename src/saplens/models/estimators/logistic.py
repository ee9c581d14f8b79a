"""Logistic regression that chooses its own penalty."""

from sklearn.base import ClassifierMixin
from sklearn.linear_model import LogisticRegressionCV


class TunedLogistic(LogisticRegressionCV):
    """Tunes by log loss, but `score` is the accuracy, as for every other classifier."""

    score = ClassifierMixin.score
