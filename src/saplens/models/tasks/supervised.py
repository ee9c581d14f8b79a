"""Classification and regression: scored on folds, then fitted to all rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline

from saplens.errors import SaplensError
from saplens.models import splitting
from saplens.models.columns import Floats
from saplens.models.estimators.blend import responses
from saplens.models.evaluation import class_position, fitted, positive_position, scores
from saplens.models.explaining import curves, predictions
from saplens.models.methods.method import core
from saplens.models.methods.registry import method_of
from saplens.models.problem import Exhibit, Learned, Problem, Scores, Split, Standing

CLASSES_WITH_OWN_COLUMN = 20


@dataclass(frozen=True)
class _Fold:
    answers: Floats
    model: Scores
    baseline: Scores
    candidates: dict[str, Scores]
    skipped: Sequence[str]


def learn(problem: Problem) -> Learned:
    problem = _with_classes_as_spelled(problem)
    method, splits = method_of(problem.recipe), splitting.splits(problem)
    pipeline = _with_threshold(method.pipeline(problem), problem)
    folds = []
    for train, test in splits:  # of the fitted pipelines only the last is kept, for importances
        last = fitted(pipeline, problem.examples.take(train))
        folds.append(_judged(last, problem, (train, test)))
    final = fitted(pipeline, problem.examples)
    everywhere = [n for n in folds[0].candidates if all(n in fold.candidates for fold in folds)]
    baseline = "the commonest class" if problem.classifies else "the mean"
    return Learned(
        final,
        partial(_exhibits, problem, final, last, splits, [fold.answers for fold in folds]),
        Standing(method.name, tuple(fold.model for fold in folds)),
        Standing(f"baseline: {baseline}", tuple(fold.baseline for fold in folds)),
        tuple(Standing(n, tuple(fold.candidates[n] for fold in folds)) for n in everywhere),
        tuple(_notes(problem, core(final), folds)),
    )


def classes(pipeline: Pipeline, rows: pd.DataFrame) -> pd.DataFrame:
    prepared, model = pipeline[:-1].transform(rows), pipeline[-1]
    answers = responses(model, prepared, model.classes_)
    noun = "probability" if hasattr(model, "predict_proba") else "score"
    has_threshold = isinstance(model, FixedThresholdClassifier)
    decided = model.predict(prepared) if has_threshold else model.classes_[answers.argmax(axis=1)]
    if len(model.classes_) > CLASSES_WITH_OWN_COLUMN:
        return pd.DataFrame({"prediction": decided, noun: answers.max(axis=1)})
    each = {f"{noun}_{name}": answers[:, n] for n, name in enumerate(model.classes_)}
    return pd.DataFrame({"prediction": decided, **each})


def values(pipeline: Pipeline, rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"prediction": pipeline.predict(rows)})


def _with_classes_as_spelled(problem: Problem) -> Problem:
    """Refuses settings that name a class which the target lacks."""
    recipe = problem.recipe
    if len(problem.classes) > 2 and (recipe.threshold or recipe.positive is not None):
        raise SaplensError(
            f"A threshold and a positive class need two classes, not {len(problem.classes)}."
        )
    positive_position(problem)
    if not isinstance(recipe.class_weights, dict):
        return problem
    weights = {
        str(problem.classes[class_position(problem, name)]): weight
        for name, weight in recipe.class_weights.items()
    }
    return replace(problem, recipe=recipe.changed(class_weights=weights))


def _with_threshold(pipeline: Pipeline, problem: Problem) -> Pipeline:
    if problem.recipe.threshold is None:
        return pipeline
    if not hasattr(pipeline, "predict_proba"):
        raise SaplensError(
            f"{problem.recipe.method} gives no probability to apply a threshold to. "
            "Use --class-weights instead."
        )
    model = FixedThresholdClassifier(
        pipeline["model"],
        threshold=problem.recipe.threshold,
        pos_label=problem.classes.tolist()[positive_position(problem)],
        response_method="predict_proba",
    )
    return pipeline.set_params(model=model)


def _judged(pipeline: Pipeline, problem: Problem, split: Split) -> _Fold:
    known, test = problem.examples.y[split[0]], problem.examples.take(split[1])
    prepared, model = pipeline[:-1].transform(test.rows), core(pipeline)
    members = getattr(model, "members_", {})
    each = {name: responses(member, prepared, problem.classes) for name, member in members.items()}
    if members:
        answers = np.mean([each[name] for name in model.chosen_], axis=0)
    else:
        answers = responses(pipeline[-1], prepared, problem.classes)
    trivial = (DummyClassifier if problem.classifies else DummyRegressor)().fit(known, known)
    return _Fold(
        answers,
        scores(test.y, answers, problem),
        scores(test.y, responses(trivial, test.y, problem.classes), problem),
        {name: scores(test.y, own, problem) for name, own in each.items()},
        getattr(model, "skipped_", ()),
    )


def _notes(problem: Problem, model: Any, folds: Sequence[_Fold]) -> Iterator[str]:
    yield f"Scores are means over {splitting.description(problem, len(folds))}."
    if len(problem.classes) == 2:
        positive = problem.classes[positive_position(problem)]
        yield f"Precision and recall are of the class {positive}."
    if rare := int((problem.class_sizes < problem.recipe.folds).sum()):
        yield f"Classes with fewer rows than there are folds, too rare to judge: {rare}."
    if hasattr(model, "chosen_"):
        yield f"auto uses {' + '.join(model.chosen_)}. Each fold chose for itself, on inner folds."
    if skipped := sorted(
        {n for fold in folds for n in fold.skipped} | {*getattr(model, "skipped_", ())}
    ):
        yield (
            f"The budget of {problem.recipe.budget:g} s ran out, so {' and '.join(skipped)} could "
            "not be tried throughout, and another run may differ. Raise --budget."
        )
    rates = zip(getattr(model, "rates", ()), getattr(model, "diverged_", ()), strict=True)
    if diverged := [f"{rate:g}" for rate, has_diverged in rates if has_diverged]:
        yield f"Gradient descent diverged at {', '.join(diverged)}; the rate is {model.rate_:g}."


def _exhibits(
    problem: Problem,
    final: Pipeline,
    last: Pipeline,
    splits: Sequence[Split],
    answers: Sequence[Floats],
) -> Iterator[Exhibit]:
    method, examples = method_of(problem.recipe), problem.examples
    if method.explain:
        yield from method.explain(final, problem)
    tested = np.concatenate([test for _, test in splits])
    yield from predictions.held_out(examples.y[tested], np.vstack(answers), problem)
    train, test = map(examples.take, splits[-1])
    yield curves.importances(last, test, problem)
    if chosen := getattr(core(final), "chosen_", None):
        first = chosen[0].partition(",")[0]
        problem = replace(problem, recipe=problem.recipe.changed(method=first))
        method = method_of(problem.recipe)
    yield curves.learning_curve(method, problem, train, test)
    yield curves.validation_curve(method, problem, train, test)
