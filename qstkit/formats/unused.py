"""The check that no column which could change the result is dropped."""

from __future__ import annotations

import re
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError
from qstkit.formats.column_reader import ColumnReader, Vector
from qstkit.formats.roles import ANNOTATION, COUNTER, MEASURED_ROLES, METADATA, ROLE_PATTERNS
from qstkit.formats.selection import format_sample_advice, list_sample_names
from qstkit.formats.sheet import quote_cell
from qstkit.formats.units import Unit, parse_unit, split_name
from qstkit.formats.unused_times import Criterion, check_start_and_end, is_clock, parse_leniently

_FLAG = re.compile(r"(is)?(valid|ok|good|bad|excluded?|discard(ed)?|reject(ed)?|use|skip|flag)")


def check_unused_columns(
    reader: ColumnReader, keys: NDArray[np.int64], could_matter: Criterion, roles: str
) -> tuple[str, ...]:
    """Reject unread columns that could change the result, and list the others.

    Args:
        reader: The table, after its known columns were read.
        keys: For each row, an identifier of its label and outcome; equal keys are added up.
        could_matter: The criterion for numeric columns.
        roles: The roles that such a column could have, for the error message.

    Returns:
        The note for the data's origin, if any column is unused.

    Raises:
        DataError: If a column separates samples, or could be a term of the likelihood.
    """
    columns, sheet = reader.columns, reader.sheet
    ignored, samples = (columns.roles.get(role, []) for role in ("ignore", "sample"))
    _reject_sweeps(reader, keys)
    check_start_and_end(reader, could_matter)
    unused, unknown = [], []
    has_counts = bool(columns.wide or columns.roles.keys() & MEASURED_ROLES)
    # Whoever picks the counts from a table without a header has seen its other columns.
    is_unnamed_ignored = any(
        not columns.names[column]
        for role in MEASURED_ROLES
        for column in columns.stated.intersection(columns.roles.get(role, ()))
    )
    for column in sorted(set(range(len(columns.names))) - reader.read_columns):
        texts, index = sheet[[column]].factorize()
        if not any(texts):
            continue
        unused.append(column)
        key, unit = split_name(columns.names[column])
        if column in ignored or column in reader.redundant_columns:
            continue
        cells = np.unique(texts, return_inverse=True)[1][index[:, 0]]
        if column in samples:
            if cells.any() and (
                column in columns.stated or _names_samples(cells, keys, key, has_counts)
            ):
                _raise_sample_error(reader, samples)
            continue
        if column in columns.stated:
            raise DataError(
                f"the role stated for column {columns.format_names([column])} does not apply to "
                "this table"
            )
        numbers, are_times = parse_leniently(texts)
        numbers, are_times = numbers[index[:, 0]], are_times[index[:, 0]]
        filled_count = np.array(list(map(bool, texts)))[index].sum()
        is_numeric = 2 * np.isfinite(numbers).sum() > filled_count
        # Whatever its name, a column of times that is no clock could be the durations.
        if is_numeric and (unit.dimension == "time" or 2 * are_times.sum() > filled_count):
            if is_clock(numbers, key):
                continue
            unit = Unit("time")
            if not _is_sweep(cells, keys) and could_matter(numbers, unit):
                unknown.append(column)
                continue
        if ANNOTATION.fullmatch(key) or COUNTER.fullmatch(key):
            continue
        if is_numeric and is_unnamed_ignored and not key and not _is_sweep(cells, keys):
            continue
        if is_numeric and _is_row_index(numbers, column, key):
            continue
        is_metadata = METADATA.fullmatch(key) or unit.dimension == "other"
        if _is_sweep(cells, keys):
            _raise_sample_error(reader, [column])
        if is_numeric and not is_metadata and could_matter(numbers, unit):
            unknown.append(column)
        elif not is_metadata and _varies_within_keys(cells, keys):
            _raise_sample_error(reader, [column])
        elif _FLAG.fullmatch(key) and cells.any():
            unknown.append(column)
        elif key in ("unit", "units") and any(map(parse_unit, texts)):
            unknown.append(column)
    if unknown:
        name = columns.get_key(unknown[0])
        raise DataError(
            f"the column{'s' * (len(unknown) > 1)} {columns.format_names(unknown[:10])} could "
            f"change the result. State each role ({roles}), as in "
            f"{reader.options.format_advice(columns={name: 'ROLE'})}; or, to leave it unused, pass "
            f"{columns.format_advice(reader.options, unknown, 'ignore')}"
        )
    return (f"Unused columns: {columns.format_names(unused)}.",) if unused else ()


def _is_row_index(numbers: Vector, column: int, key: str) -> bool:
    """Return whether the first column is an index, as pandas and spreadsheets write it."""
    if not np.isfinite(numbers).all():
        return False
    is_consecutive = len(numbers) > 2 and (np.diff(numbers) == 1).all()
    return column == 0 and not (numbers % 1).any() and (not key or bool(is_consecutive))


def _varies_within_keys(cells: NDArray[np.intp], keys: NDArray[np.int64]) -> bool:
    """Return whether a column distinguishes rows that would be added up."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return bool((cells != cells[first][inverse]).any())


def _is_sweep(cells: NDArray[np.intp], keys: NDArray[np.int64]) -> bool:
    """Return whether a column has one value for each repetition of the table's rows."""
    if not cells.any() or not _varies_within_keys(cells, keys):
        return False
    repeats = np.unique(keys, return_counts=True)[1]
    return bool(cells.max() < repeats.max() and len(repeats) > 1)


def _names_samples(
    cells: NDArray[np.intp], keys: NDArray[np.int64], key: str, has_counts: bool
) -> bool:
    """Return whether a varying column with a sample's name is more than a row number."""
    if re.fullmatch(ROLE_PATTERNS["sample"][0], key):
        return int(cells.max()) + 1 < len(cells) or (
            has_counts and _varies_within_keys(cells, keys)
        )
    return _varies_within_keys(cells, keys)


def _reject_sweeps(reader: ColumnReader, keys: NDArray[np.int64]) -> None:
    """Reject a time or a counter that repeats the table for each value, as a swept delay does."""
    columns = reader.columns
    roles = ["time"] if columns.is_photonic else ["time", "duration"]
    candidates = [column for role in roles for column in columns.roles.get(role, ())]
    candidates += [
        c for c in columns.list_unassigned() if COUNTER.fullmatch(split_name(columns.names[c])[0])
    ]
    for column in sorted(set(candidates) - columns.stated):
        texts, index = reader.sheet[[column]].factorize()
        if _is_sweep(np.unique(texts, return_inverse=True)[1][index[:, 0]], keys):
            _raise_sample_error(reader, [column])


def _raise_sample_error(reader: ColumnReader, sample_columns: list[int]) -> NoReturn:
    columns, options = reader.columns, reader.options
    stated = {}
    all_columns = sorted({*sample_columns, *columns.roles.get("sample", ())})
    if all_columns != columns.roles.get("sample"):
        stated = {"columns": dict.fromkeys(map(columns.get_key, all_columns), "sample")}
    names = list_sample_names(reader.sheet[all_columns])[0]
    listed = ", ".join(map(quote_cell, names[:6])) + ", …" * (len(names) > 6)
    raise DataError(
        f"the column {columns.format_names(sample_columns)} separates {len(names):,} samples: "
        f"{listed}. {format_sample_advice(names, options, **stated)}; or add them up with "
        f"{columns.format_advice(options, sample_columns, 'ignore')}"
    )
