"""Rows unlike the others, and the fields that make them so."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from saplens.models.columns import date_text
from saplens.models.encoding import encoded_columns
from saplens.models.estimators.outlying import Remoteness
from saplens.models.evaluation import fitted
from saplens.models.features import Input
from saplens.models.methods.registry import method_of
from saplens.models.problem import Exhibit, Learned, Problem, Standing

REASONS_NAMED = 3
NOTABLE_SHARE = 0.15


def learn(problem: Problem) -> Learned:
    method = method_of(problem.recipe)
    final = fitted(method.pipeline(problem), problem.examples)
    scores = predict(final, problem.examples.rows)["outlier_score"].to_numpy()
    top = np.argsort(-scores, kind="stable")[: method.settings(problem.recipe.parameters)["top"]]
    return Learned(
        final,
        partial(_exhibits, final, problem, top, scores),
        Standing(f"{method.name}: the top {len(top)}", ({"outlier_score": scores[top].mean()},)),
        Standing("baseline: the median row", ({"outlier_score": float(np.median(scores))},)),
        notes=("No truth is known to score against: an outlier is unusual, not proven wrong.",),
    )


def predict(pipeline: Pipeline, rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"outlier_score": -pipeline.score_samples(rows)})


def _exhibits(pipeline: Pipeline, problem: Problem, top: Any, scores: Any) -> Iterator[Exhibit]:
    prepared = pipeline["prepare"].transform(problem.examples.rows)
    X = pipeline["encode"].transform(prepared)
    sources = [source for _, source in encoded_columns(pipeline, problem)]
    parts = pd.DataFrame(Remoteness(random_state=problem.seed).fit(X).contributions(X[top]))
    parts = parts.T.groupby([source.name for source in sources]).sum().T
    shares, inputs = parts.div(parts.sum(axis=1), axis=0), {each.name: each for each in sources}
    reasons = []
    for (_, row), position in zip(shares.iterrows(), top, strict=True):
        leading = row.nlargest(REASONS_NAMED)
        names = leading.index[leading >= min(NOTABLE_SHARE, leading.max())]
        reasons.append("; ".join(_reason(inputs[n], prepared, position, problem) for n in names))
    ranked = {"rank": range(1, len(top) + 1), "outlier_score": scores[top], "reasons": reasons}
    table = pd.DataFrame(ranked, prepared.index[top])
    note = "The reasons are the fields in which a row differs most from the rows nearest to it."
    yield Exhibit("Outliers", "The most outlying rows", table, note, of_rows=True)


def _reason(source: Input, prepared: pd.DataFrame, position: int, problem: Problem) -> str:
    values, stored = prepared[source.name], problem.examples.rows.iloc[position]
    value, unit = values.iloc[position], ""
    if source.form == "text":
        return f"{source.name} has unusual words"
    if not source.is_number:
        code = problem.code_name(source.feature.name, stored[source.feature.name])
        return f"{source.name} = {code}, in {(values == value).mean():.1%} of rows"
    if np.isnan(value):
        return f"{source.name} is missing"
    if currency := problem.currency_of(source):
        values = values[prepared[currency.name] == prepared[currency.name].iloc[position]]
        unit = f" {stored[currency.feature.name]}"
    spell = date_text if source.form == "date" else "{:,.12g}".format
    shown, median = (spell(round(each, 3)) for each in (value, values.median()))
    return f"{source.name} = {shown}{unit}, median {median}"
