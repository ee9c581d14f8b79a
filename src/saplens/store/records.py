"""Frozen results as Arrow rows and back. The dataclasses' annotations are the schema.

A field that is missing from a row takes its default, and one that the class lacks is ignored.
That is what lets a release open what earlier ones stored.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import cache, lru_cache
from itertools import accumulate, chain, count, pairwise, repeat
from operator import attrgetter
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np
import pyarrow as pa

from saplens.results import Review
from saplens.sap.definitions import FieldDefinition
from saplens.sap.meaning import Meaning

Row = dict[str, Any]

# These come again and again, within a run and in the next. Equal ones share one object.
REPEATED = {record: lru_cache(100_000)(record) for record in (FieldDefinition, Meaning, Review)}


def _identity(value: Any) -> Any:
    return value


class Codec(NamedTuple):
    """How values of one annotation are stored: as plain values that suit Arrow and JSON."""

    arrow: pa.DataType
    write: Callable[[Any], Any] = _identity
    read: Callable[[Any], Any] = _identity
    # Records are converted a field at a time, which spares a dictionary for each of them.
    write_array: Callable[[Sequence[Any]], pa.Array] | None = None
    read_array: Callable[[pa.Array], list[Any]] | None = None

    def write_all(self, values: Sequence[Any]) -> pa.Array:
        if self.write_array:
            return self.write_array(values)
        plain = values if self.write is _identity else list(map(self.write, values))
        return pa.array(plain, self.arrow)

    def read_all(self, stored: pa.Array) -> list[Any]:
        if self.read_array:
            return self.read_array(stored)
        plain = stored.to_pylist()
        return plain if self.read is _identity else list(map(self.read, plain))


def _read_texts(stored: pa.Array) -> list[str | None]:
    """Most texts repeat. One object for all equal ones is quicker to make and to compare."""
    coded = stored.dictionary_encode(null_encoding="encode")
    # Unlike `to_numpy`, DLPack makes PyArrow import no pandas.
    texts = np.array(coded.dictionary.to_pylist(), object)
    return texts[np.asarray(np.from_dlpack(coded.indices), np.int32)].tolist()


SCALARS = {
    str: Codec(pa.string(), read_array=_read_texts),
    int: Codec(pa.int64()),
    float: Codec(pa.float64()),
    bool: Codec(pa.bool_()),
    Decimal: Codec(pa.string(), str, Decimal),
    date: Codec(pa.string(), date.isoformat, date.fromisoformat),
    datetime: Codec(pa.string(), datetime.isoformat, datetime.fromisoformat),
}


@cache
def codec_for(annotation: Any) -> Codec:
    origin, parts = get_origin(annotation), get_args(annotation)
    if annotation in SCALARS:
        return SCALARS[annotation]
    if origin is Literal:
        return SCALARS[type(parts[0])]
    if origin in (Union, UnionType) and parts[1:] == (NoneType,):
        return _optional(codec_for(parts[0]))
    if origin is tuple and set(parts) <= {parts[0], ...}:
        return _sequence(codec_for(parts[0]))
    if origin in (Mapping, dict) and parts[0] is str:
        return _mapping(codec_for(parts[1]))
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return _member(annotation)
    if isinstance(annotation, type) and is_dataclass(annotation):
        return record_codec(annotation)
    raise TypeError(f"A stored result cannot hold {annotation}.")


@cache
def record_codec(record: type, without: tuple[str, ...] = ()) -> Codec:
    """Fields named in `without` are stored elsewhere; `read` takes them from the row as is,
    and `read_all` leaves them empty.
    """
    hints = get_type_hints(record)
    codecs = {f.name: codec_for(hints[f.name]) for f in fields(record) if f.name not in without}
    names = {*codecs, *without}
    converted = [(name, codec) for name, codec in codecs.items() if codec.read is not _identity]

    def write(value: Any) -> Row:
        row = {name: getattr(value, name) for name in codecs}
        for name, codec in converted:
            row[name] = codec.write(row[name])
        return row

    def read(row: Row) -> Any:
        given = dict(row) if row.keys() <= names else {name: row[name] for name in names & {*row}}
        for name, codec in converted:
            if name in given:
                given[name] = codec.read(given[name])
        return record(**given)

    def write_array(values: Sequence[Any]) -> pa.Array:
        columns = [each.write_all([*map(attrgetter(n), values)]) for n, each in codecs.items()]
        return pa.StructArray.from_arrays(columns, list(codecs))

    def read_array(stored: pa.Array) -> list[Any]:
        if not len(stored):
            return []
        columns = dict(zip(stored.type.names, stored.flatten(), strict=True))
        if not columns.keys() >= codecs.keys():  # stored by an earlier release
            return [read(row | dict.fromkeys(without, ())) for row in stored.to_pylist()]
        values: dict[str, Iterable[Any]] = {n: c.read_all(columns[n]) for n, c in codecs.items()}
        return _made(record, len(stored), values | dict.fromkeys(without, repeat(())))

    arrow = pa.struct([(name, codec.arrow) for name, codec in codecs.items()])
    return Codec(arrow, write, read, write_array, read_array)


def _made(record: type, number: int, values: Mapping[str, Iterable[Any]]) -> list[Any]:
    if record in REPEATED:
        return list(map(REPEATED[record], *(values[each.name] for each in fields(record))))
    # As pickle does, this passes by `__init__`, which is slow in a frozen dataclass.
    records: list[Any] = list(map(object.__new__, repeat(record, number)))
    for name, column in values.items():
        deque(map(object.__setattr__, records, repeat(name), column), maxlen=0)
    return records


def record_lists(record: type) -> dict[str, type]:
    """The fields that hold tuples of records, each with the class of those records."""
    return {
        name: get_args(hint)[0]
        for name, hint in get_type_hints(record).items()
        if get_origin(hint) is tuple and is_dataclass(get_args(hint)[0])
    }


def _optional(inner: Codec) -> Codec:
    if inner.read is _identity:
        return inner

    def write_array(values: Sequence[Any]) -> pa.Array:
        places = count()
        wanted = pa.array([None if each is None else next(places) for each in values], pa.int64())
        return inner.write_all([each for each in values if each is not None]).take(wanted)

    def read_array(stored: pa.Array) -> list[Any]:
        values = iter(inner.read_all(stored.drop_null()))
        return [next(values) if is_set else None for is_set in stored.is_valid().to_pylist()]

    return Codec(
        inner.arrow,
        lambda value: None if value is None else inner.write(value),
        lambda plain: None if plain is None else inner.read(plain),
        write_array,
        read_array,
    )


def _sequence(item: Codec) -> Codec:
    def write_array(lists: Sequence[Any]) -> pa.Array:
        offsets = pa.array(accumulate(map(len, lists), initial=0), pa.int32())
        return pa.ListArray.from_arrays(offsets, item.write_all([*chain.from_iterable(lists)]))

    def read_array(stored: pa.Array) -> list[Any]:
        items = tuple(item.read_all(stored.flatten()))
        offsets = accumulate(stored.value_lengths().to_pylist(), initial=0)
        return [items[start:end] for start, end in pairwise(offsets)]

    return Codec(
        pa.list_(item.arrow),
        lambda values: list(map(item.write, values)),
        lambda plain: tuple(map(item.read, plain)),
        write_array,
        read_array,
    )


def _mapping(item: Codec) -> Codec:
    return Codec(
        pa.map_(pa.string(), item.arrow),
        lambda values: [(key, item.write(value)) for key, value in values.items()],
        lambda plain: {key: item.read(value) for key, value in plain},
    )


def _member(choices: type[Enum]) -> Codec:
    stored = SCALARS[type(next(iter(choices)).value)]
    return Codec(stored.arrow, cache(lambda member: choices(member).value), cache(choices))
