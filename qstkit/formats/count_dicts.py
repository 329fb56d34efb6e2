"""Counts as Qiskit gives them: one dict by outcome for each setting."""

from __future__ import annotations

import itertools
import numbers
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from qstkit.errors import DataError
from qstkit.formats.entries import Entries
from qstkit.formats.labels import read_labels
from qstkit.formats.literals import get_pairs
from qstkit.formats.malformed import require_structure
from qstkit.formats.options import Options
from qstkit.formats.outcomes import extract_outcome_digits, parse_outcomes
from qstkit.formats.sheet import Sheet, quote_cell


def is_count_dict(value: Any) -> bool:
    """Return whether a value is a dict whose first keys are outcomes and map to numbers."""
    return isinstance(value, dict) and all(
        extract_outcome_digits(str(key)) and isinstance(count, numbers.Real)
        for key, count in itertools.islice(value.items(), 4)
    )


def convert_to_mapping(label: str, row: Any, qubit_count: int) -> dict[Any, Any]:
    """Return a setting's counts by outcome, given a dict or a list of all 2ⁿ."""
    if isinstance(row, list | tuple | np.ndarray) and len(row) == 2**qubit_count:
        return dict(enumerate(row))
    if not isinstance(row, dict):
        raise DataError(
            f"setting {label!r} must map outcomes to counts, or list all {2**qubit_count} counts"
        )
    return row


def create_entries(labels: Sequence[str], rows: Sequence[Any], options: Options) -> Entries:
    """Return the entries of ``rows``, each the counts of the setting with the same index."""
    sheet = Sheet.from_rows(enumerate(zip(labels), 1), [""], position_name="entry")
    settings, setting_index = read_labels(sheet, options, "IXYZ", "setting")
    n = len(settings[0])
    # Each outcome is parsed once, though thousands of settings list it.
    key_ids: dict[Any, int] = defaultdict(itertools.count().__next__)
    ids: list[int] = []
    values: list[Any] = []
    lengths = []
    for label, row in zip(labels, rows, strict=True):
        pairs = get_pairs(convert_to_mapping(label, row, n))
        names, counts = tuple(zip(*pairs, strict=True)) or ((), ())
        ids.extend(map(key_ids.__getitem__, names))
        values.extend(counts)
        lengths.append(len(counts))
    row_index, keys = np.repeat(np.arange(len(rows)), lengths), list(key_ids)
    cells = [hex(key) if isinstance(key, numbers.Integral) else str(key) for key in keys]

    def create_error(entry: int, reason: str) -> DataError:
        key = quote_cell(str(keys[ids[entry]]))
        return DataError(f"{key} in setting {quote_cell(labels[row_index[entry]])}: {reason}")

    for kind in set(map(type, values)):
        if kind is bool or not issubclass(kind, numbers.Real):
            entry = next(entry for entry, value in enumerate(values) if type(value) is kind)
            raise create_error(entry, f"the count must be a number, got {values[entry]!r:.40}")
    if not values:
        raise DataError("the counts are empty: no setting has a shot")
    outcomes = parse_outcomes(
        cells,
        n,
        options,
        lambda cell, reason: create_error(ids.index(cells.index(cell)), reason),
        may_lack_zeros=False,
    )
    index = setting_index[row_index]
    with require_structure("each count must be within the range of floating point"):
        counts_array = np.array(values, float)
    return Entries(settings, index, outcomes[ids], counts_array, create_error=create_error)
