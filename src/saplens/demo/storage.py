"""Generated values in the form that SAP's database stores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from saplens.demo.elements import Element
from saplens.demo.schema import Table

Array = NDArray[Any]

BLANK = " "
_ZERO_FILLED = ("CLNT", "NUMC", "DATS", "TIMS")


@dataclass(frozen=True)
class Rows:
    """A table's rows over all nights, with the day on which each is created.

    A column is an array or one value for every row, and a field left out stays initial. Whole
    numbers stand for zero-padded text, or for a decimal's digits: 1250 is 12.50.
    """

    day: Array
    columns: Mapping[str, Array | str | int]


def stored(table: Table, rows: Rows, client: int, night: int) -> pa.Table:
    """The rows that exist on this night, with every field of the table."""
    exists = rows.day <= night
    values = {"MANDT": client, **rows.columns}
    return pa.table(
        {
            field.name: _stored_column(
                np.broadcast_to(values.get(field.name, 0), exists.shape)[exists], field.element
            )
            for field in table.fields
            if not field.is_marker
        }
    )


def _stored_column(values: Array, element: Element) -> pa.Array:
    if element.datatype in ("CURR", "QUAN", "DEC"):
        digits = pa.array(values).cast(pa.decimal128(19)).cast(pa.decimal128(element.length))
        return digits.view(pa.decimal128(element.length, element.decimals))
    if element.datatype.startswith("INT"):
        return pa.array(values, pa.int32())
    if element.datatype == "RAW":
        return pa.array(values, pa.binary())
    if values.dtype.kind == "b":
        return pc.if_else(values, "X", BLANK)
    if values.dtype.kind == "i":
        padded = pc.utf8_lpad(pa.array(values).cast(pa.string()), element.length, "0")
        return (
            padded if element.datatype in _ZERO_FILLED else pc.if_else(values == 0, BLANK, padded)
        )
    text = pa.array(values.tolist(), pa.string())
    return pc.if_else(pc.equal(text, ""), BLANK, text)
