"""Process counts in JSON, converted to the intermediate table."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

from qstkit.data.process.input_states import STANDARD_LETTERS
from qstkit.errors import DataError
from qstkit.formats.entries import add_notes
from qstkit.formats.literals import RepeatedKeys, get_pairs
from qstkit.formats.options import ORDER_OPTIONS, Loaded, Options
from qstkit.formats.process_columns import INPUT_NAME, ROW_LABEL, assign_process_roles
from qstkit.formats.sheet import Sheet, format_cell, quote_cell
from qstkit.formats.tables import read_table
from qstkit.formats.units import split_name

# Keys beside "counts" that would change the result if they were read.
_REJECTED_KEYS = (*ORDER_OPTIONS, "readout", "trials", "accidentals")
_MAX_INSPECTED_KEYS = 20


def read_process_counts(content: Any, options: Options) -> Loaded | None:
    """Return the process counts in a table or in parsed JSON; None for any other layout."""
    sheet, siblings = content, {}
    if isinstance(content, dict) and "counts" in content:
        siblings = dict(content)
        sheet, stated = siblings.pop("counts"), siblings.pop("preparations", None)
        if options.preparations is None and stated is not None:
            if not isinstance(stated, dict):  # a string would be opened as a path
                raise DataError(f"'preparations' must map letters to states, got {stated!r:.40}")
            options = replace(options, preparations=stated)
    if isinstance(sheet, dict | list):
        sheet = _convert_json(sheet, options)
    if not isinstance(sheet, Sheet) or (sheet := assign_process_roles(sheet, options)) is None:
        return None
    if isinstance(content, RepeatedKeys) and "counts" in content:
        raise DataError("a key beside 'counts' repeats; save each run in its own file")
    for name in filter(siblings.__contains__, _REJECTED_KEYS):
        raise DataError(f"the key {name!r} is not read beside process counts; remove it")
    data = read_table(sheet, options)
    if not siblings or isinstance(data, dict):
        return data
    return add_notes(data, f"Unused keys: {', '.join(quote_cell(str(k)) for k in siblings)}.")


def has_process_keys(content: Any) -> bool:
    """Return whether ``content`` is a dict with keys such as ``0+|XZ``."""
    keys = itertools.islice(content, _MAX_INSPECTED_KEYS) if isinstance(content, dict) else ()
    return any(ROW_LABEL.fullmatch(str(key)) for key in keys)


def _convert_json(content: dict[Any, Any] | list[Any], options: Options) -> Sheet | None:
    """Return ``{"0+|XZ": counts}``, ``{"0+": {"XZ": counts}}`` or a list of records as a table."""
    if isinstance(content, list):
        return _convert_records(content)
    items = [(str(key), value) for key, value in get_pairs(content) if key != "metadata"]
    is_nested = set("+r") <= set("".join(key for key, _ in items)) <= set(STANDARD_LETTERS)
    if is_nested and options.sample is None and not options.all_samples:
        items = [
            (f"{key}|{setting}", row)
            for key, value in items
            for setting, row in (get_pairs(value) if isinstance(value, dict) else [("", None)])
        ]
    if not has_process_keys(dict(items[:_MAX_INSPECTED_KEYS])):
        return None
    cells, labels = [], set()
    for number, (label, row) in enumerate(items, 1):
        if not (isinstance(row, dict | list) and ROW_LABEL.fullmatch(label)):
            raise DataError(f"{quote_cell(label)} must be a label such as '0+|XZ', with its counts")
        if label in labels:
            raise DataError(f"the label {label!r} repeats; save each run in its own file")
        labels.add(label)
        size = 2 ** len(label.partition("|")[2].replace(" ", "")[:30])
        if isinstance(row, list) and len(row) != size:
            raise DataError(f"{quote_cell(label)} must list all {size} counts, got {len(row)}")
        pairs = get_pairs(row) if isinstance(row, dict) else enumerate(row)
        for outcome, count in pairs:
            text = hex(outcome) if isinstance(outcome, int) else str(outcome)
            cells.append((number, [label, text, format_cell(count)]))
    if not cells:
        raise DataError("the counts are empty: no row has a shot")
    return Sheet.from_rows(cells, ["label", "outcome", "count"], position_name="entry")


def _convert_records(records: list[Any]) -> Sheet | None:
    if not (records and all(isinstance(record, dict) for record in records)):
        return None
    if not any(INPUT_NAME.fullmatch(split_name(str(key))[0]) for key in records[0]):
        return None
    names = list(dict.fromkeys(key for record in records for key in record))
    if any(isinstance(record, RepeatedKeys) for record in records):
        raise DataError("a record repeats a key; give each record each key once")
    objects = [name for name in names if isinstance(records[0].get(name), dict)]
    nested = min(objects, key=lambda name: name != "counts", default=None)
    names, cells = [name for name in names if name != nested], []
    for number, record in enumerate(records, 1):
        shared, counts = [format_cell(record.get(name)) for name in names], record.get(nested)
        if nested is not None and not isinstance(counts, dict):
            raise DataError(f"record {number} must map outcomes to counts under {nested!r}")
        pairs = [()] if counts is None else get_pairs(counts)
        cells += [(number, [*shared, *map(format_cell, pair)]) for pair in pairs]
    header = [*map(str, names), *["outcome", "count"] * (nested is not None)]
    return Sheet.from_rows(cells, header, position_name="record")
