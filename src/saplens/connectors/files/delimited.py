"""Text with separators. Arrow parses it; Python does where quotes or spaces are irregular."""

import csv
import re
from codecs import BOM_UTF8
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from saplens.connectors.files import lists
from saplens.connectors.files.decoding import TextFile
from saplens.connectors.files.grid import Line, TextGrid, positions
from saplens.connectors.files.header import FIGURE, LOOK_AHEAD, HeaderHints, is_data
from saplens.connectors.files.limits import LONGEST_LINE, check_width
from saplens.connectors.files.values.base import holds
from saplens.engine.workspace import THREADS, parallel_map
from saplens.errors import SaplensError
from saplens.strings import packed

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
NO_SEPARATOR = "\x1f"
UNQUOTED = "\t|"  # SAP writes these without quoting, and texts seldom hold them
QUOTED = re.compile(r'"[^"]*"')
LINES_SNIFFED, CHARACTERS_SNIFFED = 80, 50_000
MOST_WORDS_IN_A_NAME = 6
MOST_IRREGULAR = 10_000  # lines held for looking up their numbers

BLOCK_BYTES = 4 * 2**20
MOST_LINES_IN_A_CELL = 1000


def read_text(file: TextFile, hints: HeaderHints, carefully: bool = False) -> TextGrid:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    head = list(islice(file.lines(), LOOK_AHEAD))
    if lists.is_framed(head):
        grid = TextGrid(
            notes=[file.described("a list framed with bars")], is_list=True, is_repaired=True
        )
        return grid.fill(lists.framed_lines(file.lines(), head, grid), hints)
    if lists.is_tabbed(head):
        grid = TextGrid(notes=[file.described("a list with tabs")], is_list=True, is_repaired=True)
        return grid.fill(lists.tabbed_lines(file.lines(), head), hints)
    separator = _evident_separator(head) or _separator(head)
    if _is_one_column(head, separator):
        separator = NO_SEPARATOR
    if separator == NO_SEPARATOR:
        _refuse_prose(head)
    counts = Counter(line.count(separator) for line in head if '"' not in line and line.strip())
    width = max(counts, key=lambda count: (counts[count], count), default=0) + 1
    check_width(width)
    layout = SEPARATORS.get(separator, "one column")
    text = "".join(head)
    is_cut_in_quotes = len(head) < LOOK_AHEAD and text.count('"') % 2
    spaced = _is_spaced(head, separator)
    grid = TextGrid(notes=[file.described(f"text with {layout}")], is_padded=spaced)
    if carefully or is_cut_in_quotes or (spaced and '"' in text):
        grid.is_repaired = True
        return grid.fill(_split(file.lines(), separator, spaced, width), hints)
    lines = list(_split(head, separator, spaced, width))
    start = grid.begin([line.cells or () for line in lines], hints)
    body = lines[start.body :]
    if body or len(head) == LOOK_AHEAD:
        skip = body[0].number - 1 if body else len(head)
        grid.batches = _parsed(file, grid, separator, head[:skip])
    return grid


def _refuse_prose(head: Sequence[str]) -> None:
    """Without a separator, the first line would become a column's name, which is never masked."""
    lines = [line.strip() for line in head if line.strip()]
    if 2 * sum("  " in line for line in lines) > len(lines):
        raise SaplensError(lists.LINED_UP)
    if lines and (len(lines[0].split()) > MOST_WORDS_IN_A_NAME or len(lines[0]) > 200):
        raise SaplensError("it is no table: its lines have no tabs, commas, semicolons or bars.")


def _evident_separator(head: Sequence[str]) -> str | None:
    """One that far outnumbers the others, and alone is equally frequent in every line.

    CleverCSV's time grows with the columns, and exceeds that of profiling a small table.
    """
    lines = [QUOTED.sub("", line) for line in head[:LINES_SNIFFED]]
    counts = {each: [line.count(each) for line in lines] for each in SEPARATORS}
    steady = [each for each, found in counts.items() if len(set(found)) == 1 and found[0]]
    if len(steady) != 1 or any('"' in line for line in lines):
        return None
    own = counts.pop(steady[0])[0]
    return steady[0] if own > max(2 * sum(found[0] for found in counts.values()), 1) else None


def _separator(head: Sequence[str]) -> str:
    """Detect the separator with CleverCSV. csv.Sniffer is misled by titles and empty lines."""
    import clevercsv

    clevercsv.field_size_limit(LONGEST_LINE)
    text = "".join(map(_shortened, head[:LINES_SNIFFED])).replace("\0", "")
    text = text.encode(errors="replace").decode()  # it fails on half a character
    dialect = clevercsv.Detector().detect(text, delimiters=list(SEPARATORS))
    return dialect.delimiter if dialect and dialect.delimiter else NO_SEPARATOR


def _shortened(line: str) -> str:
    half = CHARACTERS_SNIFFED // 2
    return line[:half] + line[-half:] if len(line) > CHARACTERS_SNIFFED else line


def _is_one_column(head: Sequence[str], separator: str) -> bool:
    """Whether the file is one column with decimal commas, such as 1,5 below one name."""
    rows = list(filter(None, csv.reader(head, delimiter=separator)))
    has_one_name = len(rows) > 1 and len(rows[0]) == 1
    return has_one_name and max(map(len, rows)) <= 2 and is_data(rows[1], rows[2:])


def _is_spaced(head: Sequence[str], separator: str) -> bool:
    """Whether a space follows every separator, as in text that was typed."""
    bare = QUOTED.sub("", "".join(head))
    return bare.count(f"{separator} ") == bare.count(separator) > 0


def _split(lines: Iterable[str], separator: str, spaced: bool, width: int) -> Iterator[Line]:
    """Split lines into cells. A stray quotation mark stays in its cell and joins no lines.

    `width` is that of most lines without quotation marks.
    """
    rest = iter(lines)
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(rest, ""):
            taken.append(line)
            yield line

    number = 1
    while True:
        with suppress(csv.Error):
            for cells in csv.reader(
                feed(), delimiter=separator, skipinitialspace=spaced, strict=True
            ):
                if len(taken) > 1 and _are_rows(taken, separator, width):
                    break
                if len(cells) < width == taken[0].count(separator) + 1 and separator in UNQUOTED:
                    cells = taken[0].rstrip("\r\n").split(separator)
                yield Line(number, cells or [""])
                number += len(taken)
                taken.clear()
            else:
                return
        first = taken[0].rstrip("\r\n")
        is_truncated = first == taken[0] and first.count('"') % 2
        yield Line(number, None if is_truncated else _loosely(first, separator))
        number += 1
        again.extendleft(reversed(taken[1:]))
        taken.clear()


def _are_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether the lines between two quotation marks are rows in their own right, not one text."""
    rows = [_loosely(line.rstrip("\r\n"), separator) for line in lines if line.strip()]
    whole = [row for row in rows if len(row) == width]
    if width < 2 or len(rows[0]) != width or 3 * len(whole) <= 2 * len(rows):
        return False
    if separator in UNQUOTED or len(whole) > 3:
        return True
    # A few lines of an address may have as many commas by chance, but not figures in one place.
    columns = zip(*whole, strict=True)
    sorts = [{bool(FIGURE.fullmatch(cell)) for cell in column if cell} for column in columns]
    return all(len(each) < 2 for each in sorts) and ({True} in sorts or width > 3)


def _loosely(line: str, separator: str) -> list[str]:
    mark = re.escape(separator)
    cells = re.findall(rf'(?:"((?:[^"]|"")*)" *|([^{mark}]*)){mark}', line + separator)
    return [quoted.replace('""', '"') or plain for quoted, plain in cells]


def _parsed(
    file: TextFile, grid: TextGrid, separator: str, skipped: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    irregular: list[str] = []
    with file.as_utf8() as stream:
        stream.read(len("".join(skipped).encode()))
        for block in parsed(stream, separator, len(grid.headers)):
            yield from block.rows.to_batches()
            irregular += block.irregular
            if len(irregular) > MOST_IRREGULAR:
                raise IrregularQuotesError
    if irregular:
        _leave_out(irregular, file, grid, separator, len(skipped))


def _leave_out(texts: list[str], file: TextFile, grid: TextGrid, separator: str, skip: int) -> None:
    """Report the lines that Arrow skipped. It numbers rows, not lines, so look them up."""
    wanted = Counter(texts)
    for number, line in enumerate(islice(file.lines(), skip, None), skip + 1):
        if wanted[text := line.rstrip("\r\n")]:
            if separator in UNQUOTED and text.count(separator) + 1 == len(grid.headers):
                raise IrregularQuotesError  # two stray quotation marks have joined its cells
            wanted[text] -= 1
            grid.leave_out(Line(number, text.split(separator)))
    if wanted.total():
        raise IrregularQuotesError


class IrregularQuotesError(Exception):
    """Arrow's parser cannot be trusted with this file's quotation marks, so use Python's."""


class ParsedBlock(NamedTuple):
    rows: pa.Table  # text, by position
    irregular: list[str]  # lines with too many or too few cells


def parsed(utf8: BinaryIO, separator: str, width: int) -> Iterator[ParsedBlock]:
    """Parse blocks in our own threads. Arrow's may call Python during shutdown, and hang it."""
    with ThreadPoolExecutor(THREADS) as pool:
        yield from parallel_map(pool, lambda each: _parse(each, separator, width), _blocks(utf8))


def _blocks(stream: BinaryIO) -> Iterator[bytes]:
    rest = b""
    while more := stream.read(max(BLOCK_BYTES, len(rest))):
        end = _end_of_rows(more, _quotes(rest))
        if end:
            yield rest + memoryview(more)[:end]
        rest = more[end:] if end else rest + more
        if len(rest) > LONGEST_LINE:
            raise IrregularQuotesError
    if rest:
        yield rest if rest.endswith((b"\n", b"\r")) else rest + b"\n"  # shows a cell left open


def _end_of_rows(text: bytes, quotes_before: int) -> int:
    """The last line end after an even number of quotes. `_parse` detects stray quotes."""
    last = end = _end_of_lines(text, len(text))
    quotes = quotes_before + _quotes(text) - text.count(b'"', end)
    for _ in range(MOST_LINES_IN_A_CELL):
        if quotes % 2 == 0:
            return end
        start = _end_of_lines(text, max(end - 1, 0))
        quotes, end = quotes - text.count(b'"', start, end), start
    return last


def _end_of_lines(text: bytes, stop: int) -> int:
    """A carriage return at the very end may have its line feed yet to come."""
    return text.rfind(b"\n", 0, stop) + 1 or text.rfind(b"\r", 0, max(stop - 1, 0)) + 1


def _quotes(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord('"'))) if b'"' in text else 0


def _parse(block: bytes, separator: str, width: int) -> ParsedBlock:
    irregular: list[str] = []
    has_quotes = b'"' in block
    if block.startswith(BOM_UTF8):  # Arrow drops one, but this one is from within the file
        block = BOM_UTF8 + block

    def note(row: Any) -> str:
        irregular.append(row.text)
        is_last = '"' in row.text and block.rstrip(b"\r\n").endswith(row.text.encode())
        return "error" if is_last or "\n" in row.text else "skip"

    reading = arrow_csv.ReadOptions(
        use_threads=False, block_size=len(block) + 1, column_names=positions(width)
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=separator,
        quote_char=has_quotes and '"',
        newlines_in_values=has_quotes,
        ignore_empty_lines=False,
        invalid_row_handler=note,
    )
    as_text = arrow_csv.ConvertOptions(default_column_type=pa.string(), check_utf8=False)
    try:
        packed(block, np.array([0, len(block)], np.int32)).validate(full=True)  # not cell by cell
        rows = arrow_csv.read_csv(pa.BufferReader(block), reading, parsing, as_text)
    except pa.ArrowInvalid:
        raise IrregularQuotesError from None  # Arrow's message quotes the line
    chunks = (chunk for column in rows.columns for chunk in column.chunks) if has_quotes else ()
    if any(_has_swallowed(chunk, separator, width) for chunk in chunks):
        raise IrregularQuotesError
    return ParsedBlock(rows, irregular)


def _has_swallowed(column: pa.Array, separator: str, width: int) -> bool:
    is_open_at_end = len(column) and column[-1].as_py().endswith(("\n", "\r"))
    if is_open_at_end or not (holds(column, "\n") or holds(column, "\r")):
        return bool(is_open_at_end)
    broken = column.filter(pc.match_substring_regex(column, r"[\r\n]"))
    return pc.max(pc.count_substring(broken, separator)).as_py() >= width - 1
