"""The names that textbooks and scikit-learn have for our methods and parameters."""

import re
from collections.abc import Iterable, Mapping

Synonyms = Mapping[str, str]  # by our name, separated by spaces

METHOD_SYNONYMS: Synonyms = {
    "least-squares": "ols linear linear-regression normal-equation",
    "logistic": "logistic-regression logit",
    "batch-descent": "gradient-descent batch-gradient-descent gd",
    "stochastic-descent": "stochastic-gradient-descent sgd",
    "linear-svm": "svm-linear linear-svc",
    "svm": "kernel-svm svc",
    "knn": "nearest-neighbours nearest-neighbors k-nearest-neighbours k-nearest-neighbors",
    "tree": "decision-tree",
    "forest": "random-forest",
    "boosting": "gradient-boosting boosted-trees",
    "svd": "pca",
    "isolation": "isolation-forest",
    "standard": "standardisation standardization standardise standardize z-score",
    "mean-range": "mean mean-normalisation mean-normalization",
}
PARAMETER_SYNONYMS: Synonyms = {
    "k": "n_clusters clusters n_neighbors neighbours neighbors n_topics topics",
    "neighbours": "n_neighbors neighbors",
    "components": "n_components",
    "trees": "n_estimators",
    "depth": "max_depth",
    "leaf": "min_samples_leaf",
    "leaves": "max_leaf_nodes",
    "pruning": "ccp_alpha",
    "rate": "learning_rate",
    "passes": "epochs max_iter",
    "penalty": "alpha",
    "distance": "metric",
    "order": "p",
    "start": "init",
    "one_against_all": "one_vs_all one_vs_rest",
}


def name_meant(spelled: str, known: Iterable[str], synonyms: Synonyms) -> str | None:
    """In any letter case, and with or without hyphens and underscores."""
    for name in known:
        if _plain(spelled) in map(_plain, [name, *synonyms.get(name, "").split()]):
            return name
    return None


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
