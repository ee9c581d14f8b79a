"""Excel's and OpenDocument's workbooks."""

import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree as ET
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from saplens.connectors.files import limits
from saplens.connectors.files.grid import TextGrid
from saplens.connectors.files.header import HeaderHints
from saplens.connectors.files.sheets import InputSheet, read_sheets
from saplens.errors import SaplensError
from saplens.sap.definitions import find_name

TABLE_NAME = re.compile(r"(?!SHEET|TABELLE)[A-Z_][A-Z0-9_]{2,29}")
UNNAMED = re.compile(r"(Sheet|Tabelle|Hoja|Planilha|Folha|Feuil|Foglio|Blad|Лист) ?\d+")
BLOCK_BYTES = 2**22
FEW_CELLS = 2_000_000  # calamine takes 32 bytes for each cell of a sheet's extent, filled or not
XML_PER_CELL = 2  # bytes. A filled cell has 25 or more, so a sheet with less is mostly empty.
ROW = re.compile(rb'row r="(\d+)"([^>]*)>(?:<(?:\w+:)?c r="\w+" s="(\d+)")?')
FAR_COLUMN = re.compile(rb' r="([A-Z]{2,3})\d')
OUTLINE_LEVEL = re.compile(rb'outlineLevel="([1-9])"')


def table_sheets(path: Path) -> list[str]:
    """The sheets that are named like tables, if there are several: DD02L, DD03L and so on."""
    try:
        with _opened(path) as workbook:
            names = [name for name in _visible(workbook) if TABLE_NAME.fullmatch(name)]
    except SaplensError:
        return []  # reading it will say why
    names = [name for name in names if not any(_is_sequel(name, other) for other in names)]
    is_one_table = TABLE_NAME.fullmatch(path.stem) and not {path.stem, "DD03L"} & set(names)
    return names if len(names) > 1 and not is_one_table else []


def read_workbook(path: Path, hints: HeaderHints) -> TextGrid:
    with _opened(path) as workbook:
        names = _visible(workbook)
        if named := find_name(hints.table, names):
            names = [name for name in names if name == named or _is_sequel(name, named)]
        sheets = [_sheet(path, workbook, name) for name in names]
    return read_sheets(sheets, hints, TextGrid(), "sheet")


def _is_sequel(name: str, first: str) -> bool:
    """Whether a sheet's name continues `first`: MSEG (2), MSEG_2, or a default such as Sheet2."""
    is_unnamed = UNNAMED.fullmatch(name) and not UNNAMED.fullmatch(first)
    return bool(is_unnamed or re.fullmatch(rf"{re.escape(first)}[ _-]+\(?\d\d?\)?", name))


@contextmanager
def _opened(path: Path) -> Iterator[CalamineWorkbook]:
    """Open by content, since SAP GUI and people give files the wrong extension."""
    try:
        _check_shared_strings(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            yield workbook
    except (CalamineError, BadZipFile, ET.ParseError) as error:
        if "limit exceeded" in str(error):
            raise limits.sheet_too_large() from None
        raise SaplensError(
            f"it is damaged, has a password, or is no workbook ({error}). Save it again as .xlsx."
        ) from None


def _visible(workbook: CalamineWorkbook) -> list[str]:
    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    shown = [each for each in sheets if each.visible == SheetVisibleEnum.Visible]
    return [each.name for each in shown or sheets]


def _sheet(path: Path, workbook: CalamineWorkbook, name: str) -> InputSheet:
    layout = _layout(path, name)
    if layout.is_sparse:
        return _sparse_sheet(path, name, layout.styles)
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    if not (sheet.start and sheet.end):
        return InputSheet.of(name, [], {})
    margin: list[Any] = [""] * sheet.start[1]  # calamine leaves out the empty columns at the left

    def rows() -> Iterator[list[Any]]:
        own = sheet.iter_rows(preserve_errors=True)
        return (margin + row for row in own) if margin else own

    return InputSheet(name, rows, sheet.end[0] + 1, sheet.end[1] + 1, layout.styles)


def _sparse_sheet(path: Path, name: str, styles: dict[int, Hashable]) -> InputSheet:
    """Read a sheet with a far-off cell through openpyxl, which is slow but needs little memory."""
    import openpyxl

    filled: dict[int, dict[int, Any]] = {}
    with path.open("rb") as file:
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=True)[name]
        sheet.reset_dimensions()
        for number, row in enumerate(sheet.iter_rows(values_only=True)):
            if cells := {n: v for n, v in enumerate(row) if v is not None and str(v).strip()}:
                filled[number] = cells
    columns = sorted({place for cells in filled.values() for place in cells})
    if len(filled) * len(columns) > limits.MOST_SHEET_CELLS:
        raise limits.sheet_too_large()
    rows = [[cells.get(place, "") for place in columns] for cells in filled.values()]
    return InputSheet.of(
        name, rows, {n: styles[was] for n, was in enumerate(filled) if was in styles}
    )


@dataclass
class SheetLayout:
    """An .xlsx sheet's row styles, and whether calamine would need too much memory for it."""

    is_sparse: bool = False
    styles: dict[int, Hashable] = field(default_factory=dict)


def _layout(path: Path, name: str) -> SheetLayout:
    """Scan the sheet's XML with patterns. Parsing it a second time would treble the time."""
    with suppress(BadZipFile, KeyError, StopIteration), ZipFile(path) as archive:  # no .xlsx
        member, fills = archive.getinfo(_member(archive, name)), _fills(archive)
        layout, height, columns = SheetLayout(), 0, {b"Z"}  # narrower sheets count as 26 columns
        with archive.open(member) as xml:
            for row in chain.from_iterable(block.split(b"row>") for block in _blocks(xml)):
                if last_cell := FAR_COLUMN.match(row, max(row.rfind(b' r="'), 0)):
                    columns.add(last_cell[1])
                if start := ROW.match(row, max(row.rfind(b'row r="'), 0)):
                    number, attributes, style = start.groups()
                    height = max(height, int(number))
                    level = OUTLINE_LEVEL.search(attributes)
                    if level or style in fills:
                        layout.styles[int(number) - 1] = (level and level[1], fills.get(style))
        width = max(sum(26**n * (c - 64) for n, c in enumerate(each[::-1])) for each in columns)
        layout.is_sparse = height * width > max(FEW_CELLS, member.file_size // XML_PER_CELL)
        return layout
    return SheetLayout()


def _member(archive: ZipFile, name: str) -> str:
    sheets = ET.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    sheet = next(each for each in sheets if each.get("name") == name)
    relation = next(value for key, value in sheet.items() if key.endswith("}id"))
    relations = ET.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in relations if each.get("Id") == relation)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _fills(archive: ZipFile) -> dict[bytes, str]:
    """The fill of each cell style that has one."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ET.fromstring(archive.read("xl/styles.xml")).iterfind("{*}cellXfs/{*}xf")
    fills = (each.get("fillId", "0") for each in styles)
    return {b"%d" % number: fill for number, fill in enumerate(fills) if fill != "0"}


def _check_shared_strings(path: Path) -> None:
    """Refuse an overlong text before calamine, which reads all of them on opening."""
    with suppress(BadZipFile, KeyError), ZipFile(path) as archive:
        member = archive.getinfo("xl/sharedStrings.xml")
        if member.file_size > limits.LONGEST_LINE:
            with archive.open(member) as xml:
                all(_blocks(xml))


def _blocks(xml: IO[bytes]) -> Iterator[bytes]:
    """The XML in blocks that end before a row, or else before a tag."""
    rest = b""
    while more := xml.read(BLOCK_BYTES):
        block = rest + more
        end = max(block.rfind(b'row r="'), 0) or max(block.rfind(b"<"), 0)
        if len(rest := block[end:]) > 4 * limits.LONGEST_LINE:
            raise limits.too_long("a cell")
        yield block[:end] or b" "
    yield rest
