"""Locating the header and the body of a table among rows of cells, in either orientation."""

import itertools
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from qstkit.errors import DataError
from qstkit.formats.labels import has_labels, is_label, is_polarisation, is_sparse_label
from qstkit.formats.numerals import NUMBER, is_number, parse_complex, split_quantity
from qstkit.formats.outcomes import extract_outcome_digits
from qstkit.formats.roles import SAMPLE_TITLE, score_header
from qstkit.formats.sheet import Sheet, clean_cell, format_cell, quote_cell

Row = tuple[int, list[str]]  # the line number and the cells

SEARCHED_LINES = 200  # for the header
COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|```)")  # but not a spreadsheet's #REF!
_FORMATTED_INTEGER = re.compile(r"([01]+)[.,]0+|([01])(?:[.,]([01]+))?E\+([0-9]{1,2})")


def convert_rows(values: Iterable[Iterable[object]], first_row: int = 1) -> Sheet:
    """Return the table among the rows of a workbook's sheet or of a data frame."""
    rows = [(number, list(map(format_cell, row))) for number, row in enumerate(values, first_row)]
    head = [
        (number, cells)
        for number, row in rows[:SEARCHED_LINES]
        if row and (cells := clean_head_row(row, is_comment=bool(COMMENT.match(row[0]))))
    ]
    names, first_line = locate_table(head)
    titles = {number: " ".join(row) for number, row in rows[: first_line - first_row]}
    return build_sheet(names, rows[first_line - first_row :], titles, ";", "row")


def clean_head_row(cells: list[str], *, is_comment: bool) -> list[str]:
    """Return the cleaned cells; none for a blank row, or a comment that is not NumPy's header."""
    row = [_remove_number_format(clean_cell(cell)) for cell in cells]
    if is_comment and (is_labelled_row(row) or not (score_header(row) or _names_settings(row))):
        return []
    return row if any(row) else []


def _remove_number_format(cell: str) -> str:
    """Return the bits of a header such as ``1.0E+01``, which got its column's number format."""
    if not (match := _FORMATTED_INTEGER.fullmatch(cell)):
        return cell
    if match[1]:
        return match[1]
    digits, length = match[2] + (match[3] or ""), int(match[4]) + 1
    is_exact = len(digits) >= length and not digits[length:].strip("0")
    return digits[:length] if is_exact else cell


def is_labelled_row(row: Sequence[str]) -> bool:
    """Return whether a row has both a label and a number."""
    settings = (cell.rpartition("|")[2] for cell in row)  # a process has the input before it
    return any(map(is_label, settings)) and any(map(is_number, row))


def count_numbers(row: Sequence[str]) -> int:
    """Return how many cells are real or complex numbers, or outcomes."""
    return sum(
        bool(
            is_number(split_quantity(cell)[0])
            or extract_outcome_digits(cell)
            or np.isfinite(parse_complex(cell))
        )
        for cell in row
        if cell
    )


def locate_table(rows: list[Row]) -> tuple[list[str], int]:
    """Return the header, blank if there is none, and the line at which the body starts."""
    if not rows:
        raise DataError(f"the first {SEARCHED_LINES} lines are blank or comments")
    first = next((index for index, (_, row) in enumerate(rows) if is_labelled_row(row)), None)
    if first is None:
        return _locate_unlabelled_table(rows)
    width = len(rows[first][1])
    scores = [score_header(row) or _is_default_header(row) for _, row in rows[:first]]
    if any(scores):
        index = scores.index(max(scores))
        return rows[index][1], next(n for n, row in rows[index + 1 :] if _is_partly_data(row))
    while first:  # the first rows may have a mistyped label or number
        (line, above), (next_line, row) = rows[first - 1 : first + 1]
        if len(above) == len(row) and not any(map(is_number, above)) and all(above[1:]):
            return above, next_line  # a header of unknown names
        if line + 1 < next_line or len(above) != len(row) or not _is_partly_data(above):
            break
        first -= 1
    return [""] * width, rows[first][0]


def _locate_unlabelled_table(rows: list[Row]) -> tuple[list[str], int]:
    counts = [count_numbers(row) for _, row in rows]
    numeric = [i for i, (_, row) in enumerate(rows) if 2 * counts[i] > sum(map(bool, row))]
    if not numeric:
        line, row = rows[min(1, len(rows) - 1)]
        raise DataError(
            f"none of the first {SEARCHED_LINES} lines has both a label, such as XZ, X0 Z2 or HV, "
            f"and a number, or only numbers; line {line} is {quote_cell(' '.join(row))}"
        )
    usual_count = statistics.mode(counts[index] for index in reversed(numeric))
    first = next(index for index in numeric if 2 * counts[index] > usual_count)
    while first and _is_mistyped(rows[first - 1], rows[first]):
        first -= 1
    line, row = rows[first]
    if _is_default_header(row) or _names_outcomes(row):
        return row, line + 1
    width = max(
        max(c for c, cell in enumerate(rows[i][1], 1) if cell) for i in [first, numeric[-1]]
    )
    for index in reversed(range(max(first - 3, 0), first)):
        above = rows[index][1]
        is_complete = all(above[1:width]) and len(above) >= width and not any(above[len(row) :])
        is_units = index and score_header(rows[index - 1][1]) > score_header(above)
        is_header = (is_complete and not is_units) or _names_settings(above)
        if is_header and not any(map(is_number, above)):
            return above, next(n for n, below in rows[index + 1 :] if count_numbers(below))
    return [""] * width, line


def _is_mistyped(above: Row, below: Row) -> bool:
    """Return whether ``above`` is a row of data that has text in place of some numbers."""
    is_adjacent = above[0] + 1 == below[0] and len(above[1]) == len(below[1])
    return is_adjacent and count_numbers(above[1]) > 0 and not score_header(above[1])


def _names_outcomes(row: Sequence[str]) -> bool:
    """Return whether a row is a header such as ``00,01,10,11``, which numbers cannot be."""
    names = list(filter(None, row))
    pattern = re.compile(f"[01]{{{len(names[0])}}}|[+-]+")
    has_text = any(re.fullmatch(r"0[01]+|[+-]+", name) for name in names)
    is_distinct = len(set(names)) == len(names) > (2 if names[0].isdigit() else 1)
    return has_text and is_distinct and all(map(pattern.fullmatch, names))


def _is_partly_data(row: list[str]) -> bool:
    return any(map(NUMBER.fullmatch, row)) or any(map(is_label, row))


def _is_default_header(row: Sequence[str]) -> bool:
    """Return whether a row is the header that pandas gives unnamed columns: ``,0,1,2``."""
    names = list(itertools.dropwhile(lambda name: not name, row))
    names = list(itertools.takewhile(bool, names))
    is_numbered = names == list(map(str, range(sum(map(bool, row)))))
    return bool(names) and not row[0] and is_numbered


def _names_settings(names: Sequence[str]) -> bool:
    """Return whether most columns are named by labels."""
    labels = list(filter(is_label, names))
    # Columns such as x1, y1, x2, y2 are amplitudes or coordinates.
    has_dense_label = not all(map(is_sparse_label, labels)) or any(" " in n for n in labels)
    other_count = sum(map(bool, names)) - len(labels)
    return has_dense_label and other_count <= min(len(labels), 2) and not _names_detectors(names)


def _names_detectors(names: Sequence[str]) -> bool:
    """Return whether a header has polarisations beside other columns, as for wave plates."""
    others = [name for name in names if name and not is_label(name)]
    return any(map(is_polarisation, names)) and bool(others)


def build_sheet(
    names: list[str],
    body: Iterable[Row],
    titles: dict[int, str],
    delimiter: str,
    position_name: str = "line",
) -> Sheet:
    """Return the table of ``body``, with one label a row if it has any.

    Args:
        names: The header.
        body: The rows below the header.
        titles: The text of the lines above the body, by line number. Comments are added to it.
        delimiter: The file's delimiter.
        position_name: The noun for a row's position.
    """
    rows = _filter_rows(body, len(names), titles, position_name)
    sheet = replace(Sheet.from_rows(rows, names, delimiter, position_name), titles=titles)
    if not (is_filled := ~sheet.match_cells({""}).all(axis=1)).any():
        raise DataError("the table has a header, but no rows")
    sheet = sheet if is_filled.all() else sheet.take(is_filled)
    if _names_settings(names) and not has_labels(sheet):
        return _transpose_sheet(sheet)
    if _is_default_header(names) and not has_labels(sheet[[0]]):
        sheet = sheet[[column for column, name in enumerate(names) if name]]
        return replace(sheet, names=[""] * len(sheet.names))
    return sheet


def _transpose_sheet(sheet: Sheet) -> Sheet:
    """Return a table that has one label a column as one that has one label a row."""
    others = [c for c, name in enumerate(sheet.names) if not is_label(name)]
    others = [c for c in others if any(sheet[[c]].factorize()[0])]
    if others:
        column = min(others, key=lambda c: bool(sheet.names[c]))  # pandas leaves its index unnamed
        row_names = [sheet.texts[cell] for cell in sheet.cells[:, column]]
        others.remove(column)
    else:
        row_names = [""] if len(sheet) == 1 else [hex(row) for row in range(len(sheet))]
    # Another column of numbers has a mistyped label, which the table's reader then reports.
    mistyped = [
        c
        for c in others
        if count_numbers(sheet[[c]].factorize()[0]) and not _is_total(sheet.names[c])
    ]
    rows = [row for row, name in enumerate(row_names) if not _is_total(name)]
    transposed = (
        (column + 1, [name, *(sheet.texts[cell] for cell in sheet.cells[rows, column])])
        for column, name in enumerate(sheet.names)
        if is_label(name) or column in mistyped
    )
    names = ["", *(row_names[row] for row in rows)]
    return Sheet.from_rows(transposed, names, sheet.delimiter, "column")


def _is_total(name: str) -> bool:
    return name.lower().startswith(("total", "sum"))


def _filter_rows(
    rows: Iterable[Row], width: int, titles: dict[int, str], position_name: str
) -> Iterator[Row]:
    """Yield the rows that are neither blank nor titles; reject any with surplus cells."""
    for line, row in rows:
        if len(row) != width or row[0][:1] in "#` " or not row[-1]:
            cells = list(filter(None, map(clean_cell, row)))
            if not cells:
                continue
            is_title = (
                len(cells) <= 2 and len(cells) < width and SAMPLE_TITLE.match(" ".join(cells))
            )
            if is_title or COMMENT.match(row[0]):
                titles[line] = " ".join(cells)
                continue
            if any(map(clean_cell, row[width:])):
                raise DataError(
                    f"{position_name} {line} has {len(row)} cells, but the table has {width} "
                    "columns; does a column lack its name, or is a comma also the decimal mark?"
                )
        yield line, row
