"""Rows unlike the others, and the fields that make them so."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from saplens.models.columns import Floats, date_text
from saplens.models.encoding import encoded_columns
from saplens.models.estimators.outlying import Remoteness
from saplens.models.evaluation import fitted
from saplens.models.features import Input
from saplens.models.methods.registry import method_of
from saplens.models.problem import Exhibit, Learned, Problem, Standing

REASONS_NAMED = 3
NOTABLE_SHARE = 0.15


def learn(problem: Problem) -> Learned:
    method, rows = method_of(problem.recipe), problem.examples.rows
    final = fitted(method.pipeline(problem), problem.examples)
    count = method.settings(problem.recipe.parameters)["top"]
    scores = -final.score_samples(rows)
    median = float(np.median(scores))
    if problem.lowest_rows:  # the sample shows what is usual, but any row may be an outlier
        rows = problem.lowest_rows(final.score_samples, count)
        scores = -final.score_samples(rows)
    top = np.argsort(-scores, kind="stable")[:count]
    return Learned(
        final,
        partial(_exhibits, final, problem, rows.take(top), scores[top]),
        Standing(f"{method.name}: the top {len(top)}", ({"outlier_score": scores[top].mean()},)),
        Standing("baseline: the median row", ({"outlier_score": median},)),
        notes=("No truth is known to score against: an outlier is unusual, not proven wrong.",),
    )


def predict(pipeline: Pipeline, rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"outlier_score": -pipeline.score_samples(rows)})


def _exhibits(
    pipeline: Pipeline, problem: Problem, top: pd.DataFrame, scores: Floats
) -> Iterator[Exhibit]:
    usual, prepared = map(pipeline["prepare"].transform, (problem.examples.rows, top))
    remoteness = Remoteness(random_state=problem.seed).fit(pipeline["encode"].transform(usual))
    sources = [source for _, source in encoded_columns(pipeline, problem)]
    parts = pd.DataFrame(remoteness.contributions(pipeline["encode"].transform(prepared)))
    parts = parts.T.groupby([source.name for source in sources]).sum().T
    shares, inputs = parts.div(parts.sum(axis=1), axis=0), {each.name: each for each in sources}
    reasons = []
    for (_, row), label in zip(shares.iterrows(), top.index, strict=True):
        leading = row.nlargest(REASONS_NAMED)
        names = leading.index[leading >= min(NOTABLE_SHARE, leading.max())]
        stored, values = top.loc[label], prepared.loc[label]
        reasons.append("; ".join(_reason(inputs[n], stored, values, usual, problem) for n in names))
    ranked = {"rank": range(1, len(top) + 1), "outlier_score": scores, "reasons": reasons}
    table = pd.DataFrame(ranked, top.index)
    note = "The reasons are the fields in which a row differs most from the rows nearest to it."
    yield Exhibit("Outliers", "The most outlying rows", table, note, of_rows=True)


def _reason(
    source: Input, stored: pd.Series, prepared: pd.Series, usual: pd.DataFrame, problem: Problem
) -> str:
    value, values, unit = prepared[source.name], usual[source.name], ""
    if source.form == "text":
        return f"{source.name} has unusual words"
    if not source.is_number:
        code = problem.code_name(source.feature.name, stored[source.feature.name])
        return f"{source.name} = {code}, in {(values == value).mean():.1%} of rows"
    if np.isnan(value):
        return f"{source.name} is missing"
    if currency := problem.currency_of(source):
        values = values[usual[currency.name] == prepared[currency.name]]
        unit = f" {stored[currency.feature.name]}"
    spell = date_text if source.form == "date" else "{:,.12g}".format
    median = f", median {spell(round(values.median(), 3))}" if values.notna().any() else ""
    return f"{source.name} = {spell(round(value, 3))}{unit}{median}"
