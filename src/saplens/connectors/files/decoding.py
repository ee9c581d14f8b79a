"""From a file's bytes to its text."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa
from charset_normalizer import from_bytes

from saplens.errors import SaplensError

# More candidates make short Western texts look Cyrillic. With these, other scripts are refused.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SAMPLE_BYTES = 2**18
ASK_FOR_ENCODING = "Name its encoding, such as --encoding cp1250, cp1251, cp932 or utf-16-le."


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @classmethod
    def of(cls, path: Path, encoding: str | None) -> Self:
        if not encoding:
            best = from_bytes(_telling_sample(path), cp_isolation=ENCODINGS).best()
            if best is None:
                raise SaplensError(f"it is no text in UTF-8, UTF-16 or cp1252. {ASK_FOR_ENCODING}")
            encoding = best.encoding
        try:
            "".encode(encoding)
        except LookupError:
            raise SaplensError(f"{encoding!r} is no encoding. {ASK_FOR_ENCODING}") from None
        return cls(path, codecs.lookup(encoding).name.removesuffix("-sig"))

    def stream(self) -> pa.NativeFile:
        return _stream(self.path)

    def lines(self) -> Iterator[str]:
        """With their line ends."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with io.TextIOWrapper(self.stream(), encoding, newline="") as text:
            yield from text


def _stream(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, "gzip" if path.suffix.lower() == ".gz" else None)


def _telling_sample(path: Path) -> bytes:
    """The first stretch that is more than ASCII: a file's only umlaut may be in its last line."""
    with _stream(path) as stream:
        while (sample := stream.read(SAMPLE_BYTES)).isascii():
            if not sample:
                return b""
        if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return sample[:2] + "text".encode("utf-16-le" if sample[0] == 0xFF else "utf-16-be")
        rest = stream.read(SAMPLE_BYTES)
        return sample + rest.partition(b"\n")[0]
