"""Splitting CSV, TSV and space-separated text into rows."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator

from qstkit.errors import DataError
from qstkit.formats.headers import (
    COMMENT,
    SEARCHED_LINES,
    Row,
    build_sheet,
    clean_head_row,
    count_numbers,
    is_labelled_row,
    locate_table,
)
from qstkit.formats.sheet import Sheet

_DELIMITERS = "\t;,| "


def parse_delimited(text: str) -> Sheet:
    """Return the table of a text file."""
    lines = io.StringIO(text, newline=None)
    head = list(itertools.islice(lines, SEARCHED_LINES))
    delimiter, rows = max(
        ((candidate, _parse_head(head, candidate)) for candidate in _DELIMITERS),
        key=lambda pair: _score_delimiter(*pair),
    )
    names, first_line = locate_table(rows)
    lines.seek(0)
    start = first_line - 1
    body = _parse_rows(itertools.islice(lines, start, None), delimiter, start)
    return build_sheet(names, body, dict(enumerate(head[:start], 1)), delimiter)


def _score_delimiter(delimiter: str, rows: list[Row]) -> tuple[float, float]:
    """Return the numbers of rows with a label and a number, and of rows of several numbers."""
    weight = 0.5 if delimiter == " " else 1
    numeric_count = sum(1 < count_numbers(row) > sum(map(bool, row)) / 2 for _, row in rows)
    return weight * sum(is_labelled_row(row) for _, row in rows), weight * numeric_count


def _parse_rows(lines: Iterable[str], delimiter: str, start: int = 0) -> Iterator[Row]:
    if delimiter == " ":
        yield from enumerate(map(str.split, lines), start + 1)
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = start
    try:
        for row in reader:
            yield line + 1, row
            line = start + reader.line_num
    except csv.Error as error:
        raise DataError(f"line {line + 1}: {error}; is a quotation mark left open?") from None


def _parse_head(lines: list[str], delimiter: str) -> list[Row]:
    """Split the first lines, each on its own, so that a title may have an open quotation mark."""
    rows = []
    for number, line in enumerate(lines, 1):
        if len(line) > csv.field_size_limit() and delimiter not in line[:1000]:
            continue
        comment = COMMENT.match(line)
        content = line[comment.end() :] + "\n" if comment else line
        ((_, cells),) = _parse_rows([content], delimiter, number - 1)
        if row := clean_head_row(cells, is_comment=bool(comment)):
            rows.append((number, row))
    return rows
