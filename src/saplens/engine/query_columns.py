"""A table's columns as DuckDB reads them: converted, and held in memory while there is room."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from saplens.engine.workspace import Workspace
from saplens.sap.conversion import Conversion, Kind

ENCODED_TEXT = pa.dictionary(pa.int32(), pa.string())
LEAST_CELL_BYTES = 4


class HeldColumns:
    """Columns by name, each counted against the workspace's memory."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._columns: dict[str, pa.ChunkedArray] = {}
        self._too_large: list[set[str]] = []  # fields that could not be held together
        self._lock = threading.Lock()

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self._columns[name]

    def table(
        self,
        fields: Sequence[str],
        rows: int,
        read: Callable[[Sequence[str]], Iterable[pa.Table]],
        run: Callable[..., Iterable[pa.ChunkedArray | None]],
    ) -> pa.Table | None:
        """None unless all fields fit. `run` maps over those that are still to be read."""
        workspace = self._workspace
        with self._lock:
            missing = [field for field in fields if field not in self._columns]
            has_failed = any(each <= {*missing} for each in self._too_large)
            if has_failed or not workspace.has_room(rows * len(missing) * LEAST_CELL_BYTES):
                return None
            columns = list(run(lambda field: self._reserved(read([field])), missing))
            if any(each is None for each in columns):
                workspace.release(sum(each.get_total_buffer_size() for each in columns if each))
                self._too_large.append({*missing})
                return None
            self._columns.update(zip(missing, columns, strict=True))
            return pa.table([self._columns[field] for field in fields], list(fields))

    def _reserved(self, batches: Iterable[pa.Table]) -> pa.ChunkedArray | None:
        parts: list[pa.Table] = []
        for batch in batches:
            if not self._workspace.reserve(batch.get_total_buffer_size()):
                self._workspace.release(sum(each.get_total_buffer_size() for each in parts))
                return None
            parts.append(batch)
        return pa.concat_tables(parts).column(0)

    def add(self, name: str, make: Callable[[], pa.Array]) -> str:
        """Hold a computed column under a name that no field has. "" if there is no room."""
        if (name := f"\0{name}") not in self._columns:
            values = make()
            if not self._workspace.reserve(values.get_total_buffer_size()):
                return ""
            self._columns[name] = pa.chunked_array([values])
        return name

    def release(self, name: str) -> None:
        self._workspace.release(self._columns.pop(name).get_total_buffer_size())

    def clear(self) -> None:
        self._columns.clear()


def for_queries(
    delivered: Iterable[pa.Table], stored: pa.Schema, conversions: Mapping[str, Conversion]
) -> Iterator[pa.Table]:
    """Stored values. Text that arrives encoded stays so, as DuckDB then groups it faster."""
    kinds, schema = [conversions[field].kind for field in stored.names], None
    for batch in delivered:
        schema = schema or pa.schema(map(_encoded_like, stored, batch.schema.types, kinds))
        columns = [
            [_for_query(chunk, conversions[each.name], each.type) for chunk in rows.chunks]
            for each, rows in zip(schema, batch.columns, strict=True)
        ]
        yield pa.table(list(map(pa.chunked_array, columns, schema.types)), schema)
    if schema is None:
        yield stored.empty_table()


def _encoded_like(stored: pa.Field, delivered: pa.DataType, kind: Kind) -> pa.Field:
    """Dates are encoded in any case, as they are few and slow to convert."""
    is_encoded = pa.types.is_dictionary(delivered) or kind is Kind.DATE
    return stored.with_type(ENCODED_TEXT) if is_encoded and stored.type == pa.string() else stored


def _for_query(chunk: pa.Array, conversion: Conversion, wanted: pa.DataType) -> pa.Array:
    """Stored values, with a space for a blank."""
    if wanted not in (pa.string(), ENCODED_TEXT):
        return conversion(chunk).cast(wanted)
    is_plain = chunk.type == pa.string() or pa.types.is_temporal(chunk.type)
    chunk = chunk.dictionary_encode() if wanted == ENCODED_TEXT and is_plain else chunk
    if wanted == ENCODED_TEXT and isinstance(chunk, pa.DictionaryArray):
        values = _for_query(chunk.dictionary, conversion, pa.string())
        if not values.null_count:  # Arrow cannot join dictionaries that hold a null
            return pa.DictionaryArray.from_arrays(chunk.indices.cast(pa.int32()), values)
    if conversion.kind is Kind.TEXT and chunk.type == pa.string():  # only its blanks may differ
        texts, lengths = chunk, pc.binary_length(chunk)
        blank = pc.or_(pc.equal(lengths, 0), pc.ascii_is_space(texts))
        blank = pc.and_(blank, pc.not_equal(texts, " ")) if blank.true_count else blank
    else:
        texts = conversion(chunk).cast(pa.string())
        blank = pc.equal(texts, "")
    return (pc.if_else(blank, " ", texts) if blank.true_count else texts).cast(wanted)
