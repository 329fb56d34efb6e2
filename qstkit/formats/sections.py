"""Rows that are no data, and tables that were pasted end to end in one file."""

from __future__ import annotations

import bisect
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError
from qstkit.formats.columns import Columns
from qstkit.formats.labels import is_label, normalize_label
from qstkit.formats.outcomes import extract_outcome_digits
from qstkit.formats.roles import SAMPLE_TITLE
from qstkit.formats.sheet import Sheet, quote_cell

_TOTALS = {"total", "totals", "total:", "sum", "grand total"}


def drop_non_data_rows(sheet: Sheet, columns: Columns) -> tuple[Sheet, dict[int, str]]:
    """Drop rows of totals, blank rows, and repeated headers with the titles above them.

    Returns:
        The remaining rows, and by line number all titles; a repeated header has an empty one.
    """
    label = columns.roles["label"][0]
    texts, index = sheet[[label]].factorize()
    has_label = np.array(list(map(is_label, texts)))[index[:, 0]]
    is_total, is_blank = sheet.match_cells(_TOTALS), sheet.match_cells({""})
    dropped = is_total[:, columns.roles.get("outcome", [])].any(axis=1)
    dropped |= is_total.any(axis=1) & ~has_label
    assigned = [c for role, found in columns.roles.items() if role != "ignore" for c in found]
    dropped |= is_blank[:, [*assigned, *columns.wide]].all(axis=1)
    titles = dict(sheet.titles)
    header = [name.lower() for name in columns.names]
    for row in np.flatnonzero(~has_label & ~dropped).tolist() if any(header) else ():
        cells = [cell.lower() for cell in sheet.get_row(row)]
        if cells != header and sorted(cells) != sorted(header) and cells[label] != header[label]:
            continue
        if cells != header and header[label]:
            raise sheet.create_row_error(
                row,
                f"this header, {quote_cell(', '.join(sheet.get_row(row)))}, differs from the "
                "first; give all tables the same columns in the same order",
            )
        if cells == header:
            dropped[row], titles[int(sheet.line_numbers[row])] = True, ""
            if row and not has_label[row - 1] and (~is_blank[row - 1]).sum() == 1:
                dropped[row - 1] = True
                titles[int(sheet.line_numbers[row - 1])] = "".join(sheet.get_row(row - 1))
    if dropped.all():
        raise DataError("the table has only totals")
    return sheet.take(~dropped), titles


def find_pasted_tables(
    sheet: Sheet, columns: Columns, titles: Mapping[int, str]
) -> tuple[list[str], NDArray[np.intp]]:
    """Return the name and the first row of each table.

    A table starts below a title that names a sample. Without such titles, it starts below a
    comment, a header or a blank line if its rows would be added to earlier ones.
    """
    lines = sheet.line_numbers
    named = {line: match["name"] for line, t in titles.items() if (match := SAMPLE_TITLE.match(t))}
    if len(set(named.values())) > 1:
        by_start = {int(np.searchsorted(lines, line)): named[line] for line in sorted(named)}
        by_start = {0: "1", **{row: name for row, name in by_start.items() if row < len(sheet)}}
        return list(by_start.values()), np.array(list(by_start))
    candidates = np.searchsorted(lines, list(titles))
    gaps = np.flatnonzero(np.diff(lines) > 1) + 1
    if sheet.position_name in ("line", "row") and 2 * len(gaps) < len(sheet) - 2:
        labels = sheet.cells[:, columns.roles["label"]]
        restarts = (labels[gaps] == labels[0]).all(axis=1)
        candidates = np.concatenate([candidates, gaps[restarts]])
    bounds = np.unique([0, *candidates, len(sheet)]).astype(np.intp)
    starts, seen = [0], set[int]()
    blocks = np.split(_identify_rows(sheet, columns), bounds[1:-1]) if len(bounds) > 2 else []
    for start, block in zip(bounds.tolist(), blocks, strict=False):
        if not seen.isdisjoint(keys := block.tolist()):
            starts.append(start)
            seen = set()
        seen.update(keys)
    return _name_tables(starts, lines, titles, columns), np.array(starts)


def _identify_rows(sheet: Sheet, columns: Columns) -> NDArray[np.intp]:
    """Return an integer for each row that is equal for rows that would be added up."""
    parts = []
    for role in ("input", "label", "outcome", "sample", "pass"):
        for column in columns.roles.get(role, ()):
            texts, index = sheet[[column]].factorize()
            if role == "label":
                texts = list(map(normalize_label, texts))
            elif role == "outcome":
                texts = [(extract_outcome_digits(text) or text).lstrip("0") for text in texts]
            parts.append(np.unique(texts, return_inverse=True)[1][index[:, 0]])
    return np.unique(np.stack(parts, axis=1), axis=0, return_inverse=True)[1].ravel()


def _name_tables(
    starts: list[int], lines: NDArray[np.intc], titles: Mapping[int, str], columns: Columns
) -> list[str]:
    """Return the title above each table if those differ, or else numbers from 1."""
    header_name = columns.names[columns.roles["label"][0]].lower()
    texts = {line: text.strip("#`,;\t\r\n ") for line, text in titles.items()}
    texts = {n: t for n, t in texts.items() if t and not (header_name and header_name in t.lower())}
    title_lines, names = sorted(texts), []
    for start in starts:
        index = bisect.bisect(title_lines, lines[start - 1] if start else 0)
        is_above = index < len(title_lines) and title_lines[index] < lines[start]
        names.append(texts[title_lines[index]] if is_above else "")
    is_distinct = all(names) and len(set(names)) == len(names)
    return names if is_distinct else [str(number) for number in range(1, len(starts) + 1)]
