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

# In order of proof. More candidates make short Western texts look Cyrillic.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MOST_CHAOS = 1.05  # the default refuses ordinary French and German names
SAMPLE_BYTES = 2**18
ASK_FOR_ENCODING = "Name its encoding, such as --encoding cp1250, cp1251, cp932 or utf-16-le."


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    is_certain: bool

    @classmethod
    def of(cls, path: Path, encoding: str | None) -> Self:
        given = encoding
        if not (encoding := given or _guess(_telling_sample(path))):
            raise SaplensError(f"it is no text in UTF-8, UTF-16 or cp1252. {ASK_FOR_ENCODING}")
        try:
            "".encode(encoding)
        except LookupError:
            raise SaplensError(f"{encoding!r} is no encoding. {ASK_FOR_ENCODING}") from None
        return cls(
            path,
            codecs.lookup(encoding).name.removesuffix("-sig"),
            bool(given) or "utf" in encoding,
        )

    def described(self, layout: str) -> str:
        doubt = "" if self.is_certain else " If letters look wrong, give --encoding."
        return f"Read as {layout}, in {self.encoding}.{doubt}"

    def stream(self) -> pa.NativeFile:
        return _stream(self.path)

    def lines(self) -> Iterator[str]:
        """With their line ends."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with io.TextIOWrapper(self.stream(), encoding, newline="") as text:
            yield from text


def _stream(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, "gzip" if path.suffix.lower() == ".gz" else None)


def _guess(sample: bytes) -> str | None:
    matches = from_bytes(sample, cp_isolation=ENCODINGS, threshold=MOST_CHAOS)
    return min((match.encoding for match in matches), key=ENCODINGS.index, default=None)


def _telling_sample(path: Path) -> bytes:
    """The first stretch that is more than ASCII: a file's only umlaut may be in its last line."""
    with _stream(path) as stream:
        while (sample := stream.read(SAMPLE_BYTES)).isascii():
            if not sample:
                return b""
        if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return sample[:2]
        lines = (sample + stream.read(SAMPLE_BYTES).partition(b"\n")[0]).splitlines()
        return b"\n".join(line for line in lines if not line.isascii())
