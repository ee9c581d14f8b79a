"""Numbers on a common scale."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from sklearn.pipeline import Pipeline

from saplens.errors import SaplensError
from saplens.models.evaluation import fitted
from saplens.models.methods.registry import method_of
from saplens.models.problem import Exhibit, Learned, Problem

FIGURES = ["min", "max", "mean", "std"]


def learn(problem: Problem) -> Learned:
    if others := [each.feature.name for each in problem.inputs if not each.is_number]:
        raise SaplensError(
            f"{others[0]} is no number. Leave it out, or pass --role {others[0]}=number."
        )
    if problem.recipe.scale:
        raise SaplensError(f"Choose the scaling of this task with --method {problem.recipe.scale}.")
    final = fitted(method_of(problem.recipe).pipeline(problem), problem.examples)
    return Learned(final, partial(_exhibits, final, problem))


def predict(pipeline: Pipeline, rows: pd.DataFrame) -> pd.DataFrame:
    names = [e.name if e.since else e.feature.name for e in pipeline["prepare"].inputs]
    return pd.DataFrame(pipeline.transform(rows), columns=[f"{name}_scaled" for name in names])


def _exhibits(pipeline: Pipeline, problem: Problem) -> Iterator[Exhibit]:
    before = pipeline["prepare"].transform(problem.examples.rows)
    after = pd.DataFrame(pipeline["model"].transform(before), columns=before.columns)
    table = before.agg(FIGURES).T.join(after.agg(FIGURES).T.add_prefix("scaled_"))
    yield Exhibit("Scaling", "Each field before and after", table.reset_index(names="field"))
