"""The second pass over a file's cells: stored values, and an account of what was done to them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saplens.connectors.dataset import Reading
from saplens.connectors.files.cells import Cells, Column
from saplens.connectors.files.forms.choosing import advice
from saplens.connectors.files.forms.form import trimmed
from saplens.conversion import Kind
from saplens.results import Finding, Severity
from saplens.wording import listed

EXAMPLES = 3


class Restoration:
    def __init__(self, table: str, cells: Cells) -> None:
        self._table = table
        self._cells = cells
        self._row_numbers = [each for each in cells.columns[:2] if each.counts_rows]
        self.columns = [
            each
            for each in cells.columns
            if each not in self._row_numbers and not (each.nameless and each.is_empty)
        ]
        self._affected: Counter[str] = Counter()  # rows that are damaged, or left as text
        self._examples: dict[str, tuple[str, ...]] = {}

    def batches(self) -> Iterator[pa.RecordBatch]:
        places = {column.name: place for place, column in enumerate(self._cells.columns)}
        for group in self._cells.groups():
            arrays = [
                self._restored(each, group.column(places[each.name])) for each in self.columns
            ]
            yield pa.record_batch(arrays, [each.name for each in self.columns])

    def reading(self) -> Reading:
        """Complete once `batches` has been read."""
        affected = [each for each in self.columns if self._affected[each.name]]
        return Reading(
            notes=tuple(self._notes()),
            findings=tuple(map(self._finding, affected)),
            kinds={
                each.name: Kind.TEXT if each.form.is_open else each.form.kind
                for each in self.columns
                if each.form.is_open or not (each.form.field or each.form.kind is Kind.TEXT)
            },
            unreliable={each.name: each.form.damage for each in affected if not each.form.is_open},
        )

    def _restored(self, column: Column, cells: pa.DictionaryArray) -> pa.DictionaryArray:
        form, values = column.form, cells.dictionary
        if column.is_empty:
            values = trimmed(values)
        elif form.is_open:
            self._count(column, cells, pc.not_equal(trimmed(values), ""))
        else:
            self._count(column, cells, form.damaged(values))
            values = form.restore(values)
        indices = cells.indices.cast(column.index_type, safe=False)
        return pa.DictionaryArray.from_arrays(indices, values, safe=False)

    def _count(self, column: Column, cells: pa.DictionaryArray, chosen: pa.Array | None) -> None:
        if chosen is not None and chosen.true_count:
            rows = chosen.to_numpy(zero_copy_only=False)[cells.indices.to_numpy()]
            self._affected[column.name] += int(np.count_nonzero(rows))
            examples = cells.dictionary.filter(chosen)[:EXAMPLES].to_pylist()
            self._examples.setdefault(column.name, tuple(examples))

    def _finding(self, column: Column) -> Finding:
        form, name = column.form, column.name
        check, message = "ambiguous_form", advice(form)
        if not form.is_open:
            check = "damaged_value"
            message = f"The file is damaged: {form.damage}. Export the column again, as text."
        rows, examples = self._affected[name], self._examples[name]
        return Finding(self._table, name, check, Severity.ERROR, rows, message, examples)

    def _notes(self) -> Iterator[str]:
        if self._row_numbers:
            yield "Left out a column without a name that only numbers the rows."
        repaired = defaultdict(list)
        for column in self.columns:
            for repair in sorted(column.form.repairs):
                repaired[repair].append(column.name)
        for repair, fields in repaired.items():
            yield f"{repair}: {listed(fields)}."
