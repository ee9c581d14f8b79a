"""Arrow's text as the bytes that it is made of, for work that Arrow has no kernel for."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Bytes = npt.NDArray[np.uint8]
Marks = npt.NDArray[np.bool_]


class Unpacked(NamedTuple):
    """Value n is data[offsets[n] : offsets[n + 1]], and the first offset is 0."""

    data: Bytes
    offsets: npt.NDArray[np.int32]


def unpacked(values: pa.StringArray | pa.BinaryArray) -> Unpacked:
    _, ends, data = values.buffers()
    offsets = np.frombuffer(ends, np.int32, len(values) + 1, values.offset * 4)
    used = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return Unpacked(used, offsets - offsets[0] if offsets[0] else offsets)


def packed(data: object, offsets: npt.NDArray[np.int32]) -> pa.StringArray:
    """`data` is any buffer of UTF-8, and is not copied."""
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
