"""Adding up counts, with their calibrations, passes and origins."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qstkit.data.count_arrays import build_table_from_array
from qstkit.data.design import Design
from qstkit.data.origin import Origin
from qstkit.data.passes import PassEntries, Passes
from qstkit.data.paulis import Paulis
from qstkit.data.postselection import pool_classical_bits
from qstkit.data.readout import Readout
from qstkit.data.shot_table import ShotTable
from qstkit.errors import DataError

if TYPE_CHECKING:
    from qstkit.data.counts import Counts


def pool_counts(parts: Sequence[Counts], *, keep_passes: bool) -> Counts:
    """Return the sum of runs on the same state.

    Args:
        parts: The runs, in the order in which they ran.
        keep_passes: Whether to keep their passes one after another; a run without any is one pass.

    Raises:
        DataError: If the runs differ in their qubits, circuits or calibrations.
    """
    n = parts[0].n
    if other := next((part for part in parts if part.n != n), None):
        raise DataError(f"cannot add counts on {n} and on {other.n} qubits")
    origin = functools.reduce(Origin.merge_with, (part.origin for part in parts))
    readouts = list(dict.fromkeys(part.readout for part in parts if part.readout))
    readout = functools.reduce(Readout.merge_with, readouts) if readouts else None
    design: Design | None = parts[0].design
    for part in parts[1:]:
        design = design and part.design and design.merge_with(part.design)
    flags = {part.randomized for part in parts}
    starts = np.cumsum([0, *(len(part.passes) if part.passes else 1 for part in parts)]).tolist()
    add_shots = _add_packed if any(part.is_packed for part in parts) else _add_dense
    bits = pool_classical_bits(parts, starts if keep_passes else None)
    total = replace(
        add_shots(parts, starts if keep_passes else None),
        readout=readout,
        origin=origin,
        randomized=flags.pop() if len(flags) == 1 else None,
        design=design,
        classical_bits=bits,
    )
    return total.postselect(bits.selection) if bits and bits.selection else total


def _add_packed(parts: Sequence[Counts], first_passes: list[int] | None) -> Counts:
    tables = [part.to_shot_table() for part in parts]
    for index, table in enumerate(tables):
        passes = None if first_passes is None else first_passes[index] + table.get_pass_index()
        tables[index] = replace(table, passes=passes)
    return parts[0].from_shot_table(ShotTable.concatenate(tables))


def _add_dense(parts: Sequence[Counts], first_passes: list[int] | None) -> Counts:
    settings = Paulis.concatenate([part.settings for part in parts])
    entries, first_row = [], 0
    for part in parts:
        rows, outcomes, values = part.list_entries()
        entries.append((first_row + rows, outcomes, values))
        first_row += len(part)
    total = parts[0].from_entries(settings, *map(np.concatenate, zip(*entries, strict=True)))
    if first_passes is None:
        return total
    listed = [list_pass_entries(*item) for item in zip(parts, first_passes, strict=False)]
    return replace(total, passes=Passes.from_entries(total.settings, listed))


def split_passes(counts: Counts) -> list[Counts]:
    """Return the counts of each pass that has shots; see `Counts.split_passes`."""
    table, parts = counts.to_shot_table(), []
    for index in np.unique(passes := table.get_pass_index()):
        mask = passes == index
        entries = table.setting_index[mask], table.outcomes[mask], table.weights[mask]
        part = ShotTable.from_entries(table.settings, *entries)
        parts.append(counts.from_shot_table(part, counts.randomized, counts.design))
    return [replace(part, readout=counts.readout, origin=counts.origin) for part in parts]


def reweight_passes(counts: Counts, weights: ArrayLike) -> Counts:
    """Return the pooled counts with a weight on each pass; see `Counts.with_pass_weights`."""
    table = counts.to_shot_table()
    values = table.weights * np.asarray(weights, float)[table.get_pass_index()]
    table = replace(table, weights=values, passes=None)
    weighted = counts.from_shot_table(table, counts.randomized, counts.design)
    return replace(weighted, readout=counts.readout, origin=counts.origin)


def concatenate_counts[T: Counts](parts: Sequence[T]) -> T:
    """Return the shards of one run as one table; see `Counts.concatenate`."""
    settings = Paulis.concatenate([part.settings for part in parts])
    if any(part.sparse for part in parts):
        from scipy.sparse import csr_array, vstack

        table = vstack([csr_array(part.table) for part in parts], "csr")
    else:
        table = np.vstack([part.table for part in parts])
    if settings.find_duplicate():
        settings, table = build_table_from_array(settings, table)
    passes = None
    if any(part.passes for part in parts):
        entries = [list_pass_entries(part) for part in parts]
        passes = Passes.from_entries(settings, entries) if len(settings) else None
    return replace(parts[0], settings=settings, table=table, passes=passes, classical_bits=None)


def list_pass_entries(counts: Counts, first_pass: int = 0) -> PassEntries:
    """Return the entries of some counts by pass, numbered from ``first_pass``."""
    if counts.passes is None:
        rows, outcomes, values = counts.list_entries()
        passes = np.zeros(len(rows), np.int64)
    else:
        rows, passes, outcomes, values = counts.passes.list_entries()
    return counts.settings.keys[rows], first_pass + passes, outcomes, values
