"""Conversions between `Counts` and `ShotTable`, and the validation of users' arrays of shots."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit.data.base import get_dataset_type
from qstkit.data.bit_packing import pack_bits, pack_integers
from qstkit.data.count_arrays import build_table_from_entries
from qstkit.data.design import Design
from qstkit.data.outcomes import parse_count_values, parse_outcome
from qstkit.data.passes import Passes
from qstkit.data.paulis import Paulis
from qstkit.data.settings import Settings, SettingsLike
from qstkit.data.shot_table import ShotTable
from qstkit.errors import DataError
from qstkit.validation import MAX_QUBITS

if TYPE_CHECKING:
    from qstkit.data.counts import Counts

_RANDOMNESS_NOTES = {
    True: "The settings look drawn independently and uniformly, and count as randomized.",
    False: "The settings do not look drawn independently and uniformly, and count as chosen.",
}


def create_counts(table: ShotTable, randomized: bool | None, design: Design | None) -> Counts:
    """Return a validated table as dense or as packed counts; see `Counts.from_shot_table`."""
    if randomized is not None and not isinstance(randomized, bool | np.bool_):
        raise DataError(f"randomized must be True, False or None, got {randomized!r:.60}")
    if design is not None and design.n != table.n:
        raise DataError(f"the design is for {design.n} qubits, but the shots are for {table.n}")
    if randomized is None and design is not None:
        randomized = design.purpose == "randomized"
    if table.codes is None or table.n > MAX_QUBITS:
        counts = get_dataset_type("packed_counts").wrap_table(table.merge_duplicates())  # type: ignore[attr-defined]
    else:
        rows, outcomes = Paulis.from_codes(table.codes), table.outcomes[:, 0].astype(np.int64)
        entries = table.setting_index, outcomes, table.weights
        settings, array = build_table_from_entries(rows, *entries)
        passes = None
        if table.passes is not None:
            columns = rows.keys[table.setting_index], table.passes, outcomes, table.weights
            a, b, c, d = (column[table.weights > 0] for column in columns)
            passes = Passes.from_entries(settings, [(a, b, c, d)])
        counts = cast("type[Counts]", get_dataset_type("counts"))(settings, array, passes=passes)
    return replace(
        counts, randomized=None if randomized is None else bool(randomized), design=design
    )


def create_counts_from_shots(
    settings: SettingsLike, bits: ArrayLike, randomized: bool | None
) -> Counts:
    """Return validated counts; see `Counts.from_shots`."""
    rows = Settings.parse(settings)
    array = _validate_bits(bits, len(rows), rows.n)
    outcomes = pack_bits(array.reshape(-1, rows.n))
    starts = np.arange(len(rows) + 1) * array.shape[1]
    table = ShotTable(rows.n, rows.codes, rows.unitaries, starts, outcomes, np.ones(len(outcomes)))
    counts = create_counts(table, randomized, rows if isinstance(rows, Design) else None)
    if counts.randomized is not None or counts.complete:
        return counts
    origin = replace(counts.origin, notes=(_RANDOMNESS_NOTES[counts.is_randomized],))
    return replace(counts, randomized=counts.is_randomized, origin=origin)


def _validate_bits(bits: ArrayLike, setting_count: int, n: int) -> NDArray[np.bool_]:
    try:
        array = np.asarray(bits)
    except ValueError:
        raise DataError(
            "bits must be a rectangular array, with the same number of shots for each setting"
        ) from None
    if array.shape == (setting_count, n):
        array = array[:, None]
    if array.ndim != 3 or array.shape[::2] != (setting_count, n) or not array.shape[1]:
        raise DataError(
            f"bits must have shape (settings, shots, qubits) = ({setting_count}, shots, {n}), "
            f"got {array.shape}"
        )
    if array.dtype.kind not in "biuf":
        raise DataError(f"bits must hold only the numbers 0 and 1, got {array.dtype}")
    if (is_invalid := (ones := array == 1) != array).any():
        raise DataError(f"bits must hold only 0 and 1, got {array.flat[is_invalid.argmax()]}")
    return ones


def convert_dict_to_table(counts: Mapping[str, Mapping[str | int, float]]) -> ShotTable:
    """Return the table of nested dicts on any number of qubits; see `Counts.from_dict`."""
    settings, weights, outcomes = Settings.parse(counts), [], []
    n = settings.n
    for label, row in counts.items():
        where = f"setting {label!r}"
        weights.append(parse_count_values(row, where))
        outcomes += [parse_outcome(key, n, where) for key in row]
    starts = np.cumsum([0, *map(len, weights)])
    packed = pack_integers(outcomes, n)
    return ShotTable(n, settings.codes, None, starts, packed, np.concatenate(weights))


def convert_counts_to_table(counts: Counts) -> ShotTable:
    """Return dense counts as a table with the same rows."""
    if counts.passes is None:
        (rows, outcomes, values), passes = counts.list_entries(), None
    else:
        rows, passes, outcomes, values = counts.passes.list_entries()
    settings = Settings(counts.settings.to_codes())
    return ShotTable.from_entries(
        settings, rows, outcomes.astype(np.uint64)[:, None], values, passes
    )
