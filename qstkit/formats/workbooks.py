"""Reading the sheets of a workbook, within a limit on the cells that they span."""

import re
import zipfile
from pathlib import Path
from xml.parsers import expat

from qstkit import storage
from qstkit.errors import DataError
from qstkit.formats.headers import convert_rows
from qstkit.formats.labels import has_labels
from qstkit.formats.sheet import Sheet

_MAX_CELLS = 4_000_000
# A start tag that is not self-closing. An XML parser would take longer than the entire load.
_FILLED_XLSX_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})([0-9]{1,9})"[^<>/]*>')


class Workbook(dict[str, Sheet]):
    """The tables of a workbook, by the name of their sheet."""


def read_sheets(path: Path) -> Workbook:
    """Return the sheets that have labels or, if none has, those that have numbers."""
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(path):
        _check_archive(path)
    tables, errors, cell_count = Workbook(), [], 0
    with CalamineWorkbook.from_path(path) as workbook:
        for name in workbook.sheet_names:
            try:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            except CalamineError as error:
                if "limit exceeded" not in str(error):
                    raise
                raise _create_size_error(f"sheet {name!r} spans more") from None
            if sheet.start is None:
                continue
            _check_span(cell_count, sheet.height, sheet.width)
            cell_count += sheet.height * sheet.width
            try:
                tables[name] = convert_rows(sheet.to_python(), first_row=sheet.start[0] + 1)
            except DataError as error:
                errors.append(f"sheet {name!r}: {error}")
    if not tables:
        raise DataError(errors[0] if errors else "the workbook is empty")
    return Workbook({name: t for name, t in tables.items() if has_labels(t)} or tables)


def _create_size_error(reason: str) -> DataError:
    return DataError(
        f"a workbook may span {_MAX_CELLS:,} cells, but {reason}; delete any stray cell far from "
        "the table, or save it as CSV"
    )


def _check_span(earlier_cell_count: int, height: int, width: int) -> None:
    if earlier_cell_count + height * width > _MAX_CELLS:
        others = f", after {earlier_cell_count:,} cells of others" if earlier_cell_count else ""
        raise _create_size_error(f"a sheet reaches {height:,} rows by {width:,} columns{others}")


def _check_archive(path: Path) -> None:
    """Reject an XLSX or ODS file above the limits, before calamine allocates its dense sheets."""
    span = _Span()
    with zipfile.ZipFile(path) as archive:
        storage.check_unpacked(path, sum(item.file_size for item in archive.infolist()))
        for name in archive.namelist():
            if name == "content.xml":
                parser = expat.ParserCreate()
                parser.StartElementHandler = _OdsCursor(span).visit_element
                parser.Parse(archive.read(name), True)
            elif "worksheets/" in name and name.endswith(".xml"):
                _add_xlsx_sheet(span, archive.read(name))


class _Span:
    """The bounding box of the current sheet's filled cells, and the cells of earlier sheets."""

    def __init__(self) -> None:
        self._earlier_cell_count = self._cell_count = 0
        self._box: tuple[int, int, int, int] | None = None

    def start_sheet(self) -> None:
        self._earlier_cell_count += self._cell_count
        self._cell_count, self._box = 0, None

    def add_cells(self, top: int, bottom: int, left: int, right: int) -> None:
        """Extend the box by rows and columns with these inclusive ends, and check the limit."""
        if box := self._box:
            top, left = min(top, box[0]), min(left, box[2])
            bottom, right = max(bottom, box[1]), max(right, box[3])
        height, width = bottom - top + 1, right - left + 1
        _check_span(self._earlier_cell_count, height, width)
        self._cell_count, self._box = height * width, (top, bottom, left, right)


def _add_xlsx_sheet(span: _Span, xml: bytes) -> None:
    span.start_sheet()
    names, rows = set(), set()
    for match in _FILLED_XLSX_CELL.finditer(xml):
        names.add(match[1].decode())
        rows.add(int(match[2]))
    columns = [sum(26**k * (int(c, 36) - 9) for k, c in enumerate(name[::-1])) for name in names]
    if rows:
        span.add_cells(min(rows), max(rows), min(columns), max(columns))


class _OdsCursor:
    """Follows the start tags of an ODS file, whose rows and cells state their repeats."""

    def __init__(self, span: _Span) -> None:
        self._span = span
        self._first_row = self._last_row = self._last_column = 0

    def visit_element(self, tag: str, attributes: dict[str, str]) -> None:
        match tag:
            case "table:table":
                self._span.start_sheet()
            case "table:table-row":
                self._first_row, self._last_column = self._last_row + 1, 0
                self._last_row += int(attributes.get("table:number-rows-repeated", 1))
            case "table:table-cell" | "table:covered-table-cell":
                left = self._last_column + 1
                self._last_column += int(attributes.get("table:number-columns-repeated", 1))
                if "office:value-type" in attributes or "office:value" in attributes:
                    self._span.add_cells(self._first_row, self._last_row, left, self._last_column)
