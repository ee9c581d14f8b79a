"""XlsxWriter's classes, extended through its private API. That is why its version is capped.

Most values of a column repeat, so a table turns each distinct one into XML once. With XlsxWriter's
own `write` methods, a run's workbook takes several times as long. A test checks that both give the
same cells.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import date, time
from functools import lru_cache
from io import BytesIO, StringIO, TextIOWrapper
from itertools import groupby, islice, repeat
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

from xlsxwriter.format import Format
from xlsxwriter.packager import Packager
from xlsxwriter.sharedstrings import SharedStrings
from xlsxwriter.workbook import Workbook
from xlsxwriter.worksheet import Worksheet

from saplens.reports.sheets import LOOK_ALIKE, Cells

HEADER_ROW = 8  # as Excel counts; where Informatica's export has it, so old formulas carry over
ROW_HEIGHT = 18  # points
EMPTY = "<c/>"
HUGE = 20_000_000  # cells. A part may then pass 2 GB, which a zip archive must know in advance
ROWS_AT_ONCE = 200

FormattedValue = tuple[Any, Format | None]


class QuickWorkbook(Workbook):
    """Compresses lightly and as it writes, since the XML has fifteen times the file's size."""

    def _get_packager(self) -> Packager:
        return self._packager

    def _store_workbook(self) -> None:
        target: Any = self.filename  # type: ignore[has-type]
        self.filename = BytesIO()  # for XlsxWriter's own, empty archive
        cells = sum((s.dim_rowmax or 0) * (s.dim_colmax or 0) for s in self.worksheets())
        with ZipFile(target, "w", ZIP_DEFLATED, compresslevel=2) as archive:
            self._packager = _Packager(archive, is_huge=cells > HUGE)
            with closing(self._packager):
                super()._store_workbook()


class _Part(StringIO):
    """Writes into the archive. XlsxWriter takes it for a file in memory."""

    def __init__(self, entry: IO[bytes]) -> None:
        super().__init__()
        self._text = TextIOWrapper(entry, "utf-8", newline="")

    def write(self, text: str) -> int:
        return self._text.write(text)

    def close(self) -> None:
        self._text.close()


class _Packager(Packager):
    def __init__(self, archive: ZipFile, is_huge: bool) -> None:
        super().__init__()
        self._archive, self._is_huge, self._part = archive, is_huge, StringIO()

    def close(self) -> None:
        self._part.close()

    def _filename(self, xml_filename: str) -> Any:
        """A part is whole when the next begins."""
        self.close()
        self._part = _Part(self._archive.open(xml_filename, "w", force_zip64=self._is_huge))
        return self._part

    def _write_shared_strings_file(self) -> None:
        texts = _SharedStrings()
        texts.string_table = self.workbook.str_table
        texts._set_xml_writer(self._filename("xl/sharedStrings.xml"))
        texts._assemble_xml_file()


class _SharedStrings(SharedStrings):
    def _write_sst_strings(self) -> None:
        for is_plain, texts in groupby(self.string_table.string_array, _is_plain):
            if is_plain:
                self.fh.write(f"<si><t>{'</t></si><si><t>'.join(texts)}</t></si>")
            else:
                for text in texts:
                    self._write_si(text)


def _is_plain(text: str) -> bool:
    """Whether XML and Excel take it as it is."""
    is_marked = "&" in text or "<" in text or ">" in text or "_x" in text
    return not is_marked and text.isprintable() and text == text.strip()


class TextWorksheet(Worksheet):
    """A sheet on which Excel does not offer to turn texts into numbers or dates."""

    def _write_ignored_errors(self) -> None:
        """`ignore_errors` writes an element for each error, and Excel honours only the last."""
        errors = [("sqref", "A1:XFD1048576"), ("twoDigitTextYear", 1), ("numberStoredAsText", 1)]
        self._xml_start_tag("ignoredErrors")
        self._xml_empty_tag("ignoredError", errors)
        self._xml_end_tag("ignoredErrors")


class TableWorksheet(TextWorksheet):
    """The body below `HEADER_ROW` is added column by column, and replaces other cells there.

    Its cells have no address, which the format allows: each follows the one before it. So equal
    values have the same XML in every row, and that compresses well.
    """

    def __init__(self) -> None:
        super().__init__()
        self.body_heights: Sequence[float] = ()  # of every row, unless all have `ROW_HEIGHT`
        self._body: dict[int, list[str]] = {}

    def add_to_body(
        self,
        column: int,
        values: Cells,
        formatted: Callable[[Any], FormattedValue],
        blank: FormattedValue = (None, None),
    ) -> None:
        index_of = self.str_table._get_shared_string_index
        styles: dict[Format | None, str] = {None: ""}

        def xml(cell: object) -> str:
            value, cell_format = blank if cell is None else formatted(cell)
            if cell_format and cell_format not in styles:
                styles[cell_format] = f' s="{cell_format._get_xf_index()}"'
            if value is None:
                return f"<c{styles[cell_format]}/>"
            if isinstance(value, str):
                return f'<c{styles[cell_format]} t="s"><v>{index_of(value)}</v></c>'
            number = self._convert_date_time(value) if isinstance(value, (date, time)) else value
            return f"<c{styles[cell_format]}><v>{number:.16G}</v></c>"

        if values.types <= LOOK_ALIKE and not {int, float} <= values.types:  # 1 equals 1.0
            by_value = {value: xml(value) for value in values.distinct}
            cells = list(map(by_value.__getitem__, values))
        else:
            cached = lru_cache(maxsize=None, typed=True)(xml)
            cells = [cached(each) if type(each) in LOOK_ALIKE else xml(each) for each in values]
        self._body[column] = cells
        self._check_dimensions(HEADER_ROW + len(cells) - 1, column)

    def _write_rows(self) -> None:
        self.dim_rowmax = HEADER_ROW - 1
        super()._write_rows()
        size = max(map(len, self._body.values()), default=0)
        heights = enumerate(self.body_heights or [ROW_HEIGHT] * size, HEADER_ROW + 1)
        starts = (f'<row r="{row}" ht="{height}" customHeight="1">' for row, height in heights)
        body = [self._body.pop(each, repeat(EMPTY)) for each in range((self.dim_colmax or 0) + 1)]
        rows = map("".join, zip(starts, *body, repeat("</row>"), strict=False))
        while xml := "".join(islice(rows, ROWS_AT_ONCE)):
            self.fh.write(xml)
