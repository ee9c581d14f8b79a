"""Predicting from any source, with or without its dictionary."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import Protocol

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
from sklearn.pipeline import Pipeline

from saplens.engine.dataset import Dataset
from saplens.errors import SaplensError
from saplens.logs import log
from saplens.masking import Masking
from saplens.models.currencies import AmountPipeline
from saplens.models.features import Feature
from saplens.models.labels.outcomes import read_outcomes
from saplens.models.preparation import with_histories
from saplens.models.scoring.monitoring import thinned, unfamiliar
from saplens.models.scoring.reasons import reasons
from saplens.models.scoring.saving import ModelDescription
from saplens.models.tables.filters import (
    POSITION,
    RowFilter,
    filter_columns,
    withhold_joined_filter,
)
from saplens.models.tables.rollups import with_rollups
from saplens.models.tables.rows import ROW, RowReader, columns_read, masked_message, opened
from saplens.models.tasks import TASKS
from saplens.profiling.columns import profile_columns
from saplens.sap.definitions import find_name
from saplens.sap.meaning import UNKNOWN
from saplens.session import Session
from saplens.settings import Options

Mask = npt.NDArray[np.bool_]


class Predictor(Protocol):
    """A model just trained, or a saved one."""

    @property
    def description(self) -> ModelDescription: ...

    @property
    def pipeline(self) -> Pipeline: ...


def predicted_frame(
    model: Predictor,
    source: object,
    table: str | None,
    dictionary: object,
    options: Options,
    with_reasons: bool = False,
) -> pd.DataFrame:
    """A DataFrame's rows are numbered first, as a filter or a sample may leave some out."""
    saved = model.description
    wanted, index = table or saved.recipe.table, None
    tables = source if isinstance(source, Mapping) else {wanted: source}
    own = find_name(wanted, map(str, tables)) or (next(iter(tables)) if len(tables) == 1 else "")
    if isinstance(frame := tables.get(own), pd.DataFrame) and frame.size and not saved.summary:
        index, numbered = frame.index, frame.assign(**{POSITION: np.arange(len(frame))})
        source = {**tables, own: numbered} if tables is source else numbered
    with opened_scorer(model, source, wanted, dictionary, options, with_reasons) as scorer:
        found = pa.concat_tables(scorer.batches()).to_pandas()
    if index is not None:
        found = found.set_axis(index[found.pop(POSITION).to_numpy(int)])
        # A name that is also a column's would be ambiguous in a merge.
        found.index.names = [None if each in found else each for each in index.names]
    found.attrs["warnings"] = scorer.warnings
    for warning in scorer.warnings:
        log.warning(warning)
    return found


@contextmanager
def opened_scorer(
    model: Predictor,
    source: object,
    table: str | None,
    dictionary: object,
    options: Options,
    with_reasons: bool,
) -> Iterator["Scorer"]:
    saved = model.description
    with opened(source, dictionary, options, table or saved.recipe.table) as (session, name):
        where = withhold_joined_filter(session, name, saved.joined_tables)
        yield Scorer(session, model, name, where, with_reasons)


class Scorer:
    """Applies a model to the rows of a table that meet the condition `where`."""

    def __init__(
        self, session: Session, model: Predictor, table: str, where: str, with_reasons: bool
    ) -> None:
        self._session, self._table, self._with_reasons = session, table, with_reasons
        self.saved, self.pipeline = saved, pipeline = model.description, model.pipeline
        if with_reasons and not saved.recipe.is_supervised:
            raise SaplensError("Only classify and regress give reasons for their predictions.")
        self._read = cache(self._read_table)
        self._preparation = pipeline["prepare"]
        self.amount = pipeline.amount if isinstance(pipeline, AmountPipeline) else None
        units = [Feature(self.amount.unit, "code")] if self.amount else []
        self._features = [*self._preparation.features, *units]
        dataset = self._read(table, saved.recipe.table)
        _refuse_if_misread(dataset, [*saved.key, *columns_read(self._features)])
        if not dataset.rows:
            raise SaplensError(f"{dataset.table} has no rows to predict.")
        rows = RowReader(dataset, saved.lookups, self._parent, self._preparation.currency_decimals)
        self.rows = with_rollups(rows, saved.rollups)
        if saved.summary:
            chosen = replace(self.rows, condition=self._filter(where) if where else None)
            self.rows, where = saved.summary.reader(chosen, session.workspace), ""
        self.key = self._visible_key(self.rows.dataset)
        self.chosen = self.matching(where)
        if not self.chosen.any():
            raise SaplensError(f"No row of {dataset.table} meets the filter.")
        self.warnings: list[str] = []

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """Of all rows, as `read_outcomes` gives them."""
        assert self.saved.target
        codes = [name for each in self._preparation.histories for name in each.key]
        codes += [self.amount.unit] if self.amount else []
        return read_outcomes(self.saved.target, self.saved.timeline, self.rows, codes)

    def matching(self, condition: str) -> Mask:
        if not condition:
            return np.ones(self.rows.dataset.rows, bool)
        rule = self._filter(condition)
        return np.concatenate([rule.matches(batch) for batch in self.rows.batches(rule.needs)])

    def batches(self) -> Iterator[pa.Table]:
        """Each chosen row's key and prediction. Without SAP's own key, rows are numbered."""
        dataset, predict = self.rows.dataset, TASKS[self.saved.recipe.task].predict
        assert predict
        is_numbered = not (self.key and dataset.definition and dataset.definition.key)
        carried = [*self.key, *[POSITION] * (POSITION in dataset.fields)]
        histories = [each.including(self.outcomes) for each in self._preparation.histories]
        done, samples = 0, []
        for whole in self.rows.batches([*carried, *columns_read(self._features)]):
            numbers = np.flatnonzero(chosen := self.chosen[done : done + whole.num_rows]) + done + 1
            batch, done = whole if chosen.all() else whole.filter(chosen), done + whole.num_rows
            if batch.num_rows:
                frame = with_histories(self.rows.frame(batch, self._features), histories)
                outputs = predict(self.pipeline, frame)
                if self._with_reasons:
                    typical, positive = self.saved.typical, self.saved.positive
                    why = reasons(self.pipeline, frame, typical, positive, self._is_masked)
                    outputs = outputs.join(why)
                samples.append(thinned(frame, 2000 * len(frame) // int(self.chosen.sum()) + 1))
                keys = {ROW: numbers} if is_numbered else {}
                keys |= {name: _plain(batch[name]) for name in carried}
                yield pa.table(keys | {name: pa.array(outputs[name]) for name in outputs})
        sample = pd.concat(samples, ignore_index=True)
        self.warnings += unfamiliar(self.saved.familiarity, sample, self._preparation)

    def _filter(self, condition: str) -> RowFilter:
        saved, dataset = self.saved, self._read(self._table, self.saved.recipe.table)
        joined = [*saved.sources, *columns_read(self._features)]
        known = filter_columns(dataset, joined, saved.definitions)
        return RowFilter(self._session, self._table, condition, known)

    def _read_table(self, name: str, like: str, fields: tuple[str, ...] | None = None) -> Dataset:
        """Without a dictionary, the saved definition says how to read dates and codes."""
        request = self._session.request(name)
        definition = request.definition or {d.name: d for d in self.saved.definitions}.get(like)
        request = replace(request, definition=definition, built_in=self.saved.built_in)
        return self._session.read(request, fields)

    def _parent(self, name: str, fields: Sequence[str]) -> Dataset:
        if not self._session.source.find(name):
            raise SaplensError(
                f"The model needs {name}-{fields[-1]}. Add the table {name} to the source, "
                f"or that column to {self._table}."
            )
        return self._read(name, name, tuple(fields))

    def _visible_key(self, dataset: Dataset) -> list[str]:
        """What was masked in training stays masked, unless it is now unmasked by name."""
        saved, session = self.saved, self._session
        key = [name for each in saved.key if (name := find_name(each, dataset.fields))]
        definition = dataset.definition
        if definition and (absent := set(saved.key) - {*key, definition.client_field}):
            raise SaplensError(f"{dataset.table} lacks {', '.join(sorted(absent))}, of its key.")
        in_training = Masking(Options(mask=saved.rows.mask))
        for name in key:
            [(column, _, sign)] = profile_columns(dataset, [name], session.workspace)
            column = replace(column, table=saved.recipe.table)
            reason = session.masking.requested(column.table, name, column.meaning)
            if reason is None and (
                name in saved.masked_key
                or in_training.requested(column.table, name, column.meaning)
            ):
                reason = "as it was in training"
            if reason := session.masking.verdict(column, sign) if reason is None else reason:
                raise SaplensError(masked_message(name, reason, "the key of predictions"))
        return key

    def _is_masked(self, name: str) -> bool:
        """A field that only the training's --unmask let in is not shown without another."""
        table, field = self.saved.sources.get(name, (self.saved.recipe.table, name))
        meaning = self.rows.dataset.meaning(name) if name == field else UNKNOWN
        if (verdict := self._session.masking.requested(table, field, meaning)) is not None:
            return bool(verdict)
        in_training = Masking(Options(unmask=self.saved.rows.unmask))
        return in_training.requested(table, field, meaning) is not None


def _refuse_if_misread(dataset: Dataset, needed: Sequence[str]) -> None:
    for name, reason in dataset.read_info.unreliable.items():
        if find_name(name, needed):
            raise SaplensError(f"The model needs {name}, which cannot be trusted: {reason}")
    for finding in dataset.read_info.findings:
        if finding.check == "ragged_line":
            raise SaplensError(f"Some rows would go without a prediction. {finding.message}")


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers from a text file arrive as decimals, which pandas would not join on."""
    if pa.types.is_decimal(column.type) and not column.type.scale:
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    return column
