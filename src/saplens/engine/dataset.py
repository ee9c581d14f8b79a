"""A table's selected rows, ready to be counted: the interface, and its form on this machine."""

from __future__ import annotations

import dataclasses
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from saplens.engine.counts import ValueCounts
from saplens.engine.keys import Match, Runs, row_hashes, runs_of, taken
from saplens.engine.parquet import ParquetColumns, counts_of, open_files
from saplens.engine.query_columns import HeldColumns, for_queries
from saplens.engine.workspace import (
    ROWS_PER_GROUP,
    Rows,
    SpilledTable,
    Workspace,
    parallel_map,
    schema_of,
)
from saplens.results import Finding
from saplens.sap.conversion import EXACT_KINDS, Conversion, Kind, common_type, value_type
from saplens.sap.definitions import TableDefinition
from saplens.sap.meaning import UNKNOWN, Meaning

if TYPE_CHECKING:
    from sqlalchemy import ColumnElement, FromClause, Select


_AMENDING = threading.Lock()
_IDS = count()

AmountForm = Literal["stored", "displayed", "unknown"]
Pair = tuple[str, str]  # a field, and the field of a parent that equals it

# Keys in the metadata of a source's columns:
NEEDS_CAST = b"needs cast"  # a number that would arrive as text, such as $1,234.50, or as bytes
NOT_TEXT = b"no text"  # it is read as text, but is a UUID, JSON or the like in the source
EIGHT_CHARACTERS = b"short"  # it has no room for a date with separators
RESTORED_AS = b"restored as"  # in the metadata of a file's text column: the kind its values showed
PADDED = b"padded"

FEW_ROWS = 100_000
HASH_BYTES = 8
ROWS_PER_TASK = 2**17
HELD_ROW_BYTES = 150  # about what totals and rules hold of a row
MOST_TEXT_BYTES = 2**31 - 1  # in one Arrow array


class DeliveredColumn(NamedTuple):
    """A relation in which one column has a field's values before their conversion."""

    rows: FromClause
    column: ColumnElement[Any]
    type: pa.DataType
    casts_to_decimal: bool = False  # whether the engine reads text and doubles as we do


@dataclass(frozen=True)
class ReadInfo:
    """What a source reports about how it read a table's rows."""

    notes: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()  # notes that the console shows too
    guessed_encoding: str = ""  # a text file's code page, unless it was named
    set_aside: Mapping[str, int] = dataclasses.field(default_factory=dict)  # rows by reason
    findings: tuple[Finding, ...] = ()
    kinds: Mapping[str, Kind] = dataclasses.field(
        default_factory=dict
    )  # overrides a field's usual kind
    unreliable: Mapping[str, str] = dataclasses.field(default_factory=dict)  # reasons by field
    withheld: tuple[str, ...] = ()  # password hashes, never fetched
    meanings: Mapping[str, Meaning] = dataclasses.field(default_factory=dict)
    filtered_by: tuple[str, ...] = ()  # the fields that the filter names, however it spells them
    recent: str = ""  # which rows --since chose, in words
    amounts: AmountForm = "stored"  # as is usual for the source
    stated_amounts: AmountForm | None = None  # by the user, or by a currency in the same cell
    repaired: bool = False  # whether a file's rows or values had to be changed to be read
    sampled: bool = False  # whether the sample left rows out
    only_decimals_are_stored: bool = False  # whether other amounts may be as displayed


class Dataset(ABC):
    """One table's selected rows, here or in the source."""

    in_place = False  # whether the rows stay in the source, so that reading them transfers them

    def __init__(
        self, table: str, definition: TableDefinition | None, schema: pa.Schema, read_info: ReadInfo
    ) -> None:
        self.table = table
        self.definition = definition
        self.read_info = read_info
        self.delivered_types = dict(zip(schema.names, schema.types, strict=True))
        self.is_amended = False  # by `forget_type`, which reading the table again would undo
        self.conversions = {each.name: self._conversion(each.name, each.type) for each in schema}
        amounts = [f.name for f in definition.fields if f.datatype == "CURR"] if definition else []
        delivered = self.conversions.keys() & amounts
        if read_info.only_decimals_are_stored and not all(map(self._is_exact, delivered)):
            self.read_info = replace(read_info, amounts="unknown")

    def _is_exact(self, name: str) -> bool:
        """A decimal too wide for DuckDB is delivered as text, with its kind."""
        return pa.types.is_decimal(self.delivered_types[name]) or name in self.read_info.kinds

    def _conversion(self, name: str, delivered: pa.DataType) -> Conversion:
        declared = self.definition.field(name) if self.definition else None
        if kind := self.read_info.kinds.get(name):
            return Conversion(kind, declared if declared and declared.datatype else None)
        return Conversion.of(declared, delivered)

    def forget_type(self, name: str) -> None:
        """Read a field as its values are, since they don't have its built-in type."""
        assert self.definition
        with _AMENDING:  # columns are profiled in parallel
            if declared := self.definition.field(name):
                self.definition = self.definition.with_fields([declared.without_type()])
        self.conversions[name] = Conversion.of(None, self.delivered_types[name])
        self.is_amended = True

    def meaning(self, name: str) -> Meaning:
        return self.read_info.meanings.get(name, UNKNOWN)

    def amount_form(self, name: str) -> AmountForm:
        """Only a dictionary can say that a source holds SAP's own amounts."""
        declared = self.conversions[name].definition
        is_presumed = declared is not None and declared.has_built_in_type
        is_stored = self.read_info.only_decimals_are_stored and self._is_exact(name)
        usual = "stored" if is_stored else self.read_info.amounts
        return self.read_info.stated_amounts or ("unknown" if is_presumed else usual)

    @property
    def fields(self) -> list[str]:
        return list(self.conversions)

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @abstractmethod
    def counts(self, field: str) -> Iterator[ValueCounts]:
        """A field's values as delivered, nulls included, in bounded batches."""

    @abstractmethod
    def batches(self, fields: Sequence[str]) -> Iterator[pa.Table]:
        """Rows of stored values, in bounded batches of one schema; at least one batch."""

    @abstractmethod
    def local(self) -> LocalDataset:
        """All the rows, on this machine and in a fixed order."""

    def differing(self, fields: Sequence[str], *, loosely: bool = False) -> Iterator[pa.Table]:
        """Like `batches`, but a source may leave out rows in which these fields agree.

        `loosely`, texts agree in any letter case, and a null with a blank.
        """
        return self.batches(fields)

    def may_repeat(self, fields: Sequence[str]) -> bool:
        """False where a cheap test proves that no two rows agree in all these fields."""
        return True

    @abstractmethod
    def relation(self, fields: Sequence[str]) -> FromClause:
        """Stored values to use in `query`, beside other tables of the same source.

        A blank is one space here, because Oracle takes the empty text for NULL.
        """

    def match(self, parent: Dataset, pairs: Sequence[Pair]) -> Match | None:
        """Its rows matched with a parent's.

        None where that is left to SQL: in place, for lack of memory, or for keys that are not
        both text or both integers.
        """
        return None

    def look_up(
        self, parent: Dataset, pairs: Sequence[Pair], fields: Sequence[str], beside: Sequence[str]
    ) -> list[str] | None:
        """Columns that spare a join, by the names that `relation` takes with the fields `beside`.

        The first is null in rows without a parent, and the others are the parent's `fields`.
        None unless `match` has kept these pairs, they hold no null, and the values are certain.
        """
        return None

    def code_column(self, fields: Sequence[str], beside: Sequence[str]) -> str | None:
        """As `look_up`, for a column of integers that forms the same groups as these fields."""
        return None

    def let_go(self, field: str) -> None:
        """Say that no `relation` with this field is still to be queried, so it can be freed."""
        return

    def with_delivered(self, number: str, fields: Sequence[str]) -> DeliveredColumn:
        """The `relation` of `fields`, and a number field. A copy has it as exact decimals."""
        rows = self.relation(list(dict.fromkeys([*fields, number])))
        return DeliveredColumn(rows, rows.c[number], pa.decimal128(38))

    @abstractmethod
    def query(self, statement: Select[*tuple[Any, ...]]) -> pa.RecordBatchReader: ...

    def is_filled(self, field: str, column: ColumnElement[Any]) -> ColumnElement[bool]:
        """The condition that a column of `relation` is neither null nor initial."""
        conversion = self.conversions[field]
        if conversion.kind.is_text:
            return column.is_not(None) & (column != (conversion.initial or " "))
        return column.is_not(None) & (column != 0) if conversion.initial else column.is_not(None)


def is_padded(column: pa.Field) -> bool:
    """Whether it is a CHAR(n), whose trailing blanks are the database's and not the data's."""
    return PADDED in (column.metadata or {})


class LocalDataset(Dataset):
    """Rows on this machine, in memory or in files, read a column at a time."""

    def __init__(
        self,
        table: str,
        definition: TableDefinition | None,
        rows: Rows,
        workspace: Workspace,
        read_info: ReadInfo | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        """`columns` maps field names to the names in `rows`, and leaves the others out."""
        self._workspace = workspace
        self._rows = rows
        schema = schema_of(rows)
        self._columns = columns or dict(zip(schema.names, schema.names, strict=True))
        types = dict(zip(schema.names, schema.types, strict=True))
        self._schema = pa.schema([(field, types[name]) for field, name in self._columns.items()])
        self._relations: dict[tuple[str, ...], FromClause] = {}
        self._held = HeldColumns(workspace)
        self._id = next(_IDS)  # for as long as its stored values stay the same
        self._matches: dict[tuple[int, frozenset[Pair]], Match] = {}  # by the parent's id
        super().__init__(table, definition, self._schema, read_info or ReadInfo())

    @cached_property
    def _files(self) -> list[ParquetColumns]:
        assert not isinstance(self._rows, SpilledTable)
        return open_files(self._rows, self._workspace)

    @property
    def rows(self) -> int:
        if isinstance(self._rows, pa.Table | SpilledTable):
            return self._rows.num_rows
        return sum(file.rows for file in self._files)

    def counts(self, field: str) -> Iterator[ValueCounts]:
        name = self._columns[field]
        if isinstance(self._rows, pa.Table):
            yield from counts_of(self._rows.column(name))
        elif isinstance(self._rows, SpilledTable):
            for batch in self._rows.batches([name]):
                yield from counts_of(batch.column(0))
        else:
            for file in self._files:
                yield from file.counts(name)

    def batches(self, fields: Sequence[str]) -> Iterator[pa.Table]:
        schema = pa.schema([(field, self.stored_type(field)) for field in fields])
        empty = True
        for batch in self.delivered(fields):
            columns = [
                pa.chunked_array(
                    [self.conversions[each.name](chunk).cast(each.type) for chunk in column.chunks],
                    each.type,
                )
                for each, column in zip(schema, batch.columns, strict=True)
            ]
            empty = False
            yield pa.table(columns, schema)
        if empty:
            yield schema.empty_table()

    def may_repeat(self, fields: Sequence[str]) -> bool:
        """Sorted hashes of the rows take a tenth of the memory of a GROUP BY."""
        are_codes = all(self.conversions[field].kind.is_text for field in fields)
        if not are_codes or self.rows * HASH_BYTES > self._workspace.memory // 4:
            return True
        if self.rows <= FEW_ROWS:  # which avoids starting DuckDB
            stored = pa.concat_tables(self.batches(fields))
            indices = list(range(len(fields)))  # Arrow reads a name such as .A as a path
            return len(stored.group_by(indices, use_threads=False).aggregate([])) < self.rows
        hashes, start = np.empty(self.rows, np.uint64), 0
        slices = (b for rows in self._for_queries(fields) for b in rows.to_batches(ROWS_PER_TASK))
        for part in parallel_map(self._workspace.pool, row_hashes, slices):
            hashes[start : (start := start + len(part))] = part
        hashes.sort()
        return bool((hashes[1:] == hashes[:-1]).any())

    def relation(self, fields: Sequence[str]) -> FromClause:
        if (key := tuple(fields)) not in self._relations:
            held = self.held(fields)
            rows = [self._workspace.write(self._for_queries(fields))] if held is None else held
            self._relations[key] = self._workspace.relation(rows)
        return self._relations[key]

    def held(self, fields: Sequence[str]) -> pa.Table | None:
        """The rows of `relation`, if they fit in memory. Each column is converted only once."""
        run = self._workspace.pool.map if self.rows > FEW_ROWS else map
        return self._held.table(fields, self.rows, self._for_queries, run)

    def let_go(self, field: str) -> None:
        if field in self._held and not self._workspace.has_room(self.rows * HELD_ROW_BYTES):
            for key in [key for key in self._relations if field in key]:
                self._workspace.forget(self._relations.pop(key))
            self._held.release(field)

    def match(self, parent: Dataset, pairs: Sequence[Pair]) -> Match | None:
        fields, theirs = [own for own, _ in pairs], [other for _, other in pairs]
        are_distinct = len({*fields}) == len({*theirs}) == len(pairs) > 0
        if not isinstance(parent, LocalDataset) or not are_distinct:
            return None
        if known := self._matches.get((parent._id, frozenset(pairs))):
            return known
        for own, other in pairs:
            kind = self.stored_type(own)
            is_code = kind == pa.string() or pa.types.is_integer(kind)
            if not is_code or kind != parent.stored_type(other):
                return None
        room = min(self._workspace.memory // 4, MOST_TEXT_BYTES)
        children = self._runs(fields, room)
        parents = children and parent._runs(theirs, room - children.nbytes)
        if not children or not parents:
            return None
        match = Match.of(children, parents)
        # Totals and rules go on to follow the join from items to their headers.
        is_to_header = self.definition and set(fields) <= set(self.definition.key)
        if is_to_header and self._workspace.reserve(match.nbytes):
            self._matches[parent._id, frozenset(pairs)] = match
            back = frozenset(zip(theirs, fields, strict=True))
            parent._matches[self._id, back] = match.reversed()
        return match

    def look_up(
        self, parent: Dataset, pairs: Sequence[Pair], fields: Sequence[str], beside: Sequence[str]
    ) -> list[str] | None:
        if not isinstance(parent, LocalDataset):
            return None
        match = self._matches.get((parent._id, frozenset(pairs)))
        if not match or match.child.has_nulls or match.parent.has_nulls:
            return None
        if (fields and match.has_several_parents) or self.held(beside) is None:
            return None
        found = self._held.add(f"{parent._id} {sorted(pairs)}", match.parent_rows)
        if not found or (theirs := parent.held(fields)) is None:
            return None
        positions = self._held[found].chunk(0)
        names = [
            self._held.add(f"{found} {field}", partial(taken, theirs[field], positions))
            for field in fields
        ]
        return [found, *names] if all(names) else None

    def code_column(self, fields: Sequence[str], beside: Sequence[str]) -> str | None:
        for match in self._matches.values():
            is_alike = {*match.child.keys.column_names} == {*fields} and not match.child.has_nulls
            if is_alike and self.held(beside) is not None:
                return self._held.add(f"{sorted(fields)}", match.row_codes) or None
        return None

    def _runs(self, fields: Sequence[str], room: int) -> Runs | None:
        """A long table's keys are not held, as they would crowd out what totals and rules read."""
        held = self.held(fields) if self._workspace.has_room(self.rows * HELD_ROW_BYTES) else None
        batches = self._for_queries(fields) if held is None else [held]
        return runs_of(batches, self.rows, room, self._workspace.pool)

    def _for_queries(self, fields: Sequence[str]) -> Iterator[pa.Table]:
        stored = pa.schema([(field, self.stored_type(field)) for field in fields])
        yield from for_queries(self.delivered(fields), stored, self.conversions)

    def query(self, statement: Select[*tuple[Any, ...]]) -> pa.RecordBatchReader:
        return self._workspace.query(statement)

    def forget_type(self, name: str) -> None:
        super().forget_type(name)
        self._relations.clear()
        self._held.clear()
        self._matches.clear()
        self._id = next(_IDS)

    def local(self) -> LocalDataset:
        return self

    def with_text(self, field: str) -> LocalDataset:
        """The same rows, with a number field left as the text that was delivered."""
        read_info = replace(self.read_info, kinds={**self.read_info.kinds, field: Kind.TEXT})
        return LocalDataset(
            self.table, self.definition, self._rows, self._workspace, read_info, self._columns
        )

    def filtered(
        self, fields: Sequence[str], keeps: Callable[[Sequence[pa.Array]], pa.Array]
    ) -> LocalDataset:
        """The rows that `keeps` marks, given the stored values of these fields."""

        def kept(batch: pa.Table) -> pa.Table:
            values = [self.conversions[f](batch[self._columns[f]].combine_chunks()) for f in fields]
            return batch.filter(keeps(values))

        if not self.rows:
            return self
        rows = self._workspace.keep(map(kept, self.delivered(self.fields)))
        return LocalDataset(
            self.table, self.definition, rows, self._workspace, self.read_info, self._columns
        )

    def delivered(self, fields: Sequence[str]) -> Iterator[pa.Table]:
        """Like `batches`, before any conversion and under the source's names."""
        names = [self._columns[field] for field in fields]
        if isinstance(self._rows, pa.Table):
            table = self._rows.select(names)
            for start in range(0, table.num_rows, ROWS_PER_GROUP):
                yield table.slice(start, ROWS_PER_GROUP)
        elif isinstance(self._rows, SpilledTable):
            yield from self._rows.batches(names)
        else:
            for file in self._files:
                yield from file.batches(names)

    def take(self, field: str, positions: npt.NDArray[np.int64]) -> pa.Array:
        """The stored values at these ascending positions. No others are converted."""
        name, kind = self._columns[field], value_type(self.delivered_types[field])
        parts = [pa.nulls(0, kind)]
        for start, column in self._columns_with(name, positions):
            for chunk in column.chunks:
                own = positions[slice(*np.searchsorted(positions, [start, start + len(chunk)]))]
                parts.append(chunk.take(own - start).cast(kind))
                start += len(chunk)
        values = pa.concat_arrays(parts)
        return self.conversions[field](
            values.dictionary_encode() if kind == pa.string() else values
        )

    def _columns_with(
        self, name: str, positions: npt.NDArray[np.int64]
    ) -> Iterator[tuple[int, pa.ChunkedArray]]:
        """Parts of a column, each with its first row's position. It skips row groups if it can."""
        start = 0
        if isinstance(self._rows, pa.Table):
            yield start, self._rows.column(name)
        elif isinstance(self._rows, SpilledTable):
            for batch in self._rows.batches([name]):
                yield start, batch[0]
                start += len(batch)
        else:
            for file in self._files:
                for group, rows in enumerate(file.group_rows):
                    first, end = np.searchsorted(positions, [start, start + rows])
                    within = start
                    for batch in file.batches([name], [group]) if end > first else ():
                        yield within, batch[0]
                        within += len(batch)
                    start += rows

    def stored_type(self, field: str) -> pa.DataType:
        """Numbers that arrive as text take as many places as the longest of them has."""
        conversion, delivered = self.conversions[field], self._schema.field(field).type
        stored = conversion(pa.nulls(0, delivered)).type
        if conversion.kind not in EXACT_KINDS or stored == delivered:
            return stored
        return common_type([stored, *(conversion(each.values).type for each in self.counts(field))])
