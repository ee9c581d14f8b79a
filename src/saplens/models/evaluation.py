"""Fitting a pipeline, and scoring it on rows that it has not seen."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from saplens.errors import SaplensError, closest
from saplens.models.columns import Floats, Positions
from saplens.models.problem import Examples, Problem, Scores

# What these warn of is expected here: rare classes, constant columns and coarse bins.
EXPECTED = (
    "The least populated class|The number of unique classes|Bins whose width|Feature \\d+ is "
    "constant|Mind that for 0 < p < 1|Using the fractional value max_samples|y_pred contains"
    "|Number of distinct clusters"
)


def fitted(pipeline: Pipeline, examples: Examples) -> Pipeline:
    """A fitted copy."""
    examples = examples.by_document()
    try:
        return clone(pipeline).fit(examples.rows, examples.y)
    except ValueError as error:
        raise SaplensError(
            f"The model cannot be fitted to {len(examples):,} rows. {str(error).splitlines()[0]}"
        ) from None


def as_trained(pipeline: Pipeline, examples: Examples) -> tuple[Any, Any]:
    """What the last step was fitted to. `transform` would mix each row's own target into it."""
    examples = examples.by_document()
    return clone(pipeline[:-1]).fit_transform(examples.rows, examples.y), examples.y


@contextmanager
def noted_warnings() -> Iterator[list[str]]:
    """A list that ends up with a note for what scikit-learn warned of, each once."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", ConvergenceWarning)
        warnings.filterwarnings("ignore", EXPECTED)
        yield notes
    for each in {str(each.message): each for each in caught}.values():
        if not issubclass(each.category, ConvergenceWarning):
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
        elif not notes:
            notes.append("The solver stopped short of its optimum. A stronger penalty may help.")


def main_metric(problem: Problem) -> str:
    return "roc_auc" if problem.classifies else "r2"


def positive_position(problem: Problem) -> int:
    """Of the class that precision, recall and a threshold refer to. By default the later one."""
    wanted = problem.recipe.positive
    return 1 if wanted is None else class_position(problem, str(wanted))


def class_position(problem: Problem, name: str) -> int:
    names = [str(each) for each in problem.classes]
    alike = [each for each in names if each.upper() == name.upper()]
    if name not in names and len(alike) != 1:
        shown = ", ".join(names[:10])
        raise SaplensError(
            f"The target has no class {name!r}.{closest(name, names)} It has {shown}."
        )
    return names.index(name if name in names else alike[0])


def decisions(answers: Floats, problem: Problem) -> Positions:
    """The position of the class that each row's answers speak for."""
    if problem.recipe.threshold is None:
        return answers.argmax(axis=1)
    positive = positive_position(problem)
    return np.where(answers[:, positive] >= problem.recipe.threshold, positive, 1 - positive)


def class_positions(y: Any, problem: Problem) -> Positions:
    return pd.Index(problem.classes).get_indexer(y)


def scores(y: Any, answers: Floats, problem: Problem) -> Scores:
    if problem.classifies:
        return _class_scores(class_positions(y, problem), answers, problem)
    return {
        "r2": main_score(y, answers, problem),
        "rmse": metrics.root_mean_squared_error(y, answers),
        "mae": metrics.mean_absolute_error(y, answers),
    }


def main_score(y: Any, answers: Floats, problem: Problem) -> float:
    if problem.classifies:
        return roc_auc(class_positions(y, problem), answers)
    return float(metrics.r2_score(y, answers)) if len(y) > 1 else np.nan


def roc_auc(truth: Positions, answers: Floats) -> float:
    """With more than two classes, the mean of each class present against all others.

    By rank sums, for all classes at once: `roc_auc_score` takes seconds for hundreds of them.
    """
    present = np.unique(truth)
    if len(present) < 2:
        return np.nan
    judged = present[1:] if answers.shape[1] == 2 else present
    is_member = truth[:, None] == judged
    members = is_member.sum(axis=0)
    rank_sums = np.sum(stats.rankdata(answers[:, judged], axis=0), axis=0, where=is_member)
    wins = rank_sums - members * (members + 1) / 2
    return float(np.mean(wins / (members * (len(truth) - members))))


def _class_scores(truth: Positions, answers: Floats, problem: Problem) -> Scores:
    decided, present = decisions(answers, problem), np.unique(truth)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, decided, labels=np.arange(answers.shape[1]), average=None, zero_division=0
    )
    is_binary = answers.shape[1] == 2
    judged = np.array([positive_position(problem)]) if is_binary else present
    found = {"roc_auc": roc_auc(truth, answers)}
    if is_binary and judged[0] in present:
        is_positive, answer = truth == judged[0], answers[:, judged[0]]
        found["average_precision"] = metrics.average_precision_score(is_positive, answer)
    found |= {
        "accuracy": float(np.mean(truth == decided)),
        "balanced_accuracy": recall[present].mean(),
        "precision": precision[judged].mean(),
        "recall": recall[judged].mean(),
        "f1": f1[judged].mean(),
    }
    if answers.min() >= 0 and np.allclose(answers.sum(axis=1), 1, atol=1e-4):
        found["log_loss"] = -np.log(answers[np.arange(len(truth)), truth].clip(1e-15)).mean()
    return found
