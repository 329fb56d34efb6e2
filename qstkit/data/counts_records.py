"""`Counts` as saved records, nested dicts and text."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from qstkit.data import display
from qstkit.data.design import Design
from qstkit.data.origin import Origin
from qstkit.data.passes import Passes
from qstkit.data.postselection import ClassicalBits
from qstkit.data.readout import Readout
from qstkit.errors import DataError
from qstkit.storage import Record

if TYPE_CHECKING:
    from qstkit.data.counts import Counts

_MAX_LISTED_MISSING_SETTINGS = 6


def collect_metadata(counts: Counts) -> Record:
    """Return the record of all fields but the shots; unset optional ones are left out."""
    optional = {
        "randomized": counts.randomized,
        "design": counts.design and counts.design.to_record(),
        "classical_bits": counts.classical_bits and counts.classical_bits.to_record(),
    }
    return {
        "readout": counts.readout and counts.readout.to_record(),
        "origin": counts.origin.to_record(),
        **{key: value for key, value in optional.items() if value is not None},
    }


def restore_metadata[T: Counts](counts: T, record: Record) -> T:
    """Return ``counts`` with the fields that `collect_metadata` stored in ``record``."""
    readout, design, randomized = record["readout"], record.get("design"), record.get("randomized")
    bits = record.get("classical_bits")
    return replace(
        counts.with_readout(readout and Readout.from_record(readout)),
        origin=Origin.from_record(record["origin"]),
        randomized=None if randomized is None else bool(randomized),
        design=design and Design.from_record(design),
        classical_bits=bits and ClassicalBits.from_record(bits),
    )


def convert_to_record(counts: Counts) -> Record:
    """Return dense counts as a record for `qstkit.storage`."""
    table = counts.table
    if not isinstance(table, np.ndarray):
        table = {"starts": table.indptr, "outcomes": table.indices, "values": table.data}
    passes = counts.passes and counts.passes.to_record()
    labels = counts.settings.labels()
    return {"settings": labels, "counts": table, **collect_metadata(counts), "passes": passes}


def restore_counts[T: Counts](cls: type[T], record: Record) -> T:
    """Undo `convert_to_record`."""
    labels, table = record["settings"], record["counts"]
    if isinstance(table, dict):
        lengths = np.diff(table["starts"])
        if lengths.min() < 0 or lengths.sum() != len(table["values"]):
            raise DataError("the starts of the sparse counts do not match their values")
        index = np.repeat(np.arange(len(labels)), lengths)
        counts = cls.from_entries(labels, index, table["outcomes"], table["values"])
    else:
        counts = cls.from_array(labels, table)
    passes = record["passes"] and Passes.from_record(record["passes"], counts.n, counts.shots)
    return replace(restore_metadata(counts, record), passes=passes)


def convert_to_dict(counts: Counts) -> dict[str, dict[str, float]]:
    """Return the counts in the form that `Counts.from_dict` takes, without zeros."""
    if counts.is_packed:
        table = counts.to_shot_table()
        index, weights = table.setting_index, table.weights
        outcomes = [int.from_bytes(row.tobytes(), "little") for row in table.outcomes]
        values = weights if (weights % 1).any() else weights.astype(np.int64)
    else:
        index, integers, values = counts.list_entries()
        outcomes = integers.tolist()
    rows: list[dict[str, float]] = [{} for _ in range(len(counts))]
    width = f"0{counts.n}b"
    for row, outcome, count in zip(index.tolist(), outcomes, values.tolist(), strict=True):
        key = format(outcome, width)
        rows[row][key] = rows[row].get(key, 0) + count
    return dict(zip(counts.settings, rows, strict=True))


def describe_counts(counts: Counts) -> str:
    """Return the numbers of settings and shots, and the missing settings if they are few."""
    total = 3**counts.n
    text = f"{len(counts):,} of {total:,} settings, {counts.shots.sum():,.12g} shots"
    if 0 < total - len(counts) <= _MAX_LISTED_MISSING_SETTINGS:
        labels = map("".join, itertools.product("XYZ", repeat=counts.n))
        missing = sorted(set(labels).difference(counts.settings))
        text += f"; {', '.join(missing)} {'were' if len(missing) > 1 else 'was'} not measured"
    return text


def format_counts(counts: Counts) -> str:
    """Return the ``repr`` of counts."""
    low, high = counts.shots.min(), counts.shots.max()
    shots = f"{low:,.10g}" if low == high else f"{low:,.10g} to {high:,.10g}"
    readout = ", with a readout calibration" if counts.readout else ""
    pass_count = len(counts.passes) if counts.passes else 1
    passes = f" in {pass_count} passes" if pass_count > 1 else ""
    qubits = display.format_count(counts.n, "qubit")
    settings = display.format_count(len(counts), "setting")
    return f"Counts({qubits}, {settings} of {shots} shots{passes}{readout})"


def render_counts_html(counts: Counts) -> str:
    """Return a table of the first settings and their most frequent outcomes."""
    head = convert_to_dict(counts.take(slice(display.ROWS)))
    totals: Counter[str] = Counter()
    for row in head.values():
        totals.update(row)
    shown = sorted(sorted(totals, key=lambda key: (-totals[key], key))[: display.COLUMNS])
    rest = ["…"] * (len(shown) < len(totals))
    rows = ([label, *(row.get(key, 0) for key in shown), *rest] for label, row in head.items())
    return display.render_table_html(repr(counts), ["setting", *shown, *rest], rows, len(counts))
